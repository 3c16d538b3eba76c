//! Gives out chunks, without a lock: from the end of a growing log, or from the slots of a ring or
//! pool.

use super::{Log, Member};
use crate::mapping::{Window, Word};
use crate::{protocol, system};
use nvtx_record_format::v3::{Commit, Loss, Mode, SMALL, chunk, header, slot, trim};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// A pool has many small slots, for programs with many threads. We begin with this many of them,
/// since each costs memory once it has been used.
const FIRST_SMALL_SLOTS: u64 = 1024;
/// The most memory that a process's threads hold in large chunks.
const MAX_IN_LARGE_CHUNKS: u64 = 16 << 20;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Size {
    Small,
    Large,
}

/// A piece of the log that one thread writes. It is *held* from its claim to its release, for as
/// long as its log is mapped. The default is no chunk.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) struct Chunk {
    start: *mut u8,
    offset: u64,
    window: Window,
    size: u32,
    slot: u32,
    sequence: u64,
    /// How many words of records it has before it is set up.
    carried: u32,
}

impl Chunk {
    pub(crate) fn start(self) -> *mut u8 {
        self.start
    }

    /// 0 for no chunk.
    pub(crate) fn size(self) -> u32 {
        self.size
    }

    /// No chunk, but one that a later chunk can continue.
    pub(crate) fn emptied(self) -> Self {
        Self {
            sequence: self.sequence,
            ..Self::default()
        }
    }

    /// A word of its header.
    ///
    /// # Safety
    /// It must be held while the word is used.
    pub(crate) unsafe fn word(&self, index: usize) -> Word<'_> {
        // SAFETY: a chunk is aligned, and begins with words that are only used as atomics.
        Word(unsafe { AtomicU64::from_ptr(self.start.cast::<u64>().add(index)) })
    }

    /// Its first `used` words.
    ///
    /// # Safety
    /// It must be no chunk, or be held while they are used, and they must have been committed.
    pub(crate) unsafe fn words(&self, used: usize) -> &[u32] {
        if self.size == 0 {
            return &[];
        }
        // SAFETY: they lie inside the chunk, and no longer change.
        unsafe { std::slice::from_raw_parts(self.start.cast(), used.min(self.size as usize / 4)) }
    }
}

/// The slots of one size in a ring or pool.
struct Slots {
    first: u64,
    count: u64,
    size: u64,
    cursor: usize,
}

impl Log {
    /// How many blocks a growing log can have.
    pub(super) fn max_blocks(&self) -> u64 {
        self.mapping.len() / self.layout.block
    }

    fn slots(&self, size: Size) -> Slots {
        let layout = self.layout;
        if size == Size::Large {
            return Slots {
                first: layout.small_slots,
                count: layout.large_slots,
                size: layout.block,
                cursor: header::LARGE_CURSOR,
            };
        }
        let mut count = layout.small_slots;
        if layout.mode == Mode::Pool {
            count = count.min(FIRST_SMALL_SLOTS << self.notes.doublings.load(Relaxed));
        }
        Slots {
            first: 0,
            count,
            size: SMALL,
            cursor: header::SMALL_CURSOR,
        }
    }

