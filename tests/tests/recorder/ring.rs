//! The flight recorder.

use crate::*;
use nvtx_record::Options;
use std::sync::mpsc::channel;

const RING: u64 = 1 << 20;

fn longest(report: &Report, name: &str) -> Duration {
    Duration::from_nanos(
        report
            .rows
            .iter()
            .find(|row| row.name == name)
            .unwrap()
            .times
            .unwrap()
            .max,
    )
}

#[test]
fn it_keeps_the_newest_events_with_true_starts_and_quiet_threads() {
    program(|| {
        let recording = Options::new().ring(RING).start("trace").unwrap();
        let ((ready, is_ready), (wake, woken)) = (channel(), channel::<()>());
        let quiet = move || {
            nvtx::scope!("asleep");
            ready.send(nvtx::range!("handed over")).unwrap();
            woken.recv().unwrap_err();
        };
        let quiet = std::thread::Builder::new()
            .name("quiet".into())
            .spawn(quiet)
            .unwrap();
        let (handed_over, range, scope) = (
            is_ready.recv().unwrap(),
            nvtx::range!("range"),
            nvtx::plain::push("scope"),
        );
        let opened = Instant::now();
        nvtx::mark!("oldest");
        std::thread::sleep(Duration::from_millis(50));
        marks(600_000);
        let least = opened.elapsed() - Duration::from_millis(1);
        drop((scope, range, handed_over));
        let report = recording.finish().unwrap();
        drop(wake);
        quiet.join().unwrap();
        assert!(
            (RING / 16..RING / 8).contains(&count(&report, "mark"))
                && count(&report, "oldest") == 0,
            "{report}"
        );
        assert!(
            ["scope", "range", "handed over"]
                .iter()
                .all(|name| longest(&report, name) >= least),
            "{report}"
        );
        assert_eq!(
            report
                .open
                .iter()
                .map(|open| [&open.thread_name, &open.name])
                .collect::<Vec<_>>(),
            [["quiet", "asleep"]]
        );
        assert_eq!(report.dropped, 0);
    })
    .run();
}

#[test]
fn after_a_crash_it_is_the_trace_and_has_its_fixed_size() {
    let program = program(|| {
        nvtx::scope!("outer");
        marks(600_000);
        nvtx::mark!("last words");
        std::process::abort();
    });
    by_hand(&program)
        .env("NVTX_RECORD_SETTINGS", format!("ring={RING}"))
        .try_run();
    let report = convert(&program).unwrap();
    assert_eq!(
        (count(&report, "last words"), &*report.open[0].name),
        (1, "outer")
    );
    assert_eq!(log_file(&program).metadata().unwrap().len(), RING);
}

#[test]
fn a_panic_hook_takes_a_snapshot_and_the_recording_goes_on() {
    program(|| {
        let recording = Options::new().ring(RING).start("trace").unwrap();
        let (snapshots, (sender, reports)) = (recording.snapshots(), channel());
        std::panic::set_hook(Box::new(move |_| {
            sender.send(snapshots.snapshot("panic")).unwrap()
        }));
        let _ = std::panic::catch_unwind(|| nvtx::plain::scope("failing", || panic!()));
        drop(std::panic::take_hook());
        assert_eq!(reports.recv().unwrap().unwrap().open[0].name, "failing");
        let snapshots = recording.snapshots();
        assert_eq!(count(&recording.finish().unwrap(), "failing"), 1);
        assert!(
            has_text("panic", "failing") && snapshots.snapshot("too late").is_err(),
            "the panic left no snapshot, or a later one was taken"
        );
    })
    .run();
}
