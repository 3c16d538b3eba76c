//! The clocks that a client registers, and the mappings between clocks that it gives.
//!
//! A time is converted by following mappings until they reach a clock that we can read. Only what the
//! client has said by the time of the call can be used.

use super::points::{self, Point, Points};
use super::{Converter, now, sources, system};
use crate::Unsupported;
use crate::registry::{DomainId, Table};
use nvtx_support::{AppendMap, hash_of};
use nvtx_sys::*;
use std::sync::atomic::{AtomicU64, Ordering::*};

/// How many mappings a time may be led through, and how many are followed from one clock.
const MAX_HOPS: usize = 4;
const MAX_NEIGHBOURS: usize = 8;

static CLOCKS: Table<nvtxTimeDomainAttr_t> = Table::new();
/// For each `NVTX_TIMESTAMP_TYPE_*`, the first clock that was registered with it.
static FIRST_OF_KIND: Table<u64> = Table::new();
/// For each clock, one more than the ids of those that it is mapped to, or 0.
static NEIGHBOURS: Table<[AtomicU64; MAX_NEIGHBOURS]> = Table::new();
static MAPPINGS: AppendMap<Mapping> = AppendMap::new();

/// The points go from the clock with the lower id to the other.
struct Mapping {
    key: (u32, u64, u64),
    points: Points,
}

/// Gives the clock's id.
pub(crate) fn register(domain: DomainId, clock: nvtxTimeDomainAttr_t) -> Option<u64> {
    let id = CLOCKS.add(domain, clock.timeDomainId, clock)?;
    FIRST_OF_KIND.get_or_insert(domain, clock.timestampTypeId, id);
    crate::scope::give_clock(domain, clock.scopeId, id);
    Some(id)
}

/// Whether it is predefined, registered, or at least mapped to another.
pub(super) fn is_known(domain: DomainId, clock: u64) -> bool {
    clock < NVTX_TIME_DOMAIN_ID_STATIC_START
        || CLOCKS.get(domain, clock).is_some()
        || NEIGHBOURS.get(domain, clock).is_some()
}

/// Adds moments at which the two clocks read these times. Of a very long table, evenly spread ones
/// are kept.
pub(crate) fn add_points(domain: DomainId, clocks: [u64; 2], table: &[nvtxSyncPoint_t]) {
    let spread = table
        .iter()
        .step_by(table.len().div_ceil(points::CAPACITY - 1).max(1))
        .chain(table.last());
    for point in spread {
        _ = add(
            domain,
            clocks,
            Point {
                from: point.src,
                to: point.dst,
                slope: None,
            },
        );
    }
}

pub(crate) fn add_factor(domain: DomainId, clocks: [u64; 2], slope: f64, [from, to]: [i64; 2]) {
    add(
        domain,
        clocks,
        Point {
            from,
            to,
            slope: Some(slope),
        },
    );
}

pub(super) fn add(domain: DomainId, [from, to]: [u64; 2], point: Point) -> Option<()> {
    let key = (domain.0, from.min(to), from.max(to));
    let make = || {
        Some(Mapping {
            key,
            points: Points::new()?,
        })
    };
    let mapping = MAPPINGS.try_get_or_insert(hash_of(key), |mapping| mapping.key == key, make)?;
    mapping
        .points
        .add(if from < to { point } else { point.reversed() });
    introduce(domain, from, to).and(introduce(domain, to, from))
}

/// Maps a clock to ours by a function that reads it.
///
/// # Safety
/// As for `sources::add`.
#[allow(unsafe_code)]
pub(crate) unsafe fn add_source(
    domain: DomainId,
    clock: u64,
    flags: u64,
    provider: sources::Provider,
) {
    let has_rate = rate(domain, clock, 0).is_some();
    let add_point = |point| add_reading(domain, clock, point);
    // SAFETY: the caller's contract.
    unsafe { sources::add(domain, clock, flags, provider, has_rate, add_point) };
}

fn add_reading(domain: DomainId, clock: u64, point: Point) {
    add(domain, [clock, NVTX_TIMESTAMP_TYPE_TOOL_PROVIDED], point);
}

/// If the list is full, a clock that we can read takes the last place, since that leads to ours.
fn introduce(domain: DomainId, clock: u64, neighbour: u64) -> Option<()> {
    let (places, entry) = (
        NEIGHBOURS.get_or_insert(domain, clock, Default::default())?,
        neighbour.wrapping_add(1),
    );
    let has_place = |place: &AtomicU64| {
        place
            .compare_exchange(0, entry, Release, Relaxed)
            .map_or_else(|found| found == entry, |_| true)
    };
    let can_read = || {
        let kind = CLOCKS
            .get(domain, neighbour)
            .map_or(neighbour, |clock| clock.timestampTypeId);
        system::line(kind, 0).is_ok() || sources::has_source(domain, neighbour)
    };
    if !places.iter().any(has_place) && can_read() {
        places[MAX_NEIGHBOURS - 1].store(entry, Release);
    }
    Some(())
}

