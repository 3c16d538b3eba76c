//! What the command has seen of a program's threads from outside. A log's folder has it as
//! `samples.json`, which docs/log-format.md describes. Times are on the command's monotonic clock.
#![allow(missing_docs, reason = "docs/log-format.md describes each member")]

mod blocked_workers;
mod shortage;
mod sites;
mod stands;

pub(crate) use sites::{Activity, Sampled, SampledThread, Site};

use serde::{Deserialize, Serialize};
use std::io::{self, BufWriter, Write};
use std::path::Path;

pub const VERSION: u32 = 1;
/// The command keeps far less.
pub const MAX_BYTES: u64 = 1 << 30;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Samples {
    pub version: u32,
    pub clock_offset: i64,
    pub cpus: u32,
    /// What could not be sampled, and why.
    pub notes: Vec<String>,
    pub load: Vec<Load>,
    pub calls: Vec<String>,
    pub frames: Vec<Frame>,
    /// Places in `frames`, the innermost first.
    pub stacks: Vec<Vec<u32>>,
    pub processes: Vec<Process>,
}

/// How long all sampled threads have run and have waited for a CPU, up to a time.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Load {
    pub time: u64,
    pub running: u64,
    pub runnable: u64,
    /// The mean idle time of the CPUs that they may use.
    pub idle: u64,
}

#[serde_with::skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Frame {
    pub function: Option<String>,
    pub file: Option<String>,
    pub line: Option<u32>,
    /// The file name of the program or library, and the address in that.
    pub module: String,
    pub address: u64,
    pub is_own: bool,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Process {
    /// This and its threads' ids are those that they have for themselves.
    pub id: u32,
    pub name: String,
    pub last_seen: u64,
    pub has_ended: bool,
    pub threads: Vec<Thread>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Thread {
    pub id: u32,
    pub name: String,
    pub first_seen: u64,
    pub last_seen: u64,
    /// Its CPU time when it was last seen, and how much of that came after it was first seen.
    pub cpu_time: u64,
    pub running: u64,
    /// All in the order of time.
    pub waits: Vec<Wait>,
    pub blocks: Vec<Sighting>,
    pub runs: Vec<Sighting>,
}

/// The waits for a CPU that ended between two polls.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Wait {
    pub after: u64,
    pub until: u64,
    pub count: u64,
    pub nanos: u64,
    /// The time of all the thread's waits so far, with these.
    pub total: u64,
}

/// A thread was seen in one place from `first` to `last`, which stands for `from` to `to`.
#[serde_with::skip_serializing_none]
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Sighting {
    pub from: u64,
    pub first: u64,
    pub last: u64,
    pub to: u64,
    /// Places in `calls` and in `stacks`. A running thread has no call.
    pub call: Option<u32>,
    pub stack: Option<u32>,
}

/// What sightings of one place have in common.
pub(crate) type CallAndStack = [Option<u32>; 2];

impl Sighting {
    pub fn nanos(&self) -> u64 {
        self.to.saturating_sub(self.from)
    }
}

impl Frame {
    /// Its function, or else its library and address.
    pub(crate) fn name(&self) -> String {
        match &self.function {
            Some(function) => function.clone(),
            None => format!("{}+{:#x}", self.module, self.address),
        }
    }

    /// Such as ` (src/main.rs:22)`, or nothing.
    pub(crate) fn place(&self) -> String {
        let (Some(file), Some(line)) = (&self.file, self.line) else {
            return String::new();
        };
        let start = file
            .rmatch_indices('/')
            .nth(1)
            .map_or(0, |(index, _)| index + 1);
        format!(" ({}:{line})", &file[start..])
    }
}

impl Samples {
    pub fn parse(json: &[u8]) -> Result<Self, String> {
        #[derive(Deserialize)]
        struct Versioned {
            version: u32,
        }
        let (text, ..) = encoding_rs::UTF_8.decode(json);
        match serde_json::from_str(&text) {
            Ok(Versioned { version: VERSION }) => {
                serde_json::from_str(&text).map_err(|error| error.to_string())
            }
            Ok(Versioned { version }) => {
                Err(format!("it has version {version}, so upgrade nvtx-record"))
            }
            Err(error) => Err(error.to_string()),
        }
    }

    pub fn write(&self, output: impl Write) -> io::Result<()> {
        let mut output = BufWriter::new(output);
        serde_json::to_writer(&mut output, self)?;
        output.flush()
    }

    /// Puts them in a log's folder.
    pub fn save(&self, folder: &Path) -> io::Result<()> {
        self.write(nvtx_record_format::create_private(
            &folder.join(nvtx_record_format::SAMPLES_FILE),
        )?)
    }

    /// A stack's frames, the innermost first.
    pub(crate) fn stack(
        &self,
        stack: Option<u32>,
    ) -> impl DoubleEndedIterator<Item = &Frame> + Clone {
        let places = stack.and_then(|stack| self.stacks.get(stack as usize));
        places
            .into_iter()
            .flatten()
            .filter_map(|&frame| self.frames.get(frame as usize))
    }

    pub(crate) fn call(&self, sighting: &Sighting) -> Option<&str> {
        Some(self.calls.get(sighting.call? as usize)?)
    }

    /// Moves them to another clock.
    fn shift(&mut self, by: i64) {
        let shift = |time: &mut u64| *time = time.saturating_add_signed(by);
        for load in &mut self.load {
            shift(&mut load.time);
        }
        for process in &mut self.processes {
            shift(&mut process.last_seen);
            for thread in &mut process.threads {
                let waits = thread
                    .waits
                    .iter_mut()
                    .flat_map(|wait| [&mut wait.after, &mut wait.until]);
                let sightings = thread.blocks.iter_mut().chain(&mut thread.runs);
                let sightings = sightings.flat_map(
                    |Sighting {
                         from,
                         first,
                         last,
                         to,
                         ..
                     }| [from, first, last, to],
                );
                waits
                    .chain(sightings)
                    .chain([&mut thread.first_seen, &mut thread.last_seen])
                    .for_each(shift);
            }
        }
    }
}
