//! The layer: what each `tracing` callback does.

use crate::builder::{Domains, Fields, Spans};
use crate::callsite::Site;
use crate::fields::{Collector, Values};
use crate::stack::{self, Look};
use crate::stream::{self, DeviceRange, Tie};
use nvtx::__private::{Attached, name_thread_by_default};
use nvtx::{Domain, RangeGuard};
use std::cell::Cell;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use tracing_core::{Event, Subscriber, span};
use tracing_subscriber::Layer;
use tracing_subscriber::layer::Context;
use tracing_subscriber::registry::{ExtensionsMut, LookupSpan};

#[derive(Debug)]
pub(crate) struct NvtxLayer {
    options: Options,
    /// Tells this layer's state from another's. An address might be reused.
    id: usize,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Options {
    pub(crate) spans: Spans,
    pub(crate) domains: Domains,
    pub(crate) fields: Fields,
}

/// A layer's state in a span's extensions. Those are costly, so a span has this only if it has
/// values or a lifetime range.
struct State {
    layer: usize,
    values: Option<Arc<Values>>,
    lifetime: RangeGuard,
    /// Whether a range of the span has begun, which later values can no longer join.
    begun: AtomicBool,
    /// The state of another layer in the same subscriber.
    other: Option<Box<State>>,
}

impl NvtxLayer {
    pub(crate) fn new(options: Options) -> Self {
        static NEXT: AtomicUsize = AtomicUsize::new(0);
        Self { options, id: NEXT.fetch_add(1, Relaxed) }
    }

    #[inline(always)]
    fn domain(&self, site: &Site) -> &'static Domain {
        match self.options.domains {
            Domains::One(domain) => domain,
            Domains::Global => Domain::global(),
            Domains::PerCrate => site.crate_domain(),
        }
    }

    fn collector<'a>(&self, site: &'static Site, values: &'a mut Values) -> Collector<'a> {
        Collector {
            values,
            site,
            mode: self.options.fields,
            wants_log_domain: matches!(self.options.domains, Domains::PerCrate),
        }
    }

    fn state<'a>(&self, first: Option<&'a State>) -> Option<&'a State> {
        std::iter::successors(first, |state| state.other.as_deref()).find(|state| state.layer == self.id)
    }

    fn state_mut<'a>(&self, extensions: &'a mut ExtensionsMut<'_>) -> Option<&'a mut State> {
        let mut state = extensions.get_mut::<State>()?;
        while state.layer != self.id {
            state = state.other.as_deref_mut()?;
        }
        Some(state)
    }

    fn insert(
        &self,
        extensions: &mut ExtensionsMut<'_>,
        values: Option<Arc<Values>>,
        lifetime: RangeGuard,
        begun: bool,
    ) {
        let state = State { layer: self.id, values, lifetime, begun: begun.into(), other: None };
        if let Some(other) = extensions.replace(state)
            && let Some(state) = extensions.get_mut::<State>()
        {
            state.other = Some(Box::new(other));
        }
    }

    #[inline(never)]
    fn new_span_with_state<S: Subscriber + for<'a> LookupSpan<'a>>(
        &self,
        site: &'static Site,
        attributes: &span::Attributes<'_>,
        id: &span::Id,
        context: Context<'_, S>,
    ) {
        let mut values = Values::default();
        attributes.record(&mut self.collector(site, &mut values));
        let has_lifetime = self.options.spans != Spans::Entries;
        // Only the state knows whether a range has begun when an empty field is filled in later.
        if values.is_empty() && !has_lifetime && self.options.fields == Fields::Dropped {
            return;
        }
        let start = || values.with_event(site, self.domain(site), |event| nvtx::range(event));
        let lifetime = if has_lifetime { start() } else { RangeGuard::default() };
        if let Some(span) = context.span(id) {
            self.insert(
                &mut span.extensions_mut(),
                (!values.is_empty()).then(|| Arc::new(values)),
                lifetime,
                has_lifetime,
            );
        }
    }

    #[inline(never)]
    fn enter_by_lookup<S: Subscriber + for<'a> LookupSpan<'a>>(
        &self,
        tool: Attached,
        id: &span::Id,
        context: Context<'_, S>,
    ) {
        let Some(span) = context.span(id) else { return };
        let site = Site::of(span.metadata());
        let (mut values, mut tie) = (None, Tie::default());
        if !site.fields.is_empty() || stream::any_tied() {
            let extensions = span.extensions();
            if let Some(state) = self.state(extensions.get()) {
                state.begun.store(true, Relaxed);
                values = state.values.clone();
            }
            tie = Tie::of(&extensions);
        }
        self.enter(tool, id, site, values, |look| tie.begin(look));
    }

    #[inline(always)]
    fn enter(
        &self,
        tool: Attached,
        id: &span::Id,
        site: &'static Site,
        values: Option<Arc<Values>>,
        device: impl FnOnce(&Look) -> DeviceRange,
    ) {
        let look = Look { site, domain: self.domain(site), values };
        stack::enter(id.into_u64(), look, (self.options.spans != Spans::Lifetime).then_some(tool), device);
    }
}

