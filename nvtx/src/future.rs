//! Ranges around futures.

use crate::call::{Action, Push, Start};
use crate::event::Event;
use crate::name::Name;
use crate::owned::OwnedEvent;
use crate::payload::IntoPayload;
use crate::{RangeGuard, RegisteredString, ScopeGuard};
use core::any::type_name;
use core::pin::Pin;
use core::task::{Context, Poll, ready};
use nvtx_support::is_same_type;
use nvtx_sys::__private::Attached;
use pin_project_lite::pin_project;

/// Adds ranges to any future. The result is `Send` if the future is.
///
/// The event is copied at the call, so it may borrow what the future outlives. Under a tool, a
/// struct payload or a name of over 62 bytes is allocated for then; the polls allocate nothing.
///
/// A future that is made with no tool still shows in a recording that begins later, with what costs
/// nothing to keep: 62 bytes of its name, and a payload that is one number. If its name would have
/// had to be formatted, or its event is [`Lazy`](crate::Lazy), it is named after its type.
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
        Polls {
            future: self,
            event: keep::<Self, _, _>(event),
        }
    }

    /// One start/end range from the first poll until the future completes or is dropped.
    #[inline(always)]
    fn nvtx_range<'a, P: IntoPayload>(self, event: impl Into<Event<'a, P>>) -> Ranged<Self> {
        Ranged {
            future: self,
            event: keep::<Self, _, _>(event),
            range: RangeGuard::default(),
            recording: 0,
        }
    }
}

impl<F: Future> FutureExt for F {}

#[inline(always)]
fn keep<'a, F, P: IntoPayload, E: Into<Event<'a, P>>>(event: E) -> OwnedEvent {
    #[inline(never)]
    fn under_a_tool<P: IntoPayload>(event: Event<'_, P>) -> OwnedEvent {
        OwnedEvent::new(event)
    }
    match Attached::get() {
        Some(_) => under_a_tool(event.into()),
        None if converts_for_free::<P, E>() && !cfg!(nvtx_disable) => {
            OwnedEvent::for_later(event.into(), type_name::<F>())
        }
        None => OwnedEvent::named(type_name::<F>()),
    }
}

/// Whether turning an `E` into an event is known to run none of the user's code.
#[inline(always)]
fn converts_for_free<P, E>() -> bool {
    is_same_type::<E, Event<'_, P>>()
        || is_same_type::<E, Name<'_>>()
        || is_same_type::<E, &str>()
        || is_same_type::<E, &String>()
        || is_same_type::<E, &RegisteredString>()
        || is_same_type::<E, core::fmt::Arguments<'_>>()
        || is_same_type::<E, &core::ffi::CStr>()
        || is_same_type::<E, &std::ffi::CString>()
}

pin_project! {
    /// The future of [`FutureExt::nvtx_polls`].
    #[derive(Debug)]
    #[must_use = "futures do nothing unless awaited"]
    pub struct Polls<F> {
        #[pin]
        future: F,
        event: OwnedEvent,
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
        event: OwnedEvent,
        range: RangeGuard,
        // The recording that the range was started in, or 0.
        recording: u32,
    }
}

/// What `__private` takes from this public module.
pub(crate) mod for_macros {
    use super::{OwnedEvent, Polls};

    /// What `#[annotate]` wraps the body of an `async fn` in.
    #[inline(always)]
    pub fn polls<F>(event: OwnedEvent, future: F) -> Polls<F> {
        Polls { future, event }
    }
}

impl<F: Future> Future for Polls<F> {
    type Output = F::Output;

    #[inline]
    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<F::Output> {
        #[inline(never)]
        fn push(event: &OwnedEvent) -> ScopeGuard {
            match Attached::get() {
                // Most have none, and saying so in the type saves an eighth of a recorded poll.
                Some(tool) if !event.has_payload() => Push.perform(tool, event.event().payload(())),
                Some(tool) => Push.perform(tool, event.event()),
                None => ScopeGuard::default(),
            }
        }
        let this = self.project();
        let _guard = if Attached::peek().is_some() {
            push(this.event)
        } else {
            ScopeGuard::default()
        };
        this.future.poll(context)
    }
}

impl<F: Future> Future for Ranged<F> {
    type Output = F::Output;

    #[inline]
    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<F::Output> {
        #[cold]
        fn start(event: &OwnedEvent, range: &mut RangeGuard, recording: &mut u32) {
            // A recording knows nothing of a range that was started in an earlier one.
            if let Some(tool) = Attached::get().filter(|tool| tool.recording() != *recording) {
                *range = RangeGuard::default();
                (*range, *recording) = (Start.perform(tool, event.event()), tool.recording());
            }
        }
        let this = self.project();
        if Attached::peek().is_some() {
            start(this.event, this.range, this.recording);
        }
        let output = ready!(this.future.poll(context));
        *this.range = RangeGuard::default();
        Poll::Ready(output)
    }
}
