//! What becomes of spans and events. The layer and our own subscriber both come here.

use crate::callsite::Site;
use crate::fields::{FieldReader, Values};
use crate::options::{Domains, Fields, Options, Spans};
use crate::slots::{Rest, Slot};
use crate::stack::{self, Look, Who};
use crate::stream::Tie;
use nvtx::__private::{Attached, add_fields, begin_span, end_span, link};
use nvtx::Domain;
use nvtx::sys::__private::offer::{self, link as kind};
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};
use tracing_core::{Event, span};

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
        Self {
            options,
            id: NEXT.fetch_add(1, Relaxed),
            bare_domain,
            is_eager,
        }
    }

    #[inline(always)]
    pub(crate) fn who(&self, id: &span::Id) -> Who {
        Who {
            layer: self.id,
            span: id.into_u64(),
        }
    }

    #[inline(always)]
    fn domain(&self, site: &Site) -> &'static Domain {
        match self.options.domains {
            Domains::One(domain) => domain,
            Domains::PerCrate => site.crate_domain(),
        }
    }

    fn collector<'a>(&self, site: &'static Site, values: &'a mut Values) -> FieldReader<'a> {
        let wants_log_domain = matches!(self.options.domains, Domains::PerCrate);
        FieldReader {
            values,
            site,
            mode: self.options.fields,
            wants_log_domain,
        }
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

    #[inline(always)]
    pub(crate) fn open(
        &self,
        slot: &Slot,
        site: &'static Site,
        attributes: &span::Attributes<'_>,
        parent: Option<&Slot>,
    ) {
        if !site.fields.is_empty() {
            slot.with_rest(|rest| attributes.record(&mut self.collector(site, &mut rest.values)));
        }
        if self.is_eager {
            self.open_eagerly(slot, site, parent);
        } else if offer::recorder().is_some() {
            self.begin_life(slot, site, parent, false);
        }
    }

    #[inline(never)]
    fn open_eagerly(&self, slot: &Slot, site: &'static Site, parent: Option<&Slot>) {
        static SERIALS: AtomicU64 = AtomicU64::new(1);
        let has_lifetime = self.options.spans != Spans::Entries;
        if self.options.has_ids {
            let serial = SERIALS.fetch_add(1, Relaxed);
            slot.serial.store(serial, Relaxed);
            let parent = parent
                .map(|parent| parent.serial.load(Relaxed))
                .filter(|&serial| serial != 0);
            slot.with_rest(|rest| rest.values.add_ids(serial, parent));
        }
        if offer::recorder().is_some() {
            self.begin_life(slot, site, parent, has_lifetime);
        }
        let Some(tool) = Attached::get().filter(|_| has_lifetime) else {
            return;
        };
        stack::name_thread(tool);
        slot.with_rest(|rest| {
            rest.has_begun = true;
            match offer::recorder() {
                Some(_) => self.send_fields(slot, site, &rest.values),
                None => {
                    rest.lifetime = rest
                        .values
                        .with_event(site, self.domain(site), |event| nvtx::plain::range(event))
                }
            }
        });
        slot.has_guards.store(true, Relaxed);
    }

    /// The tool must be our recorder.
    #[inline(never)]
    fn begin_life(
        &self,
        slot: &Slot,
        site: &'static Site,
        parent: Option<&Slot>,
        is_range_too: bool,
    ) {
        let (Some(tool), domain) = (Attached::get(), self.domain(site)) else {
            return;
        };
        slot.thread.store(this_thread(), Relaxed);
        slot.cause.store(
            parent.map_or(NO_THREAD, |parent| {
                parent.thread.load(Relaxed).max(NO_THREAD)
            }),
            Relaxed,
        );
        let parent = parent.map_or(0, |parent| parent.life.load(Relaxed));
        let life =
            if slot.has_rest() && (site.has_attributes || self.options.fields == Fields::InName) {
                slot.with_rest(|rest| {
                    rest.values.with_event(site, domain, |event| {
                        begin_span(tool, event, parent, is_range_too)
                    })
                })
            } else {
                begin_span(tool, site.event(domain), parent, is_range_too)
            };
        slot.life.store(life, Relaxed);
    }

    /// For fields that no entry may come to carry.
    fn send_fields(&self, slot: &Slot, site: &'static Site, values: &Values) {
        if let (life @ 1.., Some(tool)) = (slot.life.load(Relaxed), Attached::get())
            && !values.is_empty()
        {
            values.with_event(site, self.domain(site), |event| {
                add_fields(tool, life, event)
            });
        }
    }

    /// The short way in, for a span of which the site is all there is to know. The top of
    /// the stack must be free. Says whether that worked.
    #[inline(always)]
    pub(crate) fn enter_bare(
        &self,
        id: &span::Id,
        site: &'static Site,
        slot: Option<&'static Slot>,
    ) -> bool {
        self.bare_domain
            .is_some_and(|domain| stack::enter_bare(self.who(id), site, slot, domain))
    }

    /// A span that is older than the layer has no slot.
    #[inline(always)]
    pub(crate) fn enter(
        &self,
        id: &span::Id,
        site: &'static Site,
        slot: Option<&'static Slot>,
        tie: &Tie,
    ) {
        let tool = Attached::get();
        if let Some(tool) = tool {
            stack::name_thread(tool);
        }
        let mut look = Look {
            site,
            domain: self.domain(site),
            slot,
            life: 0,
        };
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
        let push = (self.options.spans != Spans::Lifetime).then_some(link_kind);
        stack::enter(self.who(id), look, tool, push, tie);
    }

    pub(crate) fn record(&self, slot: &Slot, site: &'static Site, record: &span::Record<'_>) {
        Values::with_scratch(|newer| {
            record.record(&mut self.collector(site, newer));
            // Such a span was made before it could be seen, and may have been entered.
            let is_old = !slot.has_rest();
            let update = |rest: &mut Rest| {
                rest.values = rest.values.updated(newer);
                rest.has_begun |= is_old;
                rest.has_begun
            };
            if !newer.is_empty() && slot.with_rest(update) {
                self.send_fields(slot, site, newer);
                newer.with_event(site, self.domain(site), |event| nvtx::plain::mark(event));
            }
        });
    }

    pub(crate) fn follows(&self, span: Option<&Slot>, cause: Option<&Slot>) {
        let life = |slot: Option<&Slot>| {
            slot.map(|slot| slot.life.load(Relaxed))
                .filter(|&life| life != 0)
        };
        if let (Some(id), Some(other), Some(site)) =
            (life(span), life(cause), span.and_then(Slot::site))
            && let Some(tool) = Attached::get()
        {
            link(tool, kind::FOLLOWS, self.domain(site), id, other);
        }
    }

    pub(crate) fn event(&self, event: &Event<'_>) {
        let Some(tool) = Attached::get() else { return };
        stack::name_thread(tool);
        let site = Site::of(event.metadata());
        Values::with_scratch(|values| {
            event.record(&mut self.collector(site, values));
            values.with_event(
                site,
                values.log_domain.unwrap_or_else(|| self.domain(site)),
                |event| nvtx::plain::mark(event),
            );
        });
    }

    /// Ends the span's ranges and frees its slot.
    #[inline(always)]
    pub(crate) fn close(&self, slot: &'static Slot) {
        if slot.has_guards.load(Relaxed) || slot.life.load(Relaxed) != 0 {
            self.finish(slot);
        }
        slot.free();
    }

    #[inline(never)]
    fn finish(&self, slot: &Slot) {
        let was_never_entered = slot.life.load(Relaxed) != 0 && slot.cause.load(Relaxed) != 0;
        if let Some(site) = slot.site().filter(|_| was_never_entered && slot.has_rest()) {
            slot.with_rest(|rest| {
                if !rest.has_begun {
                    self.send_fields(slot, site, &rest.values);
                }
            });
        }
        end_ranges(slot);
    }
}

#[inline(always)]
fn end_ranges(slot: &Slot) {
    if slot.has_guards.load(Relaxed) {
        slot.has_guards.store(false, Relaxed);
        drop(slot.with_rest(|rest| {
            (
                std::mem::take(&mut rest.lifetime),
                std::mem::take(&mut rest.tie),
            )
        }));
    }
    if let life @ 1.. = slot.life.load(Relaxed) {
        slot.life.store(0, Relaxed);
        end_span(life);
    }
}

/// Closes a span whose layer is gone.
pub(crate) fn abandon(slot: &'static Slot) {
    end_ranges(slot);
    slot.free();
}
