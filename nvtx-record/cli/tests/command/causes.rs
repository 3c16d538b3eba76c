//! Why a range was slow: its split, its stacks and its cause.

use crate::harmless::filter;
use crate::running::{Running, repeat, tick};
use crate::*;
use nvtx_tests::program;
use proptest::prelude::*;
use std::hint::black_box;
use std::sync::Mutex;
use std::thread::{Builder, sleep};
use std::time::Duration;

/// This thread's CPU time and its waits for a CPU, by the kernel's account.
fn kernels_account() -> [u64; 2] {
    // That brings the first number up to date.
    let mut time: libc::timespec = unsafe { std::mem::zeroed() };
    unsafe { libc::clock_gettime(libc::CLOCK_THREAD_CPUTIME_ID, &raw mut time) };
    let line = std::fs::read_to_string("/proc/thread-self/schedstat").unwrap();
    let mut numbers = line.split(' ').map(|word| word.parse().unwrap());
    [numbers.next().unwrap(), numbers.next().unwrap()]
}

#[inline(never)]
fn crunch_numbers(millis: u64) {
    let until = kernels_account()[0] + millis * 1_000_000;
    while kernels_account()[0] < until {
        let mut turns = 200_000_u32;
        while black_box(turns) > 0 {
            turns -= 1;
        }
    }
}

#[inline(never)]
fn fetch_key(millis: u64) {
    sleep(Duration::from_millis(millis));
    black_box(());
}

/// Keeps this thread, and those that it starts, to one CPU, which so many of those keep busy.
fn crowd_one_cpu(threads: usize) {
    unsafe {
        let mut set: libc::cpu_set_t = std::mem::zeroed();
        libc::CPU_SET(libc::sched_getcpu() as usize, &mut set);
        libc::sched_setaffinity(0, size_of_val(&set), &raw const set);
    }
    for _ in 0..threads {
        Builder::new()
            .name("neighbour".into())
            .spawn(|| crunch_numbers(1 << 30))
            .unwrap();
    }
}

fn cause(program: &Program, kind: &str, name: &str) -> String {
    let summary = summary(program);
    let mut rows = summary["rows"].as_array().unwrap().iter();
    let row = rows
        .find(|row| row["kind"] == kind && row["name"] == name)
        .unwrap();
    row["slowest"][0]["cause"]
        .as_str()
        .unwrap_or_else(|| panic!("{row}"))
        .into()
}

#[track_caller]
fn assert_has(text: &str, parts: &[&str]) {
    assert!(
        parts.iter().all(|part| text.contains(part)),
        "{text:?} lacks some of {parts:?}"
    );
}

fn is_perf_denied(program: &Program) -> bool {
    summary(program)["findings"]
        .to_string()
        .contains("perf is denied")
}

#[test]
#[cfg_attr(slowed, ignore = "the kernel's account is of the emulator")]
fn the_split_is_the_kernels_own_and_a_shortage_of_cpus_is_named() {
    let program = program(|| {
        crowd_one_cpu(2);
        fetch_key(300);
        let before = kernels_account();
        for _ in 0..5 {
            nvtx::scope!("mixed");
            crunch_numbers(40);
            fetch_key(100);
        }
        let after = kernels_account();
        println!("truth {} {}", after[0] - before[0], after[1] - before[1]);
        fetch_key(300);
    });
    let outcome = recorded(&program, &[]).run();
    let truth: Vec<f64> = outcome
        .stdout
        .split("truth ")
        .nth(1)
        .unwrap()
        .split_whitespace()
        .map(|word| word.parse().unwrap())
        .collect();
    let mixed = row(&program, "mixed");
    let [total, running, runnable, blocked] =
        ["total_ns", "running_ns", "runnable_ns", "blocked_ns"].map(|key| millis(&mixed[key]));
    let errors = [
        running - truth[0] / 1e6,
        runnable - truth[1] / 1e6,
        running + runnable + blocked - total,
    ];
    assert!(
        errors.iter().all(|error| error.abs() < total / 10.0),
        "{mixed} against {truth:?}"
    );
    assert_has(
        &outcome.stderr,
        &["the machine was short of CPUs", "waiting for a CPU"],
    );

    // What cannot be measured is absent.
    recorded(&program, &["--no-sampling"]).run();
    let mixed = row(&program, "mixed");
    assert_eq!(
        ["running_ns", "runnable_ns", "blocked_ns"].map(|key| mixed.get(key).is_some()),
        [true, false, false]
    );
}

