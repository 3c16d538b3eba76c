//! *Flat* payloads are ordinary numbers with no gap between them, or one string. Rust sends the
//! fields of spans and of most structs so, and a receiver can keep their bytes as they are.

use super::float::Format;
use super::types::{Entry, Layout, Type};
use nvtx_sys::NVTX_PAYLOAD_ENTRY_FLAG_ARRAY_ZERO_TERMINATED;

const MAX_FIELDS: usize = 32;
const MAX_NAME_LEN: usize = 128;

/// The type of a field in a flat payload. A number has its size, and is little-endian.
#[derive(Clone, Copy, PartialEq)]
#[allow(missing_docs)]
pub enum Flat {
    Signed(usize),
    Unsigned(usize),
    Float(usize),
    Bool,
    Text,
}

impl Flat {
    pub(super) fn of(entry: &Entry) -> Option<Self> {
        if entry.semantics.correlation != 0
            || entry.semantics.measure.is_some()
            || entry.name.len() > MAX_NAME_LEN
        {
            return None;
        }
        match (entry.kind?, entry.flags) {
            (
                Type::Int {
                    size: size @ ..=8,
                    signed: true,
                    ..
                },
                0,
            ) => Some(Self::Signed(size)),
            (
                Type::Int {
                    size: size @ ..=8, ..
                },
                0,
            ) => Some(Self::Unsigned(size)),
            (
                Type::Float {
                    size,
                    format: Format::Single | Format::Double,
                    ..
                },
                0,
            ) => Some(Self::Float(size)),
            (Type::Enum(variants), 0) if variants.size == 1 && variants.is_bool => Some(Self::Bool),
            (Type::Text { unit: 1 }, NVTX_PAYLOAD_ENTRY_FLAG_ARRAY_ZERO_TERMINATED) => {
                Some(Self::Text)
            }
            _ => None,
        }
    }
}

/// Whether a schema that has no roles is flat.
pub(super) fn is_flat(entries: &[Entry], layout: Layout, size: Option<usize>) -> bool {
    if let ([only], Layout::Dynamic) = (entries, layout) {
        return Flat::of(only) == Some(Flat::Text) && only.offset == Some(0);
    }
    let mut end = 0;
    for entry in entries {
        if Flat::of(entry).is_none_or(|flat| flat == Flat::Text) || entry.offset != Some(end) {
            return false;
        }
        end += entry.kind.and_then(Type::fixed_size).unwrap_or(0);
    }
    cfg!(target_endian = "little")
        && layout == Layout::Static
        && size == Some(end)
        && entries.len() <= MAX_FIELDS
}
