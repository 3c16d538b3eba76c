//! How decoded values are handed on, one at a time, so that decoding needs no memory.

use super::enums::{Enum, Flags};
use super::types::Entry;
use crate::text::Text;

/// One value, or the beginning or end of several.
#[derive(Clone, Copy, Debug)]
pub enum Item<'a> {
    /// An integer or an address.
    Int(i128),
    /// Above `i128::MAX`.
    Huge(u128),
    /// A floating-point number of any width.
    Float(f64),
    /// A variant of an enum called `bool`.
    Bool(bool),
    /// A string, or the name of an enum's variant.
    Text(Text<'a>),
    /// A string's handle, which has not been looked up.
    Registered(usize),
    /// It displays as the names of the flags.
    Flags(Flags),
    /// Bytes with no known meaning.
    Bytes(&'a [u8]),
    /// Items with no names follow, and then `End`.
    Array,
    /// Named items follow, and then `End`.
    Struct,
    /// The innermost array or struct has ended.
    End,
}

/// Takes the values of a payload.
pub trait Visitor<'a> {
    /// The name is empty if there is none.
    fn item(&mut self, name: &'static str, item: Item<'a>);

    /// The entry is a pointer that cannot be followed, so its value is not known.
    fn address(&mut self, name: &'static str, address: usize) {
        self.item(name, Item::Int(address as i128));
    }

    /// Whether the entry that comes next is of any use.
    fn enters(&mut self, _entry: &'static Entry, _is_in_array: bool) -> bool {
        true
    }

    /// The entry with this name could not be read, or not to its end.
    fn unreadable(&mut self, _name: &'static str) {}

    /// The next items have a unit or a scope of their own.
    fn describe(&mut self, _unit: Option<&'static str>, _scope: Option<&'static str>) {}

    /// The next items are values in this correlation domain, or with 0, in none.
    fn correlate(&mut self, _domain: u64) {}

    /// Whether the rest of the current array is of any use.
    fn wants_elements(&mut self) -> bool {
        true
    }
}

/// Wants nothing, for when only a size is needed.
pub(super) struct Skip;

impl Visitor<'_> for Skip {
    fn item(&mut self, _: &'static str, _: Item<'_>) {}

    fn enters(&mut self, _: &'static Entry, _: bool) -> bool {
        false
    }

    fn wants_elements(&mut self) -> bool {
        false
    }
}

/// Reads a number as an array's length or a union's selector, and several as an array's dimensions.
/// If any is negative, the result is -1.
pub(super) struct Length(pub(super) Option<isize>);

impl Length {
    pub(super) fn new() -> Self {
        Self(Some(1))
    }
}

impl Visitor<'_> for Length {
    fn item(&mut self, _: &'static str, item: Item<'_>) {
        self.0 = match (item, self.0) {
            (Item::Int(..0), Some(_)) | (Item::Int(_), Some(..0)) => Some(-1),
            (Item::Int(dimension), Some(product)) => {
                let dimension = isize::try_from(dimension).ok();
                dimension.and_then(|dimension| product.checked_mul(dimension))
            }
            (Item::Array | Item::Struct | Item::End, product) => product,
            _ => None,
        };
    }

    fn address(&mut self, _: &'static str, _: usize) {
        self.0 = None;
    }
}

impl Enum {
    pub(crate) fn item(&'static self, value: u64) -> Item<'static> {
        if self.is_bool {
            Item::Bool(value != 0)
        } else if let Some(name) = self.name_of(value) {
            Item::Text(Text::narrow(name.as_bytes()))
        } else if let Some(flags) = self.flags_in(value) {
            Item::Flags(flags)
        } else {
            Item::Int(value.into())
        }
    }
}
