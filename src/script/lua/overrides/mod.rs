//! The few of Lua's inner functions that Baton replaces. Lua's sources are not changed: `overrides.h`
//! renames these as they are compiled, and the linker does the rest.
//!
//! They rely on the layout of Lua 5.1.5, the last of its line. Like Lua's own functions they may be
//! left by `longjmp`, so they own nothing.

mod numbers;
mod sealing;
mod strings;

/// How every collected object begins.
#[repr(C)]
struct Header {
    next: *mut Header,
    kind: u8,
    /// The collector's bits. It uses all but the highest.
    marks: u8,
}
