//! Numbers to and from text, as Lua has the C library do it. The usual ones take a quicker way.

use std::io::Write;
use std::ptr;

use arrayvec::ArrayVec;
use smallvec::SmallVec;

type Text = ArrayVec<u8, 31>;

/// The number as `%.{precision}g`, for a precision of up to 17.
pub fn print_number(number: f64, precision: i32) -> Text {
    print_short(number, precision).unwrap_or_else(|| print_by_libc(number, precision))
}

/// Where the shortest digits that identify a number need no rounding and no exponent, they are it.
fn print_short(number: f64, precision: i32) -> Option<Text> {
    let (mut text, integer) = (Text::new(), number as i64);
    if integer as f64 == number && (integer != 0 || number.is_sign_positive()) {
        text.write_all(itoa::Buffer::new().format(integer).as_bytes())
            .ok()?;
    } else if (1e-4..1e15).contains(&number.abs()) {
        write!(text, "{number}").ok()?;
    } else {
        return None;
    }
    // From 16 digits on, the error of the binary fraction would show.
    (precision <= 15 && text.len() <= precision as usize).then_some(text)
}

fn print_by_libc(number: f64, precision: i32) -> Text {
    let mut text = [0u8; 32];
    let (start, format) = (text.as_mut_ptr().cast(), c"%.*g".as_ptr());
    // SAFETY: the arguments match the format, and the call writes no more than it is told.
    let len = unsafe { libc::snprintf(start, text.len(), format, precision, number) };
    text[..len as usize].iter().copied().collect()
}

/// The number that `strtod` finds at the start of `text`, and its length.
pub fn scan_number(text: &[u8]) -> Option<(f64, usize)> {
    let may_belong = |byte: &&u8| byte.is_ascii_alphanumeric() || b"+-.".contains(byte);
    let word = &text[..text.iter().take_while(may_belong).count()];
    let plain = scan_plain(word).map(|number| (number, word.len()));
    plain.or_else(|| scan_by_libc(word))
}

/// The value of a word that has only digits, a point and a sign.
pub fn scan_plain(word: &[u8]) -> Option<f64> {
    if (1..=15).contains(&word.len()) && word.iter().all(u8::is_ascii_digit) {
        let add = |sum: i64, digit: &u8| sum * 10 + i64::from(digit - b'0');
        return Some(word.iter().fold(0, add) as f64);
    }
    let is_plain = word
        .iter()
        .all(|byte| matches!(byte, b'0'..=b'9' | b'.' | b'-'));
    is_plain.then(|| str::from_utf8(word).ok()?.parse().ok())?
}

fn scan_by_libc(word: &[u8]) -> Option<(f64, usize)> {
    let mut word = SmallVec::<[u8; 32]>::from_slice(word);
    word.push(0);
    let mut end = ptr::null_mut();
    // SAFETY: `word` ends with a zero.
    let number = unsafe { libc::strtod(word.as_ptr().cast(), &mut end) };
    let len = end.addr() - word.as_ptr().addr();
    (len > 0).then_some((number, len))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_quick_ways_agree_with_the_c_library() {
        let mut random = fastrand::Rng::with_seed(3);
        for _ in 0..30_000 {
            let digits = (random.i64(..) >> random.u32(..64)) as f64;
            let number = digits / 10f64.powi(random.i32(0..20));
            let precision = random.i32(1..=17);
            assert_eq!(
                print_number(number, precision),
                print_by_libc(number, precision)
            );

            let letters =
                (0..random.usize(..20)).map(|_| random.choice(*b"00123456789.-").unwrap());
            let word: Vec<u8> = letters.collect();
            let exact = |(number, len): (f64, usize)| (number.to_bits(), len);
            assert_eq!(
                scan_number(&word).map(exact),
                scan_by_libc(&word).map(exact)
            );
        }
    }
}
