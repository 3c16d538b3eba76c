//! The log's file in memory. Only its head is always mapped. The rest is mapped a *window* at a
//! time, for as long as a thread has a chunk there, so that it takes little address space.

use crate::system::{self, FileViews};
use nvtx_record_format::v3::{LARGEST, Loss, Mode};
use std::fs::File;
use std::io;
use std::ptr::NonNull;
use std::sync::atomic::{AtomicU64, Ordering::*};

const SMALLEST_WINDOW: u64 = 2 * LARGEST;
/// Linux gives a growing file this much memory three times as fast in one piece as page by page, if
/// a window holds the piece whole.
const HUGE_PAGE: u64 = 2 << 20;
/// One event makes a whole huge page resident and dirty. So a log gets those only while its large
/// chunks follow one another within so many nanoseconds.
const FAST_GROWTH: u64 = 10_000_000;
const MAX_WINDOWS: u64 = 1 << 16;
/// A window's entry is its address in pages of 4 KiB, above a count of this many bits.
const COUNT_BITS: u32 = 20;
const COUNT_MASK: u64 = (1 << COUNT_BITS) - 1;

/// A little-endian word that other processes use too.
#[derive(Clone, Copy)]
pub(crate) struct Word<'a>(pub(crate) &'a AtomicU64);

impl Word<'_> {
    pub(crate) fn get(self) -> u64 {
        u64::from_le(self.0.load(Acquire))
    }

    pub(crate) fn set(self, value: u64) {
        self.0.store(value.to_le(), Release);
    }

    pub(crate) fn replace_if(self, expected: u64, value: u64) -> bool {
        self.0
            .compare_exchange(expected.to_le(), value.to_le(), AcqRel, Acquire)
            .is_ok()
    }

    /// Gives the new value.
    pub(crate) fn update(self, change: impl Fn(u64) -> u64) -> u64 {
        let before = self.0.fetch_update(AcqRel, Acquire, |old| {
            Some(change(u64::from_le(old)).to_le())
        });
        change(u64::from_le(before.unwrap_or_default()))
    }

    /// Gives the new value.
    pub(crate) fn add(self, amount: u64) -> u64 {
        self.update(|value| value.wrapping_add(amount))
    }
}

/// A window's place in the table. Those of small pages come first, and then those of a huge page.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) struct Window(u32);

/// Dropping it unmaps everything, and frees nothing through the program's allocator.
pub(crate) struct Mapping {
    views: FileViews,
    len: u64,
    head: NonNull<u8>,
    head_len: u64,
    /// How much of the head is words that are only used as atomics.
    words_len: u64,
    window_len: u64,
    small_windows: u64,
    /// When a large chunk was last pinned.
    last_growth: AtomicU64,
    /// 0 for a window that is not mapped.
    windows: system::Table,
}

impl Mapping {
    /// Maps a file of `len` bytes, which begins with `words_len` bytes of shared words. A ring is
    /// mapped whole, and so is any log where the system has no way to map more later.
    pub(crate) fn new(file: &File, len: u64, words_len: u64, mode: Mode) -> io::Result<Self> {
        let window_len = (len / MAX_WINDOWS).next_power_of_two().max(SMALLEST_WINDOW);
        let small_windows = len.div_ceil(window_len);
        let mut huge_windows = 0;
        if mode == Mode::Grow {
            huge_windows = (len / HUGE_PAGE).min(MAX_WINDOWS);
        }
        let windows = system::Table::new((small_windows + huge_windows) as usize)?;
        let views = FileViews::new(file, len, window_len)?;
        let is_whole = mode == Mode::Ring || !views.can_map_later();
        let head_len = if is_whole { len } else { words_len };
        let mapping = Self {
            head: views.map_head(file, head_len)?,
            views,
            len,
            head_len,
            words_len,
            window_len,
            small_windows,
            last_growth: AtomicU64::new(0),
            windows,
        };
        if !is_whole {
            system::choose_pages(mapping.head.as_ptr(), head_len as usize, false);
        }
        // SAFETY: the words are part of the head.
        unsafe { system::populate(mapping.head.as_ptr(), words_len as usize) }
            .map_err(io::Error::from_raw_os_error)?;
        Ok(mapping)
    }

    pub(crate) fn len(&self) -> u64 {
        self.len
    }

    /// The header and the tables after it.
    #[inline(always)]
    pub(crate) fn words(&self) -> &[AtomicU64] {
        // SAFETY: they are mapped for as long as `self` lives, and are only used as atomics.
        unsafe {
            std::slice::from_raw_parts(self.head.as_ptr().cast(), self.words_len as usize / 8)
        }
    }

