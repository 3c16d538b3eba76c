//! Linux and the other Unix systems.
//!
//! A seccomp filter may kill a program for a call that it never makes itself. So an event makes only
//! those that glibc makes in any threaded program, and none of them is a cancellation point.

use std::ffi::CStr;
use std::fs::File;
use std::io;
use std::mem::zeroed;
use std::path::Path;
use std::ptr::NonNull;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

pub(crate) const OUT_OF_MEMORY: i32 = libc::ENOMEM;
pub(crate) const DISK_FULL: i32 = libc::ENOSPC;

/// `EAGAIN` means that the program has locked all its memory, and may lock no more.
pub(crate) fn is_lack_of_memory(error: i32) -> bool {
    matches!(error, libc::ENOMEM | libc::EAGAIN)
}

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

/// QEMU accepts any advice.
pub(super) fn is_emulated() -> bool {
    const NO_SUCH_ADVICE: i32 = 0x7FFF;
    // SAFETY: the call is given no memory.
    unsafe { libc::madvise(std::ptr::null_mut(), 0, NO_SUCH_ADVICE) == 0 }
}

/// Has the kernel zero the page in every forked child. False if it cannot, as before Linux 4.14.
#[cfg_attr(not(target_os = "linux"), allow(unused_variables))]
pub(crate) fn wipe_on_fork(page: NonNull<u8>) -> bool {
    #[cfg(target_os = "linux")]
    // SAFETY: the call does not change the page.
    return !is_emulated()
        && unsafe { libc::madvise(page.as_ptr().cast(), 1, libc::MADV_WIPEONFORK) } == 0;
    #[cfg(not(target_os = "linux"))]
    false
}

