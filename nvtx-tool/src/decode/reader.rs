//! Walks one payload by its schema. Every read is checked against the payload's size.

use super::array;
use super::schema::{Entry, Struct, Type};
use super::text::{self, Text, is_zero};
use super::visitor::{Item, Length, Visitor};
use crate::registry::DomainId;
use nvtx_sys::scratch::with_values;
use nvtx_sys::*;
use std::cell::Cell;

/// How many more values than bytes a payload may yield. Overlapping entries could multiply without it.
const SPARE_VALUES: usize = 1 << 16;

/// Made only by `Payloads`, whose contract covers the pointers that this follows.
pub(super) struct Reader<'a> {
    domain: DomainId,
    others: &'a [nvtxPayloadData_t],
    budget: Cell<usize>,
}

/// Where an entry lies in one payload.
#[derive(Clone, Copy)]
pub(super) struct Place<'a> {
    /// From the entry to the payload's end.
    bytes: &'a [u8],
    /// The number of its elements or units, if the schema or another entry gives that.
    len: Option<usize>,
    is_pointer: bool,
}

/// Each method gives how many bytes it read, or `None` if the rest cannot be read.
impl<'a> Reader<'a> {
    pub(super) fn new(domain: DomainId, others: &'a [nvtxPayloadData_t], bytes: &[u8]) -> Self {
        Self { domain, others, budget: Cell::new(SPARE_VALUES.saturating_add(bytes.len())) }
    }

