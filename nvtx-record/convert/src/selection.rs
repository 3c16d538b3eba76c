//! Which of a log's events are wanted. The replay asks this before any sink hears of an event, so
//! the trace and the summary always agree.

use super::model::{Ending, Events, Label, Opening};
use nvtx_record_format::settings::Domains;
use nvtx_tool::__private::Half;

/// A window of time and some domains. A range that crosses an edge of the window is cut there.
///
/// A start is only ever moved later and an end only earlier. So a range that lies outside the
/// window comes to end before it starts, and has no length in any sum.
#[derive(Clone, Debug)]
pub(super) struct Selection {
    pub(super) from: u64,
    /// The last moment that is inside.
    pub(super) to: u64,
    pub(super) domains: Domains,
}

impl Selection {
    #[inline(always)]
    pub(super) fn cut_start(&self, time: u64) -> u64 {
        time.max(self.from)
    }

    #[inline(always)]
    pub(super) fn cut_end(&self, time: u64) -> u64 {
        time.min(self.to)
    }

    #[inline(always)]
    pub(super) fn clamp(&self, time: u64) -> u64 {
        self.cut_end(self.cut_start(time))
    }

    #[inline(always)]
    pub(super) fn keeps_domain(&self, label: &Label) -> bool {
        self.domains.keeps_all() || self.domains.keeps(&label.domain)
    }

    /// Whether a range that has these times after its cutting may have been longer.
    #[inline(always)]
    pub(super) fn may_have_cut(&self, start: u64, end: u64) -> bool {
        start <= self.from || end >= self.to
    }

    #[inline(always)]
    pub(super) fn keeps_time(&self, time: u64) -> bool {
        (self.from..=self.to).contains(&time)
    }

    pub(super) fn keeps_instant(&self, instant: &Opening) -> bool {
        self.keeps_time(instant.time) && self.keeps_domain(&instant.label)
    }

    #[inline(always)]
    pub(super) fn keeps_range(&self, opening: &Opening, ending: &Ending) -> bool {
        let ends_before = ending.time() < self.from && !matches!(ending, Ending::Open(_));
        opening.time <= self.to && !ends_before && self.keeps_domain(&opening.label)
    }
}

/// Finds the time of a file's first event, from which a window is counted.
#[derive(Default)]
pub(super) struct FirstEvent(pub(super) Option<u64>);

impl FirstEvent {
    fn see(&mut self, opening: &Opening) {
        self.0 = Some(self.0.map_or(opening.time, |first| first.min(opening.time)));
    }
}

impl Events for FirstEvent {
    fn push(&mut self, opening: Opening) {
        self.see(&opening);
    }
    fn mark(&mut self, opening: Opening) {
        self.see(&opening);
    }
    fn start(&mut self, _: u64, opening: Opening, _: bool) {
        self.see(&opening);
    }
    fn deferred(&mut self, opening: Opening, _: Option<u64>, _: &str) {
        self.see(&opening);
    }
    fn half(&mut self, _: Half, opening: Opening, _: &str) {
        self.see(&opening);
    }
    fn sample(&mut self, opening: Opening, _: &str, _: &str) {
        self.see(&opening);
    }
    fn open_span(&mut self, _: u64, opening: Opening, _: bool) {
        self.see(&opening);
    }
}
