//! One execution of Lua code: what it may reach of the server, and what it has set for itself.

use std::ffi::CStr;
use std::time::Instant;

use super::convert::{Failure, Replier};
use super::flags::Flags;
use super::libraries::Functions;
use super::library::cjson;
use super::lua::{Error, Fixed, Handle, Result, Stack, State, Value, print_number};
use crate::commands::{self, Args, ArgsBuffer};
use crate::resp::{Protocol, Replies, Writer};

pub const KILLED: &str = "Script killed by user with SCRIPT KILL...";

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Script,
    Function,
}

/// The server, as a running script sees it.
pub trait Server {
    /// Runs a command, or refuses it, and writes its one reply.
    fn call(&mut self, argv: Args, protocol: Protocol, replies: &mut Replies);

    /// Whether the script's user may run a command; or why the question makes no sense.
    fn permits(&mut self, argv: Args) -> commands::Result<bool>;

    /// Chooses where the effects of the next commands go.
    fn propagate(&mut self, to_aof: bool, to_replicas: bool);

    /// The script ends with the error of one of its commands, which has been counted as such.
    fn error_is_counted(&mut self);

    /// Called every so often. Returns whether the script may go on.
    fn poll(&mut self) -> bool;
}

#[derive(Clone, Copy)]
pub struct Inputs<'a> {
    pub keys: Args<'a>,
    pub arguments: Args<'a>,
}

impl<'a> Inputs<'a> {
    /// Splits what follows `numkeys`.
    #[inline]
    pub fn split(key_count: i64, mut rest: Args<'a>) -> commands::Result<Self> {
        let negative = commands::Error::new("ERR Number of keys can't be negative");
        let too_many =
            commands::Error::new("ERR Number of keys can't be greater than number of args");
        let keys = rest
            .split_off(key_count.try_into().map_err(|_| negative)?)
            .ok_or(too_many)?;
        Ok(Self {
            keys,
            arguments: rest,
        })
    }
}

/// What nested commands pass through, kept from one script to the next.
pub struct Buffers {
    pub request: ArgsBuffer,
    pub replies: Replies,
}

impl Default for Buffers {
    fn default() -> Self {
        Self {
            request: ArgsBuffer::default(),
            replies: Replies::contiguous(),
        }
    }
}

impl Buffers {
    /// Lets go of what one large command made them grow to.
    #[inline]
    fn trim(&mut self) {
        if self.request.bytes.capacity() + self.replies.capacity() > 256 << 10 {
            *self = Self::default();
        }
    }
}

pub enum Purpose<'a> {
    Script(&'a mut dyn Server, &'a mut Buffers),
    /// Running a library's top level, which registers its functions.
    Loading {
        deadline: Option<Instant>,
        functions: &'a mut Functions,
    },
}

pub struct Run<'a> {
    pub purpose: Purpose<'a>,
    /// The protocol in which nested commands answer.
    pub protocol: Protocol,
    /// The state of `math.random`, once it has been used.
    pub random: Option<u64>,
    pub json: cjson::Configured,
    stopped: Option<&'static str>,
    error_site: Option<Vec<u8>>,
}

impl<'a> Run<'a> {
    #[inline]
    pub fn new(purpose: Purpose<'a>) -> Self {
        Self {
            purpose,
            protocol: Protocol::Resp2,
            random: None,
            json: cjson::Configured::default(),
            stopped: None,
            error_site: None,
        }
    }

    /// Why the code must stop, if it must.
    pub fn poll(&mut self) -> Option<&'static str> {
        self.stopped = self.stopped.or_else(|| match &mut self.purpose {
            Purpose::Script(server, _) => (!server.poll()).then_some(KILLED),
            Purpose::Loading { deadline, .. } => deadline
                .filter(|deadline| *deadline < Instant::now())
                .map(|_| "FUNCTION LOAD timeout"),
        });
        self.stopped
    }

    pub fn is_stopped(&self) -> bool {
        self.stopped.is_some()
    }

    /// The server, unless the script has been told to stop and only caught the error.
    #[inline]
    pub fn server(&mut self) -> Result<(&mut dyn Server, &mut Buffers)> {
        match (&mut self.purpose, self.stopped) {
            (_, Some(reason)) => Err(Error::reply(reason)),
            (Purpose::Script(server, buffers), _) => Ok((*server, *buffers)),
            _ => Err(Error::reply("A library cannot run commands while it loads")),
        }
    }
}

