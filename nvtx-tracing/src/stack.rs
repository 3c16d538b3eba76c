//! The ranges that spans have open on this thread.
//!
//! NVTX pops only the innermost range, but a span may be left while later ones are still entered.
//! Those are then popped too and pushed again, so each entry keeps what it needs for that.

use crate::callsite::Site;
use crate::snapshot::Snapshot;
use crate::stream::DeviceRange;
use nvtx::__private::{Attached, push_inline};
use nvtx::{Domain, Event, ScopeGuard};
use std::cell::{Cell, RefCell};

thread_local! {
    static STACK: RefCell<Vec<Entry>> = const { RefCell::new(Vec::new()) };
    static NEWEST: Cell<Option<Newest>> = const { Cell::new(None) };
    static NEWEST_SNAPSHOT: Cell<Option<Snapshot>> = const { Cell::new(None) };
}

/// How a span looks at one moment.
#[derive(Clone)]
pub(crate) struct Look {
    pub(crate) site: &'static Site,
    pub(crate) domain: &'static Domain,
    pub(crate) snapshot: Option<Snapshot>,
}

impl Look {
    #[inline(never)]
    fn push(&self, tool: Attached) -> ScopeGuard {
        let Self { site, domain, .. } = *self;
        match &self.snapshot {
            Some(snapshot) => snapshot.values().with_event(site, domain, |event| push_inline(tool, event)),
            None => {
                site.push.prepare(tool, domain, (&site.name).into());
                push_inline(tool, Event::new(&site.name).domain(domain).color(site.color))
            }
        }
    }
}

pub(crate) struct Entry {
    span: u64,
    pub(crate) look: Look,
    #[cfg_attr(not(feature = "cudarc"), allow(dead_code))]
    pub(crate) device: DeviceRange,
    /// `None` if the layer shows only lifetimes.
    range: Option<ScopeGuard>,
}

/// Does nothing in a thread's last destructors, or if a tool's callback has led back here. Both
/// hold for an entry and its exit alike.
#[inline(always)]
fn with_stack(change: impl FnOnce(&mut Vec<Entry>)) {
    let _ = STACK.try_with(|stack| stack.try_borrow_mut().map(|mut stack| change(&mut stack)));
}

#[inline(always)]
pub(crate) fn enter(span: u64, look: Look, push_to: Option<Attached>, device: impl FnOnce(&Look) -> DeviceRange) {
    with_stack(|stack| {
        let range = push_to.map(|tool| look.push(tool));
        stack.push(Entry { span, device: device(&look), look, range });
    });
}

/// The short way in for a span with no fields, once its site is prepared. Says whether that worked.
#[inline(always)]
pub(crate) fn enter_bare(span: u64, site: &'static Site, domain: &'static Domain) -> bool {
    let mut entered = false;
    with_stack(|stack| {
        if let Some(range) = site.push.push(domain) {
            stack.push(Entry { span, look: Look { site, domain, snapshot: None }, device: None, range: Some(range) });
            entered = true;
        }
    });
    entered
}

/// Closes the span's latest entry. One that began before the layer came has none.
#[inline(always)]
pub(crate) fn exit(span: u64) {
    with_stack(|stack| match stack.last() {
        Some(last) if last.span == span => stack.truncate(stack.len() - 1),
        _ => exit_out_of_order(stack, span),
    });
}

#[cold]
fn exit_out_of_order(stack: &mut Vec<Entry>, span: u64) {
    let Some(index) = stack.iter().rposition(|entry| entry.span == span) else { return };
    let domain = stack[index].look.domain;
    let in_the_way = |entry: &&mut Entry| std::ptr::eq(entry.look.domain, domain) && entry.range.is_some();
    stack[index + 1..].iter_mut().rev().filter(in_the_way).for_each(|entry| entry.range = Some(ScopeGuard::default()));
    stack.remove(index);
    stack[index..]
        .iter_mut()
        .filter(in_the_way)
        .for_each(|entry| entry.range = Attached::get().map(|tool| entry.look.push(tool)));
}

/// Visits the span's entries on this thread.
pub(crate) fn for_entries(span: u64, visit: impl FnMut(&mut Entry)) {
    with_stack(|stack| stack.iter_mut().filter(|entry| entry.span == span).for_each(visit));
}

/// The span that this thread made last. Most spans are entered right after they are made, and this
/// spares those a lookup in the registry.
///
/// A registry reuses an id only on the thread that first had it, so a reuse overwrites this.
#[derive(Clone, Copy)]
struct Newest {
    layer: usize,
    span: u64,
    site: &'static Site,
}

#[inline(always)]
pub(crate) fn set_newest(layer: usize, span: u64, site: &'static Site) {
    NEWEST.set(Some(Newest { layer, span, site }));
}

#[inline(always)]
pub(crate) fn newest(layer: usize, span: u64) -> Option<&'static Site> {
    NEWEST.get().filter(|newest| newest.layer == layer && newest.span == span).map(|newest| newest.site)
}

/// Trades the snapshot that goes with the newest span, if that has fields.
#[inline(always)]
pub(crate) fn swap_newest_snapshot(snapshot: Option<Snapshot>) -> Option<Snapshot> {
    NEWEST_SNAPSHOT.try_with(|newest| newest.replace(snapshot)).ok().flatten()
}
