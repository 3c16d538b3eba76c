//! Memory for the length of one call, when the data is too large for the stack.
//!
//! Like the [`arena`](crate::arena), it takes no lock and never calls the program's
//! allocator.
#![allow(unsafe_code)]

use crate::os;
use core::mem::MaybeUninit;
use core::ptr::{NonNull, null_mut};
use core::sync::atomic::{AtomicPtr, Ordering::*};

/// Requests up to this size reuse blocks, and make no system call once those exist.
const BLOCK_SIZE: usize = 64 << 10;

/// Blocks that nobody is using. Swapping one out makes it the caller's.
static SPARE: [AtomicPtr<u8>; 32] = [const { AtomicPtr::new(null_mut()) }; 32];

/// Page-aligned bytes that are given back on drop.
#[derive(Debug)]
pub struct Scratch {
    start: NonNull<u8>,
    size: usize,
}

/// Its length is hidden from the optimiser, which would unroll each loop over it.
fn spare_blocks() -> &'static [AtomicPtr<u8>] {
    core::hint::black_box(&SPARE[..])
}

impl Scratch {
    /// At least `size` bytes of any content, or `None` if the system has no memory.
    #[cold]
    pub fn new(size: usize) -> Option<Self> {
        let size = size.max(BLOCK_SIZE);
        let mut filled = spare_blocks()
            .iter()
            .filter(|place| size == BLOCK_SIZE && !place.load(Relaxed).is_null());
        let spare = filled.find_map(|place| NonNull::new(place.swap(null_mut(), Acquire)));
        Some(Self {
            start: spare.or_else(|| os::map_pages(size))?,
            size,
        })
    }

    /// Its first byte.
    #[inline(always)]
    pub fn start(&self) -> *mut u8 {
        self.start.as_ptr()
    }
}

impl Drop for Scratch {
    #[cold]
    fn drop(&mut self) {
        let takes_it = |place: &AtomicPtr<u8>| {
            place
                .compare_exchange(null_mut(), self.start(), Release, Relaxed)
                .is_ok()
        };
        if self.size != BLOCK_SIZE || !spare_blocks().iter().any(takes_it) {
            // SAFETY: the pages are ours alone, and were mapped with this size.
            unsafe { os::unmap_pages(self.start, self.size) };
        }
    }
}

/// Passes on room for `len` values: on the stack up to `INLINE` of them, and else in a [`Scratch`].
/// Out of memory, there is room for only `INLINE`.
#[inline(always)]
pub fn with_buffer<T, const INLINE: usize, R>(
    len: usize,
    then: impl FnOnce(&mut [MaybeUninit<T>]) -> R,
) -> R {
    let mut inline = [const { MaybeUninit::<T>::uninit() }; INLINE];
    let scratch = if len > INLINE {
        len.checked_mul(size_of::<T>()).and_then(Scratch::new)
    } else {
        None
    };
    then(match &scratch {
        // SAFETY: the scratch is page-aligned, has room for `len` values and outlives the call.
        Some(scratch) => unsafe { core::slice::from_raw_parts_mut(scratch.start().cast(), len) },
        None => &mut inline[..len.min(INLINE)],
    })
}

/// The same, with each value made by `make` and dropped afterwards.
#[inline(always)]
pub fn with_values<T, const INLINE: usize, R>(
    len: usize,
    make: impl Fn() -> T,
    then: impl FnOnce(&mut [T]) -> R,
) -> R {
    with_buffer::<T, INLINE, R>(
        len,
        #[inline(always)]
        |buffer| {
            for place in buffer.iter_mut() {
                place.write(make());
            }
            let values =
                core::ptr::slice_from_raw_parts_mut(buffer.as_mut_ptr().cast::<T>(), buffer.len());
            // SAFETY: every value was written above, and none is used after it is dropped.
            unsafe {
                let result = then(&mut *values);
                values.drop_in_place();
                result
            }
        },
    )
}

/// Lends the parts as one run of bytes. `None` if there is no memory for that.
pub fn with_joined<R>(parts: &[&[u8]], then: impl FnOnce(&[u8]) -> R) -> Option<R> {
    let len = parts.iter().map(|part| part.len()).sum();
    with_buffer::<u8, 256, _>(len, |buffer| {
        let buffer = buffer.get_mut(..len)?;
        for (place, &byte) in buffer.iter_mut().zip(parts.iter().copied().flatten()) {
            place.write(byte);
        }
        // SAFETY: each of these bytes has just been written.
        Some(then(unsafe {
            core::slice::from_raw_parts(buffer.as_ptr().cast(), len)
        }))
    })
}
