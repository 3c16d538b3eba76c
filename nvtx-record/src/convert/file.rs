//! Reads one process's file and checks each chunk.

use super::Report;
use crate::Error;
use crate::format::{self, Head, MAX_CHUNK, UNIT, chunk, header};
use nvtx_tool::Fault;
use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};

pub(super) struct LogFile {
    file: File,
    path: PathBuf,
    header: Vec<u8>,
    /// Whether the file ends inside its header.
    is_stub: bool,
    pub(super) len: u64,
    /// Where the latest chunk begins, and where the next may.
    current: u64,
    next: u64,
    chunks: u64,
}

pub(super) fn words(bytes: &[u8]) -> impl Iterator<Item = u64> {
    bytes.as_chunks().0.iter().map(|&word| u64::from_le_bytes(word))
}

impl LogFile {
    pub(super) fn open(path: &Path) -> Result<Self, Error> {
        let mut header = Vec::new();
        let file = File::open(path).map_err(Error::io("read", path))?;
        let len = (&file)
            .take(header::BYTES as u64)
            .read_to_end(&mut header)
            .and_then(|_| file.metadata())
            .map_err(Error::io("read", path))?
            .len();
        if !format::MAGIC.starts_with(&header[..header.len().min(8)]) {
            return Err(Error::NotALog(path.into()));
        }
        let (is_stub, has_version) = (header.len() < header::BYTES, header.len() >= 12);
        header.resize(header::BYTES, 0);
        let log = Self { file, path: path.into(), header, is_stub, len, current: 0, next: UNIT, chunks: 0 };
        match log.word(header::IDENTITY) as u32 {
            0 if has_version => Err(log.damaged("it has no version")),
            0..=format::VERSION => Ok(log),
            version => Err(Error::Newer { path: path.into(), version }),
        }
    }

    fn word(&self, index: usize) -> u64 {
        words(&self.header).nth(index).unwrap_or(0)
    }

    pub(super) fn process(&self) -> u32 {
        (self.word(header::IDENTITY) >> 32) as u32
    }

    pub(super) fn program(&self) -> String {
        String::from_utf8_lossy(&self.header[header::NAME]).trim_end_matches('\0').into()
    }

    pub(super) fn position(&self) -> u64 {
        self.next.min(self.len)
    }

    pub(super) fn damaged(&self, problem: &'static str) -> Error {
        Error::Damaged { path: self.path.clone(), offset: self.current, problem }
    }

    fn read_at(&mut self, offset: u64, len: usize, into: &mut Vec<u8>) -> Result<(), Error> {
        into.clear();
        into.reserve(len);
        let read =
            self.file.seek(SeekFrom::Start(offset)).and_then(|_| (&self.file).take(len as u64).read_to_end(into));
        read.map(drop).map_err(Error::io("read", &self.path))
    }

    /// Reads the whole records of the next chunk. False at the end of the file.
    pub(super) fn read_chunk(&mut self, records: &mut Vec<u8>) -> Result<bool, Error> {
        // A place that a thread reserved but never set up has a zero there.
        let (first, commit) = loop {
            self.current = self.next;
            self.read_at(self.current, chunk::HEADER_BYTES, records)?;
            match words(records).collect::<Vec<_>>()[..] {
                [0, _] => self.next += UNIT,
                [first, commit] => break (first, commit),
                _ => return Ok(false),
            }
        };
        let (size, used) = (first >> 32, commit as u32 as usize);
        let size_fits = (UNIT..=MAX_CHUNK).contains(&size) && size.is_multiple_of(UNIT);
        if first as u32 != chunk::MAGIC
            || !size_fits
            || !(chunk::HEADER_BYTES..=size as usize).contains(&used)
            || !used.is_multiple_of(8)
        {
            return Err(self.damaged("no chunk begins here"));
        }
        (self.next, self.chunks) = (self.current + size, self.chunks + 1);
        self.read_at(self.current + chunk::HEADER_BYTES as u64, used - chunk::HEADER_BYTES, records)?;
        if records.len() < used - chunk::HEADER_BYTES {
            records.truncate(whole_records(records));
        } else if chunk::commit(used, words(records).fold(chunk::checksum(0, first), chunk::checksum)) != commit {
            return Err(self.damaged("a chunk's checksum is wrong"));
        }
        Ok(true)
    }

    /// Adds what the header has to say, and what is missing.
    pub(super) fn finish(&self, report: &mut Report) -> Result<(), Error> {
        let who = format!("process {} ({})", self.process(), self.program());
        let (length, chunks) = (self.word(header::LENGTH), self.word(header::CHUNKS));
        if self.is_stub {
            report.notes.push(format!(
                "{} is cut off inside its header, so all of its events are missing",
                self.path.display()
            ));
        } else if self.len < length {
            report.notes.push(format!(
                "the log of {who} is cut off at byte {} of {length}: any events after that are missing, with {} of its {chunks} chunks",
                self.len,
                chunks.saturating_sub(self.chunks),
            ));
        } else if self.chunks < chunks {
            return Err(self.damaged("a chunk before this point has been wiped"));
        }
        let dropped = self.word(header::DROPPED);
        report.dropped = report.dropped.saturating_add(dropped);
        if dropped > 0 {
            let why = match self.word(header::STOPPED) {
                header::AT_SIZE_LIMIT => "its log reached the size limit",
                _ => "its log could not grow (is the disk full?)",
            };
            report.notes.push(format!("{who} dropped its last {dropped} events, because {why}"));
        }
        for (fault, index) in Fault::ALL.iter().zip(header::FAULTS).filter(|&(_, index)| self.word(index) > 0) {
            report.notes.push(format!("{who} misused NVTX: {fault} ({} times)", self.word(index)));
        }
        Ok(())
    }
}

/// The length of the records that are there to their end.
fn whole_records(bytes: &[u8]) -> usize {
    let mut end = 0;
    while let Some(head) = words(&bytes[end..]).next() {
        let next = end + 8 + 8 * usize::from(Head::unpack(head).words);
        if next > bytes.len() {
            break;
        }
        end = next;
    }
    end
}
