//! Everything that a script can name, and the sandbox that keeps it from changing any of it.

mod bit;
pub mod cjson;
mod cmsgpack;
mod redis;
mod register;
mod standard;
mod structs;

use super::lua::{Error, Fixed, Native, Slot, Stack, State};

/// How deep the values that are converted or decoded may nest. It bounds Rust's recursion.
pub const DEEPEST: usize = 1000;

/// What is kept of Lua's own globals. The rest reach files, environments or finalizers.
const KEPT_GLOBALS: [&str; 18] = [
    "_VERSION",
    "assert",
    "collectgarbage",
    "error",
    "gcinfo",
    "getmetatable",
    "ipairs",
    "next",
    "pairs",
    "rawequal",
    "rawget",
    "rawset",
    "select",
    "setmetatable",
    "tonumber",
    "tostring",
    "type",
    "unpack",
];

/// Pushes a library's table.
type Open = fn(&mut Stack) -> Slot;

const LIBRARIES: [(&str, Open); 10] = [
    ("bit", bit::open),
    ("cjson", cjson::open),
    ("cmsgpack", cmsgpack::open),
    ("coroutine", standard::open_coroutine),
    ("math", standard::open_math),
    ("os", standard::open_os),
    ("redis", redis::open),
    ("string", standard::open_string),
    ("struct", structs::open),
    ("table", standard::open_table),
];

/// A new interpreter, ready for scripts.
pub fn sandbox() -> State {
    let mut state = State::new();
    state.enter(None, |lua| {
        let original = lua.push_environment();
        let globals = lua.push_table(0, 64);
        for name in KEPT_GLOBALS {
            lua.push_field(original, name);
            lua.set_field(globals, name);
        }
        standard::install(lua, globals);
        for (name, open) in LIBRARIES {
            let contents = open(lua);
            lua.seal(contents);
            lua.push_copy(contents);
            lua.set_field(globals, name);
            lua.truncate(globals);
        }
        let environment = lua.push_table(0, 64);
        forbid_unknown_names(lua, environment);
        lua.seal(environment);
        lua.push_copy(environment);
        lua.set_field(globals, "_G");
        lua.set_environment();
        lua.set_fixed(Fixed::Globals);

        register::push_loading_globals(lua);
        lua.set_fixed(Fixed::LoadingGlobals);
        show_globals(lua, Fixed::Globals);
        lua.push_native(super::run::note_error_site);
        lua.set_fixed(Fixed::ErrorHandler);
        for (fixed, name) in [(Fixed::KeysName, "KEYS"), (Fixed::ArgumentsName, "ARGV")] {
            lua.push_string(name);
            lua.set_fixed(fixed);
        }
    });
    state
}

/// Chooses which global variables all code in the state sees.
pub fn show_globals(lua: &mut Stack, globals: Fixed) {
    let environment = lua.push_environment();
    // The names that a library sees while it loads are among the others, so those clear them too.
    for (source, is_shown) in [(Fixed::Globals, false), (globals, true)] {
        let source = lua.push_fixed(source);
        let copied = lua.for_each(source, |lua, name, value| {
            lua.push_copy(name);
            match is_shown {
                true => _ = lua.push_copy(value),
                false => lua.push_nil(),
            }
            lua.set_entry(environment).map(|()| true)
        });
        copied.expect("a key of one table is valid in another");
    }
    lua.truncate(environment - 1);
}

/// Makes it an error to read a name that `table` lacks.
fn forbid_unknown_names(lua: &mut Stack, table: Slot) {
    let metatable = lua.push_table(0, 1);
    lua.push_native(|lua| {
        let name = lua.string_argument(2)?;
        let start = b"Script attempted to access nonexistent global variable '";
        Err(Error::message([start, name, b"'"].concat()))
    });
    lua.set_field(metatable, "__index");
    lua.seal(metatable);
    lua.set_metatable(table);
}

fn set_functions(lua: &mut Stack, table: Slot, functions: &[(&str, Native)]) {
    for &(name, native) in functions {
        lua.push_native(native);
        lua.set_field(table, name);
    }
}

fn push_library(lua: &mut Stack, functions: &[(&str, Native)]) -> Slot {
    let table = lua.push_table(0, functions.len());
    set_functions(lua, table, functions);
    table
}

/// The number as an integer, if it is exactly one.
pub fn as_integer(number: f64) -> Option<i64> {
    let integer = number as i64;
    (integer as f64 == number && integer != i64::MAX).then_some(integer)
}
