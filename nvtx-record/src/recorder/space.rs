//! Gives out chunks, without a lock: from the end of a growing log, or from the slots of a ring or
//! pool.

use super::log::{Log, Word};
use super::process::ProcessState;
use super::{protocol, system};
use crate::format::v2::{Commit, Layout, Loss, Mode, SMALL, chunk, header, slot, trim};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// The most memory that a process's threads hold in large chunks.
const MAX_IN_LARGE_CHUNKS: u64 = 16 << 20;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Size {
    Small,
    Large,
}

/// A piece of the log that one thread writes. It may be used only while that log is held.
#[derive(Clone, Copy)]
pub(super) struct Chunk {
    pub(super) start: *mut u8,
    /// 0 for no chunk.
    pub(super) size: u32,
    pub(super) slot: u32,
    pub(super) sequence: u64,
}

impl Chunk {
    pub(super) const NONE: Self = Self {
        start: std::ptr::null_mut(),
        size: 0,
        slot: 0,
        sequence: 0,
    };

    pub(super) fn is_none(self) -> bool {
        self.size == 0
    }

    /// A word of its header. There must be a chunk.
    pub(super) fn word(&self, index: usize) -> Word<'_> {
        // SAFETY: a chunk is aligned, and begins with its header, whose words are only used as
        // atomics.
        Word(unsafe { AtomicU64::from_ptr(self.start.cast::<u64>().add(index)) })
    }

    /// Its first `used` words, which must have been committed.
    pub(super) fn words(&self, used: usize) -> &[u32] {
        if self.is_none() {
            &[]
        } else {
            // SAFETY: they lie inside the chunk, and are no longer changed.
            unsafe {
                std::slice::from_raw_parts(self.start.cast(), used.min(self.size as usize / 4))
            }
        }
    }
}

/// The slots of one size in a ring or pool.
struct Slots {
    first: u64,
    count: u64,
    size: u64,
    cursor: usize,
}

impl Slots {
    fn of(layout: Layout, size: Size) -> Self {
        match size {
            Size::Small => Self {
                first: 0,
                count: layout.small_slots,
                size: SMALL,
                cursor: header::SMALL_CURSOR,
            },
            Size::Large => Self {
                first: layout.small_slots,
                count: layout.large_slots,
                size: layout.block,
                cursor: header::LARGE_CURSOR,
            },
        }
    }
}

impl Log {
    /// Whether one more thread may hold a large chunk. Half of a ring's are kept for going round.
    pub(super) fn can_spare_large_chunk(&self, process: &ProcessState) -> bool {
        let most = if self.layout.mode == Mode::Grow {
            u64::MAX
        } else {
            self.layout.large_slots / 2
        };
        u64::from(process.large_chunks.load(Relaxed))
            <= most.min(MAX_IN_LARGE_CHUNKS / self.layout.block)
    }

    /// A chunk that can be written without a fault. A ring or pool gives the other size if it must.
    pub(super) fn claim(&self, process: &ProcessState, size: Size) -> Result<Chunk, Loss> {
        let (began, other) = (
            nvtx_tool::now(),
            if size == Size::Small {
                Size::Large
            } else {
                Size::Small
            },
        );
        let claimed = match (self.layout.mode, size) {
            (Mode::Grow, Size::Small) => self.claim_small(),
            (Mode::Grow, Size::Large) => {
                self.claim_block(self.layout.block).map(|(_, chunk)| chunk)
            }
            _ => self
                .claim_slot(process, size)
                .or_else(|_| self.claim_slot(process, other)),
        };
        match claimed {
            Ok(chunk) => {
                _ = process
                    .large_chunks
                    .fetch_add((u64::from(chunk.size) > SMALL).into(), Relaxed)
            }
            Err(Loss::SIZE_LIMIT) => self.stop_at_size_limit(),
            Err(loss) => self.note_failure(loss, began),
        }
        claimed
    }

    fn populate(&self, offset: u64, size: u64) -> Result<Chunk, Loss> {
        let start = self.region.populate(offset, size)?;
        Ok(Chunk {
            start,
            size: size as u32,
            ..Chunk::NONE
        })
    }

    /// Takes the next block, of which the first `size` bytes are to be a chunk. They are backed by
    /// disk before they are taken, so that a failure leaves no gap.
    fn claim_block(&self, size: u64) -> Result<(u64, Chunk), Loss> {
        let blocks = self.word(header::BLOCKS);
        loop {
            let before = blocks.get();
            let (next, room) = (before & 0xFFFF_FFFF, (before >> 32).min(self.max_blocks));
            if next >= self.max_blocks {
                return Err(Loss::SIZE_LIMIT);
            }
            if next >= room {
                self.lengthen_file()?;
                continue;
            }
            let offset = self.layout.block_start(next);
            match self.populate(offset, size) {
                Ok(chunk) if blocks.replace_if(before, before + 1) => return Ok((offset, chunk)),
                Err(loss) if blocks.get() == before => return Err(loss),
                _ => {}
            }
        }
    }

    /// Small chunks are cut from a block of their own. The cursor is where the next one begins.
    fn claim_small(&self) -> Result<Chunk, Loss> {
        let cursor = self.word(header::SMALL_CURSOR);
        loop {
            let offset = cursor.get();
            let is_usable =
                offset.is_multiple_of(SMALL) && offset < self.layout.block_start(self.max_blocks);
            if offset.is_multiple_of(self.layout.block) || !is_usable {
                let (start, chunk) = self.claim_block(SMALL)?;
                cursor.replace_if(offset, start + SMALL);
                return Ok(chunk);
            }
            let chunk = self.populate(offset, SMALL)?;
            if cursor.replace_if(offset, offset + SMALL) {
                return Ok(chunk);
            }
        }
    }

