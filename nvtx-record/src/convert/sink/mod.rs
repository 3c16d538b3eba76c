//! The third stage: what is made of whole events. No sink knows of another, or of any log.

mod histogram;
mod lanes;
mod open;
mod perfetto;
mod summary;
mod timeline;

pub(super) use open::StillOpen;
pub(super) use summary::Summary;
pub(super) use timeline::Timeline;

use super::model::{Ending, Opening};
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
    /// A start/end range, with the place of its start.
    fn range(&mut self, place: Place, opening: &Opening, ending: &Ending) {}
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
        range(place: Place, opening: &Opening, ending: &Ending);
        deferred(process: usize, opening: &Opening, end: Option<u64>, track: &str);
        sample(process: usize, sample: &Opening, unit: &str);
        notice(process: usize, time: u64, text: &str);
    }
}
