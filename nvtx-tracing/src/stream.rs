//! Ties a span to a CUDA stream, so that each entry of it is a device range too.

use crate::callsite::Site;
use crate::fields::Values;
use crate::stack::Entry;
use crate::tie::Tie;
use crate::{NvtxSubscriber, stack, stored};
use nvtx::__private::SharedStream;
use nvtx::cuda::SpanStream;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use tracing::{Dispatch, Span, span};
use tracing_subscriber::Registry;
use tracing_subscriber::registry::LookupSpan;

/// Until some span has a stream, none needs to be searched for one.
static IS_ANY_BOUND: AtomicBool = AtomicBool::new(false);

/// Ties a span to a CUDA stream. It needs the feature `cuda`, and `on_stream` the feature `cudarc`.
pub trait StreamSpan: sealed::Sealed {
    /// Makes each entry of the span also a [device range](nvtx::cuda) on `stream`, with the span's
    /// name and fields. If this thread is inside the span, the first begins now.
    ///
    /// ```no_run
    /// use nvtx_tracing::StreamSpan;
    /// # let stream = cudarc::driver::CudaContext::new(0).unwrap().default_stream();
    ///
    /// let _span = tracing::info_span!("upload", bytes = 4096).on_stream(&stream).entered();
    /// ```
    ///
    /// Under `#[instrument]`, call it on `Span::current()`. The span keeps the stream alive until
    /// it closes. With no tool, or if the span is filtered out, no CUDA call is made.
    #[cfg(feature = "cudarc")]
    fn on_stream(self, stream: &std::sync::Arc<cudarc::driver::CudaStream>) -> Self;

    /// The same for this span and for every span that is entered inside it on the same thread,
    /// such as those that a model made when it was loaded. A span with a tie of its own keeps that,
    /// and passes it on to the spans inside it.
    ///
    /// ```no_run
    /// use nvtx_tracing::StreamSpan;
    /// # let (handle, context) = (std::ptr::null_mut(), std::ptr::null_mut());
    /// # struct Model; impl Model { fn forward(&self) {} }
    /// # let model = Model;
    ///
    /// // SAFETY: the stream belongs to the context, and both outlive the span and all inside it.
    /// let stream = unsafe { nvtx::cuda::Stream::from_raw(handle, context) };
    /// tracing::info_span!("forward").on_stream_nested(&stream).in_scope(|| model.forward());
    /// ```
    ///
    /// With the feature `cudarc` it takes an `&Arc<CudaStream>` too.
    fn on_stream_nested(self, stream: impl SpanStream) -> Self;
}

mod sealed {
    pub trait Sealed {}
    impl Sealed for tracing::Span {}
}

impl StreamSpan for Span {
    #[cfg(feature = "cudarc")]
    #[inline]
    fn on_stream(self, stream: &std::sync::Arc<cudarc::driver::CudaStream>) -> Self {
        if nvtx::is_attached() || stored::is_keeping() {
            tie_span(&self, stream, false);
        }
        self
    }

    #[inline]
    fn on_stream_nested(self, stream: impl SpanStream) -> Self {
        if nvtx::is_attached() || stored::is_keeping() {
            tie_span(&self, &stream, true);
        }
        self
    }
}

#[inline(never)]
fn tie_span(span: &Span, stream: &dyn SpanStream, is_nested: bool) {
    // With no tool, only a span that is kept for a later one needs its tie.
    let site = span.metadata().and_then(Site::known);
    if !nvtx::is_attached() && site.is_none_or(|site| site.turnover.is_short_lived()) {
        return;
    }
    let tie = || Tie {
        stream: stream.share(),
        is_nested,
    };
    // `Span::current()` passes over a span that only we enable, though the caller means that one.
    let given = span.id().map_or(0, |id| id.into_u64());
    let mut hidden = None;
    stack::with_entries(|entries| {
        if let Some(last) = entries.last()
            && last.hidden_above == Some(given)
        {
            hidden = Some(span::Id::from_u64(last.id));
        }
    });
    match hidden {
        Some(id) => bind(
            &id,
            &tracing::dispatcher::get_default(Dispatch::clone),
            tie(),
        ),
        None => _ = span.with_subscriber(|(id, dispatch)| bind(id, dispatch, tie())),
    }
}

fn bind(id: &span::Id, dispatch: &Dispatch, tie: Tie) {
    IS_ANY_BOUND.store(true, Relaxed);
    // An earlier stream is dropped only once the lock is free.
    let _earlier = if let Some(registry) = dispatch.downcast_ref::<Registry>() {
        let span = registry.span(id);
        span.and_then(|span| span.extensions_mut().replace(tie.clone()))
    } else if let Some(subscriber) = dispatch.downcast_ref::<NvtxSubscriber>() {
        let span = subscriber.handler.spans.get(id.into_u64());
        span.and_then(|span| span.write(|details| details.stream.replace(tie.clone()))?)
    } else {
        return;
    };
    stack::with_entries(|entries| {
        let mut outer_stream = None;
        for entry in entries {
            if entry.id == id.into_u64() {
                entry.device_range = None;
                begin(entry, Some(tie.clone()), outer_stream);
            } else if entry.device_range.is_none() && entry.inner_stream.is_none() {
                begin(entry, None, outer_stream);
            }
            outer_stream = entry.inner_stream.clone();
        }
    });
}

/// Begins the device range of the entry that has just been made, if its span or one around it is
/// tied to a stream.
#[inline]
pub(crate) fn time_last_entry(own_tie: impl FnOnce() -> Option<Tie>) {
    if IS_ANY_BOUND.load(Relaxed) {
        stack::with_last(|entry| {
            let outer_stream = stack::innermost(entry.handler, |outer| outer.inner_stream.clone());
            begin(entry, own_tie(), outer_stream.flatten());
        });
    }
}

fn begin(entry: &mut Entry, own_tie: Option<Tie>, outer_stream: Option<SharedStream>) {
    let passes_on = outer_stream.is_some() || own_tie.as_ref().is_some_and(|tie| tie.is_nested);
    let Some(stream) = own_tie.map(|tie| tie.stream).or(outer_stream) else {
        return;
    };
    if entry.is_shown() {
        let values = entry.values.as_deref().unwrap_or(Values::none());
        let range = values.with_event(entry.site, entry.domain, |event| stream.time(event));
        entry.device_range = Some(Box::new(range));
    }
    entry.inner_stream = passes_on.then_some(stream);
}