#[test]
#[cfg_attr(slowed, ignore = "the kernel's account is of the emulator")]
fn a_span_that_only_waits_is_told_of_a_shortage_of_cpus() {
    let program = program(|| {
        nvtx_tracing::init();
        crowd_one_cpu(4);
        fetch_key(300);
        let _queued = tracing::info_span!("queued");
        fetch_key(700);
    });
    recorded(&program, &[]).run();
    assert_has(
        &cause(&program, "span", "queued"),
        &["in queued; the machine was short of CPUs"],
    );
}

#[test]
fn ranges_too_short_to_measure_have_no_split_and_no_cause() {
    let program = program(|| {
        let start = std::time::Instant::now();
        nvtx::deferred::range("deferred", start, start + Duration::from_secs(1));
        for _ in 0..20 {
            nvtx::scope!("tiny");
        }
    });
    recorded(&program, &[]).run();
    let instances = [
        &row(&program, "deferred")["slowest"][0],
        &row(&program, "tiny")["slowest"][4],
    ]
    .map(Value::clone);
    assert!(
        instances
            .iter()
            .all(|one| one.is_object() && one.get("running_ns").or(one.get("cause")).is_none()),
        "{instances:?}"
    );
}

fn slow_request() {
    let _job = nvtx::range!("job");
    nvtx::scope!("request");
    fetch_key(100);
    nvtx::plain::scope("refresh", || fetch_key(700));
    nvtx::plain::scope("compress", || crunch_numbers(300));
}

#[test]
#[cfg_attr(slowed, ignore = "an emulator's stacks are not the program's")]
fn a_cause_follows_the_children_to_the_users_function_and_a_kept_log_says_the_same() {
    let program = program(|| slow_request());
    let table = recorded(&program, &["--keep-log", "--stacks", "stacks"])
        .run()
        .stderr;
    let said = cause(&program, "scope", "request");
    assert_has(
        &said,
        &[
            "blocked mostly in refresh, in clock_nanosleep from fetch_key",
            "running in compress",
        ],
    );
    assert!(
        is_perf_denied(&program) || said.contains("in crunch_numbers"),
        "{said}"
    );
    assert_has(&table, &[&said]);
    assert_has(
        &cause(&program, "range", "job"),
        &["in refresh", "fetch_key"],
    );
    let stacks = std::fs::read_to_string(program.path("stacks")).unwrap();
    let line = stacks
        .lines()
        .find(|line| line.starts_with("request;refresh;"))
        .unwrap();
    assert_has(
        line,
        &[
            "causes::slow_request",
            "causes::fetch_key",
            "[blocked in clock_nanosleep] ",
        ],
    );

    let log = files(&program, ".nvtxlog").remove(0);
    command(
        &program,
        &[
            "report",
            &log,
            "--json",
            "summary.json",
            "--stacks",
            "again",
        ],
    )
    .run();
    assert_eq!(
        (
            cause(&program, "scope", "request"),
            std::fs::read_to_string(program.path("again")).unwrap()
        ),
        (said, stacks)
    );

    // A damaged file of samples costs no more than those.
    let file = program.path(&log).join("samples.json");
    let whole = std::fs::read_to_string(&file).unwrap();
    let numbers: Vec<_> = whole
        .match_indices([':', '['])
        .map(|(place, _)| place + 1)
        .filter(|&place| whole.as_bytes()[place].is_ascii_digit())
        .collect();
    let changes = prop::collection::vec(
        (
            prop::sample::select(numbers),
            prop::sample::select(vec![0, 7, 1 << 31, u64::MAX]),
        ),
        0..12,
    );
    proptest!(nvtx_tests::seeded(40), |(mut changes in changes.clone())| {
        let mut text = whole.clone();
        changes.sort();
        changes.dedup_by_key(|change| change.0);
        for &(place, number) in changes.iter().rev() {
            let len = text[place..].bytes().take_while(u8::is_ascii_digit).count();
            text.replace_range(place..place + len, &number.to_string());
        }
        std::fs::write(&file, text).unwrap();
        command(&program, &["report", &log, "--json", "summary.json", "--stacks", "again"]).run();
        prop_assert_eq!(&row(&program, "request")["count"], 1);
    });
}

