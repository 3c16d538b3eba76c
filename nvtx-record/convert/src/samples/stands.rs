//! Says where each thread stands, for a program that makes no events.

use super::{Samples, Sighting, Thread};
use crate::report::text::{shortened, shortened_to, time};
use std::fmt::Write;

const SHOWN_GROUPS: usize = 40;
const SHOWN_THREADS: usize = 4;
const SHOWN_FRAMES: usize = 24;

/// Its last sighting that has a stack, unless it is blocked without one.
fn latest(thread: &Thread) -> Option<&Sighting> {
    let block = thread.blocks.last();
    if block.is_some_and(|block| block.last >= thread.last_seen) {
        return block;
    }
    thread.runs.last()
}

impl Samples {
    /// Each living thread's state and stack. Threads that stand in one place share an entry.
    pub fn where_threads_stand(&self) -> String {
        let mut text = String::new();
        for process in self.processes.iter().filter(|process| !process.has_ended) {
            let newest = process
                .threads
                .iter()
                .map(|thread| thread.last_seen)
                .max()
                .unwrap_or(0);
            let is_alive = |thread: &&Thread| newest - thread.last_seen < 1_000_000_000;
            let place =
                |thread: &Thread| latest(thread).map(|sighting| (sighting.call, sighting.stack));
            let mut threads: Vec<_> = process.threads.iter().filter(is_alive).collect();
            threads.sort_by_key(|thread| place(thread));
            let mut groups: Vec<_> = threads.chunk_by(|a, b| place(a) == place(b)).collect();
            groups.sort_by_key(|group| group.len());
            let _ = writeln!(
                text,
                "Where the threads of process {} ({}) stand:",
                process.id,
                shortened(&process.name)
            );
            for group in groups.iter().take(SHOWN_GROUPS) {
                text += &self.describe_group(group);
            }
            if groups.len() > SHOWN_GROUPS {
                let _ = writeln!(
                    text,
                    "... and in {} more places",
                    groups.len() - SHOWN_GROUPS
                );
            }
        }
        text.trim_end().into()
    }

    fn describe_group(&self, threads: &[&Thread]) -> String {
        let name = |thread: &&Thread| format!("{} \"{}\"", thread.id, shortened(&thread.name));
        let mut names: Vec<_> = threads.iter().take(SHOWN_THREADS).map(name).collect();
        if threads.len() > SHOWN_THREADS {
            names.push(format!("{} more", threads.len() - SHOWN_THREADS));
        }
        let sighting = latest(threads[0]);
        let state = match sighting.and_then(|sighting| {
            Some((
                self.call(sighting)?,
                sighting.last - sighting.first.min(sighting.last),
            ))
        }) {
            Some((call, nanos)) => format!(
                "blocked in {}, for at least {}",
                shortened(call),
                time(nanos)
            ),
            None => "running".into(),
        };
        let mut text = format!("  thread {}: {state}\n", names.join(", "));
        let frames: Vec<_> = self
            .stack(sighting.and_then(|sighting| sighting.stack))
            .collect();
        // Beyond the first frames, only the user's own are worth their lines.
        for (depth, frame) in frames.iter().enumerate() {
            if depth < SHOWN_FRAMES / 2 || frame.is_own && depth < 4 * SHOWN_FRAMES {
                let _ = writeln!(
                    text,
                    "      {}",
                    shortened_to(&(frame.name() + &frame.place()), 200)
                );
            }
        }
        text
    }
}
