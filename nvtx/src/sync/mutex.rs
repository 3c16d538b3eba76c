//! parking_lot's mutex, visible to a profiler.

use super::{Held, SyncObject};
use crate::Domain;
use core::ops::{Deref, DerefMut};

/// A `parking_lot::Mutex` with a name, which reports each wait, hold and release.
///
/// It needs the feature `parking_lot`.
///
/// ```
/// static JOBS: nvtx::sync::Mutex<Vec<u32>> = nvtx::sync::Mutex::new("jobs", Vec::new());
/// JOBS.lock().push(7);
/// ```
#[derive(Debug)]
pub struct Mutex<T: ?Sized> {
    object: SyncObject,
    inner: parking_lot::Mutex<T>,
}

/// Access to a [`Mutex`]'s value. Dropping it unlocks.
#[derive(Debug)]
#[must_use = "dropping this unlocks the mutex"]
pub struct MutexGuard<'a, T: ?Sized> {
    // First, so that the release is reported before another thread can report its success.
    _held: Held<'a>,
    inner: parking_lot::MutexGuard<'a, T>,
}

impl<T> Mutex<T> {
    /// An unlocked mutex in the global domain.
    pub const fn new(name: &'static str, value: T) -> Self {
        Self::in_domain(Domain::global(), name, value)
    }

    /// An unlocked mutex in the given domain.
    pub const fn in_domain(domain: &'static Domain, name: &'static str, value: T) -> Self {
        Self {
            object: SyncObject::in_domain(domain, name),
            inner: parking_lot::Mutex::new(value),
        }
    }

    /// Takes the value out.
    pub fn into_inner(self) -> T {
        self.inner.into_inner()
    }
}

impl<T: ?Sized> Mutex<T> {
    /// Waits for the lock.
    #[inline]
    pub fn lock(&self) -> MutexGuard<'_, T> {
        let waiting = self.object.acquire_start();
        let inner = self.inner.lock();
        MutexGuard {
            _held: waiting.success(),
            inner,
        }
    }

    /// Takes the lock only if it is free.
    #[inline]
    pub fn try_lock(&self) -> Option<MutexGuard<'_, T>> {
        let waiting = self.object.acquire_start();
        let inner = self.inner.try_lock()?;
        Some(MutexGuard {
            _held: waiting.success(),
            inner,
        })
    }

    /// The value, with no locking, since the borrow is exclusive.
    pub fn get_mut(&mut self) -> &mut T {
        self.inner.get_mut()
    }
}

impl<T: ?Sized> Deref for MutexGuard<'_, T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.inner
    }
}

impl<T: ?Sized> DerefMut for MutexGuard<'_, T> {
    fn deref_mut(&mut self) -> &mut T {
        &mut self.inner
    }
}
