//! Percentiles of durations, in a few kilobytes for each name however they are spread.

use std::collections::BTreeMap;

/// Up to this many durations are kept, and give exact percentiles.
const EXACT: usize = 128;
/// Each power of two is split into 2⁶ buckets, so a bucket's middle is within 0.8% of all in it.
const BUCKET_BITS: u32 = 6;

pub(super) enum Durations {
    Few(Vec<u64>),
    Many(Buckets),
}

/// Most buckets count little, so each has one byte, and a map holds what overflows.
#[derive(Default)]
pub(super) struct Buckets {
    first: usize,
    counts: Vec<u8>,
    overflow: BTreeMap<usize, u64>,
}

impl Default for Durations {
    fn default() -> Self {
        Self::Few(Vec::new())
    }
}

#[inline]
fn bucket_of(duration: u64) -> usize {
    let shift = duration.max(1).ilog2().saturating_sub(BUCKET_BITS);
    ((shift as usize) << BUCKET_BITS) + (duration >> shift) as usize
}

fn middle_of(bucket: usize) -> u64 {
    let shift = (bucket >> BUCKET_BITS).saturating_sub(1);
    (((bucket - (shift << BUCKET_BITS)) as u64) << shift) + (1 << shift) / 2
}

impl Buckets {
    #[inline]
    fn add(&mut self, duration: u64) {
        let bucket = bucket_of(duration);
        if bucket.wrapping_sub(self.first) >= self.counts.len() {
            self.widen(bucket);
        }
        let count = &mut self.counts[bucket - self.first];
        *count = count.wrapping_add(1);
        if *count == 0 {
            *self.overflow.entry(bucket).or_default() += 256;
        }
    }

    /// Makes room for the bucket's whole power of two, and no more.
    #[cold]
    fn widen(&mut self, bucket: usize) {
        let start = bucket >> BUCKET_BITS << BUCKET_BITS;
        let old_first = if self.counts.is_empty() {
            start
        } else {
            self.first
        };
        let (first, end) = (
            old_first.min(start),
            (old_first + self.counts.len()).max(start + (1 << BUCKET_BITS)),
        );
        let mut counts = vec![0; end - first];
        counts[old_first - first..][..self.counts.len()].copy_from_slice(&self.counts);
        (self.first, self.counts) = (first, counts);
    }

    /// The duration with this many at or below it.
    fn at_rank(&self, rank: u64) -> u64 {
        let mut seen = 0;
        let reaches_rank = |&(bucket, &count): &(usize, &u8)| {
            seen += u64::from(count) + self.overflow.get(&bucket).unwrap_or(&0);
            seen >= rank
        };
        (self.first..)
            .zip(&self.counts)
            .find(reaches_rank)
            .map_or(0, |(bucket, _)| middle_of(bucket))
    }
}

impl Durations {
    #[inline]
    pub(super) fn add(&mut self, duration: u64) {
        match self {
            Self::Many(buckets) => buckets.add(duration),
            Self::Few(durations) if durations.len() < EXACT => durations.push(duration),
            Self::Few(durations) => {
                let mut buckets = Buckets::default();
                for &duration in durations.iter().chain([&duration]) {
                    buckets.add(duration);
                }
                *self = Self::Many(buckets);
            }
        }
    }

    pub(super) fn merge(&mut self, other: Self) {
        match (&mut *self, other) {
            (_, Self::Few(durations)) => {
                for duration in durations {
                    self.add(duration);
                }
            }
            (Self::Few(_), many) => {
                let few = std::mem::replace(self, many);
                self.merge(few);
            }
            (Self::Many(buckets), Self::Many(other)) => {
                for (bucket, &count) in (other.first..).zip(&other.counts) {
                    let overflow = other.overflow.get(&bucket).unwrap_or(&0);
                    *buckets.overflow.entry(bucket).or_default() += overflow + u64::from(count);
                    if bucket.wrapping_sub(buckets.first) >= buckets.counts.len() {
                        buckets.widen(bucket);
                    }
                }
            }
        }
    }

    /// The least duration that this share of the `count` do not exceed. `None` if there are none.
    pub(super) fn percentile(&mut self, percent: u64, count: u64) -> Option<u64> {
        let rank = count.saturating_mul(percent).div_ceil(100);
        match self {
            Self::Many(buckets) => Some(buckets.at_rank(rank)),
            Self::Few(durations) => {
                durations.sort_unstable();
                durations.get(rank.checked_sub(1)? as usize).copied()
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Durations;
    use proptest::prelude::*;

    proptest! {
        #![proptest_config(crate::fuzz::seeded(64))]

        #[test]
        fn a_percentile_is_within_one_percent(
            spread in prop::collection::vec((any::<u64>(), 0..64_u32, 1..400_usize), 1..30),
            percent in 1..=100_u64,
        ) {
            let repeated = |&(bits, shift, times)| vec![bits >> shift; times];
            let mut all: Vec<u64> = spread.iter().flat_map(repeated).collect();
            let mut halves = [Durations::default(), Durations::default()];
            for (index, &duration) in all.iter().enumerate() {
                halves[usize::from(index >= spread[0].2)].add(duration);
            }
            let [mut durations, other] = halves;
            durations.merge(other);
            all.sort_unstable();
            let exact = all[(all.len() * percent as usize).div_ceil(100) - 1];
            let found = durations.percentile(percent, all.len() as u64).unwrap();
            prop_assert!(found.abs_diff(exact) <= exact / 100, "{found} for {exact}");
        }
    }
}
