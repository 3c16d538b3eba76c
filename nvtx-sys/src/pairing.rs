//! Keeps pushes and pops that have no guard paired, whenever the gate opens or closes.
//!
//! Each thread remembers which of its open pushes reached the tool. Skipped pushes need counting only
//! while one that was sent lies below them, since a pop with nothing on record is not sent either.
//! So these calls have a gate of their own. Its lowest byte is 1 unless the main gate is closed, and
//! the rest counts the threads that may have a sent push open. While it is 0 they do nothing.

use crate::control::CONTROL;
use crate::gate::{self, Attached};
use core::cell::Cell;
use core::sync::atomic::Ordering::*;

const ONE_HOLDER: u32 = 1 << 8;
/// It is even, so that when there is no room for another run, pushes join a run that is skipped.
const MAX_RUNS: usize = 16;

/// A thread's open pushes, from the outermost, as the lengths of runs: sent, skipped, sent and so on.
struct Pushes {
    runs: [Cell<u32>; MAX_RUNS],
    len: Cell<usize>,
    is_holder: Cell<bool>,
}

thread_local! {
    static PUSHES: Pushes = const {
        Pushes { runs: [const { Cell::new(0) }; MAX_RUNS], len: Cell::new(0), is_holder: Cell::new(false) }
    };
}

pub(crate) fn follow_gate(is_open: bool) {
    let _ = CONTROL.pairing_gate.fetch_update(SeqCst, SeqCst, |word| Some(word & !0xFF | u32::from(is_open)));
}

#[inline(always)]
fn is_idle() -> bool {
    let is_idle = cfg!(nvtx_disable) || CONTROL.pairing_gate.load(Relaxed) == 0;
    if !is_idle {
        gate::cold();
    }
    is_idle
}

impl Attached {
    /// The tool to send a push to, if any. The push must then be sent.
    #[inline(always)]
    pub fn for_push() -> Option<Self> {
        if is_idle() { None } else { note_push() }
    }

    /// The tool to send a pop to, if its push went there.
    #[inline(always)]
    pub fn for_pop() -> Option<Self> {
        if is_idle() { None } else { note_pop() }
    }
}

#[inline(never)]
fn note_push() -> Option<Attached> {
    let tool = Attached::get();
    PUSHES.with(|pushes| {
        let len = pushes.len.get();
        if len == 0 {
            pushes.set_holder(tool.is_some());
            tool?;
        }
        let begins_run = len == 0 || (len % 2 == 1) != tool.is_some() && len < MAX_RUNS;
        let len = len + usize::from(begins_run);
        pushes.runs[len - 1].set(if begins_run { 1 } else { pushes.runs[len - 1].get().saturating_add(1) });
        pushes.len.set(len);
        tool.filter(|_| len % 2 == 1)
    })
}

#[inline(never)]
fn note_pop() -> Option<Attached> {
    PUSHES.with(|pushes| {
        let len = pushes.len.get();
        let Some(run) = pushes.runs.get(len.wrapping_sub(1)) else {
            // Until events have been off, this pop may be for a push that other code made.
            return Attached::get().filter(|_| !gate::has_paused());
        };
        run.set(run.get() - 1);
        pushes.len.set(len - usize::from(run.get() == 0));
        (len % 2 == 1).then(Attached::present).flatten()
    })
}

impl Pushes {
    /// A thread stays a holder between its ranges, so that those touch no shared word.
    #[inline(always)]
    fn set_holder(&self, is_holder: bool) {
        if self.is_holder.replace(is_holder) != is_holder {
            CONTROL.pairing_gate.fetch_add(if is_holder { ONE_HOLDER } else { ONE_HOLDER.wrapping_neg() }, SeqCst);
        }
    }
}
