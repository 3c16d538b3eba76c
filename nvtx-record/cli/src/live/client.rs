//! The requests that begin a recording in one copy of our NVTX client.

use super::block::{Block, ENDED};
use super::memory_file;
use super::target::Mapping;
use crate::Result;
use crate::library::LIBRARY;
use nix::fcntl::SealFlag;
use nvtx_record_convert::LiveLog;
use nvtx_record_format::settings::{OFFSET_IN_FILE, Settings};
use nvtx_record_format::v3::POOL;
use nvtx_support::hash_of;
use nvtx_sys::__private::control::{self, Control};
use std::fs::File;
use std::io::{self, Write};
use std::mem::offset_of;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::time::{Duration, Instant};

/// A little longer than a recording lasts once its command has stopped.
const LEASE_TIMEOUT: Duration = Duration::from_millis(2300);
const RETRY_PAUSE: Duration = Duration::from_millis(100);
/// A thread that has had the same signals blocked at so many looks in a row is in no handler.
const LOOKS_TO_TRUST: u32 = 10;

pub(super) struct Client {
    pub(super) block: Block,
    /// The request that has not been answered yet, or 0.
    request: u32,
    log: Option<File>,
    /// That of the log's file, by which a forked child is known to share it.
    pub(super) inode: Option<u64>,
    /// Once it has said that it has a recording: when to give up, and when to ask again.
    refused: Option<(Instant, Instant)>,
    /// The thread and mask that the program is in doubt about, and how often we have seen them.
    doubtful: ([u32; 3], u32),
}

/// A client's recording.
pub(super) struct Begun {
    pub(super) log: LiveLog,
    pub(super) file: File,
}

impl Client {
    pub(super) fn new(block: Block) -> Self {
        Self {
            block,
            request: 0,
            log: None,
            inode: None,
            refused: None,
            doubtful: Default::default(),
        }
    }

    /// Makes the first request.
    pub(super) fn prepare(&mut self) -> Result<()> {
        self.block.check_usable()?;
        let own_id = self.block.process.own_id();
        self.block.write(offset_of!(Control, process), own_id)?;
        let attachment = hash_of((std::process::id(), nvtx_tool::now())) as u32 >> 8;
        self.ask(attachment.max(1) << 8 | control::PREPARE)
    }

    fn ask(&mut self, request: u32) -> Result<()> {
        self.request = request;
        self.block.write(offset_of!(Control, request), request)?;
        self.block.wake()
    }

    /// Whether the library has been unloaded and loaded again at the same place since `prepare`.
    pub(super) fn is_replaced(&self) -> bool {
        (self.is_waiting() || self.inode.is_some())
            && self.block.read(offset_of!(Control, process)) == Some(0)
    }

    /// Takes back a request that is unanswered, so that it has no effect later, and has the program
    /// close any files that it made for us.
    pub(super) fn give_up(&mut self) {
        if self.is_waiting() && self.block.read(offset_of!(Control, request)) == Some(self.request)
        {
            let _ = self.ask(self.request & !0xFF | control::CANCEL);
        }
        self.request = 0;
    }

    pub(super) fn is_waiting(&self) -> bool {
        self.request != 0
    }