    fn claim_slot(&self, process: &ProcessState, size: Size) -> Result<Chunk, Loss> {
        let slots = Slots::of(self.layout, size);
        let holder =
            slot::HELD | u64::from(process.namespace & 0x3FFF_FFFF) << 32 | u64::from(process.id);
        for _ in 0..2 * slots.count {
            let cursor = self.word(slots.cursor).add(1) - 1;
            let slot = slots.first + cursor % slots.count;
            let state = self.word_at(self.layout.slot_state(slot));
            // A chunk that was let go of lately has a quiet thread's newest events, and gets
            // another lap.
            let is_old = |state: u64| {
                state & slot::SEALED != 0
                    && cursor.saturating_sub(state & !slot::SEALED) >= slots.count / 2
            };
            let is_free =
                |state: u64| state == 0 || self.layout.mode == Mode::Ring && is_old(state);
            if protocol::take_slot(state.0, holder.to_le(), |state| {
                is_free(u64::from_le(state))
            }) {
                let populated = self.populate(self.layout.chunk(slot), slots.size);
                return populated
                    .map(|chunk| Chunk {
                        slot: slot as u32,
                        ..chunk
                    })
                    .inspect_err(|_| state.set(slot::SEALED));
            }
            // Nobody else lets go of the chunks of a forked child that has ended.
            let other = state.get();
            let is_neighbour =
                other != holder && other >> 32 == holder >> 32 && process.namespace != 0;
            if is_neighbour && system::has_process_ended(other as u32) {
                state.replace_if(other, slot::SEALED | cursor);
            }
        }
        Err(Loss::NO_FREE_CHUNK)
    }

    /// Writes a claimed chunk's header. Gives the chunk with its number, and its checksum so far.
    pub(super) fn set_up(&self, chunk: Chunk, previous: u64) -> (Chunk, u32) {
        if self.layout.mode == Mode::Ring && chunk.word(0).get() != 0 {
            let last_used = chunk.word(chunk::CONTINUED).get().max(1);
            self.word(header::OVERWRITTEN)
                .update(|time| time.max(last_used));
        }
        let (first, sequence) = (
            u64::from(chunk::MAGIC) | u64::from(chunk.size) << 32,
            self.word(header::LAST_SEQUENCE).add(1),
        );
        let seed = chunk::seed(first, sequence, previous);
        // The first word goes last, so that a chunk which has it is whole.
        let words = [
            (0, 0),
            (chunk::SEQUENCE, sequence),
            (chunk::PREVIOUS, previous),
            (chunk::COMMIT, Commit::first(seed, 0).0),
            (chunk::FINAL, 0),
            (chunk::CONTINUED, 0),
            (0, first),
        ];
        for (index, value) in words {
            chunk.word(index).set(value);
        }
        self.word(header::CHUNKS).add(1);
        (Chunk { sequence, ..chunk }, seed)
    }

    /// Lets go of a chunk that its thread will not touch again.
    pub(super) fn release(&self, process: &ProcessState, chunk: Chunk) {
        let is_large = u64::from(chunk.size) > SMALL;
        let _ = process
            .large_chunks
            .fetch_update(Relaxed, Relaxed, |count| count.checked_sub(is_large.into()));
        if self.layout.mode == Mode::Grow {
            return self.region.evict(chunk.start, chunk.size as usize);
        }
        let size = if u64::from(chunk.slot) < self.layout.small_slots {
            Size::Small
        } else {
            Size::Large
        };
        let sealed = slot::SEALED | self.word(Slots::of(self.layout, size).cursor).get();
        protocol::give_up_slot(
            self.word_at(self.layout.slot_state(chunk.slot.into())).0,
            sealed.to_le(),
        );
    }

    /// Cuts a growing log's file down to its contents and a little more, for whoever copies it
    /// later.
    pub(super) fn trim_file(&self) {
        // Another process may have wiped the header, and a file that is cut too short would kill
        // this one.
        let is_intact = self.word(header::BLOCKS).get() >> 32 == self.max_blocks;
        if self.layout.mode == Mode::Grow
            && is_intact
            && self.word(header::TRIM).replace_if(0, trim::UNDER_WAY)
        {
            let shrink = |blocks: u64| {
                (blocks & 0xFFFF_FFFF) | ((blocks & 0xFFFF_FFFF) + 1).min(self.max_blocks) << 32
            };
            let room = self.word(header::BLOCKS).update(shrink) >> 32;
            let _ = self.region.set_file_len(self.layout.block_start(room));
            self.word(header::TRIM).set(trim::DONE);
        }
    }

    /// Undoes that for a program that goes on annotating, as in its later exit handlers.
    fn lengthen_file(&self) -> Result<(), Loss> {
        if self.word(header::TRIM).get() != trim::DONE {
            return Err(Loss::CANNOT_GROW);
        }
        self.region
            .set_file_len(self.layout.block_start(self.max_blocks))?;
        self.word(header::BLOCKS)
            .update(|blocks| (blocks & 0xFFFF_FFFF) | self.max_blocks << 32);
        Ok(())
    }
}
