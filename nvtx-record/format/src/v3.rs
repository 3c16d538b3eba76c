//! Format 3. A log of format 2 reads as one of format 3 that uses only part of it.

/// The size of a small chunk. Every chunk, and the header, is a multiple of it.
pub const SMALL: u64 = 8 << 10;
/// The largest chunk. A place in it, counted in 32-bit words, fits 16 bits.
pub const LARGEST: u64 = 256 << 10;

/// The 64-bit words of a file's header.
pub mod header {
    use std::ops::Range;

    pub const BYTES: usize = super::SMALL as usize;

    // These are set once.
    pub const IDENTITY: usize = 1;
    pub const MODE: usize = 2;
    pub const FLAGS: usize = 3;
    /// The size of a large chunk.
    pub const BLOCK: usize = 4;
    pub const SMALL_SLOTS: usize = 5;
    pub const LARGE_SLOTS: usize = 6;
    /// How many entries the table of open ranges has in the file.
    pub const RANGE_SLOTS: usize = 7;
    /// One moment on the monotonic clock, and in nanoseconds since 1970.
    pub const STARTED: usize = 8;
    pub const STARTED_WALL: usize = 9;
    /// When the recording is to end, or 0.
    pub const UNTIL: usize = 10;
    /// What set the size limit: one of `limit`.
    pub const LIMITED_BY: usize = 11;
    /// How many words the file has for triggers: see `Layout`.
    pub const TRIGGER_WORDS: usize = 12;
    /// How far the clock of the program's time namespace is ahead of the machine's.
    pub const CLOCK_OFFSET: usize = 13;

    // The writers change these.
    /// In a growing log: the blocks given out, and in the upper half how many the file has room
    /// for.
    pub const BLOCKS: usize = 16;
    pub const SMALL_CURSOR: usize = 17;
    pub const LARGE_CURSOR: usize = 18;
    pub const LAST_SEQUENCE: usize = 19;
    /// How many chunks have been set up.
    pub const CHUNKS: usize = 20;
    pub const LAST_PROCESS: usize = 21;
    pub const LAST_THREAD: usize = 22;
    pub const LAST_RANGE: usize = 23;
    /// When the size limit was reached, or 0.
    pub const STOPPED: usize = 24;
    /// The latest time of any event that a ring has overwritten, or 0.
    pub const OVERWRITTEN: usize = 25;
    /// Whether the file has been cut down to its contents: one of `trim`.
    pub const TRIM: usize = 26;
    /// How many device ranges have closed and are yet to be submitted.
    pub const PENDING: usize = 27;
    /// How many firings of triggers have been written, and how many have been begun.
    pub const FIRED: usize = 28;
    pub const FIRING: usize = 29;
    /// How many of the dropped events closed a range whose opening is in the log.
    pub const DROPPED_CLOSINGS: usize = 30;
    /// When the recording ended or was copied, or its first process exited; or 0.
    pub const ENDED: usize = 31;
    /// A bit for each trigger whose range has occurred.
    pub const TRIGGERS_MET: Range<usize> = 34..38;
    /// How many of a ring's open ranges are `UNTRACKED`.
    pub const UNTRACKED_OPEN: usize = 38;

    // Whoever reads the log while it is written changes these.
    /// One of `phase`.
    pub const PHASE: usize = 32;
    /// In a leased log, it changes for as long as the reader lives.
    pub const HEARTBEAT: usize = 33;

    /// Pairs of a `Loss` and how many events it cost.
    pub const LOSSES: Range<usize> = 40..64;
    /// A count for each of `Fault::ALL`, with room for more.
    pub const FAULTS: Range<usize> = 64..80;
    /// Bytes: entries `key=value`, each ended by a zero.
    pub const METADATA: Range<usize> = 1024..4096;
    /// A count for each of `Unsupported::ALL`, with room for more.
    pub const UNSUPPORTED: Range<usize> = 80..116;
    /// Pairs of a count and the most nanoseconds, for the device ranges that were completed,
    /// overflowed, were captured, failed, are doubtful, and have stamps that ran backwards.
    pub const DEVICE_COUNTS: Range<usize> = 116..128;
}

