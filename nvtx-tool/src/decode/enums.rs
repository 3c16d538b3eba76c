//! A registered enum, and the name that it has for a value.

use std::fmt;

#[derive(Debug)]
pub(crate) struct Enum {
    pub(crate) size: usize,
    pub(super) is_bool: bool,
    /// Sorted by value.
    pub(super) variants: &'static [Variant],
    /// In the client's order.
    pub(super) flags: &'static [Variant],
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Variant {
    pub(super) name: &'static str,
    pub(super) value: u64,
}

/// A value that is made of an enum's flags.
#[derive(Clone, Copy, Debug)]
pub struct Flags(&'static Enum, u64);

impl Flags {
    fn set(self) -> impl Iterator<Item = &'static Variant> {
        self.0
            .flags
            .iter()
            .filter(move |flag| self.1 & flag.value == flag.value)
    }
}

impl fmt::Display for Flags {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut names = self.set().map(|flag| flag.name);
        f.write_str(names.next().unwrap_or(""))?;
        names.try_for_each(|name| write!(f, "|{name}"))
    }
}

impl Enum {
    pub(super) fn name_of(&self, value: u64) -> Option<&'static str> {
        let first = self
            .variants
            .partition_point(|variant| variant.value < value);
        let variant = self.variants.get(first)?;
        (variant.value == value).then_some(variant.name)
    }

    /// `None` unless the value is made of flags alone.
    pub(super) fn flags_in(&'static self, value: u64) -> Option<Flags> {
        let flags = Flags(self, value);
        let all = flags.set().fold(0, |all, flag| all | flag.value);
        (value != 0 && all == value).then_some(flags)
    }
}
