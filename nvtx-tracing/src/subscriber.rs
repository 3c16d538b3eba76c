//! A subscriber with no registry, for programs that want only profiling.

use crate::options::Options;
use crate::slots::Slot;
use crate::spans::Spanner;
use crate::stack;
use crate::stream::Tie;
use nvtx::sys::__private::wants_events;
use std::num::NonZeroU64;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::*;
use tracing_core::dispatcher::WeakDispatch;
use tracing_core::{Dispatch, Event, Interest, LevelFilter, Metadata, Subscriber, span};

/// The subscriber of [`init`](crate::init) and [`Builder::subscriber`](crate::Builder::subscriber).
///
/// As in tracing-subscriber's registry, a span closes once its handles and its children are gone.
#[derive(Debug)]
pub struct NvtxSubscriber {
    spanner: Spanner,
    /// Behind a filter, the whole that this is part of. The filter has to hear of each span's
    /// close.
    whole: Option<OnceLock<WeakDispatch>>,
}

impl NvtxSubscriber {
    pub(crate) fn new(options: Options, has_filter: bool) -> Self {
        crate::idle::follow_the_tool();
        Self {
            spanner: Spanner::new(options),
            whole: has_filter.then(OnceLock::new),
        }
    }

    #[inline(never)]
    fn new_span_slowly(&self, attributes: &span::Attributes<'_>) -> span::Id {
        let (slot, site) = Slot::take(attributes.metadata());
        slot.references.store(1, Relaxed);
        let parent = match attributes.parent() {
            None if attributes.is_contextual() => {
                stack::current(self.spanner.id).and_then(|(id, _)| slot_of(&id))
            }
            explicit => explicit.and_then(slot_of),
        };
        if let Some(parent) = parent {
            parent.references.fetch_add(1, Relaxed);
        }
        slot.parent.store(parent.map_or(0, Slot::key), Relaxed);
        if !self.spanner.is_bare(site) {
            self.spanner.open(slot, site, attributes, parent);
        }
        span::Id::from_u64(slot.key())
    }

    /// The short way in, for a span with no fields and no life in our recorder.
    #[inline(always)]
    fn enter_bare(&self, id: &span::Id) -> bool {
        stack::is_top_free()
            && Slot::find_among_first(id.into_u64()).is_some_and(|slot| {
                let is_bare = !slot.has_rest() && slot.life.load(Relaxed) == 0;
                let site = slot.site().filter(|_| is_bare);
                site.is_some_and(|site| self.spanner.enter_bare(id, site, Some(slot)))
            })
    }

    #[inline(never)]
    fn enter_slowly(&self, id: &span::Id) {
        if let Some((slot, site)) = slot_of(id).and_then(|slot| Some((slot, slot.site()?))) {
            self.spanner
                .enter(id, site, Some(slot), &Tie::of_slot(slot));
        }
    }

    /// A parent may have waited only for this child, and so on.
    #[inline(never)]
    fn release_ancestors(&self, mut key: u64) {
        if let Some(whole) = self.whole.as_ref().and_then(|whole| whole.get()?.upgrade()) {
            whole.try_close(span::Id::from_u64(key));
            return;
        }
        while let Some(slot) =
            Slot::find(key).filter(|slot| key != 0 && slot.references.fetch_sub(1, AcqRel) == 1)
        {
            key = slot.parent.load(Relaxed);
            self.spanner.close(slot);
        }
    }
}

#[inline(always)]
fn slot_of(id: &span::Id) -> Option<&'static Slot> {
    Slot::find(id.into_u64())
}

impl Subscriber for NvtxSubscriber {
    fn on_register_dispatch(&self, whole: &Dispatch) {
        if let Some(place) = &self.whole {
            let _ = place.set(whole.downgrade());
        }
    }

    fn register_callsite(&self, _: &'static Metadata<'static>) -> Interest {
        if wants_events() {
            Interest::always()
        } else {
            Interest::never()
        }
    }

    fn max_level_hint(&self) -> Option<LevelFilter> {
        (!wants_events()).then_some(LevelFilter::OFF)
    }

    fn enabled(&self, _: &Metadata<'_>) -> bool {
        wants_events()
    }

    fn new_span(&self, attributes: &span::Attributes<'_>) -> span::Id {
        let is_root = attributes.is_contextual() && stack::is_empty();
        let Some(slot) = is_root
            .then(|| Slot::take_if_same(attributes.metadata(), |site| self.spanner.is_bare(site)))
            .flatten()
        else {
            return self.new_span_slowly(attributes);
        };
        slot.references.store(1, Relaxed);
        slot.parent.store(0, Relaxed);
        span::Id::from_non_zero_u64(NonZeroU64::new(slot.key()).unwrap_or(NonZeroU64::MAX))
    }

    fn record(&self, id: &span::Id, record: &span::Record<'_>) {
        if let Some(slot) = slot_of(id).filter(|_| nvtx::is_attached())
            && let Some(site) = slot.site()
        {
            self.spanner.record(slot, site, record);
        }
    }

    fn record_follows_from(&self, id: &span::Id, cause: &span::Id) {
        self.spanner.follows(slot_of(id), slot_of(cause));
    }

    fn event(&self, event: &Event<'_>) {
        self.spanner.event(event);
    }

    fn enter(&self, id: &span::Id) {
        if !self.enter_bare(id) {
            self.enter_slowly(id);
        }
    }

    fn exit(&self, id: &span::Id) {
        stack::exit(id.into_u64());
    }

    fn current_span(&self) -> span::Current {
        stack::current(self.spanner.id).map_or_else(span::Current::none, |(id, site)| {
            span::Current::new(id, site.metadata)
        })
    }

    fn clone_span(&self, id: &span::Id) -> span::Id {
        if let Some(slot) = slot_of(id) {
            slot.references.fetch_add(1, Relaxed);
        }
        id.clone()
    }

    fn try_close(&self, id: span::Id) -> bool {
        let Some(slot) = slot_of(&id).filter(|slot| slot.references.fetch_sub(1, AcqRel) == 1)
        else {
            return false;
        };
        let parent = slot.parent.load(Relaxed);
        self.spanner.close(slot);
        if parent != 0 {
            self.release_ancestors(parent);
        }
        true
    }
}
