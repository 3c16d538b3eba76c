//! The `nvtx-record` command, as a user runs it.
#![allow(unsafe_code, clippy::undocumented_unsafe_blocks)]
// `program` finds its test by the name of the closure that it is given.
#![allow(clippy::redundant_closure)]

#[cfg(target_os = "linux")]
mod attach;
#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
mod causes;
mod comparisons;
#[cfg(target_os = "linux")]
mod copy_on_write;
mod decoding;
#[path = "../../../../tests/tests/stream/gpu.rs"]
mod gpu;
mod gpu_times;
mod hangs;
#[cfg(target_os = "linux")]
mod harmless;
#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
mod hostile_programs;
#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
mod other_tools;
mod outputs;
#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
mod payload_layouts;
mod ranks;
#[cfg(target_os = "linux")]
mod reach;
#[cfg(target_os = "linux")]
mod refusals;
mod reports;
mod row_names;
mod run;
#[cfg(target_os = "linux")]
mod running;
#[cfg(target_os = "linux")]
mod signals;
mod stored_spans;
#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
mod trace_layout;
#[cfg(target_os = "linux")]
mod whole;
mod window;

use nvtx_tests::{Program, binary, launcher};
use serde_json::Value;

/// The program under `nvtx-record run` with these options.
fn recorded(program: &Program, options: &[&str]) -> Program {
    program
        .under([&["run", "--json", "summary.json"], options, &["--"]].concat())
        .under([binary("nvtx-record")])
        .under(launcher())
}

/// The command with these arguments, in the program's folder.
fn command(beside: &Program, arguments: &[&str]) -> Program {
    beside
        .beside([binary("nvtx-record")])
        .args(arguments)
        .under(launcher())
}

fn summary(program: &Program) -> Value {
    json_in(program, "summary.json")
}

fn json_in(program: &Program, file: &str) -> Value {
    serde_json::from_slice(&std::fs::read(program.path(file)).unwrap()).unwrap()
}

/// The names in the program's folder that end like this, sorted.
fn files(program: &Program, ending: &str) -> Vec<String> {
    files_in(&program.path("."), ending)
}

fn files_in(folder: &std::path::Path, ending: &str) -> Vec<String> {
    let names = folder
        .read_dir()
        .unwrap()
        .map(|entry| entry.unwrap().file_name().into_string().unwrap());
    let mut names: Vec<_> = names.filter(|name| name.ends_with(ending)).collect();
    names.sort();
    names
}

/// A range that takes at least so many milliseconds.
fn take(name: &str, millis: u64) {
    nvtx::plain::scope(name, || {
        std::thread::sleep(std::time::Duration::from_millis(millis))
    });
}

/// A time in the JSON, in milliseconds.
fn millis(value: &Value) -> f64 {
    value
        .as_f64()
        .unwrap_or_else(|| panic!("{value} is no time"))
        / 1e6
}

/// The summary's first row with this name, or null.
fn row(program: &Program, name: &str) -> Value {
    summary(program)["rows"]
        .as_array()
        .unwrap()
        .iter()
        .find(|row| row["name"] == name)
        .cloned()
        .unwrap_or_default()
}

/// Each row as `count name@domain`, sorted.
fn rows(program: &Program) -> Vec<String> {
    let text = |row: &Value| {
        format!(
            "{} {}@{}",
            row["count"],
            row["name"].as_str().unwrap(),
            row["domain"].as_str().unwrap()
        )
    };
    let mut rows: Vec<_> = summary(program)["rows"]
        .as_array()
        .unwrap()
        .iter()
        .map(text)
        .collect();
    rows.sort();
    rows
}
