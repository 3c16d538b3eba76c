//! Parents, arrows, sources and names, in Perfetto's own tables.

use crate::other_tools::query;
use crate::*;
use nvtx_tests::{example, program};
use serde_json::json;
use std::time::Duration;
use tracing::info_span;
use tracing_subscriber::prelude::*;

const LANES: &str = "(SELECT s.*, t.name AS lane FROM slice s
    JOIN process_track t ON t.id = s.track_id WHERE t.name GLOB '* #*')";
const ARROWS: &str = "SELECT o.name, i.name, count(*) FROM flow JOIN slice o ON o.id = slice_out
    JOIN slice i ON i.id = slice_in GROUP BY 1, 2";

fn on_thread(name: &str, work: impl FnOnce() + Send) {
    std::thread::scope(|scope| {
        _ = std::thread::Builder::new()
            .name(name.into())
            .spawn_scoped(scope, work)
            .unwrap()
    });
}

#[test]
#[ignore = "needs Perfetto's trace processor"]
fn each_of_the_servers_spans_lies_under_its_own_request() {
    let server = Program::new(example("server")).args(["1"]);
    recorded(&server, &[]).run();
    let requests = summary(&server)["rows"]
        .as_array()
        .unwrap()
        .iter()
        .find(|row| row["name"] == "request" && row["kind"] == "span")
        .unwrap()["count"]
        .clone();
    let id = |slice: &str| format!("extract_arg({slice}.arg_set_id, 'debug.id')");
    let parents = format!(
        "SELECT c.name, p.name, count(*) FROM {LANES} c JOIN slice p ON p.id = c.parent_id
         WHERE c.name != 'lookup' OR {} = {} GROUP BY 1, 2",
        id("c"),
        id("p")
    );
    assert_eq!(
        query(&server, &parents),
        json!([
            ["lookup", "request", requests],
            ["wait_batch", "request", requests]
        ])
    );
    assert_eq!(
        query(&server, ARROWS),
        json!([["wait_batch", "batch", requests]])
    );
    assert_eq!(
        query(
            &server,
            &format!("SELECT count(DISTINCT lane) <= 8 FROM {LANES} WHERE name = 'request'")
        ),
        json!([[1]])
    );
    let rows = "SELECT DISTINCT t.name FROM thread_track t JOIN slice s ON s.track_id = t.id
        WHERE t.name NOT GLOB 'worker 1*' AND t.name NOT GLOB '*: state' ORDER BY 1";
    assert_eq!(
        query(&server, rows),
        json!([
            ["server: tracing"],
            ["worker 0: 1. tracing"],
            ["worker 0: 2. default"]
        ])
    );
}

fn family() {
    let root = info_span!("root", late = tracing::field::Empty);
    let (first, second) = root.in_scope(|| (info_span!("first"), info_span!("second", early = 1)));
    on_thread("helper", || {
        first.in_scope(|| info_span!("grandchild").in_scope(|| ()))
    });
    second.in_scope(|| {
        second.record("early", 2);
        info_span!("never entered", kept = true);
        std::thread::sleep(Duration::from_millis(1));
    });
    root.record("late", "value");
    // The follower is the older of these two.
    let cause = info_span!("cause");
    second.follows_from(&cause);
    drop((root, first, cause, second));
    info_span!("plain").in_scope(|| info_span!("plain child").in_scope(|| ()));
}

#[test]
#[ignore = "needs Perfetto's trace processor"]
fn a_lane_has_true_parents_all_fields_and_arrows() {
    let program = program(|| {
        match &*std::env::var("THROUGH").unwrap() {
            "layer" => tracing_subscriber::registry()
                .with(nvtx_tracing::layer())
                .init(),
            "filter" => tracing_subscriber::registry()
                .with(
                    nvtx_tracing::builder()
                        .filter(tracing::level_filters::LevelFilter::INFO)
                        .build(),
                )
                .init(),
            _ => nvtx_tracing::init(),
        }
        family();
    });
    for through in ["layer", "filter", "subscriber"] {
        recorded(&program, &[]).env("THROUGH", through).run();
        let fields = "(SELECT group_concat(substr(key, 7) || '=' || display_value) FROM args a
            WHERE a.arg_set_id = c.arg_set_id AND key GLOB 'debug.*'
            AND key NOT IN ('debug.color', 'debug.level', 'debug.target'))";
        let bars = format!(
            "SELECT c.name, p.name, lane, {fields} FROM {LANES} c
             LEFT JOIN slice p ON p.id = c.parent_id WHERE c.name NOT GLOB 'plain*'
             OR c.dur < 2e6 AND c.name = 'plain' ORDER BY c.ts"
        );
        let expected = json!([
            ["root", null, "root #01", "late=value"],
            ["first", "root", "root #01", null],
            ["second", null, "root #01, row 2", "parent=root,early=2"],
            ["grandchild", "first", "root #01", null],
            ["never entered", "second", "root #01, row 2", "kept=true"],
            ["cause", null, "cause #01", null],
        ]);
        assert_eq!(query(&program, &bars), expected, "{through}");
        assert_eq!(
            query(&program, ARROWS),
            json!([["cause", "second", 1], ["root", "first", 1]]),
            "{through}"
        );
    }
}

