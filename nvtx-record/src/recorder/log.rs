//! A process's log file, from which threads take chunks without a lock.
#![allow(unsafe_code)]

use super::chunk::Chunk;
use super::clock::Reading;
use super::system;
use crate::format::{self, UNIT, header};
use memmap2::{MmapOptions, MmapRaw};
use nvtx_sys::os;
use nvtx_tool::Fault;
use std::fs::File;
use std::io::{self, Seek, SeekFrom, Write};
use std::path::PathBuf;
use std::ptr::null_mut;
use std::sync::RwLock;
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU32, AtomicU64, Ordering::*};

/// The latest log, leaked. In a forked child it is the parent's until the child has made its own.
/// There is one recorder to a process.
static LATEST: AtomicPtr<Log> = AtomicPtr::new(null_mut());
/// The same, only while it is sure to be this process's. It is cleared before a fork and not just
/// after, because the child's other fork handlers may run, and annotate, before ours.
static CURRENT: AtomicPtr<Log> = AtomicPtr::new(null_mut());
static FORKS: AtomicU32 = AtomicU32::new(0);
static CLOSED: AtomicBool = AtomicBool::new(false);

extern "C" fn before_fork() {
    FORKS.fetch_add(1, SeqCst);
    CURRENT.store(null_mut(), SeqCst);
}

extern "C" fn after_fork_in_parent() {
    FORKS.fetch_sub(1, SeqCst);
}

extern "C" fn after_fork_in_child() {
    CURRENT.store(null_mut(), SeqCst);
    FORKS.store(0, SeqCst);
}

#[derive(Debug)]
pub(super) struct Logs {
    pub(super) folder: PathBuf,
    pub(super) limit: u64,
}

pub(super) struct Log {
    process: u32,
    /// The file is opened anew for each chunk: a program may close descriptors that are not its own,
    /// and we would then write to whatever took the number.
    path: PathBuf,
    /// `None` if nothing can be recorded. The lock is written only to close it, and never waited for
    /// on the way of an event. Windows cannot remove a file that is still mapped.
    header: RwLock<Option<MmapRaw>>,
    limit: u64,
    next_offset: AtomicU64,
    pub(super) next_thread: AtomicU64,
    pub(super) origin: Option<Reading>,
    /// Chunks with room left, from threads that have ended.
    spare: [AtomicPtr<Chunk>; 64],
}

impl Logs {
    #[inline(always)]
    pub(super) fn current(&self) -> &'static Log {
        // SAFETY: the pointer is null or leaked.
        unsafe { CURRENT.load(Acquire).as_ref() }.unwrap_or_else(|| self.find())
    }

    #[cold]
    fn find(&self) -> &'static Log {
        let latest = LATEST.load(SeqCst);
        // SAFETY: the pointer is null or leaked.
        let log = unsafe { latest.as_ref() }
            .filter(|log| log.process == std::process::id())
            .unwrap_or_else(|| self.create(latest));
        let is_settled = || FORKS.load(SeqCst) == 0 && std::ptr::eq(LATEST.load(SeqCst), log);
        if is_settled() {
            CURRENT.store(std::ptr::from_ref(log).cast_mut(), SeqCst);
            if !is_settled() {
                CURRENT.store(null_mut(), SeqCst);
            }
        }
        log
    }

    fn create(&self, stale: *mut Log) -> &'static Log {
        static WATCHING: AtomicBool = AtomicBool::new(false);
        let _error = os::KeptError::new();
        if !WATCHING.swap(true, Relaxed) {
            os::on_fork(Some(before_fork), Some(after_fork_in_parent), after_fork_in_child);
        }
        let complain = |error| nvtx_sys::log(&format_args!("cannot record in {}: {error}", self.folder.display()));
        let file = (!CLOSED.load(Relaxed)).then(|| self.create_file().map_err(complain).ok()).flatten();
        let log = Box::into_raw(Box::new(Log::new(file, self.limit)));
        // SAFETY: a log is leaked once published, and ours is freed only if it was not.
        unsafe {
            let Err(first) = LATEST.compare_exchange(stale, log, SeqCst, SeqCst) else { return &*log };
            let Log { path, header, .. } = *Box::from_raw(log);
            drop(header);
            let _ = std::fs::remove_file(path);
            &*first
        }
    }

    fn create_file(&self) -> io::Result<(PathBuf, MmapRaw)> {
        if system::file_size_limit() < header::BYTES as u64 {
            return Err(io::ErrorKind::FileTooLarge.into());
        }
        let process = std::process::id();
        let mut bytes = [0; header::BYTES];
        bytes[..8].copy_from_slice(format::MAGIC);
        bytes[8 * header::IDENTITY..][..8]
            .copy_from_slice(&(u64::from(format::VERSION) | u64::from(process) << 32).to_le_bytes());
        let program = std::env::current_exe().unwrap_or_default();
        let name = program.file_name().unwrap_or_default().to_string_lossy();
        bytes[header::NAME].iter_mut().zip(name.bytes()).for_each(|(place, byte)| *place = byte);
        // A process keeps its id through `exec`, and ids are reused.
        let mut number = 0;
        loop {
            let path = self.folder.join(format!("{process}-{number}.{}", format::EXTENSION));
            match File::options().read(true).write(true).create_new(true).open(&path) {
                Err(error) if error.kind() == io::ErrorKind::AlreadyExists => number += 1,
                file => {
                    let mut file = file?;
                    file.write_all(&bytes)?;
                    return Ok((path, MmapOptions::new().len(header::BYTES).map_raw(&file)?));
                }
            }
        }
    }

    #[cfg(feature = "convert")]
    pub(super) fn close(&self) {
        CLOSED.store(true, Relaxed);
        let old = LATEST.swap(Box::into_raw(Box::new(Log::new(None, 0))), SeqCst);
        CURRENT.store(null_mut(), SeqCst);
        // SAFETY: the pointer is null or leaked.
        let Some(old) = (unsafe { old.as_ref() }) else { return };
        old.header.write().map(|mut header| *header = None).ok();
        while old.take_spare(0).is_some() {}
    }
}

