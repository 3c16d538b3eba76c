//! Several runs at once, several ranks and several hosts.

use crate::*;
use nvtx_tests::program;
use serde_json::json;
use std::process::Stdio;
use std::time::Duration;

/// Rank 2 is the straggler.
fn step() {
    let rank = ["RANK", "PMI_RANK"]
        .into_iter()
        .find_map(|name| std::env::var(name).ok())
        .unwrap_or_default();
    nvtx::scope!("step");
    nvtx::mark!("made by {rank}");
    std::thread::sleep(Duration::from_millis(if rank == "2" { 500 } else { 20 }));
}

/// The names of the marks in each summary, sorted.
fn marks_in_summaries(program: &Program) -> Vec<String> {
    let marks = |name: String| {
        let summary = json_in(program, &name);
        let rows = summary["rows"]
            .as_array()
            .unwrap()
            .iter()
            .filter(|row| row["kind"] == "mark");
        rows.map(|row| row["name"].as_str().unwrap().to_owned())
            .collect::<Vec<_>>()
    };
    let mut all: Vec<_> = files(program, ".json")
        .into_iter()
        .flat_map(marks)
        .collect();
    all.sort();
    all
}

fn processes(program: &Program, key: &str) -> Value {
    summary(program)["processes"]
        .as_array()
        .unwrap()
        .iter()
        .map(|process| process[key].clone())
        .collect()
}

#[test]
fn runs_at_the_same_time_keep_each_trace_and_summary() {
    let program = program(|| {
        nvtx::mark!("made by {}", std::env::var("RUN").unwrap());
        std::io::read_to_string(std::io::stdin()).unwrap();
    });
    std::fs::write(program.path("nvtx.pftrace"), "from yesterday").unwrap();
    let start = |run: u32| {
        let mut command = recorded(&program, &[])
            .env("RUN", run.to_string())
            .command();
        command
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap()
    };
    let mut runs: Vec<_> = (0..4).map(start).collect();
    while files(&program, ".nvtxlog").len() < 4 {
        std::thread::sleep(Duration::from_millis(5));
    }
    for run in &mut runs {
        drop(run.stdin.take());
    }
    for (number, run) in runs.into_iter().enumerate() {
        let said = String::from_utf8(run.wait_with_output().unwrap().stderr).unwrap();
        let trace = said
            .split("nvtx-record: wrote ")
            .nth(1)
            .and_then(|rest| rest.split(';').next())
            .expect(&said);
        let trace =
            String::from_utf8_lossy(&std::fs::read(program.path(trace)).unwrap()).into_owned();
        assert!(trace.contains(&format!("made by {number}")), "{said}");
    }
    assert_eq!(
        marks_in_summaries(&program),
        ["made by 0", "made by 1", "made by 2", "made by 3"]
    );
    assert_eq!(
        (files(&program, ".pftrace").len(), files(&program, ".lock")),
        (4, vec![])
    );
}

#[test]
fn names_take_the_programs_id_the_host_and_a_variable() {
    let program = program(|| nvtx::mark!("mark"));
    recorded(&program, &["-o", "%h-%q{JOB}-100%-%p.pftrace"])
        .env("JOB", "../a")
        .run();
    let process = &summary(&program)["processes"][0];
    let expected = format!(
        "{}-.._a-100%-{}.pftrace",
        process["host"].as_str().unwrap(),
        process["process"]
    );
    assert_eq!(files(&program, ".pftrace"), [expected]);
    let refused = recorded(&program, &["-o", "%q{NO_SUCH}"]).try_run();
    assert!(
        refused.status.code() == Some(125) && refused.stderr.contains("NO_SUCH, which is not set"),
        "{}",
        refused.stderr
    );
}

#[test]
#[cfg_attr(slowed, ignore = "an emulator is the program's file")]
fn each_launchers_variable_gives_the_rank() {
    let program = program(|| nvtx::mark!("mark"));
    for variable in ["OMPI_COMM_WORLD_RANK", "PMI_RANK", "SLURM_PROCID", "RANK"] {
        recorded(&program, &["--arguments"])
            .env(variable, "3")
            .run();
        let process = &summary(&program)["processes"][0];
        let name = format!("rank 3 ({}) command-", process["host"].as_str().unwrap());
        assert!(
            process["rank"] == 3 && process["name"].as_str().unwrap().starts_with(&name),
            "{process}"
        );
        assert!(
            process["command"]
                .as_array()
                .unwrap()
                .contains(&json!("--exact")),
            "{process}"
        );
        assert!(cfg!(windows) || process["parent"].is_u64(), "{process}");
    }
    assert_eq!(files(&program, ".pftrace"), ["nvtx.pftrace"]);
}

