//! `redis.register_function`, and the little else that a library sees while it loads.

use super::{forbid_unknown_names, redis, set_functions};
use crate::script::flags::Flags;
use crate::script::libraries::{BAD_NAME, Function, parse_name};
use crate::script::lua::{Error, Result, Slot, Stack, Value};
use crate::script::run::Purpose;

pub fn push_loading_globals(lua: &mut Stack) {
    let globals = lua.push_table(0, 1);
    let library = redis::open_basics(lua);
    set_functions(lua, library, &[("register_function", register_function)]);
    forbid_unknown_names(lua, library);
    lua.seal(library);
    lua.set_field(globals, "redis");
}

/// All that describes a function but its callback, which is left on top of the stack.
#[derive(Default)]
struct Description {
    name: Option<Vec<u8>>,
    text: Option<Vec<u8>>,
    flags: Flags,
}

/// redis.register_function(name, callback), or
/// redis.register_function{function_name = ..., callback = ... [, flags = ...] [, description = ...]}
fn register_function(lua: &mut Stack) -> Result {
    lua.with_run(|lua, run| {
        let Purpose::Loading { functions, .. } = &mut run.purpose else {
            return Err(Error::reply(
                "redis.register_function can only be called on FUNCTION LOAD command",
            ));
        };
        let Description { name, text, flags } = match lua.argument_count() {
            1 => read_named(lua)?,
            2 => read_positional(lua)?,
            _ => {
                return Err(Error::reply(
                    "wrong number of arguments to redis.register_function",
                ));
            }
        };
        let name = parse_name(&name.unwrap_or_default()).ok_or_else(|| Error::reply(BAD_NAME))?;
        if functions.contains_key(&name.to_ascii_lowercase()) {
            return Err(Error::reply("Function already exists in the library"));
        }
        let key = name.to_ascii_lowercase();
        functions.insert(
            key,
            Function {
                name,
                description: text,
                flags,
                callback: lua.keep(),
            },
        );
        Ok(0)
    })
}

fn misused(what: &str, expected: &str) -> Error {
    Error::reply(&format!("{what} redis.register_function must {expected}"))
}

fn read_positional(lua: &mut Stack) -> Result<Description> {
    let name = lua
        .string_argument(1)
        .map_err(|_| misused("first argument to", "be a string"))?;
    if lua.argument(2) != Value::Function {
        return Err(misused("second argument to", "be a function"));
    }
    lua.push_copy(2);
    Ok(Description {
        name: Some(name.to_vec()),
        ..Description::default()
    })
}

fn read_named(lua: &mut Stack) -> Result<Description> {
    if lua.argument(1) != Value::Table {
        return Err(Error::reply(
            "calling redis.register_function with a single argument is only applicable to Lua \
             table (representing named arguments).",
        ));
    }
    let mut found = Description::default();
    let callback = lua.push_table(1, 0);
    lua.for_each(1, |lua, key, value| {
        let Value::String(key) = lua.get(key) else {
            return Err(Error::reply(
                "named argument key given to redis.register_function is not a string",
            ));
        };
        let key = String::from_utf8_lossy(key).to_ascii_lowercase();
        let given = format!("{key} argument given to");
        match (key.as_str(), lua.get(value)) {
            ("function_name", Value::String(name)) => found.name = Some(name.to_vec()),
            ("description", Value::String(text)) => found.text = Some(text.to_vec()),
            ("function_name" | "description", _) => return Err(misused(&given, "be a string")),
            ("callback", Value::Function) => lua.set_item(callback, 1),
            ("callback", _) => return Err(misused(&given, "be a function")),
            ("flags", Value::Table) => found.flags = read_flags(lua, value)?,
            ("flags", _) => {
                return Err(misused(
                    "flags argument to",
                    "be a table representing function flags",
                ));
            }
            _ => {
                return Err(Error::reply(
                    "unknown argument given to redis.register_function",
                ));
            }
        }
        Ok(true)
    })?;
    if found.name.is_none() {
        return Err(Error::reply(
            "redis.register_function must get a function name argument",
        ));
    }
    if lua.push_item(callback, 1) == Value::Nil {
        return Err(Error::reply(
            "redis.register_function must get a callback argument",
        ));
    }
    Ok(found)
}

fn read_flags(lua: &mut Stack, names: Slot) -> Result<Flags> {
    let mut flags = Flags::empty();
    for index in 1.. {
        let flag = match lua.push_item(names, index) {
            Value::Nil => break,
            Value::String(name) => Flags::named(&name.to_ascii_lowercase()),
            _ => None,
        };
        flags |= flag.ok_or_else(|| Error::reply("unknown flag given"))?;
        lua.pop();
    }
    Ok(flags)
}
