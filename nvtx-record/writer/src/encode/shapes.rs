//! Fields whose names and types stand once a chunk, as the *shape* in their label.

use crate::thread::{Encoder, Session};
use nvtx_record_format::v3::{ENDS_PAYLOAD, tag};
use nvtx_support::cut_text;
use nvtx_tool::__private::{Call, Flat, FlatPayloads, Item, Name, Values};

/// An event's payloads, if its label is to have their shape.
pub(super) type Shape<'a> = Option<FlatPayloads<'a>>;

/// A computed name has a new label each
/// time, and only values that have their own names can be cut short.
#[inline(always)]
pub(super) fn of<'a>(session: Session<'_>, call: &Call<'a>) -> Shape<'a> {
    match (call.name, call.values) {
        (Name::Registered(_), Values::Payloads(payloads)) if !session.must_fit() => {
            payloads.as_flat()
        }
        _ => None,
    }
}

/// Ends a label's definition: with the fields for the reader, and the schemas for `is_in`.
pub(super) fn define(body: &mut Encoder<'_>, payloads: FlatPayloads<'_>) {
    body.words([payloads.fields().count() as u32]);
    for (name, flat, ends_payload) in payloads.fields() {
        let (tag, size) = match flat {
            Flat::Signed(size) => (tag::INT, size),
            Flat::Unsigned(size) => (tag::UINT, size),
            Flat::Float(size) => (tag::FLOAT, size),
            Flat::Bool => (tag::BOOL, 1),
            Flat::Text => (tag::TEXT, 0),
        };
        let end = if ends_payload { ENDS_PAYLOAD } else { 0 };
        body.words([tag | (size as u32) << 8 | end]).text(name);
    }
    for id in payloads.schema_ids() {
        body.long(id);
    }
    body.words([payloads.schema_ids().len() as u32]);
}

/// Whether the definition of a label that has a shape ends with that of these payloads.
#[inline(always)]
pub(super) fn is_in(definition: &[u32], payloads: FlatPayloads<'_>) -> bool {
    let ids = payloads.schema_ids();
    let Some((&count, before)) = definition.split_last() else {
        return false;
    };
    let Some(first) = before.len().checked_sub(2 * ids.len()) else {
        return false;
    };
    let is_same =
        |(id, &words): (u64, &[u32; 2])| [id as u32, (id >> 32) as u32] == words.map(u32::from_le);
    u32::from_le(count) as usize == ids.len() && ids.zip(before[first..].as_chunks().0).all(is_same)
}

#[inline(never)]
pub(super) fn write(session: Session<'_>, encoder: &mut Encoder<'_>, payloads: FlatPayloads<'_>) {
    let longest = session.log().longest_text();
    payloads.for_each(
        #[inline(always)]
        |item| match item {
            Item::Bytes(bytes) => match bytes.try_into() {
                Ok(word) => _ = encoder.long(u64::from_le_bytes(word)),
                Err(_) => _ = encoder.bytes(bytes),
            },
            Item::Text(text) => text.with_str(
                #[inline(always)]
                |text| _ = encoder.text(cut_text(text, longest)),
            ),
            _ => {}
        },
    );
}
