//! What becomes of spans and events. The layer and our own subscriber both come here.

use crate::builder::{Domains, Fields, Spans};
use crate::callsite::Site;
use crate::fields::{Collector, Values};
use crate::slots::{Rest, Slot};
use crate::snapshot::Snapshot;
use crate::stack::{self, Look, Who};
use crate::stream::Tie;
use nvtx::__private::{Attached, add_fields, begin_span, end_span, is_thread_named, link, name_thread_by_default};
use nvtx::Domain;
use nvtx::sys::offer::{self, link as kind};
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};
use tracing_core::{Event, span};

#[derive(Clone, Copy, Debug)]
pub(crate) struct Options {
    pub(crate) spans: Spans,
    pub(crate) domains: Domains,
    pub(crate) fields: Fields,
    pub(crate) has_ids: bool,
}

#[derive(Debug)]
pub(crate) struct Spanner {
    options: Options,
    /// Tells this one's spans from another layer's. An address might be reused.
    pub(crate) id: usize,
    /// The domain of every entry, if that is all there is to know to push one with no fields.
    bare_domain: Option<&'static Domain>,
    /// Whether the options ask for something at each span's creation.
    is_eager: bool,
}

/// In a slot's `cause`, for a span that has no parent.
const NO_THREAD: usize = 1;

#[inline(always)]
fn this_thread() -> usize {
    thread_local!(static MARKER: u16 = const { 0 });
    MARKER.with(|marker| std::ptr::from_ref(marker).addr())
}

impl Spanner {
    pub(crate) fn new(options: Options) -> Self {
        static NEXT: AtomicUsize = AtomicUsize::new(0);
        let bare_domain = match options.domains {
            Domains::One(domain) if options.spans != Spans::Lifetime => Some(domain),
            _ => None,
        };
        let is_eager = options.spans != Spans::Entries || options.has_ids;
        Self { options, id: NEXT.fetch_add(1, Relaxed), bare_domain, is_eager }
    }

    #[inline(always)]
    pub(crate) fn who(&self, id: &span::Id) -> Who {
        Who { layer: self.id, span: id.into_u64() }
    }

