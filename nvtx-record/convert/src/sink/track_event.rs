//! Encodes Perfetto's `TrackEvent` in one pass. There is one for each end of each range, and prost
//! would copy its texts and take two passes for each level of nesting.
//!
//! The parts of a message may simply follow one another, so each function appends to the event.

use crate::model::{Field, Value};
use prost::encoding::{double, encode_varint, fixed64};

// The numbers of `TracePacket`'s fields, and of a packet in the trace.
const PACKET: u64 = 1;
const TIME: u64 = 8;
const SEQUENCE: u64 = 10;
const EVENT: u64 = 11;
const FLAGS: u64 = 13;

// Those of `TrackEvent`.
const ANNOTATION: u64 = 4;
const KIND: u64 = 9;
const NAME_ID: u64 = 10;
const TRACK: u64 = 11;
pub(super) const CATEGORY: u64 = 22;
pub(super) const NAME: u64 = 23;
pub(super) const PLACE_ID: u64 = 34;
pub(super) const COUNTER_VALUE: u32 = 44;
const FLOW: u32 = 47;

// Those of `DebugAnnotation`.
const BOOL: u64 = 2;
const UINT: u64 = 3;
const INT: u64 = 4;
const DOUBLE: u32 = 5;
const TEXT: u64 = 6;
const FIELD_NAME: u64 = 10;

/// A key is a field's number times 8, plus this if a length follows.
const HAS_LENGTH: u64 = 2;

/// What every event begins with. The bytes are below 128.
pub(super) struct Head {
    pub(super) time: u64,
    pub(super) sequence: u8,
    /// This and `name_id` are left out if they are 0.
    pub(super) flags: u8,
    pub(super) kind: u8,
    pub(super) track: u64,
    pub(super) name_id: u64,
}

/// Appends an event's packet. `rest` appends to the event.
#[inline(always)]
pub(super) fn packet(buffer: &mut Vec<u8>, head: Head, rest: impl FnOnce(&mut Vec<u8>)) {
    let key = |field: u64| (field << 3) as u8;
    let nested = |field: u64| key(field) | HAS_LENGTH as u8;
    let packet = buffer.len() + 2;
    buffer.extend_from_slice(&[nested(PACKET), 0, key(SEQUENCE), head.sequence, key(TIME)]);
    varint(buffer, head.time);
    if head.flags != 0 {
        buffer.extend_from_slice(&[key(FLAGS), head.flags]);
    }
    let event = buffer.len() + 2;
    buffer.extend_from_slice(&[nested(EVENT), 0, key(KIND), head.kind, key(TRACK)]);
    varint(buffer, head.track);
    if head.name_id != 0 {
        number(buffer, NAME_ID, head.name_id);
    }
    rest(buffer);
    end_message(buffer, event);
    end_message(buffer, packet);
}

/// Appends the values as annotations, and each arrow once.
pub(super) fn fields<'a>(buffer: &mut Vec<u8>, fields: impl IntoIterator<Item = &'a Field>) {
    let mut flows = Vec::new();
    for field in fields {
        if let Value::Flow(flow) = field.value {
            flows.push(flow);
        } else if field.value.is_shown() {
            annotation(buffer, &field.name, &field.value);
        }
    }
    flows.sort_unstable();
    flows.dedup();
    fixed64::encode_repeated(FLOW, &flows, buffer);
}

pub(super) fn annotation(buffer: &mut Vec<u8>, name: &str, value: &Value) {
    let annotation = begin_message(buffer, ANNOTATION);
    match *value {
        Value::Int(value) => number(buffer, INT, value as u64),
        Value::Uint(value) => number(buffer, UINT, value),
        Value::Float(value) => double::encode(DOUBLE, &value, buffer),
        Value::Bool(value) => number(buffer, BOOL, value.into()),
        Value::Text(ref value) => text(buffer, TEXT, value),
        Value::Flow(_) | Value::Span { .. } | Value::Amended(_) => {}
    }
    // Perfetto drops a value that has no name.
    let name = if name.is_empty() { "payload" } else { name };
    text(buffer, FIELD_NAME, name);
    end_message(buffer, annotation);
}

