//! Kubernetes quantities as exact integers.
//!
//! The API server rounds Pod resources up to a thousandth, so a count of thousandths holds every
//! value that a cluster can, fractional bytes included. Arithmetic saturates and never wraps.

use std::fmt;
use std::iter::Sum;
use std::num::NonZeroU128;
use std::ops::{Add, Sub};
use std::str::FromStr;

use serde::de::{self, Deserialize, Deserializer, Visitor};

const MAX_LENGTH: usize = 128;

/// An amount of anything, in thousandths of its unit: millicores, or thousandths of a byte.
///
/// The field stores the amount plus one, so that it is never zero. That halves the size of an `Option<Quantity>`.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Quantity(NonZeroU128);

impl Quantity {
    pub const ZERO: Self = Self::milli(0);
    /// The largest value that Kubernetes computes with.
    pub const MAX: Self = Self::units(i64::MAX as u64);

    pub const fn milli(thousandths: u128) -> Self {
        Self(NonZeroU128::MIN.saturating_add(thousandths))
    }

    pub const fn units(whole: u64) -> Self {
        Self::milli(whole as u128 * 1000)
    }

    pub const fn as_milli(self) -> u128 {
        self.0.get() - 1
    }

    /// Converts to whole units, for statistics.
    pub fn as_f64(self) -> f64 {
        self.as_milli() as f64 / 1000.0
    }

    pub fn times(self, factor: u32) -> Self {
        self.scaled(factor.into(), 1)
    }

    /// Returns `self × numerator / denominator`, rounded down. Dividing by zero gives zero.
    pub fn scaled(self, numerator: u128, denominator: u128) -> Self {
        Self::milli(self.as_milli().saturating_mul(numerator).checked_div(denominator).unwrap_or(0))
    }

    pub fn distance(self, other: Self) -> Self {
        Self::milli(self.as_milli().abs_diff(other.as_milli()))
    }

    /// Returns the nearest amount within the bounds that are given.
    pub fn within(self, least: Option<Self>, most: Option<Self>) -> Self {
        self.max(least.unwrap_or(self)).min(most.unwrap_or(Self::MAX))
    }

    pub fn round_down(self, step: Self) -> Self {
        Self::milli(self.as_milli() - self.as_milli().checked_rem(step.as_milli()).unwrap_or(0))
    }

    pub fn round_up(self, step: Self) -> Self {
        Self::milli(self.as_milli().checked_next_multiple_of(step.as_milli()).unwrap_or(self.as_milli()))
    }
}

impl Add for Quantity {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self::milli(self.as_milli().saturating_add(other.as_milli()))
    }
}

/// Subtraction stops at zero.
impl Sub for Quantity {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self::milli(self.as_milli().saturating_sub(other.as_milli()))
    }
}

impl Sum for Quantity {
    fn sum<I: Iterator<Item = Self>>(quantities: I) -> Self {
        quantities.fold(Self::ZERO, Add::add)
    }
}

impl Default for Quantity {
    fn default() -> Self {
        Self::ZERO
    }
}

impl fmt::Debug for Quantity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}m", self.as_milli())
    }
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum QuantityError {
    #[error("{0:?} is not a quantity; write a number with an optional suffix, such as 250m, 2 or 512Mi")]
    Malformed(String),
    #[error("{0:?} is negative; write a positive amount")]
    Negative(String),
    #[error("{0:?} is larger than Kubernetes can count; write less than 8Ei")]
    TooLarge(String),
    #[error("a quantity of {0} characters is too long; write at most {MAX_LENGTH}")]
    TooLong(usize),
}

impl FromStr for Quantity {
    type Err = QuantityError;

    fn from_str(text: &str) -> Result<Self, QuantityError> {
        if text.len() > MAX_LENGTH {
            return Err(QuantityError::TooLong(text.len()));
        }
        if text.is_empty() {
            return Err(QuantityError::Malformed(text.into()));
        }
        let (whole, rest) = leading_digits(text.strip_prefix(['+', '-']).unwrap_or(text));
        let (fraction, suffix) = rest.strip_prefix('.').map_or(("", rest), leading_digits);
        let (factor, exponent) = read_suffix(suffix).ok_or_else(|| QuantityError::Malformed(text.into()))?;

        match multiply(whole, fraction, factor, i64::from(exponent) + 3).map(Self::milli) {
            Some(Self::ZERO) => Ok(Self::ZERO),
            _ if text.starts_with('-') => Err(QuantityError::Negative(text.into())),
            Some(value) if value <= Self::MAX => Ok(value),
            // Kubernetes caps binary amounts, but lets decimal ones overflow later.
            _ if factor > 1 => Ok(Self::MAX),
            _ => Err(QuantityError::TooLarge(text.into())),
        }
    }
}

fn leading_digits(text: &str) -> (&str, &str) {
    text.split_at(text.bytes().take_while(u8::is_ascii_digit).count())
}

