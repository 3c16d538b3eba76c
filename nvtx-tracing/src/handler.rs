//! Turns spans and events into NVTX calls, for the layer and for our own subscriber.

use crate::callsite::Site;
use crate::fields::{FieldReader, Values};
use crate::filter::Wanted;
use crate::options::{Domains, Options, Spans};
use crate::probe;
use crate::stack::{self, Entry};
use crate::table::{Slot, SpanData, SpanTable};
use nvtx::__private::{name_thread_by_default, recorder};
use nvtx::Domain;
use nvtx::sys::__private::Attached;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};
use tracing_core::{Event, span};

pub(crate) struct Handler {
    options: Options,
    pub(crate) wanted: Wanted,
    /// Tells this one's entries from another layer's. An address might be reused.
    pub(crate) id: usize,
    pub(crate) spans: SpanTable,
}

/// A number that no other running thread has.
#[inline]
fn this_thread() -> usize {
    thread_local!(static MARKER: u8 = const { 0 });
    MARKER.with(|marker| std::ptr::from_ref(marker).addr())
}

impl Handler {
    pub(crate) fn new(options: Options, wanted: Wanted) -> Self {
        static NEXT: AtomicUsize = AtomicUsize::new(0);
        crate::wake::follow_the_tool();
        Self {
            options,
            wanted,
            id: NEXT.fetch_add(1, Relaxed),
            spans: SpanTable::default(),
        }
    }

    #[inline]
    fn domain(&self, site: &Site) -> &'static Domain {
        match self.options.domains {
            Domains::One(domain) => domain,
            Domains::PerCrate => site.crate_domain(),
        }
    }

    fn reader<'a>(&self, site: &'static Site, values: &'a mut Values) -> FieldReader<'a> {
        FieldReader {
            values,
            site,
            mode: self.options.fields,
            wants_log_domain: matches!(self.options.domains, Domains::PerCrate),
        }
    }

    /// The tool, if it is to see the site's spans now.
    #[inline(always)]
    fn tool_for(&self, site: &Site) -> Option<Attached> {
        let tool = Attached::get()?;
        self.wanted.shows(site.metadata).then_some(tool)
    }

    /// Whether `open` has a use for the parent.
    #[inline]
    pub(crate) fn wants_parent(&self) -> bool {
        self.options.has_ids || recorder::is_present()
    }

    #[inline]
    pub(crate) fn open(
        &self,
        id: u64,
        site: &'static Site,
        attributes: &span::Attributes<'_>,
        parent: Option<&SpanData>,
    ) -> Option<&SpanData> {
        if site.turnover.opened() {
            probe::rebuild();
        }
        if !site.fields.is_empty() || self.options.has_ids {
            return self.open_with_values(id, site, attributes, parent);
        }
        let span = self.spans.insert(id, site)?;
        self.begin(span, site, None, parent);
        Some(span)
    }

    #[inline(never)]
    fn open_with_values(
        &self,
        id: u64,
        site: &'static Site,
        attributes: &span::Attributes<'_>,
        parent: Option<&SpanData>,
    ) -> Option<&SpanData> {
        let mut values = Values::make(|values| attributes.record(&mut self.reader(site, values)));
        let span = self.spans.insert(id, site)?;
        if self.options.has_ids {
            static SERIALS: AtomicU64 = AtomicU64::new(1);
            let serial = SERIALS.fetch_add(1, Relaxed);
            span.serial.store(serial, Relaxed);
            let parent = parent.map_or(0, |parent| parent.serial.load(Relaxed));
            Arc::make_mut(&mut values).add_ids(serial, (parent != 0).then_some(parent));
        }
        self.begin(span, site, Some(&values), parent);
        span.write(|details| details.values.replace(values));
        Some(span)
    }

    /// Tells the tool of a new span, if it is to see that.
    #[inline(always)]
    fn begin(
        &self,
        span: &SpanData,
        site: &'static Site,
        values: Option<&Values>,
        parent: Option<&SpanData>,
    ) {
        let Some(tool) = self.tool_for(site) else {
            return;
        };
        let has_lifetime = self.options.spans != Spans::Entries;
        if has_lifetime {
            name_thread_by_default(tool);
            span.has_begun.store(true, Relaxed);
        }
        if recorder::is_present() {
            let parent_thread = parent.map_or(0, |parent| parent.thread.load(Relaxed));
            span.parent_thread.store(parent_thread, Relaxed);
            span.thread.store(this_thread(), Relaxed);
            let parent = parent.map_or(0, |parent| parent.recorder_id.load(Relaxed));
            let id = if let Some(values) = values {
                values.with_event(site, self.domain(site), |event| {
                    recorder::open_span(tool, event, parent, has_lifetime)
                })
            } else {
                recorder::open_span(tool, site.event(self.domain(site)), parent, has_lifetime)
            };
            span.recorder_id.store(id, Relaxed);
        } else if has_lifetime {
            self.start_lifetime(span, site, values.unwrap_or(Values::none()));
        }
    }

    /// For any tool but our recorder.
    #[inline(never)]
    fn start_lifetime(&self, span: &SpanData, site: &'static Site, values: &Values) {
        let range = values.with_event(site, self.domain(site), |event| nvtx::plain::range(event));
        span.write(|details| std::mem::replace(&mut details.lifetime, range));
    }

    /// Puts an entry on the stack, with a range if a tool wants one. A span that is older than the
    /// layer has no data.
    #[inline(always)]
    pub(crate) fn enter(
        &self,
        id: u64,
        site: &'static Site,
        span: Option<&SpanData>,
        hidden_above: Option<u64>,
    ) {
        let domain = self.domain(site);
        let (mut range, mut is_announced, mut values, mut recorder_id) = (None, false, None, 0);
        if let Some(tool) = self.tool_for(site)
            && stack::is_usable()
        {
            name_thread_by_default(tool);
            let mut kind = EntryKind::Usual;
            if let Some(span) = span {
                (values, recorder_id) = (span.values(), span.recorder_id.load(Relaxed));
                kind = note_entry(span);
            }
            if self.options.spans == Spans::Lifetime {
                is_announced = true;
                recorder::set_entered(domain, recorder_id, true);
            } else if kind == EntryKind::New
                && let Some(guard) = recorder::push_new_span(tool, domain, recorder_id)
            {
                range = Some(guard);
            } else {
                let is_caused = kind == EntryKind::Caused;
                range = Some(stack::push_range(
                    site,
                    domain,
                    values.as_deref(),
                    recorder_id,
                    is_caused,
                ));
            }
        }
        let handler = self.id;
        stack::push(
            #[inline(always)]
            || Entry {
                #[cfg(feature = "cuda")]
                device_range: None,
                #[cfg(feature = "cuda")]
                inner_stream: None,
                range: range.take(),
                is_announced,
                handler,
                id,
                site,
                domain,
                values: values.take(),
                recorder_id,
                hidden_above,
            },
        );
    }

    pub(crate) fn record(&self, span: &SpanData, site: &'static Site, record: &span::Record<'_>) {
        let newer = Values::make(|values| record.record(&mut self.reader(site, values)));
        if !newer.is_empty() {
            span.has_changed.store(true, Relaxed);
            merge(span, &newer);
            if self.tool_for(site).is_some() {
                let (id, has_begun) =
                    (span.recorder_id.load(Relaxed), span.has_begun.load(Relaxed));
                newer.with_event(site, self.domain(site), |event| {
                    if id != 0 {
                        recorder::add_fields(id, event, !has_begun);
                    }
                    if has_begun {
                        nvtx::plain::mark(event);
                    }
                });
            }
        }
        newer.recycle();
    }

    pub(crate) fn follows(&self, id: &span::Id, cause: &span::Id) {
        if let Some(span) = self.spans.get(id.into_u64())
            && let Some(cause) = self.spans.get(cause.into_u64())
            && let Some(site) = span.site()
        {
            let (span, cause) = (&span.recorder_id, &cause.recorder_id);
            recorder::follows(self.domain(site), span.load(Relaxed), cause.load(Relaxed));
        }
    }

    pub(crate) fn event(&self, event: &Event<'_>) {
        let Some(tool) = Attached::get() else { return };
        name_thread_by_default(tool);
        let site = Site::of(event.metadata());
        let values = Values::make(|values| event.record(&mut self.reader(site, values)));
        let domain = values.log_domain.unwrap_or_else(|| self.domain(site));
        values.with_event(site, domain, |event| nvtx::plain::mark(event));
        values.recycle();
    }

    /// Ends the span's ranges and forgets it.
    #[inline(always)]
    pub(crate) fn close(&self, slot: Slot<'_>) {
        if slot.span.site().is_some_and(|site| site.turnover.closed()) {
            probe::rebuild();
        }
        slot.remove();
    }
}

