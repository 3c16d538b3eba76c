//! Stored spans: those that are made once and entered again and again, as a model's layers are.
//!
//! A span that was disabled when it was made stays so, and a tool that comes later cannot see it.
//! So after `allow_attach` a span's call site stays on with no tool, until its spans prove to be
//! short-lived.

use nvtx::__private::recorder;
use nvtx::sys::__private::extension::unseen;
use nvtx::sys::__private::wants_events;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, Ordering::Relaxed};
use std::time::{SystemTime, UNIX_EPOCH};

/// A site is short-lived once it has made spans and closed some so many times over. A model that is
/// dropped counts once, however many spans it had.
const TURNOVERS: u32 = 32;
/// The count starts again after a pause this long, so a model that is reloaded hourly stays visible.
const TURNOVER_PAUSE_MS: u64 = 10_000;
/// The most open spans that one site keeps for a tool that may never come.
const MAX_OPEN: u32 = 1 << 16;

static IS_KEEPING: AtomicBool = AtomicBool::new(false);

fn now_ms() -> u64 {
    let since_1970 = SystemTime::now().duration_since(UNIX_EPOCH);
    since_1970.unwrap_or_default().as_millis() as u64
}

/// How the spans of one call site have come and gone.
#[derive(Default)]
pub(crate) struct Turnover {
    is_short_lived: AtomicBool,
    has_opened: AtomicBool,
    open: AtomicU32,
    count: AtomicU32,
    last_ms: AtomicU64,
}

impl Turnover {
    #[inline]
    pub(crate) fn is_short_lived(&self) -> bool {
        self.is_short_lived.load(Relaxed)
    }

    /// Counts a new span. Says whether the site has just proved not to be worth keeping on.
    #[inline]
    pub(crate) fn opened(&self) -> bool {
        if !is_keeping() || self.is_short_lived.load(Relaxed) {
            return false;
        }
        self.has_opened.store(true, Relaxed);
        self.open.fetch_add(1, Relaxed) == MAX_OPEN && !self.is_short_lived.swap(true, Relaxed)
    }

    /// The same for a span that has closed.
    #[inline]
    pub(crate) fn closed(&self) -> bool {
        if !is_keeping() || self.is_short_lived.load(Relaxed) {
            return false;
        }
        let _ = self
            .open
            .fetch_update(Relaxed, Relaxed, |open| open.checked_sub(1));
        if !self.has_opened.swap(false, Relaxed) {
            return false;
        }
        let now = now_ms();
        if now.abs_diff(self.last_ms.swap(now, Relaxed)) > TURNOVER_PAUSE_MS {
            self.count.store(0, Relaxed);
        }
        self.count.fetch_add(1, Relaxed) >= TURNOVERS && !self.is_short_lived.swap(true, Relaxed)
    }
}

pub(crate) fn begin_keeping() {
    unseen::forget_if_brief();
    IS_KEEPING.store(true, Relaxed);
}

#[inline]
pub(crate) fn is_keeping() -> bool {
    IS_KEEPING.load(Relaxed)
}

/// A layer or subscriber of ours is in service.
pub(crate) fn note_if_unseen() {
    if !wants_events() && !is_keeping() {
        unseen::note();
    }
}

/// Tells a recording that is beginning if it may lack stored spans.
pub(crate) fn warn_recorder() {
    if unseen::may_be_missing() {
        recorder::spans_were_unseen();
    }
}
