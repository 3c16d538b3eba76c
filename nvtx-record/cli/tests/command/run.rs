//! Running, crashing, failing and converting later.

use crate::*;
use nvtx_tests::program;
use std::io::Write;
use std::process::Stdio;

fn kept_log(program: &Program) -> Option<String> {
    files(program, ".nvtxlog").pop()
}

#[test]
fn input_output_and_status_pass_through_and_children_are_recorded() {
    let program = program(|| {
        nvtx::mark!("process");
        if std::env::var_os("GRANDCHILD").is_none() {
            let mut line = launcher().into_iter().chain(std::env::args_os());
            assert!(
                std::process::Command::new(line.next().unwrap())
                    .args(line)
                    .env("GRANDCHILD", "1")
                    .status()
                    .unwrap()
                    .success(),
                "the grandchild failed"
            );
            println!(
                "read {}",
                std::io::read_to_string(std::io::stdin()).unwrap()
            );
            std::process::exit(42);
        }
    });
    let mut child = recorded(&program, &["-o", "out.pftrace"])
        .command()
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    child.stdin.take().unwrap().write_all(b"input").unwrap();
    let output = child.wait_with_output().unwrap();
    assert!(
        output.stdout.ends_with(b"read input\n")
            && String::from_utf8_lossy(&output.stderr).contains("wrote out.pftrace"),
        "{output:?}"
    );
    assert_eq!(
        (output.status.code(), rows(&program), kept_log(&program)),
        (Some(42), vec!["2 process@".into()], None)
    );
}

#[test]
fn a_crash_loses_nothing_and_the_open_ranges_are_named() {
    let program = program(|| {
        let (ready, wait) = std::sync::mpsc::channel();
        std::thread::spawn(move || {
            nvtx::name_thread!("bystander");
            let _range = nvtx::range!("waiting");
            ready.send(()).unwrap();
            loop {
                std::thread::park();
            }
        });
        wait.recv().unwrap();
        nvtx::name_thread!("victim");
        nvtx::scope!("outer");
        for _ in 0..50_000 {
            nvtx::plain::scope("done", || ());
        }
        nvtx::scope!("inner");
        match &*std::env::var("CRASH").unwrap() {
            "abort" => std::process::abort(),
            #[cfg(unix)]
            "kill" => _ = unsafe { libc::raise(libc::SIGKILL) },
            _ => unsafe { std::ptr::without_provenance_mut::<u8>(8).write_volatile(1) },
        }
    });
    for crash in ["abort", "kill", "segfault"] {
        let program = program.env("CRASH", crash);
        let outcome = recorded(&program, &[]).try_run();
        assert!(
            !outcome.status.success() && outcome.status.code() == program.try_run().status.code(),
            "{}",
            outcome.status
        );
        assert_eq!(rows(&program), ["50000 done@"]);
        assert!(
            outcome.stderr.contains("\"victim\": outer > inner\n")
                && outcome.stderr.contains("\"bystander\": waiting\n"),
            "{}",
            outcome.stderr
        );
    }
}

