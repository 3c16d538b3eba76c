//! Payloads that own their data, for events that are sent later or more than once.
#![allow(unsafe_code)]

use super::field::{FieldType, Shape, Visitor};
use super::scalar::{self, Scalar};
use super::schema::Field;
use super::{Attach, Payload, point_at};
use crate::domain::Target;
use crate::text::{MAX_FIELD_LEN, Source, Text};
use core::ops::Range;
use nvtx_support::has_nul;
use nvtx_support::scratch::with_buffer;
use nvtx_sys::nvtxEventAttributes_t;

/// The most fields of a set that reach a tool.
const MAX_FIELDS: usize = 128;
/// A list of up to this many payloads is put together on the stack.
pub(crate) const INLINE_FIELDS: usize = 16;

#[derive(Clone, Debug, Default)]
pub struct OwnedPayload {
    pub(crate) fields: FieldSet,
    pub(crate) scalar: Option<Scalar>,
}

impl OwnedPayload {
    pub(crate) fn into_fields(mut self) -> FieldSet {
        if let Some(scalar) = self.scalar {
            scalar.add_to(&mut self.fields);
        }
        self.fields
    }
}

/// Bytes that start on a multiple of 8.
#[derive(Clone, Debug, Default)]
pub(crate) struct AlignedBytes(Vec<u64>);

impl AlignedBytes {
    /// Appends `size` bytes, padded with zeros to a multiple of 8, and gives where they start.
    #[inline]
    pub(crate) fn append(&mut self, bytes: &[u8], size: usize) -> usize {
        let start = self.0.len() * 8;
        self.0.resize(self.0.len() + size.div_ceil(8), 0);
        let len = bytes.len().min(size);
        self.bytes_mut()[start..start + len].copy_from_slice(&bytes[..len]);
        start
    }

    #[inline]
    pub(crate) fn bytes(&self) -> &[u8] {
        // SAFETY: the same memory, and any `u64` is eight valid bytes.
        unsafe { core::slice::from_raw_parts(self.0.as_ptr().cast(), self.0.len() * 8) }
    }

    #[inline]
    fn bytes_mut(&mut self) -> &mut [u8] {
        // SAFETY: the same memory, and any eight bytes are a valid `u64`.
        unsafe { core::slice::from_raw_parts_mut(self.0.as_mut_ptr().cast(), self.0.len() * 8) }
    }

    pub(crate) fn clear(&mut self) {
        self.0.clear();
    }
}

/// Fields chosen at run time. Each is sent as a payload of its own.
#[derive(Clone, Debug, Default)]
pub struct FieldSet {
    /// Each range lies within `data`. A number's has its shape's size, and a text's ends in its
    /// terminator.
    entries: Vec<(&'static Field, Range<usize>)>,
    data: AlignedBytes,
}

impl FieldSet {
    /// A set with no fields.
    pub const fn new() -> Self {
        Self {
            entries: Vec::new(),
            data: AlignedBytes(Vec::new()),
        }
    }

    pub(crate) fn of<T: Payload>(value: &T) -> Self {
        let mut set = Self::default();
        value.visit(&mut SetWriter {
            set: &mut set,
            fields: T::schema().fields.iter(),
            current: None,
            buffer: 0..0,
        });
        set
    }

    /// Adds a copy of the value.
    #[inline(never)]
    pub fn add<T: FieldType + ?Sized>(&mut self, field: &'static Field, value: &T) {
        let fields = core::slice::from_ref(field).iter();
        super::field::visit(
            value,
            &mut SetWriter {
                set: self,
                fields,
                current: None,
                buffer: 0..0,
            },
        );
    }

    /// The short way to add a number of up to eight bytes, which lies at the start of `word`. It
    /// says whether that worked, which it does once the set has grown large enough.
    #[inline(always)]
    pub fn try_add_word(&mut self, field: &'static Field, word: [u8; 8]) -> bool {
        let size = field.shape.element;
        if !(1..=8).contains(&size) || field.shape.array.is_some() || !self.has_room(1) {
            return false;
        }
        self.data.0.spare_capacity_mut()[0].write(u64::from_ne_bytes(word));
        // SAFETY: there is buffer, and the word has been written.
        unsafe { self.commit(field, 1, size) };
        true
    }

    /// The same for a string that needs no cutting or cleaning, which is copied a word at a time.
    #[inline(always)]
    pub fn try_add_text(&mut self, field: &'static Field, text: &str) -> bool {
        let (words, rest) = text.as_bytes().as_chunks::<8>();
        if !field.shape.is_text() || text.len() > MAX_FIELD_LEN || !self.has_room(words.len() + 1) {
            return false;
        }
        let buffer = &mut self.data.0.spare_capacity_mut()[..=words.len()];
        for (place, &word) in buffer.iter_mut().zip(words) {
            let word = u64::from_ne_bytes(word);
            if has_nul(word) {
                return false;
            }
            place.write(word);
        }
        // The last word has the rest of the text, and then zeros.
        let mut last = 0_u64;
        for &byte in rest.iter().rev() {
            if byte == 0 {
                return false;
            }
            last = last << 8 | u64::from(byte);
        }
        buffer[words.len()].write(last.to_le());
        // SAFETY: there is buffer, and every word of it has been written.
        unsafe { self.commit(field, words.len() + 1, text.len() + 1) };
        true
    }

