//! The header of a file of format 2 or 3, and the list of its chunks at one moment.

use crate::Error;
use crate::read::source::{Source, words};
use nvtx_record_format::v3::{
    Commit, LARGEST, Layout, Mode, SMALL, chunk, flag, header, kind, long_head,
};
use std::collections::HashSet;

/// No ring has more slots, or more room for open ranges.
const MAX_SLOTS: u64 = 1 << 26;

#[derive(Clone, Debug)]
pub(crate) struct Header {
    pub(crate) bytes: Vec<u8>,
    pub(crate) layout: Layout,
}

impl Header {
    pub(in crate::read) fn read(source: &Source) -> Result<Self, Error> {
        let mut header = Self {
            bytes: source.read(0, header::BYTES)?,
            layout: Layout::default(),
        };
        let mode = [Mode::Grow, Mode::Ring, Mode::Pool]
            .into_iter()
            .find(|&mode| mode as u64 == header.word(header::MODE));
        let [block, small_slots, large_slots, range_slots, trigger_words] = [
            header::BLOCK,
            header::SMALL_SLOTS,
            header::LARGE_SLOTS,
            header::RANGE_SLOTS,
            header::TRIGGER_WORDS,
        ]
        .map(|index| header.word(index));
        let is_sound = header.bytes.len() == header::BYTES
            && block.is_power_of_two()
            && (SMALL..=LARGEST).contains(&block)
            && small_slots.max(large_slots).max(trigger_words) <= MAX_SLOTS
            && (range_slots == 0 || range_slots.is_power_of_two() && range_slots <= 1 << 20);
        let mode = mode
            .filter(|_| is_sound)
            .ok_or_else(|| source.damaged(0, "its header makes no sense"))?;
        header.layout = Layout {
            mode,
            block,
            small_slots,
            large_slots,
            range_slots,
            trigger_words,
        };
        Ok(header)
    }

    pub(crate) fn word(&self, index: usize) -> u64 {
        words(&self.bytes).nth(index).unwrap_or(0)
    }

    pub(crate) fn set(&mut self, index: usize, value: u64) {
        self.bytes[8 * index..][..8].copy_from_slice(&value.to_le_bytes());
    }

    pub(crate) fn has(&self, flag: u64) -> bool {
        self.word(header::FLAGS) & flag != 0
    }

    pub(super) fn version(&self) -> u32 {
        self.word(header::IDENTITY) as u32
    }

    pub(crate) fn process(&self) -> u32 {
        (self.word(header::IDENTITY) >> 32) as u32
    }

    /// The values of the metadata with this key.
    pub(crate) fn metadata(&self, key: &str) -> impl Iterator<Item = String> {
        let entries = self.bytes[header::METADATA].split(|&byte| byte == 0);
        let values =
            entries.filter_map(move |entry| entry.strip_prefix(key.as_bytes())?.strip_prefix(b"="));
        values.map(|value| String::from_utf8_lossy(value).into())
    }

    pub(crate) fn program(&self) -> String {
        self.metadata("program").next().unwrap_or_default()
    }

    /// How long the file has to be to hold every chunk.
    pub(super) fn extent(&self) -> u64 {
        match self.layout.mode {
            _ if self.has(flag::COPY) => self.word(header::SMALL_CURSOR),
            Mode::Grow => self
                .layout
                .block_start(self.word(header::BLOCKS) & 0xFFFF_FFFF),
            _ => self.layout.chunk(self.layout.slots()),
        }
    }
}

/// A chunk as it stood when it was listed. What is written to it later is not read.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Listed {
    pub(crate) offset: u64,
    pub(crate) size: u32,
    pub(crate) sequence: u64,
    pub(super) previous: u64,
    pub(super) commit: Commit,
    continued: u64,
}

/// What reading a chunk gave.
#[derive(PartialEq)]
pub(crate) enum Content {
    Whole,
    /// The file ends inside it.
    Cut,
    /// A ring has used its place again.
    Overwritten,
    Damaged,
}

impl Listed {
    /// `None` if no chunk begins there.
    pub(in crate::read) fn at(
        source: &Source,
        offset: u64,
        block: u64,
    ) -> Result<Option<Self>, Error> {
        let [first, sequence, previous, commit, last_commit, continued] =
            source.read_words(offset, chunk::HEADER_BYTES / 8)?[..]
        else {
            return Ok(None);
        };
        let (size, commit) = (
            first >> 32,
            Commit(if last_commit == 0 {
                commit
            } else {
                last_commit
            }),
        );
        let is_chunk = first as u32 == chunk::MAGIC && (size == SMALL || size == block);
        Ok(is_chunk.then_some(Self {
            offset,
            size: size as u32,
            sequence,
            previous,
            commit,
            continued,
        }))
    }

