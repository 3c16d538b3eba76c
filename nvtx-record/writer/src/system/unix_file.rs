//! Sizing and mapping the log's file, on Unix.
//!
//! The program may close any descriptor, so we keep none. On Linux, `mremap` with an old size of 0
//! maps the file again from a page that is mapped already. An *anchor* is a page kept for that.
#![allow(clippy::unnecessary_cast)]

use super::calls::{file_system_of, is_emulated, last_error};
use super::table::Table;
use nvtx_record_format::v3::limit;
use std::ffi::{CStr, c_int};
use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::MetadataExt;
use std::ptr::{NonNull, null_mut, with_exposed_provenance_mut};
use std::sync::atomic::Ordering::*;

/// The least distance between two anchors. A mapping of this size is aligned with the file, so that
/// no large page lies across two page tables.
const SPACING: u64 = 2 << 20;
/// Each counts towards the process's limit of about 65,000 mappings.
const MAX_ANCHORS: u64 = 8192;
/// The most address space to take at once in a 32-bit program.
const MAX_IN_32_BITS: u64 = 512 << 20;
/// The most disk to take at once where a file cannot have holes.
const MAX_WITHOUT_HOLES: u64 = 256 << 20;
const READ_AND_WRITE: c_int = libc::PROT_READ | libc::PROT_WRITE;

pub(crate) fn page_size() -> usize {
    // SAFETY: the call takes only a number.
    unsafe { libc::sysconf(libc::_SC_PAGESIZE) as usize }
}

fn resource_limit(resource: c_int) -> u64 {
    let mut limit = libc::rlimit {
        rlim_cur: 0,
        rlim_max: 0,
    };
    // SAFETY: the call only writes to `limit`.
    let is_known = unsafe { libc::getrlimit(resource as _, &raw mut limit) } == 0;
    if is_known && limit.rlim_cur != libc::RLIM_INFINITY {
        limit.rlim_cur as u64
    } else {
        u64::MAX
    }
}

/// The largest file that the process may make. A byte more would kill it with `SIGXFSZ`.
pub(crate) fn file_size_limit() -> u64 {
    resource_limit(libc::RLIMIT_FSIZE as c_int)
}

/// The most that a growing log in this empty file may have, and which of `limit` says so.
pub(crate) fn largest_log(file: &File) -> io::Result<(u64, u64)> {
    let mut largest = (file_size_limit(), limit::FILE_SIZE_LIMIT);
    if largest.0 > MAX_WITHOUT_HOLES && !has_holes(file)? {
        largest = (MAX_WITHOUT_HOLES, limit::FILE_SYSTEM);
    }
    if !FileViews::new(file, 0, 1)?.can_map_later() {
        let mut room = resource_limit(libc::RLIMIT_AS as c_int) / 8;
        if size_of::<usize>() == 4 {
            room = room.min(MAX_IN_32_BITS);
        }
        largest = largest.min((room, limit::ADDRESS_SPACE));
    }
    Ok(largest)
}

/// Whether the file system makes a file longer without writing all of it.
fn has_holes(file: &File) -> io::Result<bool> {
    const TRIAL: u64 = 1 << 20;
    /// tmpfs, overlayfs, ext4, XFS, Btrfs and 9P. gVisor says that their files have no holes.
    const KNOWN_TO: [u32; 6] = [
        0x0102_1994,
        0x794C_7630,
        0xEF53,
        0x5846_5342,
        0x9123_683E,
        0x0102_1997,
    ];
    if KNOWN_TO.contains(&file_system_of(file)) {
        return Ok(true);
    }
    file.set_len(TRIAL)?;
    Ok(file.metadata()?.blocks() * 512 < TRIAL)
}

/// Gives the file its whole length now, since that takes a descriptor.
pub(crate) fn reserve(file: &File, len: u64) -> io::Result<()> {
    if len > file_size_limit() {
        return Err(io::Error::from_raw_os_error(libc::EFBIG));
    }
    file.set_len(len)
}

/// Nothing beyond the new length may be in use.
pub(crate) fn set_file_len(path: &CStr, len: u64) -> Result<(), c_int> {
    if len > file_size_limit() {
        return Err(libc::EFBIG);
    }
    // SAFETY: the path is a C string.
    match unsafe { libc::truncate(path.as_ptr(), len as libc::off_t) } {
        0 => Ok(()),
        _ => Err(last_error()),
    }
}

/// Maps parts of one file.
pub(crate) struct FileViews {
    /// The address of each anchor, or 0.
    anchors: Table,
    spacing: u64,
    can_map_later: bool,
}