/// Reads a suffix as a binary factor and a power of ten.
fn read_suffix(suffix: &str) -> Option<(u128, i32)> {
    const DECIMAL: [&str; 10] = ["n", "u", "m", "", "k", "M", "G", "T", "P", "E"];
    const BINARY: [&str; 6] = ["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];

    if let Some((_, exponent)) = DECIMAL.iter().zip((-9..).step_by(3)).find(|(name, _)| **name == suffix) {
        return Some((1, exponent));
    }
    if let Some((_, power)) = BINARY.iter().zip(1..).find(|(name, _)| **name == suffix) {
        return Some((1024_u128.pow(power), 0));
    }
    Some((1, suffix.strip_prefix(['e', 'E'])?.parse().ok()?))
}

/// Returns `whole.fraction × factor × 10^exponent`, rounded up, in time bounded by the number of digits.
fn multiply(whole: &str, fraction: &str, factor: u128, exponent: i64) -> Option<u128> {
    // Beyond this many places a nonzero value has overflowed, or has shrunk below one.
    const MAX_SHIFT: i64 = 40;
    let length = (whole.len() + fraction.len()) as i64;
    let point = (whole.len() as i64 + exponent).clamp(-MAX_SHIFT, length + MAX_SHIFT);
    let digit = |place: i64| -> u128 {
        let byte = usize::try_from(place).ok().and_then(|at| whole.bytes().chain(fraction.bytes()).nth(at));
        byte.map_or(0, |byte| (byte - b'0').into())
    };

    let integer = (0..point).try_fold(0_u128, |sum, place| sum.checked_mul(10)?.checked_add(digit(place)))?;
    let (carry, inexact) = (point..length).rev().fold((0, false), |(carry, inexact), place| {
        let product = digit(place) * factor + carry;
        (product / 10, inexact || !product.is_multiple_of(10))
    });
    integer.checked_mul(factor)?.checked_add(carry + u128::from(inexact))
}

/// Accepts a string or a number, as the API server does.
impl<'de> Deserialize<'de> for Quantity {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct StringOrNumber;

        impl Visitor<'_> for StringOrNumber {
            type Value = Quantity;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a quantity such as 250m, 2 or 512Mi")
            }

            fn visit_str<E: de::Error>(self, text: &str) -> Result<Quantity, E> {
                text.trim().parse().map_err(E::custom)
            }

            fn visit_u64<E: de::Error>(self, number: u64) -> Result<Quantity, E> {
                self.visit_str(&number.to_string())
            }

            fn visit_i64<E: de::Error>(self, number: i64) -> Result<Quantity, E> {
                self.visit_str(&number.to_string())
            }

            fn visit_f64<E: de::Error>(self, number: f64) -> Result<Quantity, E> {
                self.visit_str(&format!("{number:?}"))
            }
        }

        deserializer.deserialize_any(StringOrNumber)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::fixtures::seeded;

    #[test]
    fn every_form_of_the_grammar_reads_exactly() {
        let cases = [
            ("250m", 250),
            ("+1", 1000),
            (".5", 500),
            ("5.", 5000),
            ("007", 7000),
            ("1e3", 1_000_000),
            ("1E3", 1_000_000),
            ("15e-1", 1500),
            ("1e+2", 100_000),
            ("1E", 10_u128.pow(21)),
            ("100M", 100_000_000_000),
            ("100Mi", 104_857_600_000),
            ("1.1Gi", 1_181_116_006_400),
            ("0.0001Ki", 103),
            ("1500u", 2),
            ("1n", 1),
            ("0.1m", 1),
            ("1e-2147483648", 1),
            ("1.00000000000000000000000000000000000000000000000001", 1001),
            ("0e2147483647", 0),
            ("-0", 0),
            ("Mi", 0),
            ("9Ei", i64::MAX as u128 * 1000),
        ];
        for (text, thousandths) in cases {
            assert_eq!(text.parse(), Ok(Quantity::milli(thousandths)), "{text}");
        }
    }

    #[test]
    fn what_kubernetes_refuses_or_overflows_on_is_an_error() {
        for text in ["", "1K", "1MB", "1 Gi", "1e", "1e1.5", "1.2.3", "--1", "1mi", "１"] {
            assert_eq!(text.parse::<Quantity>(), Err(QuantityError::Malformed(text.into())));
        }
        for text in ["100E", "1e2147483647", "9223372036854775808"] {
            assert_eq!(text.parse::<Quantity>(), Err(QuantityError::TooLarge(text.into())));
        }
        assert_eq!("-1".parse::<Quantity>(), Err(QuantityError::Negative("-1".into())));
        assert_eq!("1".repeat(129).parse::<Quantity>(), Err(QuantityError::TooLong(129)));
    }

    #[test]
    fn json_numbers_read_like_strings() {
        for (json, thousandths) in [("0.5", 500), ("0.1", 100), ("2", 2000), ("1e3", 1_000_000), ("\" 1 \"", 1000)] {
            assert_eq!(serde_json::from_str::<Quantity>(json).unwrap(), Quantity::milli(thousandths));
        }
    }

    proptest! {
        #![proptest_config(seeded(2000))]

        #[test]
        fn a_decimal_with_a_binary_suffix_is_the_exact_product_rounded_up(
            whole in 0..4000_u128, fraction in 0..1_000_000_u128, power in 1..=5_u32,
        ) {
            let suffix = ["Ki", "Mi", "Gi", "Ti", "Pi"][power as usize - 1];
            let exact = ((whole * 1_000_000 + fraction) * 1024_u128.pow(power)).div_ceil(1000);
            prop_assert_eq!(format!("{whole}.{fraction:06}{suffix}").parse(), Ok(Quantity::milli(exact)));
        }

        #[test]
        fn no_text_reads_as_more_than_the_maximum(text in "[-+]?[0-9]{0,45}\\.?[0-9]{0,45}([eE]-?[0-9]{0,11}|[KMEmnué]i?)?") {
            prop_assert!(text.parse::<Quantity>().unwrap_or_default() <= Quantity::MAX);
        }
    }
}
