//! Begins a recording: makes the file, lays it out and maps it. This alone uses descriptors and the
//! allocator.

use super::clock::Reading;
use super::current;
use super::log::{Log, Notes};
use super::system::{self, Region};
use crate::format::v2::{LARGEST, Layout, Mode, SMALL, flag, header, limit, trim};
use crate::format::{self, EXTENSION, FAILED_EXTENSION};
use crate::settings::{LOG_VARIABLE, Settings};
use nvtx_sys::__private::{cut_text, os};
use std::fs::File;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::ptr::NonNull;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering::Relaxed};
use std::time::SystemTime;

/// The size of the pool that a reader drains. A third of it is small chunks, for quiet threads.
pub const POOL_SIZE: u64 = 24 << 20;
const MAX_RANGE_SLOTS: u64 = 1 << 16;

/// Records into the folder in `NVTX_RECORD_LOG`, or else `nvtx-PID.nvtxlog` in the current one.
///
/// # Errors
/// If the settings make no sense, or the log cannot be made. The folder then gets a note of that.
pub fn start_from_env() -> io::Result<()> {
    let settings =
        Settings::from_env().map_err(|message| io::Error::new(ErrorKind::InvalidInput, message))?;
    // The command may have converted the log and removed it by now.
    if settings.until.is_some_and(|until| until < nvtx_tool::now()) {
        return Ok(());
    }
    let folder = std::env::var_os(LOG_VARIABLE).filter(|folder| !folder.is_empty());
    // The program may change its folder later.
    let folder = std::path::absolute(folder.map_or_else(
        || format!("nvtx-{}.nvtxlog", os::process_id()).into(),
        PathBuf::from,
    ))?;
    std::fs::create_dir_all(&folder)?;
    let started = create_file(&folder).and_then(|(file, path)| {
        start_in(&file, Some(&path), settings).inspect_err(|_| _ = std::fs::remove_file(&path))
    });
    started.inspect_err(|error| note_failure(&folder, error))?;
    os::on_fork(Some(forbid_trimming), None, nothing);
    os::on_exit(trim_at_exit);
    Ok(())
}

extern "C" fn nothing() {}

extern "C" fn forbid_trimming() {
    current::with_log(|log| log.word(header::TRIM).replace_if(0, trim::FORBIDDEN));
}

extern "C" fn trim_at_exit() {
    current::with_log(|log| {
        if log.creator == os::process_id() {
            log.word(header::FLAGS).update(|flags| flags | flag::EXITED);
            log.trim_file();
        }
    });
}

/// An entry in a folder takes neither a descriptor nor a block of the disk.
fn note_failure(folder: &Path, error: &io::Error) {
    let number = error.raw_os_error().unwrap_or(0);
    let name = format!(
        "{}-{number}-{}.{FAILED_EXTENSION}",
        os::process_id(),
        cut_text(&program_name(), 100)
    );
    let _ = system::create_empty(&folder.join(name));
}

/// A new file for this process in a log's folder.
pub(crate) fn create_file(folder: &Path) -> io::Result<(File, PathBuf)> {
    // A process keeps its id through `exec`, and ids are reused.
    let mut number = 0;
    loop {
        let path = folder.join(format!("{}-{number}.{EXTENSION}", os::process_id()));
        match File::options()
            .read(true)
            .write(true)
            .create_new(true)
            .open(&path)
        {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => number += 1,
            file => return Ok((file?, path)),
        }
    }
}

/// Begins to record into an empty file, which may be closed afterwards. One that has a length
/// already must have the ring's or the pool's.
pub(super) fn start_in(file: &File, path: Option<&Path>, settings: Settings) -> io::Result<()> {
    static RECORDINGS: AtomicU32 = AtomicU32::new(0);
    let mode = match settings.ring {
        Some(_) => Mode::Ring,
        None if settings.is_leased => Mode::Pool,
        None => Mode::Grow,
    };
    let wanted = settings.ring.unwrap_or(if mode == Mode::Pool {
        POOL_SIZE
    } else {
        settings.max_bytes
    });
    // Blocks are counted in 32 bits. A limit below the header's size leaves room only to count
    // events.
    let (region, limited_by) =
        Region::reserve(file, path, wanted.clamp(SMALL, 1 << 48), mode == Mode::Grow)?;
    let layout = lay_out(mode, region.len());
    let made = region
        .populate(0, layout.first_chunk())
        .map_err(|loss| io::Error::from_raw_os_error(loss.0 as i32));
    let tables = made.and_then(|_| os::map_pages(TABLES_SIZE).ok_or(ErrorKind::OutOfMemory.into()));
    // SAFETY: nobody else knows of the region.
    let tables = tables.inspect_err(|_| _ = unsafe { region.unmap() })?;
    // SAFETY: these are zeroed words that are only used as atomics, and `Log::unmap` ends their
    // life.
    let words = |start: *mut u8, len: u64| unsafe {
        std::slice::from_raw_parts(start.cast::<AtomicU64>(), len as usize)
    };
    let own = words(tables.as_ptr(), 2 * MAX_RANGE_SLOTS).split_at(MAX_RANGE_SLOTS as usize);
    let in_file = words(
        region.start().wrapping_add(layout.range_table() as usize),
        layout.range_slots,
    );
    let number = RECORDINGS.fetch_add(1, Relaxed) + 1;
    if number == 1 {
        os::on_fork(None, None, super::thread_state::disown_interrupted_events);
    }
    let log = Log {
        number,
        creator: os::process_id(),
        max_blocks: region.len() / layout.block,
        longest_text: layout.block as usize / 8,
        origin: Reading::first(),
        open_ranges: if mode == Mode::Ring { in_file } else { own.1 },
        watches: own.0,
        notes: Notes::default(),
        settings,
        layout,
        region,
    };
    write_header(&log, limited_by, system::is_remote(file));
    current::begin(log).map_err(|log| {
        // SAFETY: nobody else knows of the log.
        unsafe { log.unmap() };
        ErrorKind::ResourceBusy.into()
    })
}

