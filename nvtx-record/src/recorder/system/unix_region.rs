//! The log's one mapping, on Unix.
#![allow(clippy::unnecessary_cast)]

use super::last_error;
use crate::format::v2::{Loss, SMALL, limit};
use std::ffi::{CString, c_int};
use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::*};

/// The mapping is made accessible this much at a time. The rest stays out of reach, so that a
/// program which locks all its memory does not read gigabytes of zeros.
const STEP: usize = 4 << 20;
/// The most address space to take in a 32-bit program.
const MAX_IN_32_BITS: u64 = 512 << 20;
/// The most disk to take at once where a file cannot have holes.
const MAX_WITHOUT_HOLES: u64 = 256 << 20;

pub(crate) struct Region {
    start: *mut u8,
    len: usize,
    accessible: AtomicUsize,
    is_mapped: AtomicBool,
    page: usize,
    path: Option<CString>,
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
fn file_size_limit() -> u64 {
    resource_limit(libc::RLIMIT_FSIZE as c_int)
}

/// Whether the file system makes a file longer without writing all of it.
fn has_holes(file: &File) -> io::Result<bool> {
    const TRIAL: u64 = 1 << 20;
    file.set_len(TRIAL)?;
    Ok(file.metadata()?.blocks() * 512 < TRIAL)
}

impl Region {
    /// Maps `wanted` bytes of the file. With `may_shrink` it maps as many as the process can spare,
    /// and says what set that limit.
    pub(crate) fn reserve(
        file: &File,
        path: Option<&Path>,
        wanted: u64,
        may_shrink: bool,
    ) -> io::Result<(Self, u64)> {
        let is_sized = file.metadata()?.len() >= wanted;
        let address_space = if size_of::<usize>() == 4 {
            MAX_IN_32_BITS
        } else {
            u64::MAX
        };
        let limits = [
            (wanted, limit::SETTING),
            (
                if is_sized {
                    u64::MAX
                } else {
                    file_size_limit()
                },
                limit::FILE_SIZE_LIMIT,
            ),
            (
                address_space.min(resource_limit(libc::RLIMIT_AS as c_int) / 8),
                limit::ADDRESS_SPACE,
            ),
        ];
        let (mut size, mut limited_by) = limits[..if may_shrink { 3 } else { 2 }]
            .iter()
            .copied()
            .min()
            .unwrap_or(limits[0]);
        if size < if may_shrink { SMALL } else { wanted } {
            return Err(io::Error::from_raw_os_error(libc::EFBIG));
        }
        if may_shrink && size > MAX_WITHOUT_HOLES && !has_holes(file)? {
            (size, limited_by) = (MAX_WITHOUT_HOLES, limit::FILE_SYSTEM);
        }
        loop {
            size = size / SMALL * SMALL;
            let sized = if is_sized {
                Ok(())
            } else {
                file.set_len(size)
                    .map_err(|error| (error, limit::FILE_SYSTEM))
            };
            match sized.and_then(|()| {
                Self::map(file, path, size).map_err(|error| (error, limit::ADDRESS_SPACE))
            }) {
                Ok(region) => return Ok((region, limited_by)),
                Err((_, cause)) if may_shrink && size > 1 << 20 => {
                    (size, limited_by) = (size / 8, cause)
                }
                Err((error, _)) => return Err(error),
            }
        }
    }

    fn map(file: &File, path: Option<&Path>, size: u64) -> io::Result<Self> {
        let len = usize::try_from(size).map_err(|_| io::Error::from_raw_os_error(libc::ENOMEM))?;
        // SAFETY: the system chooses an address that nothing uses, and the other calls concern only
        // that.
        unsafe {
            let start = libc::mmap(
                std::ptr::null_mut(),
                len,
                libc::PROT_NONE,
                libc::MAP_SHARED,
                file.as_raw_fd(),
                0,
            );
            if start == libc::MAP_FAILED {
                return Err(io::Error::last_os_error());
            }
            libc::munlock(start, len);
            #[cfg(target_os = "linux")]
            libc::madvise(start, len, libc::MADV_DONTDUMP);
            let path = path.and_then(|path| CString::new(path.as_os_str().as_bytes()).ok());
            let page = libc::sysconf(libc::_SC_PAGESIZE) as usize;
            Ok(Self {
                start: start.cast(),
                len,
                accessible: 0.into(),
                is_mapped: true.into(),
                page,
                path,
            })
        }
    }

    #[inline(always)]
    pub(crate) fn start(&self) -> *mut u8 {
        self.start
    }

    pub(crate) fn len(&self) -> u64 {
        self.len as u64
    }

