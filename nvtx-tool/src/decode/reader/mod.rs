//! Walks one payload by its schema. Every read is checked against the payload's size.
//!
//! An entry that cannot be read is passed over, and the reader goes on with each later one whose
//! place it knows.

mod pointers;

use super::memory::Memory;
use super::scalar::{plain, unsigned};
use super::schema::MAX_NESTING;
use super::types::{Entry, Layout, Schema, Storage, Type};
use super::visitor::{Item, Length, Skip, Visitor};
use crate::registry::DomainId;
use crate::text::{Text, is_zero};
use crate::{Fault, Unsupported};
use nvtx_support::scratch::with_values;
use nvtx_sys::*;
use std::cell::Cell;

/// How many values a payload may yield beyond what its bytes could hold. Overlapping entries would
/// multiply without it.
const SPARE_VALUES: usize = 1 << 16;
/// Searching this many bytes for a terminator counts as one value.
const BYTES_A_VALUE: usize = 64;

/// Made only by `Payloads`, whose contract covers the pointers that this follows.
pub(super) struct Reader<'a> {
    domain: DomainId,
    memory: Memory<'a>,
    /// The whole payload.
    base: &'a [u8],
    budget: Cell<usize>,
    /// The most bytes that a pointer has led to. The budget has been raised for those.
    largest_elsewhere: Cell<usize>,
    /// Whether this reads only a length for another payload.
    is_for_length: bool,
    /// How many schemas, and how many arrays, are around the current entry.
    depth: Cell<usize>,
    arrays: Cell<usize>,
    /// A bit for each of `Unsupported::ALL` that was met.
    unsupported: Cell<u64>,
    has_gap: Cell<bool>,
}

/// An entry as it lies in one payload.
#[derive(Clone, Copy)]
struct Member<'a> {
    entry: &'static Entry,
    /// From the entry to the payload's end.
    bytes: &'a [u8],
    /// The value of the entry that gives its length or selects its member, if it has one.
    source: Option<isize>,
}

/// Each method that reads gives how many bytes that took, or `None` if it is not known.
impl<'a> Reader<'a> {
    pub(super) fn new(domain: DomainId, memory: Memory<'a>, base: &'a [u8]) -> Self {
        let budget = Cell::new(SPARE_VALUES.saturating_add(base.len().saturating_mul(MAX_NESTING)));
        let (largest_elsewhere, depth, arrays, unsupported, has_gap) = Default::default();
        Self {
            domain,
            memory,
            base,
            budget,
            largest_elsewhere,
            is_for_length: false,
            depth,
            arrays,
            unsupported,
            has_gap,
        }
    }

    /// Reads the whole payload. A struct's entries become items of their own.
    pub(super) fn payload(&self, kind: Type, visitor: &mut dyn Visitor<'a>) -> Option<usize> {
        let bytes = self.base;
        let size = match kind {
            Type::Schema(schema) if matches!(schema.layout, Layout::Static | Layout::Dynamic) => {
                return self.members(schema, bytes, visitor);
            }
            Type::Text { unit } => {
                visitor.item("", Item::Text(Text::until_terminator(bytes, unit)));
                Some(bytes.len())
            }
            // A payload of a plain type that holds several values is an array.
            _ => match kind.fixed_size().map_or(0, |size| bytes.len() / size) {
                0 | 1 => self.value("", kind, bytes, None, visitor),
                len => self.array("", kind, bytes, len, visitor),
            },
        };
        self.or_gap(size, "", visitor)
    }

    /// Counts what could not be read, once for the payload. A gap that we have no name for is the
    /// client's mistake.
    pub(super) fn report(&self) {
        let met = self.unsupported.get();
        Unsupported::ALL
            .iter()
            .filter(|&&what| met >> what as u32 & 1 == 1)
            .for_each(|what| what.report());
        if self.has_gap.get() && met & GAP_CAUSES == 0 {
            Fault::BadPayload.report();
        }
    }

