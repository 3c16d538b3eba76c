//! Encodes a derived struct on the stack.

use super::field::{Shape, Visitor};
use super::set::{FieldSet, OwnedPayload};
use super::{Attach, Payload, point_at};
use crate::domain::Target;
use crate::text::{MAX_FIELD_LEN, Source, Text};
use nvtx_sys::{nvtxEventAttributes_t, nvtxPayloadData_t};

/// The stack space that a struct needs: `BYTES` of numbers and `TEXTS` strings.
pub struct Size<const BYTES: usize, const TEXTS: usize>;

/// Carries a `Size` into generic code. It cannot be named outside the crate.
pub trait Room {
    const BYTES: usize;
    const TEXTS: usize;

    fn attach<P: Payload, R>(
        value: &P,
        target: Target,
        attributes: &mut nvtxEventAttributes_t,
        send: impl FnOnce(&mut nvtxEventAttributes_t) -> R,
    ) -> R;

    /// Passes on the struct's block of numbers, aligned to 8.
    fn with_numbers<P: Payload>(value: &P, send: impl FnOnce(&[u8]));
}

#[repr(align(8))]
struct Block<const BYTES: usize>([u8; BYTES]);

/// The offsets are constants once this is inlined. A hand-written `Payload` whose parts disagree
/// gets wrong values, but never makes the tool read out of bounds.
struct Encoder<'a> {
    numbers: &'a mut [u8],
    end: usize,
    texts: core::slice::IterMut<'a, Text<MAX_FIELD_LEN>>,
}

impl Visitor for Encoder<'_> {
    #[inline(always)]
    fn field(&mut self, shape: Shape) {
        self.end = shape.offset_after(self.end);
    }

    #[inline(always)]
    fn element(&mut self, bytes: &[u8]) {
        if let Some(place) = self.numbers.get_mut(self.end..self.end + bytes.len()) {
            place.copy_from_slice(bytes);
        }
        self.end += bytes.len();
    }

    #[inline(always)]
    fn text(&mut self, text: Source<'_>) {
        if let Some(place) = self.texts.next() {
            place.append(text);
        }
    }
}

/// An array of `TEXTS + 1`, which cannot be spelled with a const parameter.
#[repr(C)]
struct List<const TEXTS: usize> {
    first: nvtxPayloadData_t,
    rest: [nvtxPayloadData_t; TEXTS],
}

impl<const BYTES: usize, const TEXTS: usize> Room for Size<BYTES, TEXTS> {
    const BYTES: usize = BYTES;
    const TEXTS: usize = TEXTS;

    #[inline(always)]
    fn attach<P: Payload, R>(
        value: &P,
        target: Target,
        attributes: &mut nvtxEventAttributes_t,
        send: impl FnOnce(&mut nvtxEventAttributes_t) -> R,
    ) -> R {
        let schema = P::schema();
        let id = if BYTES > 0 && schema.size == BYTES { schema.id(target) } else { 0 };
        let mut block = Block([0; BYTES]);
        let mut texts: [_; TEXTS] = core::array::from_fn(|_| Text::new());
        value.visit(&mut Encoder { numbers: &mut block.0, end: 0, texts: texts.iter_mut() });

        let numbers = nvtxPayloadData_t { schemaId: id, size: BYTES, payload: block.0.as_ptr().cast() };
        let mut list = List { first: numbers, rest: [nvtxPayloadData_t::ZERO; TEXTS] };
        let mut count = usize::from(id != 0);
        for (text, field) in texts.iter_mut().zip(schema.fields.iter().filter(|field| field.shape.is_text())) {
            if let Some(data) = field.data(target, text.terminated()) {
                *count.checked_sub(1).map_or(&mut list.first, |index| &mut list.rest[index]) = data;
                count += 1;
            }
        }
        point_at(attributes, (&raw const list).cast(), count);
        send(attributes)
    }

    #[inline(always)]
    fn with_numbers<P: Payload>(value: &P, send: impl FnOnce(&[u8])) {
        let mut block = Block([0; BYTES]);
        value.visit(&mut Encoder { numbers: &mut block.0, end: 0, texts: [].iter_mut() });
        send(&block.0);
    }
}

impl<T: Payload> Attach for &T {
    const IS_SMALL_STRUCT: bool = T::Room::TEXTS == 0 && T::Room::BYTES <= 64;

    #[inline(always)]
    fn attach<R>(
        self,
        target: Target,
        attributes: &mut nvtxEventAttributes_t,
        send: impl FnOnce(&mut nvtxEventAttributes_t) -> R,
    ) -> R {
        T::Room::attach(self, target, attributes, send)
    }

    fn keep(self) -> OwnedPayload {
        OwnedPayload { fields: FieldSet::of(self), scalar: None }
    }
}
