//! What this client offers our own tools beyond NVTX, as one more export table.
//!
//! Only a tool that asks for it by [`OFFER_ID`] gets it, so no other tool sees a difference, and
//! NVIDIA's clients answer null. A tool and a client may come from different releases: members are
//! only ever added at the end.
#![allow(unsafe_code)]

use crate::{cut_text, os};

/// The export table's id. NVIDIA's are small numbers.
pub const OFFER_ID: u32 = u32::from_le_bytes(*b"RSNV");

#[repr(C)]
pub struct Offer {
    /// The size of this struct.
    pub size: usize,
    /// Writes the calling thread's name to a buffer of the given size, and returns its length.
    pub thread_name: unsafe extern "C" fn(*mut u8, usize) -> usize,
}

pub(crate) static OFFER: Offer = Offer { size: size_of::<Offer>(), thread_name };

unsafe extern "C" fn thread_name(buffer: *mut u8, size: usize) -> usize {
    // `current` panics in the last destructors of a thread.
    let thread = os::may_ask_std_for_thread().then(|| crate::contain(std::thread::current)).flatten();
    let name = cut_text(thread.as_ref().and_then(|thread| thread.name()).unwrap_or(""), size);
    // SAFETY: the caller gives a buffer of `size` bytes, and the name is no longer.
    unsafe { buffer.copy_from_nonoverlapping(name.as_ptr(), name.len()) };
    name.len()
}
