//! Ties a GPU's clock to the CPU's, from every event that was seen to complete.
//!
//! The GPU stamped an event after its record and its last "not ready", and before its first
//! "ready". Over some seconds, CPU time is a straight line in GPU time, and that line must pass
//! through the window of each event. One window may be milliseconds wide, but together they leave
//! little buffer.
//!
//! A line is an offset and a drift, so the lines that fit are a convex polygon in that plane, and
//! each side of a window cuts a piece off it. All times here are nanoseconds.

use std::collections::VecDeque;

/// The most that the clocks' rates may differ by.
const MAX_DRIFT: f64 = 1e-3;
/// How much the drift may have changed since the newest evidence.
const WANDER: f64 = 20e-6;
/// Allows for the steps of the GPU's timer, and for the rounding of its readings.
const SLACK: f64 = 2e3;
/// Events this close on the GPU's clock are remembered as their two tightest bounds.
const BUCKET: f64 = 20e6;
/// The drift is taken to be steady for this long. Evidence of twice the age is forgotten.
const STEADY: f64 = 6e9;

/// A stretch of CPU time in which something happened.
#[derive(Clone, Copy, Debug)]
pub(super) struct Window {
    pub(super) from: f64,
    pub(super) until: f64,
}

impl Window {
    pub(super) fn width(self) -> f64 {
        self.until - self.from
    }

    pub(super) fn overlap(self, other: Self) -> Option<Self> {
        Some(Self {
            from: self.from.max(other.from),
            until: self.until.min(other.until),
        })
        .filter(|both| both.from <= both.until)
    }

    pub(super) fn nearest(self, time: f64) -> f64 {
        time.min(self.until).max(self.from)
    }

    pub(super) fn shifted(self, by: f64) -> Self {
        Self {
            from: self.from + by,
            until: self.until + by,
        }
    }

    fn widened(self, by: f64) -> Self {
        Self {
            from: self.from - by,
            until: self.until + by,
        }
    }

    /// The smallest window that holds all the values.
    fn around(values: impl Iterator<Item = f64>) -> Self {
        let nothing = Self {
            from: f64::INFINITY,
            until: f64::NEG_INFINITY,
        };
        values.fold(nothing, |all, value| Self {
            from: all.from.min(value),
            until: all.until.max(value),
        })
    }
}

/// One way in which the clocks might be related.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Line {
    /// A GPU time, and how far ahead of it the CPU's clock was then.
    origin: f64,
    offset: f64,
    drift: f64,
}

impl Line {
    pub(super) fn cpu_time(self, gpu: f64) -> f64 {
        gpu + self.offset + self.drift * (gpu - self.origin)
    }

    fn toward(self, other: Self, share: f64) -> Self {
        let offset = self.offset + share * (other.offset - self.offset);
        Self {
            offset,
            drift: self.drift + share * (other.drift - self.drift),
            ..self
        }
    }
}

/// One side of a window: a GPU time, and a CPU time that it was not before, or not after.
#[derive(Clone, Copy, Debug)]
struct Bound {
    gpu: f64,
    cpu: f64,
}

#[derive(Clone, Copy, Debug)]
struct Evidence {
    /// The GPU time of the first event that went into this.
    gpu: f64,
    earliest: Bound,
    latest: Bound,
}

#[derive(Debug, Default)]
pub(super) struct Clock {
    evidence: VecDeque<Evidence>,
    /// The corners of the polygon of lines that fit all the evidence. Empty only with no evidence.
    corners: Vec<Line>,
    /// The GPU times that the evidence covers.
    oldest: f64,
    newest: f64,
}

impl Clock {
    /// Learns that the GPU stamped `gpu` at some moment in `seen`.
    pub(super) fn observe(&mut self, gpu: f64, seen: Window) {
        let Window { from, until } = seen.widened(SLACK);
        let new = Evidence {
            gpu,
            earliest: Bound { gpu, cpu: from },
            latest: Bound { gpu, cpu: until },
        };
        self.cut(new);
        let is_contradicted = self.corners.is_empty();
        match self
            .evidence
            .back_mut()
            .filter(|last| !is_contradicted && (gpu - last.gpu).abs() < BUCKET)
        {
            Some(last) => last.tighten(new),
            None => self.evidence.push_back(new),
        }
        if gpu - self.oldest > 2.0 * STEADY {
            self.evidence.retain(|evidence| gpu - evidence.gpu < STEADY);
            self.refit();
        } else if is_contradicted {
            self.refit();
        }
    }

    /// Works the polygon out afresh. If no line fits then the drift has changed, and the oldest
    /// evidence goes.
    fn refit(&mut self) {
        while let Some(&Evidence {
            gpu: origin,
            earliest,
            latest,
        }) = self.evidence.back()
        {
            let spread = MAX_DRIFT * BUCKET;
            let (low, high) = (
                earliest.cpu - earliest.gpu - spread,
                latest.cpu - latest.gpu + spread,
            );
            let corners = [
                (low, -MAX_DRIFT),
                (high, -MAX_DRIFT),
                (high, MAX_DRIFT),
                (low, MAX_DRIFT),
            ];
            self.corners = corners
                .map(|(offset, drift)| Line {
                    origin,
                    offset,
                    drift,
                })
                .into();
            (self.oldest, self.newest) = (origin, origin);
            for index in 0..self.evidence.len() {
                self.cut(self.evidence[index]);
            }
            if !self.corners.is_empty() {
                return;
            }
            self.evidence.drain(..self.evidence.len().div_ceil(2));
        }
    }

