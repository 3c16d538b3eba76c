//! What the launching threads and the collector share. The lock is never held across a call to
//! the driver or the tool, except to give our recorder a count.

use super::driver::{Context, Driver, GpuEvent, Owner};
use super::pace::now;
use super::rows::{Rows, StreamKey};
use super::timeline::Awaited;
use crate::owned::OwnedEvent;
use crate::status::CUDA_ERROR;
use core::fmt;
use core::sync::atomic::{AtomicBool, Ordering::*};
use nvtx_sys::__private::Attached;
use once_cell::race::OnceBox;
use std::collections::HashMap;
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

static SHARED: OnceBox<Shared> = OnceBox::new();
/// Set by the exit handler, after which we make no driver call.
pub(super) static EXITING: AtomicBool = AtomicBool::new(false);

pub(super) struct Shared {
    pub(super) tool: Attached,
    pub(super) driver: &'static Driver,
    state: Mutex<State>,
    pub(super) work: Condvar,
    pub(super) progress: Condvar,
}

#[derive(Default)]
pub(super) struct State {
    pub(super) contexts: HashMap<Context, Pool>,
    pub(super) rows: Rows,
    /// Points that the collector has not taken yet.
    pub(super) inbox: Vec<Point>,
    /// Numbers points and flushes in the order they came.
    pub(super) sequence: u64,
    /// The collector is done with all that is numbered below this.
    pub(super) settled: u64,
    /// For each flush in progress, by its number, when it wants ranges placed however doubtful they
    /// are.
    flushes: HashMap<u64, f64>,
    /// Whether the collector is to take a turn at once.
    pub(super) is_called: bool,
    /// How many ranges have closed, and have been neither submitted nor lost.
    closed: u64,
    /// Whether the driver cost us a range since the last flush.
    pub(super) lost: bool,
    pub(super) collector: CollectorIs,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum CollectorIs {
    #[default]
    Absent,
    Polling,
    Asleep,
}

/// What we hold in one context.
#[derive(Default)]
pub(super) struct Pool {
    pub(super) events: Vec<GpuEvent>,
    /// Ranges that are open or waiting for the GPU.
    pub(super) pending: usize,
    pub(super) owner: Option<Owner>,
}

impl Pool {
    /// Whether the program has let go of the context, whose memory our share now keeps.
    pub(super) fn is_last_owner(&self) -> bool {
        self.owner
            .as_ref()
            .is_some_and(|owner| Owner::strong_count(owner) == 1)
    }
}

/// Points of one thread on one stream, which the GPU passes in order.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Lane {
    pub(super) stream: StreamKey,
    pub(super) thread: u64,
}

/// One end of a range.
pub(super) struct Point {
    pub(super) sequence: u64,
    pub(super) lane: Lane,
    pub(super) awaited: Awaited,
    pub(super) role: Role,
}

pub(super) enum Role {
    Start,
    /// Ends the range whose start has this number.
    End(u64, OwnedEvent),
    /// The same, but the event was not recorded and must not be queried.
    Abandon(u64),
}

