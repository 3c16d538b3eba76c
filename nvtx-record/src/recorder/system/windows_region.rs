//! The log's mapping on Windows. A file is as long as its mapping there, so a growing log keeps its
//! handle and maps one more view at a time. No program closes or reuses handles that are not its
//! own.

use super::calls::{CloseHandle, Handle};
use super::last_error;
use crate::format::v2::{Loss, SMALL, limit};
use std::ffi::c_void;
use std::fs::File;
use std::io;
use std::os::windows::io::IntoRawHandle;
use std::path::Path;
use std::ptr::{null, null_mut};
use std::sync::atomic::{AtomicPtr, Ordering::*};

/// The least size of a view. Chunks are aligned to their size, so none lies in two.
const VIEW: u64 = 1 << 20;
const MAX_VIEWS: u64 = 1 << 13;
/// The most address space to take in a 32-bit program.
const MAX_IN_32_BITS: u64 = 512 << 20;

#[link(name = "kernel32")]
unsafe extern "system" {
    fn CreateFileMappingW(
        file: Handle,
        security: *const c_void,
        access: u32,
        high: u32,
        low: u32,
        name: *const u16,
    ) -> Handle;
    fn MapViewOfFile(mapping: Handle, access: u32, high: u32, low: u32, size: usize) -> *mut u8;
    fn UnmapViewOfFile(start: *mut u8) -> i32;
    fn VirtualUnlock(start: *mut u8, size: usize) -> i32;
}

pub(crate) struct Region {
    /// Null once it is unmapped.
    file: AtomicPtr<c_void>,
    len: u64,
    view_size: u64,
    views: Box<[AtomicPtr<u8>]>,
}

impl Region {
    /// A ring, which may not shrink, is a single view.
    pub(crate) fn reserve(
        file: &File,
        _: Option<&Path>,
        wanted: u64,
        may_shrink: bool,
    ) -> io::Result<(Self, u64)> {
        let is_too_large = may_shrink && size_of::<usize>() == 4 && wanted > MAX_IN_32_BITS;
        let len = if is_too_large {
            MAX_IN_32_BITS
        } else {
            wanted / SMALL * SMALL
        };
        let view_size = if may_shrink {
            (len / MAX_VIEWS).next_power_of_two().max(VIEW)
        } else {
            len
        };
        let views = (0..len.div_ceil(view_size))
            .map(|_| AtomicPtr::default())
            .collect();
        let region = Self {
            file: file.try_clone()?.into_raw_handle().into(),
            len,
            view_size,
            views,
        };
        Ok((
            region,
            if is_too_large {
                limit::ADDRESS_SPACE
            } else {
                limit::SETTING
            },
        ))
    }

    /// The first view, once it has been populated.
    #[inline(always)]
    pub(crate) fn start(&self) -> *mut u8 {
        self.views[0].load(Relaxed)
    }

    pub(crate) fn len(&self) -> u64 {
        self.len
    }

    /// Gives a part's address. Making its view gives the file the disk for it, or fails.
    pub(crate) fn populate(&self, offset: u64, size: u64) -> Result<*mut u8, Loss> {
        let (index, inside) = (offset / self.view_size, offset % self.view_size);
        let fits = offset.saturating_add(size) <= self.len && inside + size <= self.view_size;
        let place = self
            .views
            .get(index as usize)
            .filter(|_| fits)
            .ok_or(Loss::SIZE_LIMIT)?;
        if place.load(Acquire).is_null() {
            let view = self.map_view(index * self.view_size)?;
            if place
                .compare_exchange(null_mut(), view, AcqRel, Acquire)
                .is_err()
            {
                // SAFETY: another thread's view went in first, so nobody else has seen ours.
                unsafe { UnmapViewOfFile(view) };
            }
        }
        Ok(place.load(Acquire).wrapping_add(inside as usize))
    }

    fn map_view(&self, from: u64) -> Result<*mut u8, Loss> {
        const PAGE_READ_AND_WRITE: u32 = 4;
        const MAP_WRITE: u32 = 2;
        let until = (from + self.view_size).min(self.len);
        // SAFETY: the file is open, and the view keeps the mapping alive once that is closed.
        unsafe {
            let file = self.file.load(Relaxed);
            let mapping = CreateFileMappingW(
                file,
                null(),
                PAGE_READ_AND_WRITE,
                (until >> 32) as u32,
                until as u32,
                null(),
            );
            if mapping.is_null() {
                return Err(Loss::CANNOT_GROW.with_error(last_error()));
            }
            let view = MapViewOfFile(
                mapping,
                MAP_WRITE,
                (from >> 32) as u32,
                from as u32,
                (until - from) as usize,
            );
            let outcome = if view.is_null() {
                Err(Loss::NO_MEMORY.with_error(last_error()))
            } else {
                Ok(view)
            };
            CloseHandle(mapping);
            outcome
        }
    }

    /// Takes a part that is finished out of the program's working set. The file keeps it.
    pub(crate) fn evict(&self, start: *mut u8, len: usize) {
        // SAFETY: for pages that are not locked, that is all that the call does.
        unsafe { VirtualUnlock(start, len) };
    }

    /// The file is never much longer than its contents here.
    pub(crate) fn set_file_len(&self, _: u64) -> Result<(), Loss> {
        Ok(())
    }

    pub(crate) fn is_mapped(&self) -> bool {
        !self.file.load(Acquire).is_null()
    }

    /// Says whether it was still mapped.
    ///
    /// # Safety
    /// No thread may be using it, or use it later.
    pub(crate) unsafe fn unmap(&self) -> bool {
        let file = self.file.swap(null_mut(), AcqRel);
        if !file.is_null() {
            // SAFETY: the caller's contract.
            unsafe {
                self.views
                    .iter()
                    .map(|view| view.load(Acquire))
                    .filter(|view| !view.is_null())
                    .for_each(|view| _ = UnmapViewOfFile(view));
                CloseHandle(file);
            }
        }
        !file.is_null()
    }
}
