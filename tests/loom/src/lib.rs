//! Model-checks initialisation, registration, the gate and the recorder: the product's own files, on
//! loom's atomics.
#![cfg(all(test, target_os = "linux", target_arch = "x86_64"))]
#![allow(unsafe_code, clippy::undocumented_unsafe_blocks)]

mod gate;
#[allow(dead_code)]
#[path = "../../../nvtx-sys/src/gate/protocol.rs"]
mod gate_protocol;
#[path = "../../../nvtx-support/src/once.rs"]
mod once;
#[path = "../../../nvtx-support/src/once_per_epoch.rs"]
mod once_per_epoch;
#[path = "../../../nvtx-record/writer/src/protocol.rs"]
mod protocol;
mod recorder;
mod sequential;

mod sync {
    pub use crate::sequential::AtomicU32;
    pub use loom::sync::atomic::{AtomicBool, AtomicPtr, AtomicU64, Ordering, fence};

    /// Together with the kernel's fence on every thread, it is a real one.
    pub fn light_fence() {
        fence(Ordering::SeqCst);
    }

    /// loom's macro takes no `const` block.
    macro_rules! local {
        (static $name:ident: $type:ty = const { $value:expr };) => {
            loom::thread_local!(static $name: $type = $value);
        };
    }
    pub(crate) use local as thread_local;

    pub fn pause(_: &mut u32, _: u32) -> bool {
        loom::thread::yield_now();
        true
    }

    pub fn process_id() -> u32 {
        7
    }

    pub fn thread_id() -> u32 {
        loom::thread_local!(static PLACE: Box<u8> = Box::new(0));
        PLACE.with(|place| std::ptr::from_ref(&**place).addr() as u32)
    }
}

use loom::cell::UnsafeCell;
use loom::sync::Arc;
use once::Once;
use once_per_epoch::OncePerEpoch;
use sync::Ordering::Relaxed;

/// Runs `work` on two threads. The counter is not atomic, so loom fails on any unordered access.
fn race<T: 'static>(make: fn() -> T, work: fn(&T, &UnsafeCell<u32>)) {
    loom::model(move || {
        let shared = Arc::new((make(), UnsafeCell::new(0)));
        let theirs = shared.clone();
        let other = loom::thread::spawn(move || work(&theirs.0, &theirs.1));
        work(&shared.0, &shared.1);
        other.join().unwrap();
    });
}

fn count(calls: &UnsafeCell<u32>) {
    calls.with_mut(|calls| unsafe { *calls += 1 });
}

fn read(calls: &UnsafeCell<u32>) -> u32 {
    calls.with(|calls| unsafe { *calls })
}

#[test]
fn the_tool_is_initialised_once_and_whole_before_any_thread_sees_it() {
    race(Once::default, |once, calls| {
        if once.state() == 0 {
            once.update(|state, interrupted| {
                assert!(!interrupted, "a first change was called interrupted");
                once.update(|_, _| panic!("re-entered"));
                (state == 0).then(|| count(calls));
                1
            });
        }
        assert_eq!((once.state(), read(calls)), (1, 1));
    });
}

#[test]
fn one_thread_of_a_forked_child_takes_over_from_the_parents() {
    let held_by_parent = || {
        let once = Once::default();
        once.holder.store(6, Relaxed);
        once
    };
    race(held_by_parent, |once, calls| {
        once.update(|state, interrupted| {
            assert_eq!(interrupted, state == 0);
            interrupted.then(|| count(calls));
            1
        });
        assert_eq!(read(calls), 1);
    });
}

#[test]
fn a_site_is_registered_once_in_each_epoch() {
    let of_an_earlier_epoch = || {
        let once = OncePerEpoch::default();
        once.get(2, || 1);
        once
    };
    for make in [OncePerEpoch::default, of_an_earlier_epoch] {
        race(make, |once, calls| {
            let register = || {
                assert_eq!(once.get(3, || panic!("re-entered")), None);
                count(calls);
                42
            };
            assert_eq!((once.get(3, register), read(calls)), (Some(42), 1));
        });
    }
}
