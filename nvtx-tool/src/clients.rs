//! The clients in this process that are built on our `nvtx-sys`, and what they offer beyond NVTX.
#![allow(unsafe_code)]

use nvtx_sys::__private::offer::{Offer, Text};
use std::ptr::null_mut;
use std::sync::atomic::{AtomicPtr, Ordering::*};

/// Each copy of the crate is a client of its own. Further ones are served, but not asked anything.
static OFFERS: [AtomicPtr<Offer>; 32] = [const { AtomicPtr::new(null_mut()) }; 32];

/// # Safety
/// `offer` must be null, or an export table that lasts and begins with its size.
pub(crate) unsafe fn add(offer: *const Offer) {
    // SAFETY: the caller's contract.
    if !offer.is_null() && unsafe { (*offer).size } >= size_of::<Offer>() {
        let _ = OFFERS.iter().any(|place| {
            place
                .compare_exchange(null_mut(), offer.cast_mut(), Release, Relaxed)
                .is_ok()
        });
    }
}

/// What each of those clients offers.
pub fn offers() -> impl Iterator<Item = &'static Offer> {
    // SAFETY: `add`'s contract.
    OFFERS
        .iter()
        .map_while(|place| unsafe { place.load(Acquire).as_ref() })
}

/// Writes the first name for this thread that a client has, and gives its length: 0 if none has
/// one.
fn thread_name(
    buffer: &mut [u8],
    question: fn(&Offer) -> unsafe extern "C" fn(*mut u8, usize) -> usize,
) -> usize {
    // SAFETY: the pointer and size are those of one buffer.
    let ask = |offer: &Offer| unsafe { question(offer)(buffer.as_mut_ptr(), buffer.len()) };
    offers().map(ask).find(|&len| len > 0).unwrap_or(0)
}

/// The name that Rust's std has for this thread.
pub fn rust_thread_name(buffer: &mut [u8]) -> usize {
    thread_name(buffer, |offer| offer.rust_thread_name)
}

/// The name that this thread was given before there was a tool.
pub fn early_thread_name(buffer: &mut [u8]) -> usize {
    thread_name(buffer, |offer| offer.early_thread_name)
}

fn first_answer(ask: impl Fn(&Offer) -> Text) -> Option<&'static str> {
    // SAFETY: a text that a client answers with lasts.
    offers().find_map(|offer| str::from_utf8(unsafe { ask(offer).bytes() }?).ok())
}

pub(crate) fn early_category_name(domain: &str, id: u32) -> Option<&'static str> {
    // SAFETY: the domain's name lives through the call.
    first_answer(|offer| unsafe { (offer.early_category_name)(Text::of(domain.as_bytes()), id) })
}

pub(crate) fn early_text(handle: usize) -> Option<&'static str> {
    first_answer(|offer| (offer.early_text)(handle))
}
