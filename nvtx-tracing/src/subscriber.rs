//! A subscriber with no registry, for programs that want only profiling.

use crate::callsite::Site;
use crate::filter::Wanted;
use crate::handler::Handler;
use crate::options::Options;
use crate::{stack, stored};
use once_cell::race::OnceBox;
use std::cell::Cell;
use std::sync::atomic::{AtomicU64, Ordering::*};
use tracing_core::dispatcher::WeakDispatch;
use tracing_core::{Dispatch, Event, Interest, LevelFilter, Metadata, Subscriber, span};

/// The subscriber of [`init`](crate::init) and [`Builder::subscriber`](crate::Builder::subscriber).
///
/// As in tracing-subscriber's registry, a span closes once its handles and its children are gone.
pub struct NvtxSubscriber {
    pub(crate) handler: Handler,
    /// The outer `Dispatch`, when a filter wraps this subscriber. It must hear of each close.
    outer: OnceBox<WeakDispatch>,
}

/// An id that no span has had. A thread takes a block of them at a time.
#[inline]
fn new_id() -> u64 {
    const BLOCK: u64 = 1024;
    // Far from a registry's first ids, since the two may meet on a thread's stack of entries.
    static NEXT_BLOCK: AtomicU64 = AtomicU64::new(1 << 32);
    thread_local!(static NEXT: Cell<u64> = const { Cell::new(0) });
    let mut id = NEXT.get();
    if id.is_multiple_of(BLOCK) {
        id = NEXT_BLOCK.fetch_add(BLOCK, Relaxed);
    }
    NEXT.set(id + 1);
    id
}

impl NvtxSubscriber {
    pub(crate) fn new(options: Options, has_own_filter: bool) -> Self {
        Self {
            handler: Handler::new(options, Wanted { has_own_filter }),
            outer: OnceBox::new(),
        }
    }

    /// Drops one reference. If that closes the span, gives its parent's id or 0.
    #[inline(always)]
    fn release(&self, id: u64) -> Option<u64> {
        let slot = self.handler.spans.find(id)?;
        if slot.span.references.fetch_sub(1, AcqRel) != 1 {
            return None;
        }
        let parent = slot.span.parent.load(Relaxed);
        self.handler.close(slot);
        Some(parent)
    }

    /// A parent may have waited only for the child that has closed, and so on.
    #[inline(never)]
    fn release_ancestors(&self, mut parent: u64) {
        while parent != 0 {
            if let Some(outer) = self.outer.get().and_then(WeakDispatch::upgrade) {
                outer.try_close(span::Id::from_u64(parent));
                return;
            }
            parent = self.release(parent).unwrap_or(0);
        }
    }
}

impl Subscriber for NvtxSubscriber {
    fn on_register_dispatch(&self, dispatch: &Dispatch) {
        if self.handler.wanted.has_own_filter {
            let _ = self.outer.set(Box::new(dispatch.downgrade()));
        }
    }

    fn register_callsite(&self, metadata: &'static Metadata<'static>) -> Interest {
        if self.handler.wanted.includes(metadata) {
            Interest::always()
        } else {
            Interest::never()
        }
    }

    fn max_level_hint(&self) -> Option<LevelFilter> {
        stored::note_if_unseen();
        let level = self.handler.wanted.level();
        // With no hint in place of `TRACE`, the level of the builder's filter stands.
        (level < LevelFilter::TRACE).then_some(level)
    }

    fn enabled(&self, metadata: &Metadata<'_>) -> bool {
        self.handler.wanted.includes(metadata)
    }

    fn new_span(&self, attributes: &span::Attributes<'_>) -> span::Id {
        let parent_id = if attributes.is_contextual() {
            stack::innermost(self.handler.id, |entry| entry.id)
        } else {
            attributes.parent().map(span::Id::into_u64)
        };
        let parent = parent_id.and_then(|id| self.handler.spans.get(id));
        let (id, site) = (new_id(), Site::of(attributes.metadata()));
        if let Some(span) = self.handler.open(id, site, attributes, parent) {
            span.references.store(1, Relaxed);
            span.parent.store(0, Relaxed);
            if let (Some(parent), Some(parent_id)) = (parent, parent_id) {
                parent.references.fetch_add(1, Relaxed);
                span.parent.store(parent_id, Relaxed);
            }
        }
        span::Id::from_u64(id)
    }

    fn record(&self, id: &span::Id, record: &span::Record<'_>) {
        if let Some(span) = self.handler.spans.get(id.into_u64())
            && let Some(site) = span.site()
        {
            self.handler.record(span, site, record);
        }
    }

    fn record_follows_from(&self, id: &span::Id, cause: &span::Id) {
        self.handler.follows(id, cause);
    }

    fn event(&self, event: &Event<'_>) {
        self.handler.event(event);
    }

    fn enter(&self, id: &span::Id) {
        if let Some(span) = self.handler.spans.get(id.into_u64())
            && let Some(site) = span.site()
        {
            self.handler.enter(id.into_u64(), site, Some(span), None);
            #[cfg(feature = "cuda")]
            crate::stream::time_last_entry(|| span.read(|details| details.stream.clone()));
        }
    }

    fn exit(&self, id: &span::Id) {
        stack::exit(id.into_u64());
    }

    fn current_span(&self) -> span::Current {
        let current = stack::innermost(self.handler.id, |entry| {
            span::Current::new(span::Id::from_u64(entry.id), entry.site.metadata)
        });
        current.unwrap_or_else(span::Current::none)
    }

    fn clone_span(&self, id: &span::Id) -> span::Id {
        if let Some(span) = self.handler.spans.get(id.into_u64()) {
            span.references.fetch_add(1, Relaxed);
        }
        id.clone()
    }

    fn try_close(&self, id: span::Id) -> bool {
        let Some(parent) = self.release(id.into_u64()) else {
            return false;
        };
        if parent != 0 {
            self.release_ancestors(parent);
        }
        true
    }
}

impl std::fmt::Debug for NvtxSubscriber {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("NvtxSubscriber").finish_non_exhaustive()
    }
}
