//! Tables, always read and written raw: no metamethod runs.

use std::ffi::c_int;

use mlua_sys as ffi;

use super::{Error, Result, Slot, Stack, Value};

// The `unsafe` blocks rest on the same facts as those of `stack.rs`.
impl Stack<'_> {
    /// Lua's `#`.
    pub fn len(&self, table: Slot) -> usize {
        // SAFETY: see above.
        unsafe { ffi::lua_objlen(self.raw, self.table(table)) }
    }

    /// Pushes `table[index]`.
    #[inline]
    pub fn push_item(&mut self, table: Slot, index: usize) -> Value<'_> {
        let table = self.table(table);
        // SAFETY: see above.
        unsafe { ffi::lua_rawgeti_(self.grow(), table, index as c_int) };
        self.peek()
    }

    /// Pops a value into `table[index]`.
    #[inline]
    pub fn set_item(&mut self, table: Slot, index: usize) {
        let table = self.table(table);
        // SAFETY: see above.
        unsafe { ffi::lua_rawseti_(self.shrink(1), table, index as c_int) };
    }

    /// Pushes `table[name]`.
    #[inline]
    pub fn push_field(&mut self, table: Slot, name: &str) -> Value<'_> {
        let table = self.table(table);
        self.push_string(name);
        // SAFETY: see above. The value takes the key's place.
        unsafe { ffi::lua_rawget_(self.raw, table) };
        self.peek()
    }

    /// Pops a value into `table[name]`.
    #[inline]
    pub fn set_field(&mut self, table: Slot, name: &str) {
        let table = self.table(table);
        self.push_string(name);
        self.shrink(2);
        // SAFETY: see above. A string is a valid key.
        unsafe {
            ffi::lua_insert(self.raw, -2);
            ffi::lua_rawset(self.raw, table);
        }
    }

    /// Pops a value, and the key below it, into `table`.
    #[inline]
    pub fn set_entry(&mut self, table: Slot) -> Result<()> {
        let table = self.table(table);
        // SAFETY: see above. The key is checked before it is used.
        unsafe {
            match ffi::lua_type(self.shrink(2), -2) {
                ffi::LUA_TNIL => self.refuse_key("table index is nil"),
                ffi::LUA_TNUMBER if ffi::lua_tonumber(self.raw, -2).is_nan() => {
                    self.refuse_key("table index is NaN")
                }
                _ => {
                    ffi::lua_rawset(self.raw, table);
                    Ok(())
                }
            }
        }
    }

    #[cold]
    fn refuse_key(&mut self, why: &'static str) -> Result<()> {
        self.truncate(self.top);
        Err(Error::Bare(why))
    }

    /// Shows `visit` the slots of each key and value, until it answers false. Returns whether it
    /// saw them all. `visit` must leave `table` as it is.
    pub fn for_each(
        &mut self,
        table: Slot,
        mut visit: impl FnMut(&mut Self, Slot, Slot) -> Result<bool>,
    ) -> Result<bool> {
        let table = self.table(table);
        self.push_nil();
        let (floor, key) = (self.floor, self.top);
        self.floor = key;
        let mut outcome = Ok(true);
        while matches!(outcome, Ok(true)) {
            // SAFETY: see above. The key is pinned, so it is still the one that Lua gave.
            if unsafe { ffi::lua_next(self.grow(), table) } == 0 {
                (self.floor, self.top) = (floor, key - 1);
                return outcome;
            }
            outcome = visit(self, key, key + 1);
            self.truncate(key);
        }
        self.floor = floor;
        self.pop();
        outcome
    }

    /// Pushes the value's true metatable, if it has one.
    #[inline]
    pub fn push_metatable(&mut self, slot: Slot) -> Option<Slot> {
        let slot = self.filled(slot);
        // SAFETY: see above.
        if unsafe { ffi::lua_getmetatable(self.grow(), slot) } == 0 {
            self.top -= 1;
            return None;
        }
        Some(self.top)
    }

    /// Pops a table, and makes it the metatable of `table`.
    pub fn set_metatable(&mut self, table: Slot) {
        let table = self.table(table);
        self.table(self.top);
        // SAFETY: see above.
        unsafe { ffi::lua_setmetatable(self.shrink(1), table) };
    }

    #[inline]
    pub(super) fn table(&self, slot: Slot) -> Slot {
        // SAFETY: see above.
        let kind = unsafe { ffi::lua_type(self.raw, self.filled(slot)) };
        assert!(kind == ffi::LUA_TTABLE, "not a table");
        slot
    }
}
