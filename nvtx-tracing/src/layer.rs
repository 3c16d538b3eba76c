//! The layer: finds the slot of each of the registry's spans, and hands the work to `spans`.

use crate::callsite::Site;
use crate::options::Options;
use crate::slots::Slot;
use crate::spans::{Spanner, abandon};
use crate::stack;
use crate::stream::{self, Tie};
use once_cell::race::OnceBox;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::*};
use tracing_core::{Event, Subscriber, span};
use tracing_subscriber::Layer;
use tracing_subscriber::layer::Context;
use tracing_subscriber::registry::LookupSpan;

const PLACES: usize = 1 << 12;

pub(crate) struct NvtxLayer {
    spanner: Spanner,
    /// Pairs of a span's id and its slot's key, at the id's hash. A span's extensions would serve,
    /// but cost hundreds of instructions, so only a span whose place is taken uses those.
    places: OnceBox<Box<[[AtomicU64; 2]]>>,
    has_overflowed: AtomicBool,
}

/// In a span's extensions: layers' ids, and the keys of their slots.
struct Overflow(Vec<(usize, u64)>);

/// The keys are stale by now, unless `reload` has taken their layer out.
impl Drop for Overflow {
    fn drop(&mut self) {
        self.0
            .iter()
            .filter_map(|&(_, key)| Slot::find(key))
            .for_each(abandon);
    }
}

impl NvtxLayer {
    pub(crate) fn new(options: Options) -> Self {
        Self {
            spanner: Spanner::new(options),
            places: OnceBox::new(),
            has_overflowed: false.into(),
        }
    }

    #[inline(always)]
    fn place(&self, id: &span::Id) -> Option<&[AtomicU64; 2]> {
        // The registry counts an id's uses in its top bits. Without them, a thread keeps to the
        // same places.
        let hash = (id.into_u64() << 13).wrapping_mul(0x9E37_79B9_7F4A_7C15);
        self.places
            .get()?
            .get((hash >> (64 - PLACES.ilog2())) as usize)
    }

    #[inline(always)]
    fn slot<S: Subscriber + for<'a> LookupSpan<'a>>(
        &self,
        id: &span::Id,
        context: &Context<'_, S>,
    ) -> Option<&'static Slot> {
        match self.place(id)? {
            [owner, key] if owner.load(Relaxed) == id.into_u64() => Slot::find(key.load(Relaxed)),
            _ if self.has_overflowed.load(Relaxed) => self.overflowed_slot(id, context),
            _ => None,
        }
    }

    /// The same, and gives up the span's place.
    #[inline(always)]
    fn remove_slot<S: Subscriber + for<'a> LookupSpan<'a>>(
        &self,
        id: &span::Id,
        context: &Context<'_, S>,
    ) -> Option<&'static Slot> {
        match self.place(id)? {
            [owner, key] if owner.load(Relaxed) == id.into_u64() => {
                let key = key.load(Relaxed);
                owner.store(0, Release);
                Slot::find(key)
            }
            _ if self.has_overflowed.load(Relaxed) => self.overflowed_slot(id, context),
            _ => None,
        }
    }

    #[inline(never)]
    fn overflowed_slot<S: Subscriber + for<'a> LookupSpan<'a>>(
        &self,
        id: &span::Id,
        context: &Context<'_, S>,
    ) -> Option<&'static Slot> {
        let span = context.span(id)?;
        let &(_, key) = span
            .extensions()
            .get::<Overflow>()?
            .0
            .iter()
            .find(|(layer, _)| *layer == self.spanner.id)?;
        Slot::find(key)
    }

    #[inline(always)]
    fn add_slot<S: Subscriber + for<'a> LookupSpan<'a>>(
        &self,
        id: &span::Id,
        site: &'static Site,
        context: &Context<'_, S>,
    ) -> &'static Slot {
        let (slot, _) = Slot::take(site.metadata);
        slot.serial.store(0, Relaxed);
        self.places
            .get_or_init(|| Box::new((0..PLACES).map(|_| Default::default()).collect()));
        match self.place(id) {
            Some([owner, key])
                if owner
                    .compare_exchange(0, id.into_u64(), Acquire, Relaxed)
                    .is_ok() =>
            {
                key.store(slot.key(), Relaxed)
            }
            _ => self.overflow(id, slot, context),
        }
        slot
    }

    #[cold]
    fn overflow<S: Subscriber + for<'a> LookupSpan<'a>>(
        &self,
        id: &span::Id,
        slot: &Slot,
        context: &Context<'_, S>,
    ) {
        let Some(span) = context.span(id) else { return };
        let mut extensions = span.extensions_mut();
        let mut keys = extensions
            .remove::<Overflow>()
            .unwrap_or(Overflow(Vec::new()));
        keys.0.push((self.spanner.id, slot.key()));
        extensions.insert(keys);
        self.has_overflowed.store(true, Relaxed);
    }

    /// The slot of the nearest ancestor that this layer sees.
    fn parent<S: Subscriber + for<'a> LookupSpan<'a>>(
        &self,
        attributes: &span::Attributes<'_>,
        id: &span::Id,
        context: &Context<'_, S>,
    ) -> Option<&'static Slot> {
        let nearest = match attributes.parent() {
            None if attributes.is_contextual() => context.current_span().id()?.clone(),
            explicit => explicit?.clone(),
        };
        self.slot(&nearest, context)
            .or_else(|| self.slot(&context.span(id)?.parent()?.id(), context))
    }

    #[inline(never)]
    fn new_span<S: Subscriber + for<'a> LookupSpan<'a>>(
        &self,
        site: &'static Site,
        attributes: &span::Attributes<'_>,
        id: &span::Id,
        context: Context<'_, S>,
    ) {
        stack::forget_newest();
        if nvtx::is_attached() {
            let parent = self
                .spanner
                .wants_parent()
                .then(|| self.parent(attributes, id, &context))
                .flatten();
            self.spanner
                .open(self.add_slot(id, site, &context), site, attributes, parent);
        }
    }

    #[inline(never)]
    fn enter<S: Subscriber + for<'a> LookupSpan<'a>>(
        &self,
        id: &span::Id,
        context: Context<'_, S>,
    ) {
        if !nvtx::is_attached() {
            return;
        }
        let slot = self.slot(id, &context);
        let Some(site) = slot
            .and_then(Slot::site)
            .or_else(|| Some(Site::of(context.metadata(id)?)))
        else {
            return;
        };
        let tie = stream::any_tied()
            .then(|| Some(Tie::of(&context.span(id)?.extensions())))
            .flatten();
        self.spanner.enter(id, site, slot, &tie.unwrap_or_default());
    }
}