impl FileViews {
    pub(crate) fn new(file: &File, len: u64, window_len: u64) -> io::Result<Self> {
        let (spacing, page) = (
            (len / MAX_ANCHORS)
                .next_power_of_two()
                .max(window_len)
                .max(SPACING),
            page_size(),
        );
        let anchors = Table::new((len / spacing + 1) as usize)?;
        let first = map_file(file, page, libc::PROT_NONE)?.as_ptr();
        anchors[0].store(first.expose_provenance() as u64, Release);
        // An emulator may take the call to mean something else.
        // SAFETY: `first` is an anchor, and nobody else knows of the trial.
        let can_map_later = unsafe {
            match map_after(first, page, page) {
                Ok(trial) if !is_emulated() => libc::munmap(trial.cast(), page) == 0,
                _ => false,
            }
        };
        Ok(Self {
            anchors,
            spacing,
            can_map_later,
        })
    }

    /// Whether `map` works. Otherwise the head has to be the whole file.
    pub(crate) fn can_map_later(&self) -> bool {
        self.can_map_later
    }

    /// Whether a huge page has 2 MB here, and the program has not locked its memory. Windows would
    /// then count towards its limit.
    pub(crate) fn suits_huge_pages(&self) -> bool {
        let anchor = with_exposed_provenance_mut(self.anchors[0].load(Acquire) as usize);
        // SAFETY: nothing is read through an anchor. The call fails for a page that is locked.
        let is_unlocked =
            || unsafe { libc::madvise(anchor, page_size(), libc::MADV_DONTNEED) == 0 };
        self.can_map_later && page_size() == 4096 && is_unlocked()
    }

    pub(crate) fn map_head(&self, file: &File, len: u64) -> io::Result<NonNull<u8>> {
        let len = usize::try_from(len).map_err(|_| io::Error::from_raw_os_error(libc::ENOMEM))?;
        map_file(file, len, READ_AND_WRITE)
    }

    /// Maps `len` bytes from an offset that is a multiple of the window's length.
    pub(crate) fn map(&self, offset: u64, len: usize) -> Result<*mut u8, c_int> {
        let anchor = self.anchor((offset / self.spacing) as usize)?;
        // SAFETY: it is an anchor, and the other calls concern only the new pages.
        unsafe {
            let distance = (offset % self.spacing) as usize;
            let spare =
                (SPACING as usize).saturating_sub(distance + len.next_multiple_of(page_size()));
            let start = map_after(anchor, distance, len + spare)?;
            if spare > 0 {
                unmap(start.add(len.next_multiple_of(page_size())), spare);
            }
            if libc::mprotect(start.cast(), len, READ_AND_WRITE) != 0 {
                let error = last_error();
                unmap(start, len);
                return Err(error);
            }
            Ok(start)
        }
    }

    /// Each is made from the one before it.
    fn anchor(&self, wanted: usize) -> Result<*mut u8, c_int> {
        let address = |index: usize| -> *mut u8 {
            with_exposed_provenance_mut(self.anchors[index].load(Acquire) as usize)
        };
        let known = (0..=wanted).rfind(|&index| !address(index).is_null());
        for index in known.unwrap_or(0) + 1..=wanted {
            // SAFETY: the one before is an anchor. If another thread's goes in first, nobody else
            // has seen ours.
            unsafe {
                let new = map_after(address(index - 1), self.spacing as usize, page_size())?;
                let entry = new.expose_provenance() as u64;
                let stored = self.anchors[index].compare_exchange(0, entry, AcqRel, Acquire);
                if stored.is_err() {
                    unmap(new, page_size());
                }
            }
        }
        Ok(address(wanted))
    }
}

impl Drop for FileViews {
    fn drop(&mut self) {
        for anchor in self.anchors.iter() {
            match anchor.load(Acquire) {
                0 => break,
                // SAFETY: only `self` uses the anchors.
                address => unsafe {
                    unmap(with_exposed_provenance_mut(address as usize), page_size())
                },
            }
        }
    }
}

fn map_file(file: &File, len: usize, access: c_int) -> io::Result<NonNull<u8>> {
    // SAFETY: the system chooses an address that nothing uses, and the advice concerns only that.
    unsafe {
        let start = libc::mmap(
            null_mut(),
            len,
            access,
            libc::MAP_SHARED,
            file.as_raw_fd(),
            0,
        );
        if start == libc::MAP_FAILED {
            return Err(io::Error::last_os_error());
        }
        #[cfg(target_os = "linux")]
        libc::madvise(start, len, libc::MADV_DONTDUMP);
        Ok(NonNull::new_unchecked(start.cast()))
    }
}

