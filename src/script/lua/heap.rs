//! The memory of one Lua state: counted, limited, and quick to recycle.
//!
//! A script makes a few small objects, and the collector later frees thousands of them at once,
//! more than the process's allocator caches per thread. So small blocks wait here, on one free
//! list per size, for the next script.
//!
//! Lua answers a refused allocation with a `longjmp`, which must never cross a Rust frame. The
//! limit is therefore enforced only while Lua's own code runs; Rust code asks first.

use std::alloc::{self, Layout};
use std::cell::Cell;
use std::ptr;

use crate::util::memory::prefetch;

/// The most that one state may hold. It also keeps every length within Lua's C `int`s, and every
/// table short of the size at which Lua raises "table overflow".
pub const LIMIT: usize = 1 << 30;

/// Lua's objects hold nothing wider than a double or a pointer.
const ALIGN: usize = 8;
const CLASS_STEP: usize = 16;
const LARGEST_SMALL: usize = 256;
const MOST_SPARE_BYTES: usize = 512 << 10;

#[derive(Default)]
pub struct Heap {
    used: Cell<usize>,
    enforcing: Cell<bool>,
    /// By size class. A spare block starts with the address of the next.
    spare: [Cell<*mut u8>; LARGEST_SMALL / CLASS_STEP + 1],
    spare_bytes: Cell<usize>,
}

impl Heap {
    pub fn used(&self) -> usize {
        self.used.get()
    }

    pub fn has_room_for(&self, bytes: usize) -> bool {
        self.used.get().saturating_add(bytes) <= LIMIT
    }

    /// Whether it is Lua's own code that runs.
    pub fn is_enforcing(&self) -> bool {
        self.enforcing.get()
    }

    pub fn enforce_limit(&self, enforcing: bool) {
        self.enforcing.set(enforcing);
    }

    /// Lua's one allocation call: a size of zero stands for no block.
    ///
    /// # Safety
    /// Unless `old` is zero, `block` came from this heap with that size and is not used again.
    #[inline]
    pub unsafe fn resize(&self, block: *mut u8, old: usize, new: usize) -> *mut u8 {
        if new > old && self.enforcing.get() && !self.has_room_for(new - old) {
            return ptr::null_mut();
        }
        self.used.set(self.used.get() - old + new);
        if old == 0 {
            return self.take(new);
        }
        // SAFETY: the caller gives up `block`, which `take` or `realloc` made with the layout for
        // `old`. A fresh block cannot overlap it, and both hold the bytes that are copied.
        unsafe {
            if old.min(new) > LARGEST_SMALL {
                return granted(alloc::realloc(block, layout(old), new), new);
            }
            let fresh = self.take(new);
            if new > 0 {
                ptr::copy_nonoverlapping(block, fresh, old.min(new));
            }
            self.give_back(block, old);
            fresh
        }
    }

    #[inline]
    fn take(&self, size: usize) -> *mut u8 {
        if size == 0 {
            return ptr::null_mut();
        }
        let class = size.div_ceil(CLASS_STEP);
        if let Some(list) = self.spare.get(class)
            && let block = list.get()
            && !block.is_null()
        {
            // SAFETY: `give_back` wrote a link at the start of every block on a list.
            list.set(unsafe { block.cast::<*mut u8>().read() });
            prefetch(list.get());
            self.spare_bytes.update(|bytes| bytes - class * CLASS_STEP);
            return block;
        }
        // SAFETY: the size is not zero.
        granted(unsafe { alloc::alloc(layout(size)) }, size)
    }

    /// # Safety
    /// `block` has the layout for `size`, and is not used again.
    #[inline]
    unsafe fn give_back(&self, block: *mut u8, size: usize) {
        let class = size.div_ceil(CLASS_STEP);
        match self.spare.get(class) {
            Some(list) if self.spare_bytes.get() < MOST_SPARE_BYTES => {
                // SAFETY: the smallest class has room for a pointer, and is aligned for one.
                unsafe { block.cast::<*mut u8>().write(list.replace(block)) };
                self.spare_bytes.update(|bytes| bytes + class * CLASS_STEP);
            }
            // SAFETY: the caller's promise.
            _ => unsafe { alloc::dealloc(block, layout(size)) },
        }
    }
}

impl Drop for Heap {
    fn drop(&mut self) {
        for class in 1..self.spare.len() {
            while !self.spare[class].get().is_null() {
                let size = class * CLASS_STEP;
                // SAFETY: `take` hands over a block with the layout for its size.
                unsafe { alloc::dealloc(self.take(size), layout(size)) };
            }
        }
    }
}

fn layout(size: usize) -> Layout {
    let size = match size {
        ..=LARGEST_SMALL => size.next_multiple_of(CLASS_STEP),
        _ => size,
    };
    Layout::from_size_align(size, ALIGN).expect("sizes near the limit are far below isize::MAX")
}

fn granted(block: *mut u8, size: usize) -> *mut u8 {
    if block.is_null() {
        alloc::handle_alloc_error(layout(size));
    }
    block
}
