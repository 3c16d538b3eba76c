//! Puts what the command saw of a thread into the trace: a row of its states, and its stacks.

use super::messages::{CallStack, Interned, InternedText, Mapping, PerfSample, StackFrame};
use super::perfetto::{Shape, Trace};
use crate::model::{Field, Label, Opening, Value};
use crate::samples::{SampledThread, Samples, Sighting, Thread};
use foldhash::HashMap;
use std::rc::Rc;

/// Shorter waits for a CPU are not drawn.
const SHORTEST_WAIT: u64 = 500_000;
/// How many frames a blocked slice names. Its sample has them all.
const NAMED_FRAMES: usize = 32;

#[derive(Clone, Copy, Debug)]
enum State<'a> {
    Running,
    Runnable,
    Blocked(&'a Sighting),
    Unknown,
}

#[derive(Default)]
pub(super) struct ThreadStates {
    labels: HashMap<String, Rc<Label>>,
    /// The trace's ids for each recording's stacks and frames, by the address of its samples.
    stacks: HashMap<(usize, u32), u64>,
    frames: HashMap<(usize, u32), u64>,
    modules: HashMap<String, u64>,
}

impl ThreadStates {
    fn label(&mut self, name: String) -> Rc<Label> {
        let new = |name: &String| Label::new(name, 0, "", 0, "thread state").into();
        Rc::clone(self.labels.entry(name).or_insert_with_key(new))
    }

    /// Draws the part between two times.
    pub(super) fn draw(
        &mut self,
        trace: &mut Trace,
        track: u64,
        sampled: &SampledThread,
        (from, to): (u64, u64),
    ) {
        let (thread, samples) = (sampled.get(), &sampled.all.samples);
        for (start, end, state) in states(thread) {
            let (time, end) = (start.max(from), end.min(to));
            if time >= end {
                continue;
            }
            let (name, fields) = match state {
                State::Running => ("running".into(), Vec::new()),
                State::Unknown => ("running or blocked".into(), Vec::new()),
                State::Runnable => ("waiting for a CPU".into(), Vec::new()),
                State::Blocked(block) => (
                    format!("blocked in {}", samples.call(block).unwrap_or("?")),
                    stack_fields(samples, block),
                ),
            };
            let label = self.label(name);
            let opening = Opening {
                label,
                time,
                fields,
            };
            trace.open(Shape::Slice, track, &opening, None);
            trace.close(track, end, &[]);
        }
    }

    /// The ids are those of the process and the thread in the trace.
    pub(super) fn add_samples(
        &mut self,
        trace: &mut Trace,
        ids: [u32; 2],
        sampled: &SampledThread,
        (from, to): (u64, u64),
    ) {
        for sighting in sampled.get().blocks.iter().chain(&sampled.get().runs) {
            if let Some(stack) = sighting.stack
                && sighting.last >= from
                && sighting.first <= to
            {
                let sample = PerfSample {
                    cpu: 0,
                    process: ids[0],
                    thread: ids[1],
                    stack: self.intern(trace, sampled, stack),
                };
                trace.stack_sample(sighting.first.max(from), sample);
            }
        }
    }

    fn intern(&mut self, trace: &mut Trace, sampled: &SampledThread, stack: u32) -> u64 {
        let (all, samples) = (Rc::as_ptr(&sampled.all).addr(), &sampled.all.samples);
        if let Some(&known) = self.stacks.get(&(all, stack)) {
            return known;
        }
        let (mut interned, mut frames) = (Interned::default(), Vec::new());
        for &place in samples
            .stacks
            .get(stack as usize)
            .into_iter()
            .flatten()
            .rev()
        {
            let Some(frame) = samples.frames.get(place as usize) else {
                continue;
            };
            let next = self.modules.len() as u64 + 1;
            let mapping = *self.modules.entry(frame.module.clone()).or_insert_with(|| {
                interned.mapping_paths.push(InternedText {
                    id: next,
                    text: frame.module.clone(),
                });
                interned.mappings.push(Mapping {
                    id: next,
                    path: vec![next],
                });
                next
            });
            let id = self.frames.len() as u64 + 1;
            frames.push(*self.frames.entry((all, place)).or_insert_with(|| {
                interned.function_names.push(InternedText {
                    id,
                    text: frame.name(),
                });
                interned.frames.push(StackFrame {
                    id,
                    name: id,
                    mapping,
                    address: frame.address,
                });
                id
            }));
        }
        let id = self.stacks.len() as u64 + 1;
        interned.stacks.push(CallStack { id, frames });
        trace.intern_all(interned);
        self.stacks.insert((all, stack), id);
        id
    }
}

