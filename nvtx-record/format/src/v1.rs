//! Format 1, which is only read. Nothing here may change.

/// Chunks start on multiples of this, which every system can map at.
pub const UNIT: u64 = 64 << 10;
pub const MAX_CHUNK: u64 = 1 << 20;

/// The words of a file's header.
pub mod header {
    pub const BYTES: usize = 512;
    pub const CHUNKS: usize = 2;
    pub const LENGTH: usize = 3;
    pub const DROPPED: usize = 4;
    pub const STOPPED: usize = 5;
    /// A count for each of `Fault::ALL`, with room for more.
    pub const FAULTS: std::ops::Range<usize> = 8..24;
    /// The program's name, padded with zeros.
    pub const NAME: std::ops::Range<usize> = 24 * 8..BYTES;

    pub const AT_SIZE_LIMIT: u64 = 1;
}

pub mod chunk {
    /// The lower half of the first word. The upper is the chunk's size.
    pub const MAGIC: u32 = u32::from_le_bytes(*b"CHNK");
    pub const HEADER_BYTES: usize = 16;

    #[inline(always)]
    pub fn checksum(sum: u64, word: u64) -> u64 {
        (sum.rotate_left(23) ^ word).wrapping_mul(0x9E37_79B9_7F4A_7C15)
    }

    /// The second word: how many bytes are in use, and the upper half of their checksum.
    #[inline(always)]
    pub fn commit(used: usize, sum: u64) -> u64 {
        used as u64 | sum >> 32 << 32
    }
}

/// The first word of a record.
#[derive(Clone, Copy)]
pub struct Head {
    pub kind: u8,
    /// A label's place in the chunk's table, or a pop's domain.
    pub slot: u8,
    /// How many words follow.
    pub words: u16,
    /// For a timed record, the nanoseconds since the one before.
    pub number: u32,
}

impl Head {
    #[inline(always)]
    pub fn unpack(word: u64) -> Self {
        Self {
            kind: word as u8,
            slot: (word >> 8) as u8,
            words: (word >> 16) as u16,
            number: (word >> 32) as u32,
        }
    }
}

pub mod kind {
    pub const THREAD: u8 = 1;
    pub const TIME: u8 = 2;
    pub const LABEL: u8 = 3;
    pub const PUSH: u8 = 4;
    pub const POP: u8 = 5;
    pub const MARK: u8 = 6;
    pub const START: u8 = 7;
    pub const END: u8 = 8;
    pub const DEFERRED: u8 = 9;
    pub const SAMPLE: u8 = 10;
    pub const THREAD_NAME: u8 = 11;
}

/// In a pop's slot: the domain's id is the first word of the body.
pub const WIDE_DOMAIN: u8 = u8::MAX;
/// In place of a time that there is none of.
pub const NO_TIME: u64 = u64::MAX;

/// The type of a value.
pub mod tag {
    pub const INT: u64 = 1;
    pub const UINT: u64 = 2;
    pub const FLOAT: u64 = 3;
    pub const BOOL: u64 = 4;
    pub const TEXT: u64 = 5;
}
