//! Pairs starts with ends, which may come from any thread and be read in either order.

use super::{FileEnd, Replay, fields, pop_and_free};
use crate::model::{Ending, Opening};
use crate::profile::Range;
use crate::sink::{Account, Place, Sink};
use crate::spent::{Spent, Usage};
use std::cmp::Reverse;

pub(super) struct Started {
    /// The index, among the file's stacks, of the thread and domain that started the range.
    stack: u32,
    opening: Opening,
    usage: Option<Usage>,
    is_repeat: bool,
}

impl<S: Sink> Replay<S> {
    pub(super) fn start_range(&mut self, id: u64, opening: Opening, is_repeat: bool) {
        let (stack, key) = (self.stack(opening.label.domain_id), (self.process(), id));
        // The thread that ended it may have been read first.
        if !self.file.ends.is_empty()
            && let Some((ending, thread)) = self.file.ends.remove(&key)
        {
            return self.give_range(self.file.stacks[stack].place, opening, ending, thread, None);
        }
        let usage = self.file.threads[self.file.current]
            .readings
            .usage_at(opening.time);
        let started = Started {
            stack: stack as u32,
            opening,
            usage,
            is_repeat,
        };
        self.file.starts.entry(key).or_insert(started);
    }

    pub(super) fn end_range(&mut self, id: u64, ending: Ending) {
        let (key, ended_on) = ((self.process(), id), self.thread_number());
        let Some(Started {
            stack,
            opening,
            usage,
            ..
        }) = self.file.starts.remove(&key)
        else {
            self.file.ends.insert(key, (ending, ended_on));
            return;
        };
        let (place, thread) = (self.file.stacks[stack as usize].place, self.file.current);
        let at_end = self.file.threads[thread].readings.usage_at(ending.time());
        let usage = usage.zip(at_end).filter(|_| place.thread == ended_on);
        self.give_range(
            place,
            opening,
            ending,
            ended_on,
            usage.map(|usage| (thread, usage.into())),
        );
    }

    pub(super) fn give_open_ranges(
        &mut self,
        is_open: &dyn Fn(u64, u64, bool) -> bool,
        end: FileEnd,
    ) {
        let mut starts: Vec<_> = std::mem::take(&mut self.file.starts).into_iter().collect();
        starts.sort_unstable_by_key(|&(key, _)| Reverse(key));
        while let Some((
            (_, id),
            Started {
                stack,
                opening,
                usage,
                is_repeat,
            },
        )) = pop_and_free(&mut starts)
        {
            if is_open(id, opening.time, is_repeat) {
                let stack = &self.file.stacks[stack as usize];
                let (place, thread) = (stack.place, stack.thread);
                let ending = self.missing_end(place, &opening, end);
                let age = ending.time() - opening.time;
                let usage = usage.zip(
                    self.file.threads[thread]
                        .readings
                        .usage_at_end(ending.time(), age),
                );
                self.give_range(
                    place,
                    opening,
                    ending,
                    place.thread,
                    usage.map(|usage| (thread, usage.into())),
                );
            }
        }
    }

    /// Passes a whole range to the sink, unless the selection leaves it out. `usage` is the thread's
    /// at the start and the end, or `None` if the range ended on another thread.
    pub(super) fn give_range(
        &mut self,
        place: Place,
        mut opening: Opening,
        mut ending: Ending,
        ended_on: usize,
        usage: Option<(usize, [Usage; 2])>,
    ) {
        if let Ending::Closed(_, closing) = &mut ending {
            fields::apply_closing(&mut opening, closing);
        }
        opening.time = self.selection.cut_start(opening.time);
        if !self.selection.keeps_range(&opening, &ending) {
            return;
        }
        let range = Range {
            name: self.row_names.name_range(&opening.label).id,
            is_poll: false,
        };
        let (start, end) = (opening.time, ending.time());
        let usage = usage.map(|(thread, usage)| (&self.file.threads[thread].readings, usage));
        // An async worker serves other tasks meanwhile.
        let usage = usage.filter(|(readings, _)| {
            !readings.is_async_worker && !self.selection.may_have_cut(start, end)
        });
        let (at_start, at_end) = usage.map(|(_, [start, end])| (start, end)).unzip();
        let account = Account {
            spent: Spent::new(end.saturating_sub(start), at_start, at_end),
            profile: &|| usage.map(|(readings, usage)| readings.profile_since(start, usage, range)),
        };
        self.sink.range(place, &opening, &ending, ended_on, account);
    }
}
