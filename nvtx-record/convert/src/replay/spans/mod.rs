//! Puts spans together from what several threads said of them.
//!
//! The log interleaves threads only chunk by chunk, so the steps wait here until the reader says
//! that no earlier one can come. They are then taken in the order of time. All that is kept is
//! those steps, which are about a chunk for each thread, and the spans that are open.
//!
//! The sink hears only of selected spans. Those that open before the window are announced when the
//! steps reach it, if they are still open then.

mod numbers;
mod profiles;
mod steps;
mod stored;

pub(super) use steps::Step;

use crate::model::{Ending, Field, Opening, Value};
use crate::profile::GpuWait;
use crate::selection::Selection;
use crate::sink::{Place, Sink, Span, SpanTimes};
use crate::spent::Spent;
use numbers::Numbers;
use profiles::Explanation;
use std::rc::Rc;
use stored::{Sites, Usage};

/// A process, and the id of a span's lifetime there.
type Key = (usize, u64);

/// A span that lives for ever must not gather arrows for ever.
const MAX_ARROWS: usize = 4096;
/// A span has waited if it was alive but not entered for this many nanoseconds, and for a tenth of
/// its life.
const WAIT: u64 = 2_000_000;
/// How far out a poll is searched for another of the same span, which has its time already.
const MAX_REENTRY: usize = 32;

#[derive(Default)]
pub(super) struct Spans {
    /// Each with its time.
    steps: Vec<(u64, Key, Step)>,
    /// How many were left the last time that any were taken.
    left: usize,
    /// The time up to which they were taken then.
    settled: u64,
    numbers: Numbers,
    open: Vec<Option<Open>>,
    free: Vec<usize>,
    has_reached_window: bool,
    /// How many spans have opened.
    opened: u64,
    sites: Sites,
    /// Events may be missing up to this time.
    whole_after: u64,
}

struct Open {
    span: Span,
    key: Key,
    usage: Usage,
    /// When it opened, whatever the window.
    start: u64,
    /// The span's own `parent` is set only if the sink knows that one.
    parent: Option<usize>,
    is_announced: bool,
    is_repeat: bool,
    arrows: usize,
    /// How many children are open, and since when there has been one.
    children: (usize, u64),
    /// The nearest ancestor of its name, and the same count for the descendants of its name.
    outer: Option<usize>,
    inner: (usize, u64),
    /// The same for entries with no push.
    entries: (usize, u64),
    /// Set once it has ended. It stays until its children have too.
    ending: Option<Ending>,
    /// When it closed, while it is held in case it proves to be stored.
    held_since: Option<u64>,
    /// Whether a child closed while this was open, and was held.
    has_held_child: bool,
    explanation: Option<Box<Explanation>>,
    /// When its last poll ended, and when the GPU will have done the work of that.
    launched: Option<(u64, u64, GpuWait)>,
    /// The ids of the spans that it follows from.
    causes: Vec<u64>,
}

/// An end of the arrow from a span's parent to its first poll.
pub(super) fn cause_of(key: Key) -> Field {
    Field::flow(("cause", key))
}

/// Counts one more or one fewer of something, and gives how long there has been any if none is
/// left.
fn tally((count, since): &mut (usize, u64), is_more: bool, time: u64) -> u64 {
    if is_more && *count == 0 {
        *since = time;
    }
    let was_last = !is_more && *count == 1;
    *count = if is_more {
        *count + 1
    } else {
        count.saturating_sub(1)
    };
    if was_last {
        time.saturating_sub(*since)
    } else {
        0
    }
}

impl Open {
    /// Adds fields. A poll has them as they were at its beginning, so only others replace any.
    fn update(&mut self, newer: Vec<Field>, replaces: bool) {
        let fields = &mut self.span.opening.fields;
        let is_same = |(old, new): (&Field, &Field)| Rc::ptr_eq(&old.name, &new.name);
        if !replaces && newer.len() <= fields.len() && fields.iter().zip(&newer).all(is_same) {
            return;
        }
        for field in newer
            .into_iter()
            .filter(|field| !matches!(field.value, Value::Flow(_)))
        {
            let old = fields
                .iter()
                .take(MAX_ARROWS)
                .position(|old| old.name == field.name && !matches!(old.value, Value::Flow(_)));
            match old {
                Some(old) if replaces => fields[old] = field,
                None if fields.len() < 2 * MAX_ARROWS => fields.push(field),
                _ => {}
            }
        }
    }

    fn add_arrow(&mut self, arrow: Field) {
        self.span.is_plain = false;
        self.arrows += 1;
        self.span
            .opening
            .fields
            .extend((self.arrows <= MAX_ARROWS).then_some(arrow));
    }
}

impl Spans {
    pub(super) fn new(whole_after: u64) -> Self {
        Self {
            whole_after,
            ..Self::default()
        }
    }

    pub(super) fn note_gap(&mut self, time: u64) {
        self.whole_after = self.whole_after.max(time);
    }

