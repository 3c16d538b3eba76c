//! Carries out what `nvtx-record attach` asks for. Only the helper thread comes here.
//!
//! `PREPARE` makes two empty memory files. The command fills one with the recorder's library and
//! sizes the other for the log, through `/proc/PID/fd`. `BEGIN` then loads the library, starts the
//! recording and closes both. No path is shared, so it works from other namespaces and with a
//! read-only root.

use super::control::{self, CONTROL, input};
use crate::extension::{self, BUSY, Text};
use crate::gate::gate;
use crate::loader::{self, Injection};
use core::ffi::{CStr, c_int};
use core::sync::atomic::{AtomicI32, AtomicU32, AtomicU64, Ordering::*};
use nvtx_support::cut_text;
use nvtx_support::os::{self, Library};

/// The number of the attachment that the files were made for.
static PREPARED_FOR: AtomicU32 = AtomicU32::new(0);
static LIBRARY: MemoryFile = MemoryFile::new(&CONTROL.library);
static LOG: MemoryFile = MemoryFile::new(&CONTROL.log);

/// A result of `control`'s, and the system's error number.
type Refusal = (u32, i32);

/// Whether the command has asked this process for something.
#[inline]
pub(super) fn is_pending() -> bool {
    CONTROL.request.load(Acquire) != CONTROL.answered.load(Acquire)
        && CONTROL.process.load(Relaxed) == os::process_id()
}

/// Whether the files have been made, so that the command's next request is due.
pub(super) fn is_prepared() -> bool {
    CONTROL.log.load(Relaxed) >= 0
}

pub(super) fn serve() {
    let request = CONTROL.request.load(Acquire);
    if !is_pending() {
        return;
    }
    let (kind, attachment) = (request & 0xFF, request >> 8);
    let is_prepared_for_it = PREPARED_FOR.load(Relaxed) == attachment;
    let outcome = match kind {
        control::PREPARE => prepare(attachment),
        control::BEGIN if is_prepared_for_it => begin(attachment),
        _ => Err((control::OTHER_COMMAND, 0)),
    };
    let is_over = if kind == control::PREPARE {
        outcome.is_err()
    } else {
        is_prepared_for_it
    };
    if is_over {
        close_files();
    }
    // The command takes the answer to mean that events are being recorded, spans too.
    loader::refresh();
    answer(request, outcome.err().unwrap_or((control::DONE, 0)));
}

/// Answers for a helper that could not be started.
pub(super) fn refuse(result: u32, error: i32) {
    answer(CONTROL.request.load(Acquire), (result, error));
}

fn answer(request: u32, (result, error): Refusal) {
    CONTROL.result.store(result, Relaxed);
    CONTROL.error.store(error, Relaxed);
    CONTROL.answered.store(request, Release);
}

fn close_files() {
    LIBRARY.close();
    LOG.close();
}

fn prepare(attachment: u32) -> Result<(), Refusal> {
    // A command that was killed may have left some.
    close_files();
    if gate().has(input::OTHER_TOOL | input::DISABLED | input::TOOL_FAILED) {
        return Err((control::UNAVAILABLE, 0));
    }
    match extension::recorder() {
        Some(recorder) if (recorder.is_recording)() => return Err((control::RECORDING, 0)),
        Some(_) => {}
        None => LIBRARY.create(c"nvtx-record-library")?,
    }
    PREPARED_FOR.store(attachment, Relaxed);
    LOG.create(c"nvtx-record-log")
}

fn begin(attachment: u32) -> Result<(), Refusal> {
    let log = LOG
        .descriptor()
        .ok_or((control::NO_MEMORY_FILE, libc::EBADF))?;
    if extension::recorder().is_none() {
        let library = LIBRARY
            .descriptor()
            .ok_or((control::NO_MEMORY_FILE, libc::EBADF))?;
        let injection = load(library, attachment).map_err(|message| {
            let bytes = cut_text(&message, CONTROL.message.len() - 1).bytes();
            for (place, byte) in CONTROL.message.iter().zip(bytes.chain([0])) {
                place.store(byte, Relaxed);
            }
            (control::CANNOT_LOAD, 0)
        })?;
        loader::attach_recorder(injection);
    }
    let recorder = extension::recorder().ok_or((control::UNAVAILABLE, 0))?;
    // SAFETY: the descriptor is open, and there are no texts.
    match unsafe { (recorder.begin)(log as usize, Text::NONE, Text::NONE) } {
        0 => Ok(()),
        BUSY => Err((control::RECORDING, 0)),
        error => Err((control::CANNOT_RECORD, error)),
    }
}

