//! Copies the schemas, enums and semantics that a client registers.

use super::{array, read, text};
use crate::registry::TYPES;
use crate::{Domain, Fault};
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
    Enum { size: usize, is_bool: bool, variants: &'static [Variant] },
    Struct(&'static Struct),
}

pub(crate) struct Variant {
    pub(crate) name: &'static str,
    pub(crate) value: u64,
    pub(crate) is_flag: bool,
}

pub(crate) struct Struct {
    pub(crate) entries: Vec<Entry>,
    pub(crate) is_dynamic: bool,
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
}

impl Type {
    pub(crate) fn of(domain: Domain, code: u64) -> Option<Self> {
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
            _ => *TYPES.get(domain, code)?,
        })
    }

    pub(crate) fn align(self) -> usize {
        match self {
            Self::Int { align, .. } | Self::Float { align, .. } | Self::Opaque { align, .. } => align,
            Self::Text { unit } => unit,
            Self::RegisteredString => align_of::<usize>(),
            Self::Enum { size, .. } => size.min(align_of::<u64>()),
            Self::Struct(fields) => fields.align,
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
pub(crate) unsafe fn register_schema(domain: Domain, from: *const nvtxPayloadSchemaAttr_t) -> Option<u64> {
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
        return (size > 0).then(|| TYPES.add(domain, id, Type::Opaque { size, align: 1 }));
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
        })
    };
    // SAFETY: the module's contract.
    let entries: Vec<_> =
        unsafe { array(schema.entries, schema.numEntries) }.iter().map(entry).collect::<Option<_>>()?;
    let align = entries
        .iter()
        .map(|entry| if entry.is_pointer(is_dynamic) { align_of::<usize>() } else { entry.kind.align() })
        .max()?
        .min(pack);
    let nesting =
        entries.iter().map(|entry| if let Type::Struct(inner) = entry.kind { inner.nesting + 1 } else { 0 }).max()?;
    let fields = Struct { entries, is_dynamic, size: if is_dynamic { 0 } else { size }, pack, align, nesting };
    (nesting < MAX_NESTING).then(|| TYPES.add(domain, id, Type::Struct(Box::leak(Box::new(fields)))))
}

pub(crate) unsafe fn register_enum(domain: Domain, from: *const nvtxPayloadEnumAttr_t) -> Option<u64> {
    // SAFETY: the module's contract; a member is used only if the mask says that it is set.
    unsafe {
        let attributes = read(from)?;
        let has = |bits| attributes.fieldMask & bits == bits;
        let needed = NVTX_PAYLOAD_ENUM_ATTR_FIELD_ENTRIES
            | NVTX_PAYLOAD_ENUM_ATTR_FIELD_NUM_ENTRIES
            | NVTX_PAYLOAD_ENUM_ATTR_FIELD_SIZE;
        if !has(needed) || ![1, 2, 4, 8].contains(&attributes.sizeOfEnum) {
            return None;
        }
        let variant = |from: &nvtxPayloadEnum_t| Variant {
            name: text::optional(from.name).unwrap_or(""),
            value: from.value,
            is_flag: from.isFlag != 0,
        };
        let variants = array(attributes.entries, attributes.numEntries).iter().map(variant).collect::<Vec<_>>().leak();
        let is_bool = has(NVTX_PAYLOAD_ENUM_ATTR_FIELD_NAME) && text::optional(attributes.name) == Some("bool");
        let id = if has(NVTX_PAYLOAD_ENUM_ATTR_FIELD_SCHEMA_ID) { attributes.schemaId } else { 0 };
        Some(TYPES.add(domain, id, Type::Enum { size: attributes.sizeOfEnum, is_bool, variants }))
    }
}

#[derive(Clone, Copy, Default)]
pub(crate) struct Semantics {
    pub(crate) clock: u64,
    pub(crate) scope: u64,
    pub(crate) unit: Option<&'static str>,
    pub(crate) limits: (Option<f64>, Option<f64>),
}

impl Semantics {
    pub(crate) unsafe fn read(mut next: *const nvtxSemanticsHeader_t) -> Self {
        let mut found = Self::default();
        // The bound ends a list that runs in a circle.
        for _ in 0..16 {
            if next.is_null() {
                return found;
            }
            // SAFETY: the module's contract; the header gives the struct's type and size.
            unsafe {
                let header = next.read_unaligned();
                let size = header.structSize as usize;
                match (header.semanticId, header.version) {
                    (NVTX_SEMANTIC_ID_TIME_V1, _) => {
                        found.clock = super::sized(nvtxSemanticsTime_t::ZERO, next.cast(), size).timeDomainId
                    }
                    (NVTX_SEMANTIC_ID_SCOPE_V1, _) => {
                        found.scope = super::sized(nvtxSemanticsScope_t::ZERO, next.cast(), size).scopeId
                    }
                    (NVTX_SEMANTIC_ID_COUNTERS_V1, NVTX_COUNTER_SEMANTIC_VERSION) => {
                        let counter = super::sized(nvtxSemanticsCounter_t::ZERO, next.cast(), size);
                        let limit = |flag: u64, limit: nvtxCounterLimit_t| match counter.limitType {
                            _ if counter.flags & flag == 0 => None,
                            NVTX_COUNTER_LIMIT_I64 => Some(limit.i64 as f64),
                            NVTX_COUNTER_LIMIT_U64 => Some(limit.u64 as f64),
                            NVTX_COUNTER_LIMIT_F64 => Some(limit.f64),
                            _ => None,
                        };
                        found.unit = text::optional(counter.unit);
                        found.limits = (
                            limit(NVTX_COUNTER_FLAG_LIMIT_MIN, counter.min),
                            limit(NVTX_COUNTER_FLAG_LIMIT_MAX, counter.max),
                        );
                    }
                    _ => {}
                }
                next = header.next;
            }
        }
        Fault::BadPayload.report();
        found
    }
}
