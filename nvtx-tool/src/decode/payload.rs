//! Decodes payloads by their schemas. Every read is checked against the payload's size.

use super::attributes::Parts;
use super::schema::{Entry, Struct, Type, Variant};
use super::{array, text};
use crate::fault::{Fault, OrFault};
use crate::{Domain, Field, Value, clock, registry};
use nvtx_sys::*;
use std::cell::Cell;

/// The most values that one payload may yield. Overlapping entries could multiply without it.
const MAX_VALUES: usize = 1 << 16;

const TIME_ROLE: u64 = 7 << 12;
const ENTRY_ROLE: u64 = 3 << 10;

pub(crate) unsafe fn read_all(parts: &mut Parts<'_>, domain: Domain, list: *const nvtxPayloadData_t, count: usize) {
    // SAFETY: the module's contract.
    let list = unsafe { array(list, count) };
    for data in list.iter().filter(|data| data.size > 0 && data.schemaId != NVTX_TYPE_PAYLOAD_SCHEMA_REFERENCED) {
        // SAFETY: the module's contract; only a string may leave its size to us.
        unsafe {
            let bytes = match Type::of(domain, data.schemaId) {
                Some(Type::Text { unit }) if data.size == usize::MAX && !data.payload.is_null() => {
                    text::terminated(data.payload.cast(), unit)
                }
                _ => array(data.payload.cast(), data.size),
            };
            read_one(parts, domain, data.schemaId, bytes, list, true);
        }
    }
}

/// Adds one payload to the parts and gives the size of its first record. With `whole`, a payload
/// of a plain type that holds several values is an array.
pub(crate) unsafe fn read_one(
    parts: &mut Parts<'_>,
    domain: Domain,
    schema: u64,
    bytes: &[u8],
    others: &[nvtxPayloadData_t],
    whole: bool,
) -> Option<usize> {
    let reader = Reader { domain, others, budget: Cell::new(MAX_VALUES.saturating_add(bytes.len())) };
    let mut unnamed = |value| parts.fields.push(Field { name: "", value });
    if schema == NVTX_TYPE_PAYLOAD_SCHEMA_RAW {
        unnamed(Value::Bytes(bytes.into()));
        return Some(bytes.len());
    }
    let size = match Type::of(domain, schema).or_fault(Fault::UnknownHandle)? {
        Type::Struct(fields) => reader.entries(fields, bytes, |entry, value| apply(parts, domain, entry, value)),
        Type::Text { unit } => {
            unnamed(Value::Text(text::from_units(bytes, unit).into()));
            Some(bytes.len())
        }
        kind => reader.value(kind, bytes).and_then(|(first, size)| {
            let (value, size) = if whole && bytes.len() / size > 1 {
                reader.array(kind, bytes, bytes.len() / size)?
            } else {
                (first, size)
            };
            unnamed(value);
            Some(size)
        }),
    };
    size.or_fault(Fault::BadPayload)
}

/// An entry with a role sets an attribute of the event. Any other is a field.
fn apply(parts: &mut Parts<'_>, domain: Domain, entry: &Entry, value: Value) {
    if parts.scope == NVTX_SCOPE_NONE {
        parts.scope = entry.semantics.scope;
    }
    match (value, entry.code) {
        (Value::Text(name), _) if entry.flags & ENTRY_ROLE == NVTX_PAYLOAD_ENTRY_FLAG_EVENT_MESSAGE => {
            (parts.name, parts.registered) = (name.into(), matches!(entry.kind, Type::RegisteredString));
        }
        (Value::Int(color), NVTX_PAYLOAD_ENTRY_TYPE_COLOR_ARGB) => parts.color = Some(color as u32),
        (Value::Int(category), NVTX_PAYLOAD_ENTRY_TYPE_CATEGORY) => parts.category = category as u32,
        (Value::Int(scope), NVTX_PAYLOAD_ENTRY_TYPE_SCOPE_ID) => parts.scope = scope as u64,
        (Value::Int(time), _) if entry.flags & ENTRY_ROLE == NVTX_PAYLOAD_ENTRY_FLAG_TIMESTAMP => {
            let is_end = entry.flags & TIME_ROLE == NVTX_PAYLOAD_ENTRY_FLAG_RANGE_END;
            *(if is_end { &mut parts.end } else { &mut parts.start }) =
                Some(time_on(domain, entry.semantics.clock, time as i64));
        }
        _ if entry.flags & NVTX_PAYLOAD_ENTRY_FLAG_HIDE != 0 => {}
        (value, _) => parts.fields.push(Field { name: entry.name, value }),
    }
}

