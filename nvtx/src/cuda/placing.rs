//! Gives finished ranges their CPU times, once the clock is known well enough.
//!
//! A range waits for the outermost one around it, so that all are placed by one line and still
//! nest. It also waits while its time is in doubt, since later events narrow that down.

use super::clock::{Clock, Line, Window};
use super::stats::{self, DeviceCount};
use super::timeline::Stamp;
use crate::owned::OwnedEvent;
use nvtx_support::os;
use std::collections::{BTreeMap, VecDeque};

/// A time that is known this closely, in nanoseconds, needs no more evidence.
pub(super) const GOOD: f64 = 70e3;
/// No range is held back for longer, and no lane holds back more.
const MAX_HOLD: f64 = 5e9;
const MAX_HELD: usize = 1024;
/// While the program's own events are coming, a range asks for probes only once it has waited this
/// long, and is still in so much doubt.
const PATIENCE: f64 = 1e9;
const BAD: f64 = 1e6;
/// A stamp runs backwards if it lies so far before an earlier one. Rounding explains less.
const BACKWARDS: f64 = 10e3;

/// A range that is ready for the tool.
pub(super) struct Placed {
    pub(super) event: OwnedEvent,
    pub(super) start: f64,
    pub(super) end: f64,
    /// How far from the truth its start or end may be.
    pub(super) doubt: f64,
}

/// How soon the held ranges are wanted.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Hurry {
    None,
    /// Without waiting for a range around them that is still open.
    OnceKnown,
    /// However doubtful their times are.
    Now,
}

struct Held {
    /// The number of its start.
    sequence: u64,
    event: OwnedEvent,
    ends: [Stamp; 2],
    inside: Option<Window>,
    is_outermost: bool,
}

struct Open {
    start: Stamp,
    /// What it has to cover, since ranges inside it have been delivered.
    inside: Option<Window>,
}

/// The ranges of one lane that the GPU has begun, until they are delivered.
#[derive(Default)]
pub(super) struct Placing {
    /// By the number of their starts.
    open: BTreeMap<u64, Open>,
    /// In the order of their ends.
    held: VecDeque<Held>,
    last_gpu: Option<f64>,
    /// The most that a stamp has run backwards. Any other may be as far out.
    noise: f64,
    /// The GPU and CPU times of the last end that was delivered.
    last_placed: Option<(f64, f64)>,
}

impl Placing {
    pub(super) fn start(&mut self, sequence: u64, stamp: Stamp) {
        let (start, inside) = (self.in_order(stamp), None);
        self.open.insert(sequence, Open { start, inside });
    }

    /// False if the range's start was lost.
    pub(super) fn end(&mut self, sequence: u64, stamp: Stamp, event: OwnedEvent) -> bool {
        let Some(Open { start, inside }) = self.open.remove(&sequence) else {
            return false;
        };
        let ends = [start, self.in_order(stamp)];
        self.held.push_back(Held {
            sequence,
            event,
            ends,
            inside,
            is_outermost: self.open.is_empty(),
        });
        true
    }

    pub(super) fn abandon(&mut self, sequence: u64) {
        self.open.remove(&sequence);
        if let Some(last) = self.held.back_mut() {
            last.is_outermost |= self.open.is_empty();
        }
    }

    /// Events with nothing between them can have one GPU time, and would then not be seen to nest.
    fn in_order(&mut self, stamp: Stamp) -> Stamp {
        if let Some(last) = self.last_gpu
            && last - stamp.gpu > BACKWARDS
        {
            self.noise = self.noise.max(last - stamp.gpu);
            stats::count(DeviceCount::Backwards, last - stamp.gpu);
        }
        let gpu = self
            .last_gpu
            .map_or(stamp.gpu, |last| stamp.gpu.max(last + least_gap()));
        self.last_gpu = Some(gpu);
        Stamp { gpu, ..stamp }
    }

    pub(super) fn is_in_use(&self, now: f64) -> bool {
        !self.open.is_empty()
            || !self.held.is_empty()
            || self.last_placed.is_some_and(|(_, end)| now - end < 1e9)
    }

    /// A number that no held range's start is below.
    pub(super) fn oldest_held(&self) -> Option<u64> {
        self.held.iter().map(|held| held.sequence).min()
    }

    /// When the GPU was seen to finish the newest held range.
    pub(super) fn last_finished(&self) -> Option<f64> {
        self.held.back().map(|held| held.ends[1].window.until)
    }

    /// Whether more evidence would help a range that the GPU has begun.
    pub(super) fn is_in_doubt(&self, clock: &Clock) -> bool {
        let held = self.held.front().into_iter().flat_map(|held| held.ends);
        held.chain(self.open.values().next_back().map(|open| open.start))
            .any(|stamp| refined(stamp, clock).window.width() > GOOD)
    }

    /// Whether a finished range cannot do without a probe. `is_idle` says that none of the
    /// program's events is on its way.
    pub(super) fn needs_probe(&self, clock: &Clock, now: f64, is_idle: bool) -> bool {
        let Some(Held { ends, .. }) = self.held.front() else {
            return false;
        };
        let [start, end] = ends.map(|stamp| refined(stamp, clock).window.width());
        if is_idle {
            start.max(end) > GOOD
        } else {
            start.max(end) > BAD && now - ends[1].window.until > PATIENCE
        }
    }

