//! The `nvtx-record` command.

mod arguments;
mod diff;
mod ending;
mod job;
mod library;
#[cfg_attr(target_os = "linux", path = "live/mod.rs")]
#[cfg_attr(not(target_os = "linux"), path = "no_live.rs")]
mod live;
mod nearest_names;
mod other_profiler;
mod output;
mod pattern;
mod procfs;
mod run;
mod survivors;
#[cfg_attr(unix, path = "unix/mod.rs")]
#[cfg_attr(windows, path = "windows.rs")]
mod system;
mod targets;
mod terminal;
mod triggers;
mod units;

use arguments::Cli;

/// The exit status for a failure of our own, as `env` and `timeout` have it.
const FAILED: i32 = 125;

type Result<T> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

fn main() {
    let result = match Cli::read() {
        Cli::Run(run) => run::run(&run),
        Cli::Attach(attach) => live::attach(&attach),
        Cli::Snapshot {
            process,
            outputs,
            no_sampling,
        } => live::snapshot(process, &outputs, !no_sampling),
        #[cfg(target_os = "linux")]
        Cli::SeccompTrial => live::be_the_program(),
        #[cfg(target_os = "linux")]
        Cli::NameAddresses => live::name_addresses(),
        Cli::Report(report) => output::report(&report),
        Cli::Diff(diff) => diff::diff(&diff),
        Cli::Library { folder } => {
            library::unpack(&folder).and_then(|path| terminal::print(path.display()))
        }
    };
    terminal::clear_status();
    if let Err(error) = result {
        terminal::say(error);
        std::process::exit(FAILED);
    }
}