impl<S: Subscriber + for<'a> LookupSpan<'a>> Layer<S> for NvtxLayer {
    fn on_new_span(
        &self,
        attributes: &span::Attributes<'_>,
        id: &span::Id,
        context: Context<'_, S>,
    ) {
        match Site::of(attributes.metadata()) {
            site if self.spanner.is_bare(site) => stack::set_newest(self.spanner.who(id), site),
            site => self.new_span(site, attributes, id, context),
        }
    }

    fn on_record(&self, id: &span::Id, record: &span::Record<'_>, context: Context<'_, S>) {
        let Some(site) = nvtx::is_attached()
            .then(|| context.metadata(id))
            .flatten()
            .map(Site::of)
        else {
            return;
        };
        let slot = self
            .slot(id, &context)
            .unwrap_or_else(|| self.add_slot(id, site, &context));
        self.spanner.record(slot, site, record);
    }

    fn on_follows_from(&self, id: &span::Id, cause: &span::Id, context: Context<'_, S>) {
        self.spanner
            .follows(self.slot(id, &context), self.slot(cause, &context));
    }

    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        self.spanner.event(event);
    }

    fn on_enter(&self, id: &span::Id, context: Context<'_, S>) {
        let site = stack::newest(self.spanner.who(id)).filter(|_| !stream::any_tied());
        let has_entered = site.is_some_and(|site| {
            stack::has_room_on_top() && self.spanner.enter_bare(id, site, None)
        });
        if !has_entered {
            self.enter(id, context);
        }
    }

    fn on_exit(&self, id: &span::Id, _: Context<'_, S>) {
        stack::exit(id.into_u64());
    }

    fn on_close(&self, id: span::Id, context: Context<'_, S>) {
        if let Some(slot) = self.remove_slot(&id, &context) {
            self.spanner.close(slot);
        }
    }
}

/// `reload` may take the layer out while spans are open.
impl Drop for NvtxLayer {
    fn drop(&mut self) {
        let taken = self
            .places
            .get()
            .into_iter()
            .flatten()
            .filter(|[owner, _]| owner.load(Acquire) != 0);
        taken
            .filter_map(|[_, key]| Slot::find(key.load(Relaxed)))
            .for_each(abandon);
    }
}
