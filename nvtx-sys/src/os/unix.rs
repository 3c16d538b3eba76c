//! Linux and the other Unix systems.

use super::Library;
use core::ptr::NonNull;
use libloading::os::unix as dl;
use std::ffi::{CStr, OsStr};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

pub use std::process::id as process_id;

/// C's `wchar_t`.
pub type WideChar = libc::wchar_t;

const DRIVER: &str = "libcuda.so.1";

/// The `NVTX_TIMESTAMP_TYPE_*` of [`ticks`].
pub const CLOCK: u64 = crate::NVTX_TIMESTAMP_TYPE_CPU_CLOCK_GETTIME_MONOTONIC;

/// Reads the clock behind `Instant`.
#[inline]
#[allow(clippy::unnecessary_cast)]
pub fn ticks() -> i64 {
    #[cfg(target_vendor = "apple")]
    const ID: libc::clockid_t = libc::CLOCK_UPTIME_RAW;
    #[cfg(not(target_vendor = "apple"))]
    const ID: libc::clockid_t = libc::CLOCK_MONOTONIC;
    // SAFETY: a `timespec` is numbers, and the call only writes to it.
    let now = unsafe {
        let mut now: libc::timespec = core::mem::zeroed();
        libc::clock_gettime(ID, &raw mut now);
        now
    };
    now.tv_sec as i64 * 1_000_000_000 + now.tv_nsec as i64
}

/// The rate of [`ticks`].
#[inline]
pub fn ticks_per_second() -> i64 {
    1_000_000_000
}

/// The id that profilers know this thread by.
pub fn thread_id() -> u32 {
    #[cfg(any(target_os = "linux", target_os = "android"))]
    // SAFETY: the call takes nothing. glibc has no `gettid` function before 2.30.
    let id = unsafe { libc::syscall(libc::SYS_gettid) };
    #[cfg(target_vendor = "apple")]
    // SAFETY: thread 0 is the caller, and `id` is a place for the answer.
    let id = unsafe {
        let mut id = 0;
        libc::pthread_threadid_np(0, &raw mut id);
        id
    };
    #[cfg(not(any(target_os = "linux", target_os = "android", target_vendor = "apple")))]
    // SAFETY: the call takes nothing.
    let id = unsafe { libc::pthread_self() } as usize;
    id as u32
}

/// Whether the process has more rights than the user who chose its environment.
pub(crate) fn is_privileged() -> bool {
    // SAFETY: these calls only read the process's credentials.
    unsafe {
        #[cfg(target_os = "linux")]
        if libc::getauxval(libc::AT_SECURE) != 0 {
            return true;
        }
        libc::getuid() != libc::geteuid() || libc::getgid() != libc::getegid()
    }
}

/// The parts one after the other, if they fit.
fn join<'a>(buffer: &'a mut [u8], parts: &[&[u8]]) -> Option<&'a [u8]> {
    let mut len = 0;
    for part in parts {
        buffer.get_mut(len..len + part.len())?.copy_from_slice(part);
        len += part.len();
    }
    Some(&buffer[..len])
}

/// Reads an environment variable that is not empty. It neither allocates nor takes std's lock,
/// because the first NVTX call may come from inside an allocator or a forked child.
pub(crate) fn with_variable<R>(name: &str, then: impl FnOnce(Option<&OsStr>) -> R) -> R {
    // SAFETY: the name is terminated. Whoever changes the environment must see to it that no other
    // thread reads it meanwhile, so the value lasts through this call.
    let value = join(&mut [0; 32], &[name.as_bytes(), b"\0"]).and_then(|name| unsafe {
        let value = libc::getenv(name.as_ptr().cast());
        (!value.is_null()).then(|| OsStr::from_bytes(CStr::from_ptr(value).to_bytes()))
    });
    then(value.filter(|value| !value.is_empty()))
}

/// Whether a tool has left the file that asks us to consult the CUDA driver.
pub(crate) fn driver_offers_tool() -> bool {
    // SAFETY: the path is a C string.
    let exists = |path: &CStr| unsafe { libc::access(path.as_ptr(), libc::F_OK) } == 0;
    let in_user_folder = |folder: Option<&OsStr>| {
        let mut buffer = [0; 512];
        let path = folder.and_then(|folder| {
            join(
                &mut buffer,
                &[folder.as_bytes(), b"/nvidia/nvtx/nvtx-cuda.yaml\0"],
            )
        });
        path.and_then(|path| CStr::from_bytes_with_nul(path).ok())
            .is_some_and(exists)
    };
    // SAFETY: the call takes nothing.
    let is_root = || unsafe { libc::geteuid() } == 0;
    if !cfg!(target_os = "linux") {
        return false;
    }
    // On most machines one look shows that neither of the system's files is there.
    let in_system_folder = exists(c"/run/nvidia/nvtx")
        && (exists(c"/run/nvidia/nvtx/nvtx-cuda.yaml")
            || is_root() && exists(c"/run/nvidia/nvtx/user.0/nvtx-cuda.yaml"));
    in_system_folder
        || with_variable("XDG_RUNTIME_DIR", in_user_folder) && !is_root() && !is_privileged()
}

