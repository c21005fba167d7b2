//! Users as lines of text: in the ACL file, or among the settings.
//!
//! A set of users is taken whole or not at all. No error repeats a rule that may be a password.

use std::collections::BTreeMap;
use std::fs::File;
use std::io;
use std::path::Path;

use super::rules::{self, BadRule, Fault, Vocabulary};
use super::{Acl, DEFAULT_NAME, User};
use crate::commands::Commands;
use crate::config::{self, Config};

/// Past this many faulty lines, it is not an ACL file.
const MOST_ERRORS: usize = 10;

/// Users by name.
pub type Roster = BTreeMap<Box<[u8]>, User>;

/// The users of `aclfile`, or else of the `user` directives. `default` is always among them.
pub(super) fn configured(commands: &Commands, config: &Config) -> Result<Roster, String> {
    let vocabulary = Vocabulary::new(commands, config);
    let mut users = Roster::new();
    match &config.aclfile {
        Some(_) if !config.users.is_empty() => {
            return Err("Users are defined both by aclfile and by user lines: choose one".into());
        }
        Some(path) => {
            let text = File::open(path).and_then(config::read);
            let path = path.display().to_string();
            let unreadable = |error| format!("Error loading ACLs, opening file '{path}': {error}");
            users = parse(&text.map_err(unreadable)?, &path, vocabulary)?;
        }
        None => {
            for line in &config.users {
                let words = line.words.iter().map(Vec::as_slice);
                define(&mut users, words, vocabulary)
                    .map_err(|cause| format!("{}: {cause}", line.place))?;
            }
        }
    }
    let default = users
        .entry(DEFAULT_NAME.into())
        .or_insert_with(|| implied_default(vocabulary, config));
    if !config.requirepass.is_empty()
        && (default.takes_any_password() || !User::accepts(Some(default), &config.requirepass))
    {
        log::warn!("requirepass has no effect, because the rules for user default replace it");
    }
    Ok(users)
}

/// What `default` is when nothing defines it.
fn implied_default(vocabulary: Vocabulary, config: &Config) -> User {
    let everything = rules::words(b"on ~* &* +@all");
    let user = User::new(DEFAULT_NAME, vocabulary).changed(everything, vocabulary);
    let mut user = user.expect("valid rules");
    user.require(&config.requirepass);
    user
}

impl Acl {
    /// The words of each `user` line that the configuration file needs. A needless line for `default`
    /// is left out, because it would override any later edit of `requirepass`.
    pub fn directives(&self, commands: &Commands, config: &Config) -> Vec<Vec<Vec<u8>>> {
        let implied = implied_default(Vocabulary::new(commands, config), config).line();
        let lines = self.all().into_iter().map(|user| user.line());
        let needed = lines.filter(|line| config.aclfile.is_none() && *line != implied);
        needed
            .map(|line| rules::words(&line).skip(1).map(Vec::from).collect())
            .collect()
    }
}

/// Reads the text of an ACL file, which came from `source`.
pub fn parse(text: &[u8], source: &str, vocabulary: Vocabulary) -> Result<Roster, String> {
    let mut users = Roster::new();
    let faults = config::lines(text).zip(1..).filter_map(|(line, number)| {
        let mut words = rules::words(line);
        let outcome = match words.next()? {
            _ if line.contains(&0) => Err("a NUL byte: is this UTF-16? Save it as UTF-8".into()),
            [b'#', ..] => Ok(()),
            first if first.eq_ignore_ascii_case(b"user") => define(&mut users, words, vocabulary),
            _ => Err("should start with user keyword followed by the username".into()),
        };
        outcome
            .err()
            .map(|cause| format!("{source}:{number}: {cause}."))
    });
    let faults: Vec<_> = faults.take(MOST_ERRORS).collect();
    faults.is_empty().then_some(users).ok_or(faults.join(" "))
}

/// Adds the user that a name and its rules describe.
fn define<'a>(
    users: &mut Roster,
    mut words: impl Iterator<Item = &'a [u8]>,
    vocabulary: Vocabulary,
) -> Result<(), String> {
    let name = words.next().filter(|name| rules::is_user_name(name));
    let name = name.ok_or("user must be followed by a name without spaces")?;
    if users.contains_key(name) {
        return Err(format!(
            "Duplicate user '{}' found",
            config::printable(name)
        ));
    }
    let words: Vec<_> = words.collect();
    let user = User::new(name, vocabulary).changed(words.iter().copied(), vocabulary);
    let user = user.map_err(|BadRule { rule, fault }| match fault {
        Fault::UnknownName => {
            let rule = config::printable(&rule);
            format!("Error in applying operation '{rule}': {}", fault.text())
        }
        _ => match words.iter().position(|word| *word == rule) {
            Some(index) => format!("{} (rule {} after the name)", fault.text(), index + 1),
            None => fault.text().into(),
        },
    })?;
    users.insert(name.into(), user);
    Ok(())
}