#[test]
#[cfg_attr(slowed, ignore = "an emulator's stacks are not the program's")]
fn with_perf_denied_blocked_stacks_remain_and_one_line_says_what_to_change() {
    let program = program(|| slow_request());
    let denying = std::thread::spawn(move || {
        let denied = libc::SECCOMP_RET_ERRNO | libc::EPERM as u32;
        filter(
            &[(libc::SYS_perf_event_open, None, denied)],
            libc::SECCOMP_RET_ALLOW,
        );
        let table = recorded(&program, &[]).run().stderr;
        (table, cause(&program, "scope", "request"))
    });
    let (table, said) = denying.join().unwrap();
    assert_eq!(table.matches("perf_event_paranoid").count(), 1, "{table}");
    assert!(
        said.contains("from fetch_key")
            && said.contains("running in compress")
            && !said.contains("crunch"),
        "{said}"
    );
}

#[test]
#[cfg_attr(slowed, ignore = "an emulator's stacks are not the program's")]
fn the_holder_of_a_lock_is_seen_though_it_has_no_annotations() {
    static TABLE: Mutex<()> = Mutex::new(());
    #[inline(never)]
    fn look_up() {
        drop(TABLE.lock());
    }
    let program = program(|| {
        let (locked, is_locked) = std::sync::mpsc::channel();
        let reload = move || {
            let _table = TABLE.lock();
            locked.send(()).unwrap();
            fetch_key(900);
        };
        Builder::new()
            .name("reloader".into())
            .spawn(reload)
            .unwrap();
        is_locked.recv().unwrap();
        nvtx::plain::scope("request", look_up);
        fetch_key(100);
    });
    recorded(&program, &[]).run();
    let parts = [
        "blocked on a lock in request, in futex from look_up",
        "while thread \"reloader\" was in clock_nanosleep from fetch_key",
    ];
    assert_has(&cause(&program, "scope", "request"), &parts);
}

#[test]
#[cfg_attr(slowed, ignore = "an emulator's stacks are not the program's")]
fn a_poll_that_blocks_an_async_worker_is_told_from_one_that_waits() {
    use tracing::{Instrument, info_span};
    let program = program(|| {
        nvtx_tracing::init();
        let request = async {
            async { fetch_key(500) }
                .instrument(info_span!("embed"))
                .await;
            tokio::time::sleep(Duration::from_millis(200))
                .instrument(info_span!("wait_batch"))
                .await;
            let span = info_span!("offloaded");
            tokio::task::spawn_blocking(move || span.in_scope(|| fetch_key(300)))
                .await
                .unwrap();
        };
        let runtime = tokio::runtime::Builder::new_multi_thread()
            .enable_time()
            .build()
            .unwrap();
        runtime
            .block_on(runtime.spawn(request.instrument(info_span!("request"))))
            .unwrap();
    });
    recorded(&program, &[]).run();
    let parts = [
        "blocked in one poll of embed, in clock_nanosleep from fetch_key",
        "which blocked an async worker",
        "ms in wait_batch",
    ];
    assert_has(&cause(&program, "span", "embed"), &parts[..2]);
    assert_has(&cause(&program, "span", "request"), &parts[2..]);
    let offloaded = cause(&program, "span", "offloaded");
    assert!(
        offloaded.contains("fetch_key") && !offloaded.contains("async worker"),
        "{offloaded}"
    );
}

#[test]
#[cfg_attr(slowed, ignore = "an emulator's stacks are not the program's")]
fn new_threads_and_children_are_seen_beside_a_neighbour_that_has_and_starts_many_threads() {
    let program = program(|| {
        for _ in 0..3 {
            fetch_key(200);
            let thread = std::thread::spawn(|| nvtx::plain::scope("thread", || fetch_key(400)));
            if unsafe { libc::fork() } == 0 {
                nvtx::plain::scope("child", || fetch_key(400));
                unsafe { libc::_exit(0) };
            }
            thread.join().unwrap();
            unsafe { libc::wait(std::ptr::null_mut()) };
        }
    });
    let is_running = std::sync::RwLock::new(());
    std::thread::scope(|scope| {
        let _running = is_running.write();
        for _ in 0..5000 {
            let small = Builder::new().stack_size(64 << 10);
            let wait = || drop(is_running.read());
            small.spawn_scoped(scope, wait).unwrap();
        }
        scope.spawn(|| {
            while is_running.try_read().is_err() {
                let threads = [(); 64].map(|()| std::thread::spawn(|| ()));
                threads.into_iter().for_each(|one| one.join().unwrap());
                fetch_key(2);
            }
        });
        recorded(&program, &[]).run();
    });
    for name in ["thread", "child"] {
        for index in 0..3 {
            let instance = &row(&program, name)["slowest"][index];
            assert_has(&instance["cause"].to_string(), &["from fetch_key"]);
        }
    }
}

