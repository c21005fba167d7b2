//! A row of the command table, in the shapes that `COMMAND INFO` and `COMMAND DOCS` give it.

use super::tips::tips;
use crate::commands::prelude::*;
use crate::commands::{Access, Begin, Category, Command, Find, Flag, KeySpec};

pub struct Info(pub &'static Command);

impl Encode for Info {
    fn encode(self, writer: &mut Writer) {
        let command = self.0;
        let (first, last, step) = plain_range(command.keys);
        writer.array(10).put(command.name).put(command.arity);
        names(writer, "", Flag::NAMES, |flag| command.flags.has(flag));
        writer.put(first).put(last).put(step);
        names(writer, "@", Category::NAMES, |it| command.is_in(it));
        writer.each(Writer::set, tips(command.name), |tip, writer| {
            tip.encode(writer)
        });
        writer.each(Writer::set, command.keys, key_spec);
        match &*command.subcommands {
            [] => writer.set(0),
            children => writer.put(Array(children.iter().copied().map(Info))),
        };
    }
}

pub struct Docs(pub &'static Command);

impl Encode for Docs {
    fn encode(self, writer: &mut Writer) {
        let (arguments, children) = (self.0.arguments(), &self.0.subcommands);
        writer.map(2 + usize::from(!arguments.is_empty()) + usize::from(!children.is_empty()));
        writer.put("summary").put(self.0.summary);
        writer.put("group").put(self.0.group());
        if !arguments.is_empty() {
            writer.put("arguments").put(Array(&arguments));
        }
        if !children.is_empty() {
            writer.put("subcommands");
            writer.each(Writer::map, children, |child, writer| {
                writer.put(child.name).put(Docs(child));
            });
        }
    }
}

impl Command {
    /// The heading under which manuals list it.
    pub fn group(&self) -> &'static str {
        match self.name.split('|').next().unwrap_or_default() {
            "sort" | "sort_ro" | "wait" | "waitaof" => "generic",
            "command" | "dbsize" | "flushall" | "flushdb" | "swapdb" | "trimslots" => "server",
            "cluster" | "asking" | "readonly" | "readwrite" => "cluster",
            "pubsub" => "pubsub",
            "sentinel" => "sentinel",
            _ => {
                let typical = self.subcommands.first().copied().unwrap_or(self);
                let found = Category::GROUPS.iter().find(|(it, _)| typical.is_in(*it));
                found.map_or("server", |(_, group)| group)
            }
        }
    }
}

/// What a command does with a key.
pub struct Accesses(pub &'static [Access]);

impl Encode for Accesses {
    fn encode(self, writer: &mut Writer) {
        names(writer, "", Access::NAMES, |it| self.0.contains(&it));
    }
}

/// The set of those among `all` that apply.
fn names<T: Copy>(
    writer: &mut Writer,
    prefix: &str,
    all: &[(T, &str)],
    applies: impl Fn(T) -> bool,
) {
    let chosen = all.iter().filter(|(it, _)| applies(*it));
    writer.each(Writer::set, chosen, |(_, name), writer| {
        for part in ["+", prefix, name, "\r\n"] {
            writer.raw(part.as_bytes());
        }
    });
}

/// The first key, the last and the step, for clients older than key specifications: the leading
/// run of keys whose positions do not depend on the arguments.
fn plain_range(specs: &[KeySpec]) -> (i64, i64, usize) {
    let ranges = specs
        .iter()
        .filter_map(|spec| match (spec.begin, spec.find) {
            (Begin::Index(first), Find::Range { last, step, .. }) => {
                let (first, last) = (first as i64, i64::from(last));
                Some((first, if last < 0 { last } else { first + last }, step))
            }
            _ => None,
        });
    let join = |run: (i64, i64, usize), next: (i64, i64, usize)| match next {
        (first, last, 1) if first == run.1 + 1 => (run.0, last, 1),
        _ => run,
    };
    ranges.reduce(join).unwrap_or_default()
}

fn key_spec(spec: &KeySpec, writer: &mut Writer) {
    fn part<'a, 'b>(writer: &'a mut Writer<'b>, kind: &str, fields: usize) -> &'a mut Writer<'b> {
        writer.map(2).put("type").put(kind).put("spec").map(fields)
    }
    writer.map(3).put("flags").put(Accesses(spec.access));
    writer.put("begin_search");
    match spec.begin {
        Begin::Index(index) => part(writer, "index", 1).put("index").put(index),
        Begin::Keyword(word, from) => {
            part(writer, "keyword", 2).put("keyword").put(word);
            writer.put("startfrom").put(from)
        }
        Begin::Unknown => part(writer, "unknown", 0),
    };
    writer.put("find_keys");
    match spec.find {
        Find::Range { last, step, limit } => {
            part(writer, "range", 3).put("lastkey").put(last);
            writer.put("keystep").put(step).put("limit").put(limit)
        }
        Find::Counted { step } => {
            part(writer, "keynum", 3).put("keynumidx").put(0);
            writer.put("firstkey").put(1).put("keystep").put(step)
        }
        Find::Unknown => part(writer, "unknown", 0),
    };
}
