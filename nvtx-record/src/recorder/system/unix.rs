//! Linux and the other Unix systems. Nothing that an event calls here is a cancellation point.

use std::ffi::CStr;
use std::fs::File;
use std::io;
use std::mem::zeroed;
use std::path::Path;
use std::ptr::NonNull;

pub(crate) const OUT_OF_MEMORY: i32 = libc::ENOMEM;

pub(crate) fn last_error() -> i32 {
    io::Error::last_os_error().raw_os_error().unwrap_or(0)
}

/// Runs `work` where no handler can interrupt it. Signals that the thread itself causes stay
/// unblocked, because blocking those would kill the program in place of running its handlers.
#[inline(always)]
pub(crate) fn without_signals<R>(work: impl FnOnce() -> R) -> R {
    #[inline(never)]
    fn block(before: &mut libc::sigset_t) {
        // SAFETY: a set may be zeros, and the calls only use the two sets.
        unsafe {
            let mut blocked = zeroed();
            libc::sigfillset(&raw mut blocked);
            for caused in [
                libc::SIGSEGV,
                libc::SIGBUS,
                libc::SIGILL,
                libc::SIGFPE,
                libc::SIGTRAP,
                libc::SIGSYS,
            ] {
                libc::sigdelset(&raw mut blocked, caused);
            }
            libc::pthread_sigmask(libc::SIG_BLOCK, &raw const blocked, before);
        }
    }
    // SAFETY: a set may be zeros.
    let mut before = unsafe { zeroed() };
    block(&mut before);
    let result = work();
    // SAFETY: the call only reads the set.
    unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, &raw const before, std::ptr::null_mut()) };
    result
}

/// Has the kernel zero the page in every forked child. False if it cannot, as before Linux 4.14.
#[cfg_attr(not(target_os = "linux"), allow(unused_variables))]
pub(crate) fn wipe_on_fork(page: NonNull<u8>) -> bool {
    #[cfg(target_os = "linux")]
    // SAFETY: neither call changes the page. An emulator that accepts any advice is not believed.
    return unsafe {
        const NO_SUCH_ADVICE: i32 = 0x7FFF;
        let advise = |advice| libc::madvise(page.as_ptr().cast(), 1, advice) == 0;
        !advise(NO_SUCH_ADVICE) && advise(libc::MADV_WIPEONFORK)
    };
    #[cfg(not(target_os = "linux"))]
    false
}

pub(crate) fn parent_id() -> u32 {
    std::os::unix::process::parent_id()
}

pub(crate) fn pid_namespace() -> u32 {
    // SAFETY: a `stat` may be zeros, and the call only writes to it.
    unsafe {
        let mut about: libc::stat = zeroed();
        match libc::stat(c"/proc/self/ns/pid".as_ptr(), &raw mut about) {
            _ if !cfg!(target_os = "linux") => 1,
            0 => about.st_ino as u32,
            _ => 0,
        }
    }
}

pub(crate) fn has_process_ended(process: u32) -> bool {
    // SAFETY: signal 0 is not sent.
    process as i32 > 0
        && unsafe { libc::kill(process as i32, 0) } != 0
        && last_error() == libc::ESRCH
}

/// Always false where that cannot be asked, so that thread states are not used again there.
#[cfg_attr(not(target_os = "linux"), allow(unused_variables))]
pub(crate) fn has_thread_ended(process: u32, thread: u32) -> bool {
    #[cfg(target_os = "linux")]
    // SAFETY: signal 0 is not sent.
    return unsafe { libc::syscall(libc::SYS_tgkill, process, thread, 0) } != 0
        && last_error() == libc::ESRCH;
    #[cfg(not(target_os = "linux"))]
    false
}

/// The name that the system has for this thread, and whether it may be the start of a longer one.
pub(crate) fn thread_name(buffer: &mut [u8; 256]) -> (&[u8], bool) {
    #[cfg(target_os = "linux")]
    // SAFETY: the call writes at most 16 bytes.
    unsafe {
        libc::prctl(libc::PR_GET_NAME, buffer.as_mut_ptr());
    }
    let name = CStr::from_bytes_until_nul(buffer)
        .unwrap_or_default()
        .to_bytes();
    (name, name.len() == 15 || !cfg!(target_os = "linux"))
}

/// The name of this machine, or nothing.
pub fn host_name() -> String {
    let mut name = [0_u8; 256];
    // SAFETY: the call writes less than the buffer holds.
    unsafe { libc::gethostname(name.as_mut_ptr().cast(), name.len() - 1) };
    CStr::from_bytes_until_nul(&name)
        .unwrap_or_default()
        .to_string_lossy()
        .into()
}

/// Makes an entry in a folder, without a descriptor.
pub(crate) fn create_empty(path: &Path) -> io::Result<()> {
    std::os::unix::fs::symlink("nothing", path)
}

/// Whether the file is on NFS, SMB, Lustre, GPFS, BeeGFS, Ceph or 9P.
#[cfg_attr(not(target_os = "linux"), allow(unused_variables))]
pub(crate) fn is_remote(file: &File) -> bool {
    #[cfg(target_os = "linux")]
    // SAFETY: a `statfs` may be zeros, and the call only writes to it.
    return unsafe {
        const REMOTE: [u32; 8] = [
            0x6969,
            0xFF53_4D42,
            0xFE53_4D42,
            0x0BD0_0BD0,
            0x4750_4653,
            0x1983_0326,
            0x00C3_6400,
            0x0102_1997,
        ];
        let mut about: libc::statfs = zeroed();
        libc::fstatfs(std::os::fd::AsRawFd::as_raw_fd(file), &raw mut about) == 0
            && REMOTE.contains(&(about.f_type as u32))
    };
    #[cfg(not(target_os = "linux"))]
    false
}

/// Puts private pages in place of part of a mapping, if that part is whole pages.
///
/// # Safety
/// Nothing that the part holds may be needed.
pub(crate) unsafe fn replace_with_zeros(start: *mut u8, len: usize) {
    let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_FIXED;
    // SAFETY: the caller's contract. The call fails for a start inside a page.
    unsafe {
        if len.is_multiple_of(libc::sysconf(libc::_SC_PAGESIZE) as usize) {
            libc::mmap(
                start.cast(),
                len,
                libc::PROT_READ | libc::PROT_WRITE,
                flags,
                -1,
                0,
            );
        }
    }
}
