//! When the collector looks at the GPU next. All times here are nanoseconds.
//!
//! A look just before and just after an event says the most about the clock, but waking a thread
//! costs tens of microseconds. So the collector polls slowly, and spends what is left of its share
//! of a core on the moments when it expects an event.

use super::clock::Window;
#[cfg(not(test))]
use nvtx_support::os::thread_cpu_time;
use once_cell::race::OnceBox;
#[cfg(test)]
pub(super) use simulated::{now, thread_cpu_time};
use std::time::{Duration, Instant};

/// The longest that a record is expected to take to reach an idle GPU.
pub(super) const LATENCY: f64 = 1e6;
/// The share of a core that the collector may use.
const SHARE: f64 = 0.014;
/// The part of it that steady polling takes: with the clock in doubt, and otherwise.
const EAGER_SHARE: f64 = 0.009;
const CALM_SHARE: f64 = 0.005;
/// The most CPU time that can be saved up.
const MAX_CREDIT: f64 = 3e6;
const SHORTEST_POLL: f64 = 0.5e6;
const LONGEST_POLL: f64 = 20e6;
/// About how much longer than asked for a sleep takes.
const OVERSLEEP: f64 = 100e3;
/// The cost of one turn, until it has been measured or where it cannot be.
const USUAL_TURN: f64 = 30e3;

fn origin() -> Instant {
    static ORIGIN: OnceBox<Instant> = OnceBox::new();
    *ORIGIN.get_or_init(|| Box::new(Instant::now()))
}

/// The CPU's clock.
#[cfg(not(test))]
pub(super) fn now() -> f64 {
    origin().elapsed().as_nanos() as f64
}

pub(super) fn to_instant(time: f64) -> Instant {
    origin() + Duration::from_nanos(time as u64)
}

/// A reason to think that an event will complete soon.
#[derive(Clone, Copy, Debug)]
pub(super) enum Expectation {
    /// It was recorded at this time, perhaps on an idle queue.
    JustRecorded(f64),
    Predicted(Window),
}

pub(super) struct Pace {
    /// The CPU time that may still be spent on looking closely.
    credit: f64,
    /// A running mean of the CPU time of one turn.
    turn_cost: f64,
    last_turn: f64,
    last_cpu_time: Option<Duration>,
    /// Moves the polls about, so that they do not keep step with the GPU's work.
    phase: f64,
}

impl Pace {
    pub(super) fn new() -> Self {
        let last_cpu_time = thread_cpu_time();
        Self {
            credit: MAX_CREDIT,
            turn_cost: USUAL_TURN,
            last_turn: now(),
            last_cpu_time,
            phase: 0.0,
        }
    }

    /// Ends a turn, and says how long to wait for the next.
    pub(super) fn pause(
        &mut self,
        is_in_doubt: bool,
        expected: impl IntoIterator<Item = Expectation>,
    ) -> Duration {
        self.pay_for_turn();
        self.phase = (self.phase + 0.618_034).fract();
        let share = if is_in_doubt { EAGER_SHARE } else { CALM_SHARE };
        let steady =
            (self.turn_cost / share).clamp(SHORTEST_POLL, LONGEST_POLL) * (0.75 + self.phase / 2.0);
        let closer = expected
            .into_iter()
            .filter_map(|expectation| self.until_next_look(expectation));
        Duration::from_nanos(closer.fold(steady, f64::min).max(1e3) as u64)
    }

    fn pay_for_turn(&mut self) {
        let (time, cpu_time) = (now(), thread_cpu_time());
        let measured = cpu_time
            .zip(self.last_cpu_time)
            .map(|(after, before)| after.saturating_sub(before));
        let cost = measured.map_or(USUAL_TURN, |cost| cost.as_nanos() as f64);
        self.credit =
            (self.credit + SHARE * (time - self.last_turn) - cost).clamp(-MAX_CREDIT, MAX_CREDIT);
        // One costly turn, such as the first, says little about the next.
        self.turn_cost += (cost.min(3.0 * self.turn_cost) - self.turn_cost) / 16.0;
        (self.last_turn, self.last_cpu_time) = (time, cpu_time);
    }

    fn until_next_look(&self, expectation: Expectation) -> Option<f64> {
        let (window, step, reserve) = match expectation {
            // On a queue that is never idle this always fails, so it must leave credit for
            // predictions.
            Expectation::JustRecorded(from) => (
                Window {
                    from,
                    until: from + LATENCY,
                },
                0.0,
                MAX_CREDIT / 3.0,
            ),
            // Each event then narrows the window to a quarter.
            Expectation::Predicted(window) => (window, window.width() / 4.0, 0.0),
        };
        let is_worthwhile = self.credit > reserve && self.last_turn < window.until;
        let next_look = window.from.max(self.last_turn) + step * (0.5 + self.phase);
        if is_worthwhile {
            Some(next_look - self.last_turn - OVERSLEEP)
        } else {
            None
        }
    }
}

/// The clocks of the unit tests, which move only when they are told to.
#[cfg(test)]
pub(super) mod simulated {
    use core::cell::Cell;
    use core::time::Duration;

    thread_local! {
        static NOW: Cell<f64> = const { Cell::new(0.0) };
        static SPENT: Cell<f64> = const { Cell::new(0.0) };
    }

    pub(crate) fn now() -> f64 {
        NOW.get()
    }

    pub(crate) fn thread_cpu_time() -> Option<Duration> {
        Some(Duration::from_nanos(SPENT.get() as u64))
    }

    pub(crate) fn sleep(nanos: f64) {
        NOW.set(NOW.get() + nanos.max(0.0));
    }

    /// Runs on the processor for that long.
    pub(crate) fn spend(nanos: f64) {
        SPENT.set(SPENT.get() + nanos);
        sleep(nanos);
    }
}
