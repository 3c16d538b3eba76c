//! The layer: what each `tracing` callback does.

use crate::builder::{Domains, Fields, Spans};
use crate::callsite::Site;
use crate::fields::{Collector, Values};
use crate::snapshot::Snapshot;
use crate::stack::{self, Look};
use crate::stream::{self, Tie};
use nvtx::__private::{Attached, is_thread_named, name_thread_by_default};
use nvtx::{Domain, RangeGuard};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use tracing_core::{Event, Subscriber, span};
use tracing_subscriber::Layer;
use tracing_subscriber::layer::Context;
use tracing_subscriber::registry::{ExtensionsMut, LookupSpan};

#[derive(Debug)]
pub(crate) struct NvtxLayer {
    options: Options,
    /// Tells this layer's state from another's. An address might be reused.
    id: usize,
    /// The domain of every entry, if that is all there is to know to push one with no fields.
    bare_domain: Option<&'static Domain>,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Options {
    pub(crate) spans: Spans,
    pub(crate) domains: Domains,
    pub(crate) fields: Fields,
}

/// A layer's state in a span's extensions. Those are costly, so a span has this only if it has
/// fields or a lifetime range.
struct State {
    layer: usize,
    snapshot: Option<Snapshot>,
    lifetime: RangeGuard,
    /// The state of another layer in the same subscriber.
    other: Option<Box<State>>,
}

impl NvtxLayer {
    pub(crate) fn new(options: Options) -> Self {
        static NEXT: AtomicUsize = AtomicUsize::new(0);
        let bare_domain = match options.domains {
            Domains::One(domain) if options.spans != Spans::Lifetime => Some(domain),
            _ => None,
        };
        Self { options, id: NEXT.fetch_add(1, Relaxed), bare_domain }
    }

    #[inline(always)]
    fn domain(&self, site: &Site) -> &'static Domain {
        match self.options.domains {
            Domains::One(domain) => domain,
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

    #[inline(always)]
    fn insert(&self, extensions: &mut ExtensionsMut<'_>, snapshot: Option<Snapshot>, lifetime: RangeGuard) {
        if let Some(other) = extensions.replace(State { layer: self.id, snapshot, lifetime, other: None })
            && let Some(state) = extensions.get_mut::<State>()
        {
            state.other = Some(Box::new(other));
        }
    }

    #[inline(never)]
    fn new_span<S: Subscriber + for<'a> LookupSpan<'a>>(
        &self,
        attributes: &span::Attributes<'_>,
        id: &span::Id,
        context: Context<'_, S>,
    ) {
        let (site, has_lifetime) = (Site::of(attributes.metadata()), self.options.spans != Spans::Entries);
        let mut snapshot = None;
        if (has_lifetime || !site.fields.is_empty())
            && let Some(tool) = Attached::get()
            && let Some(span) = context.span(id)
        {
            let made = Snapshot::new(|values| attributes.record(&mut self.collector(site, values)));
            let mut lifetime = RangeGuard::default();
            if has_lifetime {
                name_thread_by_default(tool);
                made.begin();
                lifetime = made.values().with_event(site, self.domain(site), |event| nvtx::plain::range(event));
            }
            self.insert(&mut span.extensions_mut(), Some(made.clone()), lifetime);
            snapshot = Some(made);
        }
        // Last, because a field's `Debug` may have made spans of its own.
        stack::set_newest(self.id, id.into_u64(), site);
        stack::swap_newest_snapshot(snapshot);
    }

    /// Left to the registry, a parent's range would end before its last child's.
    #[inline(never)]
    fn end_lifetime<S: Subscriber + for<'a> LookupSpan<'a>>(&self, id: &span::Id, context: Context<'_, S>) {
        let Some(span) = context.span(id) else { return };
        let lifetime = self.state_mut(&mut span.extensions_mut()).map(|state| std::mem::take(&mut state.lifetime));
        drop(lifetime);
    }

    #[inline(never)]
    fn enter<S: Subscriber + for<'a> LookupSpan<'a>>(&self, id: &span::Id, context: Context<'_, S>) {
        let Some(tool) = Attached::get() else { return };
        name_thread_by_default(tool);
        let newest =
            stack::newest(self.id, id.into_u64()).filter(|site| !site.fields.is_empty() && !stream::any_tied());
        let (site, snapshot, tie) = match newest
            .and_then(|site| Some((site, stack::swap_newest_snapshot(None).filter(Snapshot::is_latest)?)))
        {
            Some((site, snapshot)) => (site, Some(snapshot), Tie::default()),
            None => {
                let Some(span) = context.span(id) else { return };
                let site = Site::of(span.metadata());
                let extensions = (!site.fields.is_empty() || stream::any_tied()).then(|| span.extensions());
                let state = extensions.as_ref().and_then(|extensions| self.state(extensions.get()));
                (
                    site,
                    state.and_then(|state| state.snapshot.clone()),
                    extensions.as_ref().map(Tie::of).unwrap_or_default(),
                )
            }
        };
        snapshot.iter().for_each(Snapshot::begin);
        let look = Look { site, domain: self.domain(site), snapshot };
        stack::enter(id.into_u64(), look, (self.options.spans != Spans::Lifetime).then_some(tool), |look| {
            tie.begin(look)
        });
    }
}

impl<S: Subscriber + for<'a> LookupSpan<'a>> Layer<S> for NvtxLayer {
    fn on_new_span(&self, attributes: &span::Attributes<'_>, id: &span::Id, context: Context<'_, S>) {
        match Site::known(attributes.metadata()) {
            Some(site) if site.fields.is_empty() && self.options.spans == Spans::Entries => {
                stack::set_newest(self.id, id.into_u64(), site)
            }
            _ => self.new_span(attributes, id, context),
        }
    }

