//! An event's payloads. They are read once for what they say of the event, and once for its fields.

use super::array;
use super::fields::{Fields, Usage};
use super::flat::Flat;
use super::memory::{Flexible, Memory};
use super::reader::Reader;
use super::roles::{Attributes, Purpose, Role, Roles};
use super::scalar::plain;
use super::types::{Entry, Schema, Type};
use super::visitor::{Item, Skip, Visitor};
use crate::fault::OrFault;
use crate::registry::{self, DomainId};
use crate::text::{self, Text};
use crate::{Fault, Unsupported};
use nvtx_support::fold_hash;
use nvtx_sys::*;

/// The payloads of one event or sample, as the client gave them.
#[derive(Clone, Copy)]
pub struct Payloads<'a> {
    domain: DomainId,
    usage: Usage,
    memory: Memory<'a>,
    /// In place of a list: one record of a batch, and its schema.
    record: Option<(u64, &'a [u8])>,
}

impl<'a> Payloads<'a> {
    pub(crate) unsafe fn list(
        domain: DomainId,
        usage: Usage,
        list: *const nvtxPayloadData_t,
        count: usize,
    ) -> Self {
        // SAFETY: the module's contract.
        let list = unsafe { array(list, count) };
        let memory = Memory {
            list,
            flexible: None,
        };
        Self {
            domain,
            usage,
            memory,
            record: None,
        }
    }

    /// Any pointer in `bytes` that asks for a deep copy must keep the module's contract.
    pub(crate) unsafe fn record(
        domain: DomainId,
        usage: Usage,
        schema: u64,
        bytes: &'a [u8],
        flexible: Option<Flexible<'a>>,
    ) -> Self {
        Self {
            domain,
            usage,
            memory: Memory {
                list: &[],
                flexible,
            },
            record: Some((schema, bytes)),
        }
    }

    pub(crate) fn used_for(self, usage: Usage) -> Self {
        Self { usage, ..self }
    }

    /// The records that lie back to back in this one.
    pub(crate) fn records(mut self) -> impl Iterator<Item = Self> + Clone {
        std::iter::from_fn(move || {
            let (schema, bytes) = self
                .record
                .as_mut()
                .filter(|(_, bytes)| !bytes.is_empty())?;
            let size = match Type::of(self.domain, *schema) {
                _ if *schema == NVTX_TYPE_PAYLOAD_SCHEMA_RAW => Some(bytes.len()),
                None => return None.or_fault(Fault::UnknownHandle),
                Some(kind) => kind.fixed_size().or_else(|| {
                    Reader::new(self.domain, self.memory, bytes).payload(kind, &mut Skip)
                }),
            };
            let first = size
                .filter(|&size| size > 0)
                .and_then(|size| bytes.split_off(..size))
                .or_fault(Fault::BadPayload)?;
            Some(Self {
                record: Some((*schema, first)),
                ..self
            })
        })
    }

    /// Visits the payloads that `wanted` picks by their schema's id and type, which is `None` if it
    /// is unknown.
    #[inline(always)]
    fn for_each(
        &self,
        wanted: impl Fn(u64, Option<Type>) -> bool,
        mut each: impl FnMut(u64, Option<Type>, Option<&'a [u8]>),
    ) {
        let is_shown = |data: &&nvtxPayloadData_t| {
            data.size > 0 && data.schemaId != NVTX_TYPE_PAYLOAD_SCHEMA_REFERENCED
        };
        let record = self.record.map(|(schema, bytes)| nvtxPayloadData_t {
            schemaId: schema,
            size: bytes.len(),
            payload: bytes.as_ptr().cast(),
        });
        for data in self.memory.list.iter().filter(is_shown).chain(&record) {
            let kind = Type::of(self.domain, data.schemaId);
            if wanted(data.schemaId, kind) {
                // SAFETY: the contract of the constructors.
                each(data.schemaId, kind, unsafe { bytes_of(data, kind) });
            }
        }
    }

    /// The last schema that says what sort of event this is.
    pub(crate) fn event_schema(&self) -> Option<&'static Schema> {
        let mut found = None;
        let describes_event = |_, kind: Option<Type>| {
            kind.and_then(Type::schema)
                .is_some_and(|schema| schema.event_kind != 0)
        };
        self.for_each(describes_event, |_, kind, _| {
            found = kind.and_then(Type::schema)
        });
        found
    }

