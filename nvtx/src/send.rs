//! The way from a plain function to the tool, for callers that have no call site of their own.

use crate::call::Action;
use crate::event::Event;
use crate::payload::IntoPayload;
use nvtx_sys::__private::Attached;

/// Performs the action if a tool is attached, out of line.
#[inline(always)]
pub(crate) fn send<'a, A: Action<Output: Default>, P: IntoPayload, E: Into<Event<'a, P>>>(
    action: A,
    event: E,
) -> A::Output {
    #[inline(never)]
    fn perform<A: Action, P: IntoPayload>(
        action: A,
        tool: Attached,
        event: Event<'_, P>,
    ) -> A::Output {
        action.perform(tool, event)
    }
    /// A bare string travels in registers, and needs none of the tests for attributes.
    #[inline(never)]
    fn perform_text<A: Action>(action: A, tool: Attached, text: &str) -> A::Output {
        action.perform(tool, Event::new(text))
    }
    let Some(tool) = Attached::get() else {
        return A::Output::default();
    };
    let event = event.into();
    match event.bare_text::<E>() {
        Some(text) => perform_text(action, tool, text),
        None => perform(action, tool, event),
    }
}
