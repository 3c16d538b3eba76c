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
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::*};
use std::sync::{Arc, RwLock};

const BUCKET_LEN: usize = 8;
const FIRST_PAGE_BITS: usize = 5;
/// The last page has room for 2³² spans.
const PAGES: usize = 13;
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
            let details = self.write(std::mem::take);
            self.has_details.store(false, Relaxed);
            if let Some(values) = details.and_then(|details| details.values) {
                values.recycle();
            }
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

#[derive(Default)]
pub(crate) struct SpanTable {
    pages: [OnceBox<Box<[Bucket]>>; PAGES],
}

#[inline(always)]
fn bucket_of(id: u64, page: &[Bucket]) -> &Bucket {
    let hash = (id ^ id >> 32).wrapping_mul(0x9E37_79B9_7F4A_7C15);
    &page[(hash >> (64 - page.len().ilog2())) as usize]
}

#[cold]
fn make_page(page: &OnceBox<Box<[Bucket]>>, number: usize) -> &[Bucket] {
    let len = 1 << (FIRST_PAGE_BITS + 2 * number);
    page.get_or_init(|| Box::new((0..len).map(|_| Bucket::default()).collect()))
}

impl SpanTable {
    #[inline(always)]
    pub(crate) fn insert(&self, id: u64, site: &'static Site) -> Option<&SpanData> {
        for (number, page) in self.pages.iter().enumerate() {
            let page = match page.get() {
                Some(page) => page,
                None => make_page(page, number),
            };
            let bucket = bucket_of(id, page);
            for (place, span) in bucket.ids.iter().zip(&bucket.spans) {
                // A place whose lock a fork has left taken is not used again.
                if place.load(Relaxed) == 0
                    && !span.is_stuck.load(Relaxed)
                    && place.compare_exchange(0, id, Acquire, Relaxed).is_ok()
                {
                    span.site.set(site);
                    return Some(span);
                }
            }
        }
        None
    }

    #[inline(always)]
    fn find(&self, id: u64) -> Option<(&AtomicU64, &SpanData)> {
        for page in &self.pages {
            let bucket = bucket_of(id, page.get()?);
            for (place, span) in bucket.ids.iter().zip(&bucket.spans) {
                if place.load(Acquire) == id {
                    return Some((place, span));
                }
            }
        }
        None
    }

    #[inline]
    pub(crate) fn get(&self, id: u64) -> Option<&SpanData> {
        Some(self.find(id)?.1)
    }

    /// Lets `last_look` see the span first.
    #[inline]
    pub(crate) fn remove(&self, id: u64, last_look: impl FnOnce(&SpanData)) {
        if let Some((place, span)) = self.find(id) {
            last_look(span);
            span.clear();
            place.store(0, Release);
        }
    }
}