/// Maps the `len` bytes of the file that lie `distance` after an anchor, with no access.
///
/// # Safety
/// `anchor` must be a page of a shared mapping.
#[cfg_attr(not(target_os = "linux"), allow(unused_variables))]
unsafe fn map_after(anchor: *mut u8, distance: usize, len: usize) -> Result<*mut u8, c_int> {
    #[cfg(target_os = "linux")]
    // SAFETY: the old pages stay as they are, and the new ones lie where nothing else does.
    return unsafe {
        let start = libc::mremap(anchor.cast(), 0, distance + len, libc::MREMAP_MAYMOVE);
        if start == libc::MAP_FAILED {
            return Err(last_error());
        }
        if distance > 0 {
            libc::munmap(start, distance);
        }
        Ok(start.cast::<u8>().add(distance))
    };
    #[cfg(not(target_os = "linux"))]
    Err(libc::ENOSYS)
}

/// # Safety
/// These must be pages that this module mapped, and that nothing will use again.
pub(crate) unsafe fn unmap(start: *mut u8, len: usize) {
    // SAFETY: the caller's contract.
    unsafe { libc::munmap(start.cast(), len) };
}

/// Has a mapping filled one page at a time, which may be a huge one. Left to itself Linux reads
/// ahead, by megabytes on some disks, in pieces that a window does not hold whole.
#[cfg_attr(not(target_os = "linux"), allow(unused_variables))]
pub(crate) fn choose_pages(start: *mut u8, len: usize, are_huge: bool) {
    #[cfg(target_os = "linux")]
    // SAFETY: neither advice changes what any memory holds.
    unsafe {
        libc::madvise(start.cast(), len, libc::MADV_RANDOM);
        if are_huge {
            libc::madvise(start.cast(), len, libc::MADV_HUGEPAGE);
        }
    }
}

/// Backs a part with memory and disk. That is much cheaper than taking its page faults one by one,
/// and fails where a store would have raised `SIGBUS`. It changes nothing that the part holds.
///
/// # Safety
/// The part must be mapped.
#[cfg(target_os = "linux")]
pub(crate) unsafe fn populate(start: *mut u8, len: usize) -> Result<(), c_int> {
    const POPULATE_WRITE: c_int = 23;
    /// The operation of `FUTEX_WAKE_OP` that adds 0 to a word.
    const ADD_NOTHING: c_int = 1 << 28;
    let before = start.addr() % page_size();
    let (start, len) = (start.wrapping_sub(before), len + before);
    // SAFETY: the caller's contract, and nobody waits on a futex in these pages.
    unsafe {
        if libc::madvise(start.cast(), len, POPULATE_WRITE) == 0 {
            return Ok(());
        }
        if matches!(last_error(), libc::EFAULT | libc::ENOMEM | libc::EHWPOISON) {
            return Err(last_error());
        }
        // Before Linux 5.14, a write by the kernel is the way to get an error in place of a signal.
        let operation = libc::FUTEX_WAKE_OP | libc::FUTEX_PRIVATE_FLAG;
        for offset in (0..len).step_by(page_size()) {
            let page = start.add(offset);
            if libc::syscall(
                libc::SYS_futex,
                page,
                operation,
                0,
                0_usize,
                page,
                ADD_NOTHING,
            ) < 0
                && last_error() == libc::EFAULT
            {
                return Err(libc::EFAULT);
            }
        }
    }
    Ok(())
}

#[cfg(not(target_os = "linux"))]
pub(crate) unsafe fn populate(_: *mut u8, _: usize) -> Result<(), c_int> {
    Ok(())
}

/// Takes a part that is finished out of the program's memory. The file keeps it.
///
/// # Safety
/// The part must be mapped from the file.
pub(crate) unsafe fn evict(start: *mut u8, len: usize) {
    let before = start.addr() % page_size();
    // SAFETY: for a shared mapping of a file, this changes nothing that can be read.
    unsafe { libc::madvise(start.sub(before).cast(), len + before, libc::MADV_DONTNEED) };
}

/// Puts private pages in place of part of a mapping, if that part is whole pages. Says whether it did.
///
/// # Safety
/// Nothing that the part holds may be needed.
pub(crate) unsafe fn replace_with_zeros(start: *mut u8, len: usize) -> bool {
    let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_FIXED | libc::MAP_NORESERVE;
    // SAFETY: the caller's contract. The call fails for a start inside a page.
    len.is_multiple_of(page_size())
        && unsafe { libc::mmap(start.cast(), len, READ_AND_WRITE, flags, -1, 0) }
            != libc::MAP_FAILED
}
