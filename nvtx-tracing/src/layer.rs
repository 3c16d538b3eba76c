//! The layer: finds each of the registry's spans among ours, and passes the work to the handler.

use crate::callsite::Site;
use crate::filter::Wanted;
use crate::guest::Guest;
use crate::handler::Handler;
use crate::options::Options;
use crate::probe;
use crate::stack;
use crate::table::SpanData;
use nvtx::sys::__private::wants_events;
use std::any::TypeId;
use std::cell::Cell;
use std::sync::atomic::Ordering::Relaxed;
use tracing_core::{Dispatch, Event, Interest, LevelFilter, Metadata, Subscriber, span};
use tracing_subscriber::Layer;
use tracing_subscriber::filter::Filtered;
use tracing_subscriber::layer::{Context, Filter};
use tracing_subscriber::registry::LookupSpan;

pub(crate) struct NvtxLayer<F, S> {
    handler: Handler,
    /// It decides only on new spans and events. At an entry, exit or close it would look the span
    /// up in the registry, to learn what our own table knows.
    filtered: Filtered<Passed, Guest<F>, S>,
    /// False for a layer that was built for `reload`.
    may_filter: bool,
}

/// Notes that the per-layer filter has let the span or event through.
struct Passed;

thread_local!(static HAS_PASSED: Cell<bool> = const { Cell::new(false) });

impl<S: Subscriber> Layer<S> for Passed {
    fn on_new_span(&self, _: &span::Attributes<'_>, _: &span::Id, _: Context<'_, S>) {
        HAS_PASSED.set(true);
    }

    fn on_event(&self, _: &Event<'_>, _: Context<'_, S>) {
        HAS_PASSED.set(true);
    }
}

