//! Windows, which has neither forks nor signals.

use std::ffi::c_void;
use std::fs::File;
use std::io;
use std::path::Path;
use std::ptr::NonNull;

pub(crate) const DISK_FULL: i32 = 112;
pub(crate) const OUT_OF_MEMORY: i32 = 8;

pub(super) type Handle = *mut c_void;

#[link(name = "kernel32")]
unsafe extern "system" {
    pub(super) fn CloseHandle(handle: Handle) -> i32;
    safe fn FlushProcessWriteBuffers();
    safe fn GetCurrentThread() -> Handle;
    fn GetThreadDescription(thread: Handle, name: &mut *mut u16) -> i32;
    fn LocalFree(memory: *mut u16) -> *mut c_void;
    safe fn OpenThread(access: u32, is_inherited: i32, id: u32) -> Handle;
    fn WaitForSingleObject(handle: Handle, milliseconds: u32) -> u32;
}

pub(crate) fn is_lack_of_memory(error: i32) -> bool {
    error == OUT_OF_MEMORY
}

pub(crate) fn last_error() -> i32 {
    io::Error::last_os_error().raw_os_error().unwrap_or(0)
}

#[inline(always)]
pub(crate) fn without_signals<R>(work: impl FnOnce() -> R) -> R {
    work()
}

/// No fork can go unnoticed where there is none.
pub(crate) fn wipe_on_fork(_: NonNull<u8>) -> bool {
    true
}

pub(crate) fn is_in_static_program() -> bool {
    false
}

/// Only a snapshot of all processes would say.
pub(crate) fn parent_id() -> u32 {
    0
}

pub(crate) fn pid_namespace() -> u32 {
    0
}

/// No other process shares the log.
pub(crate) fn has_process_ended(_: u32) -> bool {
    false
}

pub(crate) fn has_thread_ended(thread: u32) -> bool {
    const SYNCHRONIZE: u32 = 0x10_0000;
    const NO_SUCH_THREAD: i32 = 87;
    let handle = OpenThread(SYNCHRONIZE, 0, thread);
    if handle.is_null() {
        return last_error() == NO_SUCH_THREAD;
    }
    // SAFETY: the handle is open, and ours to close.
    unsafe {
        let has_ended = WaitForSingleObject(handle, 0) == 0;
        CloseHandle(handle);
        has_ended
    }
}

/// The name that the system has for this thread, and whether it may be the start of a longer one.
pub(crate) fn thread_name(buffer: &mut [u8; 256]) -> (&[u8], bool) {
    let (mut name, mut len) = (std::ptr::null_mut(), 0);
    // SAFETY: on success the call gives a terminated string, which is ours to free.
    unsafe {
        if GetThreadDescription(GetCurrentThread(), &mut name) >= 0 && !name.is_null() {
            let units = (0..)
                .map(|index| *name.add(index))
                .take_while(|&unit| unit != 0);
            for character in char::decode_utf16(units).flatten() {
                let Some(buffer) = buffer.get_mut(len..len + character.len_utf8()) else {
                    break;
                };
                len += character.encode_utf8(buffer).len();
            }
            LocalFree(name);
        }
    }
    (&buffer[..len], false)
}

/// The name of this machine, or nothing.
pub fn host_name() -> String {
    std::env::var("COMPUTERNAME").unwrap_or_default()
}

pub(crate) fn create_empty(path: &Path) -> io::Result<()> {
    std::fs::create_dir(path)
}

pub(crate) fn is_remote(_: &File) -> bool {
    false
}

/// A process has no title here.
pub(crate) fn first_argument(_: &mut [u8]) -> &[u8] {
    &[]
}

/// There are no seccomp filters here.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Filters;

impl Filters {
    pub(crate) fn of_this_thread() -> Self {
        Self
    }

    pub(crate) fn is_none(self) -> bool {
        true
    }
}

pub(crate) fn allow_fences() {}

pub(crate) fn can_fence() -> bool {
    true
}

/// Has every running thread of the process execute a fence.
pub(crate) fn fence_all_threads() -> bool {
    FlushProcessWriteBuffers();
    true
}

/// Windows counts a thread's time only in steps of many milliseconds.
pub(crate) fn cpu_time() -> Option<u64> {
    None
}

/// No file system here needs new space when a mapped page is written again.
pub fn is_copy_on_write(_: &File) -> bool {
    false
}
