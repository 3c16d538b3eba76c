//! Spans that are tied to a CUDA stream.

use crate::NvtxSubscriber;
use crate::fields::Values;
use crate::slots::Slot;
use crate::stack::{self, Look};
use cudarc::driver::CudaStream;
use nvtx::__private::{SharedRange, SharedStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use tracing::Span;
use tracing_subscriber::Registry;
use tracing_subscriber::registry::{Extensions, LookupSpan};

/// Until some span has a stream, none needs its extensions searched for one.
static ANY_TIED: AtomicBool = AtomicBool::new(false);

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
        let tie = Tie(Some(SharedStream::new(stream)));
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
        ANY_TIED.store(true, Relaxed);
        stack::for_entries(id.into_u64(), |entry| {
            entry.device = None;
            entry.device = tie.begin(&entry.look);
        });
    });
}

pub(crate) type DeviceRange = Option<Box<SharedRange>>;

/// A span's stream, if it has one.
#[derive(Clone, Default)]
pub(crate) struct Tie(Option<SharedStream>);

#[inline(always)]
pub(crate) fn any_tied() -> bool {
    ANY_TIED.load(Relaxed)
}

impl Tie {
    pub(crate) fn of(extensions: &Extensions<'_>) -> Self {
        if any_tied() {
            extensions.get().cloned().unwrap_or_default()
        } else {
            Self(None)
        }
    }

    #[inline(always)]
    pub(crate) fn is_none(&self) -> bool {
        self.0.is_none()
    }

    #[inline(always)]
    pub(crate) fn of_slot(slot: &Slot) -> Self {
        if slot.has_guards.load(Relaxed) {
            slot.with_rest(|rest| rest.tie.clone())
        } else {
            Self(None)
        }
    }

    #[inline(always)]
    pub(crate) fn begin(&self, look: &Look) -> DeviceRange {
        Self::time(self.0.as_ref()?, look)
    }

    #[inline(never)]
    fn time(stream: &SharedStream, look: &Look) -> DeviceRange {
        let time =
            |values: &Values| values.with_event(look.site, look.domain, |event| stream.time(event));
        let slot = look.slot.filter(|slot| slot.has_rest());
        Some(Box::new(slot.map_or_else(
            || time(&Values::default()),
            |slot| slot.with_rest(|rest| time(&rest.values)),
        )))
    }
}
