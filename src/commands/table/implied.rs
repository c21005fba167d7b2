//! What follows from the rows and so need not be written: routes, some flags, parents and their `HELP`.

use super::{Command, Route, parent_name};
use crate::commands::prelude::*;
use crate::commands::{Begin, Category, Find, Flag, Flags, KeySpec, Row};

const QUEUES: [Category; 3] = [Category::List, Category::SortedSet, Category::Stream];

pub fn route(row: &Row) -> Route {
    match row.keys {
        _ if row.flags.has(Flag::AllShards) => Route::All,
        _ if row.flags.has(Flag::ByChannel) => Route::At(1),
        [] => Route::None,
        [only] => match only.fixed_position() {
            Some(position) if position < row.arity.unsigned_abs() as usize => Route::At(position),
            _ => Route::Keys,
        },
        _ => Route::Keys,
    }
}

pub fn flags(row: &Row) -> Flags {
    let is_plain = |spec: &KeySpec| {
        matches!(
            (spec.begin, spec.find),
            (Begin::Index(_), Find::Range { .. })
        )
    };
    let when = |condition: bool, flag| {
        if condition {
            Flags::of(&[flag])
        } else {
            Flags::default()
        }
    };
    (row.flags)
        .union(when(!row.keys.iter().all(is_plain), Flag::MovableKeys))
        .union(when(row.is_in(Category::String), Flag::OnStrings))
        .union(when(
            row.categories.iter().any(|it| it.is_of_collections()),
            Flag::OnCollections,
        ))
        .union(when(
            row.flags.has(Flag::DenyOom) && QUEUES.iter().any(|&category| row.is_in(category)),
            Flag::Feeds,
        ))
        .union(when(row.flags.has(Flag::Blocking), Flag::Barrier))
        .union(when(
            row.flags.has(Flag::Fast) && !row.flags.has(Flag::Blocking),
            Flag::Brief,
        ))
}

/// Gives every subcommand a parent, and every parent a `HELP`.
pub fn add_rows(rows: &mut Vec<Row>) {
    for child in rows.clone() {
        let Some(parent) = parent_name(child.name) else {
            continue;
        };
        let help_name = format!("{parent}|help");
        let mut implied = Row {
            name: parent,
            syntax: "",
            arity: -2,
            flags: Flags::default(),
            keys: &[],
            categories: &[],
            handler: |db, _, _| Err(Error::arity(db.command().name)),
            summary: "A group of subcommands.",
        };
        if rows.iter().all(|row| row.name != parent) {
            rows.push(implied);
        }
        if rows.iter().all(|row| row.name != help_name) {
            (implied.name, implied.arity, implied.handler) = (help_name.leak(), 2, help);
            implied.flags = Flags::of(&[Flag::Loading, Flag::Stale]);
            implied.categories = child.categories;
            implied.summary = "List the subcommands.";
            rows.push(implied);
        }
    }
}

/// HELP, under any parent
fn help(db: &mut Db, _: Args, out: Reply) -> Result {
    let parent = parent_name(db.command().name).unwrap_or_default();
    let children = db.host().commands.named(parent.as_bytes());
    let children = children.iter().flat_map(|parent| &parent.subcommands);
    let title = format!(
        "{} <subcommand> [<arg> [value] [opt] ...]. Subcommands are:",
        parent.to_uppercase()
    );
    let about = |child: &&Command| [child.usage(), format!("    {}", child.summary)];
    let lines: Vec<String> = [title]
        .into_iter()
        .chain(children.flat_map(about))
        .collect();
    out.array(lines.iter().map(|line| Status(line)))
}
