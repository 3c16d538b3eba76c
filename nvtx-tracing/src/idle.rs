//! The filter that makes the layer free when there is no tool.
//!
//! The obvious ways to be idle, `None` and `LevelFilter::OFF`, both give a level hint of `OFF`. In
//! `other.and_then(ours)` that hint stands for both layers and hides all of the other's output. A
//! user's hint would do the same to a lesser degree, so this filter never gives one.

use crate::layer::NvtxLayer;
use nvtx::sys::__private::{on_change, wants_events};
use std::any::TypeId;
use tracing_core::subscriber::NoSubscriber;
use tracing_core::{Dispatch, Event, Interest, Metadata, Subscriber, span};
use tracing_subscriber::Layer;
use tracing_subscriber::filter::Filtered;
use tracing_subscriber::layer::{Context, Filter};
use tracing_subscriber::registry::LookupSpan;

/// Has every call site ask its subscribers again whenever a tool begins or ceases to want events.
pub(crate) fn follow_the_tool() {
    on_change(&(ask_call_sites_again as fn()));
}

fn ask_call_sites_again() {
    // While there has been only one subscriber, `tracing` asks this thread's, and if it has none
    // switches all call sites off for every layer. Once it has seen a second, it asks all that are
    // alive.
    if tracing_core::dispatcher::get_default(Dispatch::is::<NoSubscriber>) {
        drop(Dispatch::new(NoSubscriber::new()));
    }
    tracing_core::callsite::rebuild_interest_cache();
}

/// Says never while there is no tool, and otherwise what the user's filter says.
pub(crate) struct WhenAttached<F>(pub(crate) Option<F>);

impl<S, F: Filter<S>> Filter<S> for WhenAttached<F> {
    fn enabled(&self, metadata: &Metadata<'_>, context: &Context<'_, S>) -> bool {
        nvtx::is_attached() && self.0.enabled(metadata, context)
    }

    fn callsite_enabled(&self, metadata: &'static Metadata<'static>) -> Interest {
        let too_verbose = || {
            self.0
                .max_level_hint()
                .is_some_and(|hint| *metadata.level() > hint)
        };
        if !wants_events() || too_verbose() {
            Interest::never()
        } else {
            self.0.callsite_enabled(metadata)
        }
    }

    fn event_enabled(&self, event: &Event<'_>, context: &Context<'_, S>) -> bool {
        self.0.event_enabled(event, context)
    }

    fn on_new_span(
        &self,
        attributes: &span::Attributes<'_>,
        id: &span::Id,
        context: Context<'_, S>,
    ) {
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

/// The layer behind a filter that lets everything through whenever there is a tool.
///
/// A per-layer filter looks each span up in the registry at every entry, exit and close, which
/// takes hundreds of instructions. This one has nothing to learn there, so those calls go round it.
pub(crate) struct Unfiltered<F, S> {
    pub(crate) layer: Filtered<NvtxLayer, WhenAttached<F>, S>,
    /// `reload` puts a layer in without telling it. A filter panics then, so all calls go round it.
    pub(crate) has_joined: bool,
}

impl<F: Filter<S> + 'static, S: Subscriber + for<'a> LookupSpan<'a>> Layer<S> for Unfiltered<F, S> {
    fn on_layer(&mut self, subscriber: &mut S) {
        self.has_joined = true;
        self.layer.on_layer(subscriber);
    }

    fn register_callsite(&self, metadata: &'static Metadata<'static>) -> Interest {
        if self.has_joined {
            self.layer.register_callsite(metadata)
        } else {
            Interest::always()
        }
    }

    fn enabled(&self, metadata: &Metadata<'_>, context: Context<'_, S>) -> bool {
        !self.has_joined || self.layer.enabled(metadata, context)
    }

    fn on_new_span(
        &self,
        attributes: &span::Attributes<'_>,
        id: &span::Id,
        context: Context<'_, S>,
    ) {
        if self.has_joined {
            self.layer.on_new_span(attributes, id, context)
        } else {
            self.layer.inner().on_new_span(attributes, id, context)
        }
    }

    fn event_enabled(&self, event: &Event<'_>, context: Context<'_, S>) -> bool {
        !self.has_joined || self.layer.event_enabled(event, context)
    }

    fn on_event(&self, event: &Event<'_>, context: Context<'_, S>) {
        if self.has_joined {
            self.layer.on_event(event, context)
        } else {
            self.layer.inner().on_event(event, context)
        }
    }

    fn on_record(&self, id: &span::Id, values: &span::Record<'_>, context: Context<'_, S>) {
        self.layer.inner().on_record(id, values, context);
    }

    fn on_follows_from(&self, id: &span::Id, cause: &span::Id, context: Context<'_, S>) {
        self.layer.inner().on_follows_from(id, cause, context);
    }

    fn on_enter(&self, id: &span::Id, context: Context<'_, S>) {
        self.layer.inner().on_enter(id, context);
    }

    fn on_exit(&self, id: &span::Id, context: Context<'_, S>) {
        self.layer.inner().on_exit(id, context);
    }

    fn on_close(&self, id: span::Id, context: Context<'_, S>) {
        self.layer.inner().on_close(id, context);
    }

    /// tracing-subscriber learns through this that a layer has a filter of its own.
    #[allow(unsafe_code)]
    unsafe fn downcast_raw(&self, id: TypeId) -> Option<*const ()> {
        // SAFETY: the answer is the inner layer's, and points into `self`.
        unsafe { self.layer.downcast_raw(id) }
    }
}