    fn meet(&self, what: Unsupported) {
        self.unsupported
            .set(self.unsupported.get() | 1 << what as u32);
    }

    fn or_gap<T>(
        &self,
        outcome: Option<T>,
        name: &'static str,
        visitor: &mut dyn Visitor<'a>,
    ) -> Option<T> {
        if outcome.is_none() {
            self.has_gap.set(true);
            visitor.unreadable(name);
        }
        outcome
    }

    /// `None` once the budget is used up.
    fn spend(&self, values: usize) -> Option<()> {
        let left = self.budget.get().checked_sub(values);
        self.budget.set(left.unwrap_or(0));
        if left.is_none() {
            self.meet(Unsupported::ValueCount);
        }
        left.map(drop)
    }

    /// How many elements of this size precede one that is all zeros.
    fn until_zero(&self, bytes: &[u8], size: usize) -> Option<usize> {
        let len = bytes.chunks_exact(size).position(is_zero);
        self.spend(len.map_or(bytes.len(), |len| len * size) / BYTES_A_VALUE)?;
        len
    }

    /// A type may have been registered after the schema that names it. Only a complete one counts
    /// then, so no schema can come to hold itself.
    fn kind_of(&self, entry: &Entry) -> Option<Type> {
        let fits =
            |schema: &Schema| schema.is_complete && self.depth.get() + schema.nesting < MAX_NESTING;
        entry.kind.or_else(|| {
            Type::of(self.domain, entry.code).filter(|kind| kind.schema().is_none_or(fits))
        })
    }

    fn members(
        &self,
        schema: &'static Schema,
        bytes: &'a [u8],
        visitor: &mut dyn Visitor<'a>,
    ) -> Option<usize> {
        self.depth.set(self.depth.get() + 1);
        let end = with_values::<_, 2, _>(schema.sources, Option::default, |sources| {
            let (mut cursor, mut end) = (Some(0), Some(0));
            for entry in schema.entries {
                self.spend(1)?;
                let kind = self.kind_of(entry);
                let place = entry.place(kind, cursor, schema.pack);
                let source = self.source_of(entry, schema, bytes, sources);
                let member = place.and_then(|place| {
                    Some(Member {
                        entry,
                        bytes: bytes.get(place..)?,
                        source,
                    })
                });
                if let Some(slot) = entry.source_slot.and_then(|slot| sources.get_mut(slot)) {
                    *slot = member.and_then(|member| self.number(member));
                }
                let size = self
                    .offer(entry, member, visitor)
                    .or(entry.fixed_size(kind));
                cursor = place
                    .zip(size)
                    .and_then(|(place, size)| place.checked_add(size));
                end = end.zip(cursor).map(|(end, cursor)| cursor.max(end));
            }
            end
        });
        self.depth.set(self.depth.get() - 1);
        let padded = |end: usize| {
            if schema.layout == Layout::Dynamic {
                Some(end)
            } else {
                end.checked_next_multiple_of(schema.align)
            }
        };
        schema.size.or_else(|| padded(end?))
    }

    /// Reads an entry for the visitor if that wants it, and otherwise only as far as its size
    /// needs.
    fn offer(
        &self,
        entry: &'static Entry,
        member: Option<Member<'a>>,
        visitor: &mut dyn Visitor<'a>,
    ) -> Option<usize> {
        let kind = self.kind_of(entry);
        if kind.is_none() {
            self.meet(Unsupported::EntryType);
        }
        if visitor.enters(entry, self.arrays.get() > 0) {
            let size = member.and_then(|member| self.member(member, visitor));
            self.or_gap(size, entry.name, visitor)
        } else {
            entry
                .fixed_size(kind)
                .or_else(|| self.member(member?, &mut Skip))
        }
    }