    /// Takes the steps that came before this time.
    pub(super) fn settle(&mut self, until: u64, selection: &Selection, sink: &mut impl Sink) {
        // Sorting those that are left again and again would take quadratic time.
        if (self.steps.len() < self.left + self.left / 2 || until <= self.settled)
            && until != u64::MAX
        {
            return;
        }
        let mut steps = std::mem::take(&mut self.steps);
        if !steps.is_sorted_by_key(|step| step.0) {
            steps.sort_by_cached_key(|step| step.0);
        }
        let settled = steps.partition_point(|step| step.0 < until);
        // They are large, so each stays where it is.
        for &mut (time, key, ref mut step) in &mut steps[..settled] {
            if !self.has_reached_window && time >= selection.from {
                self.reach_window(selection, sink);
            }
            match (&mut *step, self.numbers.get(key)) {
                (Step::Open(place, opening, is_repeat), None) => {
                    let site = self.sites.number(&opening.label);
                    self.note_use(site, sink);
                    let opened = self.open(key, *place, opening, *is_repeat, site, selection);
                    if self.has_reached_window {
                        self.announce(opened, selection, sink);
                    }
                }
                (Step::Follows(_), _) if !selection.keeps_time(time) => {}
                (step, Some(number)) => _ = self.take(number, selection.clamp(time), step, sink),
                // It opened before the recording, or that part of the log is lost.
                (_, None) => {}
            }
        }
        steps.drain(..settled);
        (self.left, self.steps, self.settled) = (steps.len(), steps, until);
    }

    /// Announces the spans that are open as the window begins, each after its parent.
    fn reach_window(&mut self, selection: &Selection, sink: &mut impl Sink) {
        if std::mem::replace(&mut self.has_reached_window, true) {
            return;
        }
        let unended = self
            .open
            .iter()
            .flatten()
            .filter(|open| open.ending.is_none() && open.held_since.is_none());
        let mut by_age: Vec<_> = unended
            .map(|open| (open.usage.age, open.span.number))
            .collect();
        by_age.sort_unstable();
        for (_, number) in by_age {
            self.announce(number, selection, sink);
        }
    }

    fn announce(&mut self, number: usize, selection: &Selection, sink: &mut impl Sink) {
        let is_announced = |parent: &usize| {
            self.open[*parent]
                .as_ref()
                .is_some_and(|parent| parent.is_announced)
        };
        let parent = self.open[number]
            .as_ref()
            .and_then(|open| open.parent)
            .filter(is_announced);
        let Some(open) = &mut self.open[number] else {
            return;
        };
        if open.start <= selection.to && selection.keeps_domain(&open.span.opening.label) {
            (open.is_announced, open.span.parent) = (true, parent);
            sink.span_opened(&open.span);
        }
    }

    /// Gives the span's number.
    fn open(
        &mut self,
        key: Key,
        place: Place,
        opening: &mut Opening,
        is_repeat: bool,
        site: Option<usize>,
        selection: &Selection,
    ) -> usize {
        let (parent, is_range_too) = opening.take_parent();
        let start = opening.time;
        opening.time = selection.clamp(start);
        let parent = if parent == 0 {
            None
        } else {
            self.numbers.get((key.0, parent))
        };
        let mut is_plain = !is_range_too;
        if let Some(parent) = parent.and_then(|parent| self.open[parent].as_mut()) {
            tally(&mut parent.children, true, opening.time);
            is_plain &= parent.span.place.thread == place.thread;
        }
        let outer = self.ancestor_named_like(opening, parent);
        if let Some(outer) = outer.and_then(|outer| self.open[outer].as_mut()) {
            tally(&mut outer.inner, true, opening.time);
        }
        let number = self.free.pop().unwrap_or_else(|| {
            self.open.push(None);
            self.open.len() - 1
        });
        let open = self.open[number].get_or_insert_with(|| Open {
            span: Span {
                number,
                parent: None,
                place,
                opening: Opening {
                    label: opening.label.clone(),
                    time: opening.time,
                    fields: Vec::new(),
                },
                is_range_too,
                is_plain,
                times: SpanTimes::default(),
                spent: Spent::default(),
                profile: None,
                has_gap: false,
                is_hidden: false,
            },
            key,
            usage: Usage {
                site,
                age: self.opened,
                thread: place.thread,
                polls: 0,
                reuses: 0,
            },
            start,
            parent,
            is_announced: false,
            is_repeat,
            arrows: 0,
            children: (0, 0),
            outer,
            inner: (0, 0),
            entries: (0, 0),
            ending: None,
            held_since: None,
            has_held_child: false,
            explanation: None,
            launched: None,
            causes: Vec::new(),
        });
        std::mem::swap(&mut open.span.opening.fields, &mut opening.fields);
        self.opened += 1;
        self.numbers.insert(key, number);
        number
    }