impl<F, S> NvtxLayer<F, S>
where
    F: Filter<S> + 'static,
    S: Subscriber + for<'a> LookupSpan<'a>,
{
    pub(crate) fn new(options: Options, filter: Option<F>, may_filter: bool) -> Self {
        let wanted = Wanted {
            has_own_filter: filter.is_some(),
        };
        Self {
            handler: Handler::new(options, wanted),
            filtered: Passed.with_filter(Guest::new(filter, wanted)),
            may_filter,
        }
    }

    fn guest(&self) -> &Guest<F> {
        self.filtered.filter()
    }

    fn is_filtering(&self) -> bool {
        self.guest().has_joined
    }

    /// The site of a span that we took no note of when it was made, if a tool is to see it now.
    /// The builder's filter decides only once, so with one there is no such span.
    fn site_of_older_span(&self, id: &span::Id, context: &Context<'_, S>) -> Option<&'static Site> {
        if !nvtx::is_attached() || self.guest().own_filter.is_some() {
            return None;
        }
        let metadata = context.metadata(id)?;
        let is_shown = self.handler.wanted.shows(metadata);
        is_shown.then(|| Site::of(metadata))
    }

    /// The nearest ancestor that this layer has.
    fn parent(
        &self,
        span: &span::Attributes<'_>,
        id: &span::Id,
        context: &Context<'_, S>,
    ) -> Option<&SpanData> {
        let spans = &self.handler.spans;
        let nearest = if span.is_contextual() {
            let current = context.current_span().id().map_or(0, span::Id::into_u64);
            match stack::innermost(self.handler.id, |entry| (entry.id, entry.hidden_above)) {
                Some((hidden, Some(above))) if above == current => hidden,
                _ => current,
            }
        } else {
            span.parent()?.into_u64()
        };
        if nearest == 0 {
            return None;
        }
        if let Some(parent) = spans.get(nearest) {
            return Some(parent);
        }
        // A filter around this layer may keep the nearest from us, but not the new span.
        let start = context
            .span(&span::Id::from_u64(nearest))
            .or_else(|| context.span(id))?;
        let mut ancestors = start.scope();
        ancestors.find_map(|ancestor| spans.get(ancestor.id().into_u64()))
    }
}

impl<F, S> Layer<S> for NvtxLayer<F, S>
where
    F: Filter<S> + 'static,
    S: Subscriber + for<'a> LookupSpan<'a>,
{
    fn on_layer(&mut self, subscriber: &mut S) {
        if self.may_filter {
            self.filtered.filter_mut().join::<S>();
            self.filtered.on_layer(subscriber);
        }
    }

    fn on_register_dispatch(&self, dispatch: &Dispatch) {
        self.guest().register_dispatch(dispatch);
    }

    fn max_level_hint(&self) -> Option<LevelFilter> {
        self.filtered.max_level_hint()
    }

    fn register_callsite(&self, metadata: &'static Metadata<'static>) -> Interest {
        if !self.is_filtering() {
            return Interest::always();
        }
        self.filtered.register_callsite(metadata)
    }

    fn enabled(&self, metadata: &Metadata<'_>, context: Context<'_, S>) -> bool {
        if !self.is_filtering() {
            return true;
        }
        self.guest().look_for_host();
        self.guest().unmask();
        !self.guest().vetoes(metadata, &context) && self.filtered.enabled(metadata, context)
    }

    fn event_enabled(&self, event: &Event<'_>, context: Context<'_, S>) -> bool {
        self.guest().unmask();
        !self.is_filtering() || self.filtered.event_enabled(event, context)
    }

    fn on_event(&self, event: &Event<'_>, context: Context<'_, S>) {
        let is_taken = if self.is_filtering() {
            self.filtered.on_event(event, context);
            HAS_PASSED.take()
        } else {
            self.handler.wanted.shows(event.metadata())
        };
        if is_taken && wants_events() {
            self.handler.event(event);
        }
    }

    fn on_new_span(&self, span: &span::Attributes<'_>, id: &span::Id, context: Context<'_, S>) {
        self.guest().unmask();
        if self.is_filtering() {
            self.filtered.on_new_span(span, id, context.clone());
            if !HAS_PASSED.take() {
                return;
            }
        } else if !self.handler.wanted.includes(span.metadata()) {
            return;
        }
        let site = Site::of(span.metadata());
        let mut parent = None;
        if self.handler.wants_parent() {
            parent = self.parent(span, id, &context);
        }
        if let Some(opened) = self.handler.open(id.into_u64(), site, span, parent) {
            opened.is_hidden.store(self.guest().hides(site), Relaxed);
        }
    }

    fn on_record(&self, id: &span::Id, record: &span::Record<'_>, context: Context<'_, S>) {
        let mut span = self.handler.spans.get(id.into_u64());
        if span.is_none()
            && let Some(site) = self.site_of_older_span(id, &context)
        {
            span = self.handler.spans.insert(id.into_u64(), site);
            // It may have been entered.
            span.inspect(|span| span.has_begun.store(true, Relaxed));
        }
        if let Some(span) = span
            && let Some(site) = span.site()
        {
            self.guest().own_filter.on_record(id, record, context);
            self.handler.record(span, site, record);
        }
    }

    fn on_follows_from(&self, id: &span::Id, cause: &span::Id, _: Context<'_, S>) {
        self.handler.follows(id, cause);
    }

    fn on_enter(&self, id: &span::Id, context: Context<'_, S>) {
        self.guest().unmask();
        let span = self.handler.spans.get(id.into_u64());
        let site = match span {
            Some(span) => span.site(),
            None => self.site_of_older_span(id, &context),
        };
        let Some(site) = site else { return };
        if self.is_filtering() {
            probe::refresh_once_if_log_is_verbose();
        }

        let mut hidden_above = None;
        if span.is_some_and(|span| span.is_hidden.load(Relaxed)) {
            self.guest().hide_entry(id);
            hidden_above = Some(context.current_span().id().map_or(0, span::Id::into_u64));
        }
        self.guest().own_filter.on_enter(id, context.clone());
        self.handler.enter(id.into_u64(), site, span, hidden_above);
        #[cfg(feature = "cuda")]
        crate::stream::time_last_entry(|| context.span(id)?.extensions().get().cloned());
    }

    fn on_exit(&self, id: &span::Id, context: Context<'_, S>) {
        self.guest().unmask();
        stack::exit(id.into_u64());
        if let Some(filter) = &self.guest().own_filter
            && self.handler.spans.get(id.into_u64()).is_some()
        {
            filter.on_exit(id, context);
        }
    }

    fn on_close(&self, id: span::Id, context: Context<'_, S>) {
        if let Some(slot) = self.handler.spans.find(id.into_u64()) {
            self.guest().own_filter.on_close(id, context);
            self.handler.close(slot);
        }
    }

    /// tracing-subscriber learns through this that a layer has a filter of its own.
    #[allow(unsafe_code)]
    unsafe fn downcast_raw(&self, id: TypeId) -> Option<*const ()> {
        if !self.may_filter {
            return None;
        }
        // SAFETY: the answer is that of a field, and points into `self`.
        let answer = unsafe { self.filtered.downcast_raw(id) }?;
        if id != TypeId::of::<Guest<F>>() && self.guest().note_asked() {
            return Some(std::ptr::null());
        }
        Some(answer)
    }
}
