//! Describes fields to the tool.
//!
//! Nsight Systems reads a string only as the last entry of a payload. So a struct's numbers go in
//! one payload, and each string in one of its own.
#![allow(unsafe_code)]

use super::field::Shape;
use crate::domain::Target;
use crate::per_domain::PerDomain;
use crate::text::Source;
use nvtx_sys::*;
use std::ffi::CString;

/// The fields of a derived struct.
#[derive(Debug)]
pub struct Schema {
    pub(crate) fields: &'static [Field],
    /// The size of the block of numbers.
    pub(crate) size: usize,
    numbers: PerDomain,
}

/// One field of a payload struct, or of a span.
#[derive(Debug)]
pub struct Field {
    pub(crate) name: &'static str,
    pub(crate) shape: Shape,
    alone: PerDomain,
}

/// An enum that a field can have as its type.
#[derive(Debug)]
pub struct EnumType {
    name: &'static str,
    variants: &'static [&'static str],
    ids: PerDomain,
}

impl Schema {
    /// The schema of a struct with these fields.
    pub const fn new(fields: &'static [Field]) -> Self {
        let (mut size, mut index) = (0, 0);
        while index < fields.len() {
            size = fields[index]
                .shape
                .offset_after(size)
                .saturating_add(fields[index].shape.size());
            index += 1;
        }
        Self {
            fields,
            size,
            numbers: PerDomain::new(),
        }
    }

    /// The fields that take up room in the block of numbers, with their offsets.
    pub(crate) fn numbers(&self) -> impl Iterator<Item = (&'static Field, usize)> {
        let placed = self.fields.iter().scan(0, |end, field| {
            let offset = field.shape.offset_after(*end);
            *end = offset + field.shape.size();
            Some((field, offset))
        });
        placed.filter(|(field, _)| field.shape.size() > 0)
    }

    /// The id of the block of numbers, or 0 if the tool takes no schemas.
    #[inline(always)]
    pub(crate) fn id(&'static self, target: Target) -> u64 {
        self.numbers.get(target, move |target| {
            let mut entries = Entries::default();
            for (field, offset) in self.numbers() {
                entries.add_field(target, field, offset, 0);
            }
            entries.register(target, None, 0, Some(self.size))
        })
    }
}

impl Field {
    /// A field with this name and shape.
    pub const fn new(name: &'static str, shape: Shape) -> Self {
        Self {
            name,
            shape,
            alone: PerDomain::new(),
        }
    }

    /// A payload with only this field, whose value is `bytes`. `None` if the tool takes no schemas.
    #[inline(always)]
    pub(crate) fn data(&'static self, target: Target, bytes: &[u8]) -> Option<nvtxPayloadData_t> {
        let id = self.id(target);
        (id != 0).then_some(nvtxPayloadData_t {
            schemaId: id,
            size: bytes.len(),
            payload: bytes.as_ptr().cast(),
        })
    }

    /// As `data`, for a number that lies at the start of `word`.
    pub(crate) fn number(&'static self, target: Target, word: &u64) -> Option<nvtxPayloadData_t> {
        let data = self.data(target, &[])?;
        Some(nvtxPayloadData_t {
            size: self.shape.size(),
            payload: core::ptr::from_ref(word).cast(),
            ..data
        })
    }

    #[inline(always)]
    fn id(&'static self, target: Target) -> u64 {
        self.alone.get(target, move |target| {
            let mut entries = Entries::default();
            entries.add_field(target, self, 0, 0);
            entries.register(
                target,
                None,
                0,
                (!self.shape.is_text()).then(|| self.shape.size()),
            )
        })
    }
}

impl EnumType {
    /// An enum whose variants are numbered from 0.
    pub const fn new(name: &'static str, variants: &'static [&'static str]) -> Self {
        Self {
            name,
            variants,
            ids: PerDomain::new(),
        }
    }

    fn id(&self, target: Target, size: usize) -> u64 {
        self.ids.get(target, |target| {
            let Some(register) = target.tool.nvtxPayloadEnumRegister() else {
                return 0;
            };
            let names: Vec<_> = self
                .variants
                .iter()
                .map(|name| Source::Str(name).to_c_string())
                .collect();
            let entries: Vec<_> = (0..)
                .zip(&names)
                .map(|(value, name)| nvtxPayloadEnum_t {
                    name: name.as_ptr(),
                    value,
                    isFlag: 0,
                })
                .collect();
            let name = Source::Str(self.name).to_c_string();
            let attributes = nvtxPayloadEnumAttr_t {
                fieldMask: NVTX_PAYLOAD_ENUM_ATTR_FIELD_NAME
                    | NVTX_PAYLOAD_ENUM_ATTR_FIELD_ENTRIES
                    | NVTX_PAYLOAD_ENUM_ATTR_FIELD_NUM_ENTRIES
                    | NVTX_PAYLOAD_ENUM_ATTR_FIELD_SIZE,
                name: name.as_ptr(),
                entries: entries.as_ptr(),
                numEntries: entries.len(),
                sizeOfEnum: size,
                ..nvtxPayloadEnumAttr_t::ZERO
            };
            // SAFETY: all that the attributes point to lives through the call.
            unsafe { register(target.handle, &raw const attributes) }
        })
    }
}

/// A schema being put together, with the names that its entries point to.
#[derive(Default)]
pub(crate) struct Entries {
    entries: Vec<nvtxPayloadSchemaEntry_t>,
    names: Vec<CString>,
    /// Each with its entry's index.
    correlations: Vec<(usize, nvtxSemanticsCorrelation_t)>,
}

impl Entries {
    pub(crate) fn add(
        &mut self,
        name: Source<'_>,
        code: u64,
        offset: usize,
    ) -> &mut nvtxPayloadSchemaEntry_t {
        let index = self.entries.len();
        self.names.push(name.to_c_string());
        self.entries.push(nvtxPayloadSchemaEntry_t {
            r#type: code,
            offset: offset as u64,
            ..nvtxPayloadSchemaEntry_t::ZERO
        });
        &mut self.entries[index]
    }