#[test]
#[cfg(unix)]
fn a_signal_is_passed_on_and_ends_the_command_as_it_did_the_program() {
    use std::os::unix::process::ExitStatusExt;
    let program = program(|| {
        nvtx::scope!("waiting");
        unsafe {
            libc::kill(
                libc::getppid(),
                std::env::var("SIGNAL").unwrap().parse().unwrap(),
            )
        };
        std::thread::sleep(std::time::Duration::from_secs(60));
    });
    for signal in [libc::SIGTERM, libc::SIGUSR1] {
        assert_eq!(
            recorded(&program, &[])
                .env("SIGNAL", signal.to_string())
                .try_run()
                .status
                .signal(),
            Some(signal)
        );
        assert_eq!(summary(&program)["open"][0]["name"], "waiting");
    }
    recorded(&Program::host("true"), &[])
        .under(["bash", "-c", r#"trap "" CHLD; exec "$@""#, "bash"])
        .run();
}

#[test]
fn no_name_can_act_on_the_terminal() {
    const NAME: &str = "\x1b[2J\u{9b}1m\r\n\u{202e}\x7f";
    let program = program(|| {
        nvtx::plain::name_thread(NAME);
        nvtx::plain::mark(nvtx::Event::new(NAME).domain(nvtx::Domain::named(NAME)));
        std::mem::forget(nvtx::plain::range(NAME));
    });
    let text = recorded(&program, &[]).run().stderr
        + &std::fs::read_to_string(program.path("summary.json")).unwrap();
    assert!(
        text.contains(r"\u{1b}[2J") && text.chars().all(|c| c == '\n' || (' '..='~').contains(&c)),
        "{text}"
    );
    assert_eq!(summary(&program)["rows"][0]["name"], NAME);
}

#[test]
fn with_no_events_it_says_what_to_check() {
    let stderr = recorded(&program(|| nvtx::mark!("unseen")), &[])
        .env("NVTX_DISABLE", "1")
        .run()
        .stderr;
    assert!(
        stderr.starts_with("No NVTX events were recorded.") && stderr.contains("NVTX_DISABLE"),
        "{stderr}"
    );
}

#[test]
#[cfg_attr(
    slowed,
    ignore = "under QEMU a failed exec looks like a program that ran"
)]
fn a_bad_output_or_program_is_refused_before_anything_runs() {
    let program = program(|| std::fs::write("ran", "").unwrap());
    for output in ["missing/trace", ".", "summary.json"] {
        let outcome = recorded(&program, &["-o", output]).try_run();
        assert!(
            outcome.status.code() == Some(125)
                && outcome.stderr.contains("cannot")
                && !program.path("ran").exists(),
            "{}",
            outcome.stderr
        );
    }
    std::fs::write(program.path("nvtx.pftrace"), "earlier").unwrap();
    assert_eq!(
        (
            command(&program, &["run", "--", "no-such-program"])
                .try_run()
                .status
                .code(),
            kept_log(&program)
        ),
        (Some(127), None)
    );
    assert!(
        std::fs::read(program.path("nvtx.pftrace")).unwrap() == b"earlier",
        "the earlier trace was replaced"
    );
}

#[test]
fn a_failed_conversion_keeps_the_log_for_report() {
    let program = program(|| {
        for _ in 0..100_000 {
            nvtx::mark!("mark");
        }
        std::fs::create_dir("nvtx.pftrace").unwrap();
    });
    let outcome = recorded(&program, &["--max-size", "128K"]).try_run();
    assert!(
        outcome.status.code() == Some(125) && outcome.stderr.contains("nvtx-record report "),
        "{}",
        outcome.stderr
    );
    let json = command(
        &program,
        &[
            "report",
            &kept_log(&program).unwrap(),
            "-o",
            "later",
            "--json",
            "-",
        ],
    )
    .run()
    .stdout;
    let report: Value = serde_json::from_str(&json).unwrap();
    assert_eq!(
        report["rows"][0]["count"].as_u64().unwrap() + report["dropped"].as_u64().unwrap(),
        100_000
    );
}

#[test]
fn the_library_can_be_used_by_hand_from_a_private_folder() {
    let program = program(|| nvtx::mark!("by hand"));
    let library = command(&program, &["library", "private"])
        .env("USERPROFILE", program.path("."))
        .run()
        .stdout;
    program.tool(library.trim_end()).run();
    let summary = command(&program, &["report", &kept_log(&program).unwrap()])
        .run()
        .stdout;
    assert!(summary.trim_end().ends_with("by hand"), "{summary}");

    #[cfg(unix)]
    std::fs::set_permissions(
        program.path("private"),
        std::os::unix::fs::PermissionsExt::from_mode(0o775),
    )
    .unwrap();
    let refused = command(&program, &["library", "private"])
        .env("USERPROFILE", program.path("elsewhere"))
        .try_run();
    assert!(
        refused.stderr.contains("not private to you"),
        "{}",
        refused.stderr
    );
}
