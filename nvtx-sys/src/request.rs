//! Carries out what `nvtx-record attach` asks for, on whichever thread next reaches a call site.
//!
//! `PREPARE` makes two empty memory files. The command fills one with the recorder's library and
//! sizes the other for the log, through `/proc/PID/fd`. `BEGIN` then loads the library, starts the
//! recording and closes both. No path is shared, so it works from other namespaces and with a
//! read-only root.
#![allow(unsafe_code)]

use crate::control::{self, control_block};
use crate::os::{self, Library};
use crate::{Injection, extension, tool_state};
use core::ffi::{CStr, c_int, c_void};
use core::mem::transmute;
use core::sync::atomic::{AtomicI32, AtomicU32, AtomicU64, Ordering::*};

/// The process whose thread is serving a request, or 0. No other thread waits for it.
static SERVER: AtomicU32 = AtomicU32::new(0);
/// The number of the attachment that the files were made for.
static PREPARED_FOR: AtomicU32 = AtomicU32::new(0);
static LIBRARY: MemoryFile = MemoryFile::new(&control_block().library);
static LOG: MemoryFile = MemoryFile::new(&control_block().log);

/// A result of `control`'s, and the system's error number.
type Refusal = (u32, i32);

#[inline]
pub(crate) fn serve() {
    let request = control_block().request.load(Acquire);
    if request != 0 && request != control_block().answered.load(Acquire) {
        serve_alone();
    }
}

#[cold]
#[inline(never)]
fn serve_alone() {
    let process = os::process_id();
    if tool_state::known().is_none() || SERVER.swap(process, Acquire) == process {
        return;
    }
    let request = control_block().request.load(Acquire);
    if request != control_block().answered.load(Acquire) {
        let _uncancellable = Uncancellable::new();
        let is_for_us = control_block().process.load(Relaxed) == process;
        let outcome = match request & 0xFF {
            control::PREPARE if is_for_us => prepare(request >> 8),
            control::BEGIN if is_for_us && PREPARED_FOR.load(Relaxed) == request >> 8 => {
                begin(request >> 8)
            }
            ..control::PREPARE => Err((control::UNKNOWN_REQUEST, 0)),
            _ => Err((control::OTHER_COMMAND, 0)),
        };
        let is_anothers = is_for_us
            && request & 0xFF != control::PREPARE
            && PREPARED_FOR.load(Relaxed) != request >> 8;
        if !is_anothers && (outcome.is_err() || request & 0xFF != control::PREPARE) {
            close_files();
        }
        let (result, error) = outcome.err().unwrap_or((control::NO_OBSTACLE, 0));
        control_block().result.store(result, Relaxed);
        control_block().error.store(error, Relaxed);
        control_block().answered.store(request, Release);
    }
    SERVER.store(0, Release);
}

/// Keeps the thread from being cancelled inside one of our system calls, until dropped.
struct Uncancellable(c_int);

unsafe extern "C" {
    safe fn pthread_setcancelstate(state: c_int, before: &mut c_int) -> c_int;
}

impl Uncancellable {
    fn new() -> Self {
        const DISABLE: c_int = 1;
        let mut before = 0;
        pthread_setcancelstate(DISABLE, &mut before);
        Self(before)
    }
}

impl Drop for Uncancellable {
    fn drop(&mut self) {
        pthread_setcancelstate(self.0, &mut 0);
    }
}

fn close_files() {
    LIBRARY.close();
    LOG.close();
}

fn prepare(attachment: u32) -> Result<(), Refusal> {
    // A command that was killed may have left some.
    close_files();
    match (
        control_block().obstacle.load(Acquire),
        extension::recorder(),
    ) {
        (control::NO_OBSTACLE, Some(recorder)) if (recorder.is_recording)() => {
            return Err((control::RECORDING, 0));
        }
        (control::NO_OBSTACLE, Some(_)) => {}
        (control::NO_OBSTACLE, None) => LIBRARY.create(c"nvtx-record-library")?,
        (obstacle, _) => return Err((obstacle, 0)),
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
            let bytes = crate::support::text::cut_text(&message, control_block().message.len() - 1)
                .bytes()
                .chain([0]);
            for (place, byte) in control_block().message.iter().zip(bytes) {
                place.store(byte, Relaxed);
            }
            (control::CANNOT_LOAD, 0)
        })?;
        tool_state::attach("nvtx-record attach", injection)
            .map_err(|_| (control::OTHER_TOOL, 0))?;
    }
    let recorder = extension::recorder().ok_or((control::OTHER_TOOL, 0))?;
    // SAFETY: the descriptor is open, and there are no texts.
    match unsafe { (recorder.begin)(log as usize, extension::Text::NONE, extension::Text::NONE) } {
        0 => Ok(()),
        extension::BUSY => Err((control::RECORDING, 0)),
        error => Err((control::CANNOT_RECORD, error)),
    }
}

fn load(descriptor: c_int, attachment: u32) -> Result<Injection, String> {
    // The loader knows a library by the text of its path, and the descriptor's number will be used
    // again. So the attachment's number is spelled out in steps that lead nowhere.
    let steps: String = (0..24)
        .map(|bit| {
            if attachment >> bit & 1 == 1 {
                "./"
            } else {
                "/"
            }
        })
        .collect();
    let library = Library::open(format!("/proc/self/fd/{steps}{descriptor}").as_ref());
    let library = library.map_err(|message| message.replace(&steps, ""))?;
    let core = library.symbol(c"InitializeIdleNvtxRecorder")?;
    let extensions = library.symbol(c"InitializeInjectionNvtxExtension")?;
    // SAFETY: whoever may debug this process gave us the library, and these are its entry points.
    Ok(unsafe {
        Injection::new(
            transmute::<*mut c_void, crate::NvtxInitializeInjectionNvtxFunc_t>(core),
            Some(transmute::<
                *mut c_void,
                crate::NvtxExtInitializeInjectionFunc_t,
            >(extensions)),
        )
    })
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
