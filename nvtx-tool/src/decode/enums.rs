//! Copies the enums that a client registers, and finds a value's name.

use super::types::{TYPES, Type};
use super::visitor::Item;
use super::{array, read};
use crate::registry::DomainId;
use crate::text::{self, Text};
use crate::{Fault, Unsupported};
use nvtx_sys::__private::arena;
use nvtx_sys::*;
use std::fmt;

const MAX_VARIANTS: usize = 1 << 20;

#[derive(Debug)]
pub(crate) struct Enum {
    pub(crate) size: usize,
    is_bool: bool,
    /// Sorted by value.
    variants: &'static [Variant],
    /// In the client's order.
    flags: &'static [Variant],
}

#[derive(Clone, Copy, Debug)]
struct Variant {
    name: &'static str,
    value: u64,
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
    pub(crate) fn item(&'static self, value: u64) -> Item<'static> {
        let first = self
            .variants
            .partition_point(|variant| variant.value < value);
        let is_made_of_flags = || {
            Flags(self, value)
                .set()
                .fold(0, |all, flag| all | flag.value)
                == value
        };
        match self
            .variants
            .get(first)
            .filter(|variant| variant.value == value)
        {
            _ if self.is_bool => Item::Bool(value != 0),
            Some(exact) => Item::Text(Text::narrow(exact.name.as_bytes())),
            None if value != 0 && is_made_of_flags() => Item::Flags(Flags(self, value)),
            None => Item::Int(value.into()),
        }
    }
}

/// Gives the enum's id. If it cannot be used, the reason is counted.
pub(crate) unsafe fn register(domain: DomainId, from: *const nvtxPayloadEnumAttr_t) -> Option<u64> {
    // SAFETY: the module's contract; a member is used only if the mask says that it is set.
    let attributes = unsafe { read(from) }?;
    let (has, size) = (
        |bits| attributes.fieldMask & bits == bits,
        attributes.sizeOfEnum,
    );
    let needed = NVTX_PAYLOAD_ENUM_ATTR_FIELD_ENTRIES
        | NVTX_PAYLOAD_ENUM_ATTR_FIELD_NUM_ENTRIES
        | NVTX_PAYLOAD_ENUM_ATTR_FIELD_SIZE;
    if !has(needed) || size == 0 {
        Fault::BadPayload.report();
        return None;
    }
    if ![1, 2, 4, 8].contains(&size) || attributes.numEntries > MAX_VARIANTS {
        if attributes.numEntries > MAX_VARIANTS {
            Unsupported::SchemaSize
        } else {
            Unsupported::EnumSize
        }
        .report();
        return None;
    }
    // SAFETY: the module's contract.
    let (given, name_of) = (
        unsafe { array(attributes.entries, attributes.numEntries) },
        |name| unsafe { text::optional(name) },
    );
    // A negative C enumerator is registered with all 64 bits.
    let value_of = |entry: &nvtxPayloadEnum_t| entry.value & u64::MAX >> (64 - 8 * size);
    let variant = |entry: &nvtxPayloadEnum_t| Variant {
        name: name_of(entry.name).unwrap_or(""),
        value: value_of(entry),
    };

    // Of two variants with one value, the first is shown.
    let order = arena::keep_slice(given.len(), Some)?;
    order.sort_unstable_by_key(|&index| (value_of(&given[index]), index));
    let variants = arena::keep_slice(given.len(), |place| Some(variant(&given[order[place]])))?;
    let mut flags = given
        .iter()
        .filter(|entry| entry.isFlag != 0 && value_of(entry) != 0);
    let flags = arena::keep_slice(flags.clone().count(), |_| flags.next().map(variant))?;

    let is_bool =
        has(NVTX_PAYLOAD_ENUM_ATTR_FIELD_NAME) && name_of(attributes.name) == Some("bool");
    let id = if has(NVTX_PAYLOAD_ENUM_ATTR_FIELD_SCHEMA_ID) {
        attributes.schemaId
    } else {
        0
    };
    TYPES.add(
        domain,
        id,
        Type::Enum(arena::keep(Enum {
            size,
            is_bool,
            variants,
            flags,
        })?),
    )
}