/// Replaces the file in one step, with one that not everyone can read.
pub(super) fn save(acl: &Acl, path: &Path) -> io::Result<()> {
    // Of two saves at once, the one that saw the later users must be the one that stays.
    let _turn = acl.saving.lock();
    let lines: Vec<_> = acl.all().iter().map(|user| user.line()).collect();
    let text = [lines.join(&b'\n'), b"\n".into()].concat();
    crate::util::file::replace(path, &text, 0o600)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn saved(text: &[u8], commands: &Commands, opens_channels: bool) -> Result<Vec<u8>, String> {
        let vocabulary = Vocabulary {
            commands,
            opens_channels,
        };
        let users = parse(text, "users.acl", vocabulary)?;
        Ok(users
            .values()
            .map(User::line)
            .collect::<Vec<_>>()
            .join(&b'\n'))
    }

    fn commands() -> Commands {
        Commands::new(crate::commands::FAMILIES.iter().copied())
    }

    #[test]
    fn a_file_means_the_same_however_it_was_saved() {
        let (commands, clean) = (
            commands(),
            "user ann on >a#b ~k:* +get (~j* +set)\nuser bob\n",
        );
        let expected = saved(clean.as_bytes(), &commands, false).unwrap();
        for text in [
            clean.replace('\n', "\r\n").into_bytes(),
            clean.replace('\n', "\r").into(),
            clean.replace(' ', " \t ").into(),
            clean
                .replace("user", "\n  USER")
                .replace("+get", "+GET")
                .into(),
            format!("\u{feff}{clean}").into(),
            [b"# caf\xe9\n", clean.trim_end().as_bytes()].concat(),
        ] {
            assert_eq!(saved(&text, &commands, false).as_ref(), Ok(&expected));
        }
    }

    #[test]
    fn rules_for_what_only_redis_has_are_kept_but_misspellings_are_refused() {
        let load = |rules| saved(format!("user u {rules}").as_bytes(), &commands(), false);
        let rules = "+@json -@search -arset +vadd|k +json.get -ft.config|set -cluster|migration";
        assert!(load(rules).unwrap().ends_with(rules.as_bytes()));
        for rule in [
            "+@jsn",
            "+@json|x",
            "-arsett",
            "+json.",
            "+json",
            "-cluster|migrate",
        ] {
            assert!(load(rule).is_err(), "{rule}");
        }
    }

    #[test]
    fn faults_name_their_line_and_no_password() {
        let text = b"user a secret\nuser b <secret\n\nsecret\nuser c (>secret\nuser d +gte\nu\0s\0";
        let faults = saved(text, &commands(), false).unwrap_err();
        let lines = [1, 2, 4, 5, 6, 7].map(|line| format!("users.acl:{line}: "));
        assert!(lines.iter().all(|line| faults.contains(line)), "{faults}");
        assert!(faults.contains("Syntax error (rule 1 after the name)"));
        assert!(faults.contains("'+gte'") && !faults.contains("secret"));
    }

    #[test]
    fn what_is_saved_loads_again_unchanged() {
        let rules = b"on off nopass >p reset ~* ~a* %R~* %W~* %RW~a %R ~) ~\" &* &c resetkeys \
            resetchannels +@all -@all +@read -@slow +get -get +get|k +config -config|set ( ) (+set ~b)";
        let (rules, commands): (Vec<_>, _) = (rules::words(rules).collect(), commands());
        let (mut random, mut loaded) = (fastrand::Rng::with_seed(7), 0);
        for _ in 0..3000 {
            let picks: Vec<_> = (0..6).map(|_| rules[random.usize(..rules.len())]).collect();
            let text = [&b"user u "[..], &picks.join(&b' ')].concat();
            if let Ok(line) = saved(&text, &commands, random.bool()) {
                assert_eq!(saved(&line, &commands, random.bool()), Ok(line));
                loaded += 1;
            }
        }
        assert!(loaded > 500);
    }
}
