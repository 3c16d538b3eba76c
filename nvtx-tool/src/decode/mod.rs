//! Reads what a client's pointers point to.
//!
//! Null pointers, sizes, handles and text are all checked. What cannot be is that a pointer which
//! is not null is valid for the length claimed: that is the contract of every `unsafe fn` here.
#![allow(unsafe_code)]

pub(crate) mod counter;
pub(crate) mod enum_schema;
pub(crate) mod enums;
pub(crate) mod fields;
pub(crate) mod flat;
mod float;
pub(crate) mod memory;
pub(crate) mod payload;
mod reader;
pub(crate) mod roles;
mod scalar;
pub(crate) mod schema;
pub(crate) mod semantics;
pub(crate) mod types;
pub(crate) mod visitor;

use crate::fault::{Fault, OrFault};

/// Copies a struct whose client may know a shorter or longer version. What it lacks is zero.
pub(crate) unsafe fn sized<T: Copy>(zero: T, from: *const T, size: usize) -> T {
    if size != size_of::<T>() {
        Fault::StructSize.report();
    }
    // A size of 0 was never set. Otherwise take whole words, so that no pointer is read by half.
    let size = if size == 0 {
        size_of::<T>()
    } else {
        size.min(size_of::<T>()) / size_of::<usize>() * size_of::<usize>()
    };
    let mut copy = zero;
    // SAFETY: the client's struct has at least `size` bytes, and any bytes are valid in a C struct.
    unsafe { (&raw mut copy).cast::<u8>().copy_from(from.cast(), size) };
    copy
}

/// Copies a struct that has only one version.
pub(crate) unsafe fn read<T>(from: *const T) -> Option<T> {
    // SAFETY: the module's contract.
    (!from.is_null())
        .then(|| unsafe { from.read_unaligned() })
        .or_fault(Fault::NullPointer)
}

/// Copies a struct that begins with its size.
pub(crate) unsafe fn read_sized<T: Copy>(zero: T, from: *const T) -> Option<T> {
    // SAFETY: the module's contract.
    unsafe { Some(sized(zero, from, read(from.cast::<usize>())?)) }
}

/// An array, or nothing if it cannot be one.
pub(crate) unsafe fn array<'a, T>(from: *const T, len: usize) -> &'a [T] {
    let fits = len
        .checked_mul(size_of::<T>())
        .is_some_and(|size| size <= isize::MAX as usize);
    match len {
        0 => {}
        _ if from.is_null() => Fault::NullPointer.report(),
        _ if !fits || !from.is_aligned() => Fault::BadPayload.report(),
        // SAFETY: the module's contract.
        _ => return unsafe { std::slice::from_raw_parts(from, len) },
    }
    &[]
}
