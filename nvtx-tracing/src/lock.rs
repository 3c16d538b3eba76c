//! The lock on what a span keeps, which is taken at each of its entries.
//!
//! Only threads that use one span at the same moment ever meet here. So the lock is built for being
//! free: taking it is one atomic exchange, and releasing it is a plain store. Nobody is woken, and
//! a thread that finds it taken looks again.
#![allow(unsafe_code)]

use std::cell::UnsafeCell;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

pub(crate) struct Lock<T> {
    is_taken: AtomicBool,
    value: UnsafeCell<T>,
}

// SAFETY: the value is lent to one thread at a time.
unsafe impl<T: Send> Sync for Lock<T> {}

// A panic releases the lock, and leaves the value fit for use.
impl<T> std::panic::RefUnwindSafe for Lock<T> {}

impl<T> Lock<T> {
    pub(crate) const fn new(value: T) -> Self {
        Self {
            is_taken: AtomicBool::new(false),
            value: UnsafeCell::new(value),
        }
    }

    /// Lends the value to `work`, which must not take this lock again.
    #[inline(always)]
    pub(crate) fn with<R>(&self, work: impl FnOnce(&mut T) -> R) -> R {
        if self.is_taken.swap(true, Ordering::Acquire) {
            wait_and_take(&self.is_taken);
        }
        let _release = Release(&self.is_taken);
        // SAFETY: this thread has changed the flag to true, and no other can until it is released.
        work(unsafe { &mut *self.value.get() })
    }
}

/// After a short spin it sleeps, so that a holder of lower priority gets to run.
#[cold]
#[inline(never)]
fn wait_and_take(is_taken: &AtomicBool) {
    const SPINS: u32 = 200;
    loop {
        for _ in 0..SPINS {
            if !is_taken.load(Ordering::Relaxed) && !is_taken.swap(true, Ordering::Acquire) {
                return;
            }
            std::hint::spin_loop();
        }
        std::thread::sleep(Duration::from_micros(1));
    }
}

struct Release<'a>(&'a AtomicBool);

impl Drop for Release<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        self.0.store(false, Ordering::Release);
    }
}

#[cfg(test)]
mod tests {
    use super::Lock;

    #[test]
    fn threads_take_turns() {
        let count = Lock::new(0);
        let add_slowly = |count: &mut u32| {
            let before = *count;
            std::thread::yield_now();
            *count = before + 1;
        };
        std::thread::scope(|scope| {
            for _ in 0..4 {
                scope.spawn(|| (0..200).for_each(|_| count.with(add_slowly)));
            }
        });
        assert_eq!(count.with(|count| *count), 800);
    }

    #[test]
    fn a_panic_releases_it() {
        let value = Lock::new(7);
        std::panic::catch_unwind(|| value.with(|_| panic!("while held"))).unwrap_err();
        assert_eq!(value.with(|value| *value), 7);
    }
}