/// A time on a predefined or registered clock, on ours.
pub(crate) fn time_on(domain: Domain, clock: u64, time: i64) -> u64 {
    let clock = registry::CLOCKS.get(domain, clock).copied().unwrap_or(clock);
    clock::convert(clock, time).or_fault(Fault::UnknownClock).unwrap_or_else(clock::now)
}

/// Made only by `read_one`, whose contract covers the pointers that this follows.
struct Reader<'a> {
    domain: Domain,
    others: &'a [nvtxPayloadData_t],
    budget: Cell<usize>,
}

/// Each method gives what it read and how many bytes that took.
impl Reader<'_> {
    fn entries(&self, fields: &Struct, bytes: &[u8], mut each: impl FnMut(&Entry, Value)) -> Option<usize> {
        let (mut cursor, mut end) = (0_usize, 0);
        // What each entry would mean as the length of a later one.
        let mut lengths = Vec::new();
        let has_lengths = fields
            .entries
            .iter()
            .any(|entry| entry.flags & NVTX_PAYLOAD_ENTRY_FLAG_IS_ARRAY == NVTX_PAYLOAD_ENTRY_FLAG_ARRAY_LENGTH_INDEX);
        for entry in &fields.entries {
            let is_pointer = entry.is_pointer(fields.is_dynamic);
            let align = if is_pointer { align_of::<usize>() } else { entry.kind.align() };
            let at = if entry.offset > 0 {
                entry.offset
            } else {
                cursor.checked_next_multiple_of(align.min(fields.pack))?
            };
            let len = match entry.flags & NVTX_PAYLOAD_ENTRY_FLAG_IS_ARRAY {
                NVTX_PAYLOAD_ENTRY_FLAG_ARRAY_FIXED_SIZE => Some(entry.detail),
                NVTX_PAYLOAD_ENTRY_FLAG_ARRAY_LENGTH_INDEX => Some((*lengths.get(entry.detail)?)?),
                NVTX_PAYLOAD_ENTRY_FLAG_ARRAY_LENGTH_PAYLOAD_INDEX => {
                    Some(self.length_in(self.others.get(entry.detail)?)?)
                }
                0 if matches!(entry.kind, Type::Text { .. }) && entry.detail > 0 => Some(entry.detail),
                _ => None,
            };
            let (value, size) = if is_pointer {
                self.pointed_to(entry, bytes.get(at..)?, len)?
            } else {
                self.embedded(entry, bytes.get(at..)?, len)?
            };
            if has_lengths {
                lengths.push(as_length(&value));
            }
            cursor = at + size;
            end = end.max(cursor);
            each(entry, value);
        }
        Some(if fields.size > 0 {
            fields.size
        } else if fields.is_dynamic {
            end
        } else {
            end.next_multiple_of(fields.align)
        })
    }

    fn embedded(&self, entry: &Entry, bytes: &[u8], len: Option<usize>) -> Option<(Value, usize)> {
        if entry.flags & (NVTX_PAYLOAD_ENTRY_FLAG_OFFSET_FROM_BASE | NVTX_PAYLOAD_ENTRY_FLAG_OFFSET_FROM_HERE) != 0 {
            return None;
        }
        let until_zero = |size: usize| bytes.chunks_exact(size).position(|unit| unit.iter().all(|&byte| byte == 0));
        match (entry.kind, len) {
            (Type::Text { unit }, len) => {
                let size = len.or_else(|| Some(until_zero(unit)? + 1))?.checked_mul(unit)?;
                Some((Value::Text(text::from_units(bytes.get(..size)?, unit).into()), size))
            }
            (kind, Some(len)) => self.array(kind, bytes, len),
            (kind, None) if entry.flags & NVTX_PAYLOAD_ENTRY_FLAG_IS_ARRAY != 0 => {
                let element = self.value(kind, bytes)?.1;
                self.array(kind, bytes, until_zero(element)?).map(|(value, size)| (value, size + element))
            }
            (kind, None) => self.value(kind, bytes),
        }
    }

    /// Follows an address only into another of the event's payloads, or to a string that the client
    /// asked to have copied. Any other stays an address.
    fn pointed_to(&self, entry: &Entry, bytes: &[u8], len: Option<usize>) -> Option<(Value, usize)> {
        let address = unsigned(bytes.get(..size_of::<usize>())?) as usize;
        let pointer = std::ptr::with_exposed_provenance::<u8>(address);
        let rest_of = |other: &nvtxPayloadData_t| {
            other
                .size
                .checked_sub(address.checked_sub(other.payload.addr())?)
                .filter(|_| other.size <= isize::MAX as usize && !other.payload.is_null())
        };
        let value = match (self.others.iter().find_map(|other| rest_of(other).filter(|&rest| rest > 0)), entry.kind) {
            // SAFETY: the bytes lie inside a payload of this event.
            (Some(rest), _) => self.embedded(entry, unsafe { array(pointer, rest) }, len)?.0,
            (None, Type::Text { unit })
                if address != 0 && len.is_none() && entry.flags & NVTX_PAYLOAD_ENTRY_FLAG_DEEP_COPY != 0 =>
            {
                // SAFETY: the flag is the client's word that a string is there.
                Value::Text(text::from_units(unsafe { text::terminated(pointer, unit) }, unit).into())
            }
            _ => Value::Int(address as i128),
        };
        Some((value, size_of::<usize>()))
    }

    fn length_in(&self, data: &nvtxPayloadData_t) -> Option<usize> {
        self.spend()?;
        // SAFETY: it is a payload of this event.
        let bytes = unsafe { array(data.payload.cast(), data.size) };
        // Read alone, so that it cannot refer back.
        let alone = Reader { domain: self.domain, others: &[], budget: Cell::new(64) };
        as_length(&alone.value(Type::of(self.domain, data.schemaId)?, bytes)?.0)
    }

    fn array(&self, kind: Type, bytes: &[u8], len: usize) -> Option<(Value, usize)> {
        let mut size = 0;
        let element = |_| {
            let (value, taken) = self.value(kind, bytes.get(size..)?)?;
            size = size.checked_add(taken)?;
            Some(value)
        };
        let values = (0..len).map(element).collect::<Option<_>>()?;
        Some((Value::Array(values), size))
    }

    fn spend(&self) -> Option<()> {
        self.budget.get().checked_sub(1).map(|left| self.budget.set(left))
    }

    /// The size is never 0, nor more than `bytes` has.
    fn value(&self, kind: Type, bytes: &[u8]) -> Option<(Value, usize)> {
        self.spend()?;
        let (value, size) = match kind {
            Type::Int { size, signed, .. } => {
                let (bits, unused) = (unsigned(bytes.get(..size)?), 128 - 8 * size);
                let value = if signed { Ok((bits << unused) as i128 >> unused) } else { i128::try_from(bits) };
                (value.map_or_else(|_| Value::Text(bits.to_string()), Value::Int), size)
            }
            Type::Float { size: 4, .. } => (f32::from_bits(unsigned(bytes.get(..4)?) as u32).into(), 4),
            Type::Float { size: 8, .. } => (f64::from_bits(unsigned(bytes.get(..8)?) as u64).into(), 8),
            Type::Float { size, .. } | Type::Opaque { size, .. } => (Value::Bytes(bytes.get(..size)?.into()), size),
            Type::Text { .. } => return None,
            Type::RegisteredString => {
                let handle = unsigned(bytes.get(..size_of::<usize>())?) as u64;
                (registry::string(self.domain, handle).unwrap_or("").into(), size_of::<usize>())
            }
            Type::Enum { size, is_bool: true, .. } => (Value::Bool(unsigned(bytes.get(..size)?) != 0), size),
            Type::Enum { size, variants, .. } => (variant(variants, unsigned(bytes.get(..size)?) as u64, size), size),
            Type::Struct(fields) => {
                let mut values = Vec::new();
                let size =
                    self.entries(fields, bytes, |entry, value| values.push(Field { name: entry.name, value }))?;
                (Value::Struct(values), size)
            }
        };
        (1..=bytes.len()).contains(&size).then_some((value, size))
    }
}

