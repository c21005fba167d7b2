//! Rust functions that Lua can call, and the only places where an error is raised.

use std::ffi::{CStr, c_int, c_void};
use std::mem;

use mlua_sys as ffi;

use super::{Slot, Stack, Value};

pub type Result<T = Slot> = std::result::Result<T, Error>;

/// Leaves its results on top of the stack, and returns how many they are.
pub type Native = fn(&mut Stack) -> Result;

/// Sees the arguments of one of Lua's own functions first, and may refuse them.
pub type Guard = fn(&mut Stack) -> Result<()>;

/// What to raise.
#[derive(Debug)]
pub enum Error {
    /// A string, after the caller's file and line.
    Message(Vec<u8>),
    /// A string alone.
    Bare(&'static str),
    Argument(Slot, String),
    /// The table `{err = text}`, which stands for an error reply.
    Reply(Vec<u8>),
    /// The value on top of the stack.
    Top,
    Memory,
}

impl Error {
    pub const MEMORY: &str = "not enough memory";
    pub const SEALED: &CStr = c"Attempt to modify a readonly table";

    pub fn message(text: impl Into<Vec<u8>>) -> Self {
        Self::Message(text.into())
    }

    pub fn argument(position: Slot, text: impl Into<String>) -> Self {
        Self::Argument(position, text.into())
    }

    /// An error reply with the code `ERR`.
    pub fn reply(text: &str) -> Self {
        Self::Reply(format!("ERR {text}").into())
    }
}

// A closure's upvalues. Lua's own functions may expect theirs to come first.
const BOUND: c_int = ffi::lua_upvalueindex(1);
const RUST_FUNCTION: c_int = ffi::lua_upvalueindex(2);
const GUARDED: c_int = ffi::lua_upvalueindex(3);

impl Stack<'_> {
    pub fn push_native(&mut self, native: Native) {
        self.push_nil();
        self.bind(native);
    }

    /// Replaces the value on top with a function that can get it back by `push_bound`.
    pub fn bind(&mut self, native: Native) {
        // SAFETY: the slots are accounted for, and the upvalues are as `call_native` expects.
        unsafe {
            ffi::lua_pushlightuserdata(self.grow(), native as *mut c_void);
            self.shrink(2);
            ffi::lua_pushcclosure(self.grow(), call_native, 2);
        }
    }

