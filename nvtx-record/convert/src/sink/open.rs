//! Lists the ranges that never closed.

use super::{Place, Scope, Sink, Span};
use crate::model::{Ending, Label, Opening};
use crate::process_table::Names;
use crate::{Kind, OpenRange};
use std::collections::HashSet;
use std::rc::Rc;

#[derive(Default)]
pub(crate) struct StillOpen {
    ranges: Vec<Open>,
}

struct Open {
    thread: usize,
    start: u64,
    kind: Kind,
    label: Rc<Label>,
}

impl StillOpen {
    fn add(&mut self, place: Place, kind: Kind, opening: &Opening) {
        self.ranges.push(Open {
            thread: place.thread,
            start: opening.time,
            kind,
            label: Rc::clone(&opening.label),
        });
    }

    /// Thread by thread, and oldest first.
    pub(crate) fn into_ranges(mut self, names: &Names) -> Vec<OpenRange> {
        // A ring may have lost the record that tied a span to its open poll.
        let key = |open: &Open| {
            (
                open.thread,
                open.label.domain.clone(),
                open.label.name.clone(),
            )
        };
        let scopes: HashSet<_> = self
            .ranges
            .iter()
            .filter(|open| open.kind == Kind::Scope)
            .map(key)
            .collect();
        self.ranges
            .retain(|open| open.kind != Kind::Span || !scopes.contains(&key(open)));
        self.ranges.sort_by_key(|open| (open.thread, open.start));
        let named = |open: Open| {
            let (process, thread) = &names.threads[open.thread];
            let process = &names.processes[*process];
            OpenRange {
                process: process.id,
                thread: thread.id,
                thread_name: thread.name.clone(),
                kind: open.kind,
                domain: open.label.domain.clone(),
                name: open.label.name.clone(),
                host: process.host.clone(),
                rank: process.rank,
            }
        };
        self.ranges.into_iter().map(named).collect()
    }
}

impl Sink for StillOpen {
    #[inline(always)]
    fn scope(&mut self, place: Place, stack: &[Scope], ending: &Ending) {
        if let (Ending::Never, Some(scope)) = (ending, stack.last()) {
            self.add(place, Kind::Scope, &scope.opening);
        }
    }

    /// One that is entered is listed as its poll.
    fn span_ended(&mut self, span: &Span, ending: &Ending) {
        if matches!(ending, Ending::Never)
            && (span.is_range_too || !span.is_entered && !span.is_stored)
        {
            self.add(
                span.place,
                if span.is_range_too {
                    Kind::Range
                } else {
                    Kind::Span
                },
                &span.opening,
            );
        }
    }

    fn range(&mut self, place: Place, opening: &Opening, ending: &Ending, _: usize) {
        if let Ending::Never = ending {
            self.add(place, Kind::Range, opening);
        }
    }
}
