//! Ours beside C on NVIDIA's headers, on every platform that we run.

use nvtx::sys::*;
use nvtx_tests::{Outcome, Program, c_fixture, library, program, wide};
use std::ptr::null_mut;

/// C offers each extension at its first use, and calls `nvtxInitialize(NULL)` itself before the
/// first.
fn assert_same(c: &Outcome, rust: &Outcome) {
    let calls: Vec<_> = c
        .calls()
        .into_iter()
        .filter(|&call| call != "Initialize(0x0)")
        .collect();
    assert_eq!((calls, &c.stderr), (rust.calls(), &rust.stderr));
    assert_eq!(
        c.log
            .iter()
            .find(|line| line.starts_with("init ") && !rust.log.contains(line)),
        None,
        "{:#?}",
        &rust.log[..4.min(rust.log.len())]
    );
}

#[test]
#[ignore = "needs the C fixtures"]
fn every_function_behaves_as_in_c_with_and_without_a_tool() {
    let rust = program(|| unsafe { nvtx_tests::every_function::call() });
    let c = Program::new(c_fixture("every_function"));
    assert_same(&c.run(), &rust.run());
    let (c, rust) = (
        c.raw_tool("addresses").run(),
        rust.raw_tool("addresses").run(),
    );
    assert_same(&c, &rust);
    assert_eq!((rust.calls().len(), c.count("init extension")), (105, 3));
}

#[test]
#[ignore = "needs the C fixtures"]
fn the_safe_api_sends_what_c_sends() {
    let rust = program(|| {
        #[derive(nvtx::Payload)]
        struct Batch {
            rows: u32,
            loss: f64,
        }
        static IO: nvtx::Domain = nvtx::Domain::new("io");
        static DECODE: nvtx::Category = nvtx::Category::new(2, "décode");
        nvtx::scope!("outer");
        let range = nvtx::range!(
            domain: IO, category: DECODE, color: nvtx::Color::TEAL, payload: -5_i64, "read"
        );
        nvtx::plain::scope(
            "inner ü",
            || nvtx::mark!(domain: IO, payload: &Batch { rows: 512, loss: 0.25 }, "batch"),
        );
        drop(range);
        unsafe {
            (
                nvtxMarkW(wide("wide 😀").as_ptr()),
                nvtxDomainDestroy(null_mut()),
            )
        };
    });
    assert_same(
        &Program::new(c_fixture("client")).raw_tool("").run(),
        &rust.raw_tool("").run(),
    );
}

#[test]
#[ignore = "needs the C fixtures"]
fn a_tool_written_in_c_gets_the_same_events_on_every_platform() {
    let outcome = program(|| {
        nvtx::name_thread!("wörker");
        nvtx::scope!("outer");
        let range = nvtx::range!(color: nvtx::Color::RED, payload: 1_u64 << 40, "range {}", 1);
        unsafe { nvtxMarkW(wide("é😀").as_ptr()) };
        drop(range);
    })
    .tool(c_fixture("tool.lib"))
    .run();
    let expected = [
        "thread wörker is the caller",
        "push outer",
        " start range 1 color ffff0000 payload 1099511627776",
        " mark U+E9 U+1F600",
        " end 123456789abcdef0",
        "pop",
    ];
    assert_eq!(outcome.stderr.lines().collect::<Vec<_>>(), expected);
}

#[test]
#[ignore = "needs the C fixtures"]
fn a_c_client_is_recorded() {
    let client = Program::new(c_fixture("client"))
        .tool(library("nvtx_record_inject"))
        .env("NVTX_RECORD_LOG", "lög folder");
    client.run();
    let report =
        nvtx_record::convert(client.path("lög folder"), client.path("trace"), |_, _| ()).unwrap();
    let mut names: Vec<_> = report
        .rows
        .iter()
        .map(|row| format!("{}@{}", row.name, row.domain))
        .collect();
    names.sort();
    assert_eq!(
        (names.join(","), report.notes.len(), report.open.len()),
        ("batch@io,inner ü@,outer@,read@io,wide 😀@".into(), 0, 0)
    );
}

#[test]
#[ignore = "needs the C fixtures"]
fn a_c_program_loads_our_library_and_initialises_it_with_null() {
    let loader = Program::new(c_fixture("loader")).args([library("nvToolsExt")]);
    assert_eq!(loader.run().stdout, "-2\n");
    assert_eq!(
        loader.raw_tool("").run().calls(),
        ["Initialize(0x0)", r#"RangePushA("loaded")"#, "RangePop()"]
    );
}

#[test]
#[cfg(target_os = "linux")]
#[ignore = "needs the C fixtures"]
fn a_tool_linked_into_the_process_is_found_by_its_weak_symbol() {
    let program = program(|| {
        assert_eq!(
            nvtx::status().tool,
            ToolStatus::Attached(ToolSource::Linked)
        );
        nvtx::scope!("linked");
    });
    let preload = if nvtx_tests::launcher().is_some() {
        ("QEMU_SET_ENV", "LD_PRELOAD=")
    } else {
        ("LD_PRELOAD", "")
    };
    assert_eq!(
        program
            .env(
                preload.0,
                format!("{}{}", preload.1, c_fixture("tool.lib").display())
            )
            .run()
            .stderr,
        "push linked\npop\n"
    );
}
