//! The policies of the kubelet's resource managers.

use std::fmt;

/// An enum whose values have names in the kubelet's config.
pub(crate) trait Named: Copy + 'static {
    const NAMES: &[(&str, Self)];

    /// The value whose name `matches` accepts, or a message about `text`.
    fn find(text: &str, matches: impl Fn(&str, &str) -> bool) -> Result<Self, String> {
        let found = Self::NAMES.iter().find(|(name, _)| matches(name, text));
        found.map(|(_, value)| *value).ok_or_else(|| {
            let names: Vec<_> = Self::NAMES.iter().map(|(name, _)| *name).collect();
            format!("{text:?} is not one of {}", names.join(", "))
        })
    }
}

macro_rules! named_enum {
    ($(#[$doc:meta])* $name:ident { $default:ident = $default_text:literal, $($variant:ident = $text:literal),+ }) => {
        $(#[$doc])*
        ///
        /// It prints as the kubelet spells it.
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum $name {
            #[doc = concat!("`", $default_text, "`, the default.")]
            #[default]
            $default,
            $(#[doc = concat!("`", $text, "`.")] $variant),+
        }

        impl Named for $name {
            const NAMES: &[(&str, Self)] = &[($default_text, Self::$default), $(($text, Self::$variant)),+];
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(match self {
                    Self::$default => $default_text,
                    $(Self::$variant => $text),+
                })
            }
        }
    };
}

named_enum! {
    /// Whether the kubelet pins containers to CPUs.
    CpuManagerPolicy { None = "none", Static = "static" }
}

named_enum! {
    /// Whether the kubelet pins containers to memory nodes.
    MemoryManagerPolicy { None = "None", Static = "Static" }
}

named_enum! {
    /// How strictly the kubelet aligns what its own managers hand out.
    TopologyManagerPolicy {
        None = "none",
        BestEffort = "best-effort",
        Restricted = "restricted",
        SingleNumaNode = "single-numa-node"
    }
}

named_enum! {
    /// What the topology manager aligns as one.
    TopologyManagerScope { Container = "container", Pod = "pod" }
}
