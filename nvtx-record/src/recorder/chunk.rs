//! One mapped piece of the log, written by one thread at a time.
#![allow(unsafe_code)]

use super::label::Defined;
use crate::format::{Head, chunk};
use memmap2::MmapMut;
use std::sync::atomic::{AtomicU64, Ordering::Release};

pub(super) struct Chunk {
    map: MmapMut,
    pub(super) offset: u64,
    used: usize,
    sum: u64,
    /// The time of the last timed record, or 0.
    pub(super) time: u64,
    /// Each slot's label.
    pub(super) labels: [Option<Defined>; 256],
}

impl Chunk {
    /// The mapping must be zeros that the disk has room for.
    pub(super) fn new(mut map: MmapMut, offset: u64) -> Self {
        let first = u64::from(chunk::MAGIC) | (map.len() as u64) << 32;
        let sum = chunk::checksum(0, first);
        // The first word goes last, so that a chunk which has it is whole.
        word(&mut map, 1).store(chunk::commit(chunk::HEADER_BYTES, sum).to_le(), Release);
        word(&mut map, 0).store(first.to_le(), Release);
        Self { map, offset, used: chunk::HEADER_BYTES, sum, time: 0, labels: [None; 256] }
    }

    #[inline(always)]
    pub(super) fn room(&self) -> usize {
        self.map.len() - self.used
    }

    #[inline(always)]
    pub(super) fn used(&self) -> usize {
        self.used
    }

    #[inline(always)]
    pub(super) fn bytes(&self) -> &[u8] {
        &self.map
    }

    /// Appends a record that there is room for. One store then makes it part of the log, so a crash
    /// at any moment leaves whole records.
    #[inline(always)]
    pub(super) fn append(&mut self, kind: u8, slot: u8, number: u32, body: &[u64]) {
        let head = Head { kind, slot, words: body.len() as u16, number }.pack();
        let (start, end) = (self.used, self.used + 8 + 8 * body.len());
        let (first, rest) = self.map[start..end].split_at_mut(8);
        first.copy_from_slice(&head.to_le_bytes());
        let mut sum = chunk::checksum(self.sum, head);
        for (place, &word) in rest.as_chunks_mut().0.iter_mut().zip(body) {
            *place = word.to_le_bytes();
            sum = chunk::checksum(sum, word);
        }
        (self.used, self.sum) = (end, sum);
        word(&mut self.map, 1).store(chunk::commit(end, sum).to_le(), Release);
    }
}

#[inline(always)]
fn word(map: &mut MmapMut, index: usize) -> &AtomicU64 {
    // SAFETY: a mapping is page-aligned, the slicing checks the bounds, and the borrow is exclusive.
    unsafe { AtomicU64::from_ptr(map[8 * index..][..8].as_mut_ptr().cast()) }
}
