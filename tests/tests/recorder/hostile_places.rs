//! The recorder where a program can least afford it. `tests/c/harm.c` has more such places.

use crate::*;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

#[test]
fn a_handler_that_interrupts_events_loses_none_of_either() {
    static HANDLED: AtomicU64 = AtomicU64::new(0);
    extern "C" fn handler(_: i32) {
        nvtx::scope!("handler");
        drop(nvtx::range!("handler's range"));
        HANDLED.fetch_add(1, Relaxed);
    }
    let program = program(|| unsafe {
        nvtx::scope!("outer");
        handler(0);
        libc::signal(libc::SIGUSR1, handler as *const () as libc::sighandler_t);
        let (target, mut turns) = (libc::pthread_self() as usize, 0_u64);
        let sender = std::thread::spawn(move || {
            while HANDLED.load(Relaxed) < 3000 {
                libc::pthread_kill(target as libc::pthread_t, libc::SIGUSR1);
                std::thread::sleep(Duration::from_micros(20));
            }
        });
        while !sender.is_finished() {
            nvtx::scope!(payload: turns, "turn");
            drop(nvtx::range!("range {}", turns % 300));
            turns += 1;
        }
        libc::signal(libc::SIGUSR1, libc::SIG_IGN);
        eprint!("{turns} {}", HANDLED.load(Relaxed));
    });
    let made: Vec<u64> = by_hand(&program)
        .run()
        .stderr
        .split(' ')
        .map(|number| number.parse().unwrap())
        .collect();
    let report = convert(&program).unwrap();
    let ranges = report
        .rows
        .iter()
        .filter(|row| row.name.starts_with("range"))
        .map(|row| row.count)
        .sum();
    let counts = [
        count(&report, "turn"),
        ranges,
        count(&report, "handler"),
        count(&report, "handler's range"),
    ];
    assert_eq!(
        (counts, count(&report, "outer")),
        ([made[0], made[0], made[1], made[1]], 1)
    );
    assert_eq!((report.open, report.notes), (vec![], vec![]));
}

#[test]
#[cfg_attr(slowed, ignore = "an emulator does not pass the limit on")]
fn out_of_memory_a_new_thread_drops_its_events_and_nothing_aborts() {
    let program = program(|| unsafe {
        marks(1);
        let barrier = std::sync::Barrier::new(2);
        std::thread::scope(|scope| {
            scope.spawn(|| {
                _ = (barrier.wait(), barrier.wait());
                for _ in 0..10 {
                    nvtx::mark!("starved");
                }
                _ = (barrier.wait(), barrier.wait());
                nvtx::mark!("fed");
            });
            let limit = |bytes| {
                libc::setrlimit(
                    libc::RLIMIT_AS,
                    &libc::rlimit {
                        rlim_cur: bytes,
                        rlim_max: libc::RLIM_INFINITY,
                    },
                )
            };
            _ = (barrier.wait(), limit(0), barrier.wait());
            marks(99_999);
            for _ in 0..100_000 {
                _ = nvtx::sys::nvtxDomainRegisterStringA(std::ptr::null_mut(), c"text".as_ptr());
            }
            _ = (barrier.wait(), limit(libc::RLIM_INFINITY), barrier.wait());
        });
    });
    by_hand(&program).run();
    let report = convert(&program).unwrap();
    // With no address space left, the log cannot grow either.
    let kept = count(&report, "mark") + count(&report, "starved");
    assert_eq!((kept + report.dropped, count(&report, "fed")), (100_010, 1));
    let has_cause =
        report.notes[0].ends_with("it was out of memory: Cannot allocate memory (os error 12)");
    assert!(has_cause, "{report}");
}

#[test]
fn a_child_of_the_bare_fork_call_has_chunks_of_its_own_and_errno_is_left_alone() {
    let program = program(|| unsafe {
        nvtx::scope!("in the parent");
        let child = libc::syscall(libc::SYS_clone, libc::SIGCHLD, 0, 0, 0, 0);
        *libc::__errno_location() = 1234;
        for _ in 0..30_000 {
            nvtx::plain::scope(if child == 0 { "child" } else { "parent" }, || ());
        }
        let is_kept = *libc::__errno_location() == 1234;
        if child == 0 {
            libc::_exit((!is_kept).into());
        }
        let mut status = 0;
        assert!(
            libc::wait(&raw mut status) == child as i32 && status == 0 && is_kept,
            "status {status}, kept {is_kept}"
        );
    });
    by_hand(&program).run();
    let report = convert(&program).unwrap();
    assert_eq!(
        ["child", "parent", "in the parent"].map(|name| count(&report, name)),
        [30_000, 30_000, 1]
    );
    assert_eq!((report.open, report.notes), (vec![], vec![]));
}
