//! Remembers where in its chunk a writer has defined each label.
//!
//! It is only a hint: each hit is compared with the definition itself. So the recorder's memory
//! does not grow with the number of names.

use std::cell::Cell;

const MAX_ENTRIES: usize = 4096;

#[repr(C)]
pub(crate) struct LabelTable {
    /// One less than the number of entries in use, which follows the chunk's size.
    mask: Cell<usize>,
    count: Cell<usize>,
    last_site: Cell<u32>,
    /// 0, or 16 bits of a hash above a definition's place. It is never more than half full.
    entries: [Cell<u32>; MAX_ENTRIES],
}

impl LabelTable {
    /// Forgets all labels, for a chunk of this size.
    pub(super) fn clear(&self, chunk_size: u32) {
        let entries = (chunk_size as usize / 32).clamp(2, MAX_ENTRIES);
        self.mask.set(entries - 1);
        self.last_site.set(0);
        self.forget();
    }

    fn forget(&self) {
        for entry in &self.entries[..=self.mask.get()] {
            entry.set(0);
        }
        self.count.set(0);
    }

    /// The first place that `is_it` accepts, or else the index of the entry where it belongs.
    #[inline(always)]
    pub(crate) fn look_up(&self, hash: u64, is_it: impl Fn(u32) -> bool) -> Result<u32, usize> {
        let mut index = (hash >> 32) as usize;
        loop {
            index &= self.mask.get();
            let entry = self.entries[index % MAX_ENTRIES].get();
            if entry == 0 {
                return Err(index);
            }
            if entry >> 16 == (hash >> 48) as u32 && is_it(entry & 0xFFFF) {
                return Ok(entry & 0xFFFF);
            }
            index += 1;
        }
    }

    pub(crate) fn remember(&self, index: usize, hash: u64, place: u32) {
        if self.count.replace(self.count.get() + 1) > self.mask.get() / 2 {
            return self.forget();
        }
        self.entries[index % MAX_ENTRIES].set(((hash >> 48) as u32) << 16 | place);
    }

    /// The site of the last computed name, with `AT_SITE`. This chunk has its origin.
    #[inline(always)]
    pub(crate) fn last_site(&self) -> u32 {
        self.last_site.get()
    }

    pub(crate) fn set_last_site(&self, site: u32) {
        self.last_site.set(site);
    }
}
