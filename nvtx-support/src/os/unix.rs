//! Linux and the other Unix systems.

use core::ptr::NonNull;

pub use std::process::id as process_id;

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
pub fn is_privileged() -> bool {
    // SAFETY: these calls only read the process's credentials.
    unsafe {
        #[cfg(target_os = "linux")]
        if libc::getauxval(libc::AT_SECURE) != 0 {
            return true;
        }
        libc::getuid() != libc::geteuid() || libc::getgid() != libc::getegid()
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
    if start == libc::MAP_FAILED {
        return None;
    }
    NonNull::new(start.cast())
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
pub fn may_ask_std_for_thread() -> bool {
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

/// What a thread of the C library's runs.
pub type ThreadRoutine = extern "C" fn(*mut libc::c_void) -> *mut libc::c_void;

/// Starts a thread without std, which would call the program's allocator. It fails with the
/// system's error number.
#[allow(clippy::not_unsafe_ptr_arg_deref)]
pub fn spawn_bare_thread(
    routine: ThreadRoutine,
    argument: *mut libc::c_void,
    stack_size: usize,
) -> Result<libc::pthread_t, libc::c_int> {
    // SAFETY: both structs may be zeros, and the attributes are set up before they are used.
    unsafe {
        let (mut thread, mut attributes) = core::mem::zeroed();
        libc::pthread_attr_init(&raw mut attributes);
        libc::pthread_attr_setstacksize(&raw mut attributes, stack_size);
        let mut error =
            libc::pthread_create(&raw mut thread, &raw const attributes, routine, argument);
        libc::pthread_attr_destroy(&raw mut attributes);
        // The program's thread-locals may not fit such a stack.
        if error == libc::EINVAL {
            error = libc::pthread_create(&raw mut thread, core::ptr::null(), routine, argument);
        }
        if error == 0 { Ok(thread) } else { Err(error) }
    }
}
