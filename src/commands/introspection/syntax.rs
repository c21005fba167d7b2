//! A row's [syntax](crate::commands::Row::syntax) as the tree that `COMMAND DOCS` gives, from which
//! redis-cli makes its hints.

use crate::commands::Command;
use crate::commands::prelude::*;

impl Command {
    /// Such as `GET [count]`, for `SLOWLOG GET`.
    pub fn usage(&self) -> String {
        format!("{} {}", self.own_name().to_uppercase(), self.syntax)
            .trim_end()
            .into()
    }

    pub(super) fn arguments(&self) -> Vec<Argument> {
        parse(self.syntax)
    }

    /// How many words the shortest request has that the syntax allows.
    pub fn fewest_words(&self) -> usize {
        self.words + Argument::fewest_words_of(&self.arguments())
    }
}

#[derive(Debug, PartialEq)]
pub struct Argument {
    shape: Shape,
    is_optional: bool,
    repeats: bool,
}

#[derive(Debug, PartialEq)]
enum Shape {
    Word(&'static str),
    Sequence(Vec<Argument>),
    Choice(Vec<Argument>),
}

impl Argument {
    fn once(shape: Shape) -> Self {
        Self {
            shape,
            is_optional: false,
            repeats: false,
        }
    }

    /// A group of one is just that one.
    fn group(mut parts: Vec<Self>, shape: fn(Vec<Self>) -> Shape) -> Self {
        match parts.len() {
            1 => parts.remove(0),
            _ => Self::once(shape(parts)),
        }
    }

    fn fewest_words_of(parts: &[Self]) -> usize {
        parts.iter().map(Self::fewest_words).sum()
    }

    fn fewest_words(&self) -> usize {
        match &self.shape {
            _ if self.is_optional => 0,
            Shape::Word(_) => 1,
            Shape::Sequence(parts) => Self::fewest_words_of(parts),
            Shape::Choice(parts) => parts.iter().map(Self::fewest_words).min().unwrap_or(0),
        }
    }

    fn first_word(&self) -> &'static str {
        match &self.shape {
            Shape::Word(word) => word,
            Shape::Sequence(parts) | Shape::Choice(parts) => parts[0].first_word(),
        }
    }
}

fn parse(text: &'static str) -> Vec<Argument> {
    let is_word = |byte: &u8| !b"[]<> ".contains(byte);
    let tokens = text
        .as_bytes()
        .chunk_by(|one, next| is_word(one) && is_word(next));
    let mut tokens = tokens.filter_map(|token| str::from_utf8(token).ok().filter(|&it| it != " "));
    sequence(&mut tokens).0
}

/// Reads arguments up to the token that ends them, and returns that too.
fn sequence(tokens: &mut dyn Iterator<Item = &'static str>) -> (Vec<Argument>, &'static str) {
    let mut parts = Vec::new();
    loop {
        let mut next = match tokens.next().unwrap_or_default() {
            end @ ("" | "|" | "]" | ">" | "...") => return (parts, end),
            opening @ ("[" | "<") => Argument {
                is_optional: opening == "[",
                ..choice(tokens)
            },
            word => Argument::once(Shape::Word(word)),
        };
        // `key value [key value ...]` is one pair that must come, and may repeat.
        let repeated = match &next.shape {
            Shape::Sequence(words) => parts.ends_with(words).then_some(words.len()),
            shape => parts.last().filter(|last| last.shape == *shape).map(|_| 1),
        };
        if let Some(len) = repeated.filter(|_| next.repeats) {
            parts.truncate(parts.len() - len);
            next.is_optional = false;
        }
        parts.push(next);
    }
}

/// Reads what is between a pair of brackets, and the closing one.
fn choice(tokens: &mut dyn Iterator<Item = &'static str>) -> Argument {
    let mut choices = Vec::new();
    loop {
        let (parts, end) = sequence(tokens);
        choices.push(Argument::group(parts, Shape::Sequence));
        if end != "|" {
            let repeats = end == "..." && tokens.next().is_some();
            return Argument {
                repeats,
                ..Argument::group(choices, Shape::Choice)
            };
        }
    }
}

impl Encode for &Argument {
    fn encode(self, writer: &mut Writer) {
        let name = self.first_word();
        let flags = [(self.is_optional, "optional"), (self.repeats, "multiple")];
        writer
            .map(4)
            .put("name")
            .put(name.to_lowercase())
            .put("type");
        match &self.shape {
            Shape::Word(word) if *word == word.to_uppercase() => {
                writer.put("pure-token").put("token").put(*word)
            }
            Shape::Word(word) => {
                let is_key = ["key", "new-key", "source", "destination"].contains(word);
                writer
                    .put(if is_key { "key" } else { "string" })
                    .put("display_text")
                    .put(*word)
            }
            Shape::Sequence(parts) => writer.put("block").put("arguments").put(Array(parts)),
            Shape::Choice(parts) => writer.put("oneof").put("arguments").put(Array(parts)),
        };
        let flags = flags
            .into_iter()
            .filter_map(|(holds, flag)| holds.then_some(Status(flag)));
        writer.put("flags").each(Writer::set, flags, Encode::encode);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_repeated_pair_is_one_argument() {
        let word = |word| Argument::once(Shape::Word(word));
        let pair = Argument::once(Shape::Sequence(vec![word("field"), word("value")]));
        let either = Argument::once(Shape::Choice(vec![word("NX"), word("XX")]));
        assert_eq!(
            parse("key [NX | XX] field value [field value ...]"),
            [
                word("key"),
                Argument {
                    is_optional: true,
                    ..either
                },
                Argument {
                    repeats: true,
                    ..pair
                }
            ]
        );
    }
}