/// The watches, and a table of open ranges for a log that has none in its file.
const TABLES_SIZE: usize = 2 * 8 * MAX_RANGE_SLOTS as usize;

impl Log {
    /// Says whether it was still mapped.
    ///
    /// # Safety
    /// No thread may be using the log, or use it later.
    pub(super) unsafe fn unmap(&self) -> bool {
        // SAFETY: the caller's contract. The watches are at the start of their pages.
        unsafe {
            let was_mapped = self.region.unmap();
            if was_mapped {
                os::unmap_pages(NonNull::from(self.watches).cast(), TABLES_SIZE);
            }
            was_mapped
        }
    }
}

fn lay_out(mode: Mode, size: u64) -> Layout {
    let power_below = |number: u64| 1 << number.max(1).ilog2();
    let block = power_below(size / if mode == Mode::Grow { 16 } else { 64 }).clamp(SMALL, LARGEST);
    if mode == Mode::Grow {
        return Layout {
            mode,
            block,
            ..Layout::default()
        };
    }
    let range_slots = if mode == Mode::Ring {
        power_below(size / 512).min(MAX_RANGE_SLOTS)
    } else {
        0
    };
    let small_slots = if block == SMALL {
        0
    } else {
        size / SMALL / if mode == Mode::Ring { 8 } else { 3 }
    };
    let most = Layout {
        mode,
        block,
        small_slots,
        large_slots: size / block,
        range_slots,
    };
    Layout {
        large_slots: size.saturating_sub(most.chunk(small_slots)) / block,
        ..most
    }
}

fn write_header(log: &Log, limited_by: u64, is_remote: bool) {
    let Layout {
        mode,
        block,
        small_slots,
        large_slots,
        range_slots,
    } = log.layout;
    let flags = [
        (log.settings.is_late, flag::LATE),
        (is_remote, flag::REMOTE),
        (log.origin.is_some(), flag::CYCLES),
    ];
    let (started, wall) = now_on_both_clocks();
    let words = [
        (header::STARTED, started),
        (header::STARTED_WALL, wall),
        (
            header::IDENTITY,
            u64::from(format::VERSION) | u64::from(log.creator) << 32,
        ),
        (header::MODE, mode as u64),
        (
            header::FLAGS,
            flags.iter().filter(|flag| flag.0).map(|flag| flag.1).sum(),
        ),
        (header::BLOCK, block),
        (header::SMALL_SLOTS, small_slots),
        (header::LARGE_SLOTS, large_slots),
        (header::RANGE_SLOTS, range_slots),
        (header::UNTIL, log.settings.until.unwrap_or(0)),
        (
            header::LIMITED_BY,
            if mode == Mode::Grow {
                limited_by
            } else {
                limit::SETTING
            },
        ),
        // The first block has the header, and after that small chunks.
        (
            header::BLOCKS,
            if mode == Mode::Grow {
                1 | log.max_blocks << 32
            } else {
                0
            },
        ),
        (
            header::SMALL_CURSOR,
            if mode == Mode::Grow { SMALL } else { 0 },
        ),
    ];
    for (index, value) in words {
        log.word(index).set(value);
    }
    let mut metadata = metadata().into_bytes();
    metadata.resize(header::METADATA.len(), 0);
    for (index, &word) in (header::METADATA.start / 8..).zip(metadata.as_chunks().0) {
        log.word(index).set(u64::from_le_bytes(word));
    }
    log.word(0).set(u64::from_le_bytes(*format::MAGIC));
}

/// One moment on the monotonic clock and on the wall clock. The thread may be held up between the
/// readings, so the quickest of a few tries counts.
fn now_on_both_clocks() -> (u64, u64) {
    let read = |_| {
        let before = nvtx_tool::now();
        let wall = SystemTime::UNIX_EPOCH
            .elapsed()
            .unwrap_or_default()
            .as_nanos() as u64;
        (nvtx_tool::now() - before, before, wall)
    };
    (0..3)
        .map(read)
        .min()
        .map_or((0, 0), |(_, before, wall)| (before, wall))
}

fn program_name() -> String {
    let program = std::env::current_exe().unwrap_or_default();
    program
        .file_name()
        .unwrap_or_default()
        .to_string_lossy()
        .into()
}

/// What tells this process from the others of a job. The command line is last, since it may be cut.
fn metadata() -> String {
    let rank = crate::settings::rank()
        .map(|rank| format!("rank={rank}\0"))
        .unwrap_or_default();
    let arguments: String = std::env::args_os()
        .map(|word| format!("argument={}\0", word.to_string_lossy()))
        .collect();
    format!(
        "program={}\0host={}\0{rank}{arguments}",
        program_name(),
        system::host_name()
    )
}
