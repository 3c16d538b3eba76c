//! The filter that makes the layer free when there is no tool.
//!
//! The obvious ways to be idle, `None` and `LevelFilter::OFF`, both give a level hint of `OFF`. In
//! `other.and_then(ours)` that hint stands for both layers and hides all of the other's output. A
//! user's hint would do the same to a lesser degree, so this filter never gives one.

use tracing_core::{Event, Interest, Metadata, span};
use tracing_subscriber::layer::{Context, Filter};

/// Says never while there is no tool, and otherwise what the user's filter says.
pub(crate) struct WhenAttached<F>(pub(crate) Option<F>);

impl<S, F: Filter<S>> Filter<S> for WhenAttached<F> {
    fn enabled(&self, metadata: &Metadata<'_>, context: &Context<'_, S>) -> bool {
        nvtx::is_attached() && self.0.enabled(metadata, context)
    }

    fn callsite_enabled(&self, metadata: &'static Metadata<'static>) -> Interest {
        let too_verbose = || self.0.max_level_hint().is_some_and(|hint| *metadata.level() > hint);
        if !nvtx::is_attached() || too_verbose() { Interest::never() } else { self.0.callsite_enabled(metadata) }
    }

    fn event_enabled(&self, event: &Event<'_>, context: &Context<'_, S>) -> bool {
        self.0.event_enabled(event, context)
    }

    fn on_new_span(&self, attributes: &span::Attributes<'_>, id: &span::Id, context: Context<'_, S>) {
        self.0.on_new_span(attributes, id, context);
    }

    fn on_record(&self, id: &span::Id, values: &span::Record<'_>, context: Context<'_, S>) {
        self.0.on_record(id, values, context);
    }

    fn on_enter(&self, id: &span::Id, context: Context<'_, S>) {
        self.0.on_enter(id, context);
    }

    fn on_exit(&self, id: &span::Id, context: Context<'_, S>) {
        self.0.on_exit(id, context);
    }

    fn on_close(&self, id: span::Id, context: Context<'_, S>) {
        self.0.on_close(id, context);
    }
}
