//! The open spans of one layer or subscriber, by id.
//!
//! The table takes no lock, so it is whole in a forked child. It has pages of buckets, each page
//! four times the size of the last. A span goes into the first page whose bucket has room.

use crate::callsite::Site;
use crate::fields::Values;
use nvtx::RangeGuard;
use nvtx_support::AtomicRef;
use nvtx_support::sync::pause;
use once_cell::race::OnceBox;
use std::mem::swap;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::*};
use std::sync::{Arc, RwLock};

const BUCKET_LEN: usize = 8;
const FIRST_PAGE_BITS: u32 = 5;
/// How long a thread waits for a span's lock. In a forked child its holder may be gone.
const LOCK_TIMEOUT_MS: u32 = 100;

/// An open span. The memory is used again, so a stale id may find wrong numbers but nothing worse.
#[derive(Default)]
pub(crate) struct SpanData {
    site: AtomicRef<Site>,
    /// Its id in our recorder, or 0.
    pub(crate) recorder_id: AtomicU64,
    /// Its `span_id` field, or 0.
    pub(crate) serial: AtomicU64,
    /// The thread that made it, or last entered it.
    pub(crate) thread: AtomicUsize,
    /// The thread that its parent was on, or 0.
    pub(crate) parent_thread: AtomicUsize,
    /// Whether a range has carried its fields to the tool.
    pub(crate) has_begun: AtomicBool,
    pub(crate) was_entered: AtomicBool,
    /// Whether fields have been recorded since it was made.
    pub(crate) has_changed: AtomicBool,
    /// For the layer: whether the other layers must not notice it.
    pub(crate) is_hidden: AtomicBool,
    /// For our own subscriber: its handles and children, and its parent's id or 0.
    pub(crate) references: AtomicUsize,
    pub(crate) parent: AtomicU64,
    has_details: AtomicBool,
    /// Set once a wait for the lock has run out, so that later calls do not each wait again.
    is_stuck: AtomicBool,
    details: RwLock<Details>,
}

/// What does not fit an atomic. The lock is held only to copy or swap these pointers.
#[derive(Default)]
pub(crate) struct Details {
    pub(crate) values: Option<Arc<Values>>,
    pub(crate) lifetime: RangeGuard,
    #[cfg(feature = "cuda")]
    pub(crate) stream: Option<crate::tie::Tie>,
}

impl SpanData {
    #[inline]
    pub(crate) fn site(&self) -> Option<&'static Site> {
        self.site.get()
    }

    #[inline]
    fn lock<G>(&self, try_lock: impl Fn() -> Option<G>) -> Option<G> {
        let mut attempts = 0;
        loop {
            if let Some(guard) = try_lock() {
                return Some(guard);
            }
            if self.is_stuck.load(Relaxed) || !pause(&mut attempts, LOCK_TIMEOUT_MS) {
                self.is_stuck.store(true, Relaxed);
                return None;
            }
        }
    }

    #[inline]
    pub(crate) fn read<R>(&self, copy: impl FnOnce(&Details) -> Option<R>) -> Option<R> {
        if !self.has_details.load(Acquire) {
            return None;
        }
        copy(&*self.lock(|| self.details.try_read().ok())?)
    }

    /// `swap` must give back whatever it takes out, which is then dropped with the lock free.
    #[inline]
    pub(crate) fn write<R>(&self, swap: impl FnOnce(&mut Details) -> R) -> Option<R> {
        let mut details = self.lock(|| self.details.try_write().ok())?;
        self.has_details.store(true, Release);
        Some(swap(&mut details))
    }

    #[inline]
    pub(crate) fn values(&self) -> Option<Arc<Values>> {
        self.read(|details| details.values.clone())
    }

    /// Ends the span's ranges, and makes it ready for another span.
    #[inline]
    fn clear(&self) {
        if self.has_details.load(Acquire) {
            self.clear_details();
        }
        let recorder_id = self.recorder_id.load(Relaxed);
        if recorder_id != 0 {
            self.recorder_id.store(0, Relaxed);
            nvtx::__private::recorder::close_span(recorder_id);
        }
        self.serial.store(0, Relaxed);
        self.has_begun.store(false, Relaxed);
        self.was_entered.store(false, Relaxed);
        self.has_changed.store(false, Relaxed);
        self.is_hidden.store(false, Relaxed);
    }

    #[inline(never)]
    fn clear_details(&self) {
        // Taking the parts one by one is quicker than moving the whole.
        let (mut values, mut lifetime) = (None, RangeGuard::default());
        #[cfg(feature = "cuda")]
        let mut stream = None;
        self.write(|details| {
            swap(&mut details.values, &mut values);
            swap(&mut details.lifetime, &mut lifetime);
            #[cfg(feature = "cuda")]
            if details.stream.is_some() {
                swap(&mut details.stream, &mut stream);
            }
        });
        self.has_details.store(false, Relaxed);
        if let Some(values) = values {
            values.recycle();
        }
    }
}

