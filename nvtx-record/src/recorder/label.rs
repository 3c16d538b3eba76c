//! Labels: what many events have in common. A chunk defines one once and then refers to it by a slot.

use super::body::Body;
use super::chunk::Chunk;
use crate::format::kind;
use nvtx_tool::{Category, Domain, Event};

/// Where the name's bytes begin in a label's record: after the head, two words and the length.
const NAME_OFFSET: usize = 32;

#[derive(Clone, Copy)]
pub(super) struct Label<'a> {
    pub(super) domain: Domain,
    pub(super) name: &'a str,
    pub(super) category: Option<Category>,
    pub(super) color: Option<u32>,
}

/// What a chunk remembers of the label in a slot.
#[derive(Clone, Copy)]
pub(super) struct Defined {
    key: Key,
    name_at: std::num::NonZeroUsize,
}

/// All of a label but the middle of a name of over 16 bytes.
#[derive(Clone, Copy)]
struct Key([u64; 5]);

impl Key {
    #[inline(always)]
    fn slot(self) -> u8 {
        let mixed = self.0.iter().fold(0_u64, |mixed, &word| mixed.rotate_left(29) ^ word);
        (mixed.wrapping_mul(0x9E37_79B9_7F4A_7C15) >> 56) as u8
    }

    #[inline(always)]
    fn equals(self, other: &Self) -> bool {
        self.0.iter().zip(other.0).fold(0, |difference, (&ours, theirs)| difference | (ours ^ theirs)) == 0
    }
}

impl<'a> Label<'a> {
    #[inline(always)]
    pub(super) fn of(event: &Event<'a>) -> Self {
        Self { domain: event.domain, name: event.name, category: event.category, color: event.color }
    }

    #[inline(always)]
    fn key(&self) -> Key {
        let name = self.name.as_bytes();
        let (first, last) = if let (Some(&first), Some(&last)) = (name.first_chunk(), name.last_chunk()) {
            (u64::from_le_bytes(first), u64::from_le_bytes(last))
        } else if let (Some(&first), Some(&last)) = (name.first_chunk(), name.last_chunk()) {
            (u32::from_le_bytes(first).into(), u32::from_le_bytes(last).into())
        } else {
            (name.iter().fold(0, |bytes, &byte| bytes << 8 | u64::from(byte)), 0)
        };
        let color = self.color.map_or(0, |color| 1 << 32 | u64::from(color));
        // A category's name lasts, so its address changes just when the category is renamed.
        let category = self.category.map_or(0, |category| {
            u64::from(category.id) | category.name.map_or(0, |name| (name.as_ptr().addr() as u64) << 32)
        });
        Key([first, last, name.len() as u64 | u64::from(self.domain.id) << 32, color, category])
    }

    /// This label's slot, if the chunk has it defined.
    #[inline(always)]
    pub(super) fn slot_in(&self, chunk: &Chunk) -> Option<u8> {
        let key = self.key();
        let defined = chunk.labels[usize::from(key.slot())].as_ref().filter(|defined| key.equals(&defined.key))?;
        (self.name.len() <= 16 || chunk.bytes()[defined.name_at.get()..].starts_with(self.name.as_bytes()))
            .then_some(key.slot())
    }

    /// Writes the definition, which there must be room for, and gives its slot.
    pub(super) fn define(&self, chunk: &mut Chunk, body: &mut Body) -> u8 {
        let key @ Key([.., color, category]) = self.key();
        body.0.clear();
        body.words(&[color, category as u32 as u64]).text(self.name).text(self.domain.name).text(self.category_name());
        chunk.labels[usize::from(key.slot())] =
            std::num::NonZeroUsize::new(chunk.used() + NAME_OFFSET).map(|name_at| Defined { key, name_at });
        chunk.append(kind::LABEL, key.slot(), self.domain.id, &body.0);
        key.slot()
    }

    pub(super) fn category_name(&self) -> &'static str {
        self.category.and_then(|category| category.name).unwrap_or("")
    }
}
