//! Tells stored spans from requests.
//!
//! A stored span is made once and entered on every pass, as a model's layer is. Its life means
//! nothing, so only its entries are shown. A request that hangs also stays open, and must not be
//! taken for one. So there are two conditions:
//!
//! - Its call site does not *turn over*: no span from there opens or is entered after one has closed.
//! - There is a sign of storing. The chief one is a *reuse*: an entry inside a younger span that
//!   does not descend from it, such as the batch that the layer now serves.

use super::{MAX_REENTRY, Open, Spans};
use crate::model::{Ending, Label};
use crate::sink::Sink;
use std::collections::HashSet;

/// Spans of so many call sites, each reused once, are a model and not a batch of requests.
const SITES_OF_A_MODEL: usize = 3;

/// How a span has been used.
#[derive(Clone, Copy)]
pub(super) struct Usage {
    /// The number of its call site, if the log has that.
    pub(super) site: Option<usize>,
    /// How many spans opened before it.
    pub(super) age: u64,
    pub(super) thread: usize,
    pub(super) polls: u64,
    pub(super) reuses: u64,
}

#[derive(Default)]
struct Site {
    has_closed: bool,
    turns_over: bool,
    /// Its spans that have closed, and wait for the verdict.
    held: Vec<usize>,
}

/// The call sites of one file's spans.
#[derive(Default)]
pub(super) struct Sites {
    sites: Vec<Site>,
    /// How many spans had opened at the first reuse.
    opened_at_first_reuse: Option<u64>,
}

impl Sites {
    pub(super) fn number(&mut self, label: &Label) -> Option<usize> {
        let cached = &label.origin.as_ref()?.span_site;
        if cached.get().is_none() {
            cached.set(Some(self.sites.len()));
            self.sites.push(Site::default());
        }
        cached.get()
    }

    /// A span of the site opens or is entered. Gives the held spans that this proves ordinary.
    #[inline(always)]
    pub(super) fn note_use(&mut self, site: Option<usize>) -> Option<Vec<usize>> {
        let site = &mut self.sites[site?];
        site.turns_over |= site.has_closed;
        (!site.held.is_empty()).then(|| std::mem::take(&mut site.held))
    }

    pub(super) fn note_reuse(&mut self, opened: u64) {
        self.opened_at_first_reuse.get_or_insert(opened);
    }

    fn is_from_before_reuse(&self, span: &Usage) -> bool {
        self.opened_at_first_reuse
            .is_some_and(|opened| span.age < opened)
    }

    /// The span with this number has closed. Says whether it is held, because it may be stored.
    pub(super) fn hold(&mut self, number: usize, span: &Usage, has_open_parent: bool) -> bool {
        let may_be_stored = span.reuses > 0
            || span.polls != 1 && self.is_from_before_reuse(span)
            || span.polls > 1 && !has_open_parent;
        let Some(site) = span.site.map(|site| &mut self.sites[site]) else {
            return false;
        };
        site.has_closed = true;
        let is_held = may_be_stored && !site.turns_over;
        if is_held {
            site.held.push(number);
        }
        is_held
    }

    /// The verdict on each span that is left at the end, given with whether it has closed.
    pub(super) fn are_stored(&self, spans: &[(Usage, bool)], has_exited: bool) -> Vec<bool> {
        let lasting_site = |span: &Usage| span.site.filter(|&site| !self.sites[site].turns_over);
        let (mut reused_sites, mut loading_threads) = (HashSet::new(), HashSet::new());
        let mut has_model = false;
        let mut entered_again = vec![0; self.sites.len()];
        for (span, has_closed) in spans {
            let Some(site) = lasting_site(span) else {
                continue;
            };
            if span.reuses > 0 {
                reused_sites.insert(site);
                loading_threads.insert(span.thread);
                has_model |= span.reuses > 1 || !has_closed;
            }
            entered_again[site] += usize::from(span.polls > 1);
        }
        has_model |= reused_sites.len() >= SITES_OF_A_MODEL;

        let is_stored = |&(span, has_closed): &(Usage, bool)| {
            let Some(site) = lasting_site(&span) else {
                return false;
            };
            // The model's outermost span, and those that no pass has needed.
            let was_loaded_with_it = span.polls != 1
                && self.is_from_before_reuse(&span)
                && loading_threads.contains(&span.thread);
            if has_model && (span.reuses > 0 || was_loaded_with_it) {
                return true;
            }
            // With no span around them, the sign is that many were entered again and again.
            (has_closed || has_exited) && span.polls > 1 && entered_again[site] > 1
        };
        spans.iter().map(is_stored).collect()
    }
}

impl Spans {
    #[inline(always)]
    pub(super) fn note_use(&mut self, site: Option<usize>, sink: &mut impl Sink) {
        let Some(held) = self.sites.note_use(site) else {
            return;
        };
        for number in held {
            if let Some(time) = self.open[number].as_ref().and_then(|open| open.held_since) {
                self.end(number, Ending::Closed(time, Vec::new()), sink);
            }
        }
    }

    /// Whether the span with the id `outer` is younger than this one, and does not descend from it.
    fn is_reused_in(&self, span: &Open, outer: u64) -> bool {
        let mut next = self.numbers.get((span.key.0, outer));
        for generation in 0..MAX_REENTRY {
            match next.and_then(|number| self.open[number].as_ref()) {
                Some(older) if older.usage.age <= span.usage.age => {
                    return generation > 0 && older.key != span.key;
                }
                Some(younger) => next = younger.parent,
                None => return generation > 0,
            }
        }
        false
    }

    pub(super) fn count_poll(
        &mut self,
        number: usize,
        around: Option<[u64; 2]>,
        sink: &mut impl Sink,
    ) {
        let Some(open) = &self.open[number] else {
            return;
        };
        let is_reuse = around.is_some_and(|[outermost, innermost]| {
            self.is_reused_in(open, outermost) || self.is_reused_in(open, innermost)
        });
        self.note_use(open.usage.site, sink);
        if is_reuse {
            self.sites.note_reuse(self.opened);
        }
        if let Some(open) = &mut self.open[number] {
            open.usage.polls += 1;
            open.usage.reuses += u64::from(is_reuse);
        }
    }

    /// A span keeps its ancestors from closing, so their lives mean no more than its own.
    pub(super) fn mark_stored(&mut self, number: usize) {
        let mut next = Some(number);
        while let Some(open) = next.and_then(|number| self.open[number].as_mut()) {
            let had_closed = open.ending.is_some() && !open.has_held_child;
            if open.span.is_range_too || open.span.is_hidden || had_closed {
                return;
            }
            open.span.is_hidden = true;
            next = open.parent;
        }
    }
}
