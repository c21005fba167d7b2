//! Lua's own libraries, mended where Redis differs or where a script could harm the server.

use std::ffi::CString;

use super::set_functions;
use crate::script::lua::{Error, Result, Slot, Stack, Value, print_number};

/// Lua's matcher recurses once for each repetition or capture in a pattern, without a limit.
const MOST_PATTERN_OPERATORS: usize = 5000;

pub fn install(lua: &mut Stack, globals: Slot) {
    set_functions(
        lua,
        globals,
        &[
            ("pcall", pcall),
            ("xpcall", xpcall),
            ("load", load),
            ("loadstring", loadstring),
        ],
    );
    lua.guard(globals, "unpack", refuse_overflowing_range);
    lua.guard(globals, "setmetatable", |lua| {
        if lua.is_given(1) && lua.is_sealed(1) {
            lua.push_string(Error::SEALED.to_bytes());
            return Err(Error::Top);
        }
        Ok(())
    });
    lua.guard(globals, "collectgarbage", |lua| {
        lua.restore_pace_afterwards();
        lua.poll()
    });
}

fn push_original(lua: &mut Stack, name: &str) -> Slot {
    let original = lua.push_environment();
    lua.push_field(original, name);
    lua.top()
}

pub fn open_coroutine(lua: &mut Stack) -> Slot {
    let library = push_original(lua, "coroutine");
    // Each coroutine counts instructions afresh, so a tree of short ones would never be polled.
    for name in ["create", "wrap"] {
        lua.guard(library, name, |lua| lua.poll());
    }
    library
}

pub fn open_math(lua: &mut Stack) -> Slot {
    let library = push_original(lua, "math");
    set_functions(
        lua,
        library,
        &[("random", random), ("randomseed", randomseed)],
    );
    library
}

pub fn open_os(lua: &mut Stack) -> Slot {
    let original = push_original(lua, "os");
    let library = lua.push_table(0, 1);
    lua.push_field(original, "clock");
    lua.set_field(library, "clock");
    library
}

pub fn open_string(lua: &mut Stack) -> Slot {
    let library = push_original(lua, "string");
    set_functions(lua, library, &[("rep", repeat)]);
    for name in ["match", "gmatch", "gfind", "gsub"] {
        lua.guard(library, name, refuse_deep_pattern);
    }
    lua.guard(library, "find", |lua| match lua.argument(4).is_true() {
        true => Ok(()),
        false => refuse_deep_pattern(lua),
    });

    lua.push_string("");
    let metatable = lua
        .push_metatable(lua.top())
        .expect("the library gives strings one");
    lua.seal(metatable);
    library
}

pub fn open_table(lua: &mut Stack) -> Slot {
    let library = push_original(lua, "table");
    lua.guard(library, "insert", |lua| {
        // Lua would shift every item from the position up, present or not.
        if lua.argument_count() == 3 && (lua.integer_argument(2)? as i32) < -1_000_000 {
            return Err(Error::argument(2, "position out of bounds"));
        }
        Ok(())
    });
    library
}

/// Copies the first `count` arguments to the top and calls the first, as `pcall` does.
fn call_arguments(lua: &mut Stack, count: Slot, handler: Option<Slot>) -> Result<(bool, Slot)> {
    if !lua.reserve(count + 3) {
        return Err(Error::message("stack overflow"));
    }
    lua.push_boolean(true);
    let verdict = lua.top();
    for position in 1..=count {
        lua.push_copy(position);
    }
    if lua.call(verdict + 1, handler) {
        return Ok((true, lua.top() - verdict + 1));
    }
    lua.push_boolean(false);
    lua.push_copy(verdict + 1);
    Ok((false, 2))
}

/// pcall(function, ...), except that an error reply is caught as its text.
fn pcall(lua: &mut Stack) -> Result {
    if lua.argument_count() == 0 {
        return Err(Error::argument(1, "value expected"));
    }
    let (succeeded, results) = call_arguments(lua, lua.argument_count(), None)?;
    if !succeeded && lua.peek() == Value::Table {
        let error = lua.top();
        lua.push_boolean(false);
        if !matches!(
            lua.push_field(error, "err"),
            Value::String(_) | Value::Number(_)
        ) {
            lua.truncate(error);
        }
    }
    Ok(results)
}

/// xpcall(function, handler)
fn xpcall(lua: &mut Stack) -> Result {
    if lua.argument_count() < 2 {
        return Err(Error::argument(2, "value expected"));
    }
    lua.push_copy(2);
    lua.bind(|lua| {
        // The error that stops a script comes from the hook, and no hook would stop its handler.
        if !lua.with_run(|_, run| run.is_stopped()) {
            lua.push_bound();
            let handler = lua.top();
            lua.push_copy(1);
            let _handled = lua.call(handler, None);
            if lua.top() < handler {
                lua.push_nil();
            }
            lua.truncate(handler);
        }
        Ok(1)
    });
    Ok(call_arguments(lua, 1, Some(lua.top()))?.1)
}

