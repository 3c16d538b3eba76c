//! Copies the enums that a client registers.

use super::enums::{Enum, Variant};
use super::types::{TYPES, Type};
use super::{array, read};
use crate::registry::DomainId;
use crate::text;
use crate::{Fault, Unsupported};
use nvtx_support::arena;
use nvtx_sys::*;

const MAX_VARIANTS: usize = 1 << 20;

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