#[test]
fn the_slowest_rank_is_named_and_rows_can_be_split() {
    let program = program(|| step());
    for rank in ["10", "2", "0"] {
        recorded(&program, &["--keep-log"]).env("RANK", rank).run();
    }
    let logs = files(&program, ".nvtxlog");
    let report = |options: &[&str]| {
        command(&program, &["report", "--json", "summary.json"])
            .args(&logs)
            .args(options)
            .run()
            .stdout
    };
    // A log that is named twice counts once.
    let table = report(&[&logs[0]]);
    assert!(
        table.contains("slowest of 3 ranks: rank 2 (") && !table.contains("wall time"),
        "{table}"
    );
    let step = row(&program, "step");
    assert_eq!(
        [
            &step["count"],
            &step["ranks"]["slowest_rank"],
            &step["slowest"][0]["rank"]
        ],
        [3, 2, 2],
        "{step}"
    );
    assert_eq!(step["ranks"]["median_total_ns"], step["p50_ns"], "{step}");
    assert_eq!(processes(&program, "rank"), json!([0, 2, 10]));
    for (by, has_thread) in [("process", false), ("thread", true)] {
        let table = report(&["--by", by]);
        assert_eq!(table.matches("step in rank ").count(), 3, "{table}");
        let step = row(&program, "step");
        assert_eq!(
            (&step["count"], &step["rank"], step["thread"].is_u64()),
            (&json!(1), &json!(2), has_thread),
            "{step}"
        );
    }
}

#[test]
#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
#[ignore = "needs mpirun"]
fn under_mpirun_each_rank_keeps_its_trace_however_late_it_starts() {
    let program = program(|| step());
    let mpirun = [
        "mpirun",
        "-n",
        "4",
        "sh",
        "-c",
        r#"[ $PMI_RANK = 3 ] && sleep 1; "$@""#,
        "sh",
    ];
    recorded(&program, &[]).under(mpirun).run();
    assert_eq!(
        files(&program, ".pftrace"),
        [
            "nvtx-rank1.pftrace",
            "nvtx-rank2.pftrace",
            "nvtx-rank3.pftrace",
            "nvtx.pftrace"
        ]
    );
    assert_eq!(
        marks_in_summaries(&program),
        ["made by 0", "made by 1", "made by 2", "made by 3"]
    );
}

#[test]
#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
#[ignore = "needs mpirun and Perfetto's trace processor"]
fn around_mpirun_the_ranks_stand_in_order_with_their_workers() {
    let program = program(|| {
        step();
        nvtx_tests::in_fork(|| nvtx::mark!("work"));
    });
    recorded(&program.under(["mpirun", "-n", "3"]), &[]).run();
    let names = processes(&program, "name");
    let first = names[0].as_str().unwrap();
    let name = |place: usize| {
        first.replace("rank 0", &format!("rank {}", place / 2)) + ["", " worker"][place % 2]
    };
    assert_eq!(names, (0..6).map(name).collect::<Value>());
    let sql = "SELECT name, (SELECT group_concat(string_value) FROM args
        WHERE arg_set_id = process.arg_set_id) GLOB 'rank ?,host *,parent [1-9]*'
        FROM process WHERE pid > 0 ORDER BY upid";
    let expected = |place: usize| json!([name(place), 1]);
    assert_eq!(
        other_tools::query(&program, sql),
        (0..6).map(expected).collect::<Value>()
    );
    assert_eq!(row(&program, "step")["ranks"]["slowest_rank"], 2);
}

#[test]
#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
#[ignore = "needs root, unshare and Perfetto's trace processor"]
fn hosts_of_a_privileged_process_meet_by_wall_time_with_their_ids_apart() {
    let program = program(|| {
        let wall = std::time::SystemTime::UNIX_EPOCH
            .elapsed()
            .unwrap()
            .as_nanos() as i64;
        nvtx::mark!(payload: wall, "now");
    });
    for (rank, ahead) in [("0", "90000"), ("1", "5"), ("2", "4000")] {
        let host = [
            "unshare",
            "-u",
            "-p",
            "-T",
            "-f",
            "--monotonic",
            ahead,
            "sh",
            "-c",
            r#"hostname node$RANK; exec "$@""#,
            "sh",
        ];
        recorded(
            &program,
            &["--no-sampling", "--keep-log", "-o", "%h.pftrace"],
        )
        .under(host)
        .env("RANK", rank)
        .run();
    }
    let table = command(&program, &["report", "--json", "summary.json"])
        .args(files(&program, ".nvtxlog"))
        .run()
        .stdout;
    assert!(
        table.contains("agree only as well as those clocks do"),
        "{table}"
    );
    let ids = processes(&program, "process");
    assert!(ids[0] == ids[1] && ids[1] == ids[2], "{ids}");
    let sql =
        "SELECT substr(p.name, 1, 14), (s.ts - extract_arg(s.arg_set_id, 'debug.payload')) / 1000
        FROM slice s JOIN thread_track t ON t.id = s.track_id JOIN thread USING (utid)
        JOIN process p USING (upid) ORDER BY s.ts";
    let marks = other_tools::query(&program, sql);
    for rank in 0..3 {
        // The mark follows the reading by as long as it takes to load the recorder.
        let error = marks[rank][1].as_i64().unwrap() - marks[0][1].as_i64().unwrap();
        assert!(
            marks[rank][0] == format!("rank {rank} (node{rank})") && error.abs() < 200_000,
            "{marks}"
        );
    }
}

