//! The allocator: jemalloc, with a running count of the bytes in use.
//!
//! jemalloc's own statistics are too slow to read before every write, so each thread keeps a
//! counter on a cache line of its own and [`used`] adds them up. A block freed by another thread
//! than the one that allocated it lowers that thread's counter; only the sum means anything.

mod cache;
pub mod cgroup;
mod footprint;
mod mover;

use std::alloc::{GlobalAlloc, Layout};
use std::cell::Cell;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicIsize, AtomicUsize};

use crossbeam_utils::CachePadded;
use tikv_jemallocator::Jemalloc;

pub use self::cache::{LINE, prefetch, prefetch_to_write};
pub use self::footprint::{
    Footprint, allocator_report, allocator_version, installed, purge, reserve,
};
pub use self::mover::Mover;

#[global_allocator]
static ALLOCATOR: Counting = Counting;

/// Huge pages are off. Prefetching already hides the page walks that they would spare, and the fault
/// that brings one in can hold up a shard for tens of milliseconds.
///
/// Freed pages go back to the kernel within a second, not ten. A growing table frees its segments
/// size class by size class, and those pages would otherwise add a tenth to its footprint.
///
/// Any thread may run any shard, so there is one arena: with one each, the pages that one thread
/// frees would be of no use to the next. Its bins are split four ways, to keep their locks quiet.
///
/// A small size that divides a page would have slabs of one page, whose records add 3% to it.
#[unsafe(export_name = "_rjem_malloc_conf")]
static OPTIONS: &u8 = &c"thp:never,dirty_decay_ms:1000,narenas:1,bin_shards:1-4096:4,\
    slab_sizes:32-32:4|64-64:4|128-128:4|256-256:4"
    .to_bytes_with_nul()[0];

/// The counter of every thread that has none of its own.
const COMMON: usize = 0;
static COUNTERS: [CachePadded<AtomicIsize>; 256] =
    [const { CachePadded::new(AtomicIsize::new(0)) }; _];
static COUNTERS_IN_USE: AtomicUsize = AtomicUsize::new(COMMON + 1);

thread_local! {
    static COUNTER: Cell<usize> = const { Cell::new(COMMON) };
}

/// Gives this thread a counter of its own, which makes its allocations cheaper. Counters are never
/// given back, so this is for threads that last as long as the process.
pub fn count_this_thread_apart() {
    let index = COUNTERS_IN_USE.fetch_add(1, Relaxed);
    if index < COUNTERS.len() {
        COUNTER.set(index);
    }
}

/// The bytes that the process has allocated and not freed.
pub fn used() -> usize {
    let counters = COUNTERS.iter().take(COUNTERS_IN_USE.load(Relaxed));
    let total: isize = counters.map(|counter| counter.load(Relaxed)).sum();
    total.max(0) as usize
}

/// How many more bytes the machine, and the process's cgroup, could give it.
pub fn available() -> Option<usize> {
    let of_machine = || {
        let report = std::fs::read_to_string("/proc/meminfo").ok()?;
        let mut words = report.split_once("MemAvailable:")?.1.split_whitespace();
        Some(words.next()?.parse::<usize>().ok()? << 10)
    };
    let of_cgroup = cgroup::limit().map(|limit| limit.saturating_sub(used()));
    of_machine().into_iter().chain(of_cgroup).min()
}

/// The size of the block that a request for `bytes` really gets: steps of 8 up to 64, then four
/// steps to each doubling, then whole pages.
#[inline]
pub const fn size_class(bytes: usize) -> usize {
    let doubling = (bytes.saturating_sub(1) | 32).ilog2();
    let step = if doubling < 14 {
        1 << (doubling - 2)
    } else {
        4096
    };
    (bytes + step - 1) & !(step - 1)
}

#[inline]
fn count(change: isize) {
    let index = COUNTER.get();
    let counter = &COUNTERS[index % COUNTERS.len()];
    if index == COMMON {
        counter.fetch_add(change, Relaxed);
    } else {
        counter.store(counter.load(Relaxed) + change, Relaxed);
    }
}

/// With size classes in steps of 8, only a size that is a multiple of 16 gets a block aligned to
/// 16, whereas [`Jemalloc`] takes that alignment for granted.
#[inline]
fn padded(layout: Layout) -> (Layout, isize) {
    let layout = layout.pad_to_align();
    (layout, size_class(layout.size()) as isize)
}

struct Counting;

// SAFETY: every call goes to `Jemalloc`, and a block's layout is padded the same way each time.
unsafe impl GlobalAlloc for Counting {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        let (layout, size) = padded(layout);
        // SAFETY: the caller gave a size above zero.
        let block = unsafe { Jemalloc.alloc(layout) };
        count(if block.is_null() { 0 } else { size });
        block
    }

    #[inline]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        let (layout, size) = padded(layout);
        // SAFETY: the caller gave a size above zero.
        let block = unsafe { Jemalloc.alloc_zeroed(layout) };
        count(if block.is_null() { 0 } else { size });
        block
    }

    #[inline]
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        let (layout, size) = padded(layout);
        count(-size);
        // SAFETY: the block came from `Jemalloc` with this padded layout.
        unsafe { Jemalloc.dealloc(block, layout) }
    }

    #[inline]
    unsafe fn realloc(&self, block: *mut u8, layout: Layout, new_size: usize) -> *mut u8 {
        let (layout, size) = padded(layout);
        let new_size = new_size.next_multiple_of(layout.align());
        // SAFETY: the block came from `Jemalloc` with this padded layout, and the caller promises
        // that the new size does not overflow when rounded up.
        let block = unsafe { Jemalloc.realloc(block, layout, new_size) };
        if !block.is_null() {
            count(size_class(new_size) as isize - size);
        }
        block
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn size_classes_are_jemallocs() {
        for bytes in (1..5_000).chain((5_000..200_000).step_by(999)) {
            let block = Vec::<u8>::with_capacity(bytes);
            // SAFETY: the pointer is a live allocation of the global allocator.
            let real = unsafe { tikv_jemallocator::usable_size(block.as_ptr()) };
            assert_eq!(size_class(bytes), real, "{bytes} bytes");
        }
    }

    #[test]
    fn odd_sizes_keep_their_alignment() {
        let layout = Layout::from_size_align(52, 16).unwrap();
        // SAFETY: the size is above zero, and each block is freed with the same layout.
        unsafe {
            for block in [(); 8].map(|()| std::alloc::alloc(layout)) {
                assert_eq!(block.addr() % 16, 0);
                std::alloc::dealloc(block, layout);
            }
        }
    }
}
