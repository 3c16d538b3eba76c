//! The clients in this process that are built on our `nvtx-sys`, and what they offer beyond NVTX.
#![allow(unsafe_code)]

use nvtx_sys::offer::Offer;
use std::ptr::null_mut;
use std::sync::atomic::{AtomicPtr, Ordering::*};

/// Each copy of the crate is a client of its own. Further ones are served, but not asked anything.
static OFFERS: [AtomicPtr<Offer>; 32] = [const { AtomicPtr::new(null_mut()) }; 32];

/// # Safety
/// `offer` must be null, or an export table that lasts and begins with its size.
pub(crate) unsafe fn add(offer: *const Offer) {
    // SAFETY: the caller's contract.
    if !offer.is_null() && unsafe { (*offer).size } >= size_of::<Offer>() {
        let _ =
            OFFERS.iter().any(|place| place.compare_exchange(null_mut(), offer.cast_mut(), Release, Relaxed).is_ok());
    }
}

pub fn offers() -> impl Iterator<Item = &'static Offer> {
    // SAFETY: `add`'s contract.
    OFFERS.iter().map_while(|place| unsafe { place.load(Acquire).as_ref() })
}

/// Writes the name that Rust's std has for this thread, and gives its length: 0 if it has none.
pub fn rust_thread_name(buffer: &mut [u8]) -> usize {
    // SAFETY: the pointer and size are those of one buffer.
    let ask = |offer: &Offer| unsafe { (offer.thread_name)(buffer.as_mut_ptr(), buffer.len()) };
    offers().map(ask).find(|&len| len > 0).unwrap_or(0)
}
