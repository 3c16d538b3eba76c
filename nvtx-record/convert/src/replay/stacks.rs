//! Pairs pushes with pops. Each thread has a stack of open ranges for each domain.

use super::frames::Frame;
use super::spans::Step;
use super::threads::Thread;
use super::{FileEnd, Replay, fields, pop_and_free};
use crate::model::RowName;
use crate::model::{Ending, Opening};
use crate::report::GpuTime;
use crate::sink::{Account, Place, Scope, Sink};
use crate::spent::Spent;
use foldhash::HashMap;
use nvtx_support::push_in_place;

/// Up to this depth a range finds another of its name by looking at each one around it.
const SHALLOW: usize = 16;

/// One thread's open push/pop ranges in one domain.
pub(super) struct Stack {
    pub(super) place: Place,
    /// Its thread's place among the file's.
    pub(super) thread: usize,
    pub(super) scopes: Vec<Scope>,
    /// The position of the innermost deeper range with each id, and with each pattern.
    deep: [HashMap<u32, u32>; 2],
}

impl Stack {
    /// The positions of the innermost ranges with this name's id, and with its pattern. The name is
    /// that of the next range.
    #[inline(always)]
    fn enter(&mut self, name: RowName) -> [Option<u32>; 2] {
        let (mut with_id, mut with_pattern) = (None, None);
        for (position, scope) in (0..).zip(self.scopes.iter().take(SHALLOW)) {
            if scope.name.pattern == name.pattern {
                with_pattern = Some(position);
                if scope.name.id == name.id {
                    with_id = Some(position);
                }
            }
        }
        if self.scopes.len() >= SHALLOW {
            let ([ids, patterns], position) = (&mut self.deep, self.scopes.len() as u32);
            with_id = ids.insert(name.id, position).or(with_id);
            with_pattern = patterns.insert(name.pattern, position).or(with_pattern);
        }
        [with_id, with_pattern]
    }

