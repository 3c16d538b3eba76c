//! The latest sync points between two clocks, which any thread may add to or read with no lock.
//!
//! A slot's version is even while the slot is whole, and 0 until it is first used. A writer makes
//! it odd with a compare-exchange, so it is the only one, stores the point, and makes it the next
//! even number. A reader takes a point only if it saw one even version before and after. Nobody
//! waits: a busy slot is passed over.

use super::Line;
use nvtx_support::arena;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::*, fence};

/// Older points are forgotten.
pub(super) const CAPACITY: usize = 1024;

/// One moment on both clocks.
#[derive(Clone, Copy, Debug)]
pub(super) struct Point {
    pub(super) from: i64,
    pub(super) to: i64,
    /// What the client said the slope is from here on.
    pub(super) slope: Option<f64>,
}

#[derive(Default)]
struct Slot {
    version: AtomicU64,
    words: [AtomicU64; 3],
}

pub(super) struct Points {
    slots: &'static [Slot],
    added: AtomicUsize,
}

impl Point {
    pub(super) fn reversed(self) -> Self {
        Self {
            from: self.to,
            to: self.from,
            slope: self.slope.map(f64::recip),
        }
    }

    fn with_slope(self, slope: f64) -> Option<Line> {
        (slope.is_finite() && slope > 0.0).then_some(Line {
            from: self.from,
            to: self.to,
            slope,
        })
    }

    fn through(self, other: Self) -> Option<Line> {
        self.with_slope(
            other.to.checked_sub(self.to)? as f64 / other.from.checked_sub(self.from)? as f64,
        )
    }
}

impl Slot {
    fn read(&self) -> Option<Point> {
        let version = self.version.load(Acquire);
        let [from, to, slope] = self.words.each_ref().map(|word| word.load(Relaxed));
        fence(Acquire);
        let is_whole =
            version != 0 && version.is_multiple_of(2) && self.version.load(Relaxed) == version;
        is_whole.then(|| Point {
            from: from as i64,
            to: to as i64,
            slope: (slope != 0).then(|| f64::from_bits(slope)),
        })
    }
}

impl Points {
    pub(super) fn new() -> Option<Self> {
        Some(Self {
            slots: arena::keep_slice(CAPACITY, |_| Some(Slot::default()))?,
            added: AtomicUsize::new(0),
        })
    }

    pub(super) fn add(&self, point: Point) {
        let slot = &self.slots[self.added.fetch_add(1, Relaxed) % CAPACITY];
        let version = slot.version.load(Relaxed) & !1;
        if slot
            .version
            .compare_exchange(version, version + 1, Acquire, Relaxed)
            .is_ok()
        {
            fence(Release);
            let words = [
                point.from as u64,
                point.to as u64,
                point.slope.map_or(0, f64::to_bits),
            ];
            for (place, word) in slot.words.iter().zip(words) {
                place.store(word, Relaxed);
            }
            slot.version.store(version + 2, Release);
        }
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = Point> {
        self.slots
            .iter()
            .take(self.added.load(Relaxed))
            .filter_map(Slot::read)
    }
}

/// The line that holds at a time: between the points around it, or beyond the last two. `nominal`
/// is the slope by the clocks' stated rates, which serves where the points give none.
pub(super) fn line_at(
    points: impl Iterator<Item = Point>,
    time: i64,
    nominal: Option<f64>,
) -> Option<Line> {
    // The two nearest on either side, the nearer first.
    let (mut before, mut after) = ([None::<Point>; 2], [None::<Point>; 2]);
    for point in points {
        let side = if point.from <= time {
            &mut before
        } else {
            &mut after
        };
        let distance =
            |point: Option<Point>| point.map_or(u64::MAX, |point| point.from.abs_diff(time));
        match distance(Some(point)) {
            own if own == distance(side[0]) => side[0] = Some(point),
            own if own < distance(side[0]) => *side = [Some(point), side[0]],
            own if own <= distance(side[1]) => side[1] = Some(point),
            _ => {}
        }
    }
    let (nearest, other) = match (before, after) {
        ([Some(before), _], [Some(after), _]) => (before, Some(after)),
        ([Some(nearest), other], _) | (_, [Some(nearest), other]) => (nearest, other),
        _ => return None,
    };
    let stated = nearest.slope.and_then(|slope| nearest.with_slope(slope));
    stated
        .or_else(|| nearest.through(other?))
        .or_else(|| nearest.with_slope(nominal?))
}