/// `reload` may take a layer out while spans are open.
impl Drop for SpanData {
    fn drop(&mut self) {
        self.clear();
    }
}

#[derive(Default)]
struct Bucket {
    /// 0 for a free place.
    ids: [AtomicU64; BUCKET_LEN],
    spans: [SpanData; BUCKET_LEN],
}

/// A page, which leads to the later ones.
pub(crate) struct SpanTable {
    buckets: Box<[Bucket]>,
    /// How many of a hash's bits are too many to choose a bucket.
    shift: u32,
    next: OnceBox<SpanTable>,
}

/// A span in its place in the table.
#[derive(Clone, Copy)]
pub(crate) struct Slot<'a> {
    id: &'a AtomicU64,
    pub(crate) span: &'a SpanData,
}

impl Slot<'_> {
    /// Ends the span's ranges, and frees its place.
    #[inline]
    pub(crate) fn remove(self) {
        self.span.clear();
        self.id.store(0, Release);
    }
}

impl Default for SpanTable {
    fn default() -> Self {
        Self::with_shift(u64::BITS - FIRST_PAGE_BITS)
    }
}

impl SpanTable {
    fn with_shift(shift: u32) -> Self {
        let len = 1_usize << (u64::BITS - shift);
        Self {
            buckets: (0..len).map(|_| Bucket::default()).collect(),
            shift,
            next: OnceBox::new(),
        }
    }

    #[inline(always)]
    fn slots(&self, id: u64) -> impl Iterator<Item = Slot<'_>> {
        let hash = (id ^ id >> 32).wrapping_mul(0x9E37_79B9_7F4A_7C15);
        let bucket = &self.buckets[(hash >> self.shift) as usize];
        let pairs = bucket.ids.iter().zip(&bucket.spans);
        pairs.map(|(id, span)| Slot { id, span })
    }

    #[inline(always)]
    pub(crate) fn insert(&self, id: u64, site: &'static Site) -> Option<&SpanData> {
        for slot in self.slots(id) {
            // A place whose lock a fork has left taken is not used again.
            if slot.id.load(Relaxed) == 0
                && !slot.span.is_stuck.load(Relaxed)
                && slot.id.compare_exchange(0, id, Acquire, Relaxed).is_ok()
            {
                slot.span.site.set(site);
                return Some(slot.span);
            }
        }
        self.insert_later(id, site)
    }

    #[cold]
    #[inline(never)]
    fn insert_later(&self, id: u64, site: &'static Site) -> Option<&SpanData> {
        // Such a page would have room for billions.
        if self.shift <= 36 {
            return None;
        }
        let make = || Box::new(Self::with_shift(self.shift - 2));
        self.next.get_or_init(make).insert(id, site)
    }

    #[inline(always)]
    pub(crate) fn find(&self, id: u64) -> Option<Slot<'_>> {
        let mut page = self;
        loop {
            if let Some(slot) = page.slots(id).find(|slot| slot.id.load(Acquire) == id) {
                return Some(slot);
            }
            page = page.next.get()?;
        }
    }

    #[inline(always)]
    pub(crate) fn get(&self, id: u64) -> Option<&SpanData> {
        Some(self.find(id)?.span)
    }
}