    fn cut(
        &mut self,
        Evidence {
            gpu,
            earliest,
            latest,
        }: Evidence,
    ) {
        self.keep_where(|line| line.cpu_time(earliest.gpu) - earliest.cpu);
        self.keep_where(|line| latest.cpu - line.cpu_time(latest.gpu));
        (self.oldest, self.newest) = (
            self.oldest.min(gpu),
            self.newest.max(earliest.gpu).max(latest.gpu),
        );
    }

    /// Cuts off the part of the polygon where `margin`, which must be linear, is negative.
    fn keep_where(&mut self, margin: impl Fn(Line) -> f64) {
        if self.corners.iter().all(|&corner| margin(corner) >= 0.0) {
            return;
        }
        let mut kept = Vec::new();
        for (corner, next) in self.edges() {
            let (here, there) = (margin(corner), margin(next));
            if here >= 0.0 {
                kept.push(corner);
            }
            if (here >= 0.0) != (there >= 0.0) {
                kept.push(corner.toward(next, here / (here - there)));
            }
        }
        self.corners = kept;
    }

    fn edges(&self) -> impl Iterator<Item = (Line, Line)> {
        self.corners
            .iter()
            .copied()
            .zip(self.corners.iter().copied().cycle().skip(1))
    }

    /// When a GPU time may have been, or may come.
    pub(super) fn window(&self, gpu: f64) -> Option<Window> {
        if self.corners.is_empty() {
            return None;
        }
        let covered = gpu.max(self.oldest);
        let window = Window::around(self.corners.iter().map(|line| line.cpu_time(covered)));
        let unknown = MAX_DRIFT * (covered - gpu) + WANDER * (gpu - self.newest).max(0.0);
        Some(window.shifted(gpu - covered).widened(unknown))
    }

    /// How wide the window would be for an event that completed at this CPU time.
    pub(super) fn doubt_at(&self, cpu: f64) -> f64 {
        let gpu = self
            .window(self.newest)
            .map(|newest| self.newest + (cpu - newest.until).max(0.0));
        gpu.and_then(|gpu| self.window(gpu))
            .map_or(f64::INFINITY, Window::width)
    }

    /// The line to place ranges by. It has the least drift that fits, so a length differs from the
    /// GPU timer's own only by what the evidence proves that timer to gain or lose.
    pub(super) fn line(&self) -> Line {
        let drift = Window::around(self.corners.iter().map(|line| line.drift)).nearest(0.0);
        let crossing = |(corner, next): (Line, Line)| {
            let share = if corner.drift == drift {
                0.0
            } else {
                (drift - corner.drift) / (next.drift - corner.drift)
            };
            (0.0..=1.0)
                .contains(&share)
                .then(|| corner.toward(next, share).offset)
        };
        let offsets = Window::around(self.edges().filter_map(crossing));
        let offset = offsets.from.midpoint(offsets.until);
        self.corners
            .first()
            .map_or_else(Line::default, |&corner| Line {
                offset,
                drift,
                ..corner
            })
    }
}

impl Evidence {
    fn tighten(&mut self, other: Self) {
        let offset = |bound: Bound| bound.cpu - bound.gpu;
        if offset(other.earliest) > offset(self.earliest) {
            self.earliest = other.earliest;
        }
        if offset(other.latest) < offset(self.latest) {
            self.latest = other.latest;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::{Clock, Window};

    /// Shows the clock events at uneven gaps, as a poll every 3 ms sees them. Gives the last GPU
    /// time.
    fn watch(clock: &mut Clock, mut gpu: f64, events: u32, cpu_time: impl Fn(f64) -> f64) -> f64 {
        for event in 0..events {
            gpu += 10e6 + f64::from(event.wrapping_mul(2_654_435_761) % 20_000_000);
            let from = (cpu_time(gpu) / 3e6).floor() * 3e6;
            clock.observe(
                gpu,
                Window {
                    from,
                    until: from + 3e6,
                },
            );
        }
        gpu
    }

    #[test]
    fn wide_windows_add_up_to_a_narrow_one_that_holds_the_truth() {
        for drift in [-500e-6, 0.0, 30e-6, 500e-6] {
            let (mut clock, truth) = (Clock::default(), |gpu: f64| 7e12 + gpu * (1.0 + drift));
            let gpu = watch(&mut clock, 0.0, 3000, truth) - 1e9;
            let (window, line) = (clock.window(gpu).unwrap(), clock.line());
            assert!(
                window.nearest(truth(gpu)) == truth(gpu) && window.width() < 80e3,
                "{drift}: {window:?}"
            );
            assert!(
                line.drift.abs() <= drift.abs() && (line.drift - drift).abs() < 30e-6,
                "{drift}: {line:?}"
            );
            assert!(
                clock.evidence.len() < 700,
                "{} pieces of evidence",
                clock.evidence.len()
            );
        }
    }

    #[test]
    fn a_drift_that_turns_round_is_followed() {
        let mut clock = Clock::default();
        let turn = watch(&mut clock, 0.0, 250, |gpu| gpu * 1.0005);
        let truth = |gpu: f64| turn * 1.0005 + (gpu - turn) * 0.9995;
        let gpu = watch(&mut clock, turn, 250, truth) - 1e9;
        let error = clock.line().cpu_time(gpu) - truth(gpu);
        assert!(error.abs() < 100e3, "{error} ns out");
    }
}
