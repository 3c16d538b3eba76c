//! What an entry or a payload can hold: a predefined type, or one that the client registered.

use super::enums::Enum;
use super::float::Format;
use super::semantics::Semantics;
use crate::decode::counter::Counter;
use crate::registry::{DomainId, Table};
use nvtx_sys::__private::C_TYPES;
use nvtx_sys::*;
use std::ffi::c_char;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

/// Schemas and enums.
pub(super) static TYPES: Table<Type> = Table::new();

#[derive(Clone, Copy)]
pub(crate) enum Type {
    Int {
        size: usize,
        align: usize,
        signed: bool,
    },
    Float {
        size: usize,
        align: usize,
        format: Format,
    },
    Text {
        unit: usize,
    },
    RegisteredString,
    Enum(&'static Enum),
    /// A struct or a union.
    Schema(&'static Schema),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Layout {
    Static,
    Dynamic,
    Union,
    UnionWithInternalSelector,
}

pub(crate) struct Schema {
    pub(super) layout: Layout,
    /// What sort of event it describes: one of `NVTX_PAYLOAD_SCHEMA_FLAG_*` from `COUNTER_GROUP`
    /// on, or 0.
    pub(crate) event_kind: u64,
    /// For a counter group, what it is as a counter.
    pub(crate) counter: Option<Counter>,
    pub(super) entries: &'static [Entry],
    /// How many of the entries give the length of another, or select its member.
    pub(super) sources: usize,
    /// Whether any entry, however deep, sets an attribute of the event.
    pub(super) has_roles: bool,
    /// Whether the type of each entry, however deep, was known when it was registered.
    pub(super) is_complete: bool,
    /// See `flat`.
    pub(super) is_flat: bool,
    /// `None` if it varies, or is not known.
    pub(super) size: Option<usize>,
    pub(super) pack: usize,
    pub(super) align: usize,
    /// How many levels of schemas it has inside it.
    pub(super) nesting: usize,
}

/// One member of a schema.
pub struct Entry {
    pub(super) name: &'static str,
    pub(super) code: u64,
    /// `None` if the code was not known when the schema was registered.
    pub(super) kind: Option<Type>,
    pub(super) flags: u64,
    /// A length, or the index of what gives the length or selects the member.
    pub(super) detail: usize,
    pub(super) storage: Storage,
    /// `None` if it follows from the entries before it.
    pub(super) offset: Option<usize>,
    pub(super) semantics: Semantics,
    /// If a later entry depends on this one's value, its place among those.
    pub(super) source_slot: Option<usize>,
}

/// Where an entry's value is. In each case but the first, the entry itself has the size of a
/// pointer.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Storage {
    Embedded,
    Pointer,
    OffsetFromBase,
    OffsetFromHere,
}

/// The size and alignment of the clients' `long double`, if one has said that it is not ours.
static LONG_DOUBLE: AtomicU32 = AtomicU32::new(0);

/// On Windows, compilers disagree on this one type.
pub(crate) fn note_long_double(info: nvtxPayloadEntryTypeInfo_t) {
    let is_ours =
        (info.size.into(), info.align.into()) == c_type(NVTX_PAYLOAD_ENTRY_TYPE_LONGDOUBLE);
    if !is_ours && [8, 12, 16].contains(&info.size) && info.align.is_power_of_two() {
        LONG_DOUBLE.store(u32::from(info.size) << 16 | u32::from(info.align), Relaxed);
    }
}

/// The size and alignment of a type that C has.
fn c_type(code: u64) -> (usize, usize) {
    let info = C_TYPES[code as usize];
    (info.size.into(), info.align.into())
}

impl Type {
    #[inline(always)]
    pub(crate) fn of(domain: DomainId, code: u64) -> Option<Self> {
        recent::get(domain, code)
            .map(Self::Schema)
            .or_else(|| Self::look_up(domain, code))
    }

