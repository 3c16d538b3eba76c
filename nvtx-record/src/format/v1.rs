//! Format 1, which is only read. Nothing here may change.

/// Chunks start on multiples of this, which every system can map at.
pub(crate) const UNIT: u64 = 64 << 10;
pub(crate) const MAX_CHUNK: u64 = 1 << 20;

/// The words of a file's header.
pub(crate) mod header {
    pub(crate) const BYTES: usize = 512;
    pub(crate) const CHUNKS: usize = 2;
    pub(crate) const LENGTH: usize = 3;
    pub(crate) const DROPPED: usize = 4;
    pub(crate) const STOPPED: usize = 5;
    /// A count for each of `Fault::ALL`, with room for more.
    pub(crate) const FAULTS: std::ops::Range<usize> = 8..24;
    /// The program's name, padded with zeros.
    pub(crate) const NAME: std::ops::Range<usize> = 24 * 8..BYTES;

    pub(crate) const AT_SIZE_LIMIT: u64 = 1;
}

pub(crate) mod chunk {
    /// The lower half of the first word. The upper is the chunk's size.
    pub(crate) const MAGIC: u32 = u32::from_le_bytes(*b"CHNK");
    pub(crate) const HEADER_BYTES: usize = 16;

    #[inline(always)]
    pub(crate) fn checksum(sum: u64, word: u64) -> u64 {
        (sum.rotate_left(23) ^ word).wrapping_mul(0x9E37_79B9_7F4A_7C15)
    }

    /// The second word: how many bytes are in use, and the upper half of their checksum.
    #[inline(always)]
    pub(crate) fn commit(used: usize, sum: u64) -> u64 {
        used as u64 | sum >> 32 << 32
    }
}

/// The first word of a record.
#[derive(Clone, Copy)]
pub(crate) struct Head {
    pub(crate) kind: u8,
    /// A label's place in the chunk's table, or a pop's domain.
    pub(crate) slot: u8,
    /// How many words follow.
    pub(crate) words: u16,
    /// For a timed record, the nanoseconds since the one before.
    pub(crate) number: u32,
}

impl Head {
    #[inline(always)]
    pub(crate) fn unpack(word: u64) -> Self {
        Self {
            kind: word as u8,
            slot: (word >> 8) as u8,
            words: (word >> 16) as u16,
            number: (word >> 32) as u32,
        }
    }
}

pub(crate) mod kind {
    pub(crate) const THREAD: u8 = 1;
    pub(crate) const TIME: u8 = 2;
    pub(crate) const LABEL: u8 = 3;
    pub(crate) const PUSH: u8 = 4;
    pub(crate) const POP: u8 = 5;
    pub(crate) const MARK: u8 = 6;
    pub(crate) const START: u8 = 7;
    pub(crate) const END: u8 = 8;
    pub(crate) const DEFERRED: u8 = 9;
    pub(crate) const SAMPLE: u8 = 10;
    pub(crate) const THREAD_NAME: u8 = 11;
}

/// In a pop's slot: the domain's id is the first word of the body.
pub(crate) const WIDE_DOMAIN: u8 = u8::MAX;
/// In place of a time that there is none of.
pub(crate) const NO_TIME: u64 = u64::MAX;

/// The type of a value.
pub(crate) mod tag {
    pub(crate) const INT: u64 = 1;
    pub(crate) const UINT: u64 = 2;
    pub(crate) const FLOAT: u64 = 3;
    pub(crate) const BOOL: u64 = 4;
    pub(crate) const TEXT: u64 = 5;
}
