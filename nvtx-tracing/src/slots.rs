//! The state of open spans, in slots that are used again and never freed.
//!
//! A key names a slot and one use of it, so a stale one finds nothing. Each thread keeps some free
//! slots, so that making a span waits for no other thread and allocates nothing.
#![allow(unsafe_code)]

use crate::callsite::Site;
use crate::fields::Values;
use crate::lock::Lock;
use crate::stream::Tie;
use nvtx::RangeGuard;
use once_cell::race::OnceBox;
use std::cell::{Cell, RefCell};
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU32, AtomicU64, AtomicUsize, Ordering::*};
use tracing_core::Metadata;

/// Most programs need no more than these. Slot 0 is not used.
static FIRST: [Slot; 256] = [const { Slot::new() }; 256];
/// Page `n` has the further slots from `2ⁿ` on.
static PAGES: [OnceBox<Box<[Slot]>>; 32] = [const { OnceBox::new() }; 32];
static NEXT: AtomicU32 = AtomicU32::new(1);
/// Free slots that any thread may take. Nobody waits for it, so a fork cannot leave it in the way.
static SPARE: Mutex<Vec<&'static Slot>> = Mutex::new(Vec::new());
/// How many a thread takes from there or gives back at a time.
const BATCH: usize = 32;

thread_local! {
    static AT_HAND: Cell<AtHand> = const { Cell::new(AtHand::Unusable) };
    static FREE: Free = const { Free(RefCell::new(Vec::new())) };
}

/// The slot that a thread freed last, kept where no destructor has to be checked for.
#[derive(Clone, Copy)]
enum AtHand {
    /// The destructor of `FREE` is not due to run, so a slot here would be lost with the thread.
    Unusable,
    Nothing,
    Slot(&'static Slot),
}

#[inline(always)]
fn slot_at_hand() -> Option<&'static Slot> {
    match AT_HAND.try_with(Cell::get) {
        Ok(AtHand::Slot(slot)) => Some(slot),
        _ => None,
    }
}

#[inline(always)]
fn set_at_hand(state: AtHand) {
    AT_HAND.with(|at_hand| at_hand.set(state));
}

struct Free(RefCell<Vec<&'static Slot>>);

impl Drop for Free {
    fn drop(&mut self) {
        let last = slot_at_hand();
        set_at_hand(AtHand::Unusable);
        give_up(self.0.get_mut().drain(..).chain(last));
    }
}

/// If the lock stays taken, a fork has left it so, and the slots are lost.
fn give_up(slots: impl Iterator<Item = &'static Slot>) {
    for _ in 0..100 {
        if let Ok(mut spare) = SPARE.try_lock() {
            return spare.extend(slots);
        }
        std::thread::yield_now();
    }
}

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
    /// For the option `ids`.
    pub(crate) serial: AtomicU64,
    /// Whether `rest` is this span's and not an earlier one's.
    has_rest: AtomicBool,
    /// Whether it may have a lifetime range or a stream.
    pub(crate) has_guards: AtomicBool,
    rest: Lock<Option<Box<Rest>>>,
}

/// What only some spans have. It stays with the slot, for the sake of its buffers.
#[derive(Default)]
pub(crate) struct Rest {
    pub(crate) values: Values,
    /// Whether a range of the span has begun, which later values can no longer join.
    pub(crate) has_begun: bool,
    pub(crate) lifetime: RangeGuard,
    pub(crate) tie: Tie,
}

fn place_of(index: u32) -> (usize, usize) {
    let page = index.max(1).ilog2();
    (page as usize, index.saturating_sub(1 << page) as usize)
}

impl Slot {
    const fn new() -> Self {
        Self {
            key: AtomicU64::new(0),
            site: AtomicPtr::new(std::ptr::null_mut()),
            references: AtomicUsize::new(0),
            parent: AtomicU64::new(0),
            life: AtomicU64::new(0),
            thread: AtomicUsize::new(0),
            cause: AtomicUsize::new(0),
            serial: AtomicU64::new(0),
            has_rest: AtomicBool::new(false),
            has_guards: AtomicBool::new(false),
            rest: Lock::new(None),
        }
    }

