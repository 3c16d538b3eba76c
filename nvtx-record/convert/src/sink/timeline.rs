//! Lays events out on the tracks of a Perfetto trace.

use super::ids::TraceIds;
use super::lanes::Lanes;
use super::perfetto::{MAX_DEPTH, ProcessPlace, Shape, Trace};
use super::rows::Rows;
use super::span_lanes::SpanLanes;
use super::thread_states::ThreadStates;
use super::{Account, Place, Scope, Sink, Span, TraceFile};
use crate::model::{Ending, Field, Label, Opening, Value};
use crate::process_table::{Names, ProcessInfo};
use crate::report::GpuTime;
use crate::samples::SampledThread;
use std::collections::HashMap;
use std::io;

/// A thread's start/end ranges have a lane each. Beyond so many, those that never end share lanes.
const MAX_LANES_FOR_OPEN: usize = 100;
/// A trace goes on to the end of its recording if a range is open for so many nanoseconds after the
/// last event.
const QUIET_END: u64 = 250_000_000;

pub(crate) struct Timeline {
    trace: Trace,
    processes: Vec<ProcessTracks>,
    threads: Vec<Rows>,
    /// For each piece of the file, the time of its last event and its size.
    pieces: Vec<(u64, u64)>,
    stacks: Vec<Stack>,
    spans: SpanLanes,
    arrows: u64,
    /// Each with the number of its thread, and its window.
    sampled: Vec<(usize, SampledThread, (u64, u64))>,
}

#[derive(Default)]
struct ProcessTracks {
    track: u64,
    /// The lanes of deferred events, by their track's name.
    lanes: HashMap<String, Lanes>,
    /// By title and unit.
    counters: HashMap<(String, String), u64>,
    notices: Option<u64>,
    late_arrows: Option<u64>,
    /// The latest time at which a range was still open.
    open_until: u64,
}

/// A thread's tracks for one domain.
#[derive(Default)]
struct Stack {
    /// Its place among its thread's rows, and its track.
    row: Option<(usize, u64)>,
    /// The tracks of the ranges that are too deep for that one.
    deeper: Vec<u64>,
    ranges: Option<Box<RangeLanes>>,
}

/// The lanes of start/end ranges.
#[derive(Default)]
struct RangeLanes {
    lanes: Lanes,
    count: usize,
    /// The track that ranges which never end share, and how many more it has room for.
    shared: (u64, usize),
}

/// How large a trace is, and where in time its bytes lie.
#[derive(Debug)]
pub struct TraceSize {
    /// For each piece, in order, its time from the first event and its size.
    pieces: Vec<(u64, u64)>,
}

impl TraceSize {
    /// The size of the whole.
    pub fn bytes(&self) -> u64 {
        self.pieces.iter().map(|piece| piece.1).sum()
    }

    /// About how many nanoseconds after the first event the trace has reached this size.
    pub fn time_at(&self, bytes: u64) -> Option<u64> {
        let mut sum = 0;
        let reaching = self.pieces.iter().find(|piece| {
            sum += piece.1;
            sum >= bytes
        });
        reaching.map(|piece| piece.0)
    }
}

impl Timeline {
    pub(crate) fn new(file: TraceFile) -> Self {
        let (processes, threads, pieces, stacks, spans, arrows, sampled) = Default::default();
        Self {
            trace: Trace::new(file),
            processes,
            threads,
            pieces,
            stacks,
            spans,
            arrows,
            sampled,
        }
    }

    pub(crate) fn flush(&mut self) -> io::Result<()> {
        self.pieces.push(self.trace.flush()?);
        Ok(())
    }