/// A thread's states, each with its start and end, in the order of time and with no overlap.
fn states(thread: &Thread) -> Vec<(u64, u64, State<'_>)> {
    // They are ordered by the poll that found them, because their starts are only estimates. A
    // wait that is found together with a block came before it.
    let mut found = Vec::new();
    for wait in &thread.waits {
        if wait.nanos >= SHORTEST_WAIT && wait.until > thread.first_seen {
            let start = wait.until.saturating_sub(wait.nanos);
            found.push((wait.until, start, wait.until, State::Runnable));
        }
    }
    for block in &thread.blocks {
        found.push((block.first, block.from, block.to, State::Blocked(block)));
    }
    found.sort_by_key(|&(poll, ..)| poll);

    let (mut states, mut time) = (Vec::new(), thread.first_seen);
    let mut add = |end: u64, state| {
        let end = end.min(thread.last_seen);
        if time < end {
            states.push((time, end, state));
            time = end;
        }
    };
    for (index, &(_, start, mut end, state)) in found.iter().enumerate() {
        // A thread that has been woken looks blocked until it runs.
        if let (State::Blocked(_), Some(&(_, next_start, ..))) = (state, found.get(index + 1)) {
            end = end.min(next_start);
        }
        add(start, State::Unknown);
        add(end, state);
    }
    add(thread.last_seen, State::Unknown);

    // Blocks can go unseen, so the gaps count as running only if its CPU time nearly fills them.
    let is_gap = |state: &State<'_>| matches!(state, State::Unknown);
    let gaps = states.iter().filter(|(.., state)| is_gap(state));
    let unknown: u64 = gaps.map(|(start, end, _)| end - start).sum();
    if thread.running >= unknown / 4 * 3 {
        for (.., state) in &mut states {
            if is_gap(state) {
                *state = State::Running;
            }
        }
    }
    states
}

/// The innermost frames and the first of the user's own, with their files and lines.
fn stack_fields(samples: &Samples, block: &Sighting) -> Vec<Field> {
    let frames = samples.stack(block.stack).take(NAMED_FRAMES);
    let len = frames
        .clone()
        .position(|frame| frame.is_own)
        .map_or(4, |own| own + 1);
    let field = |(depth, frame): (usize, &crate::samples::Frame)| Field {
        name: format!("frame {depth:02}").into(),
        value: Value::Text(frame.name() + &frame.place()),
    };
    frames.take(len).enumerate().map(field).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::samples::Wait;

    const MS: u64 = 1_000_000;

    /// The poll at 12 ms finds a wait and a block. The block ends in another wait.
    fn sleeper(running_ms: u64) -> Thread {
        let wait = |until, nanos| Wait {
            until: until * MS,
            nanos: nanos * MS,
            ..Wait::default()
        };
        Thread {
            last_seen: 230 * MS,
            running: running_ms * MS,
            waits: vec![wait(12, 1), wait(220, 8)],
            blocks: vec![Sighting {
                from: 10 * MS,
                first: 12 * MS,
                last: 216 * MS,
                to: 218 * MS,
                ..Sighting::default()
            }],
            ..Thread::default()
        }
    }

    fn described(thread: &Thread) -> String {
        let describe = |(start, end, state): (u64, u64, State<'_>)| match state {
            State::Blocked(_) => format!("{}-{} Blocked", start / MS, end / MS),
            _ => format!("{}-{} {state:?}", start / MS, end / MS),
        };
        Vec::from_iter(states(thread).into_iter().map(describe)).join(", ")
    }

    #[test]
    fn only_a_later_wait_for_a_cpu_cuts_a_block_short() {
        assert_eq!(
            described(&sleeper(20)),
            "0-11 Running, 11-12 Runnable, 12-212 Blocked, 212-220 Runnable, 220-230 Running"
        );
    }

    #[test]
    fn a_thread_is_not_called_running_for_much_longer_than_its_cpu_time() {
        assert_eq!(
            described(&sleeper(5)),
            "0-11 Unknown, 11-12 Runnable, 12-212 Blocked, 212-220 Runnable, 220-230 Unknown"
        );
    }
}