    #[inline(never)]
    fn look_up(domain: DomainId, code: u64) -> Option<Self> {
        let int = |(size, align), signed| Self::Int {
            size,
            align,
            signed,
        };
        let float = |(size, align), format| Self::Float {
            size,
            align,
            format,
        };
        Some(match code {
            NVTX_PAYLOAD_ENTRY_TYPE_CHAR => int((1, 1), c_char::MIN != 0),
            // Signed and unsigned alternate.
            NVTX_PAYLOAD_ENTRY_TYPE_UCHAR..=NVTX_PAYLOAD_ENTRY_TYPE_UINT64 => {
                int(c_type(code), code % 2 == 1)
            }
            NVTX_PAYLOAD_ENTRY_TYPE_SIZE..=NVTX_PAYLOAD_ENTRY_TYPE_CHAR32 => {
                int(c_type(code), false)
            }
            NVTX_PAYLOAD_ENTRY_TYPE_BYTE => int((1, 1), false),
            NVTX_PAYLOAD_ENTRY_TYPE_INT128 => int((16, 16), true),
            NVTX_PAYLOAD_ENTRY_TYPE_UINT128 => int((16, 16), false),
            NVTX_PAYLOAD_ENTRY_TYPE_CATEGORY
            | NVTX_PAYLOAD_ENTRY_TYPE_COLOR_ARGB
            | NVTX_PAYLOAD_ENTRY_TYPE_PID_UINT32
            | NVTX_PAYLOAD_ENTRY_TYPE_TID_UINT32 => {
                int(c_type(NVTX_PAYLOAD_ENTRY_TYPE_UINT32), false)
            }
            NVTX_PAYLOAD_ENTRY_TYPE_RANGE_ID
            | NVTX_PAYLOAD_ENTRY_TYPE_SCOPE_ID
            | NVTX_PAYLOAD_ENTRY_TYPE_PID_UINT64
            | NVTX_PAYLOAD_ENTRY_TYPE_TID_UINT64 => {
                int(c_type(NVTX_PAYLOAD_ENTRY_TYPE_UINT64), false)
            }
            NVTX_PAYLOAD_ENTRY_TYPE_FLOAT
            | NVTX_PAYLOAD_ENTRY_TYPE_FLOAT32
            | NVTX_PAYLOAD_ENTRY_TYPE_TF32 => float((4, 4), Format::Single),
            NVTX_PAYLOAD_ENTRY_TYPE_DOUBLE | NVTX_PAYLOAD_ENTRY_TYPE_FLOAT64 => {
                float(c_type(NVTX_PAYLOAD_ENTRY_TYPE_DOUBLE), Format::Double)
            }
            NVTX_PAYLOAD_ENTRY_TYPE_LONGDOUBLE => {
                let given = LONG_DOUBLE.load(Relaxed) as usize;
                let (size, align) = if given == 0 {
                    c_type(code)
                } else {
                    (given >> 16, given & 0xFFFF)
                };
                float((size, align), Format::of_long_double(size))
            }
            NVTX_PAYLOAD_ENTRY_TYPE_FLOAT16 => float((2, 2), Format::Half),
            NVTX_PAYLOAD_ENTRY_TYPE_BF16 => float((2, 2), Format::Brain),
            NVTX_PAYLOAD_ENTRY_TYPE_FLOAT128 => float((16, 16), Format::Quadruple),
            NVTX_PAYLOAD_ENTRY_TYPE_CSTRING | NVTX_PAYLOAD_ENTRY_TYPE_CSTRING_UTF8 => {
                Self::Text { unit: 1 }
            }
            NVTX_PAYLOAD_ENTRY_TYPE_CSTRING_UTF16 => Self::Text { unit: 2 },
            NVTX_PAYLOAD_ENTRY_TYPE_CSTRING_UTF32 => Self::Text { unit: 4 },
            NVTX_PAYLOAD_ENTRY_TYPE_NVTX_REGISTERED_STRING_HANDLE => Self::RegisteredString,
            _ => {
                let entry = TYPES.entry(domain, code)?;
                recent::put(entry);
                entry.2
            }
        })
    }

    pub(super) fn align(self) -> usize {
        match self {
            Self::Int { align, .. } | Self::Float { align, .. } => align,
            Self::Text { unit } => unit,
            Self::RegisteredString => align_of::<usize>(),
            Self::Enum(variants) => variants.size.min(c_type(NVTX_PAYLOAD_ENTRY_TYPE_UINT64).1),
            Self::Schema(schema) => schema.align,
        }
    }

