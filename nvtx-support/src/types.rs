//! Tells types apart, also those that borrow.
#![allow(unsafe_code)]

use core::any::TypeId;
use core::marker::PhantomData;

trait Identified {
    fn id(&self) -> TypeId
    where
        Self: 'static;
}

impl<T> Identified for PhantomData<T> {
    #[inline(always)]
    fn id(&self) -> TypeId
    where
        Self: 'static,
    {
        TypeId::of::<T>()
    }
}

#[inline(always)]
fn id_without_lifetimes<T>() -> TypeId {
    let marker: &dyn Identified = &PhantomData::<T>;
    // SAFETY: only a lifetime changes, and there is no value that could outlive anything.
    unsafe { core::mem::transmute::<&dyn Identified, &(dyn Identified + 'static)>(marker) }.id()
}

/// Whether the two differ at most in their lifetimes. The optimiser folds it to a constant.
#[inline(always)]
pub fn is_same_type<A, B>() -> bool {
    id_without_lifetimes::<A>() == id_without_lifetimes::<B>()
}
