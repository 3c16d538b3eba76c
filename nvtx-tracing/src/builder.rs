//! Sets the layer's options, and chooses the form in which it joins a subscriber.

use crate::NvtxSubscriber;
use crate::layer::NvtxLayer;
use crate::options::{Domains, Fields, Options, Spans};
use crate::to_log::{AlsoToLog, is_tracing_logging};
use tracing_core::{Dispatch, Interest, Metadata, Subscriber};
use tracing_subscriber::Layer;
use tracing_subscriber::layer::{Context, Filter, SubscriberExt};
use tracing_subscriber::registry::LookupSpan;

/// The filter of a [`Builder`] that was given none.
#[derive(Clone, Copy, Debug)]
pub struct NoFilter(());

/// Options for the layer, or for our own subscriber.
///
/// ```standalone_crate
/// use nvtx_tracing::{Domains, Spans};
/// use tracing_subscriber::{filter::LevelFilter, prelude::*};
///
/// let layer = nvtx_tracing::builder()
///     .spans(Spans::Both)
///     .domains(Domains::PerCrate)
///     .filter(LevelFilter::INFO)
///     .build();
/// tracing_subscriber::registry().with(layer).init();
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Builder<F = NoFilter> {
    options: Options,
    filter: Option<F>,
}

/// Starts from the defaults of [`layer`](crate::layer()).
pub fn builder() -> Builder {
    Builder {
        options: Options::default(),
        filter: None,
    }
}

impl<F> Builder<F> {
    /// Sets what a span is shown as.
    pub fn spans(mut self, spans: Spans) -> Self {
        self.options.spans = spans;
        self
    }

    /// Sets the domain of spans and events.
    pub fn domains(mut self, domains: Domains) -> Self {
        self.options.domains = domains;
        self
    }

    /// Sets how fields reach the tool.
    pub fn fields(mut self, fields: Fields) -> Self {
        self.options.fields = fields;
        self
    }

    /// Gives each span two more fields: `span_id`, which is unique in the process, and its parent's
    /// as `parent_id`. With them the rows of Nsight Systems' export can be joined. It is off by
    /// default.
    pub fn ids(mut self, has_ids: bool) -> Self {
        self.options.has_ids = has_ids;
        self
    }

    /// Shows what a per-layer filter lets through, in place of the default of all spans, and events
    /// from `INFO` up. A filter that is chosen at record time can only narrow it.
    ///
    /// It applies only under a tool, whereas `with_filter` around the layer would switch call sites
    /// on in every run.
    pub fn filter<G>(self, filter: G) -> Builder<G> {
        Builder {
            options: self.options,
            filter: Some(filter),
        }
    }

    /// Makes the layer. This looks for a tool if nothing has yet. The layer wakes whenever a tool
    /// wants events, and stands idle whenever none does.
    pub fn build<S>(self) -> Box<dyn Layer<S> + Send + Sync>
    where
        S: Subscriber + for<'a> LookupSpan<'a>,
        F: Filter<S> + Send + Sync + 'static,
    {
        NvtxLayer::new(self.options, self.filter, true).boxed()
    }
}

impl<F: Layer<NvtxSubscriber> + Send + Sync> Builder<F> {
    /// Makes our own subscriber, behind the filter. It can be any that needs no registry, such as
    /// `LevelFilter`, `Targets` or `EnvFilter`.
    pub fn subscriber(self) -> impl Subscriber + Send + Sync {
        NvtxSubscriber::new(self.options, true).with(self.filter)
    }

    /// Makes that the program's subscriber, as [`init`](crate::init) does.
    pub fn init(self) {
        set_global(self.subscriber());
    }
}

fn set_global(subscriber: impl Subscriber + Send + Sync) {
    let dispatch = if is_tracing_logging() {
        Dispatch::new(AlsoToLog(subscriber))
    } else {
        Dispatch::new(subscriber)
    };
    if let Err(error) = tracing_core::dispatcher::set_global_default(dispatch) {
        nvtx::sys::__private::log(&format_args!("spans are not shown: {error}"));
    }
}

impl Builder {
    /// Makes our own subscriber, which needs no registry.
    pub fn subscriber(self) -> NvtxSubscriber {
        NvtxSubscriber::new(self.options, false)
    }

    /// Makes that the program's subscriber, as [`init`](crate::init) does.
    pub fn init(self) {
        set_global(self.subscriber());
    }

    /// Makes a layer that can be put in through `tracing_subscriber::reload`, which panics on
    /// a layer that has a filter.
    ///
    /// It cannot stand idle: like any unfiltered layer, it switches on every call site. So load it
    /// only if [`nvtx::is_attached`], and put any filter around the `reload` layer.
    pub fn build_for_reload<S: Subscriber + for<'a> LookupSpan<'a>>(
        self,
    ) -> Box<dyn Layer<S> + Send + Sync> {
        NvtxLayer::new(self.options, None::<NoFilter>, false).boxed()
    }
}

impl<S> Filter<S> for NoFilter {
    fn enabled(&self, _: &Metadata<'_>, _: &Context<'_, S>) -> bool {
        true
    }

    fn callsite_enabled(&self, _: &'static Metadata<'static>) -> Interest {
        Interest::always()
    }
}