impl<S: Subscriber + for<'a> LookupSpan<'a>> Layer<S> for NvtxLayer {
    fn on_new_span(&self, attributes: &span::Attributes<'_>, id: &span::Id, context: Context<'_, S>) {
        let site = Site::of(attributes.metadata());
        stack::set_newest(self.id, id.into_u64(), site.fields.is_empty().then_some(site));
        if (!site.fields.is_empty() || self.options.spans != Spans::Entries)
            && let Some(tool) = Attached::get()
        {
            name_thread_by_default(tool);
            self.new_span_with_state(site, attributes, id, context);
        }
    }

    fn on_record(&self, id: &span::Id, record: &span::Record<'_>, context: Context<'_, S>) {
        let Some(span) = context.span(id).filter(|_| nvtx::is_attached()) else { return };
        let site = Site::of(span.metadata());
        let mut newer = Values::default();
        record.record(&mut self.collector(site, &mut newer));
        if newer.is_empty() {
            return;
        }
        let mut extensions = span.extensions_mut();
        let (values, begun) = match self.state_mut(&mut extensions) {
            Some(state) => {
                let values =
                    Arc::new(state.values.as_ref().map_or_else(|| newer.clone(), |older| older.updated(&newer)));
                (state.values.insert(values).clone(), *state.begun.get_mut())
            }
            // The span is older than the layer, or had nothing to keep.
            None => {
                let values = Arc::new(newer.clone());
                self.insert(&mut extensions, Some(values.clone()), RangeGuard::default(), true);
                (values, true)
            }
        };
        drop(extensions);
        stack::for_entries(id.into_u64(), |entry| entry.look.values = Some(values.clone()));
        if begun {
            newer.with_event(site, self.domain(site), |event| nvtx::mark(event));
        }
    }

    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        // Taken and put back, so that an event from inside a `Debug` finds none and makes its own.
        thread_local!(static BUFFERS: Cell<Option<Box<Values>>> = const { Cell::new(None) });
        let Some(tool) = Attached::get() else { return };
        name_thread_by_default(tool);
        let site = Site::of(event.metadata());
        let mut values = BUFFERS.try_with(Cell::take).ok().flatten().unwrap_or_default();
        event.record(&mut self.collector(site, &mut values));
        values.with_event(site, values.log_domain.unwrap_or_else(|| self.domain(site)), |event| nvtx::mark(event));
        values.clear();
        let _ = BUFFERS.try_with(|buffers| buffers.set(Some(values)));
    }

    fn on_enter(&self, id: &span::Id, context: Context<'_, S>) {
        let Some(tool) = Attached::get() else { return };
        name_thread_by_default(tool);
        match stack::newest(self.id, id.into_u64()) {
            Some(site) if !stream::any_tied() => self.enter(tool, id, site, None, |_| DeviceRange::default()),
            _ => self.enter_by_lookup(tool, id, context),
        }
    }

    fn on_exit(&self, id: &span::Id, _: Context<'_, S>) {
        stack::exit(id.into_u64());
    }

    fn on_close(&self, id: span::Id, context: Context<'_, S>) {
        // Left to the registry, a parent's range would end before its last child's.
        if self.options.spans != Spans::Entries
            && let Some(span) = context.span(&id)
        {
            let lifetime = self.state_mut(&mut span.extensions_mut()).map(|state| std::mem::take(&mut state.lifetime));
            drop(lifetime);
        }
    }
}
