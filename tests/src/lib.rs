//! What the integration tests share.
#![allow(unsafe_code)]

pub mod busy;
pub mod double;
pub mod every_function;
pub mod nsight;
mod program;
pub mod raw;

pub use program::{Outcome, Program, launcher, program, program_of};

use proptest::test_runner::{Config, RngSeed};
use std::env::consts::{DLL_PREFIX, DLL_SUFFIX, EXE_SUFFIX};
use std::ffi::CStr;
use std::path::{Path, PathBuf};

/// A library that Cargo built as a dev-dependency.
pub fn library(name: &str) -> PathBuf {
    existing(
        std::env::current_exe()
            .unwrap()
            .with_file_name(format!("{DLL_PREFIX}{name}{DLL_SUFFIX}")),
    )
}

/// A program of the package under test.
pub fn binary(name: &str) -> PathBuf {
    existing(
        std::env::current_exe()
            .unwrap()
            .parent()
            .unwrap()
            .with_file_name(format!("{name}{EXE_SUFFIX}")),
    )
}

/// An example, which `cargo test --workspace` builds.
pub fn example(name: &str) -> PathBuf {
    binary(&format!("examples/{name}"))
}

/// A program or library that `scripts/outside-tests` compiled.
pub fn c_fixture(file: &str) -> PathBuf {
    let file = Path::new(&outside_tool("NVTX_C_FIXTURES")).join(file);
    existing(
        file.with_extension(
            if file.extension().is_some() {
                DLL_SUFFIX
            } else {
                EXE_SUFFIX
            }
            .trim_start_matches('.'),
        ),
    )
}

fn existing(path: PathBuf) -> PathBuf {
    assert!(
        path.exists(),
        "{} has not been built: run the whole workspace's tests",
        path.display()
    );
    path
}

/// A variable that the scripts set for the ignored tests.
pub fn outside_tool(variable: &str) -> String {
    std::env::var(variable).unwrap_or_else(|_| {
        panic!("{variable} is not set: run this test through scripts/outside-tests")
    })
}

/// A function of a library, which stays loaded.
///
/// # Safety
/// `F` must be the function's type.
pub unsafe fn function<F: Copy>(library: impl AsRef<Path>, name: &CStr) -> F {
    // SAFETY: the libraries are the tests' own; the caller vouches for the type.
    unsafe {
        *Box::leak(Box::new(
            libloading::Library::new(library.as_ref().as_os_str()).unwrap(),
        ))
        .get(name)
        .unwrap()
    }
}

/// Proptest with a fixed seed.
pub fn seeded(cases: u32) -> Config {
    Config {
        cases,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    }
}

/// A C wide string.
pub fn wide(text: &str) -> Vec<nvtx_sys::wchar_t> {
    #[cfg(windows)]
    let units = text.encode_utf16();
    #[cfg(not(windows))]
    let units = text.chars().map(|c| c as nvtx_sys::wchar_t);
    units.chain([0]).collect()
}

/// Polls a future on this thread until it is ready.
pub fn block_on<F: Future>(future: F) -> F::Output {
    let mut future = std::pin::pin!(future);
    loop {
        if let Some(output) = poll_once(future.as_mut()) {
            return output;
        }
    }
}

/// Polls a future once.
pub fn poll_once<F: Future>(future: std::pin::Pin<&mut F>) -> Option<F::Output> {
    match future.poll(&mut std::task::Context::from_waker(std::task::Waker::noop())) {
        std::task::Poll::Ready(output) => Some(output),
        std::task::Poll::Pending => None,
    }
}

/// Runs `child` in a forked process, and fails if that fails or hangs.
#[cfg(unix)]
pub fn in_fork(child: impl FnOnce()) {
    // SAFETY: the child runs only the test's code, and leaves without running exit handlers.
    unsafe {
        let process = libc::fork();
        if process == 0 {
            libc::alarm(8);
            libc::_exit(
                std::panic::catch_unwind(std::panic::AssertUnwindSafe(child))
                    .is_err()
                    .into(),
            );
        }
        let mut status = 0;
        assert_eq!(libc::waitpid(process, &raw mut status, 0), process);
        assert_eq!(status, 0, "the forked child failed or hung");
    }
}

/// The most memory that this process has had resident, in KiB.
#[cfg(target_os = "linux")]
pub fn peak_memory() -> u64 {
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    status
        .lines()
        .find_map(|line| {
            line.strip_prefix("VmHWM:")?
                .trim_end_matches("kB")
                .trim()
                .parse()
                .ok()
        })
        .unwrap()
}

/// Whether an emulator, Wine or a sanitizer stretches the time of every call.
pub fn is_slowed() -> bool {
    launcher().is_some() || cfg!(windows) || std::env::var_os("TEST_SANITIZER").is_some()
}

/// Compiles and runs the manual's Rust snippets.
#[cfg(doctest)]
mod manual {
    #![doc = include_str!("../../README.md")]
    #![doc = include_str!("../../docs/cuda.md")]
    #![doc = include_str!("../../docs/nsight.md")]
    #![doc = include_str!("../../docs/production.md")]
    #![doc = include_str!("../../docs/recording.md")]
    #![doc = include_str!("../../docs/reports.md")]
    #![doc = include_str!("../../docs/tracing.md")]
    #![doc = include_str!("../../docs/troubleshooting.md")]
}