/// How chunks are given out.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Mode {
    /// Each place is used once.
    #[default]
    Grow = 0,
    /// The oldest chunk is used again.
    Ring = 1,
    /// A chunk is used again once a reader has taken it.
    Pool = 2,
}

pub mod flag {
    /// Ranges may have opened before the recording began.
    pub const LATE: u64 = 1;
    /// The file is on a network file system.
    pub const REMOTE: u64 = 2;
    /// Times were read through the cycle counter.
    pub const CYCLES: u64 = 4;
    /// It is a copy of a ring's or a pool's chunks, one after the other to the file's end.
    pub const COPY: u64 = 8;
    /// `tracing` spans were disabled for a time before the recording.
    pub const SPANS_UNSEEN: u64 = 16;
    /// The process that began the recording has exited normally.
    pub const EXITED: u64 = 32;
}

pub mod phase {
    /// Only deferred events are still taken.
    pub const FINISHING: u64 = 1;
    pub const OVER: u64 = 2;
}

pub mod trim {
    pub const UNDER_WAY: u64 = 1;
    pub const DONE: u64 = 2;
    /// A forked child may outlive its parent, and lack the right to make the file long again.
    pub const FORBIDDEN: u64 = 3;
}

pub mod limit {
    pub const SETTING: u64 = 0;
    pub const FILE_SIZE_LIMIT: u64 = 1;
    pub const ADDRESS_SPACE: u64 = 2;
    pub const FILE_SYSTEM: u64 = 3;
}

/// Why events were dropped: a cause in the upper half, and the system's error number or 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Loss(pub u64);

impl Loss {
    pub const SIZE_LIMIT: Self = Self(1 << 32);
    pub const CANNOT_GROW: Self = Self(2 << 32);
    pub const NO_MEMORY: Self = Self(3 << 32);
    pub const NO_FREE_CHUNK: Self = Self(4 << 32);
    pub const TOO_LARGE: Self = Self(5 << 32);

    pub fn with_error(self, number: i32) -> Self {
        Self(self.0 | u64::from(number as u32))
    }

    pub fn cause(self) -> Self {
        Self(self.0 >> 32 << 32)
    }
}

/// Where things lie in a file. After the header come a word for each slot of a ring or pool, the
/// table of open ranges, the words for triggers, the small chunks and the large ones.
///
/// The words for triggers are two for each of the last `FIRINGS`, and then a `Watch` for each entry
/// of the table of open ranges.
#[derive(Clone, Copy, Debug, Default)]
pub struct Layout {
    pub mode: Mode,
    pub block: u64,
    pub small_slots: u64,
    pub large_slots: u64,
    pub range_slots: u64,
    pub trigger_words: u64,
}

/// A firing is the range's `Watch`, and its duration.
pub const FIRINGS: u64 = 64;

/// An open range that a trigger watches, or 0. It has one more than the range's start, counted from
/// `header::STARTED`, above the trigger's number.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Watch(pub u64);

impl Watch {
    pub fn new(start: u64, trigger: u8) -> Self {
        Self((start + 1) << 8 | u64::from(trigger))
    }

    pub fn start(self) -> u64 {
        (self.0 >> 8).saturating_sub(1)
    }

    pub fn trigger(self) -> u8 {
        self.0 as u8
    }
}

/// The pool that `nvtx-record attach` drains. Each thread that makes events holds a small chunk, and
/// only those that have been used take memory.
pub const POOL: Layout = Layout {
    mode: Mode::Pool,
    block: LARGEST,
    small_slots: 1 << 14,
    large_slots: 64,
    range_slots: 0,
    trigger_words: 0,
};