/// The ticks a second that the client or the header gives a clock. `sample` is one of its times,
/// which tells the unit of a C++ clock.
pub(super) fn rate(domain: DomainId, clock: u64, sample: i64) -> Option<f64> {
    match CLOCKS.get(domain, clock) {
        Some(registered) if registered.timerResolution > 0 => {
            Some(registered.timerResolution as f64)
        }
        registered => {
            let kind = registered.map_or(clock, |registered| registered.timestampTypeId);
            let is_nanoseconds = kind == NVTX_TIMESTAMP_TYPE_GPU_GLOBALTIMER;
            system::line(kind, sample)
                .ok()
                .map(|line| 1e9 / line.slope)
                .or(is_nanoseconds.then_some(1e9))
        }
    }
}

pub(super) fn convert(
    converter: &mut Converter,
    clock: u64,
    time: i64,
) -> Result<i64, Unsupported> {
    let mut search = Search {
        converter,
        path: [0; MAX_HOPS],
        hops: 0,
    };
    search.convert(clock, time)
}

/// A search along mappings for a clock that we can read.
struct Search<'a> {
    converter: &'a mut Converter,
    /// The clocks that the time has come through.
    path: [u64; MAX_HOPS],
    hops: usize,
}

impl Search<'_> {
    fn convert(&mut self, clock: u64, time: i64) -> Result<i64, Unsupported> {
        let domain = self.converter.domain;
        let Some(registered) = CLOCKS.get(domain, clock) else {
            // A type stands for the clock that was registered with it.
            let alias = FIRST_OF_KIND.get(domain, clock).copied();
            let read = self.converter.by_reading(clock, time);
            return read.or_else(|why| {
                self.by_mappings(clock, time)
                    .or_else(|| self.by_mappings(alias?, time))
                    .ok_or(why)
            });
        };
        // A registered clock may be another machine's, so its own mappings count for more than its
        // type.
        if let Some(converted) = self.by_mappings(clock, time) {
            return Ok(converted);
        }
        let (kind, rate) = (
            registered.timestampTypeId,
            Some(registered.timerResolution).filter(|&rate| rate > 0),
        );
        let why_not = match self.by_reading(kind, rate, time) {
            Ok(converted) => return Ok(converted),
            Err(why) => why,
        };
        if let Some(converted) = self.by_mappings(kind, time) {
            return Ok(converted);
        }
        let by_epoch = || {
            rate.and_then(|rate| system::from_epoch(registered.timerStart, rate))
                .ok_or(why_not)
        };
        self.converter
            .line(clock, by_epoch)?
            .at(time)
            .ok_or(Unsupported::DistantTime)
    }

    /// A stated rate may mean that the client counts in another unit than its type does, or only
    /// that the clock is coarse. The right reading is the one nearer to now.
    fn by_reading(
        &mut self,
        kind: u64,
        stated_rate: Option<i64>,
        time: i64,
    ) -> Result<i64, Unsupported> {
        let plain = self.converter.by_reading(kind, time);
        let Some((stated, (_, line))) =
            stated_rate.zip(self.converter.last.filter(|last| last.0 == kind))
        else {
            return plain;
        };
        let own_rate = (1e9 / line.slope).round() as i128;
        let rescaled = i64::try_from(i128::from(time) * own_rate / i128::from(stated))
            .ok()
            .and_then(|time| line.at(time));
        let is_rate_fixed = kind != NVTX_TIMESTAMP_TYPE_CPU_TSC;
        let candidates = plain
            .ok()
            .into_iter()
            .chain(rescaled.filter(|_| is_rate_fixed));
        candidates
            .min_by_key(|time| time.abs_diff(now() as i64))
            .map_or(plain, Ok)
    }

    fn by_mappings(&mut self, clock: u64, time: i64) -> Option<i64> {
        let domain = self.converter.domain;
        if let Some(point) = sources::read_if_due(domain, clock) {
            add_reading(domain, clock, point);
        }
        let neighbours = NEIGHBOURS.get(domain, clock)?;
        *self.path.get_mut(self.hops)? = clock;
        self.hops += 1;
        let converted = neighbours.iter().find_map(|place| {
            let next = place
                .load(Acquire)
                .checked_sub(1)
                .filter(|next| !self.path[..self.hops].contains(next))?;
            self.convert(next, across(domain, clock, next, time)?).ok()
        });
        self.hops -= 1;
        converted
    }
}

/// A time on one clock, on a neighbour.
#[inline(never)]
fn across(domain: DomainId, from: u64, to: u64, time: i64) -> Option<i64> {
    let key = (domain.0, from.min(to), from.max(to));
    let mapping = MAPPINGS.get(hash_of(key), |mapping| mapping.key == key)?;
    let directed = |point: Point| if from < to { point } else { point.reversed() };
    let any = directed(mapping.points.iter().next()?);
    let nominal =
        rate(domain, from, any.from).and_then(|own| Some(rate(domain, to, any.to)? / own));
    points::line_at(mapping.points.iter().map(directed), time, nominal)?.at(time)
}
