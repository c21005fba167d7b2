//! A user: how to log in as it, and what it may then do.

use indexmap::IndexSet;
use sha2::{Digest, Sha256};
use subtle::{Choice, ConstantTimeEq};

use super::Denial;
use super::rules::{self, BadRule, Fault, Vocabulary};
use super::selector::Selector;
use crate::commands::{Args, Command};

/// A password's SHA-256, in hexadecimal. The password itself is never kept.
type PasswordHash = Box<[u8]>;

fn hash(password: &[u8]) -> PasswordHash {
    hex::encode(Sha256::digest(password)).into_bytes().into()
}

fn checked_hash(text: &[u8]) -> Result<PasswordHash, Fault> {
    let is_digit = |byte: &u8| matches!(byte, b'0'..=b'9' | b'a'..=b'f');
    let is_hash = text.len() == 64 && text.iter().all(is_digit);
    is_hash.then(|| text.into()).ok_or(Fault::BadHash)
}

#[derive(Clone)]
pub struct User {
    pub name: Box<[u8]>,
    pub(super) is_on: bool,
    /// `None` takes any password.
    passwords: Option<IndexSet<PasswordHash>>,
    /// It is only shown again: every payload is checked in full, whoever sends it.
    skips_sanitizing: bool,
    pub(super) root: Selector,
    pub(super) others: Vec<Selector>,
}

impl User {
    /// One that is off, and may do nothing.
    pub fn new(name: &[u8], vocabulary: Vocabulary) -> Self {
        Self {
            name: name.into(),
            is_on: false,
            passwords: Some(IndexSet::new()),
            skips_sanitizing: false,
            root: Selector::new(vocabulary),
            others: Vec::new(),
        }
    }

    /// The user with `words` applied to it, in order.
    pub fn changed<'a>(
        mut self,
        words: impl IntoIterator<Item = &'a [u8]>,
        vocabulary: Vocabulary,
    ) -> Result<Self, BadRule> {
        for rule in rules::group(words)? {
            self.apply(&rule, vocabulary).map_err(|fault| BadRule {
                rule: rule.into(),
                fault,
            })?;
        }
        Ok(self)
    }

    fn apply(&mut self, rule: &[u8], vocabulary: Vocabulary) -> Result<(), Fault> {
        match &*rule.to_ascii_lowercase() {
            b"" => {}
            b"on" => self.is_on = true,
            b"off" => self.is_on = false,
            b"sanitize-payload" => self.skips_sanitizing = false,
            b"skip-sanitize-payload" => self.skips_sanitizing = true,
            b"nopass" => self.passwords = None,
            b"resetpass" => self.passwords = Some(IndexSet::new()),
            b"clearselectors" => self.others.clear(),
            b"reset" => *self = Self::new(&self.name, vocabulary),
            [b'>', ..] => self.add_password(hash(&rule[1..])),
            [b'#', ..] => self.add_password(checked_hash(&rule[1..])?),
            [b'<', ..] => self.remove_password(&hash(&rule[1..]))?,
            [b'!', ..] => self.remove_password(&checked_hash(&rule[1..])?)?,
            [b'(', .., b')'] => {
                let mut selector = Selector::new(vocabulary);
                for word in rules::words(&rule[1..rule.len() - 1]) {
                    selector.apply(word, vocabulary)?;
                    // In a saved file it would close the selector early.
                    if word.ends_with(b")") {
                        return Err(Fault::Syntax);
                    }
                }
                self.others.push(selector);
            }
            _ => self.root.apply(rule, vocabulary)?,
        }
        Ok(())
    }

    fn add_password(&mut self, hash: PasswordHash) {
        self.passwords.get_or_insert_default().insert(hash);
    }

    fn remove_password(&mut self, hash: &PasswordHash) -> Result<(), Fault> {
        let was_there = (self.passwords.as_mut()).is_some_and(|all| all.shift_remove(hash));
        was_there.then_some(()).ok_or(Fault::NoSuchPassword)
    }

    /// Makes `password` the only one, as `requirepass` does. If it is empty, none is needed.
    pub(super) fn require(&mut self, password: &[u8]) {
        self.passwords = (!password.is_empty()).then(|| [hash(password)].into());
    }

    /// The time taken says nothing of how near the password was, or whether there is such a user.
    pub(super) fn accepts(user: Option<&Self>, password: &[u8]) -> bool {
        let given = hash(password);
        user.is_some_and(|user| {
            let compare = |found: Choice, known: &[u8]| found | known.ct_eq(&given);
            let is_known = user.passwords().fold(Choice::from(0), compare);
            user.is_on & (user.takes_any_password() | bool::from(is_known))
        })
    }

    pub(super) fn takes_any_password(&self) -> bool {
        self.passwords.is_none()
    }

    pub(super) fn is_open(&self) -> bool {
        self.is_on && self.takes_any_password()
    }

    pub(super) fn passwords(&self) -> impl Iterator<Item = &[u8]> {
        self.passwords.iter().flatten().map(|hash| &**hash)
    }

    pub(super) fn flags(&self) -> impl Iterator<Item = &'static str> {
        let flags = [
            (self.is_on, "on"),
            (!self.is_on, "off"),
            (self.takes_any_password(), "nopass"),
            (self.skips_sanitizing, "skip-sanitize-payload"),
            (!self.skips_sanitizing, "sanitize-payload"),
        ];
        flags.into_iter().filter(|flag| flag.0).map(|flag| flag.1)
    }

    pub(super) fn selectors(&self) -> impl Iterator<Item = &Selector> {
        std::iter::once(&self.root).chain(&self.others)
    }

    #[inline]
    pub(super) fn check(&self, command: &Command, argv: Args) -> Result<(), Denial> {
        self.judge(|selector| selector.check(command, argv))
    }

    /// If every selector refuses, the denial is that of the one that got furthest.
    #[inline]
    pub(super) fn judge(
        &self,
        check: impl Fn(&Selector) -> Result<(), Denial>,
    ) -> Result<(), Denial> {
        let mut furthest = None;
        for selector in self.selectors() {
            match check(selector) {
                Ok(()) => return Ok(()),
                Err(denial) => furthest = furthest.max(Some(denial)),
            }
        }
        furthest.map_or(Ok(()), Err)
    }

    /// Its line of an ACL file.
    pub fn line(&self) -> Vec<u8> {
        let mut words = vec![b"user".to_vec(), self.name.to_vec()];
        words.extend(self.flags().map(Vec::from));
        words.extend(self.passwords().map(|hash| [b"#", hash].concat()));
        words.push(self.root.rules());
        let enclosed = |selector: &Selector| [b"(", &*selector.rules(), b")"].concat();
        words.extend(self.others.iter().map(enclosed));
        words.join(&b' ')
    }
}
