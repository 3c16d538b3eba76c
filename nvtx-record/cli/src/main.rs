//! The `nvtx-record` command.

mod arguments;
mod library;
#[cfg_attr(target_os = "linux", path = "live/mod.rs")]
#[cfg_attr(not(target_os = "linux"), path = "no_live.rs")]
mod live;
mod output;
mod run;
#[cfg_attr(unix, path = "unix.rs")]
#[cfg_attr(windows, path = "windows.rs")]
mod system;
mod units;
mod watch;

use arguments::Cli;
use clap::Parser;
use output::Occasion;

/// The exit status for a failure of our own, as `env` and `timeout` have it.
const FAILED: i32 = 125;

type Result<T> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

fn main() {
    let result = match Cli::parse() {
        Cli::Run(run) => run::run(&run),
        Cli::Attach(attach) => live::attach(&attach),
        Cli::Snapshot { process, outputs } => live::snapshot(process, &outputs),
        Cli::Report { log, outputs } => {
            output::check_json(&outputs).and_then(|()| output::convert(&log, &outputs, Occasion::Report))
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
