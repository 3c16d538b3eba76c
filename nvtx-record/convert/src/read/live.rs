//! A log that is being written: its state, its triggers, and the words that tell its writers to stop.
//!
//! The writer is another process, perhaps another user's. So nothing that is read here is trusted.

use super::source::{Source, write_at};
use super::v3::index::Header;
use crate::Error;
use nvtx_record_format as format;
use nvtx_record_format::v3::{FIRINGS, Layout, Mode, Watch, flag, header, phase};
use std::fs::File;
use std::path::Path;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

/// A range that a trigger watches, and how long it has taken.
#[derive(Clone, Copy, Debug)]
pub struct Overdue {
    /// Its start and its trigger.
    pub watch: Watch,
    /// Its duration, or its age if it is still open.
    pub nanos: u64,
}

/// Enough for a ring of 200 GB. It bounds the memory that a forged header can make us use.
const MAX_SLOTS: u64 = 1 << 22;

/// A log that a process may still be writing.
#[derive(Debug)]
pub struct LiveLog {
    pub(super) source: Source,
    pub(super) layout: Layout,
    holds_lease: AtomicBool,
}

impl LiveLog {
    /// Opens a log's file, to read it and to tell its writers when to stop.
    pub fn open(path: &Path) -> Result<Self, Error> {
        let file = File::options()
            .read(true)
            .write(true)
            .open(path)
            .map_err(Error::io("read", path))?;
        let len = file.metadata().map_err(Error::io("read", path))?.len();
        Self::inside(file, path, 0, len)
    }

    /// The log that lies at `base` in a file, which may be a process's memory. Messages call it
    /// `name`.
    pub fn inside(file: File, name: &Path, base: u64, len: u64) -> Result<Self, Error> {
        let source = Source {
            file,
            path: name.into(),
            base,
            len,
        };
        let start = source.read(0, format::MAGIC.len() + 4)?;
        if !matches!(start.strip_prefix(format::MAGIC), Some([2 | 3, 0, 0, 0])) {
            return Err(Error::NotALog(name.into()));
        }
        let layout = Header::read(&source)?.layout;
        if layout.slots() > MAX_SLOTS || layout.chunk(layout.slots()) > len {
            return Err(source.damaged(0, "its header claims more than the log holds"));
        }
        Ok(Self {
            layout,
            source,
            holds_lease: false.into(),
        })
    }

    /// Whether it keeps only the newest events.
    pub fn is_ring(&self) -> bool {
        self.layout.mode == Mode::Ring
    }

    /// Whether it is a growing log whose file is far longer than its contents.
    pub fn is_mostly_unused(&self) -> bool {
        let used = self
            .layout
            .block_start(self.word(header::BLOCKS) & 0xFFFF_FFFF);
        self.layout.mode == Mode::Grow && self.source.len > 2 * used + (16 << 20)
    }

    /// Whether the process that began it has exited normally.
    pub fn has_exited(&self) -> bool {
        self.word(header::FLAGS) & flag::EXITED != 0
    }

    /// How many chunks its writers have begun.
    pub fn chunks_begun(&self) -> u64 {
        self.word(header::CHUNKS)
    }

    /// Whether the writers have stopped for good.
    pub fn is_over(&self) -> bool {
        self.word(header::PHASE) == phase::OVER
    }

    pub(super) fn word(&self, index: usize) -> u64 {
        self.source
            .read_words(8 * index as u64, 1)
            .ok()
            .and_then(|words| words.first().copied())
            .unwrap_or(0)
    }

    /// If it fails, the writers end by themselves.
    pub(super) fn set(&self, offset: u64, value: u64) {
        let _ = write_at(
            &self.source.file,
            self.source.base + offset,
            &value.to_le_bytes(),
        );
    }

    /// Shows a leased log's writers that somebody is still reading.
    pub fn renew_lease(&self) {
        self.holds_lease.store(true, Relaxed);
        self.set(
            8 * header::HEARTBEAT as u64,
            self.word(header::HEARTBEAT).wrapping_add(1),
        );
    }

    pub(super) fn renew_lease_if_ours(&self) {
        if self.holds_lease.load(Relaxed) {
            self.renew_lease();
        }
    }

    /// Asks the writers to take only events about the past, such as pending device ranges.
    pub fn begin_finishing(&self) {
        self.note_end();
        self.set(8 * header::PHASE as u64, phase::FINISHING);
    }

    /// Whether any device ranges have closed and are not in the log yet.
    pub fn has_pending(&self) -> bool {
        self.word(header::PENDING) as i64 > 0
    }

    /// Asks the writers to stop for good.
    pub fn end(&self) {
        self.note_end();
        self.set(8 * header::PHASE as u64, phase::OVER);
    }

    /// The present time on the writers' clock.
    pub(super) fn now(&self) -> u64 {
        static OWN_OFFSET: LazyLock<i64> = LazyLock::new(|| format::clock_offset("self"));
        let offset = (self.word(header::CLOCK_OFFSET) as i64).wrapping_sub(*OWN_OFFSET);
        nvtx_tool::now().saturating_add_signed(offset)
    }

    /// The id of the process that began it.
    pub fn process(&self) -> u32 {
        (self.word(header::IDENTITY) >> 32) as u32
    }

    /// Whether that process has forked a child that writes to it too.
    pub fn is_shared(&self) -> bool {
        self.word(header::LAST_PROCESS) > 1
    }

    /// Whether it says when it ended. A process that exits says that only for itself.
    pub fn has_ended(&self) -> bool {
        self.word(header::ENDED) != 0 && (!self.is_shared() || self.word(header::PHASE) != 0)
    }

    /// Notes that it has ended by now, which gives its open ranges their ages.
    pub fn note_end(&self) {
        if !self.has_ended() {
            self.set(8 * header::ENDED as u64, self.now());
        }
    }

    /// Whether the range of the trigger with this number has occurred.
    pub fn has_met(&self, trigger: usize) -> bool {
        self.word(header::TRIGGERS_MET.start + trigger / 64) & 1 << (trigger % 64) != 0
    }

    /// How many ranges were too slow when they closed, and the latest of those after the first
    /// `known`.
    pub fn firings(&self, known: u64) -> (u64, Vec<Overdue>) {
        let count = self.word(header::FIRED);
        let firing = |number| {
            let index = self.layout.firing(number) as usize / 8;
            Overdue {
                watch: Watch(self.word(index)),
                nanos: self.word(index + 1),
            }
        };
        let numbers = known.max(count.saturating_sub(FIRINGS))..count;
        (count, numbers.map(firing).collect())
    }

    /// The open ranges that triggers watch.
    pub fn watches(&self) -> Vec<Overdue> {
        // Whatever is in the table was still open at this time.
        let now = if self.has_ended() {
            self.word(header::ENDED)
        } else {
            self.now()
        };
        let elapsed = now.saturating_sub(self.word(header::STARTED));
        let len = self.layout.range_slots.min(self.layout.trigger_words) as usize;
        let table = self.source.read_words(self.layout.watch_table(), len);
        let watches = table
            .into_iter()
            .flatten()
            .filter(|&word| word != 0)
            .map(Watch);
        let with_age = |watch: Watch| Overdue {
            watch,
            nanos: elapsed.saturating_sub(watch.start()),
        };
        watches.map(with_age).collect()
    }
}
