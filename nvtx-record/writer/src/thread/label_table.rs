//! Remembers where in its chunk a writer has defined each label.
//!
//! The table is only a hint: each hit is compared with the definition itself. So the recorder's
//! memory does not grow with the number of names. A small cache of registered names stands before it.

use std::cell::Cell;
use std::sync::atomic::{Ordering::SeqCst, compiler_fence};

const MAX_BUCKETS: usize = 1024;
const CACHE_LEN: usize = 64;

/// All that decides the label of a registered name.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct CacheKey {
    pub(crate) handle: usize,
    pub(crate) domain_and_color: u64,
    pub(crate) category_and_shape: u64,
}

struct CachedLabel {
    key: Cell<CacheKey>,
    /// 0 for none.
    place: Cell<u32>,
}

#[repr(C)]
pub(crate) struct LabelTable {
    /// One less than the number of buckets in use, which follows the chunk's size.
    mask: Cell<usize>,
    last_site: Cell<u32>,
    cache: [CachedLabel; CACHE_LEN],
    /// Each entry is 0, or 16 bits of a hash above a definition's place. The newest comes first.
    buckets: [Cell<[u32; 4]>; MAX_BUCKETS],
}

impl LabelTable {
    /// Forgets all labels, for a chunk of this size.
    pub(super) fn clear(&self, chunk_size: u32) {
        let buckets = (chunk_size as usize / 128).clamp(1, MAX_BUCKETS);
        self.mask.set(buckets - 1);
        self.last_site.set(0);
        for cached in &self.cache {
            cached.place.set(0);
        }
        for bucket in &self.buckets[..buckets] {
            bucket.set([0; 4]);
        }
    }

    #[inline(always)]
    fn cache_entry(&self, key: CacheKey) -> &CachedLabel {
        &self.cache[(key.handle ^ key.category_and_shape as usize) % CACHE_LEN]
    }

    #[inline(always)]
    pub(crate) fn cached(&self, key: CacheKey) -> Option<u32> {
        let cached = self.cache_entry(key);
        let place = cached.place.get();
        (cached.key.get() == key && place != 0).then_some(place)
    }

    pub(crate) fn cache(&self, key: CacheKey, place: u32) {
        let cached = self.cache_entry(key);
        // A signal handler may never return, and must leave no key with another's place.
        cached.place.set(0);
        compiler_fence(SeqCst);
        cached.key.set(key);
        compiler_fence(SeqCst);
        cached.place.set(place);
    }

    #[inline(always)]
    fn bucket(&self, hash: u64) -> &Cell<[u32; 4]> {
        &self.buckets[((hash >> 32) as usize & self.mask.get()) % MAX_BUCKETS]
    }

    /// The newest place with this hash, if `is_it` accepts that.
    #[inline(always)]
    pub(crate) fn look_up(&self, hash: u64, is_it: impl Fn(u32) -> bool) -> Option<u32> {
        // A branch for each entry would often be guessed wrong. This leaves a small number only
        // where the tag matches, and the smallest for the latest place.
        let wanted = tag(hash) << 16 | 0xFFFF;
        let [a, b, c, d] = self.bucket(hash).get().map(|entry| entry ^ wanted);
        let place = 0xFFFF_u32.checked_sub(a.min(b).min(c.min(d)))?;
        is_it(place).then_some(place)
    }

    #[inline(always)]
    pub(crate) fn remember(&self, hash: u64, place: u32) {
        let entry = tag(hash) << 16 | place;
        self.bucket(hash).update(|[a, b, c, _]| [entry, a, b, c]);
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

/// Never 0, so that it matches no empty entry.
#[inline(always)]
fn tag(hash: u64) -> u32 {
    (hash >> 48) as u32 | 1
}
