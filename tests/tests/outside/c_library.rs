//! Our `libnvToolsExt` beside NVIDIA's, and under the real Nsight Systems.

use nvtx_tests::nsight::profile;
use nvtx_tests::{Program, library, outside_tool};
use std::path::Path;

const SOURCES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/c");

/// Compiles a C file with no implementation of its own, against this library.
fn linked(source: &str, library: &Path, name: &str) -> Program {
    let program = Program::host("./program").with_library(library, name);
    let flags = [
        "cc",
        "-DNVTX_NO_IMPL",
        "-I",
        &outside_tool("NVTX_INCLUDE"),
        "-I",
        SOURCES,
        source,
        &format!("libraries/{name}"),
        "-o",
        "program",
    ];
    program
        .beside(flags)
        .args(["-ldl", "-lpthread", "-lm"])
        .run();
    program
}

#[test]
#[ignore = "needs NVIDIA's library and a C compiler"]
fn it_has_the_exports_and_idle_results_of_nvidias() {
    let theirs = Path::new(&outside_tool("NVTX_INCLUDE")).join("../lib/libnvtx3interop.so.1");
    let exports = |library: &Path| {
        let symbols = Program::host("nm")
            .args(["-D", "--defined-only", "--without-symbol-versions"])
            .args([library])
            .run()
            .stdout;
        symbols
            .lines()
            .filter_map(|line| Some(line.split_once(" T ")?.1.to_owned()))
            .collect::<Vec<_>>()
    };
    assert_eq!(
        (exports(&library("nvToolsExt")), exports(&theirs).len()),
        (exports(&theirs), 105)
    );

    let source = outside_tool("NVTX_C_FIXTURES") + "/every_function.c";
    let expected = linked(&source, &theirs, "libnvtx3interop.so.1")
        .run()
        .stderr;
    assert_eq!(
        linked(&source, &library("nvToolsExt"), "libnvToolsExt.so.1")
            .run()
            .stderr,
        expected
    );
    assert_eq!(
        linked(
            &source,
            &library("nvToolsExt").with_extension("a"),
            "libnvToolsExt.a"
        )
        .run()
        .stderr,
        expected
    );
}

#[test]
#[ignore = "needs Nsight Systems and a C compiler"]
fn a_c_program_linked_to_it_reaches_nsight() {
    let profile = profile(
        &linked(
            &format!("{SOURCES}/client.c"),
            &library("nvToolsExt"),
            "libnvToolsExt.so.1",
        ),
        &[],
    );
    assert!(
        profile.all("scope", "outer")[0].contains(profile.all("scope", "inner ü")[0]),
        "{:?}",
        profile.events
    );
    assert_eq!(profile.all("mark", "batch")[0].fields["rows"], 512);
}

#[test]
#[ignore = "needs Nsight Systems and Python"]
fn ctypes_initialises_it_with_null_and_reaches_nsight() {
    let script = "import ctypes, sys; n = ctypes.CDLL(sys.argv[1]); n.nvtxInitialize(None); \
                  n.nvtxRangePushW('ctypes'); n.nvtxRangePop()";
    assert_eq!(
        profile(
            &Program::host("python3")
                .args(["-c", script])
                .args([library("nvToolsExt")]),
            &[]
        )
        .all("scope", "ctypes")
        .len(),
        1
    );
}

#[test]
#[ignore = "needs Nsight Systems"]
fn cudarcs_own_nvtx_feature_reaches_nsight_through_it() {
    let program = Program::host(outside_tool("CUDARC_NVTX_PROGRAM"))
        .with_library(&library("nvToolsExt"), "libnvToolsExt.so");
    let profile = profile(&program, &[]);
    assert!(
        profile.all("range", "cudarc range")[0].contains(profile.all("mark", "cudarc mark")[0]),
        "{:?}",
        profile.events
    );
}
