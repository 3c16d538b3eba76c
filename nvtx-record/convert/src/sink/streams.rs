//! How busy each CUDA stream was, and how long its work waited.

use super::Sink;
use super::histogram::Durations;
use crate::model::Opening;
use crate::process_table::{Names, ProcessInfo};
use crate::report::{GpuTime, Owner, Stream, Waits};
use std::collections::{BTreeMap, HashMap};

/// How many busy stretches of a stream are remembered, so that a later range can overlap them.
const REMEMBERED: usize = 4096;

#[derive(Default)]
pub(crate) struct Streams {
    /// For each process, by the name of the track.
    tracks: Vec<HashMap<String, Usage>>,
}

#[derive(Default)]
struct Usage {
    ranges: u64,
    busy: u64,
    /// The latest busy stretches, which do not touch: each one's start and end.
    stretches: BTreeMap<u64, u64>,
    /// The end of the latest stretch that was forgotten.
    horizon: u64,
    waits: Durations,
    wait_count: u64,
    wait_total: u64,
    wait_max: u64,
}

/// Whether `nvtx::cuda` named the track: `stream 7`, `default stream`, or `NAME (stream 7)`.
fn is_stream(track: &str) -> bool {
    let label = track.rsplit_once(" (").map_or(track, |(_, label)| label);
    label.starts_with("stream ") || label.starts_with("default stream")
}

impl Usage {
    /// Counts the time once, however many ranges cover it.
    fn cover(&mut self, start: u64, end: u64) {
        let (mut start, mut end) = (start.max(self.horizon), end.max(start).max(self.horizon));
        while let Some((&other_start, &other_end)) = self
            .stretches
            .range(..=end)
            .next_back()
            .filter(|other| *other.1 >= start)
        {
            self.stretches.remove(&other_start);
            self.busy -= other_end - other_start;
            (start, end) = (start.min(other_start), end.max(other_end));
        }
        self.stretches.insert(start, end);
        self.busy += end - start;
        if self.stretches.len() > REMEMBERED {
            self.horizon = self.stretches.pop_first().map_or(0, |(_, end)| end);
        }
    }

    fn waits(&mut self) -> Option<Waits> {
        let (count, max) = (self.wait_count, self.wait_max);
        let mut percentile = |percent| Some(self.waits.percentile(percent, count)?.min(max));
        Some(Waits {
            p50: percentile(50)?,
            p99: percentile(99)?,
            mean: self.wait_total / count,
            max,
        })
    }
}

impl Streams {
    fn usage(&mut self, process: usize, track: &str) -> &mut Usage {
        self.tracks[process].entry(track.into()).or_default()
    }

    /// The busiest first. `length` is that of the whole recording.
    pub(crate) fn into_rows(self, names: &Names, length: u64) -> Vec<Stream> {
        let mut rows = Vec::new();
        for (process, tracks) in names.processes.iter().zip(self.tracks) {
            for (name, mut usage) in tracks {
                let waits = usage.waits();
                if waits.is_some() || is_stream(&name) {
                    let share = usage.busy as f64 / length.max(usage.busy).max(1) as f64;
                    let owner = Owner::new(process, None);
                    rows.push(Stream {
                        owner,
                        name,
                        ranges: usage.ranges,
                        busy: usage.busy,
                        share,
                        waits,
                    });
                }
            }
        }
        rows.sort_by(|a, b| b.busy.cmp(&a.busy).then_with(|| a.name.cmp(&b.name)));
        rows
    }
}

impl Sink for Streams {
    fn process(&mut self, _: &ProcessInfo) {
        self.tracks.push(HashMap::new());
    }

    fn deferred(
        &mut self,
        process: usize,
        opening: &Opening,
        end: Option<u64>,
        track: &str,
        _: GpuTime,
    ) {
        if let Some(end) = end
            && !track.is_empty()
        {
            let usage = self.usage(process, track);
            usage.ranges += 1;
            usage.cover(opening.time, end);
        }
    }

    fn waited(&mut self, process: usize, track: &str, nanos: u64) {
        let usage = self.usage(process, track);
        usage.waits.add(nanos);
        usage.wait_count += 1;
        usage.wait_total = usage.wait_total.saturating_add(nanos);
        usage.wait_max = usage.wait_max.max(nanos);
    }
}

#[cfg(test)]
mod tests {
    use super::Usage;
    use proptest::prelude::*;

    proptest! {
        #![proptest_config(crate::fuzz::seeded(256))]

        #[test]
        fn busy_time_is_the_union_of_the_ranges(
            ranges in prop::collection::vec((0..80_u64, 0..15_u64), 0..20),
        ) {
            let mut usage = Usage::default();
            ranges
                .iter()
                .for_each(|&(start, length)| usage.cover(start, start + length));
            let is_covered = |moment: &u64| {
                ranges
                    .iter()
                    .any(|&(start, length)| (start..start + length).contains(moment))
            };
            prop_assert_eq!(usage.busy, (0..100).filter(is_covered).count() as u64);
        }
    }
}