    pub fn push_bound(&mut self) -> Value<'_> {
        // SAFETY: the slot is accounted for. Only a running function has a level 0, and upvalues.
        unsafe {
            assert!(ffi::lua_getstack(self.raw, 0, &mut mem::zeroed()) != 0);
            ffi::lua_pushvalue(self.grow(), BOUND);
        }
        self.peek()
    }

    /// Puts `guard` in front of `table[name]`, which is one of Lua's own functions.
    pub fn guard(&mut self, table: Slot, name: &str, guard: Guard) {
        self.push_field(table, name);
        let original = self.top();
        // SAFETY: the slots are accounted for, and the upvalues are as `call_guarded` expects.
        unsafe {
            assert!(ffi::lua_iscfunction(self.raw, original) != 0);
            if ffi::lua_getupvalue(self.grow(), original, 1).is_null() {
                ffi::lua_pushnil(self.raw);
            }
            ffi::lua_pushlightuserdata(self.grow(), guard as *mut c_void);
            self.push_copy(original);
            self.shrink(3);
            ffi::lua_pushcclosure(self.grow(), call_guarded, 3);
        }
        self.set_field(table, name);
        self.pop();
    }

    /// Gives the server a turn if the script has run long, and fails if it must stop.
    pub fn poll(&mut self) -> Result<()> {
        let Some(reason) = self.with_run(|_, run| run.poll()) else {
            return Ok(());
        };
        // From now on every instruction fails, so catching the error gains the script nothing.
        // SAFETY: this only stores numbers in a live state.
        unsafe { ffi::lua_sethook(self.raw, Some(hook), ffi::LUA_MASKCOUNT, 1) };
        self.shared.disturbed.set(true);
        Err(Error::reply(reason))
    }

    /// For each step of work that a small input can make very long.
    pub fn poll_now_and_then(&mut self) -> Result<()> {
        self.shared.steps.update(|steps| steps.wrapping_add(1));
        if self.shared.steps.get() == 0 {
            self.poll()
        } else {
            Ok(())
        }
    }

    /// For an error handler: the chunk and line at fault, as `@user_script:3`.
    pub fn error_site(&self) -> Option<Vec<u8>> {
        // SAFETY: all zeroes is a valid record, `lua_getinfo` gets one that `lua_getstack` filled,
        // and the strings that it points to belong to a running function.
        unsafe {
            let mut frame: ffi::lua_Debug = mem::zeroed();
            for level in [1, 2] {
                if ffi::lua_getstack(self.raw, level, &mut frame) == 0 {
                    return None;
                }
                ffi::lua_getinfo(self.raw, c"Sl".as_ptr(), &mut frame);
                if CStr::from_ptr(frame.what) != c"C" {
                    break;
                }
            }
            let source = CStr::from_ptr(frame.source).to_bytes();
            Some([source, format!(":{}", frame.currentline).as_bytes()].concat())
        }
    }

    /// Hands control back to Lua: with `outcome`'s value, or by raising its error.
    ///
    /// # Safety
    /// Lua called the caller, which owns nothing that needs dropping.
    #[inline]
    unsafe fn leave<T: Copy>(&mut self, outcome: Result<T>) -> T {
        let error = match outcome {
            Ok(value) => {
                self.shared.heap.enforce_limit(true);
                return value;
            }
            Err(error) => error,
        };
        let position = self.push_error(error);
        self.shared.heap.enforce_limit(true);
        // SAFETY: `error` is gone, so the jump skips no destructor. Its text is on the stack.
        unsafe {
            if let Some(position) = position {
                ffi::luaL_argerror(self.raw, position, ffi::lua_tostring(self.raw, -1));
            }
            ffi::lua_error(self.raw)
        }
    }

    /// Pushes what `error` raises. Returns the position of the argument at fault, if one is.
    #[cold]
    pub fn push_error(&mut self, error: Error) -> Option<Slot> {
        if !matches!(error, Error::Top) {
            self.truncate(self.arguments);
        }
        match error {
            Error::Top => assert!(self.top() > 0),
            Error::Memory => self.push_string(Error::MEMORY),
            Error::Bare(text) => self.push_string(text),
            // SAFETY: the slots are accounted for, and joining two strings only allocates.
            Error::Message(text) => unsafe {
                ffi::luaL_where(self.grow(), 1);
                self.push_string(text);
                ffi::lua_concat(self.shrink(1), 2);
            },
            Error::Reply(text) => {
                let table = self.push_table(0, 1);
                self.push_string(text);
                self.set_field(table, "err");
            }
            Error::Argument(position, text) => {
                self.push_string(text);
                return Some(position);
            }
        }
        None
    }
}

unsafe extern "C-unwind" fn call_native(raw: *mut ffi::lua_State) -> c_int {
    // SAFETY: Lua gives a C function a fresh frame, and `bind` stored a `Native` in the upvalue.
    unsafe {
        let native = mem::transmute::<*mut c_void, Native>(ffi::lua_touserdata(raw, RUST_FUNCTION));
        let mut stack = Stack::of_frame(raw);
        let outcome = native(&mut stack).and_then(|results| stack.afford(0).map(|()| results));
        let results = stack.leave(outcome);
        assert!((0..=stack.top()).contains(&results));
        results
    }
}

unsafe extern "C-unwind" fn call_guarded(raw: *mut ffi::lua_State) -> c_int {
    // SAFETY: Lua gives a C function a fresh frame, and `guard` stored a `Guard` and a C function
    // in the upvalues. That function finds the frame as if Lua had called it, and may raise: the
    // guard has returned, and nothing here needs dropping.
    unsafe {
        let guard = mem::transmute::<*mut c_void, Guard>(ffi::lua_touserdata(raw, RUST_FUNCTION));
        let mut stack = Stack::of_frame(raw);
        let outcome = guard(&mut stack);
        stack.leave(outcome);
        stack.truncate(stack.arguments);
        ffi::lua_tocfunction(raw, GUARDED).map_or(0, |guarded| guarded(raw))
    }
}

/// Runs every so many instructions, in coroutines too.
pub(super) unsafe extern "C-unwind" fn hook(raw: *mut ffi::lua_State, _: *mut ffi::lua_Debug) {
    // SAFETY: Lua gives a hook as many free slots as a C function, above the running function's.
    unsafe {
        let mut stack = Stack::of_frame(raw);
        let outcome = stack.poll();
        stack.leave(outcome);
    }
}
