//! The command line.

use crate::units;
use clap::{Args, CommandFactory, Parser};
use nvtx_record_convert::{Conversion, Split};
use nvtx_record_format::settings::{Domains, Settings, Trigger};
use nvtx_tracing::__private::{FILTER_VARIABLE, parse_filter};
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
    #[command(after_help = "Example: \
            nvtx-record run --delay 10s --duration 5s -o app.pftrace -- ./app --flag")]
    Run(Run),
    /// Records a program that is already running, and its descendants, on Linux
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
        /// Leave out the threads' stacks and their waits for a CPU
        #[arg(long)]
        no_sampling: bool,
    },
    /// Converts logs that were kept, from one host or many
    #[command(after_help = "Example: \
            nvtx-record report *.nvtxlog --from 2s --to 7s --tree -o job.pftrace")]
    Report(Report),
    /// Compares two summaries that --json wrote
    #[command(after_help = "Example: nvtx-record diff main.json branch.json --fail-above 20%")]
    Diff(Diff),
    /// Unpacks the recorder's library and prints its path, for NVTX_INJECTION64_PATH
    #[command(after_help = "Example: \
        NVTX_INJECTION64_PATH=$(nvtx-record library ~/.cache/nvtx-record) ./app")]
    Library {
        /// A folder that only you can use; it is made if need be
        folder: PathBuf,
    },
    /// What `attach` tries a seccomp filter on
    #[cfg(target_os = "linux")]
    #[command(hide = true)]
    SeccompTrial,
    /// What reads a program's symbols for the other commands
    #[cfg(target_os = "linux")]
    #[command(hide = true)]
    NameAddresses,
}

#[derive(Args)]
pub(crate) struct Run {
    #[command(flatten)]
    pub(crate) outputs: Outputs,
    #[command(flatten)]
    pub(crate) recording: Recording,
    /// Go on recording until the processes that outlive the program have ended too, on Linux
    #[arg(long)]
    pub(crate) wait_for_children: bool,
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
    /// Attach even if the program's seccomp filter might kill it for that
    #[arg(long)]
    pub(crate) ignore_seccomp: bool,
}

#[derive(Args)]
pub(crate) struct Report {
    /// Each log's folder, or one of its files
    #[arg(value_name = "LOG", required = true)]
    pub(crate) logs: Vec<PathBuf>,
    #[command(flatten)]
    pub(crate) outputs: Outputs,
    /// Leave out what came before this time, counted from the first event
    #[arg(long, value_name = "TIME", value_parser = units::duration)]
    pub(crate) from: Option<Duration>,
    /// Leave out what came after this time, counted from the first event
    #[arg(long, value_name = "TIME", value_parser = units::nonzero_duration)]
    pub(crate) to: Option<Duration>,
    #[command(flatten)]
    pub(crate) domains: DomainNames,
}

#[derive(Args)]
pub(crate) struct Diff {
    /// The summary to compare against
    #[arg(value_name = "OLD.json")]
    pub(crate) old: PathBuf,
    /// The newer summary
    #[arg(value_name = "NEW.json")]
    pub(crate) new: PathBuf,
    /// Exit with 1 if a range's median, mean or tail has grown by more than this, such as 20%, and by
    /// more than noise; if a range now hangs; or if the new recording is empty
    #[arg(long, value_name = "PERCENT", value_parser = units::percentage)]
    pub(crate) fail_above: Option<f64>,
}

#[derive(Args)]
pub(crate) struct Outputs {
    /// The Perfetto trace to write. In any output's name, %p is the program's process id, %h the
    /// host and %q{VAR} a variable [default: nvtx.pftrace]
    #[arg(short, long, value_name = "FILE")]
    pub(crate) output: Option<PathBuf>,
    /// Also write the summary as JSON; - is standard output
    #[arg(long, value_name = "FILE")]
    pub(crate) json: Option<PathBuf>,
    /// Also write the stacks of ranges for flame-graph tools; - is standard output
    #[arg(long, value_name = "FILE")]
    pub(crate) folded: Option<PathBuf>,
    /// The same with the sampled functions under the ranges
    #[arg(long, value_name = "FILE")]
    pub(crate) stacks: Option<PathBuf>,
    /// Also print the call tree, with total and self time
    #[arg(long)]
    pub(crate) tree: bool,
    /// Split the rows: by process, thread, name (numbered names and log messages stay apart) or
    /// field:NAME. It can be given several times
    #[arg(long, value_name = "WHAT", value_parser = By::parse)]
    by: Vec<By>,
}

#[derive(Clone, PartialEq)]
enum By {
    Process,
    Thread,
    Name,
    Field(String),
}

#[derive(Args)]
pub(crate) struct DomainNames {
    /// Keep only these domains; the global one is called default
    #[arg(long, value_name = "NAME")]
    domain: Vec<String>,
    /// Leave out these domains
    #[arg(long, value_name = "NAME")]
    exclude_domain: Vec<String>,
}

