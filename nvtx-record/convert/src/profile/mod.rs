//! Where the time of one range went, through all the ranges inside it.
//!
//! Each reading of a thread's CPU time gives the time since the last one to the innermost range. A
//! range that closes passes its profile on to the one around it.

mod cause;

use crate::samples::{SampledThread, Sighting, Site};
use std::rc::Rc;

/// So many sites are kept, and so many ranges for each part.
const MAX_SITES: usize = 12;
const MAX_RANGES: usize = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum State {
    Running,
    Runnable,
    Blocked,
    /// One of the last two.
    NotRunning,
    /// It waited for the GPU, whether by spinning or not.
    Gpu(GpuWait),
    /// The span with this name's id was alive, and not entered.
    Idle(u32),
}

/// What a wait for the GPU was for. The numbers are the ids of ranges' names.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum GpuWait {
    /// The outermost and the innermost range that have most of it.
    For {
        outer: u32,
        inner: u32,
    },
    /// Several ranges, of which this has the most.
    Among(u32),
    /// Other work, which came before this range.
    Behind(u32),
    Unknown,
}

#[derive(Clone, Default)]
pub(crate) struct Profile {
    parts: Vec<Part>,
}

/// All the time in one state, or that which the samples have at one site.
#[derive(Clone)]
pub(crate) struct Part {
    state: State,
    nanos: u64,
    /// The ranges that have most of it, the largest share first.
    ranges: [Share; MAX_RANGES],
    thread: Option<SampledThread>,
    /// Whether it was in a poll on an async worker.
    is_on_worker: bool,
    evidence: Option<Evidence>,
    /// For an idle span: the name's id and the profile of the span that followed from it.
    follower: Option<Rc<(u32, Profile)>>,
}

#[derive(Clone)]
struct Evidence {
    site: Rc<Site>,
    longest: Sighting,
    count: u32,
}

/// The range that a profile belongs to.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) struct Range {
    pub(crate) name: u32,
    pub(crate) is_poll: bool,
}

#[derive(Clone, Copy, Default)]
struct Share {
    range: Range,
    nanos: u64,
    /// In how many closed ranges of that name.
    count: u32,
}

impl Part {
    pub(crate) fn new(
        state: State,
        nanos: u64,
        range: Range,
        thread: Option<SampledThread>,
    ) -> Self {
        let mut ranges = [Share::default(); MAX_RANGES];
        ranges[0] = Share {
            range,
            nanos,
            count: 0,
        };
        Self {
            state,
            nanos,
            ranges,
            thread,
            is_on_worker: false,
            evidence: None,
            follower: None,
        }
    }

    pub(crate) fn seen(
        mut self,
        site: Rc<Site>,
        sighting: Sighting,
        is_async_worker: bool,
    ) -> Self {
        self.is_on_worker = is_async_worker && self.ranges[0].range.is_poll && !site.may_block;
        self.evidence = Some(Evidence {
            site,
            longest: sighting,
            count: 1,
        });
        self
    }

    fn site(&self) -> Option<&Rc<Site>> {
        self.evidence.as_ref().map(|evidence| &evidence.site)
    }

    fn merge(&mut self, other: Self) {
        for share in other.ranges.into_iter().filter(|share| share.nanos > 0) {
            let known = self
                .ranges
                .iter()
                .position(|known| known.range == share.range && known.nanos > 0);
            let place = &mut self.ranges[known.unwrap_or(MAX_RANGES - 1)];
            if known.is_some() {
                (place.nanos, place.count) = (
                    place.nanos.saturating_add(share.nanos),
                    place.count.saturating_add(share.count),
                );
            } else if share.nanos > place.nanos {
                *place = share;
            }
            self.ranges
                .sort_by_key(|share| std::cmp::Reverse(share.nanos));
        }
        let mut is_larger = other.nanos > self.nanos;
        if let (Some(ours), Some(theirs)) = (&mut self.evidence, other.evidence) {
            ours.count = ours.count.saturating_add(theirs.count);
            is_larger = theirs.longest.nanos() > ours.longest.nanos();
            if is_larger {
                ours.longest = theirs.longest;
            }
        }
        if is_larger {
            (self.thread, self.is_on_worker, self.follower) =
                (other.thread, other.is_on_worker, other.follower);
        }
        self.nanos = self.nanos.saturating_add(other.nanos);
    }
}

impl Profile {
    pub(crate) fn add(&mut self, part: Part) {
        if part.nanos == 0 {
            return;
        }
        let is_same = |known: &&mut Part| {
            known.state == part.state && known.site().map(Rc::as_ptr) == part.site().map(Rc::as_ptr)
        };
        if let Some(known) = self.parts.iter_mut().find(is_same) {
            return known.merge(part);
        }
        self.parts.push(part);
        // The sums of the states have all that a site has.
        let is_detail =
            |part: &Part| part.evidence.is_some() || matches!(part.state, State::Idle(_));
        let details = self
            .parts
            .iter()
            .enumerate()
            .filter(|(_, part)| is_detail(part));
        if details.clone().count() > MAX_SITES
            && let Some((smallest, _)) = details.min_by_key(|(_, part)| part.nanos)
        {
            self.parts.swap_remove(smallest);
        }
    }

    pub(crate) fn merge(&mut self, other: Self) {
        if self.parts.is_empty() {
            self.parts = other.parts;
            return;
        }
        for part in other.parts {
            self.add(part);
        }
    }

    /// Its range has ended. What no one range inside it has most of, it has itself.
    pub(crate) fn close(&mut self, range: Range) {
        for part in &mut self.parts {
            let mut top = part.ranges[0];
            if top.nanos < part.nanos / 3 * 2 {
                top = Share {
                    range,
                    nanos: part.nanos,
                    count: 0,
                };
            }
            top.count = top.count.max(1);
            part.ranges = [Share::default(); MAX_RANGES];
            part.ranges[0] = top;
        }
    }

    /// A span followed from this one. What that did goes with the longest wait, which may be that of
    /// a child.
    pub(crate) fn add_follower(&mut self, name: u32, polls: Self) {
        let waits = self
            .parts
            .iter_mut()
            .filter(|part| matches!(part.state, State::Idle(_)));
        if let Some(longest) = waits.max_by_key(|part| part.nanos) {
            longest
                .follower
                .get_or_insert_with(|| Rc::new((name, polls)));
        }
    }

    pub(crate) fn nanos(&self) -> u64 {
        let sums = self.parts.iter().filter(|part| part.evidence.is_none());
        sums.fold(0, |sum, part| sum.saturating_add(part.nanos))
    }

    /// Shrinks all its parts alike, to at most this time.
    pub(crate) fn limit(&mut self, nanos: u64) {
        let factor = (nanos as f64 / self.nanos().max(1) as f64).min(1.0);
        for part in &mut self.parts {
            let shares = part.ranges.iter_mut().map(|share| &mut share.nanos);
            for nanos in shares.chain([&mut part.nanos]) {
                *nanos = (*nanos as f64 * factor) as u64;
            }
        }
    }
}
