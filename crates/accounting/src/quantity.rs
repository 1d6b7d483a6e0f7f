//! An amount of a Kubernetes resource, and its arithmetic.

mod convert;
#[cfg(test)]
mod tests;
mod text;

use std::cmp::Ordering;
use std::hash::{Hash, Hasher};

pub use text::ParseQuantityError;

const NANOS_PER_UNIT: u128 = 1_000_000_000;
const NANOS_PER_MILLI: u128 = 1_000_000;
const MAX_NANOS: u128 = u64::MAX as u128 * NANOS_PER_UNIT;

/// An exact amount such as `500m`, `1.5Gi` or `12e6`.
///
/// It holds whole billionths, up to 2⁶⁴ − 1 units on either side of zero. Finer input is rounded
/// away from zero, as Kubernetes does. Larger input is an error, never capped.
///
/// Quantities compare by value. Each remembers the kind of suffix that it was written with, and
/// prints in Kubernetes' canonical form for that kind.
///
/// ```
/// use numaloom_accounting::Quantity;
///
/// let memory: Quantity = "1.5Gi".parse()?;
/// assert_eq!(memory.to_string(), "1536Mi");
/// assert_eq!(memory, Quantity::from_units(1_610_612_736));
/// # Ok::<(), numaloom_accounting::ParseQuantityError>(())
/// ```
#[derive(Clone, Copy, Default)]
pub struct Quantity {
    nanos: i128,
    format: Format,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Format {
    #[default]
    Decimal,
    Binary,
    Exponent,
}

impl Quantity {
    /// Nothing.
    pub const ZERO: Self = Self::from_units(0);

    /// Whole units, printed with decimal suffixes: 2000 is `2k`.
    pub const fn from_units(units: u64) -> Self {
        Self::scaled(units, NANOS_PER_UNIT, Format::Decimal)
    }

    /// Thousandths of a unit: 1500 is `1500m`.
    pub const fn from_millis(millis: u64) -> Self {
        Self::scaled(millis, NANOS_PER_MILLI, Format::Decimal)
    }

    /// Whole units, printed with binary suffixes: 2048 is `2Ki`.
    pub const fn from_bytes(bytes: u64) -> Self {
        Self::scaled(bytes, NANOS_PER_UNIT, Format::Binary)
    }

    /// Whole units, rounded up. `None` when negative.
    pub fn to_units(self) -> Option<u64> {
        self.count_of(NANOS_PER_UNIT)
    }

    /// Thousandths of a unit, rounded up. `None` when negative or too large.
    pub fn to_millis(self) -> Option<u64> {
        self.count_of(NANOS_PER_MILLI)
    }

    /// The sum, or `None` on overflow. It prints like `self`, unless `self` is zero.
    pub fn checked_add(self, other: Self) -> Option<Self> {
        Self::in_range(self.nanos + other.nanos, self.format_with(other))
    }

    /// The difference, which may be negative, or `None` on overflow.
    pub fn checked_sub(self, other: Self) -> Option<Self> {
        Self::in_range(self.nanos - other.nanos, self.format_with(other))
    }

    /// `count` times as much, or `None` on overflow.
    pub fn checked_mul(self, count: u64) -> Option<Self> {
        Self::in_range(self.nanos.checked_mul(count.into())?, self.format)
    }

    /// The product, rounded away from zero, or `None` on overflow. It prints like `self`.
    pub(crate) fn checked_scale(self, factor: Self) -> Option<Self> {
        // Split, because the product of two counts of billionths need not fit 128 bits.
        let (nanos, by) = (self.nanos.unsigned_abs(), factor.nanos.unsigned_abs());
        let whole = nanos.checked_mul(by / NANOS_PER_UNIT)?;
        let fraction = (nanos * (by % NANOS_PER_UNIT)).div_ceil(NANOS_PER_UNIT);
        let product = i128::try_from(whole.checked_add(fraction)?).ok()?;
        let sign = self.nanos.signum() * factor.nanos.signum();
        Self::in_range(sign * product, self.format)
    }

    const fn scaled(count: u64, nanos_each: u128, format: Format) -> Self {
        let nanos = (count as u128 * nanos_each).cast_signed();
        Self { nanos, format }
    }

    fn in_range(nanos: i128, format: Format) -> Option<Self> {
        (nanos.unsigned_abs() <= MAX_NANOS).then_some(Self { nanos, format })
    }

    fn count_of(self, nanos_each: u128) -> Option<u64> {
        let nanos = u128::try_from(self.nanos).ok()?;
        nanos.div_ceil(nanos_each).try_into().ok()
    }

    /// A sum that starts from zero takes the look of what is added to it.
    fn format_with(self, other: Self) -> Format {
        if self.nanos == 0 {
            other.format
        } else {
            self.format
        }
    }
}

impl PartialEq for Quantity {
    fn eq(&self, other: &Self) -> bool {
        self.nanos == other.nanos
    }
}

impl Eq for Quantity {}

impl PartialOrd for Quantity {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Ord for Quantity {
    fn cmp(&self, other: &Self) -> Ordering {
        self.nanos.cmp(&other.nanos)
    }
}

impl Hash for Quantity {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.nanos.hash(state);
    }
}
