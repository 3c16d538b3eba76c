//! Copies the schemas that a client registers.

use super::enums::Enum;
use super::semantics::Semantics;
use super::{array, read, text};
use crate::registry::{DomainId, TYPES};
use nvtx_sys::*;

/// Schemas refer only to earlier ones, but a chain of them could still overflow the stack.
const MAX_NESTING: usize = 16;

/// What an entry or payload holds.
#[derive(Clone, Copy)]
pub(crate) enum Type {
    Int { size: usize, align: usize, signed: bool },
    Float { size: usize, align: usize },
    Text { unit: usize },
    RegisteredString,
    Opaque { size: usize, align: usize },
    Enum(&'static Enum),
    Struct(&'static Struct),
}

pub(crate) struct Struct {
    pub(crate) entries: &'static [Entry],
    /// How many of the entries give the length of another.
    pub(crate) lengths: usize,
    /// Whether any entry sets an attribute of the event.
    pub(crate) has_roles: bool,
    pub(crate) is_dynamic: bool,
    /// Its one entry, if that is an ordinary number or string at its start. Rust sends each field of a span so.
    pub(crate) only: Option<&'static Entry>,
    /// 0 if it is to be worked out.
    pub(crate) size: usize,
    pub(crate) pack: usize,
    pub(crate) align: usize,
    nesting: usize,
}

pub(crate) struct Entry {
    pub(crate) name: &'static str,
    pub(crate) code: u64,
    pub(crate) kind: Type,
    pub(crate) flags: u64,
    pub(crate) detail: usize,
    pub(crate) offset: usize,
    pub(crate) semantics: Semantics,
    /// If a later entry takes its length from this one, its place among those that give lengths.
    pub(crate) length_slot: Option<usize>,
}

impl Type {
    #[inline(always)]
    pub(crate) fn of(domain: DomainId, code: u64) -> Option<Self> {
        recent::get(domain, code).map(Self::Struct).or_else(|| Self::look_up(domain, code))
    }

    #[inline(never)]
    fn look_up(domain: DomainId, code: u64) -> Option<Self> {
        let c_type = |code: u64| (usize::from(C_TYPES[code as usize].size), usize::from(C_TYPES[code as usize].align));
        let int = |like, signed| {
            let (size, align) = c_type(like);
            Self::Int { size, align, signed }
        };
        let float = |like| {
            let (size, align) = c_type(like);
            Self::Float { size, align }
        };
        Some(match code {
            // Signed and unsigned alternate.
            NVTX_PAYLOAD_ENTRY_TYPE_CHAR..=NVTX_PAYLOAD_ENTRY_TYPE_UINT64 => int(code, code % 2 == 1),
            NVTX_PAYLOAD_ENTRY_TYPE_SIZE..=NVTX_PAYLOAD_ENTRY_TYPE_CHAR32 => int(code, false),
            NVTX_PAYLOAD_ENTRY_TYPE_BYTE => int(NVTX_PAYLOAD_ENTRY_TYPE_UINT8, false),
            NVTX_PAYLOAD_ENTRY_TYPE_INT128 | NVTX_PAYLOAD_ENTRY_TYPE_UINT128 => {
                Self::Int { size: 16, align: 16, signed: code == NVTX_PAYLOAD_ENTRY_TYPE_INT128 }
            }
            NVTX_PAYLOAD_ENTRY_TYPE_CATEGORY
            | NVTX_PAYLOAD_ENTRY_TYPE_COLOR_ARGB
            | NVTX_PAYLOAD_ENTRY_TYPE_PID_UINT32
            | NVTX_PAYLOAD_ENTRY_TYPE_TID_UINT32 => int(NVTX_PAYLOAD_ENTRY_TYPE_UINT32, false),
            NVTX_PAYLOAD_ENTRY_TYPE_RANGE_ID
            | NVTX_PAYLOAD_ENTRY_TYPE_SCOPE_ID
            | NVTX_PAYLOAD_ENTRY_TYPE_PID_UINT64
            | NVTX_PAYLOAD_ENTRY_TYPE_TID_UINT64 => int(NVTX_PAYLOAD_ENTRY_TYPE_UINT64, false),
            NVTX_PAYLOAD_ENTRY_TYPE_FLOAT | NVTX_PAYLOAD_ENTRY_TYPE_FLOAT32 | NVTX_PAYLOAD_ENTRY_TYPE_TF32 => {
                float(NVTX_PAYLOAD_ENTRY_TYPE_FLOAT)
            }
            NVTX_PAYLOAD_ENTRY_TYPE_DOUBLE | NVTX_PAYLOAD_ENTRY_TYPE_FLOAT64 => float(NVTX_PAYLOAD_ENTRY_TYPE_DOUBLE),
            NVTX_PAYLOAD_ENTRY_TYPE_LONGDOUBLE => float(code),
            NVTX_PAYLOAD_ENTRY_TYPE_FLOAT16 | NVTX_PAYLOAD_ENTRY_TYPE_BF16 => Self::Opaque { size: 2, align: 2 },
            NVTX_PAYLOAD_ENTRY_TYPE_FLOAT128 => Self::Opaque { size: 16, align: 16 },
            NVTX_PAYLOAD_ENTRY_TYPE_CSTRING | NVTX_PAYLOAD_ENTRY_TYPE_CSTRING_UTF8 => Self::Text { unit: 1 },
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

    pub(crate) fn align(self) -> usize {
        match self {
            Self::Int { align, .. } | Self::Float { align, .. } | Self::Opaque { align, .. } => align,
            Self::Text { unit } => unit,
            Self::RegisteredString => align_of::<usize>(),
            Self::Enum(variants) => variants.size.min(align_of::<u64>()),
            Self::Struct(fields) => fields.align,
        }
    }

    /// The size of a value, if all have the same.
    pub(crate) fn fixed_size(self) -> Option<usize> {
        match self {
            Self::Int { size, .. } | Self::Float { size, .. } | Self::Opaque { size, .. } => Some(size),
            Self::Text { .. } => None,
            Self::RegisteredString => Some(size_of::<usize>()),
            Self::Enum(variants) => Some(variants.size),
            Self::Struct(fields) => Some(fields.size).filter(|&size| size > 0),
        }
    }
}

impl Entry {
    /// Whether the entry is an address, with the value elsewhere.
    pub(crate) fn is_pointer(&self, in_dynamic: bool) -> bool {
        let bare_text = matches!(self.kind, Type::Text { .. })
            && self.detail == 0
            && self.flags & NVTX_PAYLOAD_ENTRY_FLAG_IS_ARRAY == 0;
        self.flags & (NVTX_PAYLOAD_ENTRY_FLAG_POINTER | NVTX_PAYLOAD_ENTRY_FLAG_DEEP_COPY) != 0
            || (bare_text && !in_dynamic)
    }
}

/// Gives the schema's id, or `None` if it cannot be used.
pub(crate) unsafe fn register_schema(domain: DomainId, from: *const nvtxPayloadSchemaAttr_t) -> Option<u64> {
    // SAFETY: the module's contract; a member is used only if the mask says that it is set.
    let schema = unsafe { read(from) }?;
    let has = |bits| schema.fieldMask & bits == bits;
    let size = if has(NVTX_PAYLOAD_SCHEMA_ATTR_FIELD_STATIC_SIZE) { schema.payloadStaticSize } else { 0 };
    let pack = if has(NVTX_PAYLOAD_SCHEMA_ATTR_FIELD_ALIGNMENT) && schema.packAlign > 0 {
        schema.packAlign
    } else {
        usize::MAX
    };
    let id = if has(NVTX_PAYLOAD_SCHEMA_ATTR_FIELD_SCHEMA_ID) { schema.schemaId } else { 0 };
    let is_dynamic = schema.r#type == NVTX_PAYLOAD_SCHEMA_TYPE_DYNAMIC;
    if !has(NVTX_PAYLOAD_SCHEMA_ATTR_FIELD_TYPE
        | NVTX_PAYLOAD_SCHEMA_ATTR_FIELD_ENTRIES
        | NVTX_PAYLOAD_SCHEMA_ATTR_FIELD_NUM_ENTRIES)
    {
        return None;
    }
    if !is_dynamic && schema.r#type != NVTX_PAYLOAD_SCHEMA_TYPE_STATIC {
        return (size > 0).then(|| TYPES.add(domain, id, Type::Opaque { size, align: 1 }))?;
    }
    let entry = |entry: &nvtxPayloadSchemaEntry_t| {
        Some(Entry {
            // SAFETY: the module's contract.
            name: unsafe { text::optional(entry.name) }.unwrap_or(""),
            code: entry.r#type,
            kind: Type::of(domain, entry.r#type)?,
            flags: entry.flags,
            detail: entry.arrayOrUnionDetail.try_into().ok()?,
            offset: entry.offset.try_into().ok()?,
            // SAFETY: the module's contract.
            semantics: unsafe { Semantics::read(entry.semantics) },
            length_slot: None,
        })
    };
    // SAFETY: the module's contract.
    let given = unsafe { array(schema.entries, schema.numEntries) };
    let entries = lasting::keep_slice(given.len(), |index| entry(&given[index]))?;
    let lengths = number_lengths(entries);
    let has_roles = entries.iter().any(|entry| super::roles::role_of(entry).is_some() || entry.semantics.scope != 0);
    let align = entries
        .iter()
        .map(|entry| if entry.is_pointer(is_dynamic) { align_of::<usize>() } else { entry.kind.align() })
        .max()?
        .min(pack);
    let nesting =
        entries.iter().map(|entry| if let Type::Struct(inner) = entry.kind { inner.nesting + 1 } else { 0 }).max()?;
    let size = if is_dynamic { 0 } else { size };
    let is_ordinary = |entry: &&Entry| match entry.kind {
        Type::Int { size: own, .. } | Type::Float { size: own, .. } => entry.flags == 0 && own == size,
        Type::Text { unit: 1 } => entry.flags == NVTX_PAYLOAD_ENTRY_FLAG_ARRAY_ZERO_TERMINATED && is_dynamic,
        _ => false,
    };
    let entries: &'static [Entry] = entries;
    let only = entries.first().filter(is_ordinary);
    let only =
        only.filter(|only| entries.len() == 1 && !has_roles && only.offset == 0 && only.semantics.correlation == 0);
    let fields = Struct { entries, only, lengths, has_roles, is_dynamic, size, pack, align, nesting };
    (nesting < MAX_NESTING).then(|| TYPES.add(domain, id, Type::Struct(lasting::keep(fields)?)))?
}

/// Gives a slot to each entry that a later one takes its length from, and says how many those are.
fn number_lengths(entries: &mut [Entry]) -> usize {
    let mut count = 0;
    for index in 0..entries.len() {
        let Entry { flags, detail, .. } = entries[index];
        if flags & NVTX_PAYLOAD_ENTRY_FLAG_IS_ARRAY == NVTX_PAYLOAD_ENTRY_FLAG_ARRAY_LENGTH_INDEX
            && let Some(source) = entries[..index].get_mut(detail).filter(|source| source.length_slot.is_none())
        {
            source.length_slot = Some(count);
            count += 1;
        }
    }
    count
}

/// A cache of structs, by the low bits of their ids, in front of the table of all types.
mod recent {
    use super::{DomainId, Struct, Type};
    use std::sync::atomic::{AtomicPtr, Ordering::*};

    type Registered = (DomainId, u64, Type);

    static PLACES: [AtomicPtr<Registered>; 1024] = [const { AtomicPtr::new(std::ptr::null_mut()) }; 1024];

    #[inline(always)]
    pub(super) fn get(domain: DomainId, id: u64) -> Option<&'static Struct> {
        // SAFETY: it is null, or `put` made it of a reference that lasts.
        match unsafe { PLACES[id as usize % PLACES.len()].load(Acquire).as_ref() }? {
            &(its_domain, its_id, Type::Struct(fields)) if (its_domain, its_id) == (domain, id) => Some(fields),
            _ => None,
        }
    }

    pub(super) fn put(entry: &'static Registered) {
        if matches!(entry.2, Type::Struct(_)) {
            PLACES[entry.1 as usize % PLACES.len()].store(std::ptr::from_ref(entry).cast_mut(), Release);
        }
    }
}
