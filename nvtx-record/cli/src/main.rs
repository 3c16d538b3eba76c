//! The `nvtx-record` command.

mod library;
mod output;
mod run;
#[cfg_attr(unix, path = "unix.rs")]
#[cfg_attr(windows, path = "windows.rs")]
mod system;

use clap::{Args, Parser};
use std::ffi::OsString;
use std::path::PathBuf;

/// The exit status for a failure of our own, as `env` and `timeout` have it.
const FAILED: i32 = 125;

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

/// Records the NVTX events of any program, for https://ui.perfetto.dev
#[derive(Parser)]
#[command(name = "nvtx-record", version)]
enum Cli {
    /// Runs a program and records it and its child processes
    Run(Run),
    /// Converts a log that was left behind or made by hand
    Report {
        /// The log's folder, or one of its files
        log: PathBuf,
        #[command(flatten)]
        outputs: Outputs,
    },
    /// Unpacks the recorder's library and prints its path, for NVTX_INJECTION64_PATH
    Library {
        /// A folder that only you can use; it is made if need be
        folder: PathBuf,
    },
}

#[derive(Args)]
struct Run {
    #[command(flatten)]
    outputs: Outputs,
    /// Stop recording a process when its log has this size, such as 500M [default: 8G]
    #[arg(long, value_name = "SIZE", value_parser = parse_size)]
    max_size: Option<u64>,
    /// Keep the log after converting it
    #[arg(long)]
    keep_log: bool,
    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true)]
    command: Vec<OsString>,
}

#[derive(Args)]
struct Outputs {
    /// The Perfetto trace to write
    #[arg(short, long, value_name = "FILE", default_value = "nvtx.pftrace")]
    output: PathBuf,
    /// Also write the summary as JSON; - is standard output
    #[arg(long, value_name = "FILE")]
    json: Option<PathBuf>,
}

/// Bytes, or K, M, G or T of 1024 each, with or without `B` or `iB`.
fn parse_size(text: &str) -> std::result::Result<u64, String> {
    let text = text.trim().to_ascii_uppercase();
    let (digits, unit) = text.split_at(text.find(|c: char| !c.is_ascii_digit()).unwrap_or(text.len()));
    let unit = unit.trim_start();
    let unit = unit.strip_suffix("IB").filter(|unit| !unit.is_empty()).or(unit.strip_suffix('B')).unwrap_or(unit);
    let power = ["", "K", "M", "G", "T"].iter().position(|&known| known == unit);
    match digits.parse::<u64>().ok().zip(power).and_then(|(number, power)| number.checked_mul(1 << (10 * power))) {
        Some(size @ 0x20000..) => Ok(size),
        Some(_) => Err("the smallest log that holds an event is 128K".into()),
        None => Err("expected a whole number with K, M, G or T, such as 500M".into()),
    }
}

fn main() {
    let result = match Cli::parse() {
        Cli::Run(run) => run::run(&run),
        Cli::Report { log, outputs } => {
            output::check_json(&outputs).and_then(|()| output::convert(&log, &outputs, false))
        }
        Cli::Library { folder } => {
            library::unpack(&folder).and_then(|path| output::print(&format!("{}\n", path.display())))
        }
    };
    if let Err(error) = result {
        output::say(error);
        std::process::exit(FAILED);
    }
}

#[cfg(test)]
mod tests {
    use super::parse_size;

    #[test]
    fn sizes_are_read_as_people_write_them() {
        for text in ["2097152", "2048k", "2M", "2MB", "2 MiB", " 2mb "] {
            assert_eq!(parse_size(text), Ok(2 << 20), "{text}");
        }
        for text in ["", "M", "1.5G", "-1", "2X", "2iB", "99999999999T", "100"] {
            assert!(parse_size(text).is_err(), "{text}");
        }
    }
}
