//! A reference that threads share with no lock.

use core::marker::PhantomData;
use core::sync::atomic::{AtomicPtr, Ordering};

/// A place for a reference that lasts, which any thread may replace.
#[derive(Debug)]
pub struct AtomicRef<T: 'static>(AtomicPtr<T>, PhantomData<&'static T>);

impl<T> Default for AtomicRef<T> {
    fn default() -> Self {
        Self(AtomicPtr::default(), PhantomData)
    }
}

impl<T> AtomicRef<T> {
    /// `None` until it has been set.
    #[allow(unsafe_code)]
    #[inline(always)]
    pub fn get(&self) -> Option<&'static T> {
        // SAFETY: it is null, or `set` made it of a reference that lasts.
        unsafe { self.0.load(Ordering::Acquire).as_ref() }
    }

    /// Replaces the reference.
    #[inline(always)]
    pub fn set(&self, value: &'static T) {
        self.0
            .store(core::ptr::from_ref(value).cast_mut(), Ordering::Release);
    }
}
