//! Who made the events: the processes and threads of all the logs, and what to call them.

use super::report::{Process, Thread};
use nvtx_record_format::ranks::VARIABLES;
use std::collections::{HashMap, HashSet};
use std::rc::Rc;

/// What a log's file says of the program that wrote it. Its forked children share all of this.
#[derive(Clone, Debug, Default)]
pub(super) struct Metadata {
    pub(super) program: String,
    /// What it runs, if it is an interpreter.
    pub(super) script: Option<String>,
    /// Empty if the log does not say.
    pub(super) host: String,
    pub(super) rank: Option<u32>,
    /// The value of each of `ranks::VARIABLES`.
    pub(super) rank_variables: [Option<u32>; VARIABLES.len()],
    pub(super) command: Vec<String>,
    /// Whether it has exited normally.
    pub(super) has_exited: bool,
    /// One moment on the file's own clock, and in nanoseconds since 1970.
    pub(super) started: Option<(u64, u64)>,
    /// When its recording ended, on its own clock, if that is known.
    pub(super) ended: Option<u64>,
    /// Events may be missing up to this time on its own clock.
    pub(super) whole_after: u64,
    /// How far its own clock is ahead of its machine's.
    pub(super) clock_offset: i64,
    /// Whether a pass over it could find any.
    pub(super) may_have_device_ranges: bool,
    /// The place of its folder's samples among those of the conversion.
    pub(super) samples: Option<usize>,
}

/// Where one launcher starts another, a process has the variables of both. Takes the ranks from the
/// variable that tells the most processes apart.
pub(super) fn settle_ranks(files: &mut [Metadata]) {
    let distinct = |rank_of: &dyn Fn(&Metadata) -> Option<u32>| {
        let ranks = files
            .iter()
            .filter_map(|file| Some((&file.host, rank_of(file)?)));
        ranks.collect::<HashSet<_>>().len()
    };
    let (mut most, mut best) = (distinct(&|file| file.rank), None);
    for variable in 0..VARIABLES.len() {
        let count = distinct(&|file| file.rank_variables[variable]);
        if count > most {
            (most, best) = (count, Some(variable));
        }
    }
    if let Some(variable) = best {
        for file in files {
            file.rank = file.rank_variables[variable];
        }
    }
}

pub(super) struct ProcessInfo {
    pub(super) id: u32,
    /// 0 if it is not known.
    pub(super) parent: u32,
    /// The last that it set for itself.
    pub(super) title: Option<String>,
    pub(super) metadata: Rc<Metadata>,
}

pub(super) struct ThreadInfo {
    pub(super) process: usize,
    pub(super) id: u32,
    pub(super) name: String,
    /// Whether the program named it through NVTX, which counts for more than the system's name.
    pub(super) is_name_given: bool,
}

/// The sinks know a process or a thread by its place in these lists.
#[derive(Default)]
pub(super) struct ProcessTable {
    pub(super) processes: Vec<ProcessInfo>,
    pub(super) threads: Vec<ThreadInfo>,
}

/// The process table once all is known, with the same places.
pub(super) struct Names {
    pub(super) processes: Vec<Process>,
    /// The places of the processes in the order to show them: by rank, each before its workers.
    pub(super) order: Vec<usize>,
    /// Each with the place of its process.
    pub(super) threads: Vec<(usize, Thread)>,
}

impl ProcessTable {
    pub(super) fn finish(mut self) -> Names {
        let parents = self.parents();
        self.take_titles_from_main_threads(&parents);
        let has_many_hosts = self
            .processes
            .windows(2)
            .any(|pair| pair[0].metadata.host != pair[1].metadata.host);
        // A worker inherits its rank's variables, so only its parent tells it from the rank itself.
        let is_worker = |place: usize| {
            self.processes[place].metadata.rank.is_some() && parents[place].is_some()
        };
        let mut order: Vec<usize> = (0..self.processes.len()).collect();
        order.sort_by_key(|&place| {
            let rank = self.processes[place].metadata.rank;
            (rank.is_none(), rank, is_worker(place))
        });
        let describe = |(place, process): (usize, &ProcessInfo)| Process {
            name: name_of(process, is_worker(place), has_many_hosts),
            id: process.id,
            parent: (process.parent != 0).then_some(process.parent),
            host: process.metadata.host.clone(),
            rank: process.metadata.rank,
            command: process.metadata.command.clone(),
        };
        let processes = self.processes.iter().enumerate().map(describe).collect();
        let threads = self.threads.into_iter().map(
            |ThreadInfo {
                 process, id, name, ..
             }| (process, Thread { id, name }),
        );
        Names {
            processes,
            order,
            threads: threads.collect(),
        }
    }

    /// On Linux, naming the main thread is the other way to set a title.
    fn take_titles_from_main_threads(&mut self, parents: &[Option<usize>]) {
        let names: HashSet<_> = self
            .threads
            .iter()
            .map(|thread| (thread.process, &thread.name))
            .collect();
        for thread in &self.threads {
            let process = &mut self.processes[thread.process];
            if thread.id != process.id || thread.is_name_given || process.title.is_some() {
                continue;
            }
            // By default it is the start of the name of the file that was run. A forked child has
            // that of the thread which forked.
            let metadata = &process.metadata;
            let is_usual = |file: &String| file.contains(&thread.name);
            let is_inherited = parents[thread.process]
                .is_some_and(|parent| names.contains(&(parent, &thread.name)));
            let mut files = metadata
                .command
                .iter()
                .take(1)
                .chain([&metadata.program])
                .chain(&metadata.script);
            if !metadata.command.is_empty()
                && !files.any(is_usual)
                && !is_inherited
                && thread.name != "main"
            {
                process.title = Some(thread.name.clone());
            }
        }
    }

    /// A parent is looked for on the same host and in the same rank, since ids repeat elsewhere.
    fn parents(&self) -> Vec<Option<usize>> {
        let places: HashMap<_, _> = (self.processes.iter().enumerate())
            .map(|(place, process)| {
                (
                    (&process.metadata.host, process.metadata.rank, process.id),
                    place,
                )
            })
            .collect();
        let parent_of = |process: &ProcessInfo| {
            let key = (
                &process.metadata.host,
                process.metadata.rank,
                process.parent,
            );
            places
                .get(&key)
                .copied()
                .filter(|_| process.parent != process.id)
        };
        self.processes.iter().map(parent_of).collect()
    }
}

/// Such as `rank 1 (node1) app`. A process with no rank, among others of its host, is just `app`.
fn name_of(process: &ProcessInfo, is_worker: bool, has_many_hosts: bool) -> String {
    let metadata = &process.metadata;
    let program = match (&process.title, &metadata.script) {
        (Some(title), _) => title.clone(),
        (None, Some(script)) => format!("{} {script}", metadata.program),
        (None, None) => metadata.program.clone(),
    };
    let shows_host = !metadata.host.is_empty() && (has_many_hosts || metadata.rank.is_some());
    let words = [
        metadata.rank.map(|rank| format!("rank {rank}")),
        shows_host.then(|| format!("({})", metadata.host)),
        Some(program),
        (is_worker && process.title.is_none()).then(|| "worker".into()),
    ];
    words.into_iter().flatten().collect::<Vec<_>>().join(" ")
}
