//! The spans that this thread has entered, with their ranges.
//!
//! NVTX pops only the innermost range, but a span may be left while later ones are still entered.
//! Those are then popped too and pushed again, so each entry keeps what it needs for that.
//!
//! The stack is never borrowed while the tool is called, because the tool may use `tracing`.

use crate::callsite::Site;
use crate::fields::Values;
use nvtx::__private::recorder;
use nvtx::{Domain, ScopeGuard};
use nvtx_support::push_in_place;
use std::cell::RefCell;
use std::sync::Arc;

thread_local!(static STACK: RefCell<Vec<Entry>> = const { RefCell::new(Vec::new()) });

/// One entry of a span. Dropping it closes its ranges.
pub(crate) struct Entry {
    #[cfg(feature = "cuda")]
    pub(crate) device_range: Option<Box<nvtx::__private::SharedRange>>,
    /// The stream of the spans that are entered inside it.
    #[cfg(feature = "cuda")]
    pub(crate) inner_stream: Option<nvtx::__private::SharedStream>,
    /// `None` if the layer shows only lifetimes, or no tool wanted the entry.
    pub(crate) range: Option<ScopeGuard>,
    /// Whether our recorder was told of an entry that has no range.
    pub(crate) is_announced: bool,
    pub(crate) handler: usize,
    pub(crate) id: u64,
    pub(crate) site: &'static Site,
    pub(crate) domain: &'static Domain,
    pub(crate) values: Option<Arc<Values>>,
    /// The span's id in our recorder, or 0.
    pub(crate) recorder_id: u64,
    /// For a hidden span: the id of the registry's current span at the entry, or 0.
    pub(crate) hidden_above: Option<u64>,
}

/// Pushes the range of an entry. `is_caused` is for a span's first entry, on another thread than its
/// parent's.
#[inline(never)]
pub(crate) fn push_range(
    site: &'static Site,
    domain: &'static Domain,
    values: Option<&Values>,
    span: u64,
    is_caused: bool,
) -> ScopeGuard {
    match values {
        None => recorder::push_span(site.event(domain), span, is_caused),
        Some(values) => values.with_event(
            site,
            domain,
            #[inline(always)]
            |event| recorder::push_span(event, span, is_caused),
        ),
    }
}

impl Entry {
    #[cfg(feature = "cuda")]
    pub(crate) fn is_shown(&self) -> bool {
        self.range.is_some() || self.is_announced
    }

    #[inline]
    fn has_stream(&self) -> bool {
        #[cfg(feature = "cuda")]
        return self.device_range.is_some() || self.inner_stream.is_some();
        #[cfg(not(feature = "cuda"))]
        false
    }
}

impl Drop for Entry {
    #[inline]
    fn drop(&mut self) {
        if self.is_announced {
            recorder::set_entered(self.domain, self.recorder_id, false);
        }
    }
}

/// `None` in a thread's last destructors, and if the allocator has led back here.
#[inline(always)]
fn with_stack<R>(work: impl FnOnce(&mut Vec<Entry>) -> Option<R>) -> Option<R> {
    let borrowed = STACK.try_with(
        #[inline(always)]
        |stack| work(&mut *stack.try_borrow_mut().ok()?),
    );
    borrowed.ok()?
}

#[inline]
pub(crate) fn is_usable() -> bool {
    with_stack(|_| Some(())).is_some()
}

#[inline(always)]
pub(crate) fn push(make: impl FnOnce() -> Entry) {
    with_stack(
        #[inline(always)]
        |stack| {
            push_in_place(stack, make);
            Some(())
        },
    );
}

/// Looks at the entry that a layer or subscriber has made last on this thread.
#[inline]
pub(crate) fn innermost<R>(handler: usize, look: impl FnOnce(&Entry) -> R) -> Option<R> {
    with_stack(|stack| {
        let entry = stack.iter().rfind(|entry| entry.handler == handler)?;
        Some(look(entry))
    })
}

/// Closes the span's latest entry, even if that was another layer's: `reload` may have replaced
/// that one. An entry that began before any layer came has none.
#[inline]
pub(crate) fn exit(id: u64) {
    // Moving the whole entry off the stack would cost as much as the pop.
    let parts = with_stack(|stack| {
        let last = stack.last_mut()?;
        if last.id != id || last.is_announced || last.has_stream() {
            return None;
        }
        let parts = (last.range.take(), last.values.take());
        // The rest of it owns nothing.
        std::mem::forget(stack.pop());
        Some(parts)
    });
    match parts {
        Some((range, values)) => {
            drop(range);
            drop(values);
        }
        None => exit_slow(id),
    }
}

#[inline(never)]
fn exit_slow(id: u64) {
    if with_stack(|stack| stack.pop_if(|last| last.id == id)).is_some() {
        return;
    }
    let from_span_on = with_stack(|stack| {
        let position = stack.iter().rposition(|entry| entry.id == id)?;
        Some(stack.split_off(position))
    });
    let Some(mut later) = from_span_on else {
        return;
    };
    let left = later.remove(0);
    let (domain, has_range) = (left.domain, left.range.is_some());
    let is_in_the_way =
        |entry: &Entry| has_range && entry.range.is_some() && std::ptr::eq(entry.domain, domain);
    for entry in later.iter_mut().rev() {
        if is_in_the_way(entry) {
            entry.range = Some(ScopeGuard::default());
        }
    }
    drop(left);
    for mut entry in later {
        if is_in_the_way(&entry) {
            let values = entry.values.as_deref();
            entry.range = Some(push_range(
                entry.site,
                domain,
                values,
                entry.recorder_id,
                false,
            ));
        }
        push(|| entry);
    }
}

/// Lends all of this thread's entries, which are off the stack meanwhile.
#[cfg(feature = "cuda")]
pub(crate) fn with_entries(work: impl FnOnce(&mut [Entry])) {
    let mut entries = with_stack(|stack| Some(std::mem::take(stack))).unwrap_or_default();
    work(&mut entries);
    for entry in entries {
        push(|| entry);
    }
}

/// The same for only the innermost.
#[cfg(feature = "cuda")]
pub(crate) fn with_last(work: impl FnOnce(&mut Entry)) {
    if let Some(mut entry) = with_stack(Vec::pop) {
        work(&mut entry);
        push(|| entry);
    }
}
