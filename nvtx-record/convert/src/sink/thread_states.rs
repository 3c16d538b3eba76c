//! Puts what the command saw of a thread into the trace: a row of its states, and its stacks.

use super::messages::{CallStack, Interned, InternedText, Mapping, PerfSample, StackFrame};
use super::perfetto::{Shape, Trace};
use crate::model::{Field, Label, Opening, Value};
use crate::samples::{SampledThread, Samples, Sighting};
use foldhash::HashMap;
use std::rc::Rc;

/// Shorter waits for a CPU are not drawn.
const SHORTEST_WAIT: u64 = 500_000;
/// How many frames a blocked slice names. Its sample has them all.
const NAMED_FRAMES: usize = 32;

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
        let waits = thread
            .waits
            .iter()
            .filter(|wait| wait.nanos >= SHORTEST_WAIT && wait.until > thread.first_seen);
        let waits = waits.map(|wait| (wait.until.saturating_sub(wait.nanos), wait.until, None));
        let mut states: Vec<_> = thread
            .blocks
            .iter()
            .map(|block| (block.from, block.to, Some(block)))
            .chain(waits)
            .collect();
        states.sort_by_key(|state| state.0);
        let (mut time, to) = (from.max(thread.first_seen), to.min(thread.last_seen));
        let mut slice = |name: String, fields, end: u64| {
            if time < end.min(to) {
                trace.open(
                    Shape::Slice,
                    track,
                    &Opening {
                        label: self.label(name),
                        time,
                        fields,
                    },
                    None,
                );
                time = end.min(to);
                trace.close(track, time, &[]);
            }
        };
        for (index, &(start, mut end, block)) in states.iter().enumerate() {
            slice("running".into(), Vec::new(), start);
            let Some(block) = block else {
                slice("waiting for a CPU".into(), Vec::new(), end);
                continue;
            };
            // A thread that has been woken looks blocked until it runs.
            end = states.get(index + 1).map_or(end, |next| next.0.min(end));
            if end > from && start < to {
                slice(
                    format!("blocked in {}", samples.call(block).unwrap_or("?")),
                    stack_fields(samples, block),
                    end,
                );
            }
        }
        slice("running".into(), Vec::new(), to);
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

/// The innermost frames and the first of the user's own, with their files and lines.
fn stack_fields(samples: &Samples, block: &Sighting) -> Vec<Field> {
    let frames = samples.stack(block.stack).take(NAMED_FRAMES);
    let len = frames
        .clone()
        .position(|frame| frame.is_own)
        .map_or(4, |own| own + 1);
    let field = |(depth, frame): (usize, &crate::samples::Frame)| Field {
        name: format!("frame {depth:02}"),
        value: Value::Text(frame.name() + &frame.place()),
    };
    frames.take(len).enumerate().map(field).collect()
}