    fn on_record(&self, id: &span::Id, record: &span::Record<'_>, context: Context<'_, S>) {
        let Some(span) = nvtx::is_attached().then(|| context.span(id)).flatten() else { return };
        let site = Site::of(span.metadata());
        let newer = Snapshot::new(|values| record.record(&mut self.collector(site, values)));
        if newer.values().is_empty() {
            return;
        }
        let mut extensions = span.extensions_mut();
        let whole = match self.state_mut(&mut extensions).and_then(|state| state.snapshot.as_mut()) {
            Some(snapshot) => snapshot.update(newer.values()).clone(),
            // The span is older than the layer.
            None => {
                newer.begin();
                self.insert(&mut extensions, Some(newer.clone()), RangeGuard::default());
                newer.clone()
            }
        };
        drop(extensions);
        stack::for_entries(id.into_u64(), |entry| entry.look.snapshot = Some(whole.clone()));
        if whole.has_begun() {
            newer.values().with_event(site, self.domain(site), |event| nvtx::plain::mark(event));
        }
    }

    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        let Some(tool) = Attached::get() else { return };
        name_thread_by_default(tool);
        let site = Site::of(event.metadata());
        let snapshot = Snapshot::new(|values| event.record(&mut self.collector(site, values)));
        let values = snapshot.values();
        values
            .with_event(site, values.log_domain.unwrap_or_else(|| self.domain(site)), |event| nvtx::plain::mark(event));
    }

    fn on_enter(&self, id: &span::Id, context: Context<'_, S>) {
        if let Some(site) = stack::newest(self.id, id.into_u64())
            && let Some(domain) = self.bare_domain
            && site.fields.is_empty()
            && !stream::any_tied()
            && is_thread_named()
            && stack::enter_bare(id.into_u64(), site, domain)
        {
            return;
        }
        self.enter(id, context);
    }

    fn on_exit(&self, id: &span::Id, _: Context<'_, S>) {
        stack::exit(id.into_u64());
    }

    fn on_close(&self, id: span::Id, context: Context<'_, S>) {
        if self.options.spans != Spans::Entries {
            self.end_lifetime(&id, context);
        }
    }
}
