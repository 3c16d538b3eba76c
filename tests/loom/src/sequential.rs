//! loom takes a `SeqCst` operation for no more than `AcqRel`, but models `SeqCst` fences. So this
//! puts one on each side of such an operation.

use loom::sync::atomic::{self, Ordering, Ordering::SeqCst};

#[derive(Debug, Default)]
pub struct AtomicU32(atomic::AtomicU32);

fn fence_for(order: Ordering) {
    if order == SeqCst {
        atomic::fence(SeqCst);
    }
}

macro_rules! operations {
    ($($name:ident($($argument:ident: $type:ty),*) -> $result:ty, by $order:ident;)*) => {$(
        pub fn $name(&self, $($argument: $type),*) -> $result {
            fence_for($order);
            let result = self.0.$name($($argument),*);
            fence_for($order);
            result
        }
    )*};
}

impl AtomicU32 {
    pub fn new(value: u32) -> Self {
        Self(atomic::AtomicU32::new(value))
    }

    /// loom leaves the order of two plain stores open for too long, so a `SeqCst` one is a swap.
    pub fn store(&self, value: u32, order: Ordering) {
        if order == SeqCst {
            self.swap(value, order);
        } else {
            self.0.store(value, order);
        }
    }

    operations! {
        load(order: Ordering) -> u32, by order;
        swap(value: u32, order: Ordering) -> u32, by order;
        fetch_add(value: u32, order: Ordering) -> u32, by order;
        fetch_sub(value: u32, order: Ordering) -> u32, by order;
        fetch_or(value: u32, order: Ordering) -> u32, by order;
        fetch_and(value: u32, order: Ordering) -> u32, by order;
        compare_exchange(old: u32, new: u32, order: Ordering, failure: Ordering)
            -> Result<u32, u32>, by order;
        fetch_update(order: Ordering, failure: Ordering, change: impl FnMut(u32) -> Option<u32>)
            -> Result<u32, u32>, by order;
    }
}
