//! `Span::on_stream`, which finds a span under either subscriber and ties it to a CUDA stream.

use crate::slots::Slot;
use crate::stream::Tie;
use crate::{NvtxSubscriber, stack};
use cudarc::driver::CudaStream;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use tracing::Span;
use tracing_subscriber::Registry;
use tracing_subscriber::registry::LookupSpan;

/// Ties a span to a CUDA stream.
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
            tie(&self, stream);
        }
        self
    }
}

#[inline(never)]
fn tie(span: &Span, stream: &Arc<CudaStream>) {
    span.with_subscriber(|(id, dispatch)| {
        let tie = Tie::to(stream);
        // An earlier stream is dropped only once the lock is free.
        let _earlier = match dispatch.downcast_ref::<Registry>() {
            Some(registry) => registry
                .span(id)
                .and_then(|span| span.extensions_mut().replace(tie.clone())),
            None if dispatch.is::<NvtxSubscriber>() => Slot::find(id.into_u64()).map(|slot| {
                slot.has_guards.store(true, Relaxed);
                slot.with_rest(|rest| std::mem::replace(&mut rest.tie, tie.clone()))
            }),
            None => return,
        };
        stack::for_entries(id.into_u64(), |entry| {
            entry.device = None;
            entry.device = tie.begin(&entry.look);
        });
    });
}
