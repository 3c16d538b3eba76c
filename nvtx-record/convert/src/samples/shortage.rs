//! Finds the times in which the program's threads had to wait for CPUs.

use super::{Load, Samples};
use crate::report::text::{shortened, time};
use foldhash::HashMap;

/// The load is judged in stretches of so many nanoseconds.
const STRETCH: u64 = 250_000_000;

impl Load {
    fn since(self, earlier: Self) -> Self {
        Self {
            time: self.time.saturating_sub(earlier.time),
            running: self.running.saturating_sub(earlier.running),
            runnable: self.runnable.saturating_sub(earlier.runnable),
            idle: self.idle.saturating_sub(earlier.idle),
        }
    }

    /// Threads that wake one another wait beside idle CPUs too, but seldom for longer than they run.
    fn is_short(self) -> bool {
        let most = if self.idle < self.time / 10 { 0.3 } else { 1.5 };
        self.runnable as f64 > most * self.running as f64 && self.runnable > self.time / 4
    }

    fn waiting_threads(self) -> f64 {
        self.runnable as f64 / self.time.max(1) as f64
    }
}

impl Samples {
    /// The entries from the last before `from` to the first after `to`.
    fn load_around(&self, from: u64, to: u64) -> &[Load] {
        let first = self
            .load
            .partition_point(|load| load.time <= from)
            .saturating_sub(1);
        let end = self
            .load
            .partition_point(|load| load.time < to)
            .saturating_add(1);
        self.load
            .get(first..end.min(self.load.len()))
            .unwrap_or_default()
    }

    /// How many threads waited for a CPU on average, if there was a severe shortage between these
    /// times.
    pub(crate) fn shortage_between(&self, from: u64, to: u64) -> Option<f64> {
        let around = self.load_around(from, to);
        let load = around.last()?.since(*around.first()?);
        (load.is_short() && load.runnable > load.running.max(load.time))
            .then(|| load.waiting_threads())
    }

    /// A sentence, if the machine was short of CPUs for much of the time between these two.
    pub(crate) fn shortage(&self, from: u64, to: u64) -> Option<String> {
        let around = self.load_around(from, to);
        let (mut start, last) = (*around.first()?, *around.last()?);
        let (whole, mut short) = (last.since(start), Load::default());
        for &end in around {
            let load = end.since(start);
            if load.time < STRETCH && end.time != last.time {
                continue;
            }
            if load.is_short() {
                short.time = short.time.saturating_add(load.time);
                short.running = short.running.saturating_add(load.running);
                short.runnable = short.runnable.saturating_add(load.runnable);
            }
            start = end;
        }
        if short.time < (whole.time / 3).clamp(STRETCH / 2, 8 * STRETCH) {
            return None;
        }
        let used = short.running as f64 / short.time as f64;
        let users = if used < 0.75 * f64::from(self.cpus) {
            "so other programs or a quota had the rest".into()
        } else {
            self.busiest()
        };
        Some(format!(
            "the machine was short of CPUs for {} of {}: on average {:.1} of the program's threads were \
             waiting for one. It used {used:.1} of {} CPUs, {users}",
            time(short.time),
            time(whole.time),
            short.waiting_threads(),
            self.cpus
        ))
    }

    fn busiest(&self) -> String {
        let mut by_name = HashMap::<&str, (u64, usize)>::default();
        for thread in self.processes.iter().flat_map(|process| &process.threads) {
            let (running, count) = by_name.entry(&thread.name).or_default();
            (*running, *count) = (running.saturating_add(thread.running), *count + 1);
        }
        match by_name
            .into_iter()
            .max_by_key(|&(name, (running, _))| (running, name))
            .unwrap_or_default()
        {
            (name, (_, 1)) => format!("most in thread \"{}\"", shortened(name)),
            (name, (_, count)) => format!("most in {count} threads called \"{}\"", shortened(name)),
        }
    }
}
