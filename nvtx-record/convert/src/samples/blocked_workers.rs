//! Finds the call that holds up async workers the most. Each block may be too short to show in any
//! one request.

use super::Sampled;
use foldhash::HashMap;

/// It takes so many sightings, which stand for one part in so many of the recording.
const FEWEST: usize = 3;
const SMALLEST_SHARE: u64 = 150;

impl Sampled {
    /// A sentence, if there was such a call between these times.
    pub(crate) fn blocked_workers(&self, from: u64, to: u64) -> Option<String> {
        let (load, mut sites) = (&self.samples.load, HashMap::default());
        let length = load
            .last()?
            .time
            .min(to)
            .saturating_sub(load.first()?.time.max(from));
        let threads = self
            .samples
            .processes
            .iter()
            .flat_map(|process| &process.threads);
        for block in threads.flat_map(|thread| &thread.blocks) {
            if (from..=to).contains(&block.first)
                && block
                    .stack
                    .is_some_and(|stack| self.async_stacks.contains(&stack))
                && let Some(site) = self.site(block).filter(|site| site.is_held_up())
            {
                let (nanos, count) = sites.entry(site).or_insert((0_u64, 0));
                (*nanos, *count) = (nanos.saturating_add(block.nanos()), *count + 1);
            }
        }
        let (site, (nanos, count)) = sites.into_iter().max_by_key(|&(_, sums)| sums)?;
        if count < FEWEST || nanos < length / SMALLEST_SHARE {
            return None;
        }
        // Sampling misses many short blocks, so their time would be far too low to give.
        Some(format!(
            "async workers were seen blocked {count} times {}",
            self.describe(&site, None)?
        ))
    }
}
