//! `nvtx-record run`.

use crate::output::{self, say};
use crate::{FAILED, Result, Run, library, system};
use nvtx_record::__private::{LOG_VARIABLE, MAX_BYTES_VARIABLE, prepare};
use std::io::ErrorKind;
use std::path::Path;
use std::process::{Command, ExitStatus};

/// Returns only if the program was not started. Otherwise this process ends as the program did.
pub(crate) fn run(run: &Run) -> Result<()> {
    output::check_json(&run.outputs)?;
    let log = prepare(&run.outputs.output)?;
    let ended = record(run, &log);
    if !matches!(ended, Ok(Ok(_))) {
        let _ = std::fs::remove_dir_all(&log);
    }
    let status = ended?.unwrap_or_else(|error| {
        say(format_args!("cannot run {}: {error}", run.command[0].display()));
        // As a shell has it.
        std::process::exit(if error.kind() == ErrorKind::NotFound { 127 } else { 126 })
    });
    if !status.success() {
        say(format_args!("the program ended with {status}"));
    }
    let converted = output::convert(&log, &run.outputs, true).map_err(say);
    if converted.is_err() || run.keep_log {
        say(format_args!("kept the log; convert it with: nvtx-record report {}", log.display()));
    } else {
        let _ = std::fs::remove_dir_all(&log);
    }
    if converted.is_err() && status.success() {
        std::process::exit(FAILED);
    }
    system::exit_as(status)
}

/// The inner error is the program's failure to start.
fn record(run: &Run, log: &Path) -> Result<std::io::Result<ExitStatus>> {
    let (_folder, library) = library::unpack_temporarily(log)?;
    let mut command = Command::new(&run.command[0]);
    command.args(&run.command[1..]).env(nvtx_sys::PATH_VARIABLE, library).env(LOG_VARIABLE, log);
    match (run.max_size, std::env::var(MAX_BYTES_VARIABLE)) {
        (Some(size), _) => _ = command.env(MAX_BYTES_VARIABLE, size.to_string()),
        (None, Ok(size)) if !size.is_empty() && size.trim().parse::<u64>().is_err() => {
            return Err(format!("{MAX_BYTES_VARIABLE} must be a number of bytes, not {size:?}").into());
        }
        _ => {}
    }
    Ok(system::run_to_end(&mut command))
}