impl Layout {
    /// How many bytes a ring or pool takes.
    pub fn size(self) -> u64 {
        self.chunk(self.slots())
    }

    pub fn slots(self) -> u64 {
        self.small_slots + self.large_slots
    }

    /// Where the word is that says who has a slot.
    pub fn slot_state(self, slot: u64) -> u64 {
        SMALL + 8 * slot
    }

    pub fn range_table(self) -> u64 {
        self.slot_state(self.slots())
    }

    pub fn firing(self, number: u64) -> u64 {
        self.range_table() + 8 * self.range_slots + 16 * (number % FIRINGS)
    }

    pub fn watch_table(self) -> u64 {
        self.firing(0) + 16 * FIRINGS
    }

    pub fn first_chunk(self) -> u64 {
        (self.firing(0) + 8 * self.trigger_words).next_multiple_of(SMALL)
    }

    /// Where a slot's chunk begins. Slots count the small chunks, then the large ones.
    pub fn chunk(self, slot: u64) -> u64 {
        self.first_chunk()
            + SMALL * slot.min(self.small_slots)
            + self.block * slot.saturating_sub(self.small_slots)
    }

    /// Where a block of a growing log begins. All but the first, which the header cuts short, are
    /// aligned to their size.
    pub fn block_start(self, block: u64) -> u64 {
        (block * self.block).max(SMALL)
    }
}

/// The state of a slot in a ring or pool. 0 is free.
pub mod slot {
    /// Below it, the writer's process id and a number for its PID namespace.
    pub const HELD: u64 = 1 << 63;
    /// Below it, where the cursor stood when the chunk was let go.
    pub const SEALED: u64 = 1 << 62;
}

/// The 64-bit words of a chunk's header. 32-bit words of records follow.
pub mod chunk {
    /// The lower half of the first word. The upper is the chunk's size.
    pub const MAGIC: u32 = u32::from_le_bytes(*b"CHK2");
    /// Rises through the file's chunks in the order of their setting up, from 1.
    pub const SEQUENCE: usize = 1;
    /// That of the chunk which this one continues, or 0.
    pub const PREVIOUS: usize = 2;
    /// A `Commit`, stored after each record.
    pub const COMMIT: usize = 3;
    /// If not 0, the `Commit` that counts, whatever is stored later.
    pub const FINAL: usize = 4;
    /// When another chunk continued this one, or 0. Its lowest bit is `HAS_STARTS`.
    pub const CONTINUED: usize = 5;
    /// The chunk may have records that a ring has to carry over.
    pub const HAS_STARTS: u64 = 1;
    pub const HEADER_BYTES: usize = 48;

    /// The checksum before any record.
    pub fn seed(first: u64, sequence: u64, previous: u64) -> u32 {
        [first, sequence, previous]
            .iter()
            .fold(0, |sum: u32, &word| {
                sum.wrapping_add(word as u32)
                    .wrapping_add((word >> 32) as u32)
            })
    }
}

/// How far a chunk is written: the 32-bit words in use (bits 0 to 15), the depth of the thread's
/// stack of ranges (16 to 31), and the sum of the words (32 to 63).
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Commit(pub u64);

impl Commit {
    pub fn first(seed: u32, depth: usize) -> Self {
        Self(0).with(chunk::HEADER_BYTES / 4, seed, depth as isize)
    }

    #[inline(always)]
    pub fn used(self) -> usize {
        usize::from(self.0 as u16)
    }

    #[inline(always)]
    pub fn depth(self) -> usize {
        usize::from((self.0 >> 16) as u16)
    }

    pub fn sum(self) -> u32 {
        (self.0 >> 32) as u32
    }

    /// After more words with this sum, and a change of depth.
    #[inline(always)]
    pub fn with(self, words: usize, sum: u32, deeper: isize) -> Self {
        Self(
            self.0
                .wrapping_add(words as u64 | u64::from(sum) << 32)
                .wrapping_add_signed((deeper as i64) << 16),
        )
    }
}

