//! Recordings, switches and snapshots by the hundred, while threads annotate, start, exit and fork.
//! `scripts/platforms tsan` runs this under ThreadSanitizer.

use crate::*;
use nvtx_tests::busy;
use tracing_subscriber::prelude::*;

fn work() {
    tracing::info_span!("span", field = 1).in_scope(busy::annotate);
}

fn stress(also: fn()) {
    tracing_subscriber::registry()
        .with(nvtx_tracing::layer())
        .init();
    let check = |report: Report| {
        let rows = report.rows.iter().map(|row| (&*row.name, row.count));
        busy::assert_whole(
            rows,
            report
                .open
                .iter()
                .filter(|open| open.kind != Kind::Span)
                .map(|open| (open.thread, &*open.name)),
            &report.notes,
        );
        report.rows.len()
    };
    let rounds = if nvtx_tests::is_slowed() { 100 } else { 200 };
    let rows = busy::beside_threads([work, busy::in_new_thread, busy::flip_switch, also], || {
        let record = |round: u64| {
            let options = nvtx_record::Options::new();
            let recording = if round.is_multiple_of(2) {
                options.ring(256 << 10)
            } else {
                options
            }
            .start("trace")
            .unwrap();
            std::thread::sleep(Duration::from_millis(round % 4));
            check(recording.snapshot("snapshot").unwrap()) + check(recording.finish().unwrap())
        };
        (0..rounds).map(record).sum::<usize>()
    });
    assert!(rows > rounds as usize, "only {rows} rows");
}

#[test]
fn no_trace_is_torn_or_unbalanced() {
    program(|| stress(work)).run();
}

#[test]
#[cfg(unix)]
#[cfg_attr(
    all(slowed, target_arch = "aarch64"),
    ignore = "QEMU can abort when the child of a fork starts a thread"
)]
fn nor_while_a_thread_forks() {
    program(|| stress(|| nvtx_tests::in_fork(busy::annotate))).run();
}
