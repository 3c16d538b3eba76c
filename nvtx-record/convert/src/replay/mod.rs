//! The second stage: pairs the openings and closings of ranges, and hands whole ones to a sink.

mod fields;
mod frames;
mod gpu_waits;
mod halves;
mod launches;
mod ranges;
mod sampling;
mod spans;
mod stacks;
mod threads;
mod usage;

use super::device_ranges::DeviceRanges;
use super::model::{Ending, Events, Field, Link, Opening, ThreadHeader};
use super::process_table::{Metadata, Names, ProcessTable};
use super::report::GpuTime;
use super::row_names::{RowNames, Titles};
use super::samples::Sampled;
use super::selection::Selection;
use super::sink::{Place, Sink};
use foldhash::{HashMap, HashSet};
use halves::{Outcome, Submitted};
use nvtx_tool::__private::Half;
use ranges::Started;
use spans::{Spans, Step};
use stacks::Stack;
use std::collections::BTreeSet;
use std::rc::Rc;
use threads::Thread;

pub(super) struct Replay<S> {
    pub(super) sink: S,
    selection: Selection,
    process_table: ProcessTable,
    row_names: RowNames,
    /// How many stacks the sink has been told of, in all files.
    stacks: usize,
    /// The times of the first and the last event, whether or not they are selected.
    first: u64,
    last: u64,
    /// The names of the file's ranges that may have ended among its dropped events.
    unsure: BTreeSet<String>,
    /// The threads whose samples the sink has been given.
    given_samples: HashSet<(usize, (usize, usize))>,
    file: FileState,
}

/// When the events happened.
pub(super) struct Extent {
    pub(super) first: u64,
    pub(super) last: u64,
    /// `None` if there were none.
    pub(super) whole_length: Option<u64>,
    pub(super) selected_length: u64,
}

/// All that is forgotten at the end of a file.
#[derive(Default)]
struct FileState {
    metadata: Rc<Metadata>,
    /// What puts its times on the common timeline.
    shift: u64,
    /// The time of its last event.
    last: u64,
    sampled: Option<Rc<Sampled>>,
    /// Each process's place among the samples, by the sink's number for it.
    sampled_processes: HashMap<usize, Option<usize>>,
    /// The sink's number for each process, by its serial number.
    processes: HashMap<u32, usize>,
    threads: Vec<Thread>,
    threads_by_serial: HashMap<u64, usize>,
    current: usize,
    stacks: Vec<Stack>,
    /// By thread and domain.
    stacks_by_domain: HashMap<(usize, u32), usize>,
    /// The current thread's last domain, and its stack.
    last_stack: Option<(u32, usize)>,
    /// Names given by other threads, by process and thread id.
    names: HashMap<(usize, u32), String>,
    /// By process and id.
    starts: HashMap<(usize, u64), Started>,
    /// Each with the number of its thread.
    ends: HashMap<(usize, u64), (Ending, usize)>,
    spans: Spans,
    device_ranges: DeviceRanges,
    halves: Vec<Submitted>,
}

/// When a file's recording ended, within the window.
#[derive(Clone, Copy)]
struct FileEnd {
    time: u64,
    last_event: u64,
    lacks_closings: bool,
}

impl<S: Sink> Replay<S> {
    pub(super) fn new(sink: S, selection: Selection, row_names: RowNames) -> Self {
        let (process_table, file) = Default::default();
        Self {
            sink,
            selection,
            process_table,
            row_names,
            stacks: 0,
            first: u64::MAX,
            last: 0,
            unsure: BTreeSet::new(),
            given_samples: HashSet::default(),
            file,
        }
    }

    pub(super) fn begin_file(
        &mut self,
        metadata: Metadata,
        shift: u64,
        sampled: Option<Rc<Sampled>>,
        device_ranges: DeviceRanges,
    ) {
        let whole_after = match metadata.whole_after {
            0 => 0,
            time => time.saturating_add(shift),
        };
        self.file = FileState {
            spans: Spans::new(whole_after),
            sampled,
            device_ranges,
            metadata: metadata.into(),
            shift,
            ..FileState::default()
        };
    }