#[test]
#[cfg_attr(slowed, ignore = "an emulator's stacks are not the program's")]
fn a_hang_has_its_cause_in_a_trigger_and_a_snapshot_and_shows_where_it_stands_to_attach() {
    let program = program(|| {
        repeat(|| {
            tick();
            if std::fs::exists("stall").unwrap() {
                nvtx::plain::scope("request", || fetch_key(100_000));
            }
        })
    });
    let running = Running::start(&program);
    let mut attached = running.attached(&["--trigger", "request>1s"]);
    std::fs::write(program.path("stall"), "").unwrap();
    crate::running::wait_until(|| program.path("nvtx-trigger-1.json").exists());
    let stuck = |file| json_in(&program, file)["open"][0]["cause"].to_string();
    running.command("snapshot", &[]).run();
    for file in ["nvtx-trigger-1.json", "summary.json"] {
        assert_has(
            &stuck(file),
            &["blocked in request, in clock_nanosleep from fetch_key"],
        );
    }
    attached.signal(libc::SIGTERM);
    attached.child.wait().unwrap();

    let said = running
        .command("attach", &["--timeout", "500ms"])
        .try_run()
        .stderr;
    assert_has(
        &said,
        &[
            "blocked in clock_nanosleep",
            "causes::fetch_key",
            "reached no NVTX call",
        ],
    );
}

#[test]
#[cfg_attr(slowed, ignore = "the kernel's account is of the emulator")]
fn diff_says_whether_a_change_was_in_running_or_in_waiting() {
    let program = program(|| {
        let millis: u64 = std::env::var("MILLIS").unwrap().parse().unwrap();
        for _ in 0..4 {
            nvtx::plain::scope("sleeps", || fetch_key(10 * millis));
        }
    });
    for (millis, file) in [("1", "old.json"), ("30", "new.json")] {
        recorded(&program, &[]).env("MILLIS", millis).run();
        std::fs::rename(program.path("summary.json"), program.path(file)).unwrap();
    }
    let line = |file| {
        command(&program, &["diff", "old.json", file])
            .run()
            .stdout
            .lines()
            .nth(1)
            .unwrap()
            .to_owned()
    };
    assert_has(&line("new.json"), &["slower", " waiting  "]);
    // The same change, as if it had been spent running.
    let mut busy = json_in(&program, "new.json");
    busy["rows"][0]["running_ns"] = busy["rows"][0]["total_ns"].clone();
    std::fs::write(program.path("busy.json"), busy.to_string()).unwrap();
    assert_has(&line("busy.json"), &["slower", " running  "]);
}

#[test]
#[ignore = "needs Perfetto's trace processor"]
fn the_trace_has_the_stacks_and_each_threads_state() {
    let program = program(|| slow_request());
    recorded(&program, &[]).run();
    let stacks = "WITH RECURSIVE up(id) AS (SELECT callsite_id FROM perf_sample UNION
            SELECT parent_id FROM stack_profile_callsite JOIN up USING (id))
        SELECT count(*) > 0 FROM up JOIN stack_profile_callsite c USING (id)
        JOIN stack_profile_frame f ON f.id = c.frame_id WHERE f.name GLOB '*causes::fetch_key'";
    let states = "SELECT max(dur) > 6e8 FROM slice WHERE name = 'blocked in clock_nanosleep'";
    let errors =
        "SELECT count(*) = 0 FROM stats WHERE severity IN ('error', 'data_loss') AND value > 0";
    for sql in [stacks, states, errors] {
        assert_eq!(
            other_tools::query(&program, sql),
            serde_json::json!([[1]]),
            "{sql}"
        );
    }
}

#[test]
#[ignore = "needs the C fixtures"]
fn a_c_programs_frames_have_files_and_inlined_functions_and_a_stripped_one_has_offsets() {
    let stacks = |fixture| {
        let program = Program::new(nvtx_tests::c_fixture(fixture));
        recorded(&program, &["--stacks", "stacks"]).run();
        (
            cause(&program, "scope", "request"),
            std::fs::read_to_string(program.path("stacks")).unwrap(),
        )
    };
    let (said, lines) = stacks("sleeper");
    assert_has(&said, &["in clock_nanosleep from nap (c/sleeper.c:7)"]);
    assert_has(
        &lines,
        &["main (c/sleeper.c:13);wait_for_key (c/sleeper.c:9);nap (c/sleeper.c:7);"],
    );
    let (said, lines) = stacks("sleeper_stripped");
    assert!(
        said.ends_with("in clock_nanosleep") && lines.contains(";sleeper_stripped+0x"),
        "{said}\n{lines}"
    );
}
