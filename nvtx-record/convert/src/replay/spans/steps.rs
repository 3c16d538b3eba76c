//! The things that happen to a span, and what each does to it.

use super::{Key, MAX_REENTRY, Spans, cause_of, tally};
use crate::model::{Field, Opening};
use crate::profile::{GpuWait, Profile};
use crate::replay::frames::Frame;
use crate::replay::gpu_waits::prompt_wait;
use crate::report::GpuTime;
use crate::sink::{Place, Scope, Sink};
use crate::spent::Spent;
use nvtx_support::push_in_place;

/// A span's polls explain the waits of so many spans that it follows from.
const MAX_CAUSES: usize = 256;

/// One entry of a span.
pub(in crate::replay) struct Poll {
    thread: usize,
    busy: u64,
    /// As in `SpanTimes`.
    busy_once: u64,
    in_plain_ranges: u64,
    spent: Spent,
    gpu: GpuTime,
    profile: Option<Box<Profile>>,
    fields: Vec<Field>,
    is_caused: bool,
    /// The spans of the outermost and the innermost entry around it.
    around: Option<[u64; 2]>,
}

pub(in crate::replay) enum Step {
    /// It may be only a repeat.
    Open(Place, Opening, bool),
    Poll(Poll),
    /// A poll ends, and the GPU will have done its work at a later time.
    Launched {
        done: u64,
        work: GpuWait,
    },
    /// It is entered, or left, with no push.
    Entry(bool),
    Follows(u64),
    Fields {
        fields: Vec<Field>,
        is_early: bool,
    },
    Close,
}

impl Spans {
    #[inline(always)]
    pub(in crate::replay) fn add(&mut self, key: Key, time: u64, make: impl FnOnce() -> Step) {
        push_in_place(
            &mut self.steps,
            #[inline(always)]
            || (time, key, make()),
        );
    }

    /// Takes the last of the scopes, if it is a span's poll, and its fields with it.
    pub(in crate::replay) fn add_poll(
        &mut self,
        place: Place,
        scopes: &mut [Scope],
        length: u64,
        spent: Spent,
        frame: &mut Frame,
    ) {
        let Some((
            Scope {
                span: Some((id, is_caused)),
                opening,
                recursed,
                gpu,
                ..
            },
            outer,
        )) = scopes.split_last_mut()
        else {
            return;
        };
        let is_reentry = outer
            .iter()
            .rev()
            .take(MAX_REENTRY)
            .any(|scope| scope.span.is_some_and(|span| span.0 == *id));
        // Its middle lies inside the span's life even if the threads' clocks differ a little.
        let (key, middle) = (
            (place.process, *id),
            opening.time.saturating_add(length / 2),
        );
        let profile = frame.profile.take().filter(|_| !is_reentry);
        let outermost = outer.iter().take(MAX_REENTRY).find_map(|scope| scope.span);
        let innermost = outer
            .iter()
            .rev()
            .take(MAX_REENTRY)
            .find_map(|scope| scope.span);
        let poll = || {
            Step::Poll(Poll {
                around: outermost
                    .zip(innermost)
                    .map(|(outer, inner)| [outer.0, inner.0]),
                thread: place.thread,
                busy: if is_reentry { 0 } else { length },
                busy_once: length.saturating_sub(recursed[0]),
                in_plain_ranges: frame.in_plain_ranges,
                spent: if is_reentry { Spent::default() } else { spent },
                gpu: *gpu,
                profile,
                fields: std::mem::take(&mut opening.fields),
                is_caused: *is_caused,
            })
        };
        self.add(key, middle, poll);
    }

    #[inline(always)]
    fn take_poll(
        &mut self,
        number: usize,
        time: u64,
        poll: &mut Poll,
        sink: &mut impl Sink,
    ) -> Option<()> {
        self.count_poll(number, poll.around, sink);
        if let Some(profile) = poll.profile.take() {
            self.explain(number, *profile, poll.around);
        }
        let open = self.open[number].as_mut()?;
        if let Some((left, done, work)) = open.launched.take()
            && let Some(nanos) = prompt_wait(left, time.saturating_sub(poll.busy / 2), done)
        {
            let explanation = open.explanation.get_or_insert_default();
            explanation.add_gpu_wait(open.span.name(), left, nanos, work);
        }
        open.span.spent.add(poll.spent);
        let times = &mut open.span.times;
        times.gpu.add(poll.gpu);
        times.busy = times.busy.saturating_add(poll.busy);
        times.busy_once = times.busy_once.saturating_add(poll.busy_once);
        times.in_plain_ranges = times.in_plain_ranges.saturating_add(poll.in_plain_ranges);
        open.span.is_plain &= poll.thread == open.span.place.thread;
        if !poll.fields.is_empty() {
            open.update(std::mem::take(&mut poll.fields), false);
        }
        if poll.is_caused {
            let (key, parent) = (open.key, open.parent?);
            self.open[parent].as_mut()?.add_arrow(cause_of(key));
        }
        Some(())
    }

    #[inline(always)]
    pub(super) fn take(
        &mut self,
        number: usize,
        time: u64,
        step: &mut Step,
        sink: &mut impl Sink,
    ) -> Option<()> {
        let open = self.open[number].as_mut()?;
        match *step {
            Step::Open(..) => {}
            Step::Poll(ref mut poll) => self.take_poll(number, time, poll, sink)?,
            Step::Launched { done, work } => open.launched = Some((time, done, work)),
            Step::Entry(is_entered) => {
                let busy = tally(&mut open.entries, is_entered, time);
                open.span.spent.add(Spent::new(busy, None, None));
                let times = &mut open.span.times;
                times.busy = times.busy.saturating_add(busy);
                times.busy_once = times.busy_once.saturating_add(busy);
            }
            Step::Fields {
                ref mut fields,
                is_early,
            } => {
                open.span.is_plain &= is_early;
                open.update(std::mem::take(fields), true);
            }
            Step::Follows(cause) => {
                open.causes
                    .extend((open.causes.len() < MAX_CAUSES).then_some(cause));
                let (start, arrow) = (
                    open.span.opening.time,
                    Field::flow(("follows", open.key, cause, time)),
                );
                let cause = self
                    .numbers
                    .get((open.key.0, cause))
                    .filter(|&cause| cause != number)?;
                let cause = self.open[cause].as_mut()?;
                cause.add_arrow(arrow.clone());
                let is_later = cause.span.opening.time >= start;
                let (time, follower) = (
                    time.max(cause.span.opening.time.saturating_add(1)),
                    self.open[number].as_mut()?,
                );
                // Perfetto leads an arrow from the slice that began earlier to the other.
                if !is_later {
                    follower.add_arrow(arrow);
                } else if follower.is_announced {
                    sink.late_arrow(&follower.span, time, &arrow);
                }
            }
            Step::Close => self.close(number, time, sink)?,
        }
        Some(())
    }
}
