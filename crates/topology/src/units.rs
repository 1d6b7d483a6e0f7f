//! Ids and units, as types that cannot be mixed up.

use std::fmt;
use std::iter::Sum;
use std::ops::{Add, AddAssign};
use std::str::FromStr;

use serde::{Deserialize, Serialize};

macro_rules! id {
    ($(#[$doc:meta] $name:ident),+ $(,)?) => {$(
        #[$doc]
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        #[serde(transparent)]
        pub struct $name(pub u32);

        impl From<u32> for $name {
            fn from(id: u32) -> Self {
                Self(id)
            }
        }

        impl From<$name> for u32 {
            fn from(id: $name) -> Self {
                id.0
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.0.fmt(f)
            }
        }
    )+};
}

id! {
    /// The kernel's id of a hardware thread.
    CpuId,
    /// The kernel's id of a NUMA node.
    NumaId,
    /// A physical core, unique across the machine.
    CoreId,
    /// A socket, unique across the machine.
    PackageId,
    /// A last-level cache, unique across the machine.
    CacheId,
}

/// An amount of memory. Sums saturate.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
#[serde(transparent)]
pub struct Bytes(pub u64);

impl Bytes {
    /// No memory.
    pub const ZERO: Self = Self(0);

    /// `count` KiB.
    pub const fn kib(count: u64) -> Self {
        Self(count.saturating_mul(1 << 10))
    }

    /// `count` MiB.
    pub const fn mib(count: u64) -> Self {
        Self(count.saturating_mul(1 << 20))
    }

    /// `count` GiB.
    pub const fn gib(count: u64) -> Self {
        Self(count.saturating_mul(1 << 30))
    }

    /// What is left after `other` is taken, or zero.
    pub const fn saturating_sub(self, other: Self) -> Self {
        Self(self.0.saturating_sub(other.0))
    }
}

impl Add for Bytes {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self(self.0.saturating_add(other.0))
    }
}

impl AddAssign for Bytes {
    fn add_assign(&mut self, other: Self) {
        *self = *self + other;
    }
}

impl Sum for Bytes {
    fn sum<I: Iterator<Item = Self>>(amounts: I) -> Self {
        amounts.fold(Self::ZERO, Add::add)
    }
}

/// For people: `2 MiB`, `79.6 GiB`. It is cut to one decimal, never rounded up.
impl fmt::Display for Bytes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let units = [
            (50, "PiB"),
            (40, "TiB"),
            (30, "GiB"),
            (20, "MiB"),
            (10, "KiB"),
        ];
        let (shift, unit) = units
            .into_iter()
            .find(|(shift, _)| self.0 >> shift > 0)
            .unwrap_or((0, "B"));
        let tenths = (u128::from(self.0) * 10) >> shift;
        match tenths % 10 {
            0 => f.pad(&format!("{} {unit}", tenths / 10)),
            digit => f.pad(&format!("{}.{digit} {unit}", tenths / 10)),
        }
    }
}

/// A PCI function's address, written `0000:17:00.0`. It sorts in PCI order.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct PciAddress {
    /// The domain. Some hosts use more than 16 bits.
    pub domain: u32,
    /// The bus.
    pub bus: u8,
    /// The device on that bus.
    pub device: u8,
    /// The function of that device.
    pub function: u8,
}

impl fmt::Display for PciAddress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self {
            domain,
            bus,
            device,
            function,
        } = self;
        f.pad(&format!("{domain:04x}:{bus:02x}:{device:02x}.{function:x}"))
    }
}

/// Text that is not a PCI address.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0:?} is not a PCI address such as 0000:17:00.0")]
pub struct ParsePciAddressError(String);

impl FromStr for PciAddress {
    type Err = ParsePciAddressError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let hex = |digits: &str| {
            let plain = digits.bytes().all(|digit| digit.is_ascii_hexdigit());
            u32::from_str_radix(digits, 16).ok().filter(|_| plain)
        };
        let parse = || {
            let (domain, rest) = text.split_once(':')?;
            let (bus, rest) = rest.split_once(':')?;
            let (device, function) = rest.split_once('.')?;
            Some(Self {
                domain: hex(domain)?,
                bus: hex(bus)?.try_into().ok()?,
                device: hex(device).filter(|device| *device < 32)?.try_into().ok()?,
                function: hex(function)
                    .filter(|function| *function < 8)?
                    .try_into()
                    .ok()?,
            })
        };
        parse().ok_or_else(|| ParsePciAddressError(text.to_owned()))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::fixture::seeded;

    #[test]
    fn memory_is_never_shown_as_more_than_it_is() {
        for (bytes, shown) in [
            (Bytes::ZERO, "0 B"),
            (Bytes(1023), "1023 B"),
            (Bytes::mib(2), "2 MiB"),
            (Bytes::mib(81_559), "79.6 GiB"),
            (Bytes(Bytes::gib(80).0 - 1), "79.9 GiB"),
            (Bytes(u64::MAX), "16383.9 PiB"),
        ] {
            assert_eq!(bytes.to_string(), shown);
        }
    }

    #[test]
    fn amounts_saturate() {
        assert_eq!(Bytes::gib(u64::MAX), Bytes(u64::MAX));
        assert_eq!(
            [Bytes(u64::MAX), Bytes(1)].into_iter().sum::<Bytes>(),
            Bytes(u64::MAX)
        );
        assert_eq!(Bytes(1).saturating_sub(Bytes(2)), Bytes::ZERO);
    }

    #[test]
    fn addresses_are_read_as_tools_write_them() {
        let address = |text: &str| text.parse::<PciAddress>();
        assert_eq!(
            address("00000000:1B:00.0").unwrap().to_string(),
            "0000:1b:00.0"
        );
        assert!(address("ffff:00:00.0").unwrap() < address("10000:00:00.0").unwrap());
        for bad in [
            "",
            "17:00.0",
            "0000:100:00.0",
            "0000:00:20.0",
            "0000:00:00.8",
            "+0:00:00.0",
        ] {
            assert!(address(bad).is_err(), "{bad}");
        }
    }

    proptest! {
        #![proptest_config(seeded(256))]

        #[test]
        fn a_printed_address_parses_back(domain: u32, bus: u8, device in 0u8..32, function in 0u8..8) {
            let address = PciAddress { domain, bus, device, function };
            prop_assert_eq!(address.to_string().parse(), Ok(address));
        }
    }
}
