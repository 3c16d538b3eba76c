//! Fits a tool's 64-bit range ids into an `i32`.
//!
//! 0 means that nothing opened. A positive value is the tool's own id. A negative one is a ticket
//! for a slot that holds the id: 20 bits of index and 11 of generation, so that ending a range
//! twice does not end the one that has the slot now.

use core::sync::atomic::{AtomicU32, AtomicU64, Ordering::*};
use once_cell::race::OnceBox;

const INDEX_BITS: u32 = 20;
const PAGE: usize = 1024;

struct Slot {
    id: AtomicU64,
    /// The ticket while the slot is in use. Afterwards the same without its sign bit.
    ticket: AtomicU32,
    /// The next free slot's index plus one.
    next: AtomicU32,
}

type Page = [Slot; PAGE];

const fn page() -> Page {
    [const {
        Slot {
            id: AtomicU64::new(0),
            ticket: AtomicU32::new(0),
            next: AtomicU32::new(0),
        }
    }; PAGE]
}

static FIRST: Page = page();
static OTHERS: [OnceBox<Page>; (1 << INDEX_BITS) / PAGE] =
    [const { OnceBox::new() }; (1 << INDEX_BITS) / PAGE];
static USED: AtomicU32 = AtomicU32::new(0);
/// A stack of free slots: the top's index plus one, below a count of changes that defeats ABA.
static FREE: AtomicU64 = AtomicU64::new(0);

const SIGN: u32 = 1 << 31;

fn slot(index: u32) -> Option<&'static Slot> {
    let (number, offset) = (index as usize / PAGE, index as usize % PAGE);
    Some(
        &if number == 0 {
            &FIRST
        } else {
            OTHERS.get(number)?.get()?
        }[offset],
    )
}

fn with_top(free: u64, top: u32) -> u64 {
    ((free >> 32) + 1) << 32 | u64::from(top)
}

fn take_slot() -> Option<u32> {
    let reused = FREE.fetch_update(Acquire, Acquire, |free| {
        Some(with_top(
            free,
            slot((free as u32).checked_sub(1)?)?.next.load(Relaxed),
        ))
    });
    if let Ok(free) = reused {
        return Some(free as u32 - 1);
    }
    let index = USED
        .fetch_update(Relaxed, Relaxed, |used| {
            (used < 1 << INDEX_BITS).then_some(used + 1)
        })
        .ok()?;
    if index as usize >= PAGE {
        OTHERS[index as usize / PAGE].get_or_init(|| Box::new(page()));
    }
    Some(index)
}

/// `None` if a million such ranges are open already.
pub(super) fn narrow(id: u64) -> Option<i32> {
    if let Ok(id @ 1..) = i32::try_from(id) {
        return Some(id);
    }
    let index = take_slot()?;
    let slot = slot(index)?;
    let generation = (slot.ticket.load(Relaxed) >> INDEX_BITS) + 1;
    let ticket = SIGN | generation << INDEX_BITS | index;
    slot.id.store(id, Relaxed);
    slot.ticket.store(ticket, Release);
    Some(ticket as i32)
}

/// The tool's id, unless `id` stands for no open range.
pub(super) fn widen(id: i32) -> Option<u64> {
    if id >= 0 {
        return (id > 0).then_some(id as u64);
    }
    let (ticket, index) = (id as u32, id as u32 % (1 << INDEX_BITS));
    let slot = slot(index)?;
    slot.ticket
        .compare_exchange(ticket, ticket & !SIGN, Acquire, Relaxed)
        .ok()?;
    let id = slot.id.load(Relaxed);
    let _ = FREE.fetch_update(Release, Relaxed, |free| {
        slot.next.store(free as u32, Relaxed);
        Some(with_top(free, index + 1))
    });
    Some(id)
}
