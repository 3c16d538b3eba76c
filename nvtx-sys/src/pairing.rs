//! Keeps pushes and pops that have no guard paired, whenever the gate opens or closes.
//!
//! Each thread remembers which of its open pushes reached the tool. Skipped pushes need counting
//! only while one that was sent lies below them, since a pop with nothing on record is not sent
//! either. So these calls have a gate of their own, which closes only once the main gate is closed
//! and no thread has a sent push open. While it is 0 they do nothing.

use crate::attached::{Attached, cold};
use crate::gate::protocol::{CLOSED, OPEN, OpenPushes, input};
use crate::gate::{OPEN_PUSHES, gate};
use core::cell::Cell;
use core::sync::atomic::{Ordering::*, compiler_fence};

/// It is even, so that when there is no room for another run, pushes join a run that is skipped.
const MAX_RUNS: usize = 16;
/// With pushes open in more domains than this at once, the last ones share a record.
const MAX_DOMAINS: usize = 4;

/// A thread's open pushes in one domain, from the outermost, as the lengths of runs: sent, skipped,
/// sent and so on.
struct Pushes {
    domain: Cell<usize>,
    len: Cell<usize>,
    runs: [Cell<u32>; MAX_RUNS],
}

impl Pushes {
    const fn none() -> Self {
        Self {
            domain: Cell::new(0),
            len: Cell::new(0),
            runs: [const { Cell::new(0) }; MAX_RUNS],
        }
    }
}

thread_local! {
    static PUSHES: [Pushes; MAX_DOMAINS] = const { [const { Pushes::none() }; MAX_DOMAINS] };
}

#[inline(always)]
fn is_idle() -> bool {
    let is_idle = cfg!(nvtx_disable) || gate().pairing.load(Relaxed) == 0;
    if !is_idle {
        cold();
    }
    is_idle
}

impl Attached {
    /// The tool to send a push to, if any. The push must then be sent. `domain` is its handle's
    /// address.
    #[inline(always)]
    pub fn for_push(domain: usize) -> Option<Self> {
        if is_idle() { None } else { note_push(domain) }
    }

    /// The tool to send a pop to, if its push went there.
    #[inline(always)]
    pub fn for_pop(domain: usize) -> Option<Self> {
        if is_idle() { None } else { note_pop(domain) }
    }
}

/// Passes on this thread's record for the domain, which may be an empty one.
#[inline(always)]
fn with_record<R>(domain: usize, then: impl FnOnce(&Pushes) -> R) -> R {
    // With all the work inside it, `with` is not inlined and costs as much again.
    // SAFETY: the thread-local has no destructor, so it lasts as long as this thread runs.
    #[allow(unsafe_code)]
    let records = unsafe { &*PUSHES.with(core::ptr::from_ref) };
    let own = records.iter().find(|pushes| pushes.domain.get() == domain);
    let unused = || records.iter().find(|pushes| pushes.len.get() == 0);
    then(own.or_else(unused).unwrap_or(&records[MAX_DOMAINS - 1]))
}

#[inline(never)]
fn note_push(domain: usize) -> Option<Attached> {
    let tool = Attached::get();
    with_record(domain, |pushes| {
        let len = pushes.len.get();
        if len == 0 {
            if tool.is_none() {
                // The command opens this gate from outside, and nothing else may come to close it.
                if gate().main.load(Relaxed) == CLOSED && gate().pairing.load(Relaxed) == OPEN {
                    gate().close_pairing_if_unused(&OPEN_PUSHES);
                }
                return None;
            }
            pushes.domain.set(domain);
            gate().add_open_push(pushes.count());
        }
        if len == 0 || (len % 2 == 1) != tool.is_some() && len < MAX_RUNS {
            // A signal handler that pushes and pops before the length is stored leaves the run at
            // 0.
            pushes.runs[len].set(1);
            compiler_fence(SeqCst);
            pushes.len.set(len + 1);
            compiler_fence(SeqCst);
            pushes.runs[len].set(1);
        } else {
            pushes.runs[len - 1].set(pushes.runs[len - 1].get().saturating_add(1));
        }
        if pushes.len.get() % 2 == 1 {
            tool
        } else {
            None
        }
    })
}

#[inline(never)]
fn note_pop(domain: usize) -> Option<Attached> {
    with_record(domain, |pushes| {
        let len = pushes.len.get();
        let Some(run) = pushes.runs.get(len.wrapping_sub(1)) else {
            // Until events have been off, this pop may be for a push that other code made.
            let tool = Attached::get();
            return if gate().has(input::HAS_PAUSED) {
                None
            } else {
                tool
            };
        };
        match run.get() {
            0 | 1 => pushes.len.set(len - 1),
            count => run.set(count - 1),
        }
        if pushes.len.get() == 0 {
            gate().remove_open_push(pushes.count(), &OPEN_PUSHES);
        }
        if len % 2 == 1 {
            Attached::present()
        } else {
            None
        }
    })
}

impl Pushes {
    #[inline(always)]
    fn count(&self) -> &'static OpenPushes {
        let page = (core::ptr::from_ref(self).addr() >> 12) as u32;
        &OPEN_PUSHES[(page.wrapping_mul(0x9E37_79B9) >> 27) as usize]
    }
}