    /// Backs a part with memory and disk, and gives its address. That is much cheaper than taking
    /// its page faults one by one, and fails where a store would have raised `SIGBUS`.
    pub(crate) fn populate(&self, offset: u64, size: u64) -> Result<*mut u8, Loss> {
        let end = offset
            .checked_add(size)
            .filter(|&end| end <= self.len())
            .ok_or(Loss::SIZE_LIMIT)? as usize;
        let first_page = offset as usize / self.page * self.page;
        let populated = self
            .make_accessible(end)
            .and_then(|()| self.fault_in(first_page, end));
        populated
            .map(|()| self.start.wrapping_add(offset as usize))
            .map_err(|error| match error {
                libc::ENOMEM => Loss::NO_MEMORY.with_error(error),
                libc::EFAULT => Loss::CANNOT_GROW.with_error(self.why_no_disk()),
                _ => Loss::CANNOT_GROW.with_error(error),
            })
    }

    fn make_accessible(&self, end: usize) -> Result<(), c_int> {
        let from = self.accessible.load(Acquire);
        if end > from {
            let until = end.next_multiple_of(STEP).min(self.len);
            // SAFETY: the pages are part of the mapping.
            if unsafe {
                libc::mprotect(
                    self.start.add(from).cast(),
                    until - from,
                    libc::PROT_READ | libc::PROT_WRITE,
                )
            } != 0
            {
                return Err(last_error());
            }
            self.accessible.fetch_max(until, Release);
        }
        Ok(())
    }

    /// Neither way changes what the pages hold, so it does no harm if another thread claims them
    /// first.
    #[cfg(target_os = "linux")]
    fn fault_in(&self, from: usize, until: usize) -> Result<(), c_int> {
        const POPULATE_WRITE: c_int = 23;
        /// The operation of `FUTEX_WAKE_OP` that adds 0 to a word.
        const ADD_NOTHING: c_int = 1 << 28;
        // SAFETY: the pages are part of the mapping, and nobody waits on a futex in them.
        unsafe {
            if libc::madvise(self.start.add(from).cast(), until - from, POPULATE_WRITE) == 0 {
                return Ok(());
            }
            // Before Linux 5.14, a write by the kernel is the way to get an error in place of a
            // signal.
            let touch = |page: *mut u8| {
                let operation = libc::FUTEX_WAKE_OP | libc::FUTEX_PRIVATE_FLAG;
                libc::syscall(
                    libc::SYS_futex,
                    page,
                    operation,
                    0,
                    0_usize,
                    page,
                    ADD_NOTHING,
                ) >= 0
                    || last_error() != libc::EFAULT
            };
            match last_error() {
                libc::EINVAL
                    if (from..until)
                        .step_by(self.page)
                        .all(|page| touch(self.start.add(page))) =>
                {
                    Ok(())
                }
                libc::EINVAL => Err(libc::EFAULT),
                error => Err(error),
            }
        }
    }

    #[cfg(not(target_os = "linux"))]
    fn fault_in(&self, _: usize, _: usize) -> Result<(), c_int> {
        Ok(())
    }

    /// The kernel says only that a page could not be had. The file system may say why.
    #[inline(never)]
    fn why_no_disk(&self) -> c_int {
        /// A file system refuses before its very last blocks are gone.
        const NEARLY_NONE: u64 = 8 << 20;
        // SAFETY: a `statvfs` may be zeros, and the call only writes to it.
        let is_full = |path: &CString| unsafe {
            let mut about: libc::statvfs = std::mem::zeroed();
            libc::statvfs(path.as_ptr(), &raw mut about) == 0
                && about.f_bavail as u64 * (about.f_frsize as u64) < NEARLY_NONE
        };
        if self.path.as_ref().is_some_and(is_full) {
            libc::ENOSPC
        } else {
            libc::EFAULT
        }
    }

    /// Takes a part that is finished out of the program's memory. The file keeps it.
    pub(crate) fn evict(&self, start: *mut u8, len: usize) {
        let before = start.addr() % self.page;
        // SAFETY: for a shared mapping of a file, this changes nothing that can be read.
        unsafe {
            libc::madvise(
                start.wrapping_sub(before).cast(),
                len + before,
                libc::MADV_DONTNEED,
            )
        };
    }

    /// Nothing beyond the new length may be in use.
    pub(crate) fn set_file_len(&self, len: u64) -> Result<(), Loss> {
        let path = self.path.as_ref().ok_or(Loss::CANNOT_GROW)?;
        if len > file_size_limit() {
            return Err(Loss::CANNOT_GROW.with_error(libc::EFBIG));
        }
        // SAFETY: the path is a C string.
        let is_done = unsafe { libc::truncate(path.as_ptr(), len as libc::off_t) } == 0;
        if is_done {
            Ok(())
        } else {
            Err(Loss::CANNOT_GROW.with_error(last_error()))
        }
    }

    pub(crate) fn is_mapped(&self) -> bool {
        self.is_mapped.load(Acquire)
    }

    /// Says whether it was still mapped.
    ///
    /// # Safety
    /// No thread may be using it, or use it later.
    pub(crate) unsafe fn unmap(&self) -> bool {
        let was_mapped = self.is_mapped.swap(false, AcqRel);
        if was_mapped {
            // SAFETY: the caller's contract.
            unsafe { libc::munmap(self.start.cast(), self.len) };
        }
        was_mapped
    }
}
