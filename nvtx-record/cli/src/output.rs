//! Converts a log and tells the user about it.

use crate::Result;
use crate::arguments::Outputs;
use nvtx_record::__private::{Destination, Output};
use std::fmt::Display;
use std::io::{IsTerminal, Write, stderr, stdout};
use std::path::Path;
use std::time::{Duration, Instant};

const WHAT_TO_CHECK: &str = "\
Check that:
  - the program reaches an NVTX call, and was not built with NVTX off (--cfg nvtx_disable, -DNVTX_DISABLE);
  - NVTX_DISABLE is not set, and nothing on the way clears the environment (sudo, env -i, a container);
  - it has this command's architecture, and is neither statically linked nor set-user-ID;
  - the disk is not full.
With NVTX_LOG=1, a Rust program says why it has no tool.";

/// What came before a conversion.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Occasion {
    Report,
    /// Standard output is the program's, so the summary goes to standard error.
    Run {
        is_narrowed: bool,
    },
    /// The recorder is known to have been in the program.
    #[cfg_attr(not(target_os = "linux"), allow(dead_code))]
    Live,
}

const NONE_IN_WINDOW: &str = "The program may have made none in the time and the domains that were recorded.";

/// A closed standard error is no reason to panic.
pub(crate) fn say(message: impl Display) {
    let _ = writeln!(stderr(), "nvtx-record: {message}");
}

pub(crate) fn print(text: &str) -> Result<()> {
    match stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() != std::io::ErrorKind::BrokenPipe => {
            Err(format!("cannot write to standard output: {error}").into())
        }
        _ => Ok(()),
    }
}

fn json_file(outputs: &Outputs) -> Option<&Path> {
    outputs.json.as_deref().filter(|path| *path != Path::new("-"))
}

fn cannot_write(path: &Path) -> impl FnOnce(std::io::Error) -> String {
    move |error| format!("cannot write {}: {error}", path.display())
}

/// Checks that the JSON can be written, and leaves the file as it was.
pub(crate) fn check_json(outputs: &Outputs) -> Result<()> {
    if outputs.json.is_some() && json_file(outputs).is_none() && is_standard_output(&outputs.output) {
        return Err("the trace and the JSON cannot both go to standard output".into());
    }
    let Some(path) = json_file(outputs) else { return Ok(()) };
    if Destination::checked(path)?.is_same_as(&Destination::checked(&outputs.output)?) {
        return Err(format!("the trace and the JSON cannot both go to {}", path.display()).into());
    }
    Ok(())
}

fn is_standard_output(path: &Path) -> bool {
    Destination::of(path).is_ok_and(|destination| destination.is_same_as(&Destination::Descriptor(1)))
}

fn write_whole(path: &Path, text: &str) -> std::io::Result<()> {
    let output = Output::open(&Destination::of(path)?)?;
    output.file().write_all(text.as_bytes())?;
    output.finish()
}

pub(crate) fn convert(log: &Path, outputs: &Outputs, occasion: Occasion) -> Result<()> {
    if let Some(path) = json_file(outputs) {
        Destination::of(path).map_err(cannot_write(path))?.refuse_if_in(log)?;
    }
    let mut progress =
        Progress { next: Instant::now() + Duration::from_secs(1), in_place: stderr().is_terminal(), shown: false };
    let report = nvtx_record::convert(log, &outputs.output, |done, total| progress.show(done, total));
    drop(progress);
    let report = report?;
    let json_on_stdout = outputs.json.is_some() && json_file(outputs).is_none();
    let is_stdout_taken =
        json_on_stdout || json_file(outputs).into_iter().chain([&*outputs.output]).any(is_standard_output);
    if matches!(occasion, Occasion::Run { .. }) || is_stdout_taken {
        let _ = writeln!(stderr(), "{report}");
    } else {
        print(&format!("{report}\n"))?;
    }
    match json_file(outputs) {
        Some(path) => write_whole(path, &report.to_json()).map_err(cannot_write(path))?,
        None if json_on_stdout => print(&report.to_json())?,
        None => {}
    }
    match occasion {
        _ if !report.is_empty() => {
            say(format_args!("wrote {}; open it at https://ui.perfetto.dev", outputs.output.display()))
        }
        Occasion::Live => _ = writeln!(stderr(), "{NONE_IN_WINDOW}"),
        Occasion::Run { is_narrowed: true } => _ = writeln!(stderr(), "{NONE_IN_WINDOW}\n{WHAT_TO_CHECK}"),
        _ => _ = writeln!(stderr(), "{WHAT_TO_CHECK}"),
    }
    Ok(())
}

/// Converts a log that this command made, and removes it unless that fails or it is to be kept.
/// Says whether the conversion worked.
pub(crate) fn convert_own(log: &Path, outputs: &Outputs, occasion: Occasion, keeps_log: bool) -> bool {
    let is_converted = convert(log, outputs, occasion).map_err(say).is_ok();
    if is_converted && !keeps_log {
        let _ = std::fs::remove_dir_all(log);
    } else {
        say(format_args!("kept the log; convert it with: nvtx-record report {}", log.display()));
    }
    is_converted
}

/// Speaks only once a conversion has taken a second.
struct Progress {
    next: Instant,
    in_place: bool,
    shown: bool,
}

impl Progress {
    fn show(&mut self, done: u64, total: u64) {
        if Instant::now() >= self.next {
            let (pause, end) = if self.in_place { (200, '\r') } else { (5000, '\n') };
            (self.next, self.shown) = (Instant::now() + Duration::from_millis(pause), true);
            let _ = write!(stderr(), "nvtx-record: converting, {:3}%{end}", done * 100 / total.max(1));
        }
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        if self.shown && self.in_place {
            let _ = write!(stderr(), "{:30}\r", "");
        }
    }
}