    pub(super) fn finish(self) -> (S, Names, Titles, Extent) {
        let selected_length = self
            .selection
            .cut_end(self.last)
            .saturating_sub(self.selection.cut_start(self.first));
        let extent = Extent {
            first: self.first,
            last: self.last,
            whole_length: self.last.checked_sub(self.first),
            selected_length,
        };
        (
            self.sink,
            self.process_table.finish(),
            self.row_names.finish(),
            extent,
        )
    }

    /// What the report is to say of the last file.
    pub(super) fn take_note(&mut self) -> Option<String> {
        const MAX_NAMED: usize = 8;
        let unsure = std::mem::take(&mut self.unsure);
        let more = if unsure.len() > MAX_NAMED {
            ", ..."
        } else {
            ""
        };
        let names: Vec<_> = unsure.into_iter().take(MAX_NAMED).collect();
        if names.is_empty() {
            return None;
        }
        Some(format!(
            "these ranges have no end in the log, which may be among the dropped events: {}{more}",
            names.join(", ")
        ))
    }

    /// How a range ended that has no end in its file.
    fn missing_end(&mut self, place: Place, opening: &Opening, end: FileEnd) -> Ending {
        if !end.lacks_closings {
            let time = self
                .end_of_process(place.process)
                .map_or(end.time, |time| time.min(end.time));
            return Ending::Open(time.max(opening.time));
        }
        // It lasted at least until the last event.
        self.unsure.insert(opening.label.name.clone());
        Ending::Lost(end.last_event.max(opening.time))
    }

    /// Puts one of the file's times on the common timeline.
    #[inline(always)]
    fn time(&mut self, time: u64) -> u64 {
        let time = time.saturating_add(self.file.shift);
        self.file.last = self.file.last.max(time);
        time
    }

    /// Takes in the beginning of a mark or a range.
    #[inline(always)]
    fn begin(&mut self, opening: &mut Opening) {
        fields::name_apart(&[], &mut opening.fields);
        self.place_in_time(opening);
    }

    #[inline(always)]
    fn place_in_time(&mut self, opening: &mut Opening) {
        opening.time = self.time(opening.time);
        self.first = self.first.min(opening.time);
    }

    fn end_time(&mut self, time: u64) -> u64 {
        let time = self.time(time);
        self.selection.cut_end(time)
    }

    fn give_deferred(
        &mut self,
        process: usize,
        mut opening: Opening,
        end: Option<u64>,
        track: &str,
        mut gpu: GpuTime,
    ) {
        let end = end.map(|end| self.selection.cut_end(end));
        let is_kept = match end {
            Some(end) => self
                .selection
                .keeps_range(&opening, &Ending::Closed(end, Vec::new())),
            None => self.selection.keeps_instant(&opening),
        };
        if is_kept {
            opening.time = self.selection.cut_start(opening.time);
            match end {
                Some(_) => _ = self.row_names.name_range(&opening.label),
                None => self.row_names.name_mark(&opening.label),
            }
            // The window may have cut it.
            let duration = end.unwrap_or(0).saturating_sub(opening.time);
            (gpu.total, gpu.self_time) = (gpu.total.min(duration), gpu.self_time.min(duration));
            self.sink.deferred(process, &opening, end, track, gpu);
        }
    }

    fn give_halves(&mut self, submitted: Vec<Submitted>, end: u64) {
        for outcome in halves::join(submitted) {
            match outcome {
                Outcome::Range(first, end) => {
                    let Submitted {
                        place,
                        opening,
                        track,
                        ..
                    } = first;
                    self.give_deferred(
                        place.process,
                        opening,
                        Some(end),
                        &track,
                        GpuTime::default(),
                    );
                }
                Outcome::Stray(Submitted {
                    place,
                    opening,
                    track,
                    ..
                }) => {
                    self.give_deferred(place.process, opening, None, &track, GpuTime::default());
                }
                Outcome::Open(open) => {
                    let ending = Ending::Open(end.max(open.opening.time));
                    self.give_range(open.place, open.opening, ending, open.place.thread, None)
                }
            }
        }
    }