impl Library {
    pub(crate) fn open_cuda_driver() -> Result<Self, String> {
        Self::open(Path::new(DRIVER))
    }

    /// The CUDA driver, only if the process has loaded it already.
    pub fn loaded_cuda_driver() -> Result<Self, String> {
        // SAFETY: nothing is loaded, so no initialiser runs.
        Self::keep(unsafe { dl::Library::open(Some(DRIVER), dl::RTLD_LAZY | libc::RTLD_NOLOAD) })
    }
}

/// Keeps the library that holds this code loaded for the rest of the process.
pub fn pin_this_library() {
    // SAFETY: `Dl_info` is pointers; `dladdr` fills it with strings that the loader owns. In the
    // main program `dlopen` may fail, and there is nothing to pin.
    unsafe {
        let mut info: libc::Dl_info = core::mem::zeroed();
        if libc::dladdr(pin_this_library as *const libc::c_void, &raw mut info) != 0
            && !info.dli_fname.is_null()
        {
            let flags = libc::RTLD_LAZY | libc::RTLD_NOLOAD | libc::RTLD_NODELETE;
            if libc::dlopen(info.dli_fname, flags).is_null() {
                libc::dlerror();
            }
        }
    }
}

/// Runs these around every `fork`. Pin the library first.
pub fn on_fork(
    before: Option<extern "C" fn()>,
    in_parent: Option<extern "C" fn()>,
    in_child: extern "C" fn(),
) {
    // SAFETY: the handlers are safe functions.
    unsafe {
        libc::pthread_atfork(
            before.map(|handler| handler as _),
            in_parent.map(|handler| handler as _),
            Some(in_child),
        )
    };
}

/// Runs `handler` when the process exits normally. Pin the library first.
pub fn on_exit(handler: extern "C" fn()) {
    // SAFETY: the handler is a safe function.
    unsafe { libc::atexit(handler) };
}

/// Writes without std's lock, which a forked child may have inherited in the locked state.
pub fn write_to_stderr(text: &str) {
    // SAFETY: the pointer and length are those of one string.
    unsafe { libc::write(libc::STDERR_FILENO, text.as_ptr().cast(), text.len()) };
}

/// Puts `errno` back when dropped.
pub struct ErrnoGuard(#[cfg_attr(not(target_os = "linux"), allow(dead_code))] i32);

impl ErrnoGuard {
    /// Notes the present error.
    #[allow(clippy::new_without_default)]
    pub fn new() -> Self {
        Self(std::io::Error::last_os_error().raw_os_error().unwrap_or(0))
    }
}

#[cfg(target_os = "linux")]
impl Drop for ErrnoGuard {
    fn drop(&mut self) {
        // SAFETY: that is the address of this thread's `errno`.
        unsafe { *libc::__errno_location() = self.0 };
    }
}

/// Zeroed pages, straight from the system.
pub fn map_pages(size: usize) -> Option<NonNull<u8>> {
    let _error = ErrnoGuard::new();
    let (access, flags) = (
        libc::PROT_READ | libc::PROT_WRITE,
        libc::MAP_PRIVATE | libc::MAP_ANONYMOUS,
    );
    // SAFETY: the system chooses an address that nothing uses.
    let start = unsafe { libc::mmap(core::ptr::null_mut(), size, access, flags, -1, 0) };
    NonNull::new(start.cast()).filter(|_| start != libc::MAP_FAILED)
}

/// # Safety
/// The pages must be from one call of [`map_pages`] with this size, and no longer in use.
pub unsafe fn unmap_pages(start: NonNull<u8>, size: usize) {
    // SAFETY: the caller's contract.
    unsafe { libc::munmap(start.as_ptr().cast(), size) };
}

/// Whether `std::thread::current` is harmless here. On a thread that std did not start it
/// allocates, and on one that std is still setting up it makes that set-up abort.
///
/// A Rust program handles stack overflows, and gives each of its threads a signal stack for that
/// as the last step before the thread's own code. With no such handler there is no telling, but
/// then nothing allocates during the set-up, so no event can come from there.
pub(crate) fn may_ask_std_for_thread() -> bool {
    // SAFETY: both structs may be zeros, and with no new setting the calls only write to them.
    unsafe {
        let (mut stack, mut action): (libc::stack_t, libc::sigaction) = core::mem::zeroed();
        libc::sigaltstack(core::ptr::null(), &raw mut stack);
        libc::sigaction(libc::SIGSEGV, core::ptr::null(), &raw mut action);
        stack.ss_flags & libc::SS_DISABLE == 0 || action.sa_flags & libc::SA_ONSTACK == 0
    }
}

/// The CPU time that this thread has used.
pub fn thread_cpu_time() -> Option<core::time::Duration> {
    // SAFETY: a `timespec` is numbers, and the call only writes to it.
    unsafe {
        let mut used: libc::timespec = core::mem::zeroed();
        let is_known = libc::clock_gettime(libc::CLOCK_THREAD_CPUTIME_ID, &raw mut used) == 0;
        is_known.then(|| core::time::Duration::new(used.tv_sec as u64, used.tv_nsec as u32))
    }
}