/// Whether a statically linked program has loaded us. It gives us a C library of our own, whose
/// loader has never run, so that any use of a thread-local crashes.
pub(crate) fn is_in_static_program() -> bool {
    #[cfg(all(feature = "library", target_os = "linux", target_env = "gnu"))]
    {
        unsafe extern "C" {
            /// Its first member, which the loader sets when it starts.
            #[link_name = "_r_debug"]
            safe static LOADER_VERSION: i32;
        }
        LOADER_VERSION == 0
    }
    #[cfg(not(all(feature = "library", target_os = "linux", target_env = "gnu")))]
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

/// For how many nanoseconds this thread has run.
pub(crate) fn cpu_time() -> Option<u64> {
    // SAFETY: a `timespec` may be zeros, and the call only writes to it.
    unsafe {
        let mut time: libc::timespec = zeroed();
        let is_read = libc::clock_gettime(libc::CLOCK_THREAD_CPUTIME_ID, &raw mut time) == 0;
        is_read.then(|| time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64)
    }
}

/// Linux has a CPU clock for each process and for each of our threads, until that has ended.
fn lacks_cpu_clock(id: u32, is_thread: bool) -> bool {
    const OF_PROCESS: i32 = 2;
    const OF_THREAD: i32 = 6;
    let clock = !(id as i32) << 3 | if is_thread { OF_THREAD } else { OF_PROCESS };
    // SAFETY: a `timespec` may be zeros, and the call only writes to it.
    let is_read = unsafe { libc::clock_gettime(clock as _, &mut zeroed()) } == 0;
    !is_read && last_error() == libc::EINVAL
}

/// Always false where that cannot be asked.
pub(crate) fn has_process_ended(process: u32) -> bool {
    cfg!(target_os = "linux")
        && lacks_cpu_clock(process, false)
        && !lacks_cpu_clock(std::process::id(), false)
}

/// Always false where that cannot be asked, so that thread states are not used again there.
pub(crate) fn has_thread_ended(thread: u32) -> bool {
    cfg!(target_os = "linux")
        && lacks_cpu_clock(thread, true)
        && !lacks_cpu_clock(nvtx_tool::thread_id(), true)
}

/// Gives each piece of a file in `/proc` to `take`, until that returns false.
#[cfg_attr(not(target_os = "linux"), allow(unused_variables, unused_mut))]
fn read_proc(path: &CStr, buffer: &mut [u8], mut take: impl FnMut(&[u8]) -> bool) {
    #[cfg(target_os = "linux")]
    // SAFETY: the path is a C string, the buffer has that length, and the descriptor is ours.
    unsafe {
        let flags = libc::O_RDONLY | libc::O_CLOEXEC;
        let file = libc::syscall(libc::SYS_openat, libc::AT_FDCWD, path.as_ptr(), flags);
        if file >= 0 {
            while let len @ 1.. =
                libc::syscall(libc::SYS_read, file, buffer.as_mut_ptr(), buffer.len())
                && take(&buffer[..len as usize])
            {}
            libc::syscall(libc::SYS_close, file);
        }
    }
}

/// The name that the system has for this thread, and whether it may be the start of a longer one.
pub(crate) fn thread_name(buffer: &mut [u8; 256]) -> (&[u8], bool) {
    let mut len = 0;
    read_proc(c"/proc/thread-self/comm", buffer, |line| {
        len = line.len() - 1;
        false
    });
    (&buffer[..len], len == 0 || len == 15)
}

/// The first word of the command line, or the title that the program has written over that.
pub(crate) fn first_argument(buffer: &mut [u8]) -> &[u8] {
    #[cfg_attr(not(target_os = "linux"), expect(unused_mut))]
    let mut len = 0;
    #[cfg(target_os = "linux")]
    // SAFETY: it is null or a C string. Another thread may be changing its bytes, but not its end.
    unsafe {
        unsafe extern "C" {
            static program_invocation_name: *const u8;
        }
        let start = program_invocation_name;
        while !start.is_null() && len < buffer.len() {
            match start.add(len).read_volatile() {
                0 => break,
                byte => buffer[len] = byte,
            }
            len += 1;
        }
    }
    &buffer[..len]
}

/// Tells whether a thread's seccomp filters have changed: the digits on those lines of its status.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Filters(u32);

impl Filters {
    pub(crate) fn of_this_thread() -> Self {
        const KEY: &[u8] = b"\nSeccomp";
        let (mut matched, mut digits) = (0, 0_u32);
        read_proc(c"/proc/thread-self/status", &mut [0; 256], |piece| {
            for &byte in piece {
                if matched < KEY.len() && byte == KEY[matched] {
                    matched += 1;
                } else if matched < KEY.len() || byte == b'\n' {
                    matched = usize::from(byte == b'\n');
                } else if byte.is_ascii_digit() {
                    digits = digits.wrapping_mul(10).wrapping_add((byte - b'0').into());
                }
            }
            true
        });
        Self(digits)
    }

    pub(crate) fn is_none(self) -> bool {
        self.0 == 0
    }
}

static CAN_FENCE: AtomicBool = AtomicBool::new(false);

#[cfg_attr(not(target_os = "linux"), allow(unused_variables))]
fn membarrier(command: i32) -> bool {
    #[cfg(target_os = "linux")]
    // SAFETY: the call takes only numbers.
    return unsafe { libc::syscall(libc::SYS_membarrier, command, 0, 0) } == 0;
    #[cfg(not(target_os = "linux"))]
    false
}

/// It may take some milliseconds, once.
pub(crate) fn allow_fences() {
    const REGISTER_PRIVATE_EXPEDITED: i32 = 16;
    CAN_FENCE.store(membarrier(REGISTER_PRIVATE_EXPEDITED), Relaxed);
}

pub(crate) fn can_fence() -> bool {
    CAN_FENCE.load(Relaxed)
}

/// Has every running thread of the process execute a fence. Says whether it did.
pub(crate) fn fence_all_threads() -> bool {
    const PRIVATE_EXPEDITED: i32 = 8;
    membarrier(PRIVATE_EXPEDITED)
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

const BTRFS: u32 = 0x9123_683E;

/// Linux's number for the kind of file system that a file is on, or 0.
#[cfg_attr(not(target_os = "linux"), allow(unused_variables))]
pub(super) fn file_system_of(file: &File) -> u32 {
    #[cfg(target_os = "linux")]
    // SAFETY: a `statfs` may be zeros, and the call only writes to it.
    return unsafe {
        const OVERLAY: u32 = 0x794C_7630;
        let mut about: libc::statfs = zeroed();
        libc::fstatfs(std::os::fd::AsRawFd::as_raw_fd(file), &raw mut about);
        // Of what an overlay can lie on, only Btrfs has no count of inodes.
        match about.f_type as u32 {
            OVERLAY if about.f_files == 0 => BTRFS,
            kind => kind,
        }
    };
    #[cfg(not(target_os = "linux"))]
    0
}

/// Whether the file or folder is on Btrfs, bcachefs or NILFS. They need new space each time that a
/// page is written, so a store to a mapped log faults once they are full.
pub fn is_copy_on_write(file: &File) -> bool {
    [BTRFS, 0xCA45_1A4E, 0x3434].contains(&file_system_of(file))
}

/// Whether the file is on NFS, SMB, Lustre, GPFS, BeeGFS, Ceph or 9P.
pub(crate) fn is_remote(file: &File) -> bool {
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
    REMOTE.contains(&file_system_of(file))
}