    /// Hands on the ranges that need not, or may not, wait any longer.
    pub(super) fn deliver(
        &mut self,
        clock: &Clock,
        now: f64,
        hurry: Hurry,
        mut deliver: impl FnMut(Placed),
    ) {
        // The evidence about the start of a long range is forgotten before it ends.
        for open in self.open.values_mut() {
            open.start = refined(open.start, clock);
        }
        while let Some(oldest) = self.held.front() {
            let has_waited =
                self.held.len() > MAX_HELD || now - oldest.ends[1].window.until > MAX_HOLD;
            let is_overdue = hurry == Hurry::Now || has_waited;
            let outermost = self.held.iter().position(|held| held.is_outermost);
            let outermost = outermost.or((hurry == Hurry::OnceKnown).then(|| self.held.len() - 1));
            let is_known = |index: usize| {
                self.held[index]
                    .ends
                    .iter()
                    .all(|&stamp| refined(stamp, clock).window.width() <= GOOD)
            };
            if !is_overdue && !outermost.is_some_and(is_known) {
                return;
            }
            let count = outermost.map_or(self.held.len(), |index| index + 1);
            let mut tree: Vec<_> = self.held.drain(..count).collect();
            for held in &mut tree {
                held.ends = held.ends.map(|stamp| refined(stamp, clock));
            }
            let line = clock.line();
            let shift = self.shift_for(&tree, line);
            let times = times_in_order(&tree, line, shift);
            for (held, [start, end]) in tree.into_iter().zip(times) {
                let [first, last] = held.ends;
                let doubt = doubt_of(start, first.window).max(doubt_of(end, last.window));
                self.last_placed = Some((last.gpu, end));
                self.note_delivered(held.sequence, start, end);
                deliver(Placed {
                    event: held.event,
                    start,
                    end,
                    doubt: doubt.max(self.noise),
                });
            }
        }
    }

    /// Each open range around a delivered one will have to cover that, and the next one in.
    fn note_delivered(&mut self, sequence: u64, mut from: f64, mut until: f64) {
        for (_, open) in self.open.range_mut(..sequence).rev() {
            (from, until) = (from - least_gap(), until + least_gap());
            let inside = open.inside.get_or_insert(Window { from, until });
            (inside.from, inside.until) = (inside.from.min(from), inside.until.max(until));
        }
    }

    /// How far to move all of a tree: to the middle of the room that its windows leave, or if they
    /// allow, far enough to clear the tree before, which another line placed.
    fn shift_for(&self, tree: &[Held], line: Line) -> f64 {
        let stamps = || tree.iter().flat_map(|held| held.ends);
        let any = Window {
            from: f64::NEG_INFINITY,
            until: f64::INFINITY,
        };
        let allowed = stamps().try_fold(any, |all, stamp| {
            all.overlap(stamp.window.shifted(-line.cpu_time(stamp.gpu)))
        });
        let Some(allowed) = allowed else { return 0.0 };
        let first = stamps()
            .map(|stamp| stamp.gpu)
            .fold(f64::INFINITY, f64::min);
        let before = self.last_placed.filter(|&(gpu, _)| gpu < first);
        let clearing = before.map_or(f64::NEG_INFINITY, |(_, end)| {
            end + least_gap() - line.cpu_time(first)
        });
        allowed.nearest(allowed.from.midpoint(allowed.until).max(clearing))
    }
}

/// Two steps of the clock that tools are given times on.
fn least_gap() -> f64 {
    2e9 / os::ticks_per_second() as f64
}

/// The stamp with what other events say about its time. Its own window counts for more than they
/// do.
fn refined(stamp: Stamp, clock: &Clock) -> Stamp {
    let narrower = clock
        .window(stamp.gpu)
        .and_then(|window| window.overlap(stamp.window));
    Stamp {
        window: narrower.unwrap_or(stamp.window),
        ..stamp
    }
}

/// The start and end of each range of a tree, in the order that the GPU passed them. So a child lies
/// within its parent, even where the stamps contradict their windows.
fn times_in_order(tree: &[Held], line: Line, shift: f64) -> Vec<[f64; 2]> {
    let fitted = |held: &Held| {
        fit(
            held.ends,
            held.ends.map(|stamp| line.cpu_time(stamp.gpu) + shift),
        )
    };
    let mut times: Vec<_> = tree.iter().map(fitted).collect();
    let mut points: Vec<_> = (0..tree.len())
        .flat_map(|index| [(index, 0), (index, 1)])
        .collect();
    let gpu = |(index, side): (usize, usize)| tree[index].ends[side].gpu;
    points.sort_by(|&a, &b| gpu(a).total_cmp(&gpu(b)));
    let mut last = f64::NEG_INFINITY;
    for (index, side) in points {
        last = times[index][side].max(last + least_gap());
        times[index][side] = last;
    }
    for (held, [start, end]) in tree.iter().zip(&mut times) {
        if let Some(inside) = held.inside {
            (*start, *end) = (start.min(inside.from), end.max(inside.until));
        }
    }
    times
}

/// Moves a range until both ends are in their windows. Its length changes only if no move does
/// that.
fn fit([first, last]: [Stamp; 2], [start, end]: [f64; 2]) -> [f64; 2] {
    let length = end - start;
    let keeping_length = last.window.shifted(-length);
    let start = first.window.nearest(keeping_length.nearest(start));
    let end = last.window.nearest(start + length);
    [start.min(end), end]
}

fn doubt_of(time: f64, window: Window) -> f64 {
    (time - window.from).max(window.until - time)
}