    /// Describes the processes and threads, whose names, order and ids are known only now.
    pub(crate) fn finish(
        mut self,
        names: &Names,
        first_event: u64,
        last_event: u64,
    ) -> io::Result<TraceSize> {
        for process in 0..self.processes.len() {
            let time = self.processes[process].open_until;
            if time.saturating_sub(last_event) > QUIET_END {
                self.notice(process, time, "the recording ends");
            }
        }
        let (ids, mut states) = (TraceIds::new(names), ThreadStates::default());
        for (thread, sampled, (from, to)) in std::mem::take(&mut self.sampled) {
            let process = names.threads[thread].0;
            let window = (
                from.max(first_event),
                to.min(last_event.max(self.processes[process].open_until)),
            );
            if sampled.has_states(window) {
                let track = self.threads[thread].add_other(&mut self.trace, "state".into());
                states.draw(&mut self.trace, track, &sampled, window);
            }
            states.add_samples(
                &mut self.trace,
                [ids.processes[process], ids.threads[thread]],
                &sampled,
                window,
            );
            self.flush()?;
        }
        if names.processes.len() > 1 {
            self.trace.order_processes();
        }
        for (position, &number) in names.order.iter().enumerate() {
            let place = ProcessPlace {
                track: self.processes[number].track,
                id: ids.processes[number],
                position,
            };
            self.trace.process(&place, &names.processes[number]);
        }
        for (number, rows) in std::mem::take(&mut self.threads).into_iter().enumerate() {
            let (process, thread) = &names.threads[number];
            rows.describe(
                &mut self.trace,
                ids.processes[*process],
                ids.threads[number],
                &thread.name,
            );
        }
        self.flush()?;
        self.trace.finish()?;
        for piece in &mut self.pieces {
            piece.0 = piece.0.saturating_sub(first_event);
        }
        self.pieces.sort_unstable();
        Ok(TraceSize {
            pieces: self.pieces,
        })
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
    fn row(&mut self, place: Place, label: &Label) -> (usize, u64) {
        self.stack(place).row.unwrap_or_else(|| {
            let row = self.threads[place.thread].add_domain(&mut self.trace, &label.domain);
            *self.stack(place).row.insert(row)
        })
    }

    /// The track of the range that has so many around it.
    #[inline(always)]
    fn track_at(&mut self, place: Place, label: &Label, depth: usize) -> u64 {
        let Some(level) = (depth / MAX_DEPTH).checked_sub(1) else {
            return self.row(place, label).1;
        };
        for known in self.stack(place).deeper.len()..=level {
            let title = format!("{} from depth {:6}", label.domain, (known + 1) * MAX_DEPTH);
            let track =
                self.threads[place.thread].add_other(&mut self.trace, title.trim_start().into());
            self.stack(place).deeper.push(track);
        }
        self.stack(place).deeper[level]
    }

    /// Writes the beginnings at this time that the trace lacks, outermost first, since equal times
    /// keep their order. Earlier ones wait for their ends, which may yet give them other names.
    #[inline(always)]
    fn show(&mut self, place: Place, stack: &[Scope], time: u64) {
        let can_wait = |scope: &Scope| scope.is_shown.get() || scope.opening.time < time;
        let first = stack
            .iter()
            .rposition(can_wait)
            .map_or(0, |position| position + 1);
        for (depth, scope) in stack.iter().enumerate().skip(first) {
            scope.is_shown.set(true);
            let track = self.track_at(place, &scope.opening.label, depth);
            self.trace.open(Shape::Slice, track, &scope.opening, None);
        }
    }

    fn note_if_open(&mut self, place: Place, ending: &Ending) {
        if let Ending::Open(time) = *ending {
            let until = &mut self.processes[place.process].open_until;
            *until = time.max(*until);
        }
    }

    /// Marks a range's end on the thread that ended it, and gives the arrow that leads there.
    fn show_end(&mut self, thread: usize, label: &Label, time: u64) -> Field {
        self.arrows += 1;
        let (rows, arrow) = (&mut self.threads[thread], Field::flow(("end", self.arrows)));
        let track = rows
            .ends
            .unwrap_or_else(|| rows.add_other(&mut self.trace, "ranges that end here".into()));
        rows.ends = Some(track);
        let label = Label {
            name: format!("end of {}", label.name),
            ..Label::default()
        }
        .into();
        self.trace.open(
            Shape::Instant,
            track,
            &Opening {
                label,
                time,
                fields: Vec::new(),
            },
            Some(&arrow),
        );
        arrow
    }
}

/// The unit or the scope of the number that these fields follow.
fn description<'a>(following: &'a [Field], what: &str) -> Option<&'a str> {
    let text = |field: &'a Field| {
        if let Value::Text(text) = &field.value {
            Some((&field.name, &**text))
        } else {
            None
        }
    };
    following
        .iter()
        .take(2)
        .map_while(text)
        .find(|(name, _)| name.contains(what))
        .map(|(_, text)| text)
}

impl Sink for Timeline {
    fn process(&mut self, _: &ProcessInfo) {
        self.processes.push(ProcessTracks {
            track: self.trace.new_track(),
            ..ProcessTracks::default()
        });
    }

    fn thread(&mut self) {
        self.threads.push(Rows::default());
    }

    fn sampled(&mut self, thread: usize, sampled: &SampledThread, window: (u64, u64)) {
        self.sampled.push((thread, sampled.clone(), window));
    }

    #[inline(always)]
    fn scope(&mut self, place: Place, stack: &[Scope], ending: &Ending, _: Account<'_>) {
        let Some(Scope { opening, depth, .. }) = stack.last() else {
            return;
        };
        let (row, _) = self.row(place, &opening.label);
        if stack.len() == 1 {
            self.threads[place.thread].note_depth(row, *depth as usize);
        }
        self.show(place, stack, opening.time);
        let track = self.track_at(place, &opening.label, stack.len() - 1);
        self.trace.end(track, opening.time, ending);
        self.note_if_open(place, ending);
    }

    fn mark(&mut self, place: Place, stack: &[Scope], mark: &Opening) {
        self.show(place, stack, mark.time);
        let track = self.track_at(place, &mark.label, stack.len());
        self.trace.open(Shape::Instant, track, mark, None);
    }

