//! Events with times of their own.

use nvtx::Event;
use nvtx::deferred::{self, Batch, Track};
use nvtx_tests::program;
use nvtx_tool::capture;
use std::time::{Duration, Instant};

const MS: Duration = Duration::from_millis(1);

#[test]
fn times_tracks_and_attributes_arrive_singly_and_in_batches() {
    static DISK: Track = Track::new("disk/0 [a\\b]");
    let (before, start, after) = (nvtx_tool::now(), Instant::now(), nvtx_tool::now());
    let seen = capture(|| {
        deferred::range("single", start, start + 5 * MS);
        DISK.range(
            Event::new("backwards").color(9).category(2).payload(1.5),
            start,
            start - MS,
        );
        let mut batch = DISK.batch();
        batch.range(
            format_args!("computed {}", after - after),
            start - 2 * MS,
            start,
        );
        batch.mark("moment", start + MS);
    });
    assert!(seen.faults.is_empty(), "{seen:?}");
    let zero = seen.one("single").start;
    assert!(
        (before - 20_000..after + 20_000).contains(&zero),
        "{zero} is outside {before}..{after}"
    );
    let micros = |time: u64| (time as i64 - zero as i64) as f64 / 1e3;
    let times: Vec<_> = seen
        .records
        .iter()
        .map(|record| {
            (
                micros(record.start).round(),
                record.end.map(|end| micros(end).round()),
                record.track,
            )
        })
        .collect();
    let disk = Some("disk/0 [a\\b]");
    assert_eq!(
        times,
        [
            (0.0, Some(5000.0), None),
            (0.0, Some(0.0), disk),
            (-2000.0, Some(0.0), disk),
            (1000.0, None, disk)
        ]
    );
    let backwards = seen.one("backwards");
    assert_eq!(
        (
            backwards.color,
            backwards.category.unwrap().id,
            backwards.field("nvtx.payload")
        ),
        (Some(0xFF00_0009), 2, Some(&1.5.into()))
    );
}

#[test]
fn a_batch_is_one_call_and_falls_back_to_what_the_tool_has() {
    let program = program(|| {
        let (mut batch, start) = (Batch::new(), Instant::now());
        for index in 0..3 {
            batch.range(format_args!("r{index}"), start, start + MS);
        }
        batch.submit();
    });
    assert_eq!(
        program
            .raw_tool("")
            .run()
            .count("EventBatchSubmit(0x0, 120 bytes)"),
        1
    );
    assert_eq!(
        program
            .raw_tool("without=EventBatchSubmit")
            .run()
            .count("EventSubmit(0x0, 40 bytes, 1)"),
        3
    );
    assert_eq!(
        program.raw_tool("refuse=2").run().calls()[2],
        r#"MarkEx("r2" payload=1:1000000)"#
    );
}

#[test]
fn names_and_layouts_are_bounded_and_no_event_is_lost() {
    #[derive(nvtx::Payload)]
    struct Texts(String, String);
    program(|| {
        let count = deferred::MAX_NAMES + 10;
        let texts = |index: usize| Texts("a".repeat(index % 70), "b".repeat(index / 70));
        let seen = capture(|| {
            (0..count).for_each(|index| {
                deferred::mark(
                    Event::new(format_args!("n{index}")).payload(&texts(index)),
                    Instant::now(),
                )
            })
        });
        assert_eq!(
            (
                seen.records.len(),
                seen.all("(too many names)").len(),
                deferred::unnamed_count()
            ),
            (count, 10, 10)
        );
        assert_eq!(
            seen.records[count - 1].field("0"),
            Some(&texts(count - 1).0.into())
        );
    })
    .run();
}
