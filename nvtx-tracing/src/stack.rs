//! The ranges that spans have open on this thread.
//!
//! NVTX pops only the innermost range, but a span may be left while later ones are still entered.
//! Those are then popped too and pushed again, so each entry keeps what it needs for that.

use crate::callsite::Site;
use crate::fields::Values;
use crate::slots::Slot;
use crate::stream::{DeviceRange, Tie};
use nvtx::__private::{Attached, CLOSED_SCOPE, link, name_thread_by_default, push_inline};
use nvtx::sys::__private::offer::link as kind;
use nvtx::{Domain, ScopeGuard};
use std::cell::{Cell, RefCell};
use std::mem::ManuallyDrop;
use tracing_core::span::Id;

thread_local! {
    static STACK: RefCell<Vec<Entry>> = const { RefCell::new(Vec::new()) };
    static TOP: Top = const {
        Top {
            who: Cell::new(NOBODY),
            look: Cell::new(None),
            range: Cell::new(ManuallyDrop::new(CLOSED_SCOPE)),
            below: Cell::new(None),
            named_in: Cell::new(0),
        }
    };
    static NEWEST: Cell<Option<(Who, &'static Site)>> = const { Cell::new(None) };
}

/// The innermost entry, if it is an ordinary one. Most have none inside them, and never reach the
/// stack. It has no destructor, which each use would have to check for.
struct Top {
    who: Cell<Who>,
    look: Cell<Option<Look>>,
    range: Cell<ManuallyDrop<ScopeGuard>>,
    /// The last entry of the stack, if it has any.
    below: Cell<Option<(Who, &'static Site)>>,
    /// The last epoch in which this thread has seen to its name.
    named_in: Cell<u32>,
}

const NOBODY: Who = Who { layer: 0, span: 0 };

impl Top {
    #[inline(always)]
    fn is_empty(&self) -> bool {
        self.who.get().span == NOBODY.span
    }

    #[inline(always)]
    fn take_range(&self) -> ScopeGuard {
        self.who.set(NOBODY);
        ManuallyDrop::into_inner(self.range.replace(ManuallyDrop::new(CLOSED_SCOPE)))
    }
}

/// A span, as one layer or subscriber knows it.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Who {
    pub(crate) layer: usize,
    pub(crate) span: u64,
}

/// What it takes to push a span.
#[derive(Clone, Copy)]
pub(crate) struct Look {
    pub(crate) site: &'static Site,
    pub(crate) domain: &'static Domain,
    pub(crate) slot: Option<&'static Slot>,
    /// The id of its life in our recorder, or 0.
    pub(crate) life: u64,
}

impl Look {
    #[inline(always)]
    fn push(&self, tool: Attached, link_kind: u32) -> ScopeGuard {
        let Self {
            site, domain, slot, ..
        } = *self;
        let pusher = site.push.get(domain);
        let range = match (slot.filter(|slot| slot.has_rest()), pusher) {
            (None, Some(pusher)) => pusher.push(|range| range),
            (None, None) => push_slowly(tool, site, domain, &Values::default()),
            (Some(slot), pusher) => slot.with_rest(|rest| {
                rest.has_begun = true;
                pusher
                    .filter(|_| rest.values.are_only_fields())
                    .and_then(|pusher| pusher.push_with(rest.values.fields()))
                    .unwrap_or_else(|| push_slowly(tool, site, domain, &rest.values))
            }),
        };
        self.link(Some(tool), link_kind);
        range
    }

    #[inline(always)]
    fn link(&self, tool: Option<Attached>, kind: u32) {
        if let Some(tool) = tool.filter(|_| self.life != 0) {
            link(tool, kind, self.domain, self.life, 0);
        }
    }
}

#[inline(never)]
fn push_slowly(
    tool: Attached,
    site: &'static Site,
    domain: &'static Domain,
    values: &Values,
) -> ScopeGuard {
    if values.are_only_fields() {
        site.push.prepare(tool, domain, (&site.name).into());
    }
    values.with_event(site, domain, |event| push_inline(tool, event))
}

pub(crate) struct Entry {
    who: Who,
    pub(crate) look: Look,
    #[cfg_attr(not(feature = "cudarc"), allow(dead_code))]
    pub(crate) device: DeviceRange,
    /// `None` if the layer shows only lifetimes, or no tool wanted the entry.
    range: Option<ScopeGuard>,
}

impl Entry {
    /// An entry with no push has to tell our recorder of its end.
    #[inline(always)]
    fn before_exit(&self) {
        if self.range.is_none() {
            self.look.link(Attached::present(), kind::EXIT);
        }
    }
}

/// Lends the stack, with the top on it. Does nothing in a thread's last destructors, or if a tool's
/// callback has led back here. Both hold for an entry and its exit alike.
#[inline(never)]
fn with_stack(change: impl FnOnce(&mut Vec<Entry>)) {
    let _ = STACK.try_with(|stack| {
        let Ok(mut stack) = stack.try_borrow_mut() else {
            return;
        };
        TOP.with(|top| {
            if let Some(look) = top.look.get().filter(|_| !top.is_empty()) {
                stack.push(Entry {
                    who: top.who.get(),
                    look,
                    device: None,
                    range: Some(top.take_range()),
                });
            }
            change(&mut stack);
            top.below
                .set(stack.last().map(|entry| (entry.who, entry.look.site)));
        });
    });
}

/// Says whether the top is empty afterwards.
#[inline(never)]
fn make_room() -> bool {
    with_stack(|_| ());
    TOP.with(Top::is_empty)
}

#[inline(always)]
fn store_top(who: Who, look: Look, range: ScopeGuard) {
    let range = ManuallyDrop::new(range);
    TOP.with(|top| top.who.set(who));
    TOP.with(|top| top.look.set(Some(look)));
    TOP.with(|top| top.range.set(range));
}

/// Makes room if need be.
#[inline(always)]
pub(crate) fn has_room_on_top() -> bool {
    TOP.with(Top::is_empty) || make_room()
}

#[inline(always)]
pub(crate) fn is_top_free() -> bool {
    TOP.with(Top::is_empty)
}

/// Gives the thread its Rust name, unless it has been named.
#[inline(always)]
pub(crate) fn name_thread(tool: Attached) {
    #[cold]
    fn name(tool: Attached) {
        name_thread_by_default(tool);
        TOP.with(|top| top.named_in.set(tool.epoch()));
    }
    if TOP.with(|top| top.named_in.get()) != tool.epoch() {
        name(tool);
    }
}

/// Whether this thread is in no span at all.
#[inline(always)]
pub(crate) fn is_empty() -> bool {
    TOP.with(|top| top.is_empty() && top.below.get().is_none())
}

/// `push` is the kind of link for the entry's push, if it is to have one.
#[inline(always)]
pub(crate) fn enter(who: Who, look: Look, tool: Option<Attached>, push: Option<u32>, tie: &Tie) {
    let pushed = match (tool, push) {
        (Some(tool), Some(link_kind)) => Some(look.push(tool, link_kind)),
        _ => None,
    };
    match pushed {
        Some(range) if tie.is_none() && has_room_on_top() => store_top(who, look, range),
        range => with_stack(|stack| {
            look.link(tool.filter(|_| push.is_none()), kind::ENTER);
            stack.push(Entry {
                who,
                device: tie.begin(&look),
                look,
                range,
            });
        }),
    }
}

/// The span that a layer has entered last on this thread.
#[inline(always)]
pub(crate) fn current(layer: usize) -> Option<(Id, &'static Site)> {
    #[inline(never)]
    fn search(layer: usize) -> Option<(Who, &'static Site)> {
        let mut found = None;
        with_stack(|stack| {
            found = stack
                .iter()
                .rfind(|entry| entry.who.layer == layer)
                .map(|entry| (entry.who, entry.look.site))
        });
        found
    }
    let last = if TOP.with(Top::is_empty) {
        TOP.with(|top| top.below.get())?
    } else {
        TOP.with(|top| top.look.get().map(|look| (top.who.get(), look.site)))?
    };
    let (who, site) = if last.0.layer == layer {
        last
    } else {
        search(layer)?
    };
    Some((Id::from_u64(who.span), site))
}

/// The short way in for a span with no fields, once its site is prepared and its thread named. The
/// top must be free. Says whether that worked.
#[inline(always)]
pub(crate) fn enter_bare(
    who: Who,
    site: &'static Site,
    slot: Option<&'static Slot>,
    domain: &'static Domain,
) -> bool {
    let Some(pusher) = site.push.get(domain) else {
        return false;
    };
    if pusher.tool().epoch() != TOP.with(|top| top.named_in.get()) {
        return false;
    }
    let look = Look {
        site,
        domain,
        slot,
        life: 0,
    };
    pusher.push(|range| store_top(who, look, range));
    true
}

/// Closes the span's latest entry, even if that was another layer's: `reload` may have replaced
/// that one. An entry that began before any layer came has none.
#[inline(always)]
pub(crate) fn exit(span: u64) {
    if TOP.with(|top| top.who.get().span) == span {
        drop(TOP.with(Top::take_range));
    } else if TOP.with(|top| top.below.get().is_some()) {
        with_stack(
            move |stack| match stack.pop_if(|last| last.who.span == span) {
                Some(last) => last.before_exit(),
                None => exit_out_of_order(stack, span),
            },
        );
    }
}

#[cold]
fn exit_out_of_order(stack: &mut Vec<Entry>, span: u64) {
    let Some(index) = stack.iter().rposition(|entry| entry.who.span == span) else {
        return;
    };
    let domain = stack[index].look.domain;
    let in_the_way =
        |entry: &&mut Entry| std::ptr::eq(entry.look.domain, domain) && entry.range.is_some();
    for entry in stack[index + 1..].iter_mut().rev().filter(in_the_way) {
        entry.range = Some(ScopeGuard::default());
    }
    stack.remove(index).before_exit();
    for entry in stack[index..].iter_mut().filter(in_the_way) {
        let pushed_again = Attached::get().map(|tool| entry.look.push(tool, kind::POLL));
        entry.range = Some(pushed_again.unwrap_or_default());
    }
}

/// Visits the span's entries on this thread.
#[cfg(feature = "cudarc")]
pub(crate) fn for_entries(span: u64, visit: impl FnMut(&mut Entry)) {
    with_stack(|stack| {
        stack
            .iter_mut()
            .filter(|entry| entry.who.span == span)
            .for_each(visit)
    });
}

/// Remembers the last span that this thread made of which the site is all there is to know. Most
/// spans are entered right after they are made, and this spares those a lookup in the registry.
///
/// The registry's ids tell the uses of a place apart, but come round again after thousands.
#[inline(always)]
pub(crate) fn set_newest(who: Who, site: &'static Site) {
    NEWEST.with(|newest| newest.set(Some((who, site))));
}

#[inline(always)]
pub(crate) fn forget_newest() {
    NEWEST.with(|newest| newest.set(None));
}

#[inline(always)]
pub(crate) fn newest(who: Who) -> Option<&'static Site> {
    NEWEST
        .get()
        .filter(|newest| newest.0 == who)
        .map(|newest| newest.1)
}
