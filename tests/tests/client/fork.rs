//! A forked child never hangs, and does not use its parent's handles.

use nvtx_tests::{in_fork, library, program};
use std::time::Duration;

static DOMAIN: nvtx::Domain = nvtx::Domain::new("d");

fn sites() {
    nvtx::scope!("plain");
    nvtx::mark!(domain: DOMAIN, "keyed");
}

/// Forks while another thread is held up inside its first calls.
fn fork_beside_a_busy_thread(child: impl FnOnce()) {
    let logged = || std::fs::metadata("calls").unwrap().len();
    let (before, busy) = (logged(), std::thread::spawn(sites));
    while logged() == before {
        std::thread::yield_now();
    }
    std::thread::sleep(Duration::from_millis(30));
    in_fork(child);
    busy.join().unwrap();
}

#[test]
fn a_child_registers_again_and_closes_what_it_inherited() {
    let outcome = program(|| {
        sites();
        let mut open = Some((nvtx::plain::push("open"), nvtx::plain::range("open")));
        in_fork(|| {
            sites();
            sites();
            open.take();
        });
        sites();
    })
    .raw_tool("")
    .run();
    assert_eq!(
        [
            "DomainCreateA",
            "DomainRegisterStringA",
            "DomainMarkEx",
            "RangeEnd"
        ]
        .map(|call| outcome.count(call)),
        [2, 4, 4, 2]
    );
}

#[test]
fn a_child_forked_during_initialisation_runs_on_without_the_tool() {
    let outcome = program(|| {
        fork_beside_a_busy_thread(|| {
            sites();
            assert_eq!(nvtx::status().tool, nvtx::ToolStatus::Interrupted);
        });
    })
    .raw_tool("slow")
    .run();
    assert_eq!(
        (outcome.count("init version"), outcome.count("DomainMarkEx")),
        (1, 1)
    );
}

#[test]
fn a_child_forked_during_a_registration_makes_its_own() {
    let program = program(|| {
        assert!(nvtx::is_attached(), "{}", nvtx::status());
        fork_beside_a_busy_thread(sites);
    });
    for slow in ["slow=DomainCreateA", "slow=DomainRegisterStringA"] {
        let outcome = program.raw_tool(slow).run();
        assert_eq!(
            [
                r##"RangePushEx(#"plain")"##,
                r##"DomainMarkEx(#"d", #"keyed")"##
            ]
            .map(|call| outcome.count(call)),
            [2, 2]
        );
    }
}

#[test]
fn children_forked_amid_constant_registration_are_each_recorded() {
    let program = program(|| {
        sites();
        std::thread::spawn(|| {
            for number in 0..30_000 {
                let name = format!("parent {}", number % 5000);
                nvtx::plain::mark(
                    nvtx::Event::new(nvtx::RegisteredString::named(&name))
                        .domain(nvtx::Domain::named(&name[..8])),
                );
            }
        });
        nvtx::scope!("around");
        for _ in 0..20 {
            in_fork(|| nvtx::mark!(domain: nvtx::Domain::named("new"), "child"));
        }
    });
    program
        .tool(library("nvtx_record_inject"))
        .env("NVTX_RECORD_LOG", "log")
        .run();
    let report =
        nvtx_record::convert(program.path("log"), program.path("trace"), |_, _| ()).unwrap();
    let count = |name: &str| {
        report
            .rows
            .iter()
            .find(|row| row.name == name)
            .unwrap()
            .count
    };
    assert_eq!(
        (count("child"), count("around"), &*report.notes),
        (20, 1, &[][..])
    );
}