    /// The start and length of the head or the window that has this address.
    #[cfg(target_os = "linux")]
    pub(crate) fn part_with(&self, address: *mut u8) -> Option<(*mut u8, usize)> {
        let entries = (0..).zip(self.windows.iter().map(|entry| entry.load(Acquire)));
        let mapped = entries.filter(|&(_, entry)| entry != 0);
        let windows =
            mapped.map(|(index, entry)| (address_in(entry), self.extent(Window(index)).1));
        let mut parts = windows.chain([(self.head.as_ptr(), self.head_len as usize)]);
        parts.find(|&(start, len)| address.addr().wrapping_sub(start.addr()) < len)
    }

    /// Maps a part of at most `LARGEST` bytes until `unpin`, and backs it with memory and disk.
    pub(crate) fn pin(&self, offset: u64, size: u64) -> Result<(*mut u8, Window), Loss> {
        if size > LARGEST || offset.saturating_add(size) > self.len {
            return Err(Loss::SIZE_LIMIT);
        }
        let window = self.window_for(offset, size);
        let start = if self.head_len == self.len {
            self.head.as_ptr().wrapping_add(offset as usize)
        } else {
            let address = self.pin_window(window).map_err(loss)?;
            address.wrapping_add((offset - self.extent(window).0) as usize)
        };
        // SAFETY: the part is mapped, and pinned once by this call.
        unsafe {
            if let Err(error) = system::populate(start, size as usize) {
                self.unpin(window);
                return Err(loss(error));
            }
        }
        Ok((start, window))
    }

    /// # Safety
    /// It must undo one `pin` that gave this window, whose address is not used again.
    pub(crate) unsafe fn unpin(&self, window: Window) {
        if self.head_len == self.len {
            return;
        }
        let one_less = |entry| {
            Some(if entry & COUNT_MASK == 1 {
                0
            } else {
                entry - 1
            })
        };
        if let Ok(entry) = self.windows[window.0 as usize].fetch_update(AcqRel, Acquire, one_less)
            && entry & COUNT_MASK == 1
        {
            // SAFETY: that was its last pin.
            unsafe { system::unmap(address_in(entry), self.extent(window).1) };
        }
    }

    fn pin_window(&self, window: Window) -> Result<*mut u8, i32> {
        let entry = &self.windows[window.0 as usize];
        loop {
            let one_more = |entry| (entry != 0).then(|| entry + 1);
            if let Ok(entry) = entry.fetch_update(AcqRel, Acquire, one_more) {
                return Ok(address_in(entry));
            }
            let (offset, len) = self.extent(window);
            let address = self.views.map(offset, len)?;
            system::choose_pages(address, len, u64::from(window.0) >= self.small_windows);
            let first = (address.expose_provenance() as u64 >> 12) << COUNT_BITS | 1;
            if entry.compare_exchange(0, first, AcqRel, Acquire).is_ok() {
                return Ok(address);
            }
            // SAFETY: another thread's went in first, so nobody else has seen ours.
            unsafe { system::unmap(address, len) };
        }
    }

    /// A window that holds all of this part of the file.
    fn window_for(&self, offset: u64, size: u64) -> Window {
        let small = Window((offset / self.window_len) as u32);
        let huge = Window((self.small_windows + offset / HUGE_PAGE) as u32);
        // The header has made the first pages small ones.
        let fits = offset >= HUGE_PAGE && offset % HUGE_PAGE + size <= HUGE_PAGE;
        let is_growing_fast = size == LARGEST && {
            let now = nvtx_tool::now();
            now.saturating_sub(self.last_growth.swap(now, Relaxed)) < FAST_GROWTH
        };
        match self.windows.get(huge.0 as usize) {
            Some(entry) if fits && entry.load(Relaxed) != 0 => huge,
            Some(_) if fits && is_growing_fast && self.views.suits_huge_pages() => huge,
            _ => small,
        }
    }

    /// A window's offset in the file, and its length. One of small pages reaches into the next, so
    /// that it holds all of each chunk that begins in it.
    fn extent(&self, window: Window) -> (u64, usize) {
        if let Some(page) = u64::from(window.0).checked_sub(self.small_windows) {
            return (page * HUGE_PAGE, HUGE_PAGE as usize);
        }
        let offset = u64::from(window.0) * self.window_len;
        let len = (self.window_len + LARGEST).min(self.len - offset);
        (offset, len as usize)
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        for (index, entry) in (0..).zip(self.windows.iter()) {
            if let entry @ 1.. = entry.load(Acquire) {
                // SAFETY: a pin is good only while the mapping lives.
                unsafe { system::unmap(address_in(entry), self.extent(Window(index)).1) };
            }
        }
        // SAFETY: nothing borrows the words any more.
        unsafe { system::unmap(self.head.as_ptr(), self.head_len as usize) };
    }
}

fn address_in(entry: u64) -> *mut u8 {
    std::ptr::with_exposed_provenance_mut((entry >> COUNT_BITS << 12) as usize)
}

fn loss(error: i32) -> Loss {
    if system::is_lack_of_memory(error) {
        Loss::NO_MEMORY.with_error(error)
    } else {
        Loss::CANNOT_GROW.with_error(error)
    }
}
