//! Files, command lines and updates against the table, and the manual printed from it.

use std::fmt::Write;
use std::fs;

use super::load::Loader;
use super::syntax::join;
use super::*;

fn from_text(text: &[u8]) -> Result<Config, String> {
    let mut loader = Loader::new().unwrap();
    loader.text(text, "test.conf").map_err(|e| e.to_string())?;
    Ok(loader.config)
}

fn from_args(args: &[&str]) -> Result<Config, String> {
    match Invocation::parse(args.iter().map(Into::into)).map_err(|e| e.to_string())? {
        Invocation::Serve(config) => Ok(*config),
        other => Err(format!("{other:?}")),
    }
}

fn update(config: &Config, changes: &[(&str, &str)]) -> Result<Config, String> {
    let changes: Vec<_> = changes
        .iter()
        .map(|(name, value)| (name.as_bytes(), value.as_bytes()))
        .collect();
    config.updated(&changes, true).map_err(|e| e.to_string())
}

fn shown(config: &Config, name: &str) -> String {
    String::from_utf8(Setting::find(name.as_bytes()).unwrap().show(config)).unwrap()
}

#[test]
fn a_name_has_one_row() {
    let mut seen = std::collections::HashSet::new();
    for name in Setting::all().iter().flat_map(|setting| setting.names) {
        assert!(seen.insert(name), "{name} has two rows");
    }
}

#[test]
fn writing_back_what_is_shown_changes_nothing() {
    let config = from_text(b"enable-protected-configs local\nlazyfree-lazy-expire yes").unwrap();
    for setting in Setting::all() {
        let value = shown(&config, setting.name());
        let mut updated = update(&config, &[(setting.name(), &value)]).unwrap();
        let asks_for_reload = std::mem::take(&mut updated.tls_edits) > 0;
        assert_eq!(asks_for_reload, setting.name().starts_with("tls-"));
        assert_eq!(updated, config);
        let mut reread = config.clone();
        setting.set(&mut reread, &[value.as_bytes()]).unwrap();
        assert_eq!(reread, config);
    }
}

#[test]
fn values_are_read_as_redis_reads_them() {
    for (text, name, expected) in [
        ("maxmemory 2K", "maxmemory", "2000"),
        ("maxmemory 3gB", "maxmemory", "3221225472"),
        (
            "hash-max-ziplist-entries 7",
            "hash-max-listpack-entries",
            "7",
        ),
        ("hz 9999", "hz", "500"),
        ("port 1\nport 2", "port", "2"),
        ("unixsocketperm 0770", "unixsocketperm", "770"),
        ("save 900 1\nsave \"300 10\"", "save", "900 1 300 10"),
        ("save 900 1\nsave ''\nsave 60 5", "save", "60 5"),
        ("save 900 1\nsave", "save", "900 1"),
        ("save", "save", ""),
        ("bind 127.0.0.1 -::1 *", "bind", "127.0.0.1 -::1 *"),
        ("bind \"\"", "bind", ""),
        ("server_cpulist 0-7:3,1", "server-cpulist", "0,1,3,6"),
        ("workers AUTO", "workers", "auto"),
        (
            "notify-keyspace-events KEA",
            "notify-keyspace-events",
            "AKE",
        ),
        (
            "notify-keyspace-events Exg",
            "notify-keyspace-events",
            "gxE",
        ),
        ("logfile \"a b\\x41\"", "logfile", "a bA"),
        ("dir /\ndir proc/..", "dir", "/"),
        (
            "client-output-buffer-limit replica 1kb 2 3\nclient-output-buffer-limit pubsub 4 5 6",
            "client-output-buffer-limit",
            "normal 0 0 0 slave 1024 2 3 pubsub 4 5 6",
        ),
    ] {
        assert_eq!(
            shown(&from_text(text.as_bytes()).unwrap(), name),
            expected,
            "{text}"
        );
    }
}

