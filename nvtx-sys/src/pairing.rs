//! Keeps pushes and pops that have no guard paired, whenever the gate opens or closes.
//!
//! Each thread remembers which of its open pushes reached the tool. Skipped pushes need counting
//! only while one that was sent lies below them, since a pop with nothing on record is not sent
//! either. So these calls have a gate of their own, which closes only once the main gate is closed
//! and no thread has a sent push open. While it is 0 they do nothing.

use crate::control::control_block;
use crate::gate::{self, Attached};
use crate::tool_state;
use core::cell::Cell;
use core::sync::atomic::{AtomicU32, Ordering::*, compiler_fence};

const OPEN: u32 = 1;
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

#[repr(align(128))]
struct Count(AtomicU32);

/// How many records have a sent push open. There are many, so that threads seldom share one.
static HOLDERS: [Count; 32] = [const { Count(AtomicU32::new(0)) }; 32];

pub(crate) fn open() {
    control_block().pairing_gate.store(OPEN, SeqCst);
}

/// Closes this gate, unless the main one is open or a push is.
///
/// It first leaves a token there, and closes only if that is still there after its checks. Whoever
/// opens the main gate or becomes a holder meanwhile has overwritten it.
pub(crate) fn close_if_unused() {
    static TOKENS: AtomicU32 = AtomicU32::new(2);
    let token = TOKENS.fetch_add(1 << 8, Relaxed);
    let gate = &control_block().pairing_gate;
    let token_if_open = |word| (word != 0).then_some(token);
    if gate.fetch_update(SeqCst, SeqCst, token_if_open).is_err()
        || control_block().gate.load(SeqCst) != 0
    {
        return;
    }
    // With no tool nobody can hold a push, and the counts' page stays untouched.
    let has_no_tool = tool_state::known() == Some(false);
    if has_no_tool || HOLDERS.iter().all(|count| count.0.load(SeqCst) == 0) {
        let _ = gate.compare_exchange(token, 0, SeqCst, Relaxed);
    }
}

#[inline(always)]
fn is_idle() -> bool {
    let is_idle = cfg!(nvtx_disable) || control_block().pairing_gate.load(Relaxed) == 0;
    if !is_idle {
        gate::cold();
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
            tool?;
            pushes.domain.set(domain);
            pushes.holders().fetch_add(1, SeqCst);
            if control_block().pairing_gate.load(SeqCst) != OPEN {
                open();
            }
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
        tool.filter(|_| pushes.len.get() % 2 == 1)
    })
}

#[inline(never)]
fn note_pop(domain: usize) -> Option<Attached> {
    with_record(domain, |pushes| {
        let len = pushes.len.get();
        let Some(run) = pushes.runs.get(len.wrapping_sub(1)) else {
            // Until events have been off, this pop may be for a push that other code made.
            return Attached::get().filter(|_| !gate::has_paused());
        };
        match run.get() {
            0 | 1 => pushes.len.set(len - 1),
            count => run.set(count - 1),
        }
        if pushes.len.get() == 0 {
            pushes.holders().fetch_sub(1, SeqCst);
            if control_block().gate.load(SeqCst) == 0 {
                close_if_unused();
            }
        }
        (len % 2 == 1).then(Attached::present).flatten()
    })
}

impl Pushes {
    #[inline(always)]
    fn holders(&self) -> &'static AtomicU32 {
        let page = (core::ptr::from_ref(self).addr() >> 12) as u32;
        &HOLDERS[(page.wrapping_mul(0x9E37_79B9) >> 27) as usize].0
    }
}
