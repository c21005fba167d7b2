//! One frame of Lua's stack, through which Rust reads and builds Lua values.
//!
//! ```text
//! [ arguments ][ pinned ][ pushed by Rust ][ free ]
//!                       ^ floor           ^ top   ^ room
//! ```
//!
//! The frame's shape is tracked here, so misuse is a panic and never undefined behaviour. Nothing
//! at or below the floor can be popped, which lets an argument's bytes be borrowed for the whole
//! call. A frame starts with room for 20 values; code that needs more, or recurses, reserves it.

use std::ffi::{CStr, c_int};
use std::{ptr, slice};

use mlua_sys as ffi;

use super::{Error, Result, Run, Shared, Value};

/// A place in the frame, counted from 1.
pub type Slot = c_int;

/// A value that is kept from the collector until it is released.
pub struct Handle(c_int);

/// Values that every state keeps in the same place.
#[derive(Clone, Copy)]
pub enum Fixed {
    /// What the environment holds for running code, and for a function library while it loads.
    Globals = 1,
    LoadingGlobals,
    /// The strings `KEYS` and `ARGV`, which every script would otherwise hash anew.
    KeysName,
    ArgumentsName,
    ErrorHandler,
    JsonArrayMetatable,
}

impl Fixed {
    pub(super) const COUNT: c_int = Self::JsonArrayMetatable as c_int;
}

pub struct Stack<'a> {
    pub(super) raw: *mut ffi::lua_State,
    pub(super) shared: &'a Shared,
    pub(super) arguments: Slot,
    pub(super) floor: Slot,
    pub(super) top: Slot,
    room: Slot,
}

// Every `unsafe` block below rests on the same facts: `raw` is live; `grow`, `shrink`, `filled`
// and `table` have checked the slots that the call touches; and the call can raise only for want
// of memory, which the heap does not refuse while Rust runs.
impl<'a> Stack<'a> {
    /// # Safety
    /// `raw` belongs to a [`State`](super::State), its current frame has `LUA_MINSTACK` free
    /// slots, and nothing else uses that frame for `'a`.
    #[inline]
    pub(super) unsafe fn of_frame(raw: *mut ffi::lua_State) -> Self {
        // SAFETY: the caller's promise.
        let (shared, top) = unsafe { (Shared::of(raw), ffi::lua_gettop(raw)) };
        shared.heap.enforce_limit(false);
        Self {
            raw,
            shared,
            arguments: top,
            floor: top,
            top,
            room: top + ffi::LUA_MINSTACK,
        }
    }

    pub fn top(&self) -> Slot {
        self.top
    }

    /// Makes room for `slots` more values, unless the frame would pass Lua's limit of 8000.
    #[must_use]
    pub fn reserve(&mut self, slots: Slot) -> bool {
        if self.top + slots > self.room {
            // SAFETY: see above.
            if unsafe { ffi::lua_checkstack(self.raw, slots) } == 0 {
                return false;
            }
            self.room = self.top + slots;
        }
        true
    }

    /// Fails if `bytes` more would take the script past its memory limit.
    #[inline]
    pub fn afford(&self, bytes: usize) -> Result<()> {
        if !self.shared.heap.has_room_for(bytes) {
            self.collect_garbage();
            if !self.shared.heap.has_room_for(bytes) {
                return Err(Error::Memory);
            }
        }
        Ok(())
    }

    #[cold]
    pub fn collect_garbage(&self) {
        // SAFETY: see above. Whatever is borrowed is on the stack, and so survives.
        unsafe { ffi::lua_gc(self.raw, ffi::LUA_GCCOLLECT, 0) };
    }

    /// Has the collector's settings put back when this script ends.
    pub fn restore_pace_afterwards(&self) {
        self.shared.disturbed.set(true);
    }

    /// Lends the run in progress to `work`, which must not call back into Lua code.
    #[inline]
    pub fn with_run<T>(&mut self, work: impl FnOnce(&mut Self, &mut Run) -> T) -> T {
        let lent = self.shared.run.replace(ptr::null_mut());
        // SAFETY: `State::enter` borrows the run for as long as the pointer is set, and taking
        // the pointer out makes this the only reference. `work` must accept any lifetime, so it
        // can neither keep what the run borrows nor store anything shorter-lived in it.
        let run = unsafe { lent.cast::<Run>().as_mut() };
        let outcome = work(self, run.expect("Lua code runs only within a run"));
        self.shared.run.set(lent);
        outcome
    }