    /// Draws a start/end range under the thread that started it. Ranges that overlap get separate
    /// tracks, since neither is the other's parent.
    fn range(
        &mut self,
        place: Place,
        opening: &Opening,
        ending: &Ending,
        ended_on: usize,
        _: Account<'_>,
    ) {
        let end = match *ending {
            Ending::Closed(end, _) | Ending::Lost(end) => end.max(opening.time),
            Ending::Open(_) => u64::MAX,
        };
        self.note_if_open(place, ending);
        let mut ranges = self.stack(place).ranges.take().unwrap_or_default();
        let RangeLanes {
            lanes,
            count,
            shared,
        } = &mut *ranges;
        let is_shared = end == u64::MAX && *count >= MAX_LANES_FOR_OPEN;
        let mut new_track = || {
            *count += 1;
            let title = format!("{} ranges #{count:02}", opening.label.domain);
            self.threads[place.thread].add_other(&mut self.trace, title.trim_start().into())
        };
        let track = if is_shared {
            if shared.1 == 0 {
                *shared = (new_track(), MAX_DEPTH);
            }
            shared.1 -= 1;
            shared.0
        } else {
            lanes.place_apart(opening.time, end, new_track)
        };
        self.stack(place).ranges = Some(ranges);
        let arrow = (ended_on != place.thread).then(|| {
            self.show_end(
                ended_on,
                &opening.label,
                end.max(opening.time.saturating_add(1)),
            )
        });
        self.trace
            .open(Shape::Slice, track, opening, arrow.as_ref());
        self.trace.end(track, opening.time, ending);
    }

    fn span_opened(&mut self, span: &Span) {
        self.spans.open(span);
    }

    fn span_ended(&mut self, span: &Span, ending: &Ending) {
        if !span.is_hidden {
            self.note_if_open(span.place, ending);
        }
        self.spans.end(
            span,
            ending,
            &mut self.trace,
            self.processes[span.place.process].track,
        );
    }

    fn late_arrow(&mut self, span: &Span, time: u64, arrow: &Field) {
        let process = &mut self.processes[span.place.process];
        let track = *process
            .late_arrows
            .get_or_insert_with(|| self.trace.track(process.track, "follows_from"));
        let mark = Opening {
            label: span.opening.label.clone(),
            time,
            fields: Vec::new(),
        };
        self.trace.open(Shape::Instant, track, &mark, Some(arrow));
    }

    fn deferred(
        &mut self,
        process: usize,
        opening: &Opening,
        end: Option<u64>,
        track: &str,
        _: GpuTime,
    ) {
        let untitled = || {
            format!("{} deferred", opening.label.domain)
                .trim_start()
                .into()
        };
        let title = if track.is_empty() {
            untitled()
        } else {
            track.to_owned()
        };
        let process = &mut self.processes[process];
        let lanes = process.lanes.entry(title.clone()).or_default();
        let track = lanes.place(opening.time, end.unwrap_or(opening.time), || {
            self.trace.track(process.track, &title)
        });
        self.trace.open(
            if end.is_some() {
                Shape::Slice
            } else {
                Shape::Instant
            },
            track,
            opening,
            None,
        );
        if let Some(end) = end {
            self.trace.close(track, end, &[]);
        }
    }

    fn sample(
        &mut self,
        process: usize,
        Opening {
            label,
            time,
            fields,
        }: &Opening,
        unit: &str,
        scope: &str,
    ) {
        let process = &mut self.processes[process];
        for (index, field) in fields.iter().enumerate() {
            let Some(number) = field.value.as_number() else {
                continue;
            };
            let own = |what| description(&fields[index + 1..], what);
            let (unit, scope) = (own(".unit").unwrap_or(unit), own(".scope").unwrap_or(scope));
            let parts = [&*label.domain, &label.name, &field.name];
            let mut title = parts
                .into_iter()
                .filter(|part| !part.is_empty())
                .collect::<Vec<_>>()
                .join(": ");
            if !scope.is_empty() {
                title += &format!(" ({scope})");
            }
            let new_track = |(title, _): &(String, String)| {
                self.trace.counter_track(process.track, title, unit)
            };
            let track = *process
                .counters
                .entry((title, unit.into()))
                .or_insert_with_key(new_track);
            self.trace.sample(track, *time, number);
        }
    }

    fn notice(&mut self, process: usize, time: u64, text: &str) {
        let process = &mut self.processes[process];
        let track = *process
            .notices
            .get_or_insert_with(|| self.trace.track(process.track, "recording"));
        let label = Label {
            name: text.into(),
            ..Label::default()
        }
        .into();
        self.trace.open(
            Shape::Instant,
            track,
            &Opening {
                label,
                time,
                fields: Vec::new(),
            },
            None,
        );
    }
}