    /// Takes the innermost range off, and counts its duration for those around it.
    #[inline(always)]
    fn leave(&mut self, duration: u64) {
        let Some(&Scope {
            name,
            outer,
            has_kept_name,
            recursed,
            ..
        }) = self.scopes.last()
        else {
            return;
        };
        self.scopes.truncate(self.scopes.len() - 1);
        for (which, key) in [name.id, name.pattern].into_iter().enumerate() {
            if let Some(outer) = outer[which]
                && has_kept_name
            {
                let sum = &mut self.scopes[outer as usize].recursed[which];
                *sum = sum.saturating_add(duration.max(recursed[which]));
            }
            if self.scopes.len() >= SHALLOW {
                match outer[which] {
                    Some(outer) if outer as usize >= SHALLOW => self.deep[which].insert(key, outer),
                    _ => self.deep[which].remove(&key),
                };
            }
        }
        if let Some(parent) = self.scopes.last_mut() {
            parent.nested = parent.nested.saturating_add(duration);
        }
    }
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
                thread: file.current,
                scopes: Vec::new(),
                deep: Default::default(),
            });
            file.stacks.len() - 1
        });
        file.last_stack = Some((domain_id, stack));
        stack
    }

    #[inline(always)]
    pub(super) fn open_scope(&mut self, opening: Opening) {
        let index = self.stack(opening.label.domain_id);
        let stack = &mut self.file.stacks[index];
        let Thread {
            frames, readings, ..
        } = &mut self.file.threads[self.file.current];
        let usage = readings
            .usage_at(opening.time)
            .filter(|_| self.selection.keeps_time(opening.time));
        let start = self.selection.cut_start(opening.time);
        let is_in_kept_domain = self.selection.keeps_domain(&opening.label);
        let (depth, mut name, mut frame) = (frames.depth() as u32, RowName::default(), 0);
        if is_in_kept_domain {
            let time = self.selection.clamp(start);
            name = self.row_names.name_range(&opening.label);
            frame = frames.enter(name.id, time, usage);
            self.sink.scope_entered(stack.place, &opening.label, time);
        }
        let outer = stack.enter(name);
        push_in_place(&mut stack.scopes, || Scope {
            opening: Opening {
                time: start,
                ..opening
            },
            name,
            nested: 0,
            own: 0,
            outer,
            has_kept_name: true,
            recursed: [0; 2],
            has_gap: false,
            is_shown: false.into(),
            is_in_kept_domain,
            depth,
            frame,
            span: None,
            gpu: GpuTime::default(),
        });
    }

    #[inline(always)]
    pub(super) fn close_scope(&mut self, domain_id: u32, mut ending: Ending) {
        let index = self.stack(domain_id);
        let stack = &mut self.file.stacks[index];
        // A forked child pops what its parent pushed.
        let Some(closed) = stack.scopes.last_mut() else {
            return;
        };
        let (mut duration, time) = (0, self.selection.clamp(ending.time()));
        if let Ending::Closed(end, closing) = &mut ending {
            duration = end.saturating_sub(closed.opening.time);
            // A poll's closing has the newer values of its span's fields.
            if closed.span.is_none() {
                fields::apply_closing(&mut closed.opening, closing);
            }
        }
        let (mut frame, is_poll) = (&mut Frame::default(), closed.span.is_some());
        let is_kept = self.selection.keeps_range(&closed.opening, &ending);
        let Thread {
            frames, readings, ..
        } = &mut self.file.threads[self.file.current];
        if closed.gpu.count > 0 {
            readings.launches.close(closed.name.id, closed.opening.time);
        }
        if closed.is_in_kept_domain {
            frame = frames.leave(closed.frame, time, if is_poll { 0 } else { duration });
            (closed.own, closed.has_gap) = (frame.own, frame.has_gap);
            // Its closing may have given it another name.
            if self.row_names.name_range(&closed.opening.label) != closed.name {
                (closed.has_kept_name, closed.recursed) = (false, [0; 2]);
            }
            let is_counted = is_kept && matches!(ending, Ending::Closed(..));
            self.sink.scope_left(
                stack.place,
                &closed.opening.label,
                time,
                is_counted,
                closed.gpu,
            );
        }
        if self.selection.may_have_cut(closed.opening.time, time) {
            (frame.usage, frame.profile) = (None, None);
        }
        let spent = Spent::new(duration, frame.usage, readings.usage_at(time));
        if is_kept {
            let profile = &|| frame.profile.as_deref().cloned();
            self.sink.scope(
                stack.place,
                &stack.scopes,
                &ending,
                Account { spent, profile },
            );
        }
        if let Some(&Scope {
            span: Some((span, _)),
            ref opening,
            ..
        }) = stack.scopes.last()
            && let Some(done) = readings.launches.done(opening.time)
            && done > time
        {
            let work = readings.launches.work_between(time, done, opening.time);
            let step = || Step::Launched { done, work };
            self.file.spans.add((stack.place.process, span), time, step);
        }
        if is_poll {
            self.file
                .spans
                .add_poll(stack.place, &mut stack.scopes, duration, spent, frame);
        }
        stack.leave(duration);
    }

    /// Some of the current thread's events before this time are missing.
    pub(super) fn note_gap(&mut self, time: u64) {
        let thread = &mut self.file.threads[self.file.current];
        thread.frames.note_gap();
        self.sink.gap(thread.number, time);
    }

    /// Hands on what is still open at the end of a file, the innermost range first.
    pub(super) fn give_open_scopes(&mut self, index: usize, end: FileEnd) {
        let Stack {
            place,
            thread,
            ref mut scopes,
            ..
        } = self.file.stacks[index];
        let mut scopes = std::mem::take(scopes);
        while let Some(innermost) = scopes.last() {
            let ending = self.missing_end(place, &innermost.opening, end);
            let (
                start,
                Thread {
                    frames, readings, ..
                },
            ) = (innermost.opening.time, &mut self.file.threads[thread]);
            let is_whole =
                innermost.is_in_kept_domain && !self.selection.may_have_cut(start, ending.time());
            let mut frame = frames
                .get(innermost.frame)
                .filter(|_| is_whole)
                .map(std::mem::take)
                .unwrap_or_default();
            let age = if end.lacks_closings {
                0
            } else {
                ending.time() - start
            };
            let spent = Spent::new(age, frame.usage, readings.usage_at_end(ending.time(), age));
            if self.selection.keeps_range(&innermost.opening, &ending) {
                let profile = &|| frame.profile.as_deref().cloned();
                self.sink
                    .scope(place, &scopes, &ending, Account { spent, profile });
            }
            if innermost.is_in_kept_domain && end.lacks_closings {
                let time = self.selection.clamp(ending.time());
                self.sink.scope_left(
                    place,
                    &innermost.opening.label,
                    time,
                    false,
                    GpuTime::default(),
                );
            }
            self.file
                .spans
                .add_poll(place, &mut scopes, age, spent, &mut frame);
            pop_and_free(&mut scopes);
        }
    }
}