    pub(super) fn used(&self) -> usize {
        (4 * self.commit.used()).clamp(chunk::HEADER_BYTES, self.size as usize)
    }

    fn first_word(&self) -> u64 {
        u64::from(chunk::MAGIC) | u64::from(self.size) << 32
    }

    /// Its header, for a copy that ends where this listing does.
    pub(crate) fn header(&self) -> Vec<u8> {
        let words = [
            self.first_word(),
            self.sequence,
            self.previous,
            self.commit.0,
            0,
            self.continued,
        ];
        words.iter().flat_map(|word| word.to_le_bytes()).collect()
    }

    /// How many bytes of carried records it begins with.
    pub(in crate::read) fn carried_len(&self, source: &Source) -> Result<usize, Error> {
        if self.continued & chunk::HAS_STARTS == 0 {
            return Ok(0);
        }
        let first = source.read(self.offset + chunk::HEADER_BYTES as u64, 4)?;
        let head = first.try_into().map_or(0, u32::from_le_bytes);
        if head & 0xFF != long_head(kind::CARRIED, 0) {
            return Ok(0);
        }
        Ok(4 + (head >> 8) as usize)
    }

    /// The same chunk with only these records, as one that continues no other.
    pub(in crate::read) fn with_only(self, records: &[u8]) -> Self {
        let chunk = Self {
            previous: 0,
            continued: chunk::HAS_STARTS,
            ..self
        };
        let commit = Commit::first(chunk.checksum(records), 0).with(records.len() / 4, 0, 0);
        Self { commit, ..chunk }
    }

    fn checksum(&self, records: &[u8]) -> u32 {
        let seed = chunk::seed(self.first_word(), self.sequence, self.previous);
        let words = records.as_chunks().0.iter();
        words.fold(seed, |sum, &word| {
            sum.wrapping_add(u32::from_le_bytes(word))
        })
    }

    /// Puts its records in the buffer.
    pub(in crate::read) fn read(
        &self,
        source: &Source,
        records: &mut Vec<u8>,
    ) -> Result<Content, Error> {
        let len = self.used() - chunk::HEADER_BYTES;
        source.read_into(self.offset + chunk::HEADER_BYTES as u64, len, records)?;
        let sum = self.checksum(records);
        let is_still_there =
            source.read_words(self.offset, 2)? == [self.first_word(), self.sequence];
        Ok(match () {
            () if records.len() < len => Content::Cut,
            () if !is_still_there => Content::Overwritten,
            () if sum != self.commit.sum() || 4 * self.commit.used() != self.used() => {
                Content::Damaged
            }
            () => Content::Whole,
        })
    }
}

/// The file's chunks, in the order in which they were begun.
pub(in crate::read) fn list(source: &Source, header: &Header) -> Result<Vec<Listed>, Error> {
    let (layout, mut chunks) = (header.layout, Vec::new());
    if layout.mode == Mode::Grow || header.has(flag::COPY) {
        let mut offset = layout.first_chunk();
        while offset < header.extent().min(source.len) {
            let found = Listed::at(source, offset, layout.block)?;
            offset += found.map_or(SMALL, |chunk| chunk.size.into());
            chunks.extend(found);
        }
    } else {
        let states = source.read_words(layout.slot_state(0), layout.slots() as usize)?;
        for (slot, _) in (0..).zip(states).filter(|&(_, state)| state != 0) {
            chunks.extend(Listed::at(source, layout.chunk(slot), layout.block)?);
        }
    }
    chunks.sort_by_key(|chunk| chunk.sequence);
    Ok(chunks)
}

/// Takes out the chunks of a ring that outlived the ones which continued them. Each thread is then
/// left with one unbroken stretch of its newest events.
pub(super) fn take_stragglers(chunks: &mut Vec<Listed>, overwritten_until: u64) -> Vec<Listed> {
    let (mut kept, mut continued) = (HashSet::new(), HashSet::new());
    for chunk in chunks.iter().rev() {
        let time = chunk.continued & !chunk::HAS_STARTS;
        if time == 0 || time > overwritten_until || continued.contains(&chunk.sequence) {
            kept.insert(chunk.sequence);
            continued.insert(chunk.previous);
        }
    }
    let is_straggler = |chunk: &mut Listed| !kept.contains(&chunk.sequence);
    chunks.extract_if(.., is_straggler).collect()
}

/// When each chunk began, as far as the one that it continues says. Otherwise 0.
pub(super) fn beginnings(chunks: &[Listed]) -> Vec<u64> {
    let beginning = |chunk: &Listed| {
        let previous = chunks.binary_search_by_key(&chunk.previous, |other| other.sequence);
        previous.map_or(0, |previous| {
            chunks[previous].continued & !chunk::HAS_STARTS
        })
    };
    chunks.iter().map(beginning).collect()
}