/// At most 16 bytes in the machine's order.
fn unsigned(bytes: &[u8]) -> u128 {
    let add = |number: u128, &byte: &u8| number << 8 | u128::from(byte);
    if cfg!(target_endian = "little") { bytes.iter().rfold(0, add) } else { bytes.iter().fold(0, add) }
}

fn variant(variants: &[Variant], value: u64, size: usize) -> Value {
    // A negative C enumerator is registered with all 64 bits.
    let mask = u64::MAX >> (64 - 8 * size);
    if let Some(exact) = variants.iter().find(|variant| variant.value & mask == value) {
        return exact.name.into();
    }
    let flags = variants.iter().filter(|flag| flag.is_flag && flag.value != 0 && value & flag.value == flag.value);
    if value != 0 && flags.clone().fold(0, |all, flag| all | flag.value) == value {
        return flags.map(|flag| flag.name).collect::<Vec<_>>().join("|").into();
    }
    value.into()
}

/// An array of lengths gives the dimensions of an array.
fn as_length(value: &Value) -> Option<usize> {
    match value {
        Value::Int(len) => (*len).max(0).try_into().ok(),
        Value::Array(dimensions) => {
            dimensions.iter().try_fold(1_usize, |len, dimension| len.checked_mul(as_length(dimension)?))
        }
        Value::Struct(fields) => as_length(&fields.first()?.value),
        _ => None,
    }
}
