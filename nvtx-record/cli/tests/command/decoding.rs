//! What other clients say through the payload and counter functions reaches the summary and the
//! trace.

use crate::*;
use nvtx::sys::*;
use nvtx_tests::program;
use nvtx_tests::raw::*;
use serde_json::json;
use std::ptr::null_mut;

const INT32: u64 = NVTX_PAYLOAD_ENTRY_TYPE_INT32;

/// A range with awkward fields whose closing renames it, and a range on a clock that cannot be
/// read.
fn awkward_ranges() {
    let titled = event_schema(0, &[message()]);
    let entries = [
        plain(c"", INT32),
        plain(c"x", INT32),
        plain(c"x", INT32),
        plain(c"op", NVTX_PAYLOAD_SCHEMA_ID_STATIC_START),
    ];
    let opening = [
        data(titled, b"first\0\0\0"),
        data(event_schema(0, &entries), &[1, 2, 3, 4]),
        data(INT32, &5),
    ];
    let closing = [
        data(titled, b"final\0\0\0"),
        data(event_schema(0, &entries[1..2]), &6),
        data(NVTX_PAYLOAD_ENTRY_TYPE_COLOR_ARGB, &0x11_2233),
    ];
    unsafe { nvtxRangePushPayload(null_mut(), opening.as_ptr(), 3) };
    std::thread::sleep(std::time::Duration::from_millis(1));
    nvtx::plain::scope("child", || ());
    unsafe { nvtxRangePopPayload(null_mut(), closing.as_ptr(), 3) };
    let time = |name, purpose| timestamp(name, purpose, NVTX_TIMESTAMP_TYPE_GPU_GLOBALTIMER);
    let entries = [
        time(c"start", NVTX_PAYLOAD_ENTRY_FLAG_RANGE_BEGIN),
        time(c"end", NVTX_PAYLOAD_ENTRY_FLAG_RANGE_END),
        message(),
    ];
    submit(
        event_schema(NVTX_PAYLOAD_SCHEMA_FLAG_RANGE_STARTEND, &entries),
        &[10, 20, word("untimed")],
    );
}

#[test]
fn every_value_is_kept_and_what_is_not_decoded_is_no_misuse() {
    let program = program(|| awkward_ranges());
    recorded(&program, &[]).run();
    assert_eq!(
        (rows(&program), &row(&program, "untimed")["kind"]),
        (
            ["1 child@", "1 final@", "1 untimed@"]
                .map(String::from)
                .into(),
            &json!("mark")
        )
    );
    let fields = json!({
        "payload": 1,
        "x": 2,
        "x (2)": 3,
        "nvtx.unreadable": "op",
        "payload (2)": 5,
        "x (3)": 6,
    });
    assert_eq!(row(&program, "final")["slowest"][0]["fields"], fields);
    let notes = summary(&program)["notes"].to_string();
    assert!(
        notes.contains("not registered (1 times)")
            && notes.contains("GPU_GLOBALTIMER")
            && !notes.contains("misused"),
        "{notes}"
    );
}

#[test]
fn a_half_with_no_time_gives_no_other_range_a_wrong_length() {
    let program = program(|| submit_untimed_halves(unsafe { nvtxTimestampGet() }));
    recorded(&program, &[]).run();
    assert_eq!(row(&program, "outer")["total_ns"], 100);
    for name in ["no push", "no pop"] {
        assert_eq!(row(&program, name)["kind"], "mark", "{name}");
    }
    assert_eq!(summary(&program)["open"], json!([]));
}

#[test]
fn the_halves_of_deferred_ranges_become_whole_ones() {
    let program = program(|| submit_halves(unsafe { nvtxTimestampGet() }));
    recorded(&program, &[]).run();
    for (name, length) in JOINED_HALVES {
        assert_eq!(row(&program, name)["total_ns"], length, "{name}");
    }
    assert_eq!(
        (rows(&program).len(), &summary(&program)["notes"]),
        (JOINED_HALVES.len(), &json!([]))
    );
}