    #[inline(always)]
    fn has_roles(code: u64, kind: Option<Type>) -> bool {
        kind.and_then(Type::schema)
            .map_or_else(|| Role::of_type(code).is_some(), |schema| schema.has_roles)
    }

    #[inline(never)]
    pub(crate) fn roles(&self) -> Roles<'a> {
        let mut roles = Roles::default();
        self.for_each(Self::has_roles, |code, kind, bytes| {
            let Some((kind, bytes)) = kind.zip(bytes) else {
                return;
            };
            match (
                Role::of_type(code),
                kind.fixed_size().and_then(|size| bytes.get(..size)),
            ) {
                (Some(role), Some(bytes)) => roles.apply(role, code, None, plain(kind, bytes)),
                _ => _ = Reader::new(self.domain, self.memory, bytes).payload(kind, &mut roles),
            }
        });
        roles
    }

    /// The name, colour and category that the payloads give, if any of them can.
    #[inline(never)]
    pub(crate) fn attributes(&self) -> Attributes<'a> {
        let mut has_any = false;
        self.for_each(Self::has_roles, |_, _, _| has_any = true);
        if has_any {
            self.given_attributes()
        } else {
            Attributes::default()
        }
    }

    /// The roles take much of the stack, so they are gone before the event goes on.
    #[inline(never)]
    fn given_attributes(&self) -> Attributes<'a> {
        self.roles().attributes
    }

    /// What the closing of a range changes of the attributes that it opened with.
    #[inline(always)]
    pub fn amendment(&self) -> Option<Attributes<'a>> {
        matches!(self.usage, Usage::Closing | Usage::DeferredClosing)
            .then(|| self.attributes())
            .filter(|attributes| !attributes.is_empty())
    }

    /// Hands on every field that can be read.
    #[inline(always)]
    pub fn visit(&self, visitor: &mut impl Visitor<'a>) {
        self.for_each(
            |_, _| true,
            |code, kind, bytes| match (kind, bytes) {
                (
                    Some(Type::Schema(
                        schema @ &Schema {
                            entries: [only], ..
                        },
                    )),
                    Some(bytes),
                ) if !matches!(self.usage, Usage::Sample(_)) && is_flat(schema, bytes) => {
                    visitor.item(only.name, only_item(only, bytes));
                }
                (_, None) => Unsupported::PayloadSize.report(),
                (_, Some(bytes)) if code == NVTX_TYPE_PAYLOAD_SCHEMA_RAW => {
                    visitor.item("", Item::Bytes(bytes))
                }
                (Some(kind), Some(bytes)) => self.visit_one(code, kind, bytes, visitor),
                (None, _) => Fault::UnknownHandle.report(),
            },
        );
    }

    #[inline(never)]
    fn visit_one(&self, code: u64, kind: Type, bytes: &'a [u8], visitor: &mut dyn Visitor<'a>) {
        if Role::of_type(code).is_some_and(|role| self.usage.takes(role, code, Purpose::General)) {
            return;
        }
        let reader = Reader::new(self.domain, self.memory, bytes);
        let mut fields = Fields::new(visitor, self.domain, self.usage, kind);
        reader.payload(kind, &mut fields);
        fields.finish();
        reader.report();
    }

    /// The payloads, if there are a few and all are flat.
    #[inline(always)]
    pub fn as_flat(&self) -> Option<FlatPayloads<'a>> {
        const MAX_PAYLOADS: usize = 32;
        let list = self.memory.list;
        if !matches!(self.usage, Usage::Opening) || !(1..=MAX_PAYLOADS).contains(&list.len()) {
            return None;
        }
        let (mut texts, mut shape_hash) = (0, 0);
        for data in list.iter().rev() {
            let schema = Type::of(self.domain, data.schemaId)?.schema()?;
            if data.payload.is_null() || !(1..=isize::MAX as usize).contains(&data.size) {
                return None;
            }
            // SAFETY: the contract of the constructors.
            if !is_flat(schema, unsafe { bytes_of_flat(data) }) {
                return None;
            }
            texts = texts << 1 | u32::from(schema.size.is_none());
            shape_hash = fold_hash(shape_hash, data.schemaId);
        }
        Some(FlatPayloads {
            domain: self.domain,
            list,
            texts,
            shape_hash,
        })
    }

    /// The domain that the payloads belong to.
    pub fn domain(&self) -> DomainId {
        self.domain
    }

    /// The text of an [`Item::Registered`].
    pub fn string(&self, handle: usize) -> &'static str {
        registry::string(self.domain, handle)
    }
}

