//! Finds the times at which a thread waited for the GPU. CUDA usually spins meanwhile, so the
//! thread's CPU time does not show them.
//!
//! One sign is the timing: the thread makes no event until just after the GPU has finished what it
//! launched. The other is a sampled stack inside one of CUDA's waiting calls.

use crate::profile::GpuWait;
use foldhash::HashMap;

/// So many of a thread's unfinished launches are kept, and so many searched for one that closes.
const MAX_KEPT: usize = 1 << 16;
const MAX_SEARCHED: usize = 4096;
/// A thread goes on within so many nanoseconds of the work that it has waited for, or within a tenth
/// of the wait. A shorter wait cannot be told from chance.
const PROMPTLY: u64 = 500_000;
const SHORTEST: u64 = 1_000_000;

/// A device range, as its thread sees it.
#[derive(Clone, Copy)]
pub(super) struct Launched {
    /// The id of its launch range's name, when that opened, and when its start was recorded.
    pub(super) name: u32,
    pub(super) opened: u64,
    pub(super) launched: u64,
    /// On the GPU.
    pub(super) start: u64,
    pub(super) end: u64,
    pub(super) is_recursive: bool,
}

/// The device ranges of one thread that the GPU has not finished, each with whether it has closed.
#[derive(Default)]
pub(super) struct Launches(Vec<(Launched, bool)>);

/// How long something waited for the GPU, if it was silent from one time to another and the GPU
/// had done its work at `done`.
pub(super) fn prompt_wait(from: u64, to: u64, done: u64) -> Option<u64> {
    let wait = done.min(to).saturating_sub(from);
    (wait >= SHORTEST && to.abs_diff(done) <= PROMPTLY.max(wait / 10)).then_some(wait)
}

impl Launches {
    pub(super) fn add(&mut self, range: Launched) {
        if self.0.len() == MAX_KEPT {
            self.0.drain(..MAX_KEPT / 2);
        }
        self.0.push((range, false));
    }

    /// The launch range with this name that opened at this time has closed.
    pub(super) fn close(&mut self, name: u32, opened: u64) {
        let mut newest = self.0.iter_mut().rev().take(MAX_SEARCHED);
        if let Some((_, has_closed)) =
            newest.find(|(range, _)| (range.name, range.opened) == (name, opened))
        {
            *has_closed = true;
        }
    }

    /// Forgets the oldest, as far as the GPU has finished them by this time.
    pub(super) fn forget_until(&mut self, time: u64) {
        // Going through a long queue at each reading would take quadratic time.
        if self
            .0
            .get(self.0.len() / 2)
            .is_some_and(|(range, _)| range.end <= time)
        {
            self.0.retain(|(range, _)| range.end > time);
        }
    }

    /// When the GPU passes the last event that the thread has recorded since a time.
    pub(super) fn done(&self, since: u64) -> Option<u64> {
        let newest = self
            .0
            .iter()
            .rev()
            .take_while(|(range, _)| range.launched >= since);
        let last_event = |&(range, has_closed): &(Launched, bool)| {
            if has_closed { range.end } else { range.start }
        };
        newest.take(MAX_SEARCHED).map(last_event).max()
    }

    /// By the timing alone, how long the thread waited between two readings.
    pub(super) fn wait_between(&self, from: u64, to: u64) -> Option<u64> {
        if to.saturating_sub(from) < SHORTEST {
            return None;
        }
        prompt_wait(from, to, self.done(0)?)
    }

    /// What the GPU did between two times, of all that the thread has launched since a third.
    pub(super) fn work_between(&self, from: u64, to: u64, since: u64) -> GpuWait {
        let first = self.0.partition_point(|(range, _)| range.launched < since);
        // For each name: its time, and the first launch.
        let mut names = HashMap::<u32, (u64, usize)>::default();
        for (order, (range, _)) in self.0[first..].iter().enumerate() {
            if range.end > from && range.start <= to.saturating_add(PROMPTLY) && !range.is_recursive
            {
                let (nanos, _) = names.entry(range.name).or_insert((0, order));
                *nanos =
                    nanos.saturating_add(range.end.min(to).saturating_sub(range.start.max(from)));
            }
        }
        let wait = to.saturating_sub(from);
        let longest = names
            .iter()
            .max_by_key(|&(_, &(nanos, order))| (nanos, !order));
        let Some((&outer, &(nanos, _))) = longest else {
            return GpuWait::Unknown;
        };
        if nanos < wait / 2 {
            let covered = names
                .values()
                .fold(0, |sum: u64, name| sum.saturating_add(name.0));
            return if covered < wait / 2 {
                GpuWait::Behind(outer)
            } else {
                GpuWait::Among(outer)
            };
        }
        let large = names.iter().filter(|&(_, &(part, _))| part > nanos / 2);
        let inner = large.min_by_key(|&(_, &(nanos, order))| (nanos, !order));
        GpuWait::For {
            outer,
            inner: inner.map_or(outer, |(&inner, _)| inner),
        }
    }
}
