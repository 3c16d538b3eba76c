//! Memory that lasts for the rest of the process, for what is registered once.
//!
//! It takes no lock and never calls the program's allocator, so a first use is safe inside that
//! allocator, in a signal handler and in a forked child. Running out is `None`, never an abort.
#![allow(unsafe_code)]

use crate::os;
use core::alloc::Layout;
use core::mem::MaybeUninit;
use core::ptr::{NonNull, null_mut};
use core::sync::atomic::{AtomicPtr, AtomicUsize, Ordering::*};

const BLOCK_SIZE: usize = 256 << 10;
/// A larger value gets pages of its own, so that it does not waste the rest of a block.
const LARGEST_SHARED: usize = BLOCK_SIZE / 8;
/// Where a block's values begin. Its first word counts the bytes given out after this point.
const FIRST_VALUE: usize = 64;

static NEWEST_BLOCK: AtomicPtr<u8> = AtomicPtr::new(null_mut());

/// Zeroed memory that is never freed. The alignment must not exceed 64.
fn allocate(layout: Layout) -> Option<NonNull<u8>> {
    if layout.size() > LARGEST_SHARED {
        return os::map_pages(layout.size());
    }
    loop {
        let block = NEWEST_BLOCK.load(Acquire);
        if let Some(place) = NonNull::new(block).and_then(|block| take_from(block, layout)) {
            return Some(place);
        }
        let fresh = os::map_pages(BLOCK_SIZE)?;
        if NEWEST_BLOCK
            .compare_exchange(block, fresh.as_ptr(), Release, Relaxed)
            .is_err()
        {
            // SAFETY: another thread's block went in first, so nobody else has seen ours.
            unsafe { os::unmap_pages(fresh, BLOCK_SIZE) };
        }
    }
}

fn take_from(block: NonNull<u8>, layout: Layout) -> Option<NonNull<u8>> {
    // SAFETY: a block is never freed, and its first word is used only as this counter.
    let used = unsafe { block.cast::<AtomicUsize>().as_ref() };
    let start_after = |used: usize| used.next_multiple_of(layout.align());
    let grow = |used| {
        Some(start_after(used) + layout.size()).filter(|&end| FIRST_VALUE + end <= BLOCK_SIZE)
    };
    let before = used.fetch_update(Relaxed, Relaxed, grow).ok()?;
    // SAFETY: `grow` checked that this lies inside the block.
    Some(unsafe { block.add(FIRST_VALUE + start_after(before)) })
}

/// Buffer for `len` values, with every byte zero.
pub fn zeroed<T>(len: usize) -> Option<&'static mut [MaybeUninit<T>]> {
    const { assert!(align_of::<T>() <= FIRST_VALUE) };
    let start = allocate(Layout::array::<T>(len).ok()?)?;
    // SAFETY: the memory has that size and alignment, lasts for ever and is given out only once.
    Some(unsafe { core::slice::from_raw_parts_mut(start.as_ptr().cast(), len) })
}

/// Moves a value to where it lasts.
pub fn keep<T>(value: T) -> Option<&'static mut T> {
    Some(zeroed(1)?[0].write(value))
}

/// A slice whose values `make` gives by their index. `None` also if it gives that.
pub fn keep_slice<T>(
    len: usize,
    mut make: impl FnMut(usize) -> Option<T>,
) -> Option<&'static mut [T]> {
    let buffer = zeroed::<T>(len)?;
    for (index, place) in buffer.iter_mut().enumerate() {
        place.write(make(index)?);
    }
    // SAFETY: the loop wrote every value.
    Some(unsafe { core::slice::from_raw_parts_mut(buffer.as_mut_ptr().cast(), len) })
}