    /// Takes the next step if the program has answered. Gives the recording once that has begun.
    pub(super) fn advance(&mut self, settings: &Settings) -> Result<Option<Begun>> {
        let read = |member| self.block.read(member).ok_or(ENDED);
        let answered = read(offset_of!(Control, answered))?;
        let (latest, result) = (
            read(offset_of!(Control, request))?,
            read(offset_of!(Control, result))?,
        );
        if !self.block.is_there() {
            return Err(ENDED.into());
        }
        if answered != self.request {
            if latest != self.request {
                self.block.check(control::OTHER_COMMAND)?;
            }
            self.vouch_for_thread()?;
            // The program may have overwritten the gate before it saw the request.
            self.block.wake()?;
            return Ok(None);
        }
        if result == control::RECORDING && self.retry_if_left_over()? {
            return Ok(None);
        }
        if result != control::DONE {
            self.request = 0;
            self.block.check(result)?;
        }
        let Some(file) = self.log.take() else {
            let files = self.fill_files(settings);
            let file = files.map_err(|error| format!("cannot hand it the recorder: {error}"))?;
            self.inode = Some(file.metadata()?.ino());
            self.log = Some(file);
            self.ask(self.request & !0xFF | control::BEGIN)?;
            return Ok(None);
        };
        self.request = 0;
        let name = format!("the log of process {}", self.block.process.id);
        let log = LiveLog::inside(file.try_clone()?, name.as_ref(), 0, file.metadata()?.len())?;
        Ok(Some(Begun { log, file }))
    }

    /// A call site with signals blocked may be in a handler, and does nothing until we have seen
    /// that its thread always has that mask.
    fn vouch_for_thread(&mut self) -> Result<()> {
        let read = |index: usize| self.block.read(offset_of!(Control, doubtful) + 4 * index);
        let words @ [thread, low, high] = [0, 1, 2].map(|index| read(index).unwrap_or(0));
        if thread == 0 {
            return Ok(());
        }
        /// The C library keeps these from programs, and they cannot block the other two.
        const NOT_THE_PROGRAMS: u64 = 3 << 31 | 1 << (libc::SIGKILL - 1) | 1 << (libc::SIGSTOP - 1);
        let mask = u64::from(low) | u64::from(high) << 32;
        let seen = self.block.process.blocked_signals(thread);
        let is_same = seen.is_some_and(|seen| (seen ^ mask) & !NOT_THE_PROGRAMS == 0);
        let (known, looks) = self.doubtful;
        self.doubtful = (
            words,
            if is_same && known == words {
                looks + 1
            } else {
                0
            },
        );
        if self.doubtful.1 == LOOKS_TO_TRUST {
            for (index, word) in words.into_iter().enumerate() {
                self.block
                    .write(offset_of!(Control, trusted) + 4 * index, word)?;
            }
        }
        Ok(())
    }

    /// A program times a lease from when it sees it, so that of a killed command may have just
    /// begun. Says whether to go on waiting.
    fn retry_if_left_over(&mut self) -> Result<bool> {
        if self.log.is_some() {
            return Ok(false);
        }
        let now = Instant::now();
        let (give_up_at, retry_at) = match self.refused {
            Some(times) => times,
            // A log that is not mapped any more may have been when the program answered.
            None if self
                .block
                .process
                .mappings()?
                .iter()
                .any(Mapping::is_leased_log) =>
            {
                (now + LEASE_TIMEOUT, now)
            }
            None => (now + RETRY_PAUSE, now),
        };
        self.refused = Some((give_up_at, retry_at));
        if now >= retry_at {
            self.refused = Some((give_up_at, now + RETRY_PAUSE));
            if now >= give_up_at {
                return Ok(false);
            }
            self.ask(self.request.wrapping_add(1 << 8))?;
        }
        Ok(true)
    }

    fn fill_files(&self, settings: &Settings) -> io::Result<File> {
        let [library, log] = [offset_of!(Control, library), offset_of!(Control, log)]
            .map(|member| self.block.read(member).unwrap_or(0) as i32);
        // A program that has been recorded before has the recorder already.
        if library >= 0 {
            let mut file = memory_file::open(&self.block.process, library)?;
            file.write_all(LIBRARY)?;
            memory_file::seal(&file, SealFlag::F_SEAL_WRITE)?;
        }
        let file = memory_file::open(&self.block.process, log)?;
        file.set_len(settings.ring.unwrap_or(POOL.size()))?;
        file.write_all_at(settings.to_text().as_bytes(), OFFSET_IN_FILE)?;
        memory_file::seal(&file, SealFlag::empty())?;
        Ok(file)
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        self.give_up();
    }
}
