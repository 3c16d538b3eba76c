//! The third stage: what is made of whole events. No sink knows of another, or of any log.

mod calls;
mod histogram;
mod ids;
mod lanes;
mod messages;
mod open;
mod perfetto;
mod ranks;
mod rows;
mod sampled_stacks;
mod span_lanes;
mod streams;
mod summary;
mod tally;
mod thread_states;
mod timeline;
mod trace_file;
mod track_event;

pub(super) use calls::Calls;
pub(super) use open::StillOpen;
pub(super) use streams::Streams;
pub(super) use summary::Summary;
pub(super) use timeline::Timeline;
pub use timeline::TraceSize;
pub(super) use trace_file::TraceFile;

use super::model::{Ending, Field, Label, Opening};
use super::process_table::{Names, ProcessInfo};
use super::profile::Profile;
use super::report::{GpuTime, Owner};
use super::samples::SampledThread;
use super::spent::Spent;
use crate::model::RowName;
use std::cell::Cell;

/// Where an event happened. Each number counts from 0, in the order of first appearance.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Place {
    pub(super) process: usize,
    pub(super) thread: usize,
    /// A thread has a stack of ranges for each domain.
    pub(super) stack: usize,
}

/// What gets rows of its own in a summary.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Split {
    /// Each process.
    Process,
    /// Each thread.
    Thread,
}

/// Whose an event is. Deferred events and counters have no thread.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct Maker {
    process: usize,
    thread: Option<usize>,
}

impl From<Place> for Maker {
    fn from(place: Place) -> Self {
        Self {
            process: place.process,
            thread: Some(place.thread),
        }
    }
}

impl Maker {
    /// As much of it as tells rows apart.
    #[inline(always)]
    fn under(self, split: Option<Split>) -> Option<Self> {
        split.map(|split| Self {
            thread: self.thread.filter(|_| split == Split::Thread),
            ..self
        })
    }

    fn named(self, names: &Names) -> Owner {
        let thread = self.thread.map(|thread| names.threads[thread].1.clone());
        Owner::new(&names.processes[self.process], thread)
    }
}

/// A push/pop range on its stack.
pub(super) struct Scope {
    pub(super) opening: Opening,
    /// The time spent in the ranges that have closed directly inside it.
    pub(super) nested: u64,
    /// Once it has closed, the time that it was its thread's innermost range in any domain.
    pub(super) own: u64,
    /// The name that it opened with, and whether it closed with that too.
    pub(super) name: RowName,
    pub(super) has_kept_name: bool,
    /// For its name's id and for its pattern: the position of the nearest range around it that has
    /// the same, and the time spent in such ranges inside it.
    pub(super) outer: [Option<u32>; 2],
    pub(super) recursed: [u64; 2],
    /// Once it has closed, whether events are missing inside it.
    pub(super) has_gap: bool,
    /// Whether the trace has its beginning yet.
    pub(super) is_shown: Cell<bool>,
    pub(super) is_in_kept_domain: bool,
    /// How many of its thread's ranges are around it, in any domain.
    pub(super) depth: u32,
    /// Its number among those.
    pub(super) frame: u32,
    /// That of the device range which it launched.
    pub(super) gpu: GpuTime,
    /// For a poll, its span's id and whether another thread caused it.
    pub(super) span: Option<(u64, bool)>,
}

/// A `tracing` span, from its creation to its close.
pub(super) struct Span {
    /// No two open spans have the same, but it is used again.
    pub(super) number: usize,
    pub(super) parent: Option<usize>,
    /// Where it was created.
    pub(super) place: Place,
    /// With the latest value of each field.
    pub(super) opening: Opening,
    /// Whether the program asked for its life as a start/end range.
    pub(super) is_range_too: bool,
    /// Whether its one poll shows all there is to know of it.
    pub(super) is_plain: bool,
    pub(super) times: SpanTimes,
    /// That of its polls, and once it has ended the profile of its life.
    pub(super) spent: Spent,
    pub(super) profile: Option<Box<Profile>>,
    /// Whether events may be missing during its life.
    pub(super) has_gap: bool,
    /// Whether its life means nothing, as that of a stored span, so that only its entries are shown.
    pub(super) is_hidden: bool,
}

impl Span {
    /// The id of its name.
    pub(super) fn name(&self) -> u32 {
        self.opening.label.range_name.get().unwrap_or_default().id
    }
}

/// What a range's thread did meanwhile.
#[derive(Clone, Copy)]
pub(super) struct Account<'a> {
    pub(super) spent: Spent,
    /// It is made only for the few ranges that need it.
    pub(super) profile: &'a dyn Fn() -> Option<Profile>,
}

