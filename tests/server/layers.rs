//! The folders of `src` depend one way, in the order of the table in `docs/architecture.md`.

use std::fs;

const SOURCE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/src");

fn documented_folders() -> Vec<&'static str> {
    let page = include_str!("../../docs/architecture.md");
    let (_, section) = page.split_once("## Folders").unwrap();
    let lines = section.lines().take_while(|line| !line.starts_with('#'));
    lines
        .filter_map(|line| line.strip_prefix("| `")?.split('`').next())
        .collect()
}

/// The words that may be folders in each path from the crate's root: one, or all within its braces.
fn used_folders(code: &str) -> impl Iterator<Item = &str> {
    let is_gap = |letter: char| !letter.is_alphanumeric() && letter != '_';
    let lines = code
        .lines()
        .filter(|line| !line.trim_start().starts_with("//"));
    let paths = lines.flat_map(|line| line.split("crate::").skip(1));
    paths.flat_map(move |path| {
        let count = if path.starts_with('{') { usize::MAX } else { 1 };
        path.split(is_gap).take(count)
    })
}

#[test]
fn the_table_names_every_folder() {
    let folders = documented_folders();
    for entry in fs::read_dir(SOURCE).unwrap().map(Result::unwrap) {
        let name = entry.file_name().into_string().unwrap();
        assert_eq!(folders.contains(&&*name), entry.path().is_dir(), "{name}");
    }
}

#[test]
fn each_folder_uses_only_those_above_it() {
    let folders = documented_folders();
    for (rank, folder) in folders.iter().enumerate() {
        for file in glob::glob(&format!("{SOURCE}/{folder}/**/*.rs")).unwrap() {
            let file = file.unwrap();
            let code = fs::read_to_string(&file).unwrap();
            let below = used_folders(&code).find(|used| folders[rank + 1..].contains(used));
            assert_eq!(below, None, "used by {}", file.display());
        }
    }
}