    #[inline]
    pub fn get(&self, slot: Slot) -> Value<'_> {
        // SAFETY: the slot cannot be emptied while `self` is borrowed.
        unsafe { self.read(self.filled(slot)) }
    }

    #[inline]
    pub fn peek(&self) -> Value<'_> {
        self.get(self.top)
    }

    /// # Safety
    /// `slot` is filled, and keeps any string in it for `'v`.
    #[inline]
    pub(super) unsafe fn read<'v>(&self, slot: Slot) -> Value<'v> {
        // SAFETY: see above. Lua never moves or changes a string.
        unsafe {
            match ffi::lua_type(self.raw, slot) {
                ffi::LUA_TSTRING => {
                    let mut len = 0;
                    let bytes = ffi::lua_tolstring(self.raw, slot, &mut len);
                    Value::String(slice::from_raw_parts(bytes.cast(), len))
                }
                ffi::LUA_TNUMBER => Value::Number(ffi::lua_tonumber(self.raw, slot)),
                ffi::LUA_TBOOLEAN => Value::Boolean(ffi::lua_toboolean(self.raw, slot) != 0),
                ffi::LUA_TNIL => Value::Nil,
                ffi::LUA_TTABLE => Value::Table,
                ffi::LUA_TFUNCTION => Value::Function,
                ffi::LUA_TTHREAD => Value::Thread,
                _ => Value::Null,
            }
        }
    }

    #[inline]
    pub fn pop(&mut self) {
        self.truncate(self.top - 1);
    }

    #[inline]
    pub fn truncate(&mut self, top: Slot) {
        self.shrink(self.top - top);
        // SAFETY: see above.
        unsafe { ffi::lua_settop(self.raw, top) };
    }

    /// Moves the value on top down into `slot`, and those from there on up by one.
    pub fn sink(&mut self, slot: Slot) {
        assert!(self.filled(slot) > self.floor, "not ours to move");
        // SAFETY: see above.
        unsafe { ffi::lua_insert(self.raw, slot) };
    }

    pub fn push_nil(&mut self) {
        // SAFETY: see above.
        unsafe { ffi::lua_pushnil(self.grow()) };
    }

    pub fn push_null(&mut self) {
        // SAFETY: see above.
        unsafe { ffi::lua_pushlightuserdata(self.grow(), ptr::null_mut()) };
    }

    #[inline]
    pub fn push_boolean(&mut self, boolean: bool) {
        // SAFETY: see above.
        unsafe { ffi::lua_pushboolean(self.grow(), boolean.into()) };
    }

    #[inline]
    pub fn push_number(&mut self, number: impl Into<f64>) {
        // SAFETY: see above.
        unsafe { ffi::lua_pushnumber(self.grow(), number.into()) };
    }

    #[inline]
    pub fn push_string(&mut self, bytes: impl AsRef<[u8]>) {
        let bytes = bytes.as_ref();
        // SAFETY: see above. Lua copies the bytes.
        unsafe { ffi::lua_pushlstring_(self.grow(), bytes.as_ptr().cast(), bytes.len()) };
    }

    /// Pushes a new table. The sizes are hints, and may come from untrusted input.
    #[inline]
    pub fn push_table(&mut self, items: usize, fields: usize) -> Slot {
        let hint = |len: usize| len.min(1 << 16) as c_int;
        // SAFETY: see above.
        unsafe { ffi::lua_createtable(self.grow(), hint(items), hint(fields)) };
        self.top
    }

    #[inline]
    pub fn push_copy(&mut self, slot: Slot) -> Slot {
        let slot = self.filled(slot);
        // SAFETY: see above.
        unsafe { ffi::lua_pushvalue(self.grow(), slot) };
        self.top
    }

    /// Pushes the environment that newly compiled code gets.
    pub fn push_environment(&mut self) -> Slot {
        // SAFETY: see above.
        unsafe { ffi::lua_pushvalue(self.grow(), ffi::LUA_GLOBALSINDEX) };
        self.top
    }

    /// Pops a table, and makes it the environment of code compiled from now on.
    pub fn set_environment(&mut self) {
        self.table(self.top);
        // SAFETY: see above.
        unsafe { ffi::lua_replace(self.shrink(1), ffi::LUA_GLOBALSINDEX) };
    }

    #[inline]
    pub fn push_fixed(&mut self, fixed: Fixed) -> Slot {
        self.push_kept(&Handle(fixed as c_int))
    }

    /// Pops a value into its fixed place.
    pub fn set_fixed(&mut self, fixed: Fixed) {
        // SAFETY: see above.
        unsafe { ffi::lua_rawseti_(self.shrink(1), ffi::LUA_REGISTRYINDEX, fixed as c_int) };
    }

    /// Pops a value and keeps it.
    pub fn keep(&mut self) -> Handle {
        // SAFETY: see above. The call needs one slot of its own.
        unsafe {
            assert!(self.top < self.room);
            Handle(ffi::luaL_ref(self.shrink(1), ffi::LUA_REGISTRYINDEX))
        }
    }

    #[inline]
    pub fn push_kept(&mut self, handle: &Handle) -> Slot {
        // SAFETY: see above.
        unsafe { ffi::lua_rawgeti_(self.grow(), ffi::LUA_REGISTRYINDEX, handle.0) };
        self.top
    }

    pub fn release(&mut self, handle: Handle) {
        assert!(self.top < self.room);
        // SAFETY: see above. The call needs one slot of its own.
        unsafe { ffi::luaL_unref(self.raw, ffi::LUA_REGISTRYINDEX, handle.0) };
    }

    /// Pushes the function that `source` compiles to; or else a message, and returns false.
    #[must_use]
    pub fn compile(&mut self, source: &[u8], name: &CStr) -> bool {
        // Lua would take this first byte to announce bytecode, which it does not verify. After a
        // space it is a syntax error like any other.
        if source.first() == ffi::LUA_SIGNATURE.first() {
            return self.compile(&[b' ', source[0]], name);
        }
        let raw = self.grow();
        self.shared.heap.enforce_limit(true);
        // SAFETY: the call is protected, and pushes one value whatever happens.
        let status = unsafe {
            ffi::luaL_loadbuffer(raw, source.as_ptr().cast(), source.len(), name.as_ptr())
        };
        self.shared.heap.enforce_limit(false);
        status == ffi::LUA_OK
    }

    /// Calls the value in `function` with all above it as arguments, and leaves its results in
    /// their place. On failure leaves the error, as `handler` made it, and returns false.
    #[must_use]
    #[inline]
    pub fn call(&mut self, function: Slot, handler: Option<Slot>) -> bool {
        let arguments = self.top - self.filled(function);
        let raw = self.shrink(arguments + 1);
        let handler = handler.map_or(0, |handler| self.filled(handler));
        self.shared.heap.enforce_limit(true);
        // SAFETY: the call is protected. Lua grows the frame to fit the results.
        let status = unsafe {
            let status = ffi::lua_pcall(raw, arguments, ffi::LUA_MULTRET, handler);
            self.top = ffi::lua_gettop(raw);
            status
        };
        self.shared.heap.enforce_limit(false);
        self.room = self.room.max(self.top);
        status == ffi::LUA_OK
    }

    /// Accounts for a value about to be pushed.
    #[inline]
    pub(super) fn grow(&mut self) -> *mut ffi::lua_State {
        assert!(self.top < self.room, "no room was reserved");
        self.top += 1;
        self.raw
    }

    /// Accounts for values about to be popped.
    #[inline]
    pub(super) fn shrink(&mut self, slots: Slot) -> *mut ffi::lua_State {
        assert!(
            (0..=self.top - self.floor).contains(&slots),
            "not ours to pop"
        );
        self.top -= slots;
        self.raw
    }

    #[inline]
    pub(super) fn filled(&self, slot: Slot) -> Slot {
        assert!((1..=self.top).contains(&slot), "an empty slot");
        slot
    }
}
