//! A safe handle on Lua 5.1's C interface. All of scripting's `unsafe` is in this folder.
//!
//! Lua raises an error by `longjmp`, which would skip the destructors of any Rust frame that it
//! crossed. Three rules keep it from crossing one:
//!
//! ```text
//! engine ─▶ State::enter ─▶ Stack::call ─▶ Lua code ─▶ trampoline ─▶ a Rust function
//!                               ▲              │            │ ◀────── Err(Error)
//!                               └── longjmp ◀──┴────────────┘
//! ```
//!
//! - Rust enters Lua code only through protected calls, and touches tables only raw, so no
//!   metamethod runs under it. Scripts cannot make userdata, so no finalizer does either.
//! - While Rust runs, the heap refuses nothing and no table is sealed, so storing cannot raise.
//! - A Rust function fails by returning an [`Error`]. Its trampoline, which by then owns nothing,
//!   does the raising.

mod arguments;
mod heap;
mod native;
mod numbers;
mod overrides;
mod stack;
mod tables;
mod value;

use std::cell::Cell;
use std::ffi::{c_int, c_void};
use std::ptr::{self, NonNull};

use mlua_sys as ffi;

use super::run::Run;
use heap::Heap;
pub use native::{Error, Native, Result};
pub use numbers::{print_number, scan_number};
pub use stack::{Fixed, Handle, Slot, Stack};
pub use value::Value;

/// How many Lua instructions run between two looks at the clock.
const INSTRUCTIONS_PER_POLL: c_int = 10_000;

/// Up to this size a heap may grow fourfold between collections, and past it twofold. Each
/// collection marks every cached script, which would otherwise cost more than running one.
const SMALL_HEAP: usize = 4 << 20;

/// What Rust functions need of their state. Lua holds its address, as the allocator's argument.
#[derive(Default)]
struct Shared {
    heap: Heap,
    /// The [`Run`] in progress, unless somebody has borrowed it.
    run: Cell<*mut ()>,
    /// The hook or the collector was changed, and must be put back for the next script.
    disturbed: Cell<bool>,
    /// Counts steps of long work in Rust, which the hook does not see.
    steps: Cell<u8>,
}

impl Shared {
    /// # Safety
    /// `raw` belongs to a [`State`] that lives for `'a`.
    #[inline]
    unsafe fn of<'a>(raw: *mut ffi::lua_State) -> &'a Self {
        let mut shared = ptr::null_mut();
        // SAFETY: the allocator's argument is the state's `Shared`.
        unsafe {
            ffi::lua_getallocf(raw, &mut shared);
            &*shared.cast()
        }
    }
}

/// One Lua interpreter, with the base, table, string and math libraries and `os.clock`.
pub struct State {
    raw: NonNull<ffi::lua_State>,
    shared: NonNull<Shared>,
    large: bool,
}

// SAFETY: a Lua state has no tie to a thread, and nothing outside this value points into it.
unsafe impl Send for State {}

impl State {
    pub fn new() -> Self {
        let shared = NonNull::from(Box::leak(Box::<Shared>::default()));
        // SAFETY: `shared` outlives the state; see `drop`. The openers only allocate, which the
        // heap does not refuse yet.
        let raw = unsafe {
            let raw = ffi::lua_newstate(allocate, shared.as_ptr().cast());
            for open in [
                ffi::luaopen_base,
                ffi::luaopen_table,
                ffi::luaopen_string,
                ffi::luaopen_math,
                ffi::luaopen_os,
            ] {
                ffi::lua_pushcfunction(raw, open);
                ffi::lua_call(raw, 0, 0);
            }
            for index in 1..=Fixed::COUNT {
                ffi::lua_pushboolean(raw, 0);
                ffi::lua_rawseti_(raw, ffi::LUA_REGISTRYINDEX, index);
            }
            NonNull::new(raw).expect("the heap refuses nothing")
        };
        let mut state = Self {
            raw,
            shared,
            large: false,
        };
        state.set_pace();
        state
    }

    /// Bytes held by Lua's objects, garbage included.
    pub fn memory(&self) -> usize {
        self.shared().heap.used()
    }

    /// Lends out an empty stack. Functions called through it can reach `run`.
    pub fn enter<T>(&mut self, run: Option<&mut Run>, work: impl FnOnce(&mut Stack) -> T) -> T {
        let before = self.memory();
        let run = run.map_or(ptr::null_mut(), |run| ptr::from_mut(run).cast());
        self.shared().run.set(run);
        // SAFETY: the state is ours alone and idle, so it has an empty frame of the minimum size.
        let mut stack = unsafe { Stack::of_frame(self.raw.as_ptr()) };
        let outcome = work(&mut stack);
        stack.truncate(0);
        // Without this, a greedy script's garbage would count against the next one.
        if self.memory() > before + heap::LIMIT / 16 {
            stack.collect_garbage();
        }
        self.shared().run.set(ptr::null_mut());
        if self.shared().disturbed.take() || self.large != (self.memory() > SMALL_HEAP) {
            self.set_pace();
        }
        outcome
    }

    #[cold]
    fn set_pace(&mut self) {
        self.large = self.memory() > SMALL_HEAP;
        let raw = self.raw.as_ptr();
        // SAFETY: these only store numbers in a live state.
        unsafe {
            ffi::lua_gc(raw, ffi::LUA_GCSETPAUSE, if self.large { 200 } else { 400 });
            ffi::lua_gc(raw, ffi::LUA_GCSETSTEPMUL, 400);
            ffi::lua_gc(raw, ffi::LUA_GCRESTART, 0);
            ffi::lua_sethook(
                raw,
                Some(native::hook),
                ffi::LUA_MASKCOUNT,
                INSTRUCTIONS_PER_POLL,
            );
        }
    }

    fn shared(&self) -> &Shared {
        // SAFETY: it lives until `drop`, and is only ever shared.
        unsafe { self.shared.as_ref() }
    }
}

impl Drop for State {
    fn drop(&mut self) {
        // SAFETY: both were made in `new`. Closing is the state's last use of `shared`.
        unsafe {
            ffi::lua_close(self.raw.as_ptr());
            drop(Box::from_raw(self.shared.as_ptr()));
        }
    }
}

unsafe extern "C" fn allocate(
    shared: *mut c_void,
    block: *mut c_void,
    old: usize,
    new: usize,
) -> *mut c_void {
    // SAFETY: `shared` is what `State::new` passed, and Lua gives each block's true size.
    unsafe {
        (*shared.cast::<Shared>())
            .heap
            .resize(block.cast(), old, new)
            .cast()
    }
}
