//! Other languages' clients, and our traces in Perfetto's own tools.

use crate::*;
use nvtx_tests::{c_fixture, nsight, outside_tool, program};
use serde_json::json;
use std::time::{Duration, Instant};

/// Perfetto's counters of any severity, less those that only say how long the import took and how
/// it ran.
const PROBLEMS: &str = "SELECT name FROM stats WHERE value > 0 AND name NOT GLOB '*_duration_ns'";

/// Decodes the trace with Perfetto's protos, then runs the query in its trace processor.
pub fn query(program: &Program, sql: &str) -> Value {
    let script = concat!(
        env!("CARGO_MANIFEST_DIR"),
        "/../../scripts/perfetto_query.py"
    );
    let run = |sql| {
        program
            .beside(["python3", script, "nvtx.pftrace", sql])
            .env("PYTHONPATH", outside_tool("NVTX_PYTHON"))
            .run()
            .stdout
    };
    assert_eq!(run(PROBLEMS).trim(), "[]");
    serde_json::from_str(&run(sql)).unwrap()
}

#[test]
#[ignore = "needs Perfetto's trace processor"]
fn perfetto_shows_threads_nesting_tracks_fields_and_counters() {
    #[derive(nvtx::Payload)]
    struct Batch(&'static str, [u8; 1], bool);
    let program = program(|| {
        static DEPTH: nvtx::Counter<i64> = nvtx::Counter::new("depth").unit("jobs");
        let (gpu, now) = (nvtx::deferred::Track::named("stream 7"), Instant::now());
        nvtx::scope!("outer");
        nvtx::plain::scope(
            "inner",
            || nvtx::mark!(payload: &Batch("text", [7], true), "mark"),
        );
        nvtx::mark!(domain: nvtx::Domain::named("io"), payload: 0.5, "in domain");
        let (first, second) = (nvtx::range!("first"), nvtx::range!("second"));
        std::thread::Builder::new()
            .name("closer".into())
            .spawn(|| drop((first, second)))
            .unwrap()
            .join()
            .unwrap();
        gpu.range(
            "kernel",
            now + Duration::from_secs(2),
            now + Duration::from_secs(3),
        );
        gpu.range(
            "graph",
            now + Duration::from_secs(1),
            now + Duration::from_secs(4),
        );
        DEPTH.sample(3);
        nvtx::name_thread!("named last");
    });
    recorded(&program, &["--no-sampling"]).run();
    let slices = "SELECT s.name, s.depth, replace(coalesce(t.name, th.name), ' ' ||
        coalesce(th.tid, '-') || ':', ':') FROM slice s JOIN track t ON t.id = s.track_id
        LEFT JOIN thread_track tt ON tt.id = t.id LEFT JOIN thread th USING (utid)
        WHERE s.dur >= 0 ORDER BY s.ts";
    let expected = json!([
        ["outer", 0, "named last"],
        ["inner", 1, "named last"],
        ["mark", 2, "named last"],
        ["in domain", 0, "named last: io"],
        ["first", 0, "named last: ranges #01"],
        ["second", 0, "named last: ranges #02"],
        ["end of first", 0, "closer: ranges that end here"],
        ["end of second", 0, "closer: ranges that end here"],
        ["graph", 0, "stream 7"],
        ["kernel", 1, "stream 7"]
    ]);
    assert_eq!(query(&program, slices), expected);
    let values = "SELECT display_value FROM args WHERE key LIKE 'debug.%'
        UNION SELECT name || ' ' || value || ' ' || unit FROM counter
        JOIN counter_track t ON t.id = track_id";
    assert_eq!(
        query(&program, values),
        json!([["0.5"], ["7"], ["depth 3.0 jobs"], ["text"], ["true"]])
    );
}

#[test]
#[ignore = "needs Nsight Systems, Perfetto's trace processor and the C fixtures"]
fn a_c_program_gives_us_the_events_that_it_gives_nsight() {
    let client = Program::new(c_fixture("client"));
    recorded(&client, &["--no-sampling"]).run();
    let ours = query(
        &client,
        "SELECT s.name, coalesce(s.category, ''), (SELECT count(*) FROM slice o
         WHERE o.ts < s.ts AND s.ts + s.dur < o.ts + o.dur) FROM slice s ORDER BY ts",
    );
    let events = nsight::profile(&client, &[]).events;
    let row = |event: &nsight::Event| {
        json!([
            event.name,
            event.category_name,
            events.iter().filter(|other| other.contains(event)).count() - 1
        ])
    };
    assert_eq!((ours, events.len()), (events.iter().map(row).collect(), 5));
    assert_eq!(
        query(
            &client,
            "SELECT display_value FROM args WHERE key LIKE 'debug.%' AND key != 'debug.color'
             ORDER BY key"
        ),
        json!([["0.25"], ["-5"], ["512"]])
    );
    assert_eq!(
        (&events[1].payload, Value::from(events[3].fields.clone())),
        (&json!(-5), json!({"rows": 512, "loss": 0.25}))
    );
}

#[test]
#[ignore = "needs the C fixtures and Python's nvtx package"]
fn c_plus_plus_and_python_are_recorded_under_a_shell() {
    let script = "import nvtx\nwith nvtx.annotate('with', domain='py', category='c', payload=3): \
                  nvtx.mark('märk')\nnvtx.end_range(nvtx.start_range('started'))";
    let shell = Program::host("sh")
        .args(["-c", r#""$1" && python3 -c "$0""#, script])
        .args([c_fixture("client_cpp")]);
    recorded(&shell, &[])
        .env("PYTHONPATH", outside_tool("NVTX_PYTHON"))
        .run();
    assert_eq!(
        rows(&shell),
        [
            "1 function@c++",
            "1 märk@",
            "1 scoped@",
            "1 started@",
            "1 with@py"
        ]
    );
    assert_eq!(summary(&shell)["notes"], json!([]));
}

#[test]
#[ignore = "needs Python's nvtx package"]
fn a_window_and_a_domain_apply_to_python() {
    let script = "import nvtx, os, time\nnvtx.mark('early', domain='kept')\nwhile not \
                  os.path.exists('summary.json'):\n with nvtx.annotate('step', domain='kept'), \
                  nvtx.annotate('other'): time.sleep(0.01)";
    let python = Program::host("python3")
        .args(["-c", script])
        .env("PYTHONPATH", outside_tool("NVTX_PYTHON"));
    recorded(
        &python,
        &["--delay", "2s", "--duration", "300ms", "--domain", "kept"],
    )
    .run();
    assert!(
        rows(&python).len() == 1
            && (5..31).contains(&row(&python, "step")["count"].as_u64().unwrap()),
        "{:?}",
        rows(&python)
    );
    assert_eq!(summary(&python)["notes"], json!([]));
}
