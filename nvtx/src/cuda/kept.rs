//! A stream that a `tracing` span keeps, for `nvtx-tracing`.
#![allow(unsafe_code)]

use super::device::Timing;
use super::driver::{Owner, RawStream};
use super::stream::Stream;
use crate::{Event, IntoPayload};
use nvtx_sys::__private::Attached;
use std::sync::Arc;

/// A stream that a span can be tied to: cudarc's `Arc<CudaStream>`, a `Stream<'static>` from raw
/// handles, or a reference to either. It is sealed.
pub trait SpanStream {
    #[doc(hidden)]
    fn share(&self) -> SharedStream;
}

impl<S: SpanStream> SpanStream for &S {
    fn share(&self) -> SharedStream {
        S::share(self)
    }
}

impl SpanStream for Stream<'static> {
    fn share(&self) -> SharedStream {
        SharedStream::new(*self, ())
    }
}

/// A share of a stream. The per-thread default stream stays that of whichever thread uses it.
#[derive(Clone)]
pub struct SharedStream(Arc<Kept<dyn Send + Sync>>);

struct Kept<K: ?Sized> {
    raw: RawStream,
    context: Option<Owner>,
    _keeper: K,
}

/// A device range with no launch range, which keeps its stream alive until it has closed.
pub struct SharedRange {
    _timing: Option<Timing>,
    _stream: SharedStream,
}

impl SharedStream {
    /// The stream must live for as long as `keeper` does.
    pub(super) fn new(stream: Stream<'_>, keeper: impl Send + Sync + 'static) -> Self {
        Self(Arc::new(Kept {
            raw: stream.raw,
            context: stream.owner.map(|owner| owner.share()),
            _keeper: keeper,
        }))
    }

    /// Times the work that is queued on the stream until the result is dropped.
    pub fn time<P: IntoPayload>(&self, event: Event<'_, P>) -> SharedRange {
        let Kept { raw, context, .. } = &*self.0;
        // SAFETY: the handles came from a `Stream`, and the result keeps them alive.
        let mut stream = unsafe { Stream::from_raw(raw.handle.into(), raw.context.0.into()) };
        if let Some(context) = context {
            stream.owner = Some(context);
        }
        SharedRange {
            _timing: Attached::get().and_then(|tool| Timing::begin(tool, stream, event)),
            _stream: self.clone(),
        }
    }
}
