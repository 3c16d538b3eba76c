//! Encodes a derived struct: on the stack if it is small, and else in scratch memory.
#![allow(unsafe_code)]

use super::field::{Shape, Visitor};
use super::set::{FieldSet, OwnedPayload};
use super::{Attach, Payload, point_at};
use crate::domain::Target;
use crate::text::{MAX_FIELD_LEN, Source, Text};
use nvtx_support::scratch::with_values;
use nvtx_sys::{nvtxEventAttributes_t, nvtxPayloadData_t};

/// How many words of numbers, and how many strings, are encoded on the stack.
const INLINE_WORDS: usize = 32;
const INLINE_TEXTS: usize = 3;

/// The room that a struct needs: `BYTES` of numbers and `TEXTS` strings.
pub struct Size<const BYTES: usize, const TEXTS: usize>;

/// Carries a `Size` into generic code. It cannot be named outside the crate.
pub trait Buffer {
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

/// Passes on `size` zero bytes that start on a multiple of 8, or none if there is no memory.
#[inline(always)]
fn with_block<R>(size: usize, then: impl FnOnce(&mut [u8]) -> R) -> R {
    with_values::<u64, INLINE_WORDS, R>(
        size.div_ceil(8),
        || 0,
        #[inline(always)]
        |words| {
            let len = if size <= size_of_val(words) { size } else { 0 };
            // SAFETY: the same memory, and any eight bytes are a valid `u64`.
            then(unsafe { core::slice::from_raw_parts_mut(words.as_mut_ptr().cast(), len) })
        },
    )
}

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

/// Lists the encoded parts for the tool, and gives how many there are.
#[inline(always)]
fn list_parts<P: Payload>(
    target: Target,
    numbers: &[u8],
    texts: &mut [Text<MAX_FIELD_LEN>],
    list: &mut [nvtxPayloadData_t],
) -> usize {
    let (schema, size) = (P::schema(), numbers.len());
    let id = if size > 0 && schema.size == size {
        schema.id(target)
    } else {
        0
    };
    list[0] = nvtxPayloadData_t {
        schemaId: id,
        size,
        payload: numbers.as_ptr().cast(),
    };
    let mut count = usize::from(id != 0);
    for (text, field) in texts
        .iter_mut()
        .zip(schema.fields.iter().filter(|field| field.shape.is_text()))
    {
        if let Some((data, place)) = field
            .data(target, text.terminated())
            .zip(list.get_mut(count))
        {
            *place = data;
            count += 1;
        }
    }
    count
}

impl<const BYTES: usize, const TEXTS: usize> Buffer for Size<BYTES, TEXTS> {
    const BYTES: usize = BYTES;
    const TEXTS: usize = TEXTS;

    #[inline(always)]
    fn attach<P: Payload, R>(
        value: &P,
        target: Target,
        attributes: &mut nvtxEventAttributes_t,
        send: impl FnOnce(&mut nvtxEventAttributes_t) -> R,
    ) -> R {
        with_block(
            BYTES,
            #[inline(always)]
            |numbers| {
                with_values::<_, INLINE_TEXTS, R>(
                    TEXTS,
                    Text::new,
                    #[inline(always)]
                    |texts| {
                        value.visit(&mut Encoder {
                            numbers,
                            end: 0,
                            texts: texts.iter_mut(),
                        });
                        with_values::<_, { INLINE_TEXTS + 1 }, R>(
                            TEXTS + 1,
                            || nvtxPayloadData_t::ZERO,
                            #[inline(always)]
                            |list| {
                                let count = list_parts::<P>(target, numbers, texts, list);
                                point_at(attributes, list.as_ptr(), count);
                                send(attributes)
                            },
                        )
                    },
                )
            },
        )
    }

    #[inline(always)]
    fn with_numbers<P: Payload>(value: &P, send: impl FnOnce(&[u8])) {
        with_block(BYTES, |numbers| {
            value.visit(&mut Encoder {
                numbers,
                end: 0,
                texts: [].iter_mut(),
            });
            if numbers.len() == BYTES {
                send(numbers);
            }
        });
    }
}

impl<T: Payload> Attach for &T {
    #[inline(always)]
    fn attach<R>(
        self,
        target: Target,
        attributes: &mut nvtxEventAttributes_t,
        send: impl FnOnce(&mut nvtxEventAttributes_t) -> R,
    ) -> R {
        T::Buffer::attach(self, target, attributes, send)
    }

    fn keep(self) -> OwnedPayload {
        OwnedPayload {
            fields: FieldSet::of(self),
            scalar: None,
        }
    }
}
