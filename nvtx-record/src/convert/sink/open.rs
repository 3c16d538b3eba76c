//! Lists the ranges that never closed.

use super::{Place, Scope, Sink, Span, ThreadInfo};
use crate::convert::model::{Ending, Opening};
use crate::{Kind, OpenRange};
use std::collections::HashSet;

#[derive(Default)]
pub(in crate::convert) struct StillOpen {
    process_ids: Vec<u32>,
    threads: Vec<ThreadInfo>,
    /// Each with its thread's number and its start.
    ranges: Vec<(usize, u64, OpenRange)>,
}

impl StillOpen {
    fn add(&mut self, place: Place, kind: Kind, opening: &Opening) {
        let thread = &self.threads[place.thread];
        let range = OpenRange {
            process: self.process_ids[place.process],
            thread: thread.id,
            thread_name: thread.name.clone(),
            kind,
            domain: opening.label.domain.clone(),
            name: opening.label.name.clone(),
        };
        self.ranges.push((place.thread, opening.time, range));
    }

    /// Thread by thread, and oldest first.
    pub(in crate::convert) fn into_ranges(mut self) -> Vec<OpenRange> {
        // A ring may have lost the record that tied a span to its open poll.
        let key = |(thread, _, range): &(usize, u64, OpenRange)| (*thread, range.domain.clone(), range.name.clone());
        let scopes: HashSet<_> = self.ranges.iter().filter(|open| open.2.kind == Kind::Scope).map(key).collect();
        self.ranges.retain(|open| open.2.kind != Kind::Span || !scopes.contains(&key(open)));
        self.ranges.sort_by_key(|&(thread, time, _)| (thread, time));
        self.ranges.into_iter().map(|(.., range)| range).collect()
    }
}

impl Sink for StillOpen {
    fn process(&mut self, id: u32, _: &str) {
        self.process_ids.push(id);
    }

    fn thread(&mut self, thread: &ThreadInfo) {
        match self.threads.get_mut(thread.number) {
            Some(known) => *known = thread.clone(),
            None => self.threads.push(thread.clone()),
        }
    }

    #[inline(always)]
    fn scope(&mut self, place: Place, stack: &[Scope], ending: &Ending) {
        if let (Ending::Never, Some(scope)) = (ending, stack.last()) {
            self.add(place, Kind::Scope, &scope.opening);
        }
    }

    /// One that is entered is listed as its poll.
    fn span_ended(&mut self, span: &Span, ending: &Ending) {
        if matches!(ending, Ending::Never) && (span.is_range_too || !span.is_entered) {
            self.add(span.place, if span.is_range_too { Kind::Range } else { Kind::Span }, &span.opening);
        }
    }

    fn range(&mut self, place: Place, opening: &Opening, ending: &Ending, _: usize) {
        if let Ending::Never = ending {
            self.add(place, Kind::Range, opening);
        }
    }
}