    #[inline(always)]
    fn domain(&self, site: &Site) -> &'static Domain {
        match self.options.domains {
            Domains::One(domain) => domain,
            Domains::PerCrate => site.crate_domain(),
        }
    }

    fn collector<'a>(&self, site: &'static Site, values: &'a mut Values) -> Collector<'a> {
        let wants_log_domain = matches!(self.options.domains, Domains::PerCrate);
        Collector { values, site, mode: self.options.fields, wants_log_domain }
    }

    /// Whether its site is all there is to know of any span from there.
    #[inline(always)]
    pub(crate) fn is_bare(&self, site: &Site) -> bool {
        site.fields.is_empty() && !self.is_eager && offer::recorder().is_none()
    }

    /// Whether `open` has a use for the parent.
    #[inline(always)]
    pub(crate) fn wants_parent(&self) -> bool {
        self.options.has_ids || offer::recorder().is_some()
    }

    #[inline(never)]
    pub(crate) fn open(
        &self,
        slot: &Slot,
        site: &'static Site,
        attributes: &span::Attributes<'_>,
        parent: Option<&Slot>,
    ) {
        let Some(tool) = Attached::get() else { return };
        if site.fields.is_empty() && !self.is_eager {
            self.begin_life(slot, parent, |parent| begin_span(tool, site.event(self.domain(site)), parent, false));
        } else {
            self.open_with_values(tool, slot, site, attributes, parent);
        }
    }

    #[inline(never)]
    fn open_with_values(
        &self,
        tool: Attached,
        slot: &Slot,
        site: &'static Site,
        attributes: &span::Attributes<'_>,
        parent: Option<&Slot>,
    ) {
        static SERIALS: AtomicU64 = AtomicU64::new(1);
        let (domain, has_lifetime) = (self.domain(site), self.options.spans != Spans::Entries);
        let serial = if self.options.has_ids { SERIALS.fetch_add(1, Relaxed) } else { 0 };
        let snapshot = Snapshot::new(|values| {
            attributes.record(&mut self.collector(site, values));
            if self.options.has_ids {
                values.add_ids(serial, parent.map(|parent| parent.rest().serial).filter(|&serial| serial != 0));
            }
        });
        let values = snapshot.values();
        self.begin_life(slot, parent, |parent| {
            values.with_event(site, domain, |event| begin_span(tool, event, parent, has_lifetime))
        });
        let mut lifetime = nvtx::RangeGuard::default();
        if has_lifetime {
            name_thread_by_default(tool);
            snapshot.begin();
            match offer::recorder() {
                Some(_) => self.send_fields(slot, site, values),
                None => lifetime = values.with_event(site, domain, |event| nvtx::plain::range(event)),
            }
        }
        let mut rest = slot.rest();
        (rest.snapshot, rest.lifetime, rest.serial) = (Some(snapshot), lifetime, serial);
    }

    /// Under our recorder, `begin` is given the id of the parent's life, and gives the span's.
    #[inline(always)]
    fn begin_life(&self, slot: &Slot, parent: Option<&Slot>, begin: impl FnOnce(u64) -> u64) {
        if offer::recorder().is_some() {
            slot.thread.store(this_thread(), Relaxed);
            slot.cause.store(parent.map_or(NO_THREAD, |parent| parent.thread.load(Relaxed).max(NO_THREAD)), Relaxed);
            slot.life.store(begin(parent.map_or(0, |parent| parent.life.load(Relaxed))), Relaxed);
        }
    }

    /// For fields that no entry may come to carry.
    fn send_fields(&self, slot: &Slot, site: &'static Site, values: &Values) {
        if let (life @ 1.., Some(tool)) = (slot.life.load(Relaxed), Attached::get())
            && !values.is_empty()
        {
            values.with_event(site, self.domain(site), |event| add_fields(tool, life, event));
        }
    }

    /// The short way in, for a span of which the site is all there is to know. Says whether that worked.
    #[inline(always)]
    pub(crate) fn enter_bare(&self, id: &span::Id, site: &'static Site) -> bool {
        self.bare_domain.is_some_and(|domain| is_thread_named() && stack::enter_bare(self.who(id), site, domain))
    }

    /// A span that is older than the layer has no slot.
    #[inline(never)]
    pub(crate) fn enter(&self, id: &span::Id, site: &'static Site, slot: Option<&Slot>, tie: Tie) {
        let tool = Attached::get();
        tool.inspect(|&tool| name_thread_by_default(tool));
        let snapshot = slot.filter(|slot| slot.has_rest()).and_then(|slot| slot.rest().snapshot.clone());
        let mut look = Look { site, domain: self.domain(site), snapshot, life: 0 };
        let mut link_kind = kind::POLL;
        if let Some(slot) = slot.filter(|slot| slot.life.load(Relaxed) != 0 && tool.is_some()) {
            let (cause, thread) = (slot.cause.load(Relaxed), this_thread());
            if cause > NO_THREAD && cause != thread {
                link_kind = kind::CAUSED_POLL;
            }
            slot.cause.store(0, Relaxed);
            slot.thread.store(thread, Relaxed);
            look.life = slot.life.load(Relaxed);
        }
        look.snapshot.iter().filter(|_| tool.is_some()).for_each(Snapshot::begin);
        let push = (self.options.spans != Spans::Lifetime).then_some(link_kind);
        stack::enter(self.who(id), look, tool, push, &tie);
    }

    pub(crate) fn record(&self, id: &span::Id, slot: &Slot, site: &'static Site, record: &span::Record<'_>) {
        let newer = Snapshot::new(|values| record.record(&mut self.collector(site, values)));
        if newer.values().is_empty() {
            return;
        }
        let whole = match &mut slot.rest().snapshot {
            Some(snapshot) => snapshot.update(newer.values()).clone(),
            // The span is older than the layer, or than the recording.
            none => {
                newer.begin();
                none.insert(newer.clone()).clone()
            }
        };
        stack::for_entries(id.into_u64(), |entry| entry.look.snapshot = Some(whole.clone()));
        if whole.has_begun() {
            self.send_fields(slot, site, newer.values());
            newer.values().with_event(site, self.domain(site), |event| nvtx::plain::mark(event));
        }
    }

    pub(crate) fn follows(&self, span: Option<&Slot>, cause: Option<&Slot>) {
        let life = |slot: Option<&Slot>| slot.map(|slot| slot.life.load(Relaxed)).filter(|&life| life != 0);
        if let (Some(id), Some(other), Some(site)) = (life(span), life(cause), span.and_then(Slot::site)) {
            Attached::get().inspect(|&tool| link(tool, kind::FOLLOWS, self.domain(site), id, other));
        }
    }

    pub(crate) fn event(&self, event: &Event<'_>) {
        let Some(tool) = Attached::get() else { return };
        name_thread_by_default(tool);
        let site = Site::of(event.metadata());
        let snapshot = Snapshot::new(|values| event.record(&mut self.collector(site, values)));
        let values = snapshot.values();
        values
            .with_event(site, values.log_domain.unwrap_or_else(|| self.domain(site)), |event| nvtx::plain::mark(event));
    }

    /// Ends the span's ranges and frees its slot.
    #[inline(always)]
    pub(crate) fn close(&self, slot: &'static Slot) {
        if slot.has_rest() {
            self.close_rest(slot);
        }
        if let life @ 1.. = slot.life.load(Relaxed) {
            slot.life.store(0, Relaxed);
            end_span(life);
        }
        slot.free();
    }

    #[inline(never)]
    fn close_rest(&self, slot: &Slot) {
        let Rest { snapshot, .. } = &slot.take_rest();
        if let Some((snapshot, site)) = snapshot.as_ref().filter(|snapshot| !snapshot.has_begun()).zip(slot.site()) {
            self.send_fields(slot, site, snapshot.values());
        }
    }
}