/// The low two bits of a record's first word. For the first three, the rest is its time.
pub mod short {
    pub const POP: u32 = 0;
    pub const PUSH: u32 = 1;
    pub const MARK: u32 = 2;
    /// Six bits of `kind` follow, and then the length of the body in bytes.
    pub const LONG: u32 = 3;
}

/// A record's time is less than this many nanoseconds after the last `TIME`.
pub const TIME_SPAN: u64 = 1 << 30;

/// On Linux, a `CPU_TIME` is at most about this many nanoseconds before each of its thread's events.
pub const CPU_PERIOD: u64 = 200_000;

pub mod kind {
    pub const THREAD: u32 = 1;
    pub const TIME: u32 = 2;
    pub const NAME: u32 = 3;
    pub const LABEL: u32 = 4;
    pub const OPEN_SCOPE: u32 = 5;
    /// Only in format 2.
    pub const OPEN_RANGE: u32 = 6;
    pub const DEEP_PUSH: u32 = 7;
    pub const POP_AT: u32 = 8;
    pub const START: u32 = 9;
    pub const END: u32 = 10;
    pub const DEFERRED: u32 = 11;
    pub const SAMPLE: u32 = 12;
    pub const THREAD_NAME: u32 = 13;
    /// Its first word is one of `link`.
    pub const LINK: u32 = 14;
    /// Half of a deferred range. Its first word is one of `half`.
    pub const HALF: u32 = 15;
    /// The title that the process has set for itself.
    pub const TITLE: u32 = 16;
    /// Its body is older records, of ranges that were still open when a ring used their chunk again.
    pub const CARRIED: u32 = 17;
    /// How long the thread has run.
    pub const CPU_TIME: u32 = 18;
    /// A label in the global domain, with a computed name and the handle of its site.
    pub const NAME_AT_SITE: u32 = 19;

    // These are *brief*: they refer to the chunk's last start, and their first word has no length.
    /// See `NextStart`.
    pub const NEXT_START: u32 = 61;
    /// A poll of that span, with the same label and values. In place of the length, it has the
    /// nanoseconds since the start.
    pub const FIRST_POLL: u32 = 62;
    /// The end of that range, with its time in the same way.
    pub const LAST_END: u32 = 63;
}

/// What the first word of a brief record has room for.
pub const BRIEF_LIMIT: u64 = 1 << 24;

/// A start whose id is one or two more than the last one's. Its time follows, and then its values.
#[derive(Clone, Copy)]
pub struct NextStart {
    pub label: u32,
    pub step: u64,
    pub value_words: usize,
}

impl NextStart {
    pub const MAX_VALUE_WORDS: usize = 127;

    #[inline(always)]
    pub fn head(self) -> u32 {
        let more = self.label as usize | (self.step as usize - 1) << 16 | self.value_words << 17;
        long_head(kind::NEXT_START, more)
    }

    #[inline(always)]
    pub fn of(head: u32) -> Self {
        Self {
            label: head >> 8 & 0xFFFF,
            step: u64::from(head >> 24 & 1) + 1,
            value_words: head as usize >> 25,
        }
    }
}

/// How many bytes follow the first word of a record that is no push, pop or mark.
#[inline(always)]
pub fn body_len(head: u32) -> u32 {
    match head >> 2 & 0x3F {
        kind::NEXT_START => 4 + 4 * NextStart::of(head).value_words as u32,
        kind::FIRST_POLL | kind::LAST_END => 0,
        _ => head >> 8,
    }
}

