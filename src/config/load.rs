//! Reads directives, from files and from the command line, into a `Config`.
//!
//! A file is bytes, not text, so a comment may be in any encoding. Directives take effect in
//! order: a later one wins, and a relative path starts from the `dir` then in force.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use super::error::printable;
use super::syntax::{Cause, path, split};
use super::{Config, ConfigError, Flags, Setting, inert};

const MAX_INCLUDE_DEPTH: usize = 16;
const MAX_FILE_BYTES: u64 = 64 << 20;

/// A line that only the table of commands can make sense of.
#[derive(Clone, Debug, PartialEq)]
pub struct Directive {
    /// A file and line, or an option of the command line.
    pub place: String,
    /// Those after its name.
    pub words: Vec<Vec<u8>>,
}

pub struct Loader {
    pub config: Config,
    /// The cumulative settings met so far. The first mention of each replaces its default.
    mentioned: Vec<&'static str>,
    depth: usize,
}

impl Loader {
    pub fn new() -> Result<Self, ConfigError> {
        let dir = std::env::current_dir().map_err(|e| ConfigError::new("working directory", e))?;
        Ok(Self::starting_in(dir))
    }

    pub fn starting_in(dir: PathBuf) -> Self {
        Self {
            config: Config {
                started_in: dir.clone(),
                dir,
                ..Config::default()
            },
            mentioned: Vec::new(),
            depth: 0,
        }
    }

    /// Applies the file called `pattern`, or all that its wildcards match, in order of name.
    /// `place` is what asked for it.
    pub fn include(&mut self, pattern: &Path, place: &str) -> Result<(), ConfigError> {
        let unreadable =
            |file: &Path, e| ConfigError::new(place, format!("cannot read {file:?}: {e}"));
        if self.depth > MAX_INCLUDE_DEPTH {
            let cause =
                format!("includes nest over {MAX_INCLUDE_DEPTH} deep: does a file include itself?");
            return Err(ConfigError::new(place, cause));
        }
        self.depth += 1;
        for file in expand(&self.config.dir, pattern).map_err(|e| unreadable(pattern, e))? {
            let text = File::open(&file)
                .and_then(read)
                .map_err(|e| unreadable(&file, e))?;
            self.text(&text, &file.to_string_lossy())?;
        }
        self.depth -= 1;
        Ok(())
    }

    /// Applies each line of `text`, which came from `source`.
    pub fn text(&mut self, text: &[u8], source: &str) -> Result<(), ConfigError> {
        for (line, number) in lines(text).zip(1..) {
            let place = format!("{source}:{number}");
            if line.contains(&0) {
                return Err(ConfigError::new(
                    place,
                    "a NUL byte: is this UTF-16? Save it as UTF-8",
                ));
            }
            if !line.starts_with(b"#") {
                let words = split(line).map_err(|cause| ConfigError::new(&place, cause))?;
                self.directive(&words, &place)?;
            }
        }
        Ok(())
    }

    /// Applies a name and its values.
    pub fn directive(&mut self, words: &[Vec<u8>], place: &str) -> Result<(), ConfigError> {
        let Some((name, values)) = words.split_first() else {
            return Ok(());
        };
        let name = printable(name).to_string().to_ascii_lowercase();
        let keep = |lines: &mut Vec<Directive>| {
            let (place, words) = (place.into(), values.into());
            lines.push(Directive { place, words });
            Ok(())
        };
        let outcome = match (name.as_str(), values) {
            ("include", [pattern]) => return self.include(&path(pattern), place),
            ("include", _) => Err("takes one path".into()),
            ("sentinel", _) if self.config.is_sentinel => keep(&mut self.config.sentinel),
            ("sentinel", _) => Err("this is a sentinel's file: start with --sentinel".into()),
            ("user", _) => keep(&mut self.config.users),
            ("rename-command", _) => keep(&mut self.config.renames),
            (name, _) => match Setting::find(name.as_bytes()) {
                Some(setting) => self.set(setting, values),
                None => Err(why_unknown(name)),
            },
        };
        // What follows a `=` is a value, which may be a password.
        let shown = name.split_inclusive('=').next().unwrap_or_default();
        outcome.map_err(|cause| ConfigError::new(place, format!("{shown}: {cause}")))
    }

    fn set(&mut self, setting: &Setting, values: &[Vec<u8>]) -> Result<(), Cause> {
        self.config.names_maxmemory |= setting.name() == "maxmemory";
        let earlier = setting.show(&self.config);
        let mut words: Vec<_> = values.iter().map(Vec::as_slice).collect();
        if setting.flags.contains(Flags::CUMULATIVE) {
            if !self.mentioned.contains(&setting.name()) {
                self.mentioned.push(setting.name());
            } else if words.is_empty() || words.iter().any(|word| !word.is_empty()) {
                words.insert(0, &earlier);
            }
        }
        setting.set(&mut self.config, &words)
    }
}

pub fn read(source: impl Read) -> io::Result<Vec<u8>> {
    let mut text = Vec::new();
    if source.take(MAX_FILE_BYTES + 1).read_to_end(&mut text)? as u64 > MAX_FILE_BYTES {
        return Err(io::Error::other(format!(
            "it is over {} MiB",
            MAX_FILE_BYTES >> 20
        )));
    }
    Ok(text)
}

/// Lines that end in LF, CRLF or CR, trimmed, and without any byte order mark.
pub fn lines(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    text.split(|&byte| byte == b'\n')
        .flat_map(|line| line.trim_ascii_end().split(|&byte| byte == b'\r'))
        .map(|line| {
            line.strip_prefix("\u{feff}".as_bytes())
                .unwrap_or(line)
                .trim_ascii()
        })
}

/// The files that `pattern` names, from `dir`. Wildcards may match nothing, and skip dot files.
fn expand(dir: &Path, pattern: &Path) -> io::Result<Vec<PathBuf>> {
    if !pattern.to_string_lossy().contains(['*', '?', '[']) {
        return Ok(vec![dir.join(pattern)]);
    }
    let pattern = Path::new(&glob::Pattern::escape(&dir.to_string_lossy())).join(pattern);
    let options = glob::MatchOptions {
        require_literal_leading_dot: true,
        ..glob::MatchOptions::new()
    };
    let files = glob::glob_with(&pattern.to_string_lossy(), options).map_err(io::Error::other)?;
    files.map(|file| file.map_err(io::Error::other)).collect()
}

fn why_unknown(name: &str) -> Cause {
    if inert::DIRECTIVES.contains(&name) {
        return "Baton does not support this; Bloom filters are built in, so remove the line if you use no other module".into();
    }
    if name.contains('=') {
        return "no such setting; a space, not `=`, parts a name from its value".into();
    }
    let known = Setting::all()
        .iter()
        .flat_map(|setting| setting.names)
        .chain(&["include", "rename-command", "sentinel", "user"]);
    match known
        .map(|known| (strsim::osa_distance(name, known), known))
        .min()
    {
        Some((edits, nearest)) if edits <= name.len().div_ceil(4) => {
            format!("no such setting; did you mean {nearest}?").into()
        }
        _ => "no such setting".into(),
    }
}
