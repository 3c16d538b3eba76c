//! Lists the ranges that never closed.

use super::tally::kept;
use super::{Account, Maker, Place, Scope, Sink, Span};
use crate::model::{Ending, Field, Opening};
use crate::process_table::Names;
use crate::report::Owner;
use crate::{Kind, OpenRange};
use foldhash::HashMap;
use std::sync::Arc;

/// A span whose open poll began within so many nanoseconds of itself is listed as that poll.
const SAME_START: u64 = 2_000_000;

#[derive(Default)]
pub(crate) struct StillOpen {
    /// Until the end, their `thread` is a place in the process table.
    ranges: Vec<OpenRange>,
    /// The places in `ranges` of the polls, by their process and the id of their name.
    polls: HashMap<(usize, u32), Vec<usize>>,
    nobody: Arc<Owner>,
}

fn key_of(place: Place, opening: &Opening) -> (usize, u32) {
    (
        place.process,
        opening.label.range_name.get().unwrap_or_default().id,
    )
}

fn fields_of(opening: &Opening) -> Box<[(String, serde_json::Value)]> {
    kept(opening.fields.iter())
        .into_iter()
        .filter_map(Field::into_json)
        .collect()
}

impl StillOpen {
    fn add(&mut self, place: Place, kind: Kind, opening: &Opening, end: u64) {
        self.ranges.push(OpenRange {
            process: 0,
            thread: place.thread as u32,
            thread_name: String::new(),
            kind,
            domain: opening.label.domain.clone(),
            name: opening.label.name.clone(),
            age: end.saturating_sub(opening.time),
            start: opening.time,
            fields: fields_of(opening),
            owner: Arc::clone(&self.nobody),
        });
    }

    /// The open poll that says all there is to say of this span. A ring may have lost the record
    /// that tied the two.
    fn take_poll(&mut self, span: &Span) -> Option<&mut OpenRange> {
        let polls = self.polls.get_mut(&key_of(span.place, &span.opening))?;
        let starts = span.opening.time..span.opening.time.saturating_add(SAME_START);
        let index = polls
            .iter()
            .position(|&poll| starts.contains(&self.ranges[poll].start))?;
        Some(&mut self.ranges[polls.swap_remove(index)])
    }

    /// Thread by thread, and oldest first.
    pub(crate) fn into_ranges(mut self, names: &Names, first_event: u64) -> Vec<OpenRange> {
        // Scopes of one start came innermost first.
        for same in self
            .ranges
            .chunk_by_mut(|a, b| (a.thread, a.kind, b.kind) == (b.thread, Kind::Scope, Kind::Scope))
        {
            same.reverse();
        }
        self.ranges
            .sort_by_cached_key(|open| (open.thread, open.start));
        for ranges in self.ranges.chunk_by_mut(|a, b| a.thread == b.thread) {
            let number = ranges[0].thread as usize;
            let (process, thread) = &names.threads[number];
            let maker = Maker {
                process: *process,
                thread: Some(number),
            };
            let owner = Arc::new(maker.named(names));
            for range in ranges {
                (range.process, range.thread) = (names.processes[*process].id, thread.id);
                range.thread_name.clone_from(&thread.name);
                range.start = range.start.saturating_sub(first_event);
                range.owner = Arc::clone(&owner);
            }
        }
        self.ranges
    }
}

impl Sink for StillOpen {
    #[inline(always)]
    fn scope(&mut self, place: Place, stack: &[Scope], ending: &Ending, _: Account<'_>) {
        /// Only so many polls of one name are searched for each span.
        const MAX_POLLS: usize = 1024;
        if let (&Ending::Open(end), Some(Scope { opening, .. })) = (ending, stack.last()) {
            let origin = opening.label.origin.as_ref();
            if origin.is_some_and(|origin| origin.target_and_level.is_some()) {
                let polls = self.polls.entry(key_of(place, opening)).or_default();
                polls.extend((polls.len() < MAX_POLLS).then_some(self.ranges.len()));
            }
            self.add(place, Kind::Scope, opening, end);
        }
    }

    fn span_ended(&mut self, span: &Span, ending: &Ending) {
        let Ending::Open(end) = *ending else {
            return;
        };
        if span.is_range_too {
            self.add(span.place, Kind::Range, &span.opening, end);
        } else if let Some(poll) = self.take_poll(span) {
            poll.fields = fields_of(&span.opening);
        } else if !span.is_hidden {
            self.add(span.place, Kind::Span, &span.opening, end);
        }
    }

    fn range(
        &mut self,
        place: Place,
        opening: &Opening,
        ending: &Ending,
        _: usize,
        _: Account<'_>,
    ) {
        if let Ending::Open(end) = *ending {
            self.add(place, Kind::Range, opening, end);
        }
    }
}