#[test]
fn a_file_may_be_saved_in_many_ways() {
    let clean = from_text(b"port 7000\nappendonly yes\n");
    for text in [
        &b"\xef\xbb\xbfport 7000\r\nappendonly yes\r\n"[..],
        b"# caf\xe9's\rport 7000\rappendonly yes",
        b"\n  PORT\t7000 \n\t# indented\n\nAppendOnly \"YES\"",
    ] {
        assert_eq!(from_text(text), clean, "{}", text.escape_ascii());
    }
    assert_eq!(clean.unwrap().port, 7000);
}

#[test]
fn a_bad_line_is_named() {
    for (line, cause) in [
        (
            "port 65536",
            "port: argument must be between 0 and 65535 inclusive",
        ),
        ("port", "port: a value is missing"),
        ("port 1 # why", "port: takes one value"),
        ("port=1", "port=: no such setting; a space"),
        ("logfile \"a", "unbalanced quotes"),
        (
            "maxmemroy 1gb",
            "maxmemroy: no such setting; did you mean maxmemory?",
        ),
        (
            "maxmemory 99999999999gb",
            "maxmemory: argument must be a memory value",
        ),
        ("save 900", "save: Invalid save parameters"),
        ("dbfilename ../a", "dbfilename: dbfilename can't be a path"),
        ("dir /dev/null", "dir: Not a directory"),
        (
            "server-cpulist 0-99999999999",
            "server-cpulist: argument must list CPUs",
        ),
        (
            "socket-mark-id 1",
            "socket-mark-id: Baton does not support this",
        ),
        ("loadmodule a.so", "loadmodule: Baton does not support this"),
        ("p\0o\0r\0t\0", "a NUL byte"),
    ] {
        let error = from_text(format!("# first\r\n{line}").as_bytes()).unwrap_err();
        assert!(
            error.starts_with(&format!("test.conf:2: {cause}")),
            "{error}"
        );
    }
}

#[test]
fn tuning_is_remembered_and_reported() {
    let config = from_text(b"activerehashing yes\nlist-compress-depth 2").unwrap();
    assert_eq!(
        config.ignored().collect::<Vec<_>>(),
        ["list-compress-depth"]
    );
    assert_eq!(shown(&config, "list-compress-depth"), "2");
}

#[test]
fn includes_nest_in_order_and_a_cycle_ends() {
    let dir = tempfile::tempdir().unwrap();
    let write = |name, text: &str| fs::write(dir.path().join(name), text).unwrap();
    let main = dir.path().join("main");
    write(
        "main",
        &format!("dir {:?}\ninclude *.conf\ninclude none*\nhz 3", dir.path()),
    );
    write("a.conf", "port 1\nhz 1\ntimeout 1\nsave 1 1");
    write("b.conf", "port 2\nsave 2 2");
    write(".hidden.conf", "nonsense");
    let config = from_args(&[main.to_str().unwrap(), "--timeout", "4"]).unwrap();
    assert_eq!((config.port, config.hz, config.timeout), (2, 3, 4));
    assert_eq!(shown(&config, "save"), "1 1 2 2");
    assert_eq!(config.file.as_ref(), Some(&main));

    for (text, cause) in [
        ("include main", "include itself"),
        ("include gone", "b.conf:1: cannot read"),
    ] {
        write("b.conf", text);
        let error = from_args(&[main.to_str().unwrap()]).unwrap_err();
        assert!(error.contains(cause), "{error}");
    }
}

#[test]
fn options_are_directives() {
    for (args, text) in [
        (&["--save", "", "--port", "1"][..], "save ''\nport 1"),
        (&["--save", "--port 1"], "save ''\nport 1"),
        (&["--save", "900", "1", "--save", "60 5"], "save 900 1 60 5"),
        (&["--bind", "127.0.0.1", "-::1"], "bind 127.0.0.1 -::1"),
        (&["--logfile", "--a 'b"], "logfile \"--a 'b\""),
    ] {
        assert_eq!(
            from_args(args).unwrap(),
            from_text(text.as_bytes()).unwrap(),
            "{args:?}"
        );
    }
    assert_eq!(from_args(&["-h"]).unwrap_err(), "Help");
    assert_eq!(from_args(&["--version"]).unwrap_err(), "Version");
    assert_eq!(
        from_args(&["--port"]).unwrap_err(),
        "command line: port: a value is missing"
    );
}