#[test]
#[ignore = "needs Perfetto's trace processor"]
#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
fn perfetto_shows_each_value_the_last_name_and_a_track_for_each_counter() {
    let program = program(|| unsafe {
        awkward_ranges();
        for (gpu, degrees) in [(c"GPU0", 40), (c"GPU1", 80)] {
            nvtxCounterSampleInt64(
                null_mut(),
                counter(c"heat", INT32, scope(gpu, 0), std::ptr::null()),
                degrees,
            );
        }
        let entries = [
            Entry {
                semantics: measured_in(c"W", 1000, 0),
                ..plain(c"power", INT32)
            },
            plain(c"fans", INT32),
        ];
        let group = counter(
            c"board",
            event_schema(NVTX_PAYLOAD_SCHEMA_FLAG_COUNTER_GROUP, &entries),
            0,
            std::ptr::null(),
        );
        nvtxCounterSample(null_mut(), group, [350_000, 2].as_ptr().cast(), 8);
        nvtxCounterSampleNoValue(null_mut(), group, NVTX_COUNTER_SAMPLE_ZERO);
    });
    recorded(&program, &["--no-sampling"]).run();
    let values = "SELECT name, depth, (SELECT group_concat(display_value, ' ') FROM
        (SELECT display_value FROM args WHERE arg_set_id = slice.arg_set_id
        AND key LIKE 'debug.%' ORDER BY 1)) FROM slice ORDER BY ts";
    assert_eq!(
        other_tools::query(&program, values),
        json!([
            ["final", 0, "#112233 1 2 3 5 6 op"],
            ["child", 1, null],
            ["untimed", 0, "10 20"]
        ])
    );
    let tracks = "SELECT name, coalesce(unit, ''), group_concat(value) FROM counter
        JOIN counter_track t ON t.id = track_id GROUP BY t.id ORDER BY 1";
    let expected = json!([
        ["board: fans", "", "2.0,0.0"],
        ["board: power", "W", "350.0,0.0"],
        ["heat (GPU0)", "", "40.0"],
        ["heat (GPU1)", "", "80.0"]
    ]);
    assert_eq!(other_tools::query(&program, tracks), expected);
}

#[test]
#[ignore = "needs NCCL, Nsight Systems and the C fixtures"]
#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
fn nccl_gives_us_each_field_that_it_gives_nsight() {
    let client = Program::new(nvtx_tests::c_fixture("nccl"))
        .args([nvtx_tests::outside_tool("NCCL_LIBRARY")]);
    recorded(&client, &[]).run();
    let (summary, mut ours) = (summary(&client), Vec::new());
    for row in summary["rows"].as_array().unwrap() {
        for instance in row["slowest"].as_array().unwrap() {
            let mut fields = instance["fields"].as_object().unwrap().clone();
            // Nsight leaves out in silence the entry whose type NCCL has not registered.
            fields.retain(|name, value| {
                (&**name, value.as_str()) != ("nvtx.unreadable", Some("Reduction operation"))
            });
            ours.push((
                instance["start_ns"].as_u64(),
                json!([row["name"], row["domain"], fields]),
            ));
        }
    }
    ours.sort_by_key(|&(start, _)| start);
    let events = nvtx_tests::nsight::profile(&client, &[]).events;
    let theirs: Vec<_> = events
        .iter()
        .map(|event| json!([event.name, event.domain, event.fields]))
        .collect();
    assert_eq!(
        ours.into_iter().map(|(_, event)| event).collect::<Vec<_>>(),
        theirs
    );
    assert_eq!(
        (theirs.len(), &events[0].fields["Message size [bytes]"]),
        (12, &json!(4000))
    );
    assert!(
        !summary["notes"].to_string().contains("misused"),
        "{summary}"
    );
}
