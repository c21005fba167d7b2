//! Matches the patterns of `KEYS`, `SCAN`, `PSUBSCRIBE`, ACLs and `CONFIG GET`.
//!
//! `*` is any run of bytes, `?` any one byte, `[a-c]` and `[^a-c]` a class, and `\` makes the
//! next byte literal. No pattern is malformed: an open class ends with the pattern, a range may
//! run backwards, and a final `\` is literal.
//!
//! Everything but `*` takes exactly one byte, so after a mismatch only the latest `*` need take
//! more. That bounds the work by the pattern's length times the text's, with no stack.
//!
//! As in Redis, only the empty pattern matches the empty text. Commands for which a lone `*`
//! means everything, such as `KEYS`, test for it themselves.

/// Redis matches nothing with a pattern that has more inner runs of `*` than this.
const MAX_STARS: usize = 1000;

pub fn matches(pattern: &[u8], text: &[u8]) -> bool {
    matches_folded(pattern, text, |byte| byte)
}

pub fn matches_ignoring_case(pattern: &[u8], text: &[u8]) -> bool {
    matches_folded(pattern, text, |byte| byte.to_ascii_lowercase())
}

fn matches_folded(mut pattern: &[u8], mut text: &[u8], fold: impl Fn(u8) -> u8 + Copy) -> bool {
    if text.is_empty() {
        return pattern.is_empty();
    }
    // What follows the latest `*`, and the text that it has not taken.
    let mut retry = None;
    let mut stars = 0;
    while let [byte, rest @ ..] = text {
        if let [b'*', ..] = pattern {
            pattern = skip_stars(pattern);
            stars += 1;
            if pattern.is_empty() || stars > MAX_STARS {
                return pattern.is_empty();
            }
            retry = Some((pattern, text));
        }
        if let Some(after) = match_byte(pattern, *byte, fold) {
            (pattern, text) = (after, rest);
        } else if let Some((after_star, [_, untaken @ ..])) = retry {
            (pattern, text) = (after_star, skip_mismatches(after_star, untaken, fold));
            retry = Some((pattern, text));
        } else {
            return false;
        }
    }
    skip_stars(pattern).is_empty()
}

/// If the pattern begins with a literal, passes over the bytes that are not it.
#[inline]
fn skip_mismatches<'t>(pattern: &[u8], text: &'t [u8], fold: impl Fn(u8) -> u8) -> &'t [u8] {
    match *pattern {
        [] | [b'?' | b'[' | b'\\', ..] => text,
        [literal, ..] => {
            let others = text.iter().take_while(|&&byte| fold(byte) != fold(literal));
            &text[others.count()..]
        }
    }
}

fn skip_stars(pattern: &[u8]) -> &[u8] {
    &pattern[pattern.iter().take_while(|&&byte| byte == b'*').count()..]
}

/// If the pattern's first element accepts `byte`, returns the elements after it.
#[inline]
fn match_byte(pattern: &[u8], byte: u8, fold: impl Fn(u8) -> u8) -> Option<&[u8]> {
    let (accepted, rest) = match pattern {
        [] => return None,
        [b'?', rest @ ..] => (true, rest),
        [b'[', b'^', class @ ..] => {
            let (found, rest) = search_class(class, byte, fold);
            (!found, rest)
        }
        [b'[', class @ ..] => search_class(class, byte, fold),
        [b'\\', literal, rest @ ..] | [literal, rest @ ..] => (fold(*literal) == fold(byte), rest),
    };
    accepted.then_some(rest)
}

/// Says whether a class lists `byte`, and returns what follows the class.
fn search_class(mut class: &[u8], byte: u8, fold: impl Fn(u8) -> u8) -> (bool, &[u8]) {
    let mut found = false;
    loop {
        let (listed, rest) = match class {
            [] => return (found, class),
            [b']', rest @ ..] => return (found, rest),
            [b'\\', literal, rest @ ..] => (*literal == byte, rest),
            [from, b'-', to, rest @ ..] => {
                // Redis on x86-64 orders the bytes of a range as signed.
                let (from, to) = (from.cast_signed(), to.cast_signed());
                let [low, high, byte] = [from.min(to), from.max(to), byte.cast_signed()]
                    .map(|byte| fold(byte.cast_unsigned()).cast_signed());
                ((low..=high).contains(&byte), rest)
            }
            [literal, rest @ ..] => (fold(*literal) == fold(byte), rest),
        };
        (found, class) = (found || listed, rest);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn odd_patterns_match_as_in_redis() {
        for (pattern, text, expected) in [
            ("", "", true),
            ("*", "", false),
            ("a**", "a", true),
            ("*a?c*d", "abaxcxd", true),
            ("*ab", "aba", false),
            ("[c-a]", "b", true),
            ("[^a]", "a", false),
            ("[]", "]", false),
            ("[^]", "x", true),
            ("[ab", "b", true),
            ("[a-]", "^", true),
            ("[\\]]", "]", true),
            ("a\\", "a\\", true),
            ("\\*", "a", false),
            ("{a,b}", "a", false),
            ("A", "a", false),
        ] {
            let matched = matches(pattern.as_bytes(), text.as_bytes());
            assert_eq!(matched, expected, "{pattern:?} on {text:?}");
        }
        assert!(matches_ignoring_case(b"M[A-C]x*", b"maXmemory"));
    }

    #[test]
    fn many_stars_cost_little() {
        let text = [b'a'; 50_000];
        assert!(!matches(("a*".repeat(500) + "b").as_bytes(), &text));
        assert!(matches("*?".repeat(MAX_STARS).as_bytes(), &text));
        assert!(!matches("*?".repeat(MAX_STARS + 1).as_bytes(), &text));
    }

    #[test]
    fn agrees_with_trying_every_split() {
        fn model(pattern: &[u8], text: &[u8]) -> bool {
            match (pattern, text) {
                ([b'*', rest @ ..], _) => (0..=text.len()).any(|n| model(rest, &text[n..])),
                (_, []) => pattern.is_empty(),
                (_, [byte, text @ ..]) => {
                    match_byte(pattern, *byte, |byte| byte).is_some_and(|rest| model(rest, text))
                }
            }
        }
        let mut rng = fastrand::Rng::with_seed(1);
        let mut word = |letters: &[u8]| -> Vec<u8> {
            (0..rng.usize(1..8))
                .map(|_| letters[rng.usize(..letters.len())])
                .collect()
        };
        for _ in 0..50_000 {
            let (pattern, text) = (word(b"aabb***?[]^-\\"), word(b"aaabbb*]"));
            assert_eq!(
                matches(&pattern, &text),
                model(&pattern, &text),
                "{pattern:?} {text:?}"
            );
        }
    }
}