    fn ancestor_named_like(&self, opening: &Opening, parent: Option<usize>) -> Option<usize> {
        let (name, mut next) = (opening.label.range_name.get(), parent);
        for _ in 0..MAX_REENTRY {
            let ancestor = self.open[next?].as_ref()?;
            if ancestor.span.opening.label.range_name.get() == name {
                return next;
            }
            next = ancestor.parent;
        }
        None
    }

    fn close(&mut self, number: usize, time: u64, sink: &mut impl Sink) -> Option<()> {
        let parent_number = self.open[number].as_ref()?.parent;
        let parent = parent_number.and_then(|parent| self.open[parent].as_ref());
        let has_open_parent = parent.is_some_and(|parent| parent.ending.is_none());
        let open = self.open[number].as_mut()?;
        let life = time.saturating_sub(open.span.opening.time);
        open.span.is_plain &= life.saturating_sub(open.span.times.busy) < WAIT.max(life / 10);
        if !open.span.is_range_too && self.sites.hold(number, &open.usage, has_open_parent) {
            open.held_since = Some(time);
            self.numbers.remove(open.key);
            if has_open_parent {
                self.open[parent_number?].as_mut()?.has_held_child = true;
            }
        } else {
            self.end(number, Ending::Closed(time, Vec::new()), sink);
        }
        Some(())
    }

    #[inline(always)]
    fn end(&mut self, number: usize, ending: Ending, sink: &mut impl Sink) {
        let Some(open) = &mut self.open[number] else {
            return;
        };
        let time = if let Ending::Closed(time, _) = ending {
            time
        } else {
            0
        };
        self.numbers.remove(open.key);
        open.ending = Some(ending);
        open.span.has_gap = open.start <= self.whole_after;
        self.hand_on(number, time, sink);
    }

    /// Hands on a span that has ended, unless it has open children, and then each ancestor that
    /// waited only for it.
    fn hand_on(&mut self, number: usize, time: u64, sink: &mut impl Sink) {
        let mut next = Some(number);
        while let Some(number) = next
            && let Some(Open {
                span,
                parent,
                is_announced,
                usage,
                outer,
                explanation,
                ending: Some(ending),
                children: (0, _),
                ..
            }) = &mut self.open[number]
        {
            span.is_plain &= usage.polls == 1;
            let (life, mut for_parent) = ((span.opening.time, ending.time()), None);
            if !span.is_hidden {
                (span.profile, for_parent) =
                    profiles::finish(explanation.take(), span.name(), life, span.times.busy)
                        .unzip();
            }
            if *is_announced {
                sink.span_ended(span, ending);
            }
            let (outer, is_hidden) = (*outer, span.is_hidden);
            next = *parent;
            self.open[number] = None;
            self.free.push(number);
            if let Some(parent) = next.and_then(|parent| self.open[parent].as_mut()) {
                if let Some(child) = for_parent {
                    parent.explanation.get_or_insert_default().add_child(child);
                }
                let covered = tally(&mut parent.children, false, time);
                if !is_hidden {
                    parent.span.times.covered = parent.span.times.covered.saturating_add(covered);
                }
            }
            if let Some(outer) = outer.and_then(|outer| self.open[outer].as_mut()) {
                let recursed = tally(&mut outer.inner, false, time);
                outer.span.times.recursed = outer.span.times.recursed.saturating_add(recursed);
            }
        }
    }

    /// `is_open` tells a span that is truly open from one whose end is missing. `end_of` says when a
    /// process's recording ended.
    pub(super) fn finish(
        mut self,
        is_open: &dyn Fn(u64, u64, bool) -> bool,
        end_of: &dyn Fn(usize) -> u64,
        has_exited: bool,
        selection: &Selection,
        sink: &mut impl Sink,
    ) {
        self.settle(u64::MAX, selection, sink);
        self.reach_window(selection, sink);
        let (mut endings, mut left) = (Vec::new(), Vec::new());
        for open in self.open.iter().flatten() {
            let ending = match open.held_since {
                _ if open.ending.is_some() => continue,
                Some(time) => Ending::Closed(time, Vec::new()),
                None if is_open(open.key.1, open.start, open.is_repeat) => {
                    Ending::Open(end_of(open.key.0).max(open.span.opening.time))
                }
                None => Ending::Lost(open.span.opening.time),
            };
            left.push((open.usage, !matches!(ending, Ending::Open(_))));
            endings.push((open.span.number, ending));
        }
        let verdicts = self.sites.are_stored(&left, has_exited);
        for (&(number, _), is_stored) in endings.iter().zip(verdicts) {
            if is_stored {
                self.mark_stored(number);
            }
        }
        for (number, ending) in endings {
            // A ring has kept the start of a span that has long been over.
            if let (Some(open), Ending::Lost(_)) = (&mut self.open[number], &ending) {
                open.span.is_hidden |= open.is_repeat;
            }
            self.end(number, ending, sink);
        }
    }
}