/// How events are related.
pub mod link {
    /// The domain's innermost push is an entry of this span.
    pub const POLL: u32 = 1;
    /// The same for a span's first entry, on another thread than its parent's.
    pub const CAUSED_POLL: u32 = 2;
    /// A span whose entries make no push is entered, or left.
    pub const ENTER: u32 = 3;
    pub const EXIT: u32 = 4;
    /// The span follows from the second one.
    pub const FOLLOWS: u32 = 5;
    /// The span has these fields too. The second id is 1 if it has not been entered yet.
    pub const FIELDS: u32 = 6;
    /// The domain's innermost push launches the device range with this number.
    pub const LAUNCH: u32 = 7;
    /// The thread's next deferred range is that device range. The second id tells apart the
    /// threads that launched.
    pub const DEVICE: u32 = 8;
}

/// In a registered name, this comes before the origin. It is a code point that is no character.
pub const ORIGIN_FOLLOWS: &str = "\u{FFFE}";

pub mod half {
    pub const PUSH: u32 = 1;
    pub const POP: u32 = 2;
    pub const POP_IN_BATCH: u32 = 3;
    pub const START: u32 = 4;
    pub const END: u32 = 5;
    /// These stand in for a push or a pop whose time could not be converted.
    pub const LOST_PUSH: u32 = 6;
    pub const LOST_POP: u32 = 7;
}

#[inline(always)]
pub const fn long_head(kind: u32, body_bytes: usize) -> u32 {
    short::LONG | kind << 2 | (body_bytes as u32) << 8
}

/// In a label's first word, above the domain's id.
pub const HAS_COLOR: u32 = 1 << 31;
/// The same, for a label that has the names and types of its events' fields. The events then have
/// only the bytes of their payloads.
pub const HAS_SHAPE: u32 = 1 << 30;
/// In a shape, above a field's tag and size: it is the last of its payload, so padding follows.
pub const ENDS_PAYLOAD: u32 = 1 << 16;
/// Set in a label's handle if its name is computed, and the label with that handle has its origin.
pub const AT_SITE: u32 = 1 << 31;
/// Set in the id of a range that is a span's lifetime.
pub const SPAN: u64 = 1 << 60;
/// Deeper ranges are recorded too, but a later chunk does not say that they are open.
pub const STACK_CAPACITY: usize = 1024;
/// In place of a position in the stack, for a range that was pushed when that was full.
pub const DEEP: u32 = u32::MAX;
/// In place of a time that there is none of.
pub const NO_TIME: u64 = u64::MAX;
/// Set in the id of a range that the table of open ranges does not have.
pub const UNTRACKED: u64 = 1 << 62;
/// Set in an id that the table has only so that a trigger can watch a push/pop range.
pub const WATCHED_SCOPE: u64 = 1 << 63;

/// The low byte of a value's first word. The rest is the length of its name.
pub mod tag {
    pub const INT: u32 = 1;
    pub const UINT: u32 = 2;
    pub const FLOAT: u32 = 3;
    pub const BOOL: u32 = 4;
    pub const TEXT: u32 = 5;
    pub const ARRAY: u32 = 6;
    pub const STRUCT: u32 = 7;
    pub const END: u32 = 8;
    /// Some of the event's values found no room.
    pub const TRUNCATED: u32 = 9;
    /// The parent of the span whose life this range is. The second counts as a range too.
    pub const SPAN: u32 = 10;
    pub const LIFETIME: u32 = 11;
    /// A hash of a correlation domain and of the value before this.
    pub const FLOW: u32 = 12;
    /// The unit and the scope of the values that follow, as two texts that may be empty.
    pub const DESCRIPTION: u32 = 13;
    /// What a range's closing changes: two texts, and a number.
    pub const NEW_NAME: u32 = 14;
    pub const NEW_CATEGORY: u32 = 15;
    pub const NEW_COLOR: u32 = 16;
    /// A scalar payload below `BRIEF_LIMIT`, which stands in place of the length of its name.
    pub const SMALL: u32 = 17;
    /// Added to a number's tag if it is the event's one scalar payload.
    pub const SCALAR: u32 = 0x80;
}
