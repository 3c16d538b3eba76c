//! The ranges that spans have open on this thread.
//!
//! NVTX pops only the innermost range, but a span may be left while later ones are still entered.
//! Those are then popped too and pushed again, so each entry keeps what it needs for that.

use crate::callsite::Site;
use crate::snapshot::Snapshot;
use crate::stream::{DeviceRange, Tie};
use nvtx::__private::{Attached, link, push_inline};
use nvtx::sys::offer::link as kind;
use nvtx::{Domain, ScopeGuard};
use std::cell::{Cell, RefCell};
use tracing_core::span::Id;

thread_local! {
    static STACK: RefCell<Vec<Entry>> = const { RefCell::new(Vec::new()) };
    static NEWEST: Cell<Option<(Who, &'static Site)>> = const { Cell::new(None) };
}

/// A span, as one layer or subscriber knows it.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Who {
    pub(crate) layer: usize,
    pub(crate) span: u64,
}

/// How a span looks at one moment.
#[derive(Clone)]
pub(crate) struct Look {
    pub(crate) site: &'static Site,
    pub(crate) domain: &'static Domain,
    pub(crate) snapshot: Option<Snapshot>,
    /// The id of its life in our recorder, or 0.
    pub(crate) life: u64,
}

impl Look {
    #[inline(never)]
    fn push(&self, tool: Attached, link_kind: u32) -> ScopeGuard {
        let Self { site, domain, .. } = *self;
        let range = match &self.snapshot {
            Some(snapshot) => snapshot.values().with_event(site, domain, |event| push_inline(tool, event)),
            None => site.push.push(domain).unwrap_or_else(|| {
                site.push.prepare(tool, domain, (&site.name).into());
                push_inline(tool, site.event(domain))
            }),
        };
        self.link(Some(tool), link_kind);
        range
    }

    #[inline(always)]
    fn link(&self, tool: Option<Attached>, kind: u32) {
        tool.filter(|_| self.life != 0).inspect(|&tool| link(tool, kind, self.domain, self.life, 0));
    }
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

/// Does nothing in a thread's last destructors, or if a tool's callback has led back here. Both
/// hold for an entry and its exit alike.
#[inline(always)]
fn with_stack(change: impl FnOnce(&mut Vec<Entry>)) {
    let _ = STACK.try_with(|stack| stack.try_borrow_mut().map(|mut stack| change(&mut stack)));
}

/// `push` is the kind of link for the entry's push, if it is to have one.
#[inline(always)]
pub(crate) fn enter(who: Who, look: Look, tool: Option<Attached>, push: Option<u32>, tie: &Tie) {
    with_stack(|stack| {
        let range = tool.zip(push).map(|(tool, link_kind)| look.push(tool, link_kind));
        look.link(tool.filter(|_| push.is_none()), kind::ENTER);
        stack.push(Entry { who, device: tie.begin(&look), look, range });
    });
}

/// The span that a layer has entered last on this thread.
#[inline(always)]
pub(crate) fn current(layer: usize) -> Option<(Id, &'static Site)> {
    let mut found = None;
    with_stack(|stack| {
        found = stack.iter().rfind(|entry| entry.who.layer == layer).map(|entry| (entry.who.span, entry.look.site))
    });
    found.map(|(span, site)| (Id::from_u64(span), site))
}

/// The short way in for a span with no fields, once its site is prepared. Says whether that worked.
#[inline(always)]
pub(crate) fn enter_bare(who: Who, site: &'static Site, domain: &'static Domain) -> bool {
    let mut entered = false;
    with_stack(|stack| {
        if let Some(range) = site.push.push(domain) {
            stack.push(Entry {
                who,
                look: Look { site, domain, snapshot: None, life: 0 },
                device: None,
                range: Some(range),
            });
            entered = true;
        }
    });
    entered
}

/// Closes the span's latest entry. One that began before the layer came has none.
#[inline(always)]
pub(crate) fn exit(who: Who) {
    with_stack(|stack| match stack.last() {
        Some(last) if last.who == who => {
            last.before_exit();
            stack.truncate(stack.len() - 1);
        }
        Some(_) => exit_out_of_order(stack, who),
        None => {}
    });
}

#[cold]
fn exit_out_of_order(stack: &mut Vec<Entry>, who: Who) {
    let Some(index) = stack.iter().rposition(|entry| entry.who == who) else { return };
    let domain = stack[index].look.domain;
    let in_the_way = |entry: &&mut Entry| std::ptr::eq(entry.look.domain, domain) && entry.range.is_some();
    stack[index + 1..].iter_mut().rev().filter(in_the_way).for_each(|entry| entry.range = Some(ScopeGuard::default()));
    stack.remove(index).before_exit();
    stack[index..].iter_mut().filter(in_the_way).for_each(|entry| {
        entry.range = Some(Attached::get().map(|tool| entry.look.push(tool, kind::POLL)).unwrap_or_default())
    });
}

/// Visits the span's entries on this thread.
pub(crate) fn for_entries(span: u64, visit: impl FnMut(&mut Entry)) {
    with_stack(|stack| stack.iter_mut().filter(|entry| entry.who.span == span).for_each(visit));
}

/// Remembers the last span that this thread made of which the site is all there is to know. Most spans
/// are entered right after they are made, and this spares those a lookup in the registry.
///
/// The registry's ids tell the uses of a place apart, but come round again after thousands.
#[inline(always)]
pub(crate) fn set_newest(who: Who, site: &'static Site) {
    NEWEST.set(Some((who, site)));
}

#[inline(always)]
pub(crate) fn forget_newest() {
    NEWEST.set(None);
}

#[inline(always)]
pub(crate) fn newest(who: Who) -> Option<&'static Site> {
    NEWEST.get().filter(|newest| newest.0 == who).map(|newest| newest.1)
}
