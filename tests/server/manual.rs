//! `docs/commands.md` is printed from the command table. `RECORD=1` brings it up to date.

use std::collections::BTreeMap;
use std::fs;

use baton::commands::{Category, Command};

const PREFACE: &str = "\
# Commands

This page is printed from the command table: `RECORD=1 cargo test --test server manual` updates it.
Replies are those of Redis 8.8. The categories are those of ACL rules. A command that has subcommands
also has `HELP`.
";

fn row(command: &Command) -> String {
    let categories = Category::NAMES.iter().filter(|(it, _)| command.is_in(*it));
    let categories: Vec<_> = categories.map(|(_, name)| *name).collect();
    let parent = command
        .name
        .strip_suffix(command.own_name())
        .unwrap_or_default();
    let usage = parent.to_uppercase().replace('|', " ") + &command.usage().replace('|', "\\|");
    format!(
        "| `{usage}` | {} | {} |\n",
        command.summary,
        categories.join(" ")
    )
}

#[test]
fn the_list_of_commands_is_current() {
    let mut groups = BTreeMap::<_, BTreeMap<_, _>>::new();
    for command in baton::server::command_table().all() {
        let is_mere_parent = !command.subcommands.is_empty() && command.arity == -2;
        if !is_mere_parent && command.own_name() != "help" {
            let group = groups.entry(command.group()).or_default();
            group.insert(command.name, row(command));
        }
    }
    let mut page = String::from(PREFACE);
    for (group, rows) in groups {
        page +=
            &format!("\n## {group}\n\n| Command | What it does | Categories |\n|---|---|---|\n");
        page.extend(rows.into_values());
    }
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/docs/commands.md");
    if std::env::var_os("RECORD").is_some() {
        fs::write(path, &page).unwrap();
    }
    assert!(
        fs::read_to_string(path).unwrap() == page,
        "docs/commands.md is out of date: run RECORD=1 cargo test --test server manual"
    );
}

#[test]
fn each_commands_syntax_agrees_with_its_arity() {
    // They check the number of their arguments themselves, as in Redis.
    const LENIENT: &[&str] = &["hotkeys|start", "replconf"];
    let commands = baton::server::command_table();
    let disagreeing: Vec<_> = (commands.all().iter())
        .filter(|command| command.subcommands.is_empty() && !LENIENT.contains(&command.name))
        .filter(|command| command.fewest_words() != command.arity.unsigned_abs() as usize)
        .map(|command| command.name)
        .collect();
    assert_eq!(disagreeing, [""; 0]);
}
