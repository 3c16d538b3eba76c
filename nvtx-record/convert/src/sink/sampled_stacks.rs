//! Adds up the sampled stacks under the ranges that were open around them.

use crate::process_table::Names;
use crate::samples::{CallAndStack, Sampled, SampledThread};
use foldhash::HashMap;
use std::collections::BTreeMap;
use std::rc::Rc;

#[derive(Default)]
pub(super) struct SampledStacks {
    /// By the numbers of the threads.
    threads: HashMap<usize, Cursor>,
    /// By thread, the call around the sample, and the sample's call and stack.
    nanos: HashMap<(usize, Option<usize>, CallAndStack), u64>,
}

struct Cursor {
    sampled: SampledThread,
    window: (u64, u64),
    /// How many of the thread's blocks and runs have been taken, and when the next was seen.
    taken: [usize; 2],
    next: u64,
}

impl SampledStacks {
    pub(super) fn add_thread(
        &mut self,
        thread: usize,
        sampled: &SampledThread,
        window: (u64, u64),
    ) {
        self.threads.insert(
            thread,
            Cursor {
                sampled: sampled.clone(),
                window,
                taken: [0; 2],
                next: 0,
            },
        );
    }

    /// Puts the thread's samples up to this time under a node of the call tree.
    pub(super) fn take(&mut self, thread: usize, time: u64, call: Option<usize>) {
        let Some(cursor) = self
            .threads
            .get_mut(&thread)
            .filter(|cursor| cursor.next <= time)
        else {
            return;
        };
        cursor.next = u64::MAX;
        for (taken, sightings) in cursor
            .taken
            .iter_mut()
            .zip([&cursor.sampled.get().blocks, &cursor.sampled.get().runs])
        {
            for sighting in &sightings[*taken..] {
                if sighting.first > time {
                    cursor.next = cursor.next.min(sighting.first);
                    break;
                }
                *taken += 1;
                let nanos = sighting
                    .to
                    .min(cursor.window.1)
                    .saturating_sub(sighting.from.max(cursor.window.0));
                if nanos > 0 {
                    let sum = self
                        .nanos
                        .entry((thread, call, [sighting.call, sighting.stack]))
                        .or_default();
                    *sum = sum.saturating_add(nanos);
                }
            }
        }
    }

    /// Each stack's frames, the outermost first, and its time. `ranges` gives those of a node.
    pub(super) fn finish(
        self,
        names: &Names,
        ranges: impl Fn(usize) -> Vec<String>,
    ) -> BTreeMap<Vec<String>, u64> {
        let mut stacks = BTreeMap::new();
        for ((thread, node, [call, stack]), nanos) in self.nanos {
            let all: &Rc<Sampled> = &self.threads[&thread].sampled.all;
            let mut frames = node.map_or_else(
                || vec![format!("thread {}", names.threads[thread].1.name)],
                &ranges,
            );
            frames.extend(
                all.samples
                    .stack(stack)
                    .rev()
                    .map(|frame| frame.name() + &frame.place()),
            );
            let call = call.and_then(|call| all.samples.calls.get(call as usize));
            frames.extend(call.map(|call| format!("[blocked in {call}]")));
            let sum: &mut u64 = stacks.entry(frames).or_default();
            *sum = sum.saturating_add(nanos);
        }
        stacks
    }
}