    fn process(&self) -> usize {
        self.file.threads[self.file.current].process
    }

    fn thread_number(&self) -> usize {
        self.file.threads[self.file.current].number
    }

    #[inline(always)]
    fn step(&mut self, id: u64, time: u64, step: impl FnOnce() -> Step) {
        self.file.spans.add((self.process(), id), time, step);
    }
}

impl<S: Sink> Events for Replay<S> {
    fn thread(&mut self, header: ThreadHeader<'_>) {
        self.switch_thread(header);
    }

    #[inline(always)]
    fn push(&mut self, mut opening: Opening) {
        self.begin(&mut opening);
        self.open_scope(opening);
    }

    #[inline(always)]
    fn pop(&mut self, domain_id: u32, time: u64, fields: Vec<Field>) {
        let time = self.end_time(time);
        self.close_scope(domain_id, Ending::Closed(time, fields));
    }

    fn lose_pop(&mut self, domain_id: u32, time: u64) {
        let time = self.end_time(time);
        self.close_scope(domain_id, Ending::Lost(time));
    }

    fn gap(&mut self, time: u64) {
        let time = time.saturating_add(self.file.shift);
        self.file.spans.note_gap(time);
        self.note_gap(self.selection.clamp(time));
    }

    fn cpu_time(&mut self, time: u64, nanos: u64) {
        self.add_reading(time.saturating_add(self.file.shift), nanos);
    }

    fn mark(&mut self, mut opening: Opening) {
        self.begin(&mut opening);
        if self.selection.keeps_instant(&opening) {
            let stack = self.stack(opening.label.domain_id);
            self.row_names.name_mark(&opening.label);
            let Stack { place, scopes, .. } = &self.file.stacks[stack];
            self.sink.mark(*place, scopes, &opening);
        }
    }

    fn start(&mut self, id: u64, mut opening: Opening, is_repeat: bool) {
        self.begin(&mut opening);
        self.start_range(id, opening, is_repeat);
    }

    fn end(&mut self, id: u64, time: u64, fields: Vec<Field>) {
        let time = self.end_time(time);
        self.end_range(id, Ending::Closed(time, fields));
    }

    fn deferred(&mut self, mut opening: Opening, end: Option<u64>, track: &str) {
        self.begin(&mut opening);
        let process = self.process();
        let launch = self.file.threads[self.file.current].launch.take();
        let end = end.map(|end| self.time(end));
        opening
            .fields
            .extend(launch.map(|launch| Field::flow(("launch", process, launch))));
        let range = launch.and_then(|launch| self.device_range(launch));
        let gpu = range.map(launches::gpu_time).unwrap_or_default();
        self.give_deferred(process, opening, end, track, gpu);
    }

    fn half(&mut self, half: Half, mut opening: Opening, track: &str) {
        self.begin(&mut opening);
        let stack = self.stack(opening.label.domain_id);
        self.file.halves.push(Submitted {
            half,
            place: self.file.stacks[stack].place,
            opening,
            track: track.into(),
        });
    }

    fn sample(&mut self, mut opening: Opening, unit: &str, scope: &str) {
        self.place_in_time(&mut opening);
        if opening.fields.len() > 1 {
            fields::number_repeats(&[], &mut opening.fields);
        }
        if self.selection.keeps_instant(&opening) {
            self.row_names.name_range(&opening.label);
            self.sink.sample(self.process(), &opening, unit, scope);
        }
    }

