//! Recordings that begin late, and follow one another.

use crate::*;
use nvtx::FutureExt;
use nvtx_tests::poll_once;
use tracing_subscriber::prelude::*;

#[test]
#[cfg_attr(slowed, ignore = "an emulator idles long enough to miss stored spans")]
fn each_recording_has_its_own_events_and_in_between_the_program_is_idle() {
    program(|| {
        tracing_subscriber::registry()
            .with(nvtx_tracing::layer())
            .init();
        let work = |count| {
            for _ in 0..count {
                tracing::info_span!("span").in_scope(|| nvtx::mark!("mark"));
            }
            !tracing::info_span!("probe").is_disabled()
        };
        for round in 1..4 {
            assert!(!work(10) && !nvtx::is_attached(), "{}", nvtx::status());
            let recording = nvtx_record::start("trace").unwrap();
            assert!(
                matches!(nvtx_record::start("second"), Err(Error::Unavailable(_))),
                "a second recording was not refused as unavailable"
            );
            assert!(work(round), "round {round} found no tool");
            let report = recording.finish().unwrap();
            let scopes = report
                .rows
                .iter()
                .find(|row| row.kind == Kind::Scope)
                .unwrap();
            assert_eq!(
                (scopes.count, count(&report, "mark"), report.notes),
                (round, round, vec![])
            );
        }
    })
    .run();
}

#[test]
fn ranges_that_outlive_a_recording_close_nothing_in_the_next() {
    program(|| {
        let first = nvtx_record::start("trace").unwrap();
        let (old_range, old_scope) = (nvtx::range!("old"), nvtx::plain::push("old"));
        nvtx::range_push!("old");
        assert_eq!(first.finish().unwrap().open.len(), 3);
        let second = nvtx_record::start("trace").unwrap();
        let new_range = nvtx::range!("new");
        nvtx::range_pop!();
        drop((old_scope, old_range));
        let report = second.finish().unwrap();
        drop(new_range);
        assert_eq!((report.rows, report.notes), (vec![], vec![]));
        assert_eq!(
            report
                .open
                .iter()
                .map(|open| &*open.name)
                .collect::<Vec<_>>(),
            ["new"]
        );
    })
    .run();
}

#[nvtx::annotate("annotated")]
async fn annotated() {
    std::future::pending().await
}

#[test]
fn a_late_recording_sees_older_futures_and_names() {
    program(|| {
        nvtx::name_thread!("named early");
        nvtx::Domain::global().name_category(3, "early category");
        let waiting = std::future::pending::<()>;
        let mut futures: [std::pin::Pin<Box<dyn Future<Output = ()>>>; 3] = [
            Box::pin(annotated()),
            Box::pin(waiting().nvtx_polls("polls")),
            Box::pin(waiting().nvtx_range("whole")),
        ];
        let mut poll_all = || {
            futures
                .iter_mut()
                .for_each(|future| _ = poll_once(std::pin::Pin::new(future)))
        };
        poll_all();
        for _ in 0..2 {
            let recording = nvtx_record::start("trace").unwrap();
            poll_all();
            nvtx::mark!(category: 3, "mark");
            let report = recording.finish().unwrap();
            assert_eq!(
                [count(&report, "annotated"), count(&report, "polls")],
                [1, 1]
            );
            assert_eq!(
                (&*report.open[0].name, &*report.open[0].thread_name),
                ("whole", "named early")
            );
            assert!(
                has_text("trace", "early category"),
                "the trace lacks the early category"
            );
        }
    })
    .run();
}

#[test]
fn options_choose_domains() {
    program(|| {
        let options = nvtx_record::Options::new;
        for (options, expected) in [
            (options().domain("io").domain("default"), ["", "io"]),
            (options().exclude_domain("default"), ["io", "net"]),
        ] {
            let recording = options.start("trace").unwrap();
            for domain in [
                nvtx::Domain::global(),
                nvtx::Domain::named("io"),
                nvtx::Domain::named("net"),
            ] {
                nvtx::scope!(domain: domain, "scope");
                let _range = nvtx::range!(domain: domain, "range");
            }
            let report = recording.finish().unwrap();
            let mut domains: Vec<_> = report.rows.iter().map(|row| &*row.domain).collect();
            domains.sort_unstable();
            assert_eq!(domains, expected.map(|domain| [domain; 2]).concat());
            assert!(
                report.notes.is_empty() && report.open.is_empty(),
                "{report}"
            );
        }
    })
    .run();
}

#[test]
#[cfg(target_os = "linux")]
fn a_thousand_recordings_leave_memory_flat() {
    program(|| {
        let record = |_| {
            let recording = nvtx_record::start("trace").unwrap();
            std::thread::spawn(|| marks(3)).join().unwrap();
            nvtx::scope!("scope");
            assert_eq!(count(&recording.finish().unwrap(), "mark"), 3);
        };
        let held = || {
            let mappings = std::fs::read_to_string("/proc/self/maps")
                .unwrap()
                .lines()
                .count();
            (
                nvtx_tests::peak_memory(),
                mappings,
                std::fs::read_dir("/proc/self/fd").unwrap().count(),
            )
        };
        (0..50).for_each(record);
        let before = held();
        (0..1000).for_each(record);
        let after = held();
        assert!(
            after.0 < before.0 + 1024 && after.1 < before.1 + 8 && after.2 == before.2,
            "{before:?} {after:?}"
        );
    })
    .run();
}