    /// A free slot, of which only the site is set. Its last span was often from the same site.
    #[inline(always)]
    pub(crate) fn take(metadata: &'static Metadata<'static>) -> (&'static Self, &'static Site) {
        let slot = match slot_at_hand() {
            Some(slot) => {
                set_at_hand(AtHand::Nothing);
                slot
            }
            None => Self::take_slowly(),
        };
        let site = slot
            .site()
            .filter(|site| std::ptr::eq(site.metadata, metadata));
        (slot, site.unwrap_or_else(|| slot.set_site(metadata)))
    }

    /// The same with no call, if this thread's last span was from the same site and that
    /// `is_suitable`.
    #[inline(always)]
    pub(crate) fn take_if_same(
        metadata: &'static Metadata<'static>,
        is_suitable: impl Fn(&Site) -> bool,
    ) -> Option<&'static Self> {
        let slot = slot_at_hand()?;
        let site = slot.site()?;
        if !std::ptr::eq(site.metadata, metadata) || !is_suitable(site) {
            return None;
        }
        set_at_hand(AtHand::Nothing);
        Some(slot)
    }

    #[inline(never)]
    fn set_site(&self, metadata: &'static Metadata<'static>) -> &'static Site {
        let site = Site::of(metadata);
        self.site
            .store(std::ptr::from_ref(site).cast_mut(), Release);
        site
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
            let (page, offset) = place_of(index);
            let new_page = || Box::new((0..1_usize << page).map(|_| Self::new()).collect());
            let slot = FIRST
                .get(index as usize)
                .unwrap_or_else(|| &PAGES[page].get_or_init(new_page)[offset]);
            slot.key.store(index.into(), Relaxed);
            slot
        })
    }

    #[inline(always)]
    pub(crate) fn find(key: u64) -> Option<&'static Self> {
        #[cold]
        #[inline(never)]
        fn further(index: u32) -> Option<&'static Slot> {
            let (page, offset) = place_of(index);
            PAGES[page].get()?.get(offset)
        }
        FIRST
            .get(key as u32 as usize)
            .or_else(|| further(key as u32))
            .filter(|slot| slot.key() == key)
    }

    /// The same with no call, for most keys.
    #[inline(always)]
    pub(crate) fn find_among_first(key: u64) -> Option<&'static Self> {
        Some(&FIRST[key as usize % FIRST.len()]).filter(|slot| slot.key() == key)
    }

    /// It is 0 only for a slot that has never been used.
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

    /// Once others can know of the span, `work` must run no code of the user's.
    #[inline(always)]
    pub(crate) fn with_rest<R>(&self, work: impl FnOnce(&mut Rest) -> R) -> R {
        self.rest.with(
            #[inline(always)]
            |rest| {
                let rest = rest.get_or_insert_default();
                if !self.has_rest() {
                    rest.values.clear();
                    rest.has_begun = false;
                    self.has_rest.store(true, Relaxed);
                }
                work(rest)
            },
        )
    }

    #[inline(always)]
    pub(crate) fn free(&'static self) {
        self.has_rest.store(false, Relaxed);
        self.key.store(self.key().wrapping_add(1 << 32), Relaxed);
        match AT_HAND.get() {
            AtHand::Nothing => set_at_hand(AtHand::Slot(self)),
            _ => self.free_slowly(),
        }
    }

    #[inline(never)]
    fn free_slowly(&'static self) {
        let kept = FREE.try_with(|free| {
            let Ok(mut free) = free.0.try_borrow_mut() else {
                return;
            };
            if matches!(AT_HAND.get(), AtHand::Unusable) {
                set_at_hand(AtHand::Nothing);
            }
            free.push(self);
            if free.len() >= 2 * BATCH
                && let Ok(mut spare) = SPARE.try_lock()
            {
                spare.extend(free.drain(BATCH..));
            }
        });
        kept.unwrap_or_else(|_| give_up([self].into_iter()));
    }
}
