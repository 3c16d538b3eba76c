//! Model-checks initialisation, registration and the recorder: the product's own files, on loom's
//! atomics.
#![cfg(all(test, target_os = "linux", target_arch = "x86_64"))]
#![allow(unsafe_code, clippy::undocumented_unsafe_blocks)]

#[path = "../../../nvtx-sys/src/once.rs"]
mod once;
#[path = "../../../nvtx/src/registry/once.rs"]
mod once_per_epoch;
#[path = "../../../nvtx-record/src/recorder/protocol.rs"]
mod protocol;
mod recorder;

mod sync {
    pub use loom::sync::atomic::{AtomicBool, AtomicPtr, AtomicU32, AtomicU64, Ordering};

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
use sync as sync_primitives;

use loom::cell::UnsafeCell;
use loom::sync::Arc;
use once::{CLOSED, OPEN, Once, UNDECIDED};
use once_per_epoch::OncePerEpoch;
use sync::{AtomicBool, AtomicU32, Ordering::Acquire};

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

fn once(gate: u32, holder: u32) -> Once {
    Once {
        gate: AtomicU32::new(gate),
        holder: AtomicU32::new(holder),
        stalled: AtomicBool::new(false),
    }
}

#[test]
fn the_tool_is_initialised_once_and_whole_before_any_thread_sees_it() {
    race(
        || once(UNDECIDED, 0),
        |once, calls| {
            if once.gate.load(Acquire) == UNDECIDED {
                once.decide(|gate, interrupted| {
                    assert!(!interrupted, "a first decision was called interrupted");
                    once.decide(|_, _| panic!("re-entered"));
                    (gate == UNDECIDED).then(|| count(calls));
                    OPEN
                });
            }
            assert_eq!((once.gate.load(Acquire), read(calls)), (OPEN, 1));
        },
    );
}

#[test]
fn one_thread_of_a_forked_child_takes_over_from_the_parents() {
    race(
        || once(UNDECIDED, 6),
        |once, calls| {
            once.decide(|gate, interrupted| {
                assert_eq!(interrupted, gate == UNDECIDED);
                interrupted.then(|| count(calls));
                CLOSED
            });
            assert_eq!(read(calls), 1);
        },
    );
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