    /// The size of a value, if all have the same. It is never 0.
    pub(crate) fn fixed_size(self) -> Option<usize> {
        match self {
            Self::Int { size, .. } | Self::Float { size, .. } => Some(size),
            Self::Text { .. } => None,
            Self::RegisteredString => Some(size_of::<usize>()),
            Self::Enum(variants) => Some(variants.size),
            Self::Schema(schema) => schema.size,
        }
    }

    #[inline(always)]
    pub(crate) fn schema(self) -> Option<&'static Schema> {
        if let Self::Schema(schema) = self {
            Some(schema)
        } else {
            None
        }
    }

    /// The largest value of an integer, by which a counter is normalized.
    pub(crate) fn largest(self) -> Option<f64> {
        let Self::Int { size, signed, .. } = self else {
            return None;
        };
        Some((u128::MAX >> (128 - 8 * size + usize::from(signed))) as f64)
    }
}

impl Entry {
    /// One of `NVTX_PAYLOAD_ENTRY_FLAG_ARRAY_*`, or 0.
    pub(super) fn array_form(&self) -> u64 {
        self.flags & NVTX_PAYLOAD_ENTRY_FLAG_IS_ARRAY
    }

    /// How many elements or units it has, if the schema says that.
    pub(super) fn fixed_len(&self, kind: Type) -> Option<usize> {
        let is_sized_text =
            self.array_form() == 0 && matches!(kind, Type::Text { .. }) && self.detail > 0;
        (is_sized_text || self.array_form() == NVTX_PAYLOAD_ENTRY_FLAG_ARRAY_FIXED_SIZE)
            .then_some(self.detail)
    }

    /// The bytes that it takes in its struct, if they are always as many.
    pub(super) fn fixed_size(&self, kind: Option<Type>) -> Option<usize> {
        if self.storage != Storage::Embedded {
            return Some(size_of::<usize>());
        }
        match (kind?, self.fixed_len(kind?)) {
            (Type::Text { unit }, len) => len?.checked_mul(unit),
            (kind, Some(len)) => len.checked_mul(kind.fixed_size()?),
            (kind, None) if self.array_form() == 0 => kind.fixed_size(),
            (_, None) => None,
        }
    }

    pub(super) fn align(&self, kind: Option<Type>) -> Option<usize> {
        if self.storage == Storage::Embedded {
            kind.map(Type::align)
        } else {
            Some(align_of::<usize>())
        }
    }

    /// Where it lies if the entry before it ends at `cursor`.
    pub(super) fn place(
        &self,
        kind: Option<Type>,
        cursor: Option<usize>,
        pack: usize,
    ) -> Option<usize> {
        /// What a member of an unknown type is taken to be aligned to, at most.
        const WIDEST: usize = 8;
        self.offset.or_else(|| {
            let place = cursor?.checked_next_multiple_of(self.align(kind)?.min(pack))?;
            let is_in_doubt = self.storage == Storage::Embedded
                && kind
                    .and_then(Type::schema)
                    .is_some_and(|inner| !inner.is_complete);
            Some(place).filter(|place| !is_in_doubt || place.is_multiple_of(WIDEST.min(pack)))
        })
    }
}

/// A cache of schemas, by the low bits of their ids, in front of the table of all types.
mod recent {
    use super::{DomainId, Schema, Type};
    use std::sync::atomic::{AtomicPtr, Ordering::*};

    type Registered = (DomainId, u64, Type);

    static PLACES: [AtomicPtr<Registered>; 1024] =
        [const { AtomicPtr::new(std::ptr::null_mut()) }; 1024];

    #[inline(always)]
    pub(super) fn get(domain: DomainId, id: u64) -> Option<&'static Schema> {
        // SAFETY: it is null, or `put` made it of a reference that lasts.
        match unsafe { PLACES[id as usize % PLACES.len()].load(Acquire).as_ref() }? {
            &(its_domain, its_id, Type::Schema(fields)) if (its_domain, its_id) == (domain, id) => {
                Some(fields)
            }
            _ => None,
        }
    }

    pub(super) fn put(entry: &'static Registered) {
        if matches!(entry.2, Type::Schema(_)) {
            PLACES[entry.1 as usize % PLACES.len()]
                .store(std::ptr::from_ref(entry).cast_mut(), Release);
        }
    }
}