/// Parts of a span's life.
#[derive(Clone, Copy, Default)]
pub(super) struct SpanTimes {
    /// It was entered.
    pub(super) busy: u64,
    /// It had any child.
    pub(super) covered: u64,
    /// It had a descendant of its own name.
    pub(super) recursed: u64,
    /// It was entered, and no other entry of its name was inside that.
    pub(super) busy_once: u64,
    /// It was entered around ranges that are no spans.
    pub(super) in_plain_ranges: u64,
    /// The GPU ran its polls' work.
    pub(super) gpu: GpuTime,
}

#[allow(unused_variables)]
pub(super) trait Sink {
    /// There is one more process, or one more thread.
    fn process(&mut self, process: &ProcessInfo) {}
    fn thread(&mut self) {}
    /// What the command saw of a thread, of which the part in this window counts.
    fn sampled(&mut self, thread: usize, sampled: &SampledThread, window: (u64, u64)) {}
    /// Each push and pop in a selected domain, with its time moved into the window. A range is
    /// counted if it closed and is selected.
    fn scope_entered(&mut self, place: Place, label: &Label, time: u64) {}
    fn scope_left(
        &mut self,
        place: Place,
        label: &Label,
        time: u64,
        is_counted: bool,
        gpu: GpuTime,
    ) {
    }
    /// Some of the thread's events before this time are missing.
    fn gap(&mut self, thread: usize, time: u64) {}
    /// The last of the stack has ended.
    fn scope(&mut self, place: Place, stack: &[Scope], ending: &Ending, account: Account<'_>) {}
    fn mark(&mut self, place: Place, stack: &[Scope], mark: &Opening) {}
    /// A start/end range, with the place of its start and the thread of its end.
    fn range(
        &mut self,
        place: Place,
        opening: &Opening,
        ending: &Ending,
        ended_on: usize,
        account: Account<'_>,
    ) {
    }
    /// Spans come in the order of time, and each ends after its children.
    fn span_opened(&mut self, span: &Span) {}
    fn span_ended(&mut self, span: &Span, ending: &Ending) {}
    /// The span came to follow from one that is younger than itself.
    fn late_arrow(&mut self, span: &Span, time: u64, arrow: &Field) {}
    /// Without an end it is a mark.
    fn deferred(
        &mut self,
        process: usize,
        opening: &Opening,
        end: Option<u64>,
        track: &str,
        gpu: GpuTime,
    ) {
    }
    /// A device range on this track started so many nanoseconds after its launch.
    fn waited(&mut self, process: usize, track: &str, nanos: u64) {}
    fn sample(&mut self, process: usize, sample: &Opening, unit: &str, scope: &str) {}
    fn notice(&mut self, process: usize, time: u64, text: &str) {}
}

/// All that a conversion makes. Each part is told of everything.
pub(super) struct Sinks {
    pub(super) timeline: Timeline,
    pub(super) summary: Summary,
    pub(super) still_open: StillOpen,
    pub(super) streams: Streams,
    /// `None` unless the call tree was asked for.
    pub(super) calls: Option<Calls>,
}

macro_rules! pass_on {
    ($($method:ident($($argument:ident: $type:ty),*);)*) => {
        impl Sink for Sinks {$(
            #[inline(always)]
            fn $method(&mut self, $($argument: $type),*) {
                self.timeline.$method($($argument),*);
                self.summary.$method($($argument),*);
                self.still_open.$method($($argument),*);
                self.streams.$method($($argument),*);
                if let Some(calls) = &mut self.calls {
                    calls.$method($($argument),*);
                }
            }
        )*}
    };
}

pass_on! {
    process(process: &ProcessInfo);
    thread();
    sampled(thread: usize, sampled: &SampledThread, window: (u64, u64));
    scope_entered(place: Place, label: &Label, time: u64);
    scope_left(place: Place, label: &Label, time: u64, is_counted: bool, gpu: GpuTime);
    gap(thread: usize, time: u64);
    scope(place: Place, stack: &[Scope], ending: &Ending, account: Account<'_>);
    mark(place: Place, stack: &[Scope], mark: &Opening);
    range(place: Place, opening: &Opening, ending: &Ending, ended_on: usize, account: Account<'_>);
    span_opened(span: &Span);
    span_ended(span: &Span, ending: &Ending);
    late_arrow(span: &Span, time: u64, arrow: &Field);
    deferred(process: usize, opening: &Opening, end: Option<u64>, track: &str, gpu: GpuTime);
    waited(process: usize, track: &str, nanos: u64);
    sample(process: usize, sample: &Opening, unit: &str, scope: &str);
    notice(process: usize, time: u64, text: &str);
}
