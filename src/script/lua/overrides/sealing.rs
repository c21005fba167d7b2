//! Tables that scripts can read at full speed, and cannot change.
//!
//! Every store into a table, raw or not, first asks one of two functions for the place. Those refuse
//! a table that has the mark, unless it is Rust that asks.

use std::ffi::{c_char, c_int, c_void};

use mlua_sys as ffi;

use super::Header;
use crate::script::lua::{Error, Shared, Slot, Stack, Value};

const SEALED: u8 = 1 << 7;

impl Stack<'_> {
    /// Its metatable can still be replaced: see [`Self::is_sealed`].
    pub fn seal(&mut self, table: Slot) {
        // SAFETY: the stack keeps the table alive.
        unsafe { (*self.header(table)).marks |= SEALED };
    }

    /// Whoever sets metatables for a script must ask this.
    pub fn is_sealed(&self, slot: Slot) -> bool {
        // SAFETY: the stack keeps the table alive.
        self.get(slot) == Value::Table && unsafe { (*self.header(slot)).marks & SEALED != 0 }
    }

    fn header(&self, table: Slot) -> *mut Header {
        // SAFETY: the slot holds a table, whose address is that of its header.
        unsafe {
            ffi::lua_topointer(self.raw, self.table(table))
                .cast_mut()
                .cast()
        }
    }
}

unsafe extern "C-unwind" {
    fn stock_entry(raw: *mut ffi::lua_State, table: *mut Header, key: *const c_void)
    -> *mut c_void;
    fn stock_item(raw: *mut ffi::lua_State, table: *mut Header, index: c_int) -> *mut c_void;
    #[link_name = "luaG_runerror"]
    fn raise(raw: *mut ffi::lua_State, format: *const c_char, ...);
}

#[unsafe(export_name = "luaH_set")]
unsafe extern "C-unwind" fn entry(
    raw: *mut ffi::lua_State,
    table: *mut Header,
    key: *const c_void,
) -> *mut c_void {
    // SAFETY: the arguments are Lua's, for this very function.
    unsafe {
        check(raw, table);
        stock_entry(raw, table, key)
    }
}

#[unsafe(export_name = "luaH_setnum")]
unsafe extern "C-unwind" fn item(
    raw: *mut ffi::lua_State,
    table: *mut Header,
    index: c_int,
) -> *mut c_void {
    // SAFETY: the arguments are Lua's, for this very function.
    unsafe {
        check(raw, table);
        stock_item(raw, table, index)
    }
}

/// # Safety
/// Both are live, and the state is a [`State`](crate::script::lua::State)'s.
#[inline(always)]
unsafe fn check(raw: *mut ffi::lua_State, table: *mut Header) {
    // SAFETY: the caller's promise. While Lua's own code runs, raising crosses no other Rust frame.
    unsafe {
        if (*table).marks & SEALED != 0 && Shared::of(raw).heap.is_enforcing() {
            raise(raw, Error::SEALED.as_ptr());
        }
    }
}
