//! Measurements, to a fixed number of places. `INFO` has dozens, and `{:.2}` is slow for being exact.

use std::fmt;

/// A figure that is not negative, shown with `PLACES` digits after the point.
pub struct Rounded<const PLACES: usize>(pub f64);

impl<const PLACES: usize> fmt::Display for Rounded<PLACES> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let scale = 10u64.pow(PLACES as u32);
        let units = (self.0 * scale as f64 + 0.5) as u64;
        let mut digits = itoa::Buffer::new();
        f.write_str(digits.format(units / scale))?;
        f.write_str(".")?;
        // The leading 1 keeps the fraction's zeros.
        f.write_str(&digits.format(scale + units % scale)[1..])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn agrees_with_exact_formatting() {
        for value in [0.0, 0.004, 0.05, 0.999, 1.0, 12.3456789, 86_400_000.000_01] {
            assert_eq!(Rounded::<2>(value).to_string(), format!("{value:.2}"));
            assert_eq!(Rounded::<6>(value).to_string(), format!("{value:.6}"));
        }
    }
}
