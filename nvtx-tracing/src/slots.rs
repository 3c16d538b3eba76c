//! The state of open spans, in slots that are used again and never freed.
//!
//! A key names a slot and one use of it, so a stale one finds nothing. Each thread keeps some free
//! slots, so that a span takes no lock and allocates nothing.
#![allow(unsafe_code)]

use crate::callsite::Site;
use crate::snapshot::Snapshot;
use crate::stream::Tie;
use nvtx::RangeGuard;
use once_cell::race::OnceBox;
use std::cell::{Cell, RefCell};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU32, AtomicU64, AtomicUsize, Ordering::*};
use std::sync::{Mutex, MutexGuard, PoisonError};

/// Page `n` has the slots from `2ⁿ` on. Slot 0 does not exist.
static PAGES: [OnceBox<Box<[Slot]>>; 32] = [const { OnceBox::new() }; 32];
static NEXT: AtomicU32 = AtomicU32::new(FIRST);
const FIRST: u32 = 64;
/// Free slots that any thread may take. Nobody waits for it, so a fork cannot leave it in the way.
static SPARE: Mutex<Vec<&'static Slot>> = Mutex::new(Vec::new());
/// How many a thread takes from there or gives back at a time.
const BATCH: usize = 32;

thread_local! {
    static LAST_FREED: Cell<Option<&'static Slot>> = const { Cell::new(None) };
    static FREE: Free = const { Free(RefCell::new(Vec::new())) };
}

struct Free(RefCell<Vec<&'static Slot>>);

impl Drop for Free {
    fn drop(&mut self) {
        let _ = SPARE.try_lock().map(|mut spare| spare.extend(self.0.get_mut().drain(..).chain(LAST_FREED.take())));
    }
}

#[derive(Default)]
#[repr(align(64))]
pub(crate) struct Slot {
    /// Its index, and above that how often it has been freed.
    key: AtomicU64,
    site: AtomicPtr<Site>,
    /// For our subscriber: the span's handles and children, and its parent's key or 0.
    pub(crate) references: AtomicUsize,
    pub(crate) parent: AtomicU64,
    /// The id of its life in our recorder, or 0.
    pub(crate) life: AtomicU64,
    /// The thread that it last ran on, or was made on.
    pub(crate) thread: AtomicUsize,
    /// Until its first entry, its parent's thread or 1. Then 0.
    pub(crate) cause: AtomicUsize,
    has_rest: AtomicBool,
    rest: Mutex<Rest>,
}

/// What only some spans have.
#[derive(Default)]
pub(crate) struct Rest {
    pub(crate) snapshot: Option<Snapshot>,
    pub(crate) lifetime: RangeGuard,
    #[cfg_attr(not(feature = "cudarc"), allow(dead_code))]
    pub(crate) tie: Tie,
    /// For the option `ids`.
    pub(crate) serial: u64,
}

fn place_of(index: u32) -> Option<(usize, usize)> {
    index.checked_ilog2().map(|page| (page as usize, (index - (1 << page)) as usize))
}

impl Slot {
    /// A free slot, of which only the site is set.
    #[inline(always)]
    pub(crate) fn take(site: &'static Site) -> &'static Self {
        let slot = LAST_FREED.take().unwrap_or_else(Self::take_slowly);
        slot.site.store(std::ptr::from_ref(site).cast_mut(), Release);
        slot
    }

    #[inline(never)]
    fn take_slowly() -> &'static Self {
        let kept = FREE.try_with(|free| {
            let mut free = free.0.try_borrow_mut().ok()?;
            if free.is_empty()
                && let Ok(mut spare) = SPARE.try_lock()
            {
                let others = spare.len().saturating_sub(BATCH);
                free.extend(spare.drain(others..));
            }
            free.pop()
        });
        kept.ok().flatten().unwrap_or_else(|| {
            let index = NEXT.fetch_add(1, Relaxed);
            let (page, offset) = place_of(index).unwrap_or_default();
            let slot = &PAGES[page].get_or_init(|| Box::new((0..1 << page).map(|_| Self::default()).collect()))[offset];
            slot.key.store(index.into(), Relaxed);
            slot
        })
    }

    #[inline(always)]
    pub(crate) fn find(key: u64) -> Option<&'static Self> {
        let (page, offset) = place_of(key as u32)?;
        PAGES[page].get()?.get(offset).filter(|slot| slot.key() == key)
    }

    /// It is never 0.
    #[inline(always)]
    pub(crate) fn key(&self) -> u64 {
        self.key.load(Relaxed)
    }

    /// Only a forged key could find a slot that has never had one.
    #[inline(always)]
    pub(crate) fn site(&self) -> Option<&'static Site> {
        // SAFETY: it is null, or `take` made it of a `&'static Site`.
        unsafe { self.site.load(Acquire).as_ref() }
    }

    #[inline(always)]
    pub(crate) fn has_rest(&self) -> bool {
        self.has_rest.load(Relaxed)
    }

    /// No code of the user's may run while this is held.
    #[inline(always)]
    pub(crate) fn rest(&self) -> MutexGuard<'_, Rest> {
        self.has_rest.store(true, Relaxed);
        self.rest.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Empties it, and gives what it had.
    #[inline(always)]
    pub(crate) fn take_rest(&self) -> Rest {
        let rest = std::mem::take(&mut *self.rest());
        self.has_rest.store(false, Relaxed);
        rest
    }

    #[inline(always)]
    pub(crate) fn free(&'static self) {
        self.key.store(self.key().wrapping_add(1 << 32), Relaxed);
        if let Some(earlier) = LAST_FREED.replace(Some(self)) {
            earlier.free_slowly();
        }
    }

    #[inline(never)]
    fn free_slowly(&'static self) {
        let _ = FREE.try_with(|free| {
            let Ok(mut free) = free.0.try_borrow_mut() else { return };
            free.push(self);
            if free.len() >= 2 * BATCH
                && let Ok(mut spare) = SPARE.try_lock()
            {
                spare.extend(free.drain(BATCH..));
            }
        });
    }
}
