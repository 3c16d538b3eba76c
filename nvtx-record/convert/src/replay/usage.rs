//! Joins a thread's own readings of its CPU time with what the command saw of it from outside.
//!
//! The readings say exactly when the thread was not running. The kernel's sum of its waits for a CPU
//! is known only at the command's polls. A wait is added to that sum when it ends, and the thread was
//! running at each reading, so a wait lies wholly before a reading or wholly after it.

use super::gpu_waits::Launches;
use crate::profile::{GpuWait, Part, Profile, Range, State};
use crate::samples::{Activity, SampledThread, Sighting};
use crate::spent::Usage;
use nvtx_record_format::v3::CPU_PERIOD;
use std::collections::VecDeque;

/// So many readings are kept, for the start/end ranges that they fall in.
const HISTORY: usize = 2048;
/// A thread that is first seen within so many nanoseconds of a reading was there to be sampled.
const SAMPLED_WITHIN: u64 = 50_000_000;
/// A CPU time that gains so much more than the time itself moves in coarse steps, as under gVisor.
const COARSE: u64 = 1_000_000;

#[derive(Default)]
pub(super) struct Readings {
    pub(super) sampled: Option<SampledThread>,
    pub(super) is_async_worker: bool,
    pub(super) launches: Launches,
    is_coarse: bool,
    /// Whether the last reading is the command's, which may be some milliseconds out.
    is_estimate: bool,
    /// The time of the last reading, and the thread's CPU time and usage then.
    last: Option<(u64, u64, Usage)>,
    history: VecDeque<Stretch>,
}

/// The time between two readings.
#[derive(Clone, Copy)]
pub(super) struct Stretch {
    from: u64,
    to: u64,
    off_cpu: u64,
    /// `None` if it is not known.
    runnable: Option<u64>,
    /// The part of `off_cpu` in which it waited for the GPU. That is so even if it spun.
    gpu: Option<(u64, GpuWait)>,
    /// The innermost range at its end, with its start.
    range: Option<(Range, u64)>,
}

impl Readings {
    pub(super) fn has_begun(&self) -> bool {
        self.last.is_some()
    }

    /// The usage at an event, unless its reading is missing.
    #[inline(always)]
    pub(super) fn usage_at(&self, time: u64) -> Option<Usage> {
        let (read_at, _, usage) = self.last?;
        (time.abs_diff(read_at) <= 2 * CPU_PERIOD && !self.is_coarse).then_some(usage)
    }

    /// The next reading is the command's.
    pub(super) fn expect_estimate(&mut self) {
        self.is_estimate = true;
    }

    /// The usage when the recording ended, for a range that was open for `age` then.
    pub(super) fn usage_at_end(&self, end: u64, age: u64) -> Option<Usage> {
        /// The kernel adds to the CPU time of a running thread at least this often.
        const TICK: u64 = 4_000_000;
        let (read_at, _, usage) = self.last?;
        let error = end
            .abs_diff(read_at)
            .saturating_add(if self.is_estimate { TICK } else { 0 });
        (error <= age / 10 && !self.is_coarse).then_some(usage)
    }

    pub(super) fn last_time(&self) -> Option<u64> {
        Some(self.last?.0)
    }