#[inline(always)]
pub(super) fn text(buffer: &mut Vec<u8>, field: u64, text: &str) {
    key_and_number(buffer, field << 3 | HAS_LENGTH, text.len() as u64);
    buffer.extend_from_slice(text.as_bytes());
}

#[inline(always)]
pub(super) fn number(buffer: &mut Vec<u8>, field: u64, value: u64) {
    key_and_number(buffer, field << 3, value);
}

#[inline(always)]
fn key_and_number(buffer: &mut Vec<u8>, key: u64, value: u64) {
    if key | value < 0x80 {
        buffer.extend_from_slice(&[key as u8, value as u8]);
    } else {
        varint(buffer, key);
        varint(buffer, value);
    }
}

/// Seven bits a byte, with the top bit set in all but the last.
#[inline(always)]
fn varint(buffer: &mut Vec<u8>, value: u64) {
    if value < 0x80 {
        return buffer.push(value as u8);
    }
    if value >> 56 != 0 {
        return encode_varint(value, buffer);
    }
    let len = value.ilog2() as usize / 7 + 1;
    // Each step parts the groups of bits in the middle: 56 into 28, 14 and 7.
    let mut spread = value & 0x0FFF_FFFF | (value & !0x0FFF_FFFF) << 4;
    spread = spread & 0x0000_3FFF_0000_3FFF | (spread & 0x0FFF_C000_0FFF_C000) << 2;
    spread = spread & 0x007F_007F_007F_007F | (spread & 0x3F80_3F80_3F80_3F80) << 1;
    let continued = 0x8080_8080_8080_8080_u64 >> (8 * (9 - len));
    buffer.extend_from_slice(&(spread | continued).to_le_bytes());
    buffer.truncate(buffer.len() - (8 - len));
}

/// Leaves one byte for the message's length, and gives where its body starts.
#[inline(always)]
fn begin_message(buffer: &mut Vec<u8>, field: u64) -> usize {
    key_and_number(buffer, field << 3 | HAS_LENGTH, 0);
    buffer.len()
}

#[inline(always)]
fn end_message(buffer: &mut Vec<u8>, start: usize) {
    match buffer.len() - start {
        len @ ..0x80 => buffer[start - 1] = len as u8,
        len => insert_length(buffer, start, len),
    }
}

fn insert_length(buffer: &mut Vec<u8>, start: usize, len: usize) {
    let end = buffer.len();
    varint(buffer, len as u64);
    let mut length = [0; 10];
    let size = buffer.len() - end;
    length[..size].copy_from_slice(&buffer[end..]);
    buffer.copy_within(start..end, start - 1 + size);
    buffer[start - 1..][..size].copy_from_slice(&length[..size]);
    buffer.pop();
}

#[cfg(test)]
mod tests {
    use super::*;
    use prost::encoding::bytes;

    #[test]
    fn numbers_and_lengths_of_every_size_are_as_prost_has_them() {
        for value in (0..64).flat_map(|bits| [(1 << bits) - 1, 1 << bits, (u64::MAX / 3) >> bits]) {
            let (mut ours, mut theirs) = (Vec::new(), Vec::new());
            number(&mut ours, PLACE_ID, value);
            prost::encoding::uint64::encode(PLACE_ID as u32, &value, &mut theirs);
            assert_eq!(ours, theirs, "{value}");
        }
        for len in [0, 127, 128, 16_383, 16_384, 1 << 21] {
            let body = Vec::from_iter((0..len).map(|index| index as u8));
            let (mut ours, mut theirs) = (Vec::new(), Vec::new());
            let start = begin_message(&mut ours, EVENT);
            ours.extend(&body);
            end_message(&mut ours, start);
            bytes::encode(EVENT as u32, &body, &mut theirs);
            assert!(ours == theirs, "{len}");
        }
    }
}