#[test]
#[ignore = "needs Perfetto's trace processor"]
fn arrows_join_correlated_events_the_ends_of_ranges_and_launches() {
    #[derive(nvtx::Payload)]
    struct Job {
        request: nvtx::Correlation,
        batch: nvtx::Correlation<1>,
    }
    let program = program(|| {
        let [id, none]: [nvtx::Correlation; 2] = [nvtx::Correlation(7), nvtx::Correlation(0)];
        nvtx::mark!(payload: id, "queued");
        nvtx::mark!(payload: nvtx::Correlation::<2>(7), "in another domain");
        for _ in 0..2 {
            nvtx::mark!(payload: none, "with none");
        }
        let range = nvtx::range!("handed over");
        on_thread("helper", move || {
            nvtx::scope!(payload: &Job { request: id, batch: nvtx::Correlation(7) }, "served");
            drop(range);
        });
        nvtx::mark!(payload: nvtx::Correlation::<1>(7), "batch done");
        let stream = cudarc::driver::CudaContext::new(0)
            .unwrap()
            .new_stream()
            .unwrap();
        for _ in 0..3 {
            drop(nvtx::device_range!(&stream, "kernel"));
        }
        nvtx::cuda::flush(Duration::from_secs(30)).unwrap();
    });
    recorded(&program.with_cuda_double(), &[]).run();
    let expected = json!([
        ["handed over", "end of handed over", 1],
        ["kernel", "kernel", 3],
        ["queued", "served", 1],
        ["served", "batch done", 1]
    ]);
    assert_eq!(query(&program, ARROWS), expected);
    assert_eq!(
        query(
            &program,
            "SELECT count(*) FROM flow JOIN slice o ON o.id = slice_out
             JOIN thread_track t ON t.id = o.track_id"
        ),
        json!([[6]])
    );
}

const FIRST_LINE: u32 = line!() + 2;

#[nvtx::annotate("annotated")]
fn sites(number: u32) {
    nvtx::scope!("literal");
    nvtx::scope!("literal");
    nvtx::mark!(color: nvtx::Color::TEAL, payload: number, "computed {number}");
    let _span = tracing::warn_span!(target: "a target", "span").entered();
    tracing::info!("event {number}");
    for step in 0..2 {
        nvtx::mark!("short {}", number * 2 + step);
    }
}

#[test]
#[ignore = "needs Perfetto's trace processor"]
fn every_site_shows_its_own_source() {
    let program = program(|| {
        nvtx_tracing::init();
        // Each of many chunks has to define the sites again.
        (0..3000).for_each(sites);
    });
    recorded(&program, &[]).run();
    let arg = |key: &str| format!("extract_arg(s.arg_set_id, '{key}')");
    let (file, line) = (arg("source.file_name"), arg("source.line_number"));
    let sites = format!(
        "SELECT rtrim(s.name, ' 0123456789'), {line} - {FIRST_LINE}, {}, {}, count(*)
         FROM slice s JOIN thread_track t ON t.id = s.track_id WHERE {file} = '{}'
         GROUP BY 1, 2, 3, 4 ORDER BY 2",
        arg("debug.level"),
        arg("debug.target"),
        file!()
    );
    let expected = json!([
        ["annotated", 0, null, null, 3000],
        ["literal", 2, null, null, 3000],
        ["literal", 3, null, null, 3000],
        ["computed", 4, null, null, 3000],
        ["span", 5, "WARN", "a target", 3000],
        ["event", 6, "INFO", module_path!(), 3000],
        ["short", 8, null, null, 6000],
    ]);
    assert_eq!(query(&program, &sites), expected);
    assert_eq!(
        query(
            &program,
            &format!(
                "SELECT {} FROM slice s WHERE name = 'computed 0'",
                arg("debug.color")
            )
        ),
        json!([["#008080"]])
    );
}

#[test]
#[ignore = "needs Perfetto's trace processor"]
fn ranges_deeper_than_perfetto_nests_keep_their_times() {
    fn walk(depth: u32) {
        nvtx::scope!("walk");
        let began = std::time::Instant::now();
        if depth > 0 {
            walk(depth - 1);
        }
        nvtx::deferred::range("deferred", began, std::time::Instant::now());
    }
    let program = program(|| {
        nvtx::scope!("outer");
        walk(1199);
        take("after", 70);
    });
    recorded(&program, &["--no-sampling"]).run();
    let sql = "SELECT name, count(*), max(dur), min(dur) >= 0 FROM slice GROUP BY 1";
    let expected = ["after", "deferred", "outer", "walk"].map(|name| {
        let row = row(&program, name);
        json!([name, row["count"], row["max_ns"], 1])
    });
    assert_eq!(query(&program, sql), json!(expected));
}

#[test]
#[ignore = "needs root, unshare and Perfetto's trace processor"]
fn threads_of_a_privileged_process_that_have_one_id_keep_their_names() {
    let program = program(|| {
        for name in ["first", "second"] {
            std::fs::write("/proc/sys/kernel/ns_last_pid", "499").unwrap();
            on_thread(name, || nvtx::mark!("{name}"));
            std::thread::sleep(Duration::from_millis(100));
        }
    });
    recorded(&program, &["--by", "thread"])
        .under(["unshare", "-p", "-f", "--mount-proc"])
        .run();
    assert_eq!(
        ["first", "second"].map(|name| row(&program, name)["thread"].clone()),
        [500, 500]
    );
    let sql = "SELECT s.name, t.name FROM slice s JOIN thread_track k ON k.id = s.track_id
        JOIN thread t USING (utid) WHERE ifnull(k.name, '') NOT GLOB '*: state' ORDER BY s.ts";
    assert_eq!(
        query(&program, sql),
        json!([["first", "first"], ["second", "second"]])
    );
}