    /// Gives the time since the last reading, which was spent in `range`.
    pub(super) fn add(
        &mut self,
        time: u64,
        cpu_time: u64,
        range: Option<(Range, u64)>,
    ) -> Option<Stretch> {
        let Some((from, last_cpu_time, before)) = self.last else {
            let (runnable, doubt) = self.runnable_at(time, u64::MAX).unzip();
            let usage = Usage {
                off_cpu: 0,
                runnable: runnable.unwrap_or(0),
                doubt,
            };
            self.last = Some((time, cpu_time, usage));
            return None;
        };
        let (length, running) = (
            time.saturating_sub(from),
            cpu_time.saturating_sub(last_cpu_time),
        );
        // A thread cannot get from one reading to the next without running.
        self.is_coarse |= !self.is_estimate
            && (running == 0 || running > length.saturating_add(COARSE + length / 100));
        let off_cpu = length.saturating_sub(running);
        let (runnable, doubt) = self.runnable_at(time, off_cpu).unzip();
        let gpu = self.gpu_wait(from, time);
        self.launches.forget_until(time);
        let off_cpu = off_cpu.max(gpu.map_or(0, |(nanos, _)| nanos));
        let usage = Usage {
            off_cpu: before.off_cpu.saturating_add(off_cpu),
            runnable: runnable.unwrap_or(0),
            doubt,
        };
        self.last = Some((time, cpu_time, usage));
        let is_known = before
            .doubt
            .zip(doubt)
            .is_some_and(|(a, b)| u64::from(a.min(b)) <= off_cpu / 2 + CPU_PERIOD);
        let runnable =
            is_known.then(|| usage.runnable.saturating_sub(before.runnable).min(off_cpu));
        let stretch = Stretch {
            from,
            to: time,
            off_cpu,
            runnable,
            gpu,
            range,
        };
        if self.history.len() == HISTORY {
            self.history.pop_front();
        }
        self.history.push_back(stretch);
        (!self.is_coarse).then_some(stretch)
    }

    /// The thread's sightings between two readings, each with its state.
    fn sightings(&self, from: u64, to: u64) -> impl Iterator<Item = (State, &Sighting)> {
        let thread = self.sampled.iter().map(SampledThread::get);
        let lists = thread.flat_map(|thread| {
            [
                (State::Blocked, &thread.blocks),
                (State::Running, &thread.runs),
            ]
        });
        lists.flat_map(move |(state, sightings)| {
            let first = sightings.partition_point(|sighting| sighting.last <= from);
            let inside = sightings[first..]
                .iter()
                .take_while(move |sighting| sighting.first <= to);
            inside.map(move |sighting| (state, sighting))
        })
    }

    /// How long the thread waited for the GPU between two readings, and for what.
    fn gpu_wait(&self, from: u64, to: u64) -> Option<(u64, GpuWait)> {
        // The time that its stacks have inside CUDA's waits, apart from CUDA, and anywhere.
        let (mut waiting, mut apart, mut all) = (0.0, 0.0, 0.0);
        for (_, sighting) in self.sightings(from, to) {
            if let Some(site) = self.sampled.as_ref()?.all.site(sighting) {
                let nanos = sighting.nanos() as f64;
                all += nanos;
                if site.activity == Activity::Gpu {
                    waiting += nanos;
                } else if site.is_apart_from_gpu() {
                    apart += nanos;
                }
            }
        }
        let length = to.saturating_sub(from);
        let nanos = match self.launches.wait_between(from, to) {
            Some(nanos) if apart <= all / 4.0 => nanos,
            // A few samples do not speak for much more time than they stand for.
            _ if waiting > 0.0 => (length as f64 * waiting / all).min(5.0 * waiting) as u64,
            _ => return None,
        };
        Some((nanos.min(length), self.launches.work_between(from, to, 0)))
    }

    /// The sum of the thread's waits at a reading, and how far out that may be. `off_cpu` is the
    /// time that it did not run since the reading before.
    fn runnable_at(&self, time: u64, off_cpu: u64) -> Option<(u64, u32)> {
        let thread = self.sampled.as_ref()?.get();
        if time.saturating_add(SAMPLED_WITHIN) < thread.first_seen
            || time > thread.last_seen.saturating_add(SAMPLED_WITHIN)
        {
            return None;
        }
        let narrow = |doubt: u64| doubt.try_into().unwrap_or(u32::MAX);
        let Some(wait) = thread
            .waits
            .get(thread.waits.partition_point(|wait| wait.until <= time))
        else {
            let unseen = time.saturating_sub(thread.last_seen).min(off_cpu);
            return Some((
                thread.waits.last().map_or(0, |wait| wait.total),
                narrow(unseen / 2),
            ));
        };
        let before = wait.total.saturating_sub(wait.nanos);
        if time <= wait.after {
            return Some((before, 0));
        }
        // The waits ended between two polls, around this reading. Each side has only so much room.
        let recent = self
            .history
            .iter()
            .rev()
            .take(256)
            .take_while(|stretch| stretch.to > wait.after);
        let mut room_before =
            recent.fold(off_cpu, |sum, stretch| sum.saturating_add(stretch.off_cpu));
        if self
            .history
            .front()
            .is_none_or(|oldest| oldest.from > wait.after)
            || self
                .history
                .iter()
                .rev()
                .nth(256)
                .is_some_and(|stretch| stretch.to > wait.after)
        {
            room_before = u64::MAX;
        }
        let least = wait.nanos.saturating_sub(wait.until - time);
        let most = wait.nanos.min(room_before).max(least);
        let (part, doubt) = match wait.count {
            1 if least > 0 => (wait.nanos, 0),
            1 if most < wait.nanos - wait.nanos / 8 => (0, 0),
            _ => (least.midpoint(most), (most - least) / 2),
        };
        Some((before.saturating_add(part), narrow(doubt)))
    }

