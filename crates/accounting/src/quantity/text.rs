//! Kubernetes' grammar for quantities, and their canonical form.

use std::fmt;
use std::str::FromStr;

use super::{Format, NANOS_PER_UNIT, Quantity};

const MAX_TEXT_BYTES: usize = 256;
/// Powers of 1000, from billionths up.
const DECIMAL_SUFFIXES: [&str; 10] = ["n", "u", "m", "", "k", "M", "G", "T", "P", "E"];
/// Powers of 1024.
const BINARY_SUFFIXES: [&str; 7] = ["", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];

/// Why a text is not a [`Quantity`].
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum ParseQuantityError {
    /// The text does not follow the grammar.
    #[error("{0:?} is not a quantity; write a number and a suffix, such as 2, 500m, 80G or 4Gi")]
    Malformed(String),
    /// The value is beyond 2⁶⁴ − 1.
    #[error("the quantity {0:?} is too large; it must be under 16Ei")]
    TooLarge(String),
    /// The text has this many bytes, which is over the limit of 256.
    #[error("a quantity of {0} bytes is too long; the limit is {MAX_TEXT_BYTES}")]
    TooLong(usize),
}

impl FromStr for Quantity {
    type Err = ParseQuantityError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        if text.len() > MAX_TEXT_BYTES {
            return Err(ParseQuantityError::TooLong(text.len()));
        }
        let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
        let (whole, rest) = split_digits(unsigned);
        let (fraction, suffix) = rest.strip_prefix('.').map_or(("", rest), split_digits);
        let scale = Scale::from_suffix(suffix)
            .filter(|_| !(whole.is_empty() && fraction.is_empty()))
            .ok_or_else(|| ParseQuantityError::Malformed(text.to_owned()))?;
        let sign = if text.starts_with('-') { -1 } else { 1 };
        scale
            .nanos(whole, fraction)
            .and_then(|nanos| Self::in_range(sign * nanos, scale.format))
            .ok_or_else(|| ParseQuantityError::TooLarge(text.to_owned()))
    }
}

fn split_digits(text: &str) -> (&str, &str) {
    text.split_at(text.bytes().take_while(u8::is_ascii_digit).count())
}

/// What a suffix multiplies by: 10 to the `tens`, times 1024 to the `kibis`.
struct Scale {
    format: Format,
    tens: i64,
    kibis: i64,
}

impl Scale {
    fn from_suffix(suffix: &str) -> Option<Self> {
        let place_in = |table: &[&str]| {
            (0..)
                .zip(table)
                .find_map(|(place, known)| (*known == suffix).then_some(place))
        };
        let (format, tens, kibis) = if let Some(place) = place_in(&DECIMAL_SUFFIXES) {
            (Format::Decimal, 3 * place - 9, 0)
        } else if let Some(place) = place_in(&BINARY_SUFFIXES) {
            (Format::Binary, 0, place)
        } else {
            (
                Format::Exponent,
                suffix.strip_prefix(['e', 'E'])?.parse().ok()?,
                0,
            )
        };
        Some(Self {
            format,
            tens,
            kibis,
        })
    }

    /// The scaled number in billionths, rounded up. It works on decimal digits, since no digit of
    /// a long fraction may be dropped before a binary suffix has multiplied it.
    fn nanos(&self, whole: &str, fraction: &str) -> Option<i128> {
        // Least significant first.
        let mut digits: Vec<u32> = whole
            .chars()
            .chain(fraction.chars())
            .rev()
            .filter_map(|digit| digit.to_digit(10))
            .collect();
        for _ in 0..self.kibis {
            multiply(&mut digits, 1024);
        }
        let shift = i128::from(self.tens) + 9 - i128::try_from(fraction.len()).ok()?;
        let below_a_nano = usize::try_from((-shift).max(0)).unwrap_or(usize::MAX);
        let (dropped, kept) = digits.split_at(below_a_nano.min(digits.len()));
        let mut nanos = kept.iter().rev().try_fold(0_i128, |sum, &digit| {
            sum.checked_mul(10)?.checked_add(digit.into())
        })?;
        if shift > 0 && nanos != 0 {
            nanos = nanos.checked_mul(10_i128.checked_pow(shift.try_into().ok()?)?)?;
        }
        nanos.checked_add(dropped.iter().any(|&digit| digit != 0).into())
    }
}

fn multiply(digits: &mut Vec<u32>, factor: u32) {
    let mut carry = 0;
    for digit in digits.iter_mut() {
        carry += *digit * factor;
        *digit = carry % 10;
        carry /= 10;
    }
    while carry > 0 {
        digits.push(carry % 10);
        carry /= 10;
    }
}

/// The canonical form: no fraction, and the largest suffix that loses nothing.
impl fmt::Display for Quantity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let nanos = self.nanos.unsigned_abs();
        if nanos == 0 {
            return f.pad("0");
        }
        let sign = if self.nanos < 0 { "-" } else { "" };
        let units = nanos / NANOS_PER_UNIT;
        if self.format == Format::Binary && units >= 1024 && nanos.is_multiple_of(NANOS_PER_UNIT) {
            let (number, place) = factor_out(units, 1024);
            return f.pad(&format!(
                "{sign}{number}{}",
                BINARY_SUFFIXES[usize::from(place)]
            ));
        }
        let (number, place) = factor_out(nanos, 1000);
        let exponent = 3 * i32::from(place) - 9;
        if self.format == Format::Exponent && exponent != 0 {
            return f.pad(&format!("{sign}{number}e{exponent}"));
        }
        f.pad(&format!(
            "{sign}{number}{}",
            DECIMAL_SUFFIXES[usize::from(place)]
        ))
    }
}

impl fmt::Debug for Quantity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// Divides a positive number by `base` as often as it goes, and says how often. The range of a
/// quantity keeps that count inside the suffix tables.
fn factor_out(mut number: u128, base: u128) -> (u128, u8) {
    let mut times = 0;
    while number.is_multiple_of(base) {
        number /= base;
        times += 1;
    }
    (number, times)
}