fn load(descriptor: c_int, attachment: u32) -> Result<Injection, String> {
    // The loader knows a library by the text of its path, and the descriptor's number will be used
    // again. So the attachment's number is spelled out in steps that lead nowhere.
    let mut path = String::from("/proc/self/fd/");
    for bit in 0..24 {
        path.push_str(if attachment >> bit & 1 == 1 {
            "./"
        } else {
            "/"
        });
    }
    let library = Library::open(format!("{path}{descriptor}").as_ref())?;
    let core = library.symbol(c"InitializeIdleNvtxRecorder")?;
    let extensions = library.symbol(c"InitializeInjectionNvtxExtension")?;
    // SAFETY: whoever may debug this process gave us the library, and these are its entry points.
    Ok(unsafe { loader::injection(core, Some(extensions)) })
}

/// A descriptor of ours. The program may close it and use its number again, so it is known by its
/// file too.
struct MemoryFile {
    descriptor: &'static AtomicI32,
    device: AtomicU64,
    inode: AtomicU64,
}

#[allow(clippy::unnecessary_cast)]
fn identity(descriptor: c_int) -> Option<(u64, u64)> {
    // SAFETY: a `stat` may be zeros, and the call only writes to it.
    unsafe {
        let mut about: libc::stat = core::mem::zeroed();
        (libc::fstat(descriptor, &raw mut about) == 0)
            .then_some((about.st_dev as u64, about.st_ino as u64))
    }
}

impl MemoryFile {
    const fn new(descriptor: &'static AtomicI32) -> Self {
        Self {
            descriptor,
            device: AtomicU64::new(0),
            inode: AtomicU64::new(0),
        }
    }

    fn create(&self, name: &CStr) -> Result<(), Refusal> {
        const CLOSE_ON_EXEC_AND_ALLOW_SEALS: c_int = 3;
        /// From Linux 6.3, which may otherwise forbid running the file.
        const EXECUTABLE: c_int = 0x10;
        const FIRST_ORDINARY: c_int = 3;
        // SAFETY: the name is a C string, and the other calls concern only the new descriptor.
        let descriptor = unsafe {
            let create = |flags: c_int| {
                libc::syscall(
                    libc::SYS_memfd_create,
                    name.as_ptr(),
                    CLOSE_ON_EXEC_AND_ALLOW_SEALS | flags,
                ) as c_int
            };
            match Some(create(EXECUTABLE))
                .filter(|&made| made >= 0)
                .unwrap_or_else(|| create(0))
            {
                // A program that has closed its standard output may still write to that number.
                standard @ 0..FIRST_ORDINARY => {
                    let moved = libc::fcntl(standard, libc::F_DUPFD_CLOEXEC, FIRST_ORDINARY);
                    libc::close(standard);
                    moved
                }
                made => made,
            }
        };
        let error = std::io::Error::last_os_error().raw_os_error().unwrap_or(0);
        let (device, inode) = identity(descriptor).ok_or((control::NO_MEMORY_FILE, error))?;
        self.device.store(device, Relaxed);
        self.inode.store(inode, Relaxed);
        self.descriptor.store(descriptor, Relaxed);
        Ok(())
    }

    fn descriptor(&self) -> Option<c_int> {
        let known = (self.device.load(Relaxed), self.inode.load(Relaxed));
        Some(self.descriptor.load(Relaxed))
            .filter(|&descriptor| descriptor >= 0 && identity(descriptor) == Some(known))
    }

    fn close(&self) {
        if let Some(descriptor) = self.descriptor() {
            // SAFETY: it is ours.
            unsafe { libc::close(descriptor) };
        }
        self.descriptor.store(-1, Relaxed);
    }
}