#[derive(Clone, Copy, PartialEq)]
enum EntryKind {
    /// The span's first, on another thread than its parent's.
    Caused,
    /// Any other first one, of a span whose fields are as it was made with.
    New,
    Usual,
}

/// Many threads may enter a stored span at once, so it is written to only if need be.
#[inline(always)]
fn note_entry(span: &SpanData) -> EntryKind {
    if span.recorder_id.load(Relaxed) != 0 && span.thread.load(Relaxed) != this_thread() {
        span.thread.store(this_thread(), Relaxed);
    }
    if span.was_entered.load(Relaxed) {
        return EntryKind::Usual;
    }
    span.was_entered.store(true, Relaxed);
    span.has_begun.store(true, Relaxed);
    let parent_thread = span.parent_thread.load(Relaxed);
    if parent_thread != 0 && parent_thread != this_thread() {
        EntryKind::Caused
    } else if span.has_changed.load(Relaxed) {
        EntryKind::Usual
    } else {
        EntryKind::New
    }
}

/// Adds to the span's fields. The new set is made with the lock free, so another thread may have
/// changed the old one meanwhile.
fn merge(span: &SpanData, newer: &Values) {
    const TRIES: u32 = 64;
    for _ in 0..TRIES {
        let old = span.values();
        let mut merged = Some(Arc::new(
            old.as_deref().unwrap_or(Values::none()).updated(newer),
        ));
        let is_merged = span.write(|details| {
            let is_unchanged =
                details.values.as_ref().map(Arc::as_ptr) == old.as_ref().map(Arc::as_ptr);
            if is_unchanged {
                std::mem::swap(&mut details.values, &mut merged);
            }
            is_unchanged
        });
        if is_merged != Some(false) {
            return;
        }
    }
}
