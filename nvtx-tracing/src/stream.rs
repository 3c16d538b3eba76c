//! Binds a span to a CUDA stream, so that each entry of it is a device range too.

use crate::fields::Values;
use crate::stack::Entry;
use crate::{NvtxSubscriber, stack};
use cudarc::driver::CudaStream;
use nvtx::__private::SharedStream;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use tracing::{Dispatch, Span, span};
use tracing_subscriber::Registry;
use tracing_subscriber::registry::LookupSpan;

/// Until some span has a stream, none needs to be searched for one.
static IS_ANY_BOUND: AtomicBool = AtomicBool::new(false);

/// Binds a span to a CUDA stream.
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
    fn on_stream(self, stream: &Arc<CudaStream>) -> Self;
}

mod sealed {
    pub trait Sealed {}
    impl Sealed for tracing::Span {}
}

impl StreamSpan for Span {
    #[inline]
    fn on_stream(self, stream: &Arc<CudaStream>) -> Self {
        if nvtx::is_attached() {
            bind_span(&self, stream);
        }
        self
    }
}

#[inline(never)]
fn bind_span(span: &Span, stream: &Arc<CudaStream>) {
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
            stream,
        ),
        None => _ = span.with_subscriber(|(id, dispatch)| bind(id, dispatch, stream)),
    }
}

fn bind(id: &span::Id, dispatch: &Dispatch, stream: &Arc<CudaStream>) {
    IS_ANY_BOUND.store(true, Relaxed);
    let stream = SharedStream::new(stream);
    // An earlier stream is dropped only once the lock is free.
    let _earlier = if let Some(registry) = dispatch.downcast_ref::<Registry>() {
        let span = registry.span(id);
        span.and_then(|span| span.extensions_mut().replace(stream.clone()))
    } else if let Some(subscriber) = dispatch.downcast_ref::<NvtxSubscriber>() {
        let span = subscriber.handler.spans.get(id.into_u64());
        span.and_then(|span| span.write(|details| details.stream.replace(stream.clone()))?)
    } else {
        return;
    };
    stack::with_entries(|entries| {
        for entry in entries {
            if entry.id == id.into_u64() {
                entry.device_range = None;
                time_entry(entry, || Some(stream.clone()));
            }
        }
    });
}

/// Begins the entry's device range, if its span has a stream.
#[inline]
pub(crate) fn time_entry(entry: &mut Entry, stream: impl FnOnce() -> Option<SharedStream>) {
    if IS_ANY_BOUND.load(Relaxed)
        && entry.is_shown()
        && let Some(stream) = stream()
    {
        let values = entry.values.as_deref().unwrap_or(Values::none());
        let range = values.with_event(entry.site, entry.domain, |event| stream.time(event));
        entry.device_range = Some(Box::new(range));
    }
}
