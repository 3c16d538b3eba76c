//! The recorder's forks and hand-overs, and the end of a recording.

use crate::protocol::{ForkState, Hazard, Owner, give_up_slot, retire, take_slot};
use crate::sync::{AtomicBool, AtomicPtr, AtomicU32, AtomicU64, Ordering::*, fence};
use crate::{count, race, read};
use loom::cell::UnsafeCell;
use loom::sync::Arc;
use std::ptr::{null_mut, without_provenance_mut};

/// The generation that the forking thread's writer has from a parent which was the third process.
const PARENTS_GENERATION: u64 = 3 << 32 | 5;
const PARENT: usize = 8;

/// What a fork wipes, how many states have been made, and the process that they have agreed on.
type Child = (ForkState<u8>, AtomicU32, AtomicPtr<u8>);

fn child(process: *mut u8, generation: u64) -> Child {
    (
        ForkState {
            process: AtomicPtr::new(process),
            generation: AtomicU64::new(generation),
        },
        AtomicU32::new(3),
        AtomicPtr::new(null_mut()),
    )
}

#[test]
fn the_threads_of_a_forked_child_agree_on_one_new_process_and_no_old_writer_is_current() {
    let wiped = || child(null_mut(), 0);
    let not_wiped = || child(without_provenance_mut(PARENT), PARENTS_GENERATION);
    for make in [wiped, not_wiped] {
        race(make, |(fork_state, states_made, agreed), _| {
            let fresh = || Some(without_provenance_mut(crate::sync::thread_id() as usize));
            let process = fork_state
                .current(states_made, |process| process.addr() != PARENT, fresh)
                .unwrap();
            let first = agreed
                .compare_exchange(null_mut(), process, Relaxed, Relaxed)
                .err()
                .unwrap_or(process);
            assert!(
                first == process && process.addr() != PARENT,
                "{first:?}, then {process:?}"
            );
            fork_state.outdate_writers();
            assert!(
                fork_state.generation.load(Relaxed) > PARENTS_GENERATION,
                "the child kept its parent's generation"
            );
        });
    }
}

/// Both threads find that thread 1 has ended. One of them gets its thread state, with all that it wrote
/// there.
#[test]
fn an_ended_threads_thread_state_goes_to_one_new_thread() {
    loom::model(|| {
        let thread_state = Arc::new((
            Owner(AtomicU32::new(1)),
            AtomicBool::new(true),
            UnsafeCell::new(0),
        ));
        let newcomer = |id| {
            let thread_state = thread_state.clone();
            loom::thread::spawn(move || {
                let (owner, is_busy, writer) = &*thread_state;
                // The system knows of the end only after the thread has left its writer.
                let is_taken = owner.take_over(id, |owner| owner == 1 && !is_busy.load(Relaxed));
                if is_taken {
                    assert!(!is_busy.load(Acquire), "it is still busy");
                    count(writer);
                }
                u32::from(is_taken)
            })
        };
        let newcomers = [newcomer(2), newcomer(3)];
        count(&thread_state.2);
        thread_state.1.store(false, Release);
        let taken: u32 = newcomers.map(|thread| thread.join().unwrap()).iter().sum();
        assert!(
            taken <= 1 && read(&thread_state.2) == 1 + taken,
            "{taken} taken, {} read",
            read(&thread_state.2)
        );
    });
}

#[test]
fn a_chunk_of_a_ring_has_one_writer_at_a_time() {
    const HELD: u64 = 1;
    race(
        || AtomicU64::new(0),
        |state, chunk| {
            for sealed in [2, 3] {
                if take_slot(state, HELD, |state| state != HELD) {
                    count(chunk);
                    give_up_slot(state, sealed);
                }
            }
        },
    );
}

/// Unmapping is a write to the log, so loom fails if a writer can still reach it.
#[test]
fn a_log_is_never_unmapped_under_a_writer() {
    const GENERATION: u64 = 1;
    for is_up_to_date in [true, false] {
        loom::model(move || {
            let log = without_provenance_mut::<u8>(8);
            let forks = child(null_mut(), GENERATION).0;
            let shared = Arc::new((
                AtomicPtr::new(log),
                forks,
                Hazard::new(),
                UnsafeCell::new(0),
            ));
            let (current, forks, hazard, pages) = &*shared;
            if is_up_to_date {
                hazard.protect(current);
            }
            let theirs = shared.clone();
            let writer = loom::thread::spawn(move || {
                let (current, forks, hazard, pages) = &*theirs;
                assert!(hazard.enter(), "the writer was busy");
                let is_fast = is_up_to_date && forks.generation.load(Relaxed) == GENERATION;
                if is_fast || !hazard.protect(current).is_null() {
                    assert!(!hazard.log().is_null(), "it has no log");
                    count(pages);
                }
                hazard.leave();
            });
            assert!(retire(current, log, forks), "the log was not current");
            fence(SeqCst);
            if !hazard.is_using(log) {
                count(pages);
            }
            writer.join().unwrap();
        });
    }
}