#[test]
fn an_update_checks_names_before_values() {
    let config = Config::default();
    for (change, cause) in [
        (
            ("databases", "1"),
            "'databases') - can't set immutable config",
        ),
        (
            ("dbfilename", "dump.rdb"),
            "'dbfilename') - can't set protected config",
        ),
        (("HZ", "1"), "'HZ') - duplicate parameter"),
        (("no\r\npe", "1"), "CONFIG SET - 'no\\r\\npe'"),
        (
            ("timeout", "1"),
            "'hz') - argument couldn't be parsed into an integer",
        ),
    ] {
        let error = update(&config, &[("hz", "x"), change]).unwrap_err();
        assert!(error.ends_with(cause), "{error}");
    }
}

const PREFACE: &str = "\
# Settings

<!-- Printed from src/config by `RECORD=1 cargo test --lib config`. -->

```sh
baton-server [redis.conf] [--name value ...] [-]
```

Baton reads the file, then standard input if `-` is given, then the options. A later value wins, except
that `save` lines add up. A bad line stops the start, with its file, number and cause.

- A line is a name and its values. Names and keywords may be in any case, and `#` starts a comment line.
- Quote a value that has spaces. Double quotes take escapes such as `\\n` and `\\x41`.
- Sizes take units: `k`, `m` and `g` are powers of 1000; `kb`, `mb` and `gb` are powers of 1024.
- `include path` reads another file in place. The path may have wildcards. Includes nest up to 16 deep,
  and a file may be up to 64 MiB.

`CONFIG GET` shows settings, and `CONFIG SET` changes all that it names or none. It cannot change those
marked *fixed*, and changes those marked *protected* only as `enable-protected-configs` allows.

## Settings that Baton acts on

| Name | Default | Values | Meaning |
|---|---|---|---|
";

fn manual() -> Result<String, std::fmt::Error> {
    let with = |support| {
        Setting::all()
            .iter()
            .filter(move |setting| setting.support == support)
    };
    let code = |text: &str| format!("`{}`", if text.is_empty() { "\"\"" } else { text });
    let names = |setting: &Setting| join(setting.names.iter().map(|name| code(name)), ", ");

    let mut page = PREFACE.to_owned();
    for setting @ Setting {
        default,
        values,
        doc,
        flags,
        ..
    } in with(Support::Full)
    {
        let marks = [
            (Flags::IMMUTABLE, " *Fixed.*"),
            (Flags::PROTECTED, " *Protected.*"),
        ];
        let marks = join(
            marks
                .iter()
                .filter(|mark| flags.contains(mark.0))
                .map(|mark| mark.1),
            "",
        );
        writeln!(
            page,
            "| {} | {} | {values} | {doc}{marks} |",
            names(setting),
            code(default)
        )?;
    }
    writeln!(page, "\n## Settings that have no effect\n")?;
    writeln!(
        page,
        "These tune mechanisms of Redis that Baton does not have. They are accepted, `CONFIG GET` shows"
    )?;
    writeln!(
        page,
        "them, and the log names any that the server was started with at another value than its default.\n"
    )?;
    for setting in with(Support::Ignored) {
        writeln!(page, "- {}", names(setting))?;
    }
    writeln!(page, "\n## Settings that Baton lacks\n")?;
    writeln!(
        page,
        "The directive {} is refused.",
        join(inert::DIRECTIVES.map(code), ", ")
    )?;
    writeln!(
        page,
        "So is any value but Redis's default for these:\n\n| Name | Only value |\n|---|---|"
    )?;
    for setting in with(Support::DefaultOnly) {
        writeln!(page, "| {} | {} |", names(setting), code(setting.default))?;
    }
    Ok(page)
}

#[test]
fn the_manual_is_current() {
    let (path, page) = (
        concat!(env!("CARGO_MANIFEST_DIR"), "/docs/settings.md"),
        manual().unwrap(),
    );
    if std::env::var_os("RECORD").is_some() {
        fs::write(path, &page).unwrap();
    }
    assert!(
        fs::read_to_string(path).unwrap() == page,
        "run RECORD=1 cargo test --lib config"
    );
}
