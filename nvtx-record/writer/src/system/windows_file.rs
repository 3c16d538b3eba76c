//! Sizing and mapping the log's file, on Windows. A file grows with its mappings there. We keep a
//! handle, since no program closes or reuses handles that are not its own.

use super::calls::{CloseHandle, Handle, last_error};
use nvtx_record_format::v3::limit;
use std::ffi::{CStr, c_void};
use std::fs::File;
use std::io;
use std::os::windows::io::AsRawHandle;
use std::ptr::{NonNull, null};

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

pub(crate) fn largest_log(_: &File) -> io::Result<(u64, u64)> {
    Ok((u64::MAX, limit::SETTING))
}

pub(crate) fn reserve(_: &File, _: u64) -> io::Result<()> {
    Ok(())
}

/// The file is never much longer than its contents here.
pub(crate) fn set_file_len(_: &CStr, _: u64) -> Result<(), i32> {
    Ok(())
}

/// Maps parts of one file.
pub(crate) struct FileViews(File);

impl FileViews {
    pub(crate) fn new(file: &File, _: u64, _: u64) -> io::Result<Self> {
        file.try_clone().map(Self)
    }

    pub(crate) fn can_map_later(&self) -> bool {
        true
    }

    pub(crate) fn suits_huge_pages(&self) -> bool {
        false
    }

    pub(crate) fn map_head(&self, _: &File, len: u64) -> io::Result<NonNull<u8>> {
        let len = usize::try_from(len).map_err(|_| io::ErrorKind::OutOfMemory)?;
        let head = self.map(0, len).map_err(io::Error::from_raw_os_error)?;
        NonNull::new(head).ok_or(io::ErrorKind::OutOfMemory.into())
    }

    /// Making a view gives the file the disk for it, or fails.
    pub(crate) fn map(&self, offset: u64, len: usize) -> Result<*mut u8, i32> {
        const PAGE_READ_AND_WRITE: u32 = 4;
        const MAP_WRITE: u32 = 2;
        let (file, end) = (self.0.as_raw_handle(), offset + len as u64);
        let (high, low) = ((end >> 32) as u32, end as u32);
        // SAFETY: the file is open, and the view keeps the mapping alive once that is closed.
        unsafe {
            let mapping = CreateFileMappingW(file, null(), PAGE_READ_AND_WRITE, high, low, null());
            if mapping.is_null() {
                return Err(last_error());
            }
            let view = MapViewOfFile(
                mapping,
                MAP_WRITE,
                (offset >> 32) as u32,
                offset as u32,
                len,
            );
            let error = last_error();
            CloseHandle(mapping);
            if view.is_null() { Err(error) } else { Ok(view) }
        }
    }
}

/// # Safety
/// It must be a view that this module mapped, and that nothing will use again.
pub(crate) unsafe fn unmap(start: *mut u8, _: usize) {
    // SAFETY: the caller's contract.
    unsafe { UnmapViewOfFile(start) };
}

/// A file has only small pages here.
pub(crate) fn choose_pages(_: *mut u8, _: usize, _: bool) {}

/// A view has its disk already.
pub(crate) unsafe fn populate(_: *mut u8, _: usize) -> Result<(), i32> {
    Ok(())
}

/// Takes a part that is finished out of the program's working set. The file keeps it.
///
/// # Safety
/// The part must be mapped.
pub(crate) unsafe fn evict(start: *mut u8, len: usize) {
    // SAFETY: for pages that are not locked, that is all that the call does.
    unsafe { VirtualUnlock(start, len) };
}

/// Only a forked child has a use for it.
pub(crate) unsafe fn replace_with_zeros(_: *mut u8, _: usize) -> bool {
    false
}
