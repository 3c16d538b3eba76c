//! A subscriber with no registry, for programs that want only profiling.

use crate::callsite::Site;
use crate::slots::Slot;
use crate::spans::{Options, Spanner};
use crate::stack;
use crate::stream::Tie;
use std::sync::atomic::Ordering::*;
use tracing_core::{Event, Interest, LevelFilter, Metadata, Subscriber, span};

/// The subscriber of [`init`](crate::init) and [`Builder::subscriber`](crate::Builder::subscriber).
///
/// As in tracing-subscriber's registry, a span closes once its handles and its children are gone.
#[derive(Debug)]
pub struct NvtxSubscriber(Spanner);

impl NvtxSubscriber {
    pub(crate) fn new(options: Options) -> Self {
        crate::idle::follow_the_tool();
        Self(Spanner::new(options))
    }
}

#[inline(always)]
fn slot_of(id: &span::Id) -> Option<&'static Slot> {
    Slot::find(id.into_u64())
}

impl Subscriber for NvtxSubscriber {
    fn register_callsite(&self, _: &'static Metadata<'static>) -> Interest {
        if nvtx::sys::wants_events() { Interest::always() } else { Interest::never() }
    }

    fn max_level_hint(&self) -> Option<LevelFilter> {
        (!nvtx::sys::wants_events()).then_some(LevelFilter::OFF)
    }

    fn enabled(&self, _: &Metadata<'_>) -> bool {
        nvtx::sys::wants_events()
    }

    fn new_span(&self, attributes: &span::Attributes<'_>) -> span::Id {
        let site = Site::of(attributes.metadata());
        let slot = Slot::take(site);
        slot.references.store(1, Relaxed);
        let parent = match attributes.parent() {
            None if attributes.is_contextual() => stack::current(self.0.id).and_then(|(id, _)| slot_of(&id)),
            explicit => explicit.and_then(slot_of),
        };
        parent.inspect(|parent| _ = parent.references.fetch_add(1, Relaxed));
        slot.parent.store(parent.map_or(0, Slot::key), Relaxed);
        if !self.0.is_bare(site) {
            self.0.open(slot, site, attributes, parent);
        }
        span::Id::from_u64(slot.key())
    }

    fn record(&self, id: &span::Id, record: &span::Record<'_>) {
        if let Some(slot) = slot_of(id).filter(|_| nvtx::is_attached()) {
            slot.site().inspect(|site| self.0.record(id, slot, site, record));
        }
    }

    fn record_follows_from(&self, id: &span::Id, cause: &span::Id) {
        self.0.follows(slot_of(id), slot_of(cause));
    }

    fn event(&self, event: &Event<'_>) {
        self.0.event(event);
    }

    fn enter(&self, id: &span::Id) {
        let Some((slot, site)) = slot_of(id).and_then(|slot| Some((slot, slot.site()?))) else { return };
        if slot.has_rest() || slot.life.load(Relaxed) != 0 || !self.0.enter_bare(id, site) {
            self.0.enter(id, site, Some(slot), Tie::of_slot(slot));
        }
    }

    fn exit(&self, id: &span::Id) {
        stack::exit(self.0.who(id));
    }

    fn current_span(&self) -> span::Current {
        stack::current(self.0.id).map_or_else(span::Current::none, |(id, site)| span::Current::new(id, site.metadata))
    }

    fn clone_span(&self, id: &span::Id) -> span::Id {
        slot_of(id).inspect(|slot| _ = slot.references.fetch_add(1, Relaxed));
        id.clone()
    }

    fn try_close(&self, id: span::Id) -> bool {
        let (mut next, mut has_closed) = (slot_of(&id), false);
        while let Some(slot) = next.filter(|slot| slot.references.fetch_sub(1, AcqRel) == 1) {
            next = Slot::find(slot.parent.load(Relaxed));
            self.0.close(slot);
            has_closed = true;
        }
        has_closed
    }
}
