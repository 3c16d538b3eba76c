//! Where a log's bytes come from: a file, or part of a process's memory.

use crate::Error;
use std::fs::File;
use std::io::{Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

/// It is only ever read with system calls, so no writer can make reading it fault.
#[derive(Debug)]
pub(super) struct Source {
    pub(super) file: File,
    /// What to call it in a message.
    pub(super) path: PathBuf,
    /// Where in the file the log begins, and its length when it was opened.
    pub(super) base: u64,
    pub(super) len: u64,
}

impl Source {
    pub(super) fn open(path: &Path) -> Result<Self, Error> {
        let opened = File::open(path).and_then(|file| Ok((file.metadata()?.len(), file)));
        opened
            .map(|(len, file)| Self {
                file,
                path: path.into(),
                base: 0,
                len,
            })
            .map_err(Error::io("read", path))
    }

    /// Replaces the buffer's contents with up to `len` bytes: fewer at the end of the log.
    pub(super) fn read_into(
        &self,
        offset: u64,
        len: usize,
        buffer: &mut Vec<u8>,
    ) -> Result<(), Error> {
        let len = self.len.saturating_sub(offset).min(len as u64);
        buffer.clear();
        if len == 0 {
            return Ok(());
        }
        buffer.reserve(len as usize);
        let read = (&self.file)
            .seek(SeekFrom::Start(self.base + offset))
            .and_then(|_| (&self.file).take(len).read_to_end(buffer));
        read.map(drop).map_err(Error::io("read", &self.path))
    }

    pub(super) fn read(&self, offset: u64, len: usize) -> Result<Vec<u8>, Error> {
        let mut buffer = Vec::new();
        self.read_into(offset, len, &mut buffer).map(|()| buffer)
    }

    pub(super) fn read_words(&self, offset: u64, count: usize) -> Result<Vec<u64>, Error> {
        Ok(words(&self.read(offset, 8 * count)?).collect())
    }

    pub(super) fn damaged(&self, offset: u64, problem: &'static str) -> Error {
        Error::Damaged {
            path: self.path.clone(),
            offset,
            problem,
        }
    }
}

/// Little-endian 64-bit words.
pub(super) fn words(bytes: &[u8]) -> impl Iterator<Item = u64> {
    bytes
        .as_chunks()
        .0
        .iter()
        .map(|&word| u64::from_le_bytes(word))
}

pub(super) fn write_at(mut file: &File, offset: u64, bytes: &[u8]) -> std::io::Result<()> {
    file.seek(SeekFrom::Start(offset))
        .and_then(|_| file.write_all(bytes))
}