#[derive(Args)]
pub(crate) struct Recording {
    /// Wait this long before recording, such as 1.5s or 2m
    #[arg(long, value_name = "TIME", value_parser = units::duration)]
    pub(crate) delay: Option<Duration>,
    /// Record for this long, then write the trace; the program goes on [default: until it ends, or
    /// Ctrl-C]
    #[arg(long, value_name = "TIME", value_parser = units::nonzero_duration)]
    pub(crate) duration: Option<Duration>,
    #[command(flatten)]
    domains: DomainNames,
    /// Which `tracing` spans and events to record, such as 'info,candle_transformers=trace'
    /// [default: all spans, and events from info up]
    #[arg(long, value_name = "FILTER", env = FILTER_VARIABLE, hide_env_values = true)]
    #[arg(value_parser = checked_filter)]
    pub(crate) filter: Option<String>,
    /// Keep only the newest events, in this much memory, such as 64M
    #[arg(long, value_name = "SIZE", value_parser = units::size, conflicts_with = "max_size")]
    ring: Option<u64>,
    /// Save the ring beside the trace when a range has lasted so long, such as 'request>200ms' or
    /// 'request@server>1s'; without --ring it has 64M
    #[arg(long, value_name = "NAME>TIME", conflicts_with = "max_size")]
    #[arg(value_parser = units::trigger)]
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
    /// Make the log inside this folder [default: beside the trace]
    #[arg(long, value_name = "FOLDER")]
    pub(crate) log_dir: Option<PathBuf>,
    /// Store each program's command line, which may hold secrets
    #[arg(long)]
    arguments: bool,
    /// Do not sample the threads' stacks and their waits for a CPU
    #[arg(long)]
    no_sampling: bool,
}

impl Cli {
    /// Exits with 2 if the command line is wrong.
    pub(crate) fn read() -> Self {
        let cli = Self::parse();
        if let Self::Report(Report {
            from: Some(from),
            to: Some(to),
            ..
        }) = &cli
            && from >= to
        {
            Self::command()
                .error(
                    clap::error::ErrorKind::ValueValidation,
                    "--to must be later than --from",
                )
                .exit();
        }
        cli
    }
}

impl By {
    fn parse(text: &str) -> Result<Self, &'static str> {
        match (text, text.strip_prefix("field:")) {
            ("process", _) => Ok(Self::Process),
            ("thread", _) => Ok(Self::Thread),
            ("name", _) => Ok(Self::Name),
            (_, Some(name)) if !name.is_empty() => Ok(Self::Field(name.into())),
            _ => Err("it must be process, thread, name, or a field such as field:uri"),
        }
    }
}

impl Outputs {
    /// Has the conversion make what these outputs need.
    pub(crate) fn apply_to(&self, conversion: &mut Conversion) {
        conversion.wants_tree = self.tree || self.folded.is_some() || self.stacks.is_some();
        for by in &self.by {
            match by {
                By::Process => _ = conversion.split.get_or_insert(Split::Process),
                By::Thread => conversion.split = Some(Split::Thread),
                By::Name => conversion.by_name = true,
                By::Field(name) => conversion.by_fields.push(name.clone()),
            }
        }
    }
}

impl DomainNames {
    pub(crate) fn chosen(&self) -> Domains {
        Domains {
            included: domain_names(&self.domain),
            excluded: domain_names(&self.exclude_domain),
        }
    }
}

/// An empty one stands for the default, as an empty variable does.
fn checked_filter(text: &str) -> Result<String, String> {
    if !text.is_empty() {
        parse_filter(text)?;
    }
    Ok(text.into())
}

/// A name with commas stands for itself and for each of its parts.
fn domain_names(given: &[String]) -> Vec<String> {
    let parts = given
        .iter()
        .filter(|name| name.contains(','))
        .flat_map(|name| name.split(',').map(str::trim));
    given
        .iter()
        .cloned()
        .chain(parts.filter(|part| !part.is_empty()).map(String::from))
        .collect()
}

impl Recording {
    /// All but the window, which `run` and `attach` keep in different ways.
    pub(crate) fn settings(&self) -> crate::Result<Settings> {
        if self.trigger.len() > 255 {
            return Err("there can be at most 255 triggers".into());
        }
        Ok(Settings {
            max_bytes: match self.max_size {
                Some(size) => Some(size),
                None => Settings::from_env()?.max_bytes,
            },
            ring: self
                .ring
                .or((!self.trigger.is_empty()).then_some(DEFAULT_RING)),
            domains: self.domains.chosen(),
            filter: self.filter.clone().unwrap_or_default(),
            triggers: self.trigger.clone(),
            keeps_arguments: self.arguments,
            ..Settings::default()
        })
    }

    pub(crate) fn wants_sampling(&self) -> bool {
        cfg!(target_os = "linux") && !self.no_sampling
    }

    /// Whether an option may be why there are no events.
    pub(crate) fn is_narrowed(&self) -> bool {
        self.filter.is_some()
            || self.delay.is_some()
            || self.duration.is_some()
            || !self.domains.chosen().keeps_all()
    }
}