impl Log {
    fn new(file: Option<(PathBuf, MmapRaw)>, limit: u64) -> Self {
        let (path, header) = file.unzip();
        Self {
            process: std::process::id(),
            path: path.unwrap_or_default(),
            header: header.into(),
            limit,
            next_offset: UNIT.into(),
            next_thread: 1.into(),
            origin: Reading::first(),
            spare: [const { AtomicPtr::new(null_mut()) }; 64],
        }
    }

    fn with_word<R>(&self, index: usize, then: impl FnOnce(&AtomicU64) -> R) -> Option<R> {
        let header = self.header.try_read().ok().filter(|_| index < header::FAULTS.end)?;
        // SAFETY: the mapping is page-aligned, holds the header, and is only used through atomics.
        Some(then(unsafe { AtomicU64::from_ptr(header.as_ref()?.as_mut_ptr().cast::<u64>().add(index)) }))
    }

    fn update(&self, index: usize, change: impl Fn(u64) -> u64) {
        self.with_word(index, |word| {
            word.fetch_update(Release, Relaxed, |old| Some(change(u64::from_le(old)).to_le()))
        });
    }

    pub(super) fn count_dropped(&self) {
        self.update(header::DROPPED, |count| count + 1);
    }

    pub(super) fn count_fault(&self, fault: Fault) {
        self.update(header::FAULTS.start + fault as usize, |count| count + 1);
    }

    pub(super) fn is_stopped(&self) -> bool {
        self.with_word(header::STOPPED, |reason| reason.load(Relaxed)) != Some(0)
    }

    /// A new chunk of `wanted` bytes, or of at least `needed` near the limit. Failing stops the recording.
    pub(super) fn new_chunk(&self, needed: u64, wanted: u64) -> Option<Box<Chunk>> {
        let _error = os::KeptError::new();
        let limit = self.limit.min(system::file_size_limit());
        let size_at = |offset: u64| wanted.min(limit.saturating_sub(offset) / UNIT * UNIT);
        let offset = self
            .next_offset
            .fetch_update(Relaxed, Relaxed, |offset| (size_at(offset) >= needed).then(|| offset + size_at(offset)));
        let chunk = offset
            .map_err(|_| header::AT_SIZE_LIMIT)
            .and_then(|offset| self.map(offset, size_at(offset)).map_err(|_| header::COULD_NOT_WRITE));
        chunk.map_err(|reason| self.update(header::STOPPED, |_| reason)).ok()
    }

    fn map(&self, offset: u64, size: u64) -> io::Result<Box<Chunk>> {
        static ZEROS: [u8; UNIT as usize] = [0; UNIT as usize];
        let mut file = File::options().read(true).write(true).open(&self.path)?;
        // A full disk fails these writes. Mapping a hole would put that off until a store, as SIGBUS.
        file.seek(SeekFrom::Start(offset))?;
        (0..size / UNIT).try_for_each(|_| file.write_all(&ZEROS))?;
        // SAFETY: this part of the file is ours alone, since `next_offset` gives it out once.
        let map = unsafe { MmapOptions::new().offset(offset).len(size as usize).map_mut(&file) }?;
        system::prefault(&map)?;
        let chunk = Box::new(Chunk::new(map, offset));
        self.update(header::LENGTH, |length| length.max(offset + size));
        self.update(header::CHUNKS, |count| count + 1);
        Ok(chunk)
    }

    /// A chunk that another thread left. A thread's records must stay in the file's order, so only
    /// one at or after `from` will do.
    pub(super) fn take_spare(&self, from: u64) -> Option<Box<Chunk>> {
        for place in self.spare.iter().filter(|place| !place.load(Relaxed).is_null()) {
            let chunk = place.swap(null_mut(), Acquire);
            // SAFETY: `give_spare` put a box here, and the swap made it ours.
            match (!chunk.is_null()).then(|| unsafe { Box::from_raw(chunk) }) {
                Some(chunk) if chunk.offset >= from => return Some(chunk),
                Some(chunk) => self.give_spare(chunk),
                None => {}
            }
        }
        None
    }

    pub(super) fn give_spare(&self, chunk: Box<Chunk>) {
        let chunk = Box::into_raw(chunk);
        if !self.spare.iter().any(|place| place.compare_exchange(null_mut(), chunk, Release, Relaxed).is_ok()) {
            // The newest is the one that a thread in its last destructors comes back for.
            let evicted = self.spare[0].swap(chunk, AcqRel);
            // SAFETY: as in `take_spare`.
            drop((!evicted.is_null()).then(|| unsafe { Box::from_raw(evicted) }));
        }
    }
}
