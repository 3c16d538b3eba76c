//! Reads one number, enum or handle from its bytes.

use super::types::Type;
use super::visitor::Item;

/// A value that is no struct, from exactly its bytes.
#[inline(always)]
pub(super) fn plain(kind: Type, bytes: &[u8]) -> Item<'_> {
    match kind {
        Type::Int {
            size, signed: true, ..
        } => {
            let unused = 128 - 8 * size;
            Item::Int((unsigned(bytes) << unused) as i128 >> unused)
        }
        Type::Int { .. } => unsigned(bytes)
            .try_into()
            .map_or(Item::Huge(unsigned(bytes)), Item::Int),
        Type::Float { format, .. } => Item::Float(format.read(unsigned(bytes))),
        Type::RegisteredString => Item::Registered(unsigned(bytes) as usize),
        Type::Enum(variants) => variants.item(unsigned(bytes) as u64),
        _ => Item::Bytes(bytes),
    }
}

/// At most 16 bytes in the machine's order.
#[inline]
pub(super) fn unsigned(bytes: &[u8]) -> u128 {
    if let Ok(word) = bytes.try_into() {
        return u64::from_ne_bytes(word).into();
    }
    let add = |number: u128, &byte: &u8| number << 8 | u128::from(byte);
    if cfg!(target_endian = "little") {
        bytes.iter().rfold(0, add)
    } else {
        bytes.iter().fold(0, add)
    }
}
