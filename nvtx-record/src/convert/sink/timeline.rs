//! Lays events out on the tracks of a Perfetto trace.

use super::lanes::Lanes;
use super::perfetto::{Shape, Trace};
use super::{Place, Scope, Sink, ThreadInfo};
use crate::convert::model::{Ending, Field, Label, Opening, Value};
use std::collections::HashMap;
use std::fs::File;
use std::io;

pub(in crate::convert) struct Timeline {
    trace: Trace,
    processes: Vec<Process>,
    threads: Vec<Thread>,
    stacks: Vec<Stack>,
}

#[derive(Default)]
struct Process {
    id: u32,
    track: u64,
    /// The lanes of deferred events, by their track's name.
    lanes: HashMap<String, Lanes>,
    counters: HashMap<String, u64>,
    notices: Option<u64>,
}

struct Thread {
    track: u64,
    name: String,
}

/// A thread's tracks for one domain.
#[derive(Default)]
struct Stack {
    track: Option<u64>,
    ranges: Option<Box<Lanes>>,
}

impl Timeline {
    pub(in crate::convert) fn new(file: File) -> Self {
        Self { trace: Trace::new(file), processes: Vec::new(), threads: Vec::new(), stacks: Vec::new() }
    }

    pub(in crate::convert) fn flush(&mut self) -> io::Result<()> {
        self.trace.flush()
    }

    #[inline(always)]
    fn stack(&mut self, place: Place) -> &mut Stack {
        if place.stack >= self.stacks.len() {
            self.stacks.resize_with(place.stack + 1, Stack::default);
        }
        &mut self.stacks[place.stack]
    }

    /// Each domain has its own stack, so it needs its own track.
    #[inline(always)]
    fn track(&mut self, place: Place, label: &Label) -> u64 {
        self.stack(place).track.unwrap_or_else(|| {
            let thread = self.threads[place.thread].track;
            let track = if label.domain_id == 0 { thread } else { self.trace.track(thread, &label.domain) };
            *self.stack(place).track.insert(track)
        })
    }

    /// Writes the beginnings that the trace lacks, outermost first, so that equal times keep their order.
    #[inline(always)]
    fn show(&mut self, track: u64, stack: &[Scope]) {
        let shown = stack.iter().rposition(|scope| scope.is_shown.get()).map_or(0, |position| position + 1);
        for scope in &stack[shown..] {
            scope.is_shown.set(true);
            self.trace.open(Shape::Slice, track, &scope.opening);
        }
    }

    #[inline(always)]
    fn end(&mut self, track: u64, start: u64, ending: &Ending) {
        match ending {
            Ending::Closed(time, fields) => self.trace.close(track, start.max(*time), fields),
            Ending::Lost(time) => {
                let lost = Field { name: "nvtx.end_is_missing".into(), value: Value::Bool(true) };
                self.trace.close(track, start.max(*time), &[lost]);
            }
            Ending::Never => {}
        }
    }
}

impl Sink for Timeline {
    fn process(&mut self, id: u32, program: &str) {
        self.processes.push(Process { id, track: self.trace.process(id, program), ..Process::default() });
    }

    fn thread(&mut self, ThreadInfo { number, process, id, name }: &ThreadInfo) {
        let process = self.processes[*process].id;
        match self.threads.get(*number) {
            Some(known) if known.name == *name => {}
            Some(known) => _ = self.trace.thread(known.track, process, *id, name),
            None => self.threads.push(Thread { track: self.trace.thread(0, process, *id, name), name: name.clone() }),
        }
    }

    #[inline(always)]
    fn scope(&mut self, place: Place, stack: &[Scope], ending: &Ending) {
        let Some(Scope { opening, .. }) = stack.last() else { return };
        let track = self.track(place, &opening.label);
        self.show(track, stack);
        self.end(track, opening.time, ending);
    }

    fn mark(&mut self, place: Place, stack: &[Scope], mark: &Opening) {
        let track = self.track(place, &mark.label);
        self.show(track, stack);
        self.trace.open(Shape::Instant, track, mark);
    }

    /// A start/end range goes under the thread that started it.
    fn range(&mut self, place: Place, opening: &Opening, ending: &Ending) {
        let mut lanes = self.stack(place).ranges.take().unwrap_or_default();
        let thread = self.threads[place.thread].track;
        let mut new_track = || self.trace.track(thread, format!("{} ranges", opening.label.domain).trim_start());
        let track = match *ending {
            Ending::Closed(end, _) | Ending::Lost(end) => lanes.place(opening.time, end.max(opening.time), new_track),
            Ending::Never => new_track(),
        };
        self.stack(place).ranges = Some(lanes);
        self.trace.open(Shape::Slice, track, opening);
        self.end(track, opening.time, ending);
    }

    fn deferred(&mut self, process: usize, opening: &Opening, end: Option<u64>, track: &str) {
        let untitled = || format!("{} deferred", opening.label.domain).trim_start().into();
        let title = if track.is_empty() { untitled() } else { track.to_owned() };
        let process = &mut self.processes[process];
        let lanes = process.lanes.entry(title.clone()).or_default();
        let track = lanes.place(opening.time, end.unwrap_or(opening.time), || self.trace.track(process.track, &title));
        self.trace.open(if end.is_some() { Shape::Slice } else { Shape::Instant }, track, opening);
        end.into_iter().for_each(|end| self.trace.close(track, end, &[]));
    }

    fn sample(&mut self, process: usize, Opening { label, time, fields }: &Opening, unit: &str) {
        let process = &mut self.processes[process];
        for (field, number) in fields.iter().filter_map(|field| Some((field, field.value.as_number()?))) {
            let parts = [&*label.domain, &label.name, &field.name];
            let title = parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join(": ");
            let new_track = |title: &String| self.trace.counter_track(process.track, title, unit);
            let track = *process.counters.entry(title).or_insert_with_key(new_track);
            self.trace.sample(track, *time, number);
        }
    }

    fn notice(&mut self, process: usize, time: u64, text: &str) {
        let process = &mut self.processes[process];
        let track = *process.notices.get_or_insert_with(|| self.trace.track(process.track, "recording"));
        let label = Label { name: text.into(), ..Label::default() }.into();
        self.trace.open(Shape::Instant, track, &Opening { label, time, fields: Vec::new() });
    }
}
