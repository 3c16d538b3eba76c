//! A table that takes memory only where it is used, and none from the program's allocator.

use nvtx_support::os;
use std::io;
use std::ptr::NonNull;
use std::sync::atomic::AtomicU64;

/// Words that begin as zeros.
pub(crate) struct Table {
    pages: NonNull<u8>,
    len: usize,
}

impl Table {
    pub(crate) fn new(len: usize) -> io::Result<Self> {
        let pages = os::map_pages(8 * len.max(1)).ok_or(io::ErrorKind::OutOfMemory)?;
        Ok(Self { pages, len })
    }
}

impl std::ops::Deref for Table {
    type Target = [AtomicU64];

    #[inline(always)]
    fn deref(&self) -> &[AtomicU64] {
        // SAFETY: the pages hold that many words, and last as long as `self`.
        unsafe { std::slice::from_raw_parts(self.pages.as_ptr().cast(), self.len) }
    }
}

impl Drop for Table {
    fn drop(&mut self) {
        // SAFETY: nothing borrows the words any more.
        unsafe { os::unmap_pages(self.pages, 8 * self.len.max(1)) };
    }
}