    fn slot_state(&self, slot: u64) -> Word<'_> {
        self.word(self.layout.slot_state(slot) as usize / 8)
    }

    /// Whether one more thread may hold a large chunk. Half of a ring's are kept for going round.
    pub(crate) fn can_spare_large_chunk(&self, member: &Member) -> bool {
        let mut most = MAX_IN_LARGE_CHUNKS / self.layout.block;
        if self.layout.mode != Mode::Grow {
            most = most.min(self.layout.large_slots / 2);
        }
        u64::from(member.large_chunks.load(Relaxed)) <= most
    }

    /// A chunk that can be written without a fault. A ring or pool gives the other size if it must.
    pub(crate) fn claim(&self, member: &Member, size: Size) -> Result<Chunk, Loss> {
        let began = nvtx_tool::now();
        let claimed = match (self.layout.mode, size) {
            (Mode::Grow, Size::Small) => self.claim_small(),
            (Mode::Grow, Size::Large) => self.claim_block(self.layout.block),
            (_, Size::Small) => self
                .claim_small_slot(member)
                .or_else(|_| self.claim_slot(member, Size::Large)),
            (_, Size::Large) => self
                .claim_slot(member, Size::Large)
                .or_else(|_| self.claim_slot(member, Size::Small)),
        };
        match claimed {
            Ok(chunk) if u64::from(chunk.size) > SMALL => {
                member.large_chunks.fetch_add(1, Relaxed);
            }
            Ok(_) => {}
            // The reader leaves out whatever other threads write after this time.
            Err(Loss::SIZE_LIMIT) => _ = self.word(header::STOPPED).replace_if(0, nvtx_tool::now()),
            Err(loss) => self.note_failure(loss, began),
        }
        claimed
    }

    fn pin(&self, offset: u64, size: u64) -> Result<Chunk, Loss> {
        let (start, window) = self.mapping.pin(offset, size)?;
        Ok(Chunk {
            start,
            offset,
            window,
            size: size as u32,
            ..Chunk::default()
        })
    }

    /// Backs a part with disk before `take` makes it ours, so that a failure leaves no gap. `None`
    /// if another thread took it first.
    fn pin_and_take(
        &self,
        offset: u64,
        size: u64,
        take: impl FnOnce() -> bool,
    ) -> Result<Option<Chunk>, Loss> {
        let chunk = self.pin(offset, size)?;
        if take() {
            return Ok(Some(chunk));
        }
        // SAFETY: that undoes the pin above.
        unsafe { self.mapping.unpin(chunk.window) };
        Ok(None)
    }

    /// Takes the next block, of which the first `size` bytes are to be a chunk.
    fn claim_block(&self, size: u64) -> Result<Chunk, Loss> {
        let blocks = self.word(header::BLOCKS);
        loop {
            let before = blocks.get();
            let (next, room) = (before & 0xFFFF_FFFF, before >> 32);
            if next >= self.max_blocks() {
                return Err(Loss::SIZE_LIMIT);
            }
            if next >= room {
                self.lengthen_file()?;
                continue;
            }
            let take = || blocks.replace_if(before, before + 1);
            match self.pin_and_take(self.layout.block_start(next), size, take) {
                Ok(Some(chunk)) => return Ok(chunk),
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
            let end = self.layout.block_start(self.max_blocks());
            let is_usable = offset.is_multiple_of(SMALL) && offset < end;
            if offset.is_multiple_of(self.layout.block) || !is_usable {
                let chunk = self.claim_block(SMALL)?;
                cursor.replace_if(offset, chunk.offset + SMALL);
                return Ok(chunk);
            }
            let take = || cursor.replace_if(offset, offset + SMALL);
            if let Some(chunk) = self.pin_and_take(offset, SMALL, take)? {
                return Ok(chunk);
            }
        }
    }

    fn claim_small_slot(&self, member: &Member) -> Result<Chunk, Loss> {
        loop {
            let doublings = self.notes.doublings.load(Relaxed);
            let has_more = self.slots(Size::Small).count < self.layout.small_slots;
            match self.claim_slot(member, Size::Small) {
                Err(Loss::NO_FREE_CHUNK) if has_more => {
                    self.notes.doublings.fetch_max(doublings + 1, Relaxed);
                }
                claimed => return claimed,
            }
        }
    }

    fn claim_slot(&self, member: &Member, size: Size) -> Result<Chunk, Loss> {
        let (slots, is_ring) = (self.slots(size), self.layout.mode == Mode::Ring);
        let namespace = u64::from(member.namespace & 0x3FFF_FFFF);
        let holder = slot::HELD | namespace << 32 | u64::from(member.id());
        let laps = if is_ring { 2 } else { 1 };
        let (mut last_alive, mut passed_over) = (holder, 0);
        for _ in 0..laps * slots.count {
            let cursor = self.word(slots.cursor).add(1) - 1;
            let slot = slots.first + cursor % slots.count;
            let state = self.slot_state(slot);
            // A chunk that was let go of lately has a quiet thread's newest events, and gets
            // another lap.
            let is_old = |state: u64| {
                state & slot::SEALED != 0
                    && cursor.saturating_sub(state & !slot::SEALED) >= slots.count / 2
            };
            let is_free = |state: u64| state == 0 || is_ring && is_old(u64::from_le(state));
            if protocol::take_slot(state.0, holder.to_le(), is_free) {
                let pinned = self.pin(self.layout.chunk(slot), slots.size);
                let mut chunk = pinned.inspect_err(|_| state.set(slot::SEALED))?;
                chunk.slot = slot as u32;
                if !is_ring {
                    return Ok(chunk);
                }
                // SAFETY: we have just taken it. A ring is mapped whole, so it needs no `unpin`.
                match unsafe { self.recycle(chunk, passed_over < slots.count / 2) } {
                    Some(carried) => return Ok(Chunk { carried, ..chunk }),
                    None => protocol::give_up_slot(state.0, (slot::SEALED | cursor).to_le()),
                }
                passed_over += 1;
                continue;
            }
            // Nobody else lets go of the chunks of a forked child that has ended.
            let other = state.get();
            let is_neighbour = other >> 32 == holder >> 32 && member.namespace != 0;
            if is_neighbour && other != holder && other != last_alive {
                if system::has_process_ended(other as u32) {
                    state.replace_if(other, slot::SEALED | cursor);
                } else {
                    last_alive = other;
                }
            }
        }
        Err(Loss::NO_FREE_CHUNK)
    }

    /// Writes the header of a chunk that continues `previous`. Gives the chunk with its number, and
    /// its first commit.
    ///
    /// # Safety
    /// `chunk` must be freshly claimed from this log.
    pub(crate) unsafe fn set_up(
        &self,
        chunk: Chunk,
        previous: Chunk,
        depth: usize,
    ) -> (Chunk, Commit) {
        // SAFETY: the caller's contract.
        let word = |index| unsafe { chunk.word(index) };
        let first = u64::from(chunk::MAGIC) | u64::from(chunk.size) << 32;
        let sequence = self.word(header::LAST_SEQUENCE).add(1);
        let (first_record, len) = (chunk::HEADER_BYTES / 4, chunk.carried as usize);
        // SAFETY: the caller's contract.
        let carried = &unsafe { chunk.words(first_record + len) }[first_record..];
        let sum = carried.iter().fold(
            chunk::seed(first, sequence, previous.sequence),
            |sum, &word| sum.wrapping_add(u32::from_le(word)),
        );
        let commit = Commit::first(sum, 0).with(len, 0, 0);
        // The first word goes last, so that a chunk which has it is whole.
        let words = [
            (0, 0),
            (chunk::SEQUENCE, sequence),
            (chunk::PREVIOUS, previous.sequence),
            (chunk::COMMIT, commit.0),
            (chunk::FINAL, 0),
            (
                chunk::CONTINUED,
                if len > 0 { chunk::HAS_STARTS } else { 0 },
            ),
            (0, first),
        ];
        for (index, value) in words {
            word(index).set(value);
        }
        self.word(header::CHUNKS).add(1);
        (
            Chunk { sequence, ..chunk },
            commit.with(0, 0, depth as isize),
        )
    }

    /// # Safety
    /// The chunk must be held in this log. Unless it `stays_mapped`, nothing may use it again.
    pub(crate) unsafe fn release(&self, member: &Member, chunk: Chunk, stays_mapped: bool) {
        if u64::from(chunk.size) > SMALL {
            let one_less = |count: u32| count.checked_sub(1);
            let _ = member.large_chunks.fetch_update(Relaxed, Relaxed, one_less);
        }
        if self.layout.mode == Mode::Grow {
            // SAFETY: the caller's contract.
            unsafe { system::evict(chunk.start, chunk.size as usize) };
        } else {
            let is_small = u64::from(chunk.slot) < self.layout.small_slots;
            let slots = self.slots(if is_small { Size::Small } else { Size::Large });
            let sealed = slot::SEALED | self.word(slots.cursor).get();
            protocol::give_up_slot(self.slot_state(chunk.slot.into()).0, sealed.to_le());
        }
        if !stays_mapped {
            // SAFETY: the caller's contract.
            unsafe { self.mapping.unpin(chunk.window) };
        }
    }

    /// Cuts a growing log's file down to its contents and a little more, for whoever copies it
    /// later.
    pub(crate) fn trim_file(&self) {
        // Another process may have wiped the header, and a file that is cut too short would kill
        // this one.
        let is_intact = self.word(header::BLOCKS).get() >> 32 == self.max_blocks();
        if self.layout.mode == Mode::Grow
            && is_intact
            && self.word(header::TRIM).replace_if(0, trim::UNDER_WAY)
        {
            let shrink = |blocks: u64| {
                (blocks & 0xFFFF_FFFF) | ((blocks & 0xFFFF_FFFF) + 1).min(self.max_blocks()) << 32
            };
            let room = self.word(header::BLOCKS).update(shrink) >> 32;
            let _ = self.set_file_len(self.layout.block_start(room));
            self.word(header::TRIM).set(trim::DONE);
        }
    }

    /// Undoes that for a program that goes on annotating, as in its later exit handlers.
    fn lengthen_file(&self) -> Result<(), Loss> {
        if self.word(header::TRIM).get() != trim::DONE {
            return Err(Loss::CANNOT_GROW);
        }
        self.set_file_len(self.layout.block_start(self.max_blocks()))?;
        self.word(header::BLOCKS)
            .update(|blocks| (blocks & 0xFFFF_FFFF) | self.max_blocks() << 32);
        Ok(())
    }

    fn set_file_len(&self, len: u64) -> Result<(), Loss> {
        let path = self.path.as_ref().ok_or(Loss::CANNOT_GROW)?;
        system::set_file_len(path, len).map_err(|error| Loss::CANNOT_GROW.with_error(error))
    }
}
