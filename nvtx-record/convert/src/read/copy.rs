//! Copies a log that is being written: all that it holds at one moment, or each chunk as it fills.
//!
//! The writer is another process, perhaps another user's. So nothing that is read here is trusted.

use super::source::Source;
use super::v2::index::{self, Content, Header, Listed};
use crate::Error;
use nvtx_record_format as format;
use nvtx_record_format::v2::{Layout, Mode, flag, header, phase, slot};
use std::fs::File;
use std::io::{Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

/// Enough for a ring of 200 GB. It bounds the memory that a forged header can make us use.
const MAX_SLOTS: u64 = 1 << 22;

/// A log of format 2 that a process may still be writing.
#[derive(Debug)]
pub struct LiveLog {
    source: Source,
    layout: Layout,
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
        let expected = [&format::MAGIC[..], &format::VERSION.to_le_bytes()].concat();
        if source.read(0, expected.len())? != expected {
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

    fn word(&self, index: usize) -> u64 {
        self.source
            .read_words(8 * index as u64, 1)
            .ok()
            .and_then(|words| words.first().copied())
            .unwrap_or(0)
    }

    /// The writers never change the words that this is used for. If it fails, they end by
    /// themselves.
    fn set(&self, offset: u64, value: u64) {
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

    fn renew_lease_if_ours(&self) {
        if self.holds_lease.load(Relaxed) {
            self.renew_lease();
        }
    }

    /// Asks the writers to take only events about the past, such as pending device ranges.
    pub fn begin_finishing(&self) {
        self.set(8 * header::PHASE as u64, phase::FINISHING);
    }

    /// Whether any device ranges have closed and are not in the log yet.
    pub fn has_pending(&self) -> bool {
        self.word(header::PENDING) as i64 > 0
    }

    /// Asks the writers to stop for good.
    pub fn end(&self) {
        self.set(8 * header::PHASE as u64, phase::OVER);
    }

    /// How often a trigger has fired, and the number and duration of the latest.
    pub fn triggered(&self) -> (u64, usize, u64) {
        let (count, last) = (
            self.word(header::TRIGGERED),
            self.word(header::LAST_TRIGGER),
        );
        (count, last as u8 as usize, last >> 8)
    }

    /// Writes all that the log holds now to a new file.
    pub fn copy_to(&self, path: &Path) -> Result<(), Error> {
        let mut copy = Copy::create(self, path)?;
        copy.add_all(self)?;
        copy.write_header(self)
    }
}

/// Copies each of a log's files into a new folder, as it stands now.
pub fn copy_log(folder: &Path, to: &Path) -> Result<(), Error> {
    std::fs::metadata(folder).map_err(Error::io("read", folder))?;
    let _ = std::fs::copy(folder.join(format::NOTES_FILE), to.join(format::NOTES_FILE));
    for path in super::files_of(folder)?.0 {
        // A process may be just beginning its file.
        if let Some((log, name)) = LiveLog::open(&path).ok().zip(path.file_name()) {
            log.copy_to(&to.join(name))?;
        }
    }
    Ok(())
}

fn write_at(mut file: &File, offset: u64, bytes: &[u8]) -> std::io::Result<()> {
    file.seek(SeekFrom::Start(offset))
        .and_then(|_| file.write_all(bytes))
}

/// A file of chunks that lie one after the other.
#[derive(Debug)]
struct Copy {
    file: File,
    path: PathBuf,
    end: u64,
    chunks: u64,
    records: Vec<u8>,
}

impl Copy {
    fn create(log: &LiveLog, path: &Path) -> Result<Self, Error> {
        let file = format::create_private(path).map_err(Error::io("write", path))?;
        let layout = Layout {
            small_slots: 0,
            large_slots: 0,
            ..log.layout
        };
        let open_ranges = log
            .source
            .read(log.layout.range_table(), 8 * layout.range_slots as usize)?;
        write_at(&file, layout.range_table(), &open_ranges).map_err(Error::io("write", path))?;
        Ok(Self {
            file,
            path: path.into(),
            end: layout.first_chunk(),
            chunks: 0,
            records: Vec::new(),
        })
    }

    /// The oldest go first, since a ring is about to overwrite those.
    fn add_all(&mut self, log: &LiveLog) -> Result<(), Error> {
        let header = Header {
            layout: log.layout,
            ..Header::read(&log.source)?
        };
        if header.has(flag::COPY) {
            return Err(log
                .source
                .damaged(0, "it is being written, yet claims to be a copy"));
        }
        for chunk in index::list(&log.source, &header)? {
            self.add(log, &chunk)?;
            // A large ring takes longer to copy than a lease lasts.
            log.renew_lease_if_ours();
        }
        Ok(())
    }

    fn add(&mut self, log: &LiveLog, chunk: &Listed) -> Result<(), Error> {
        let mut chunk = *chunk;
        let mut content = chunk.read(&log.source, &mut self.records)?;
        // Its header may have been read just as that changed.
        if content == Content::Damaged
            && let Some(again) = Listed::at(&log.source, chunk.offset, log.layout.block)?
        {
            content = if again.sequence == chunk.sequence {
                again.read(&log.source, &mut self.records)?
            } else {
                Content::Overwritten
            };
            chunk = again;
        }
        if content != Content::Overwritten {
            let written = write_at(&self.file, self.end, &chunk.header())
                .and_then(|()| self.file.write_all(&self.records));
            written.map_err(Error::io("write", &self.path))?;
            (self.end, self.chunks) = (self.end + u64::from(chunk.size), self.chunks + 1);
        }
        Ok(())
    }

    /// It is read after the chunks, so that it says how much a ring had overwritten by then.
    fn write_header(&self, log: &LiveLog) -> Result<(), Error> {
        let mut header = Header::read(&log.source)?;
        let changes = [
            (header::FLAGS, header.word(header::FLAGS) | flag::COPY),
            (header::SMALL_SLOTS, 0),
            (header::LARGE_SLOTS, 0),
            (header::SMALL_CURSOR, self.end),
            (header::CHUNKS, self.chunks),
        ];
        for (index, value) in changes {
            header.set(index, value);
        }
        let written = self
            .file
            .set_len(self.end)
            .and_then(|()| write_at(&self.file, 0, &header.bytes));
        written.map_err(Error::io("write", &self.path))
    }
}

/// Takes the full chunks out of a pool, into a file that is a whole log after each turn.
#[derive(Debug)]
pub struct Drain {
    copy: Copy,
    /// The sum of the pool's cursors, and for how many turns it has been that.
    activity: (u64, u32),
}

impl Drain {
    /// Makes the file that the chunks of `log` are saved to.
    pub fn new(log: &LiveLog, path: &Path) -> Result<Self, Error> {
        let copy = Copy::create(log, path)?;
        copy.write_header(log)?;
        Ok(Self {
            copy,
            activity: (0, 0),
        })
    }

    /// How many bytes the file has.
    pub fn size(&self) -> u64 {
        self.copy.end
    }

    /// Says whether there was anything to take.
    pub fn take_full_chunks(&mut self, log: &LiveLog) -> Result<bool, Error> {
        /// A quiet pool's many slots are looked at only now and then.
        const QUIET_TURNS: u32 = 16;
        let cursors = log
            .word(header::SMALL_CURSOR)
            .wrapping_add(log.word(header::LARGE_CURSOR));
        let (before, turns) = self.activity;
        let turns = if cursors == before {
            turns.wrapping_add(1)
        } else {
            0
        };
        self.activity = (cursors, turns);
        if turns > 2 && !turns.is_multiple_of(QUIET_TURNS) {
            return Ok(false);
        }
        let (layout, before) = (log.layout, self.copy.chunks);
        let states = log
            .source
            .read_words(layout.slot_state(0), layout.slots() as usize)?;
        for (slot, _) in (0..)
            .zip(states)
            .filter(|&(_, state)| state & (slot::HELD | slot::SEALED) == slot::SEALED)
        {
            if let Some(chunk) = Listed::at(&log.source, layout.chunk(slot), layout.block)? {
                self.copy.add(log, &chunk)?;
            }
            // Without its first word, the chunk is not taken twice.
            log.set(layout.chunk(slot), 0);
            log.set(layout.slot_state(slot), 0);
        }
        (self.copy.chunks > before)
            .then(|| self.copy.write_header(log))
            .transpose()
            .map(|written| written.is_some())
    }

    /// Takes the chunks that threads still hold too.
    pub fn finish(mut self, log: &LiveLog) -> Result<(), Error> {
        self.copy.add_all(log)?;
        self.copy.write_header(log)
    }
}
