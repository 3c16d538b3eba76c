//! Finds a track for each range that may overlap others. Slices on one Perfetto track must nest;
//! tracks with the same name and parent are shown as one.

use super::perfetto::MAX_DEPTH;
use std::collections::{BTreeSet, VecDeque};

/// How many of the main lane's outermost ranges are remembered, so that a later range can enclose
/// them.
const REMEMBERED: usize = 16_384;

/// Ranges usually come in the order of their ends. Any order is right, but may take more lanes.
#[derive(Default)]
pub(super) struct Lanes {
    main: Option<u64>,
    /// Each one's start and end, and how deep it is nested inside.
    outermost: VecDeque<(u64, u64, usize)>,
    /// The end of the latest range that was forgotten.
    horizon: u64,
    /// Each other lane's last end and track.
    others: BTreeSet<(u64, u64)>,
}

impl Lanes {
    pub(super) fn place(&mut self, start: u64, end: u64, new_track: impl FnMut() -> u64) -> u64 {
        if self.nest(start, end) {
            return *self.main.get_or_insert_with(new_track);
        }
        self.place_apart(start, end, new_track)
    }

    /// Finds a lane in which the range neither encloses another nor lies in one.
    pub(super) fn place_apart(
        &mut self,
        start: u64,
        end: u64,
        mut new_track: impl FnMut() -> u64,
    ) -> u64 {
        let free = self.others.range(..=(start, u64::MAX)).next_back().copied();
        let track = free
            .and_then(|lane| self.others.take(&lane))
            .map_or_else(&mut new_track, |(_, track)| track);
        self.others.insert((end, track));
        track
    }

    /// Takes the range if it comes after or encloses all that are in the main lane. Events of equal
    /// time are read in the order written, so an enclosing range must start strictly earlier.
    fn nest(&mut self, start: u64, end: u64) -> bool {
        let before = self
            .outermost
            .partition_point(|&(other, ..)| other <= start);
        let earliest = before
            .checked_sub(1)
            .map_or(self.horizon, |last| self.outermost[last].1);
        if start < earliest
            || self
                .outermost
                .back()
                .is_some_and(|&(_, last, _)| end < last)
        {
            return false;
        }
        let height = self
            .outermost
            .range(before..)
            .map(|range| range.2)
            .max()
            .unwrap_or(0);
        if height == MAX_DEPTH {
            return false;
        }
        self.outermost.truncate(before);
        if self.outermost.len() == REMEMBERED {
            self.horizon = self.outermost.pop_front().map_or(0, |(_, end, _)| end);
        }
        self.outermost.push_back((start, end, height + 1));
        true
    }
}

#[cfg(test)]
mod tests {
    use super::Lanes;
    use proptest::prelude::*;

    proptest! {
        #![proptest_config(crate::fuzz::seeded(512))]

        /// Replays each track as Perfetto does: a stable sort by time, then a stack.
        #[test]
        fn every_range_reads_back_as_itself(
            ranges in prop::collection::vec((0..30_u64, 0..12_u64), 0..40),
        ) {
            let (mut lanes, mut tracks, mut events) = (Lanes::default(), 0, Vec::new());
            for (index, &(start, length)) in ranges.iter().enumerate() {
                let track = lanes.place(start, start + length, || {
                    tracks += 1;
                    tracks
                });
                events.extend([(track, start, Some(index)), (track, start + length, None)]);
            }
            events.sort_by_key(|&(track, time, _)| (track, time));
            let mut stack = Vec::new();
            for (_, time, opens) in events {
                match opens {
                    Some(index) => stack.push(ranges[index]),
                    None => prop_assert_eq!(
                        stack.pop().map(|(start, length)| start + length),
                        Some(time)
                    ),
                }
            }
        }
    }
}
