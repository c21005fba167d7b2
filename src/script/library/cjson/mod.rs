//! `cjson`: Lua values to and from JSON, in the dialect of Lua CJSON 2.1.
//!
//! No JSON crate speaks that dialect: strings are any bytes, numbers may be hexadecimal, infinite
//! or NaN, and scripts see the wording of errors.
//!
//! Settings last until the script ends, so that one script cannot surprise the next.

mod decode;
mod encode;

use std::ops::RangeInclusive;

use crate::script::lua::{Error, Fixed, Native, Result, Slot, Stack, Value};

/// A table is an array, even when empty, if its metatable has this field.
const ARRAY_MARK: &str = "__is_cjson_array";

const MOST_CONFIGURED_INSTANCES: usize = 1000;

const OFF: i32 = 0;
const ON: i32 = 1;
const SWITCH: &[&str] = &["off", "on"];

#[derive(Clone, Copy)]
struct Settings {
    sparse_as_object: i32,
    sparse_ratio: i32,
    sparse_safe: i32,
    encode_depth: i32,
    decode_depth: i32,
    precision: i32,
    /// Off, on, or written as null.
    encode_invalid_numbers: i32,
    decode_invalid_numbers: i32,
    mark_arrays: i32,
    /// Reported back, but a matter of Lua CJSON's memory management.
    keep_buffer: i32,
}

const DEFAULTS: Settings = Settings {
    sparse_as_object: OFF,
    sparse_ratio: 2,
    sparse_safe: 10,
    encode_depth: 1000,
    decode_depth: 1000,
    precision: 14,
    encode_invalid_numbers: OFF,
    decode_invalid_numbers: ON,
    mark_arrays: OFF,
    keep_buffer: ON,
};

/// The settings of each instance of the library that this script has configured.
#[derive(Default)]
pub struct Configured(Vec<(f64, Settings)>);

const POSITIVE: RangeInclusive<i32> = 1..=i32::MAX;

const FUNCTIONS: [(&str, Native); 11] = [
    ("encode", encode::encode),
    ("decode", decode::decode),
    ("new", |lua| {
        push_instance(lua);
        Ok(1)
    }),
    ("encode_sparse_array", |lua| {
        configure(lua, 3, |lua, settings| {
            choice(lua, 1, &mut settings.sparse_as_object, SWITCH)?;
            integer(lua, 2, &mut settings.sparse_ratio, 0..=i32::MAX)?;
            integer(lua, 3, &mut settings.sparse_safe, 0..=i32::MAX)
        })
    }),
    ("encode_max_depth", |lua| {
        configure(lua, 1, |lua, settings| {
            integer(lua, 1, &mut settings.encode_depth, POSITIVE)
        })
    }),
    ("decode_max_depth", |lua| {
        configure(lua, 1, |lua, settings| {
            integer(lua, 1, &mut settings.decode_depth, POSITIVE)
        })
    }),
    ("encode_number_precision", |lua| {
        configure(lua, 1, |lua, settings| {
            integer(lua, 1, &mut settings.precision, 1..=14)
        })
    }),
    ("encode_invalid_numbers", |lua| {
        configure(lua, 1, |lua, settings| {
            choice(
                lua,
                1,
                &mut settings.encode_invalid_numbers,
                &["off", "on", "null"],
            )
        })
    }),
    ("decode_invalid_numbers", |lua| {
        configure(lua, 1, |lua, settings| {
            choice(lua, 1, &mut settings.decode_invalid_numbers, SWITCH)
        })
    }),
    ("decode_array_with_array_mt", |lua| {
        configure(lua, 1, |lua, settings| {
            choice(lua, 1, &mut settings.mark_arrays, SWITCH)
        })
    }),
    ("encode_keep_buffer", |lua| {
        configure(lua, 1, |lua, settings| {
            choice(lua, 1, &mut settings.keep_buffer, SWITCH)
        })
    }),
];

pub(super) fn open(lua: &mut Stack) -> Slot {
    let metatable = lua.push_table(0, 1);
    lua.push_boolean(true);
    lua.set_field(metatable, ARRAY_MARK);
    lua.seal(metatable);
    lua.set_fixed(Fixed::JsonArrayMetatable);
    push_instance(lua)
}

/// An instance's functions are bound to a number that tells it from the others.
fn push_instance(lua: &mut Stack) -> Slot {
    let library = lua.push_table(0, FUNCTIONS.len() + 3);
    let identity = fastrand::f64();
    for (name, native) in FUNCTIONS {
        lua.push_number(identity);
        lua.bind(native);
        lua.set_field(library, name);
    }
    lua.push_null();
    lua.set_field(library, "null");
    for (name, text) in [("_NAME", "cjson"), ("_VERSION", "2.1.0")] {
        lua.push_string(text);
        lua.set_field(library, name);
    }
    library
}

fn identity(lua: &mut Stack) -> f64 {
    let Value::Number(identity) = lua.push_bound() else {
        unreachable!("bound by push_instance");
    };
    lua.pop();
    identity
}

fn settings(lua: &mut Stack) -> Settings {
    lua.with_run(|lua, run| {
        let mut configured = run.json.0.iter();
        configured
            .find(|(owner, _)| *owner == identity(lua))
            .map_or(DEFAULTS, |found| found.1)
    })
}

fn expect_one_argument(lua: &Stack) -> Result<()> {
    match lua.argument_count() {
        1 => Ok(()),
        _ => Err(Error::argument(1, "expected 1 argument")),
    }
}

/// Lets `change` read up to `count` arguments into the settings, and push their present values.
fn configure(
    lua: &mut Stack,
    count: Slot,
    change: fn(&mut Stack, &mut Settings) -> Result<()>,
) -> Result {
    if lua.argument_count() > count {
        return Err(Error::argument(count + 1, "found too many arguments"));
    }
    let (identity, mut settings) = (identity(lua), settings(lua));
    change(lua, &mut settings)?;
    lua.with_run(|_, run| {
        let configured = &mut run.json.0;
        configured.retain(|(owner, _)| *owner != identity);
        if configured.len() == MOST_CONFIGURED_INSTANCES {
            return Err(Error::message("too many cjson instances"));
        }
        configured.push((identity, settings));
        Ok(count)
    })
}

fn integer(
    lua: &mut Stack,
    position: Slot,
    setting: &mut i32,
    range: RangeInclusive<i32>,
) -> Result<()> {
    let given = i32::try_from(lua.integer_argument_or(position, (*setting).into())?).ok();
    *setting = given.filter(|given| range.contains(given)).ok_or_else(|| {
        Error::argument(
            1,
            format!(
                "expected integer between {} and {}",
                range.start(),
                range.end()
            ),
        )
    })?;
    lua.push_number(*setting);
    Ok(())
}

/// A setting with named values, of which the first two are also false and true.
fn choice(lua: &mut Stack, position: Slot, setting: &mut i32, names: &[&str]) -> Result<()> {
    if let Value::Boolean(given) = lua.argument(position) {
        *setting = given.into();
    } else if lua.is_given(position) {
        let given = String::from_utf8_lossy(lua.string_argument(position)?);
        let found = names.iter().position(|name| *name == given);
        *setting = found
            .ok_or_else(|| Error::argument(position, format!("invalid option '{given}'")))?
            as i32;
    }
    match *setting {
        OFF | ON => lua.push_boolean(*setting == ON),
        named => lua.push_string(names[named as usize]),
    }
    Ok(())
}
