//! Interns long strings by a hash of all their bytes.
//!
//! Lua hashes at most 32 bytes of a string, evenly spaced. Keys with a long prefix and a number in the
//! middle then collide, and reading thousands of them takes quadratic time. Short strings keep Lua's
//! hash, and so tables with short keys are walked in the same order as in Redis.

use std::ffi::{c_int, c_void};
use std::{ptr, slice};

use mlua_sys as ffi;
use xxhash_rust::xxh3::xxh3_64;

use super::Header;

const SHORTEST_SAMPLED: usize = 32;
/// The collector's two whites, which take turns to mean "not yet reached" and "dead".
const WHITES: u8 = 0b11;

/// `TString`. Its bytes follow it, and then a zero.
#[repr(C)]
struct Interned {
    next: *mut Interned,
    kind: u8,
    marks: u8,
    keyword: u8,
    hash: u32,
    len: usize,
}

/// How `lua_State` begins.
#[repr(C)]
struct Thread {
    header: Header,
    top_and_base: [*mut c_void; 2],
    global: *mut Global,
}

/// How `global_State` begins.
#[repr(C)]
struct Global {
    /// As many as `capacity`, which is a power of two.
    chains: *mut *mut Interned,
    count: u32,
    capacity: c_int,
    allocator: [*mut c_void; 2],
    white: u8,
}

unsafe extern "C-unwind" {
    fn stock_intern(thread: *mut Thread, bytes: *const u8, len: usize) -> *mut Interned;
    #[link_name = "luaM_realloc_"]
    fn reallocate(thread: *mut Thread, block: *mut c_void, old: usize, new: usize) -> *mut c_void;
    #[link_name = "luaS_resize"]
    fn resize(thread: *mut Thread, capacity: c_int);
}

#[unsafe(export_name = "luaS_newlstr")]
unsafe extern "C-unwind" fn intern(
    thread: *mut Thread,
    bytes: *const u8,
    len: usize,
) -> *mut Interned {
    // SAFETY: Lua passes a live thread, and that many bytes.
    unsafe {
        match len {
            ..SHORTEST_SAMPLED => stock_intern(thread, bytes, len),
            _ => intern_long(thread, slice::from_raw_parts(bytes, len)),
        }
    }
}

/// # Safety
/// `thread` is live.
#[inline(never)]
unsafe fn intern_long(thread: *mut Thread, bytes: &[u8]) -> *mut Interned {
    let (hash, len) = (xxh3_64(bytes) as u32, bytes.len());
    // SAFETY: each string on a chain is allocated, and has `len` bytes after it. Allocating raises or
    // succeeds, and never collects, so `chain` outlasts it.
    unsafe {
        let global = (*thread).global;
        let (capacity, white) = ((*global).capacity, (*global).white & WHITES);
        let chain = (*global)
            .chains
            .add((hash & (capacity as u32 - 1)) as usize);
        let mut known = *chain;
        while !known.is_null() {
            if (*known).hash == hash
                && slice::from_raw_parts(known.add(1).cast::<u8>(), (*known).len) == bytes
            {
                // One that is dead and not yet swept comes back to life.
                if (*known).marks & (white ^ WHITES) != 0 {
                    (*known).marks ^= WHITES;
                }
                return known;
            }
            known = (*known).next;
        }

        let size = size_of::<Interned>() + len + 1;
        let new = reallocate(thread, ptr::null_mut(), 0, size).cast::<Interned>();
        new.write(Interned {
            next: chain.replace(new),
            kind: ffi::LUA_TSTRING as u8,
            marks: white,
            keyword: 0,
            hash,
            len,
        });
        let text = new.add(1).cast::<u8>();
        text.copy_from_nonoverlapping(bytes.as_ptr(), len);
        text.add(len).write(0);
        (*global).count += 1;
        if (*global).count > capacity as u32
            && let Some(doubled) = capacity.checked_mul(2)
        {
            resize(thread, doubled);
        }
        new
    }
}
