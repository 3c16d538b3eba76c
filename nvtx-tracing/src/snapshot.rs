//! A span's values at one moment, shared by its state and its entries without a lock.
//!
//! Each thread keeps a few used ones with their buffers, so that a span or event allocates nothing here.

use crate::fields::Values;
use std::cell::RefCell;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

const POOLED: usize = 32;

thread_local! {
    static POOL: RefCell<Vec<Arc<Shared>>> = const { RefCell::new(Vec::new()) };
}

/// Never `None` until it is dropped.
#[derive(Clone)]
pub(crate) struct Snapshot(Option<Arc<Shared>>);

#[derive(Default)]
struct Shared {
    values: Values,
    /// Whether a range of the span has begun, which later values can no longer join.
    begun: AtomicBool,
}

impl Snapshot {
    #[inline(always)]
    pub(crate) fn new(fill: impl FnOnce(&mut Values)) -> Self {
        let mut shared = POOL.try_with(|pool| pool.try_borrow_mut().ok()?.pop()).ok().flatten().unwrap_or_default();
        // The pool takes only those that nobody else has.
        if let Some(Shared { values, begun }) = Arc::get_mut(&mut shared) {
            *begun.get_mut() = false;
            values.clear();
            fill(values);
        }
        Self(Some(shared))
    }

    #[inline(always)]
    fn shared(&self) -> &Shared {
        self.0.as_deref().expect("only `drop` takes it")
    }

    #[inline(always)]
    pub(crate) fn values(&self) -> &Values {
        &self.shared().values
    }

    #[inline(always)]
    pub(crate) fn begin(&self) {
        self.shared().begun.store(true, Relaxed);
    }

    pub(crate) fn has_begun(&self) -> bool {
        self.shared().begun.load(Relaxed)
    }

    /// Replaces this with a snapshot that has the newer values too.
    pub(crate) fn update(&mut self, newer: &Values) -> &Self {
        let whole = Self::new(|values| *values = self.values().updated(newer));
        whole.shared().begun.store(self.has_begun(), Relaxed);
        *self = whole;
        self
    }
}

impl Drop for Snapshot {
    #[inline]
    fn drop(&mut self) {
        if let Some(shared) = self.0.take().filter(|shared| Arc::strong_count(shared) == 1) {
            let _ = POOL.try_with(|pool| {
                pool.try_borrow_mut().ok().filter(|pool| pool.len() < POOLED).map(|mut pool| pool.push(shared))
            });
        }
    }
}
