//! The third stage: what is made of whole events. No sink knows of another, or of any log.

mod histogram;
mod lanes;
mod open;
mod perfetto;
mod rows;
mod span_lanes;
mod summary;
mod timeline;

pub(super) use open::StillOpen;
pub(super) use summary::Summary;
pub(super) use timeline::Timeline;

use super::model::{Ending, Field, Opening};
use std::cell::Cell;

/// Where an event happened. Each number counts from 0, in the order of first appearance.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Place {
    pub(super) process: usize,
    pub(super) thread: usize,
    /// A thread has a stack of ranges for each domain.
    pub(super) stack: usize,
}

#[derive(Clone, Debug)]
pub(super) struct ThreadInfo {
    pub(super) number: usize,
    pub(super) process: usize,
    pub(super) id: u32,
    pub(super) name: String,
}

/// A push/pop range on its stack.
pub(super) struct Scope {
    pub(super) opening: Opening,
    /// The time spent in the ranges that have closed directly inside it.
    pub(super) nested: u64,
    /// Whether the trace has its beginning yet.
    pub(super) is_shown: Cell<bool>,
    /// How many of its thread's ranges are around it, in any domain.
    pub(super) depth: usize,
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
    /// The time that it was entered, and the time that it had any child.
    pub(super) busy: u64,
    pub(super) covered: u64,
    /// Whether it was entered when the log ended.
    pub(super) is_entered: bool,
}

#[allow(unused_variables)]
pub(super) trait Sink {
    /// The next process.
    fn process(&mut self, id: u32, program: &str) {}
    /// The next thread, or an earlier one with its final name.
    fn thread(&mut self, thread: &ThreadInfo) {}
    /// The last of the stack has ended.
    fn scope(&mut self, place: Place, stack: &[Scope], ending: &Ending) {}
    fn mark(&mut self, place: Place, stack: &[Scope], mark: &Opening) {}
    /// A start/end range, with the place of its start and the thread of its end.
    fn range(&mut self, place: Place, opening: &Opening, ending: &Ending, ended_on: usize) {}
    /// Spans come in the order of time, and each ends after its children.
    fn span_opened(&mut self, span: &Span) {}
    fn span_ended(&mut self, span: &Span, ending: &Ending) {}
    /// The span came to follow from one that is younger than itself.
    fn late_arrow(&mut self, span: &Span, time: u64, arrow: &Field) {}
    /// No more will be said of the threads so far.
    fn end_of_file(&mut self) {}
    /// Without an end it is a mark.
    fn deferred(&mut self, process: usize, opening: &Opening, end: Option<u64>, track: &str) {}
    fn sample(&mut self, process: usize, sample: &Opening, unit: &str) {}
    fn notice(&mut self, process: usize, time: u64, text: &str) {}
}

macro_rules! to_both {
    ($($method:ident($($argument:ident: $type:ty),*);)*) => {$(
        #[inline(always)]
        fn $method(&mut self, $($argument: $type),*) {
            self.0.$method($($argument),*);
            self.1.$method($($argument),*);
        }
    )*};
}

impl<A: Sink, B: Sink> Sink for (A, B) {
    to_both! {
        process(id: u32, program: &str);
        thread(thread: &ThreadInfo);
        scope(place: Place, stack: &[Scope], ending: &Ending);
        mark(place: Place, stack: &[Scope], mark: &Opening);
        range(place: Place, opening: &Opening, ending: &Ending, ended_on: usize);
        span_opened(span: &Span);
        span_ended(span: &Span, ending: &Ending);
        late_arrow(span: &Span, time: u64, arrow: &Field);
        end_of_file();
        deferred(process: usize, opening: &Opening, end: Option<u64>, track: &str);
        sample(process: usize, sample: &Opening, unit: &str);
        notice(process: usize, time: u64, text: &str);
    }
}