    #[inline(always)]
    fn link(&mut self, domain_id: u32, time: u64, link: Link) {
        let (stack, process) = (self.stack(domain_id), self.process());
        let time = time.saturating_add(self.file.shift);
        match (link, self.file.stacks[stack].scopes.last_mut()) {
            (Link::Poll { span, is_caused }, Some(scope)) => {
                scope.span = Some((span, is_caused));
                let frame = self.file.threads[self.file.current].frames.get(scope.frame);
                if let Some(frame) = frame.filter(|_| scope.is_in_kept_domain) {
                    frame.range.is_poll = true;
                }
                scope
                    .opening
                    .fields
                    .extend(is_caused.then(|| spans::cause_of((process, span))));
            }
            (Link::Poll { .. }, None) => {}
            (Link::Launch(launch), _) => _ = self.launch(stack, launch, time),
            (Link::Device { launch, .. }, _) => {
                self.file.threads[self.file.current].launch = Some(launch)
            }
            (Link::Entry { span, is_entered }, _) => {
                self.step(span, time, || Step::Entry(is_entered))
            }
            (Link::Follows { span, cause }, _) => self.step(span, time, || Step::Follows(cause)),
            (
                Link::Fields {
                    span,
                    fields,
                    is_early,
                },
                _,
            ) => self.step(span, time, || Step::Fields { fields, is_early }),
        }
    }

    fn settle(&mut self, time: u64) {
        self.file.spans.settle(
            time.saturating_add(self.file.shift),
            &self.selection,
            &mut self.sink,
        );
    }

    #[inline(always)]
    fn open_span(&mut self, id: u64, mut opening: Opening, is_repeat: bool) {
        self.begin(&mut opening);
        self.row_names.name_range(&opening.label);
        let stack = self.stack(opening.label.domain_id);
        let place = self.file.stacks[stack].place;
        self.step(id, opening.time, || Step::Open(place, opening, is_repeat));
    }

    fn close_span(&mut self, id: u64, time: u64) {
        let time = self.time(time);
        self.step(id, time, || Step::Close);
    }

    fn name_thread(&mut self, thread_id: u32, name: &str) {
        self.give_name(thread_id, name);
    }

    fn name_process(&mut self, title: &str) {
        let process = self.process();
        self.process_table.processes[process].title = Some(title.into());
    }

    fn notice(&mut self, time: u64, text: &str) {
        let time = time.saturating_add(self.file.shift);
        let all = self.process_table.processes.len();
        if self.selection.keeps_time(time) {
            for process in all - self.file.processes.len()..all {
                self.sink.notice(process, time, text);
            }
        }
    }

    fn end_of_file(&mut self, is_open: &dyn Fn(u64, u64, bool) -> bool, lacks_closings: bool) {
        let (shift, metadata) = (self.file.shift, Rc::clone(&self.file.metadata));
        let is_open =
            |id, start: u64, is_repeat| is_open(id, start.saturating_sub(shift), is_repeat);
        let ended = metadata.ended.map_or(0, |time| time.saturating_add(shift));
        self.last = self.last.max(self.file.last);
        let end = FileEnd {
            time: self.selection.cut_end(ended.max(self.file.last)),
            last_event: self.selection.cut_end(self.file.last),
            lacks_closings,
        };
        self.apply_names();
        self.add_last_readings(end.time);
        for stack in 0..self.file.stacks.len() {
            self.give_open_scopes(stack, end);
        }
        let halves = std::mem::take(&mut self.file.halves);
        self.give_halves(halves, end.time);
        let processes = self.file.processes.values();
        let ends: HashMap<_, _> = processes
            .filter_map(|&process| Some((process, self.end_of_process(process)?)))
            .collect();
        std::mem::take(&mut self.file.spans).finish(
            &|id, start, is_repeat| is_open(id, start, is_repeat) && !lacks_closings,
            &|process| {
                ends.get(&process)
                    .map_or(end.time, |&time| time.min(end.time))
            },
            metadata.has_exited,
            &self.selection,
            &mut self.sink,
        );
        self.give_open_ranges(&is_open, end);
        self.give_silent_threads();
        self.file = FileState::default();
    }
}

/// A program may leak ranges by the million, and the sinks need memory for each.
fn pop_and_free<T>(items: &mut Vec<T>) -> Option<T> {
    const STEP: usize = 1 << 14;
    if items.capacity() > items.len() + STEP {
        items.shrink_to_fit();
    }
    items.pop()
}