    /// Adds a stretch to the profile of a range.
    pub(super) fn add_to(&self, profile: &mut Profile, stretch: Stretch, range: Range) {
        let Stretch {
            from,
            to,
            off_cpu,
            runnable,
            gpu,
            ..
        } = stretch;
        // A start/end range goes through the same stretches again.
        let counts = stretch
            .range
            .is_some_and(|(innermost, _)| innermost == range)
            && self.last_time() == Some(to);
        let part = |state, nanos| Part::new(state, nanos, range, self.sampled.clone());
        profile.add(part(State::Running, to.saturating_sub(from) - off_cpu));
        let (gpu_wait, work) = gpu.unwrap_or((0, GpuWait::Unknown));
        profile.add(part(State::Gpu(work), gpu_wait));
        let off_cpu = off_cpu - gpu_wait;
        // Reading two clocks takes a moment, which is no wait.
        if off_cpu > CPU_PERIOD / 100 {
            match runnable.map(|runnable| runnable.min(off_cpu)) {
                Some(runnable) => {
                    profile.add(part(State::Runnable, runnable));
                    profile.add(part(State::Blocked, off_cpu - runnable));
                }
                None => profile.add(part(State::NotRunning, off_cpu)),
            }
        }
        let Some(sampled) = &self.sampled else {
            return;
        };
        for (state, sighting) in self.sightings(from, to) {
            // A long block cannot have begun before the thread last ran, or have ended after.
            let nanos = match state {
                State::Blocked if sighting.last > sighting.first => sighting.nanos().min(off_cpu),
                _ => sighting.nanos(),
            };
            if let Some(site) = sampled.all.site(sighting)
                && (gpu.is_none() || site.is_apart_from_gpu())
            {
                if state == State::Blocked && counts {
                    sampled.all.count_block(range.name, &site);
                }
                profile.add(part(state, nanos).seen(site, *sighting, self.is_async_worker));
            }
        }
    }

    /// The profile of a start/end range that began on this thread at this time, and ends now.
    pub(super) fn profile_since(&self, start: u64, usage: [Usage; 2], range: Range) -> Profile {
        let mut profile = Profile::default();
        let first = self.history.partition_point(|stretch| stretch.to <= start);
        let (mut off_cpu, mut runnable) = (0, 0);
        for &stretch in self.history.range(first..) {
            let inner = stretch.range.filter(|&(_, opened)| opened >= start);
            self.add_to(
                &mut profile,
                stretch,
                inner.map_or(range, |(inner, _)| inner),
            );
            (off_cpu, runnable) = (
                off_cpu + stretch.off_cpu,
                runnable + stretch.runnable.unwrap_or(0),
            );
        }
        // Of what is older than the history, only the sums are known.
        if let Some(oldest) = self.history.front().filter(|oldest| oldest.from > start) {
            let off_cpu = usage[1]
                .off_cpu
                .saturating_sub(usage[0].off_cpu + off_cpu)
                .min(oldest.from - start);
            let runnable = usage[1]
                .runnable
                .saturating_sub(usage[0].runnable.saturating_add(runnable))
                .min(off_cpu);
            let runnable = usage[0].doubt.and(usage[1].doubt).map(|_| runnable);
            let older = Stretch {
                from: start,
                to: oldest.from,
                off_cpu,
                runnable,
                gpu: None,
                range: None,
            };
            self.add_to(&mut profile, older, range);
        }
        profile.close(range);
        profile
    }
}
