//! An event's payloads. They are read once for the event's attributes, and once for its fields.

use super::array;
use super::reader::{Reader, plain};
use super::roles::{Roles, role_of};
use super::schema::{Entry, Struct, Type};
use super::text::{self, Text};
use super::visitor::{First, Item, Visitor};
use crate::fault::{Fault, OrFault};
use crate::registry::{self, DomainId};
use nvtx_sys::*;

#[derive(Clone, Copy)]
pub struct Payloads<'a> {
    domain: DomainId,
    /// The payloads, or with a `record`, only what it may point into.
    list: &'a [nvtxPayloadData_t],
    /// One record of a batch, and its schema.
    record: Option<(u64, &'a [u8])>,
}

impl<'a> Payloads<'a> {
    pub(crate) unsafe fn list(domain: DomainId, list: *const nvtxPayloadData_t, count: usize) -> Self {
        // SAFETY: the module's contract.
        Self { domain, list: unsafe { array(list, count) }, record: None }
    }

    /// `others` must keep the module's contract.
    pub(crate) unsafe fn record(
        domain: DomainId,
        schema: u64,
        bytes: &'a [u8],
        others: &'a [nvtxPayloadData_t],
    ) -> Self {
        Self { domain, list: others, record: Some((schema, bytes)) }
    }

    /// Splits off the first of the records that lie back to back in this one.
    pub(crate) fn take_record(&mut self) -> Option<Self> {
        let (schema, bytes) = self.record.as_mut().filter(|(_, bytes)| !bytes.is_empty())?;
        let size = match Type::of(self.domain, *schema) {
            _ if *schema == NVTX_TYPE_PAYLOAD_SCHEMA_RAW => Some(bytes.len()),
            None => return None.or_fault(Fault::UnknownHandle),
            Some(Type::Text { .. }) => Some(bytes.len()),
            Some(kind) => kind
                .fixed_size()
                .or_else(|| Reader::new(self.domain, self.list, bytes).value("", kind, bytes, &mut First::default())),
        };
        let first = size.and_then(|size| bytes.split_off(..size)).or_fault(Fault::BadPayload)?;
        Some(Self { record: Some((*schema, first)), domain: self.domain, list: self.list })
    }

    /// Visits the payloads that `wanted` picks by their type, which is `None` if it is unknown.
    #[inline(always)]
    fn for_each(&self, wanted: impl Fn(Option<Type>) -> bool, mut each: impl FnMut(u64, Option<Type>, &'a [u8])) {
        let listed =
            self.list.iter().filter(|data| data.size > 0 && data.schemaId != NVTX_TYPE_PAYLOAD_SCHEMA_REFERENCED);
        let record = self.record.map(|(schema, bytes)| nvtxPayloadData_t {
            schemaId: schema,
            size: bytes.len(),
            payload: bytes.as_ptr().cast(),
        });
        for data in listed.filter(|_| record.is_none()).chain(&record) {
            let kind = Type::of(self.domain, data.schemaId);
            if !wanted(kind) {
                continue;
            }
            // SAFETY: the contract of the constructors; only a string may leave its size to us.
            let bytes = unsafe {
                match kind {
                    Some(Type::Text { unit }) if data.size == usize::MAX && !data.payload.is_null() => {
                        text::terminated(data.payload.cast(), unit)
                    }
                    _ => array(data.payload.cast(), data.size),
                }
            };
            each(data.schemaId, kind, bytes);
        }
    }

    #[inline(never)]
    pub(crate) fn roles(&self) -> Roles<'a> {
        let mut roles = Roles::default();
        let has_roles = |kind| matches!(kind, Some(Type::Struct(fields)) if fields.has_roles);
        self.for_each(has_roles, |_, kind, bytes| {
            let Some(Type::Struct(fields)) = kind else { return };
            let reader = Reader::new(self.domain, self.list, bytes);
            reader.entries(fields, bytes, &mut |entry, place| {
                let mut first = First::default();
                let size = reader.entry(entry, place, &mut first)?;
                roles.apply(self.domain, entry, first.0);
                Some(size)
            });
        });
        roles
    }

    /// Hands on every field that can be read.
    #[inline(always)]
    pub fn visit(&self, visitor: &mut impl Visitor<'a>) {
        self.for_each(
            |_| true,
            |schema, kind, bytes| match kind {
                Some(Type::Struct(&Struct { only: Some(only), size, .. })) if is_whole(only, size, bytes) => {
                    let item = match only.kind {
                        Type::Text { .. } => Item::Text(Text::until_terminator(bytes, 1)),
                        kind => plain(kind, bytes),
                    };
                    visitor.item(only.name, item);
                }
                _ if schema == NVTX_TYPE_PAYLOAD_SCHEMA_RAW => visitor.item("", Item::Bytes(bytes)),
                Some(kind) => _ = self.visit_one(kind, bytes, visitor).or_fault(Fault::BadPayload),
                None => Fault::UnknownHandle.report(),
            },
        );
    }

    #[inline(never)]
    fn visit_one(&self, kind: Type, bytes: &'a [u8], visitor: &mut dyn Visitor<'a>) -> Option<usize> {
        let reader = Reader::new(self.domain, self.list, bytes);
        match kind {
            Type::Struct(fields) => reader.entries(fields, bytes, &mut |entry, place| {
                let is_field = role_of(entry).is_none() && entry.flags & NVTX_PAYLOAD_ENTRY_FLAG_HIDE == 0;
                if is_field {
                    reader.entry(entry, place, visitor)
                } else {
                    reader.entry(entry, place, &mut First::default())
                }
            }),
            Type::Text { unit } => {
                visitor.item("", Item::Text(Text::until_terminator(bytes, unit)));
                Some(bytes.len())
            }
            // A payload of a plain type that holds several values is an array.
            _ => match bytes.len() / kind.fixed_size()? {
                0 | 1 => reader.value("", kind, bytes, visitor),
                len => reader.array("", kind, bytes, len, visitor),
            },
        }
    }

    /// The text of an [`Item::Registered`].
    pub fn string(&self, handle: usize) -> &'static str {
        registry::string(self.domain, handle)
    }
}

/// Whether the bytes are exactly the value of a struct's one entry.
#[inline(always)]
fn is_whole(only: &Entry, size: usize, bytes: &[u8]) -> bool {
    if matches!(only.kind, Type::Text { .. }) { bytes.last() == Some(&0) } else { bytes.len() == size }
}