    /// Adds a field whose value of `size` bytes lies in the next so many `words` of the data.
    ///
    /// # Safety
    /// `has_room(words)` must hold, and those words must have been written.
    #[inline(always)]
    unsafe fn commit(&mut self, field: &'static Field, words: usize, size: usize) {
        let (count, len) = (self.entries.len(), self.data.0.len());
        let entry = (field, 8 * len..8 * len + size);
        // SAFETY: both lists have the capacity, and their new items are written.
        unsafe {
            self.entries.as_mut_ptr().add(count).write(entry);
            self.entries.set_len(count + 1);
            self.data.0.set_len(len + words);
        }
    }

    /// Whether one more field of so many words needs no allocation.
    #[inline(always)]
    fn has_room(&self, words: usize) -> bool {
        let data = &self.data.0;
        self.entries.len() != self.entries.capacity() && data.capacity() - data.len() >= words
    }

    /// These fields, with those of `newer` added or put in place of the ones of the same name.
    pub fn updated(&self, newer: &Self) -> Self {
        let mut set = Self::default();
        let kept = self
            .iter()
            .filter(|(old, _)| newer.iter().all(|(new, _)| new.name != old.name));
        for (field, bytes) in kept.chain(newer.iter()) {
            set.put(field, bytes, bytes.len());
        }
        set
    }

    /// Whether it has no field.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    /// Removes the fields, and keeps their memory.
    #[inline]
    pub fn clear(&mut self) {
        self.entries.clear();
        self.data.clear();
    }

    #[inline]
    pub(crate) fn iter(&self) -> impl Iterator<Item = (&'static Field, &[u8])> + Clone {
        self.entries
            .iter()
            .take(MAX_FIELDS)
            .map(|(field, range)| (*field, &self.data.bytes()[range.clone()]))
    }

    #[inline]
    fn put(&mut self, field: &'static Field, bytes: &[u8], size: usize) -> Range<usize> {
        let start = self.data.append(bytes, size);
        self.entries.push((field, start..start + size));
        start..start + size
    }
}

struct SetWriter<'a> {
    set: &'a mut FieldSet,
    fields: core::slice::Iter<'static, Field>,
    current: Option<&'static Field>,
    /// What is left to fill of the current number or array.
    buffer: Range<usize>,
}

impl Visitor for SetWriter<'_> {
    #[inline(always)]
    fn field(&mut self, _: Shape) {
        self.current = self.fields.next();
        self.buffer = match self.current {
            Some(field) if field.shape.size() > 0 => self.set.put(field, &[], field.shape.size()),
            _ => 0..0,
        };
    }

    #[inline(always)]
    fn element(&mut self, bytes: &[u8]) {
        if bytes.len() <= self.buffer.len() {
            self.set.data.bytes_mut()[self.buffer.start..][..bytes.len()].copy_from_slice(bytes);
            self.buffer.start += bytes.len();
        }
    }

    fn text(&mut self, source: Source<'_>) {
        if let Some(field) = self.current.filter(|field| field.shape.is_text()) {
            let mut text = Text::<MAX_FIELD_LEN>::new();
            text.append(source);
            let text = text.terminated();
            self.set.put(field, text, text.len());
        }
    }
}

/// Fields and a number. The number goes alone in the scalar slot, or else as one more field.
#[derive(Clone, Copy, Debug)]
pub struct SetPayload<'a>(pub &'a FieldSet, pub Option<Scalar>);

impl Attach for SetPayload<'_> {
    #[inline(always)]
    fn attach<R>(
        self,
        target: Target,
        attributes: &mut nvtxEventAttributes_t,
        send: impl FnOnce(&mut nvtxEventAttributes_t) -> R,
    ) -> R {
        with_buffer::<_, INLINE_FIELDS, R>(
            self.0.entries.len() + 1,
            #[inline(always)]
            |list| {
                let mut count = 0;
                for (field, bytes) in self.0.iter().take(list.len() - 1) {
                    if let Some(data) = field.data(target, bytes) {
                        list[count].write(data);
                        count += 1;
                    }
                }
                let number;
                if let Some(scalar) = self.1 {
                    scalar.attach(target, attributes, |_| ());
                    number = scalar::bits(attributes);
                    if count > 0
                        && let Some(data) = scalar::as_data(target, attributes, &number)
                    {
                        list[count].write(data);
                        count += 1;
                    }
                }
                point_at(attributes, list.as_ptr().cast(), count);
                send(attributes)
            },
        )
    }

    fn keep(self) -> OwnedPayload {
        OwnedPayload {
            fields: self.0.clone(),
            scalar: self.1,
        }
    }
}
