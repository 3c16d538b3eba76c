//! The command line.

use crate::units;
use clap::{Args, Parser};
use nvtx_record::__private::{Domains, Settings, Trigger};
use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

/// The ring that a trigger has if none is asked for.
const DEFAULT_RING: u64 = 64 << 20;

/// Records the NVTX events of any program, for https://ui.perfetto.dev
#[derive(Parser)]
#[command(name = "nvtx-record", version)]
pub(crate) enum Cli {
    /// Runs a program and records it and its child processes
    #[command(after_help = "Example: nvtx-record run --delay 10s --duration 5s -o app.pftrace -- ./app --flag")]
    Run(Run),
    /// Records a program that is already running, on Linux
    #[command(after_help = "Example: nvtx-record attach 1234 --duration 5s")]
    Attach(Attach),
    /// Writes what a running program's ring holds, on Linux
    #[command(after_help = "Example: nvtx-record snapshot 1234 -o now.pftrace")]
    Snapshot {
        /// The program, or the nvtx-record that runs it
        #[arg(value_name = "PID", value_parser = clap::value_parser!(u32).range(1..))]
        process: u32,
        #[command(flatten)]
        outputs: Outputs,
    },
    /// Converts a log that was left behind or made by hand
    #[command(after_help = "Example: nvtx-record report app-1234.nvtxlog -o app.pftrace")]
    Report {
        /// The log's folder, or one of its files
        log: PathBuf,
        #[command(flatten)]
        outputs: Outputs,
    },
    /// Unpacks the recorder's library and prints its path, for NVTX_INJECTION64_PATH
    #[command(after_help = "Example: NVTX_INJECTION64_PATH=$(nvtx-record library ~/.cache/nvtx-record) ./app")]
    Library {
        /// A folder that only you can use; it is made if need be
        folder: PathBuf,
    },
}

#[derive(Args)]
pub(crate) struct Run {
    #[command(flatten)]
    pub(crate) outputs: Outputs,
    #[command(flatten)]
    pub(crate) recording: Recording,
    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true)]
    pub(crate) command: Vec<OsString>,
}

#[derive(Args)]
pub(crate) struct Attach {
    /// The program, which must be built with this project's nvtx or use its nvToolsExt
    #[arg(value_name = "PID", value_parser = clap::value_parser!(u32).range(1..))]
    pub(crate) process: u32,
    #[command(flatten)]
    pub(crate) outputs: Outputs,
    #[command(flatten)]
    pub(crate) recording: Recording,
    /// How long to wait for the program to reach an NVTX call
    #[arg(long, value_name = "TIME", default_value = "10s", value_parser = units::nonzero_duration)]
    pub(crate) timeout: Duration,
}

#[derive(Args, Clone)]
pub(crate) struct Outputs {
    /// The Perfetto trace to write
    #[arg(short, long, value_name = "FILE", default_value = "nvtx.pftrace")]
    pub(crate) output: PathBuf,
    /// Also write the summary as JSON; - is standard output
    #[arg(long, value_name = "FILE")]
    pub(crate) json: Option<PathBuf>,
}

#[derive(Args)]
pub(crate) struct Recording {
    /// Wait this long before recording, such as 1.5s or 2m
    #[arg(long, value_name = "TIME", value_parser = units::duration)]
    pub(crate) delay: Option<Duration>,
    /// Record for this long, then write the trace; the program goes on [default: until it ends, or Ctrl-C]
    #[arg(long, value_name = "TIME", value_parser = units::nonzero_duration)]
    pub(crate) duration: Option<Duration>,
    /// Record only these domains; the global one is called default
    #[arg(long, value_name = "NAME")]
    domain: Vec<String>,
    /// Leave out these domains
    #[arg(long, value_name = "NAME")]
    exclude_domain: Vec<String>,
    /// Keep only the newest events, in this much memory, such as 64M
    #[arg(long, value_name = "SIZE", value_parser = units::size, conflicts_with = "max_size")]
    ring: Option<u64>,
    /// Save the ring beside the trace when such a range closes, such as 'request>200ms' or
    /// 'request@server>1s'; without --ring it has 64M
    #[arg(long, value_name = "NAME>TIME", value_parser = units::trigger, conflicts_with = "max_size")]
    pub(crate) trigger: Vec<Trigger>,
    /// The most traces that triggers save
    #[arg(long, value_name = "COUNT", default_value_t = 10, requires = "trigger")]
    pub(crate) max_triggers: u32,
    /// Stop recording a program when its log has this size, such as 500M [default: 8G]
    #[arg(long, value_name = "SIZE", value_parser = units::size)]
    pub(crate) max_size: Option<u64>,
    /// Keep the log after converting it
    #[arg(long)]
    pub(crate) keep_log: bool,
}

/// A name with commas stands for itself and for each of its parts.
fn domain_names(given: &[String]) -> Vec<String> {
    let parts = given.iter().filter(|name| name.contains(',')).flat_map(|name| name.split(',').map(str::trim));
    given.iter().cloned().chain(parts.filter(|part| !part.is_empty()).map(String::from)).collect()
}

impl Recording {
    /// All but the window, which `run` and `attach` keep in different ways.
    pub(crate) fn settings(&self) -> crate::Result<Settings> {
        if self.trigger.len() > 255 {
            return Err("there can be at most 255 triggers".into());
        }
        Ok(Settings {
            max_bytes: self.max_size.map_or_else(|| Settings::from_env().map(|settings| settings.max_bytes), Ok)?,
            ring: self.ring.or((!self.trigger.is_empty()).then_some(DEFAULT_RING)),
            domains: Domains { included: domain_names(&self.domain), excluded: domain_names(&self.exclude_domain) },
            triggers: self.trigger.clone(),
            ..Settings::default()
        })
    }

    /// Whether an option may be why there are no events.
    pub(crate) fn is_narrowed(&self) -> bool {
        self.delay.is_some() || self.duration.is_some() || !self.domain.is_empty() || !self.exclude_domain.is_empty()
    }
}