/// Payloads that are all flat.
#[derive(Clone, Copy)]
pub struct FlatPayloads<'a> {
    domain: DomainId,
    list: &'a [nvtxPayloadData_t],
    /// A bit for each payload that is a text.
    texts: u32,
    shape_hash: u64,
}

impl<'a> FlatPayloads<'a> {
    /// A hash of the schemas' ids.
    #[inline(always)]
    pub fn shape_hash(self) -> u64 {
        self.shape_hash
    }

    /// Within a domain, these decide the fields.
    #[inline(always)]
    pub fn schema_ids(self) -> impl ExactSizeIterator<Item = u64> {
        self.list.iter().map(|data| data.schemaId)
    }

    #[inline(always)]
    fn schema(self, id: u64) -> Option<&'static Schema> {
        Type::of(self.domain, id)?.schema()
    }

    /// Each field's name and type, and whether it is the last of its payload.
    pub fn fields(self) -> impl Iterator<Item = (&'static str, Flat, bool)> {
        let schemas = self.schema_ids().filter_map(move |id| self.schema(id));
        schemas.flat_map(|Schema { entries, .. }| {
            let numbered = (1..).zip(*entries);
            numbered.filter_map(|(number, entry)| {
                Some((entry.name, Flat::of(entry)?, number == entries.len()))
            })
        })
    }

    /// Passes on each payload as a text, or as the bytes of its numbers.
    #[inline(always)]
    pub fn for_each(self, mut each: impl FnMut(Item<'a>)) {
        let mut texts = self.texts;
        for data in self.list {
            // SAFETY: `as_flat` has checked it.
            let bytes = unsafe { bytes_of_flat(data) };
            each(if texts & 1 == 0 {
                Item::Bytes(bytes)
            } else {
                Item::Text(Text::until_terminator(bytes, 1))
            });
            texts >>= 1;
        }
    }
}

/// # Safety
/// The payload must keep the module's contract, and have a pointer and a size.
#[inline(always)]
unsafe fn bytes_of_flat<'a>(data: &nvtxPayloadData_t) -> &'a [u8] {
    // SAFETY: the caller's contract.
    unsafe { std::slice::from_raw_parts(data.payload.cast(), data.size) }
}

/// `None` if the client left the size to us, and we cannot tell it.
#[inline(always)]
unsafe fn bytes_of<'a>(data: &nvtxPayloadData_t, kind: Option<Type>) -> Option<&'a [u8]> {
    // SAFETY: the module's contract.
    unsafe {
        match kind {
            _ if data.size != usize::MAX => Some(array(data.payload.cast(), data.size)),
            Some(Type::Text { unit }) if !data.payload.is_null() => {
                Some(text::terminated(data.payload.cast(), unit))
            }
            _ => Some(array(data.payload.cast(), kind?.fixed_size()?)),
        }
    }
}

/// Whether the schema is flat, and the bytes are exactly its numbers or its string.
#[inline(always)]
fn is_flat(schema: &Schema, bytes: &[u8]) -> bool {
    schema.is_flat
        && match schema.size {
            Some(size) => bytes.len() == size,
            None => bytes.last() == Some(&0),
        }
}

#[inline(always)]
fn only_item<'a>(only: &Entry, bytes: &'a [u8]) -> Item<'a> {
    match only.kind {
        Some(Type::Text { .. }) | None => Item::Text(Text::until_terminator(bytes, 1)),
        Some(kind) => plain(kind, bytes),
    }
}