    /// Finds the place of each entry. `each` must read it, and give its size.
    pub(super) fn entries(
        &self,
        fields: &Struct,
        bytes: &'a [u8],
        each: &mut dyn FnMut(&Entry, Place<'a>) -> Option<usize>,
    ) -> Option<usize> {
        let end = with_values::<_, 2, _>(fields.lengths, Option::default, |lengths| {
            let (mut cursor, mut end) = (0_usize, 0);
            for entry in fields.entries {
                let is_pointer = entry.is_pointer(fields.is_dynamic);
                let align = if is_pointer { align_of::<usize>() } else { entry.kind.align() };
                let at = if entry.offset > 0 {
                    entry.offset
                } else {
                    cursor.checked_next_multiple_of(align.min(fields.pack))?
                };
                let place = Place { bytes: bytes.get(at..)?, len: self.len_of(entry, fields, lengths)?, is_pointer };
                if let Some(slot) = entry.length_slot {
                    let mut length = Length::new();
                    self.entry(entry, place, &mut length)?;
                    *lengths.get_mut(slot)? = length.0;
                }
                cursor = at + each(entry, place)?;
                end = end.max(cursor);
            }
            Some(end)
        })?;
        Some(match fields.size {
            0 if fields.is_dynamic => end,
            0 => end.next_multiple_of(fields.align),
            size => size,
        })
    }

    fn len_of(&self, entry: &Entry, fields: &Struct, lengths: &[Option<usize>]) -> Option<Option<usize>> {
        Some(match entry.flags & NVTX_PAYLOAD_ENTRY_FLAG_IS_ARRAY {
            NVTX_PAYLOAD_ENTRY_FLAG_ARRAY_FIXED_SIZE => Some(entry.detail),
            NVTX_PAYLOAD_ENTRY_FLAG_ARRAY_LENGTH_INDEX => {
                Some((*lengths.get(fields.entries.get(entry.detail)?.length_slot?)?)?)
            }
            NVTX_PAYLOAD_ENTRY_FLAG_ARRAY_LENGTH_PAYLOAD_INDEX => Some(self.length_in(self.others.get(entry.detail)?)?),
            0 if matches!(entry.kind, Type::Text { .. }) && entry.detail > 0 => Some(entry.detail),
            _ => None,
        })
    }

    pub(super) fn entry(&self, entry: &Entry, place: Place<'a>, visitor: &mut dyn Visitor<'a>) -> Option<usize> {
        let correlation = Some(entry.semantics.correlation).filter(|&domain| domain != 0);
        correlation.inspect(|&domain| visitor.correlate(domain));
        let size = if place.is_pointer {
            self.pointed_to(entry, place, visitor)
        } else {
            self.embedded(entry, place, visitor)
        };
        correlation.inspect(|_| visitor.correlate(0));
        size
    }

    fn embedded(
        &self,
        entry: &Entry,
        Place { bytes, len, .. }: Place<'a>,
        visitor: &mut dyn Visitor<'a>,
    ) -> Option<usize> {
        if entry.flags & (NVTX_PAYLOAD_ENTRY_FLAG_OFFSET_FROM_BASE | NVTX_PAYLOAD_ENTRY_FLAG_OFFSET_FROM_HERE) != 0 {
            return None;
        }
        let until_zero = |size: usize| bytes.chunks_exact(size).position(is_zero);
        match (entry.kind, len) {
            (Type::Text { unit }, len) => {
                let size = len.or_else(|| Some(until_zero(unit)? + 1))?.checked_mul(unit)?;
                visitor.item(entry.name, Item::Text(Text::until_terminator(bytes.get(..size)?, unit)));
                Some(size)
            }
            (kind, Some(len)) => self.array(entry.name, kind, bytes, len, visitor),
            (kind, None) if entry.flags & NVTX_PAYLOAD_ENTRY_FLAG_IS_ARRAY != 0 => {
                let element = kind.fixed_size().or_else(|| self.value("", kind, bytes, &mut Length::new()))?;
                Some(self.array(entry.name, kind, bytes, until_zero(element)?, visitor)? + element)
            }
            (kind, None) => self.value(entry.name, kind, bytes, visitor),
        }
    }

    /// Follows an address only into another of the event's payloads, or to a string that the client
    /// asked to have copied. Any other stays an address.
    #[inline(never)]
    fn pointed_to(&self, entry: &Entry, place: Place<'a>, visitor: &mut dyn Visitor<'a>) -> Option<usize> {
        let address = unsigned(place.bytes.get(..size_of::<usize>())?) as usize;
        let pointer = std::ptr::with_exposed_provenance::<u8>(address);
        let rest_of = |other: &nvtxPayloadData_t| {
            let is_readable = other.size <= isize::MAX as usize && !other.payload.is_null();
            other.size.checked_sub(address.checked_sub(other.payload.addr())?).filter(|&rest| rest > 0 && is_readable)
        };
        let is_copied = address != 0 && place.len.is_none() && entry.flags & NVTX_PAYLOAD_ENTRY_FLAG_DEEP_COPY != 0;
        match (self.others.iter().find_map(rest_of), entry.kind) {
            (Some(rest), _) => {
                // SAFETY: the bytes lie inside a payload of this event.
                _ = self.embedded(entry, Place { bytes: unsafe { array(pointer, rest) }, ..place }, visitor)?
            }
            (None, Type::Text { unit }) if is_copied => {
                // SAFETY: the flag is the client's word that a string is there.
                let bytes = unsafe { text::terminated(pointer, unit) };
                visitor.item(entry.name, Item::Text(Text::until_terminator(bytes, unit)));
            }
            _ => visitor.item(entry.name, Item::Int(address as i128)),
        }
        Some(size_of::<usize>())
    }

    #[inline(never)]
    fn length_in(&self, data: &nvtxPayloadData_t) -> Option<usize> {
        self.spend()?;
        // SAFETY: it is a payload of this event.
        let bytes = unsafe { array(data.payload.cast(), data.size) };
        // Read alone, so that it cannot refer back.
        let (alone, mut length) = (Reader { domain: self.domain, others: &[], budget: Cell::new(64) }, Length::new());
        alone.value("", Type::of(self.domain, data.schemaId)?, bytes, &mut length)?;
        length.0
    }

    pub(super) fn array(
        &self,
        name: &'static str,
        kind: Type,
        bytes: &'a [u8],
        len: usize,
        visitor: &mut dyn Visitor<'a>,
    ) -> Option<usize> {
        let whole = match kind.fixed_size() {
            Some(size) => Some(size.checked_mul(len).filter(|&whole| whole <= bytes.len())?),
            None => None,
        };
        visitor.item(name, Item::Array);
        let mut size = Some(0);
        for _ in 0..len {
            let Some(at) = size.filter(|_| whole.is_none() || visitor.wants_elements()) else { break };
            size = self.value("", kind, &bytes[at..], visitor).map(|taken| at + taken);
        }
        visitor.item("", Item::End);
        size.map(|size| whole.unwrap_or(size))
    }

    fn spend(&self) -> Option<()> {
        self.budget.get().checked_sub(1).map(|left| self.budget.set(left))
    }

    /// The size is never 0, nor more than `bytes` has.
    pub(super) fn value(
        &self,
        name: &'static str,
        kind: Type,
        bytes: &'a [u8],
        visitor: &mut dyn Visitor<'a>,
    ) -> Option<usize> {
        self.spend()?;
        let Type::Struct(fields) = kind else {
            let size = kind.fixed_size()?;
            visitor.item(name, plain(kind, bytes.get(..size)?));
            return Some(size);
        };
        visitor.item(name, Item::Struct);
        let size = self.entries(fields, bytes, &mut |entry, place| self.entry(entry, place, visitor));
        visitor.item("", Item::End);
        size.filter(|size| (1..=bytes.len()).contains(size))
    }
}

/// A value that is no struct, from exactly its bytes.
#[inline(always)]
pub(super) fn plain(kind: Type, bytes: &[u8]) -> Item<'_> {
    match kind {
        Type::Int { size, signed: true, .. } => {
            let unused = 128 - 8 * size;
            Item::Int((unsigned(bytes) << unused) as i128 >> unused)
        }
        Type::Int { .. } => unsigned(bytes).try_into().map_or(Item::Huge(unsigned(bytes)), Item::Int),
        Type::Float { size: 4, .. } => Item::Float(f32::from_bits(unsigned(bytes) as u32).into()),
        Type::Float { size: 8, .. } => Item::Float(f64::from_bits(unsigned(bytes) as u64)),
        Type::RegisteredString => Item::Registered(unsigned(bytes) as usize),
        Type::Enum(variants) => variants.item(unsigned(bytes) as u64),
        _ => Item::Bytes(bytes),
    }
}

/// At most 16 bytes in the machine's order.
#[inline]
fn unsigned(bytes: &[u8]) -> u128 {
    if let Ok(word) = bytes.try_into() {
        return u64::from_ne_bytes(word).into();
    }
    let add = |number: u128, &byte: &u8| number << 8 | u128::from(byte);
    if cfg!(target_endian = "little") { bytes.iter().rfold(0, add) } else { bytes.iter().fold(0, add) }
}