/// loadstring(source [, name])
fn loadstring(lua: &mut Stack) -> Result {
    let source = lua.string_argument(1)?;
    compile(lua, source, source)
}

/// load(reader [, name]). The pieces are gathered first: Lua's parser is not safe against a
/// reader that collects garbage.
fn load(lua: &mut Stack) -> Result {
    if lua.argument(1) != Value::Function {
        return Err(lua.expected(1, "function"));
    }
    let mut source = Vec::new();
    loop {
        lua.poll()?;
        lua.afford(source.len())?;
        let piece = lua.push_copy(1);
        if !lua.call(piece, None) {
            return Ok(failure(lua));
        }
        match if lua.top() < piece {
            Value::Nil
        } else {
            lua.get(piece)
        } {
            Value::Nil | Value::String(b"") => return compile(lua, &source, b"=(load)"),
            Value::String(bytes) => source.extend_from_slice(bytes),
            Value::Number(number) => source.extend(print_number(number, 14)),
            _ => {
                lua.truncate(piece - 1);
                lua.push_string("reader function must return a string");
                return Ok(failure(lua));
            }
        }
        lua.truncate(piece - 1);
    }
}

fn compile(lua: &mut Stack, source: &[u8], default_name: &[u8]) -> Result {
    lua.truncate(lua.argument_count());
    let name = if lua.is_given(2) {
        lua.string_argument(2)?
    } else {
        default_name
    };
    let name = name.split(|&byte| byte == 0).next().unwrap_or_default();
    let name = CString::new(name).unwrap_or_default();
    Ok(if lua.compile(source, &name) {
        1
    } else {
        failure(lua)
    })
}

/// Returns nil and the message on top.
fn failure(lua: &mut Stack) -> Slot {
    let message = lua.top();
    lua.push_nil();
    lua.push_copy(message);
    2
}

/// Lua counts the range in a C `int`, and trusts the overflowed count.
fn refuse_overflowing_range(lua: &mut Stack) -> Result<()> {
    if lua.argument(1) == Value::Table && lua.argument_count() > 1 {
        // As Lua reads them: out of an `i64`'s range is its minimum, whose low half is zero.
        let narrow = |wide: i64| {
            if wide == i64::MAX {
                0
            } else {
                i64::from(wide as i32)
            }
        };
        let first = narrow(lua.integer_argument_or(2, 1)?);
        let last = narrow(lua.integer_argument_or(3, lua.len(1) as i64)?);
        if last - first >= i64::from(i32::MAX) {
            return Err(Error::message("too many results to unpack"));
        }
    }
    Ok(())
}

fn refuse_deep_pattern(lua: &mut Stack) -> Result<()> {
    if let Value::String(pattern) = lua.argument(2)
        && pattern.len() > MOST_PATTERN_OPERATORS
        && pattern
            .iter()
            .filter(|byte| b"?*+-()".contains(byte))
            .count()
            > MOST_PATTERN_OPERATORS
    {
        return Err(Error::message("pattern too complex"));
    }
    Ok(())
}

/// string.rep(text, count), which knows at once whether the result will fit.
fn repeat(lua: &mut Stack) -> Result {
    let text = lua.string_argument(1)?;
    let count = usize::try_from(lua.integer_argument(2)?).unwrap_or(0);
    lua.afford(text.len().saturating_mul(count))?;
    lua.push_string(if text.is_empty() {
        Vec::new()
    } else {
        text.repeat(count)
    });
    Ok(1)
}

/// math.random([[low,] high]). A seed gives the numbers that Redis gives: POSIX's `lrand48`.
fn random(lua: &mut Stack) -> Result {
    const LARGEST: u64 = i32::MAX as u64;
    let bits = lua.with_run(|_, run| {
        let state = run.random.get_or_insert_with(|| fastrand::u64(..));
        *state = state.wrapping_mul(0x5_DEEC_E66D).wrapping_add(0xB) & ((1 << 48) - 1);
        *state >> 17
    });
    let fraction = (bits % LARGEST) as f64 / LARGEST as f64;
    let (low, high) = match lua.argument_count() {
        0 => {
            lua.push_number(fraction);
            return Ok(1);
        }
        1 => (1.0, lua.number_argument(1)?.trunc()),
        2 => (
            lua.number_argument(1)?.trunc(),
            lua.number_argument(2)?.trunc(),
        ),
        _ => return Err(Error::message("wrong number of arguments")),
    };
    if low > high {
        return Err(Error::argument(lua.argument_count(), "interval is empty"));
    }
    lua.push_number((fraction * (high - low + 1.0)).floor() + low);
    Ok(1)
}

/// math.randomseed(seed), for the rest of this script.
fn randomseed(lua: &mut Stack) -> Result {
    let seed = lua.integer_argument(1)? as u32;
    lua.with_run(|_, run| run.random = Some(u64::from(seed) << 16 | 0x330E));
    Ok(0)
}