impl Shared {
    /// `None` without a driver, at exit, and in a forked child, where neither CUDA nor our lock is
    /// usable.
    pub(super) fn get(tool: Attached) -> Option<&'static Self> {
        let make = || {
            let (state, work, progress) = Default::default();
            Driver::get()
                .map(|driver| {
                    Box::new(Self {
                        tool,
                        driver,
                        state,
                        work,
                        progress,
                    })
                })
                .ok_or(())
        };
        SHARED
            .get_or_try_init(make)
            .ok()
            .filter(|shared| shared.is_usable())
    }

    pub(super) fn existing() -> Option<&'static Self> {
        SHARED.get().filter(|shared| shared.is_usable())
    }

    pub(super) fn is_usable(&self) -> bool {
        Attached::present() == Some(self.tool) && !EXITING.load(SeqCst)
    }

    pub(super) fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Whether the lock can be had. At an exit on Windows its holder may be gone.
    pub(super) fn is_free(&self) -> bool {
        self.state.try_lock().is_ok()
    }

    /// Queues a point for the collector and returns its number.
    pub(super) fn post(&self, lane: Lane, awaited: Awaited, role: Role) -> u64 {
        let mut state = self.lock();
        let sequence = state.next();
        if matches!(role, Role::End(..)) {
            state.change_closed(1);
        }
        state.inbox.push(Point {
            sequence,
            lane,
            awaited,
            role,
        });
        self.wake(&mut state);
        sequence
    }

    fn wake(&self, state: &mut State) {
        if state.collector == CollectorIs::Asleep {
            self.call(state);
        }
    }

    /// Makes the collector take a turn, even if it was about to sleep.
    fn call(&self, state: &mut State) {
        (state.collector, state.is_called) = (CollectorIs::Polling, true);
        self.work.notify_one();
    }

    /// Undoes the reservation for a range that could not begin.
    pub(super) fn cancel(&self, context: Context, events: impl IntoIterator<Item = GpuEvent>) {
        let mut state = self.lock();
        state.give_back(context, events, 1);
        // Only the collector lets go of a context.
        self.call(&mut state);
    }
}

impl State {
    fn next(&mut self) -> u64 {
        self.sequence += 1;
        self.sequence - 1
    }

    /// Our recorder does not end a recording while any are left. Says whether one is waiting for
    /// them.
    pub(super) fn change_closed(&mut self, change: i64) -> bool {
        self.closed = self.closed.saturating_add_signed(change);
        crate::recorder::set_pending(self.closed)
    }

    pub(super) fn flush_deadline(&self) -> Option<f64> {
        self.flushes.values().copied().reduce(f64::min)
    }

    pub(super) fn pending(&self) -> usize {
        self.contexts.values().map(|pool| pool.pending).sum()
    }

    /// Takes events back, and counts `ranges` as no longer pending.
    pub(super) fn give_back(
        &mut self,
        context: Context,
        events: impl IntoIterator<Item = GpuEvent>,
        ranges: usize,
    ) {
        let pool = self.contexts.entry(context).or_default();
        pool.events.extend(events);
        pool.pending -= ranges;
    }
}

/// Waits, for at most `timeout`, until every device range that has closed has reached the tool.
///
/// Call it before the program ends. No CUDA call is made at exit, so a range that the collector has
/// not yet seen finish is lost then, and our recorder's summary counts it.
/// With no tool it returns at once. Once it has returned `Ok`, this crate holds no event, stream or
/// share of a context, except for the ranges that are still open or have been opened since.
///
/// On a busy GPU it may wait a quarter of a second longer than the work takes, to tie the clocks.
///
/// # Errors
/// If the time runs out, or a driver failure has cost a pending range since the last flush.
pub fn flush(timeout: Duration) -> Result<(), FlushError> {
    let Some(shared) = Shared::existing() else {
        return Ok(());
    };
    let mut state = shared.lock();
    if state.collector == CollectorIs::Absent {
        return Ok(());
    }
    let ticket = state.next();
    state
        .flushes
        .insert(ticket, now() + timeout.as_nanos() as f64 / 2.0);
    shared.call(&mut state);
    let (mut state, wait) = shared
        .progress
        .wait_timeout_while(state, timeout, |state| state.settled <= ticket)
        .unwrap_or_else(PoisonError::into_inner);
    state.flushes.remove(&ticket);
    if core::mem::take(&mut state.lost) {
        Err(FlushError::Driver(
            CUDA_ERROR.get().cloned().unwrap_or_default(),
        ))
    } else if wait.timed_out() {
        Err(FlushError::TimedOut)
    } else {
        Ok(())
    }
}

/// Why [`flush`] could not deliver everything.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum FlushError {
    /// The GPU has not finished. The ranges stay pending.
    TimedOut,
    /// Ranges were lost to a driver failure. This is the first that the process saw.
    Driver(String),
}

impl fmt::Display for FlushError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::TimedOut => "device ranges: the GPU did not finish in time",
            Self::Driver(message) => message,
        })
    }
}

impl std::error::Error for FlushError {}
