//! Copies a log that is being written: all that it holds at one moment, or each chunk as it fills.
//!
//! The writer is another process, perhaps another user's. So nothing that is read here is trusted.

use super::LiveLog;
use super::source::write_at;
use super::v3::index::{self, Content, Header, Listed};
use crate::Error;
use nvtx_record_format as format;
use nvtx_record_format::v3::{Layout, flag, header, slot};
use std::collections::HashSet;
use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};

impl LiveLog {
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
    for name in [format::NOTES_FILE, format::SAMPLES_FILE] {
        let _ = std::fs::copy(folder.join(name), to.join(name));
    }
    for path in super::files_of(folder)?.0 {
        // A process may be just beginning its file.
        if let Some((log, name)) = LiveLog::open(&path).ok().zip(path.file_name()) {
            log.copy_to(&to.join(name))?;
        }
    }
    Ok(())
}

/// A file of chunks that lie one after the other.
#[derive(Debug)]
struct Copy {
    file: File,
    path: PathBuf,
    end: u64,
    chunks: u64,
    records: Vec<u8>,
    /// When the last of the log's chunks were listed, on its clock.
    time: u64,
}

impl Copy {
    fn create(log: &LiveLog, path: &Path) -> Result<Self, Error> {
        let file = format::create_private(path).map_err(Error::io("write", path))?;
        let layout = Layout {
            small_slots: 0,
            large_slots: 0,
            trigger_words: 0,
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
            time: 0,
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
        self.time = log.now();
        let chunks = index::list(&log.source, &header)?;
        for chunk in &chunks {
            self.add(log, chunk)?;
            // A large ring takes longer to copy than a lease lasts.
            log.renew_lease_if_ours();
        }
        if log.is_ring() {
            let listed: HashSet<_> = chunks.iter().map(|chunk| chunk.sequence).collect();
            for chunk in index::list(&log.source, &header)? {
                if !listed.contains(&chunk.sequence) {
                    self.add_carried(log, chunk)?;
                }
            }
        }
        Ok(())
    }

    /// The open ranges of a chunk that was used again before we came to it are in its successor.
    fn add_carried(&mut self, log: &LiveLog, chunk: Listed) -> Result<(), Error> {
        if let len @ 1.. = chunk.carried_len(&log.source)?
            && chunk.read(&log.source, &mut self.records)? == Content::Whole
        {
            self.records.truncate(len);
            self.write(&chunk.with_only(&self.records))?;
        }
        Ok(())
    }

    fn write(&mut self, chunk: &Listed) -> Result<(), Error> {
        let written = write_at(&self.file, self.end, &chunk.header())
            .and_then(|()| self.file.write_all(&self.records));
        written.map_err(Error::io("write", &self.path))?;
        (self.end, self.chunks) = (self.end + u64::from(chunk.size), self.chunks + 1);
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
            self.write(&chunk)?;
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
            (header::TRIGGER_WORDS, 0),
            (header::SMALL_CURSOR, self.end),
            (header::CHUNKS, self.chunks),
        ];
        if !log.has_ended() {
            header.set(header::ENDED, self.time);
        }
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
