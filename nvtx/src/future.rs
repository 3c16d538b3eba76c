//! Ranges around futures.

use crate::event::{Event, send};
use crate::owned::{Keep, OwnedEvent};
use crate::payload::IntoPayload;
use crate::{RangeGuard, ScopeGuard};
use core::pin::Pin;
use core::task::{Context, Poll, ready};
use pin_project_lite::pin_project;

/// Adds ranges to any future. The result is `Send` if the future is.
///
/// The event is copied at the call, so it may borrow what the future outlives. Under a tool, a
/// struct payload or a name of over 62 bytes is allocated for then; the polls allocate nothing.
///
/// ```
/// use nvtx::FutureExt;
/// # async fn fetch(_: u32) {}
///
/// async fn serve(id: u32) {
///     fetch(id).nvtx_polls("fetch").nvtx_range(format_args!("request {id}")).await;
/// }
/// ```
pub trait FutureExt: Future + Sized {
    /// A push/pop range around each poll: when, and on which thread, the future really ran.
    #[inline(always)]
    fn nvtx_polls<'a, P: IntoPayload>(self, event: impl Into<Event<'a, P>>) -> Polls<Self> {
        Polls { future: self, event: send(Keep, event) }
    }

    /// One start/end range from the first poll until the future completes or is dropped.
    #[inline(always)]
    fn nvtx_range<'a, P: IntoPayload>(self, event: impl Into<Event<'a, P>>) -> Ranged<Self> {
        Ranged { future: self, event: send(Keep, event), range: RangeGuard::default() }
    }
}

impl<F: Future> FutureExt for F {}

pin_project! {
    /// The future of [`FutureExt::nvtx_polls`].
    #[derive(Debug)]
    #[must_use = "futures do nothing unless awaited"]
    pub struct Polls<F> {
        #[pin]
        future: F,
        event: Option<OwnedEvent>,
    }
}

pin_project! {
    /// The future of [`FutureExt::nvtx_range`].
    #[derive(Debug)]
    #[must_use = "futures do nothing unless awaited"]
    pub struct Ranged<F> {
        // First, so that a cancelled future is dropped inside its range.
        #[pin]
        future: F,
        event: Option<OwnedEvent>,
        range: RangeGuard,
    }
}

/// What `#[annotate]` wraps the body of an `async fn` in.
#[inline(always)]
#[doc(hidden)]
pub fn polls<F>(event: Option<OwnedEvent>, future: F) -> Polls<F> {
    Polls { future, event }
}

impl<F: Future> Future for Polls<F> {
    type Output = F::Output;

    #[inline]
    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<F::Output> {
        #[cold]
        fn push(event: &OwnedEvent) -> ScopeGuard {
            crate::plain::push(event.event())
        }
        let this = self.project();
        let _guard = this.event.as_ref().filter(|_| !cfg!(nvtx_disable)).map_or_else(ScopeGuard::default, push);
        this.future.poll(context)
    }
}

impl<F: Future> Future for Ranged<F> {
    type Output = F::Output;

    #[inline]
    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<F::Output> {
        #[cold]
        fn start(event: &mut Option<OwnedEvent>) -> RangeGuard {
            event.take().map(|event| crate::plain::range(event.event())).unwrap_or_default()
        }
        let this = self.project();
        if this.event.is_some() && !cfg!(nvtx_disable) {
            *this.range = start(this.event);
        }
        let output = ready!(this.future.poll(context));
        *this.range = RangeGuard::default();
        Poll::Ready(output)
    }
}