    /// The value that an entry's length or selector has. One at a fixed place may even come later.
    #[inline(never)]
    fn source_of(
        &self,
        entry: &Entry,
        schema: &'static Schema,
        bytes: &'a [u8],
        sources: &[Option<isize>],
    ) -> Option<isize> {
        let is_union = || {
            self.kind_of(entry)
                .and_then(Type::schema)
                .is_some_and(|inner| inner.layout == Layout::Union)
        };
        match entry.array_form() {
            NVTX_PAYLOAD_ENTRY_FLAG_ARRAY_LENGTH_PAYLOAD_INDEX => {
                return self.length_in_payload(entry.detail);
            }
            NVTX_PAYLOAD_ENTRY_FLAG_ARRAY_LENGTH_INDEX => {}
            0 if is_union() => {}
            _ => return None,
        }
        let source = schema.entries.get(entry.detail)?;
        match source.offset {
            Some(offset) => self.number(Member {
                entry: source,
                bytes: bytes.get(offset..)?,
                source: None,
            }),
            None => *sources.get(source.source_slot?)?,
        }
    }

    /// An integer's value, or the product of an array's.
    #[inline(never)]
    fn number(&self, member: Member<'a>) -> Option<isize> {
        match self.kind_of(member.entry)? {
            Type::Enum(variants) if member.entry.storage == Storage::Embedded => {
                unsigned(member.bytes.get(..variants.size)?).try_into().ok()
            }
            Type::Int { .. } => {
                let mut length = Length::new();
                self.member(member, &mut length).and(length.0)
            }
            _ => None,
        }
    }

    #[inline(never)]
    fn length_in_payload(&self, index: usize) -> Option<isize> {
        // A length takes none from a further payload, so that it cannot refer back.
        if self.is_for_length {
            return None;
        }
        let (schema, bytes) = self.memory.payload(self.domain, index)?;
        let other = Reader {
            is_for_length: true,
            budget: Cell::new(64),
            ..Reader::new(self.domain, self.memory, bytes)
        };
        let mut length = Length::new();
        let size = other.payload(Type::of(self.domain, schema)?, &mut length);
        self.unsupported
            .set(self.unsupported.get() | other.unsupported.get());
        if other.has_gap.get() {
            None
        } else {
            size.and(length.0)
        }
    }

    fn member(&self, member: Member<'a>, visitor: &mut dyn Visitor<'a>) -> Option<usize> {
        match member.entry.storage {
            Storage::Embedded => self.embedded(member, visitor),
            _ => self.elsewhere(member, visitor).map(|()| size_of::<usize>()),
        }
    }

    /// How many elements or units an entry has. The inner `None` is for one value, or as many as
    /// precede a zero.
    fn len_of(
        &self,
        Member { entry, source, .. }: Member<'a>,
        kind: Type,
    ) -> Option<Option<usize>> {
        match entry.array_form() {
            NVTX_PAYLOAD_ENTRY_FLAG_ARRAY_LENGTH_INDEX
            | NVTX_PAYLOAD_ENTRY_FLAG_ARRAY_LENGTH_PAYLOAD_INDEX => {
                // The header gives a negative length the meaning of 0.
                source.map(|len| Some(len.max(0) as usize))
            }
            _ => Some(entry.fixed_len(kind)),
        }
    }

    fn embedded(&self, member: Member<'a>, visitor: &mut dyn Visitor<'a>) -> Option<usize> {
        let Member {
            entry,
            bytes,
            source,
        } = member;
        let kind = self.kind_of(entry)?;
        let until_zero = |size: usize| self.until_zero(bytes, size);
        match (kind, self.len_of(member, kind)?) {
            (Type::Text { unit }, len) => {
                let size = len
                    .or_else(|| Some(until_zero(unit)? + 1))?
                    .checked_mul(unit)?;
                let field = bytes.get(..size)?;
                self.spend(size / BYTES_A_VALUE)?;
                visitor.item(entry.name, Item::Text(Text::until_terminator(field, unit)));
                Some(size)
            }
            (_, Some(len)) => self.array(entry.name, kind, bytes, len, visitor),
            (_, None) if entry.array_form() == NVTX_PAYLOAD_ENTRY_FLAG_ARRAY_ZERO_TERMINATED => {
                let element = kind.fixed_size()?;
                Some(self.array(entry.name, kind, bytes, until_zero(element)?, visitor)? + element)
            }
            (_, None) => self.value(entry.name, kind, bytes, source, visitor),
        }
    }