    /// Text takes `text_len` bytes, or with 0 runs to its terminator.
    pub(crate) fn add_field(
        &mut self,
        target: Target,
        field: &Field,
        offset: usize,
        text_len: usize,
    ) {
        let shape = field.shape;
        let as_enum = shape
            .variants
            .map(|variants| variants().id(target, shape.element))
            .filter(|&id| id != 0);
        self.correlations.extend(
            shape
                .correlation
                .map(|domain| (self.entries.len(), correlation_in(*domain))),
        );
        let entry = self.add(
            Source::Str(field.name),
            as_enum.unwrap_or(shape.code),
            offset,
        );
        (entry.flags, entry.arrayOrUnionDetail) = match shape.array {
            _ if shape.is_text() && text_len == 0 => {
                (NVTX_PAYLOAD_ENTRY_FLAG_ARRAY_ZERO_TERMINATED, 0)
            }
            _ if shape.is_text() => (0, text_len as u64),
            Some(len) => (NVTX_PAYLOAD_ENTRY_FLAG_ARRAY_FIXED_SIZE, len as u64),
            None => (0, 0),
        };
    }

    /// Registers a static schema of this size, or with `None` a dynamic one. 0 is failure.
    pub(crate) fn register(
        mut self,
        target: Target,
        name: Option<&str>,
        flags: u64,
        size: Option<usize>,
    ) -> u64 {
        let Some(register) = target
            .tool
            .nvtxPayloadSchemaRegister()
            .filter(|_| !self.entries.is_empty())
        else {
            return 0;
        };
        for (entry, name) in self.entries.iter_mut().zip(&self.names) {
            entry.name = name.as_ptr();
        }
        for (index, semantics) in &self.correlations {
            self.entries[*index].semantics = core::ptr::from_ref(semantics).cast();
        }
        // With no name, Nsight's export has the fields at the top level of the JSON.
        let name = name.map(|name| Source::Str(name).to_c_string());
        let attributes = nvtxPayloadSchemaAttr_t {
            fieldMask: NVTX_PAYLOAD_SCHEMA_ATTR_FIELD_TYPE
                | NVTX_PAYLOAD_SCHEMA_ATTR_FIELD_FLAGS
                | NVTX_PAYLOAD_SCHEMA_ATTR_FIELD_ENTRIES
                | NVTX_PAYLOAD_SCHEMA_ATTR_FIELD_NUM_ENTRIES
                | size.map_or(0, |_| NVTX_PAYLOAD_SCHEMA_ATTR_FIELD_STATIC_SIZE)
                | name
                    .as_ref()
                    .map_or(0, |_| NVTX_PAYLOAD_SCHEMA_ATTR_FIELD_NAME),
            name: name
                .as_ref()
                .map_or(core::ptr::null(), |name| name.as_ptr()),
            r#type: size.map_or(NVTX_PAYLOAD_SCHEMA_TYPE_DYNAMIC, |_| {
                NVTX_PAYLOAD_SCHEMA_TYPE_STATIC
            }),
            flags,
            entries: self.entries.as_ptr(),
            numEntries: self.entries.len(),
            payloadStaticSize: size.unwrap_or(0),
            ..nvtxPayloadSchemaAttr_t::ZERO
        };
        // SAFETY: all that the attributes point to lives through the call.
        unsafe { register(target.handle, &raw const attributes) }
    }
}

fn correlation_in(domain: [u8; 16]) -> nvtxSemanticsCorrelation_t {
    let header = nvtxSemanticsHeader_t {
        structSize: size_of::<nvtxSemanticsCorrelation_t>() as u32,
        semanticId: NVTX_SEMANTIC_ID_CORRELATION_V1,
        version: NVTX_CORRELATION_SEMANTIC_VERSION,
        next: core::ptr::null(),
    };
    nvtxSemanticsCorrelation_t {
        header,
        correlationDomainUuid: domain,
        ..nvtxSemanticsCorrelation_t::ZERO
    }
}