#[test]
fn ranks_that_run_one_after_another_keep_their_traces_whatever_launched_them() {
    let program = program(|| nvtx::mark!("mark"));
    for rank in ["0", "1", "2", "0", "1", "2"] {
        let run = recorded(&program, &[]).env("SLURM_PROCID", rank);
        run.env("SLURM_STEP_NUM_TASKS", "3").run();
    }
    assert_eq!(
        files(&program, ".pftrace"),
        ["nvtx-rank1.pftrace", "nvtx-rank2.pftrace", "nvtx.pftrace"]
    );
}

#[test]
#[cfg(target_os = "linux")]
fn a_job_that_is_run_again_replaces_its_own_outputs() {
    let program = program(|| {
        nvtx::mark!(
            "{} {}",
            std::env::var("JOB").unwrap(),
            std::env::var("RANK").unwrap()
        )
    });
    let launch =
        r#"for rank in 0 1; do TORCHELASTIC_RUN_ID=1 WORLD_SIZE=2 RANK=$rank "$@"; done; :"#;
    for job in ["first", "second"] {
        // A launcher's start is known only to a fiftieth of a second.
        std::thread::sleep(Duration::from_millis(50));
        recorded(&program, &[])
            .under(["sh", "-c", launch, "sh"])
            .env("JOB", job)
            .run();
    }
    assert_eq!(marks_in_summaries(&program), ["second 0", "second 1"]);
}

#[test]
fn a_rank_that_hangs_in_a_range_is_named_beside_the_slowest() {
    let program = program(|| {
        nvtx::range_push!("step");
        if std::env::var("RANK").unwrap() != "2" {
            nvtx::range_pop!();
        }
    });
    for rank in ["0", "1", "2"] {
        recorded(&program, &["--keep-log"]).env("RANK", rank).run();
    }
    let table = command(&program, &["report"])
        .args(files(&program, ".nvtxlog"))
        .run()
        .stdout;
    assert!(table.contains("; still open in rank 2\n"), "{table}");
}

/// Four ranks meet at a barrier after each step. `LATE` names one that works longer.
#[cfg(target_os = "linux")]
fn meet_at_barriers() {
    use std::time::SystemTime;
    let now = || SystemTime::UNIX_EPOCH.elapsed().unwrap();
    let first_meeting = now() + Duration::from_millis(500);
    std::thread::scope(|scope| {
        for rank in 0..4 {
            let rank_body = move || {
                let rank = rank.to_string();
                unsafe { std::env::set_var("LOCAL_RANK", &rank) };
                let is_late = std::env::var("LATE").is_ok_and(|late| late == rank);
                std::thread::sleep(first_meeting.saturating_sub(now()));
                for step in 1..=6 {
                    nvtx::scope!("step");
                    std::thread::sleep(Duration::from_millis(if is_late { 270 } else { 10 }));
                    nvtx::scope!("meet");
                    std::thread::sleep(
                        (first_meeting + step * Duration::from_millis(300)).saturating_sub(now()),
                    );
                }
            };
            scope.spawn(move || nvtx_tests::in_fork(rank_body));
        }
    });
}

#[test]
#[cfg(target_os = "linux")]
#[cfg_attr(slowed, ignore = "an emulator forks too slowly for the ranks to meet")]
fn the_straggler_is_the_rank_that_waits_least_whatever_an_outer_launcher_says() {
    let program = program(|| meet_at_barriers());
    for outer in ["RANK", "SLURM_PROCID"] {
        let table = recorded(&program, &[])
            .env(outer, "5")
            .env("LATE", "2")
            .run()
            .stderr;
        let [meet, step] = ["meet", "step"].map(|name| row(&program, name)["ranks"].clone());
        assert_eq!(
            [
                &meet["slowest_rank"],
                &meet["evidence"],
                &step["slowest_rank"]
            ],
            [&json!(2), &json!("waits_least"), &json!(2)],
            "{table}"
        );
    }
    let table = recorded(&program, &[]).run().stderr;
    assert!(
        row(&program, "meet")["ranks"]["count"] == 4 && !table.contains("slowest of"),
        "{table}"
    );
}
