//! Pairs pushes with pops. Each thread has a stack of open ranges for each domain.

use super::spans::Spans;
use super::{Replay, fields};
use crate::model::{Ending, Opening};
use crate::sink::{Place, Scope, Sink};

/// One thread's open push/pop ranges in one domain.
pub(super) struct Stack {
    pub(super) place: Place,
    pub(super) scopes: Vec<Scope>,
}

impl<S: Sink> Replay<S> {
    /// The index of the current thread's stack for a domain.
    #[inline(always)]
    pub(super) fn stack(&mut self, domain_id: u32) -> usize {
        match self.file.last_stack {
            Some((last, stack)) if last == domain_id => stack,
            _ => self.find_stack(domain_id),
        }
    }

    fn find_stack(&mut self, domain_id: u32) -> usize {
        let file = &mut self.file;
        let known = file.stacks_by_domain.entry((file.current, domain_id));
        let stack = *known.or_insert_with(|| {
            let thread = &file.threads[file.current];
            let place = Place {
                process: thread.process,
                thread: thread.number,
                stack: self.stacks,
            };
            self.stacks += 1;
            file.stacks.push(Stack {
                place,
                scopes: Vec::new(),
            });
            file.stacks.len() - 1
        });
        file.last_stack = Some((domain_id, stack));
        stack
    }

    #[inline(always)]
    pub(super) fn open_scope(&mut self, mut opening: Opening) {
        opening.time = self.selection.cut_start(opening.time);
        let stack = self.stack(opening.label.domain_id);
        let Stack { place, scopes } = &mut self.file.stacks[stack];
        let is_in_kept_domain = self.selection.keeps_domain(&opening.label);
        if is_in_kept_domain {
            let time = self.selection.clamp(opening.time);
            self.sink.scope_entered(*place, &opening.label, time);
        }
        let depth = &mut self.file.threads[self.file.current].depth;
        scopes.push(Scope {
            opening,
            nested: 0,
            is_shown: false.into(),
            is_in_kept_domain,
            depth: *depth,
            span: None,
        });
        *depth += 1;
    }

    #[inline(always)]
    pub(super) fn close_scope(&mut self, domain_id: u32, mut ending: Ending) {
        let stack = self.stack(domain_id);
        let Stack { place, scopes } = &mut self.file.stacks[stack];
        // A forked child pops what its parent pushed.
        let Some(closed) = scopes.last_mut() else {
            return;
        };
        // A poll's closing has the newer values of its span's fields.
        if let (Ending::Closed(_, closing), None) = (&mut ending, closed.span) {
            fields::apply_closing(&mut closed.opening, closing);
        }
        let closed = &scopes[scopes.len() - 1];
        let duration = match ending {
            Ending::Closed(time, _) => time.saturating_sub(closed.opening.time),
            _ => 0,
        };
        let is_kept = self.selection.keeps_range(&closed.opening, &ending);
        if is_kept {
            self.sink.scope(*place, scopes, &ending);
        }
        if closed.is_in_kept_domain
            && let Ending::Closed(time, _) | Ending::Lost(time) = ending
        {
            let is_counted = is_kept && matches!(ending, Ending::Closed(..));
            let time = self.selection.clamp(time);
            self.sink
                .scope_left(*place, &closed.opening.label, time, is_counted);
        }
        if closed.span.is_some() {
            self.file.spans.add_poll(*place, scopes, duration, false);
        }
        scopes.pop();
        self.file.threads[self.file.current].depth -= 1;
        if let Some(parent) = scopes.last_mut() {
            parent.nested = parent.nested.saturating_add(duration);
        }
    }

    /// Hands on what is still open at the end of a file, the outermost range first.
    pub(super) fn give_open_scopes(
        &mut self,
        stack: Stack,
        spans: &mut Spans,
        lost_at: Option<u64>,
    ) {
        let Stack { place, mut scopes } = stack;
        if let Some(time) = lost_at {
            while let Some(innermost) = scopes.last() {
                let ending = self.missing_end(&innermost.opening, lost_at);
                if self.selection.keeps_range(&innermost.opening, &ending) {
                    self.sink.scope(place, &scopes, &ending);
                }
                if innermost.is_in_kept_domain {
                    let time = self.selection.clamp(time);
                    self.sink
                        .scope_left(place, &innermost.opening.label, time, false);
                }
                scopes.pop();
            }
        }
        for depth in 1..=scopes.len() {
            let opening = &scopes[depth - 1].opening;
            if self.selection.keeps_range(opening, &Ending::Never) {
                self.sink.scope(place, &scopes[..depth], &Ending::Never);
            }
        }
        for depth in 1..=scopes.len() {
            spans.add_poll(place, &mut scopes[..depth], 0, true);
        }
    }
}