    fn array(
        &self,
        name: &'static str,
        kind: Type,
        bytes: &'a [u8],
        len: usize,
        visitor: &mut dyn Visitor<'a>,
    ) -> Option<usize> {
        let whole = match kind.fixed_size() {
            Some(size) => Some(
                size.checked_mul(len)
                    .filter(|&whole| whole <= bytes.len())?,
            ),
            None => None,
        };
        visitor.item(name, Item::Array);
        self.arrays.set(self.arrays.get() + 1);
        let mut size = Some(0);
        for _ in 0..len {
            let Some(at) = size.filter(|_| whole.is_none() || visitor.wants_elements()) else {
                break;
            };
            size = self
                .value("", kind, &bytes[at..], None, visitor)
                .map(|taken| at + taken);
        }
        self.arrays.set(self.arrays.get() - 1);
        visitor.item("", Item::End);
        size.map(|size| whole.unwrap_or(size))
    }

    /// The size is never 0, nor more than `bytes` has.
    fn value(
        &self,
        name: &'static str,
        kind: Type,
        bytes: &'a [u8],
        selector: Option<isize>,
        visitor: &mut dyn Visitor<'a>,
    ) -> Option<usize> {
        self.spend(1)?;
        let Type::Schema(schema) = kind else {
            let size = kind.fixed_size()?;
            visitor.item(name, plain(kind, bytes.get(..size)?));
            return Some(size);
        };
        let size = match schema.layout {
            Layout::Static | Layout::Dynamic => {
                visitor.item(name, Item::Struct);
                let size = self.members(schema, bytes, visitor);
                visitor.item("", Item::End);
                size
            }
            _ => self.union(name, schema, bytes, selector, visitor),
        };
        size.filter(|size| (1..=bytes.len()).contains(size))
    }

    /// A union is a struct with its one selected member, or else bytes.
    #[inline(never)]
    fn union(
        &self,
        name: &'static str,
        schema: &'static Schema,
        bytes: &'a [u8],
        selector: Option<isize>,
        visitor: &mut dyn Visitor<'a>,
    ) -> Option<usize> {
        match (
            schema.layout,
            selector.map(|index| schema.entries.get(usize::try_from(index).ok()?)),
        ) {
            (Layout::Union, Some(Some(entry))) => {
                let member = entry.offset.and_then(|offset| {
                    Some(Member {
                        entry,
                        bytes: bytes.get(offset..)?,
                        source: None,
                    })
                });
                visitor.item(name, Item::Struct);
                self.depth.set(self.depth.get() + 1);
                self.offer(entry, member, visitor);
                self.depth.set(self.depth.get() - 1);
                visitor.item("", Item::End);
                return schema.size;
            }
            (Layout::Union, Some(None)) => self.has_gap.set(true),
            (Layout::Union, None) => self.meet(Unsupported::UnionWithoutSelector),
            _ => self.meet(Unsupported::InternalSelector),
        }
        visitor.item(name, Item::Bytes(bytes.get(..schema.size?)?));
        schema.size
    }
}

/// The things that we do not decode and that leave a gap.
const GAP_CAUSES: u64 = 1 << Unsupported::EntryType as u32
    | 1 << Unsupported::Pointer as u32
    | 1 << Unsupported::ValueCount as u32
    | 1 << Unsupported::InternalSelector as u32;
const _: () = assert!(Unsupported::ALL.len() <= 64, "each needs a bit");