/// The error handler of every script: by the time the call returns, the place is forgotten.
pub fn note_error_site(lua: &mut Stack) -> Result {
    lua.with_run(|lua, run| run.error_site = lua.error_site());
    Ok(1)
}

#[inline]
fn push_strings(lua: &mut Stack, strings: Args) {
    let table = lua.push_table(strings.len(), 0);
    for (index, string) in strings.enumerate() {
        lua.push_string(string);
        lua.set_item(table, index + 1);
    }
}

/// Pushes the function that `code` compiles to.
pub fn compile(lua: &mut Stack, code: &[u8], chunk: &CStr, what: &str) -> commands::Result<()> {
    match (lua.compile(code, chunk), lua.peek()) {
        (false, Value::String(why)) => Err(commands::Error::joined(&[
            b"ERR Error compiling ",
            what.as_bytes(),
            b": ",
            why,
        ])),
        _ => Ok(()),
    }
}

/// A script or function, and what it takes to run it.
pub struct Callable<'a> {
    pub kind: Kind,
    pub name: &'a [u8],
    /// A script without a `#!` line declares none.
    pub flags: Option<Flags>,
    pub function: &'a Handle,
    pub state: &'a mut State,
    pub buffers: &'a mut Buffers,
}

impl Callable<'_> {
    /// Writes the result, or part of one and then fails.
    #[inline]
    pub fn run(
        self,
        server: &mut dyn Server,
        inputs: Inputs,
        out: &mut Writer,
    ) -> commands::Result<()> {
        let prepare = |lua: &mut Stack| match self.kind {
            Kind::Script => {
                let globals = lua.push_environment();
                for (name, strings) in [
                    (Fixed::KeysName, inputs.keys),
                    (Fixed::ArgumentsName, inputs.arguments),
                ] {
                    lua.push_fixed(name);
                    push_strings(lua, strings);
                    lua.set_entry(globals).expect("a string is a valid key");
                }
                lua.pop();
                lua.push_kept(self.function);
            }
            Kind::Function => {
                lua.push_kept(self.function);
                push_strings(lua, inputs.keys);
                push_strings(lua, inputs.arguments);
            }
        };
        let mut run = Run::new(Purpose::Script(server, self.buffers));
        let outcome = self.state.enter(Some(&mut run), |lua| {
            call_and_reply(lua, self.name, out, prepare)
        });
        self.buffers.trim();
        outcome.map_err(|failure| {
            if failure.counted {
                server.error_is_counted();
            }
            commands::Error::joined(&[&failure.text])
        })
    }
}

/// `prepare` pushes the function and its arguments.
#[inline]
fn call_and_reply(
    lua: &mut Stack,
    name: &[u8],
    out: &mut Writer,
    prepare: impl FnOnce(&mut Stack),
) -> std::result::Result<(), Failure> {
    let handler = lua.push_fixed(Fixed::ErrorHandler);
    let result = handler + 1;
    prepare(lua);
    if !lua.call(result, Some(handler)) {
        return Err(explain(lua, name));
    }
    if lua.top() < result {
        lua.push_nil();
    } else if lua.top() > result {
        lua.truncate(result);
    }
    if lua.peek() == Value::Table
        && let Some(failure) = Failure::of_table(lua, result)
    {
        return Err(failure);
    }
    let replier = Replier {
        protocol: lua.with_run(|_, run| run.protocol),
        start: out.size(),
    };
    replier.write(lua, result, 0, out).map_err(|error| {
        lua.push_error(error);
        failure_on_top(lua)
    })
}

#[cold]
fn explain(lua: &mut Stack, name: &[u8]) -> Failure {
    let mut failure = failure_on_top(lua);
    if let Some(site) = lua.with_run(|_, run| run.error_site.take()) {
        failure
            .text
            .extend([b" script: ", name, b", on ", &site, b"."].concat());
    }
    failure
}

/// The reply for whatever value was raised.
pub fn failure_on_top(lua: &mut Stack) -> Failure {
    let error = lua.top();
    match lua.peek() {
        Value::String(text) => Failure::new(text),
        Value::Boolean(boolean) => Failure::new(boolean.to_string()),
        Value::Number(number) => Failure::new(print_number(number, 14)),
        Value::Table => {
            Failure::of_table(lua, error).unwrap_or_else(|| Failure::new("unknown error"))
        }
        other => Failure::new(other.type_name()),
    }
}
