//! The processes that are sampled: one, and its descendants. Decides which threads each poll looks
//! at.

use super::export::Unnamed;
use super::history::History;
use super::modules::Modules;
use super::perf::Perf;
use super::process::Process;
use super::thread::{Context, Thread};
use crate::live::descendants::Descendants;
use crate::live::target::Status;
use crate::procfs;
use std::collections::{BTreeMap, HashSet};

/// A thread that has not run for so many nanoseconds is *cold*. A poll looks at only a few of those.
const COLD_AFTER: u64 = 1_000_000_000;
const COLD_A_POLL: usize = 8;
const HOT_A_POLL: usize = 256;
/// How many stacks of blocked threads a poll takes.
const STACKS_A_POLL: usize = 4;
/// With more new ids on the machine than this, the processes and their threads are listed again.
const MAX_NEW_IDS: u32 = 32;
/// Each of the two listings takes at most one part in so many of the time.
const LISTING_SHARE: u64 = 200;

/// Says when to list the processes, or their threads, again.
#[derive(Default)]
struct Listing {
    soonest: u64,
    has_missed_ids: bool,
    /// The CPU time that the last one took.
    took: u64,
}

impl Listing {
    fn run_if_due(&mut self, list: impl FnOnce()) {
        let now = nvtx_tool::now();
        if now < self.soonest + if self.has_missed_ids { 0 } else { COLD_AFTER } {
            return;
        }
        let began = procfs::own_cpu_time();
        list();
        let took = procfs::own_cpu_time() - began;
        // One slow listing, such as the first, has read what the next will not.
        self.soonest = now + LISTING_SHARE * took.min(self.took);
        (self.took, self.has_missed_ids) = (took, false);
    }
}

pub(super) struct Family {
    /// Until the first poll opens it.
    root: Option<u32>,
    processes: BTreeMap<u32, Process>,
    /// Those of all the processes. The first `hot` are hot.
    threads: Vec<Thread>,
    hot: usize,
    known: HashSet<u32>,
    turn: usize,
    newest_id: u32,
    /// Ids that were new at the last poll, and not there yet.
    unborn: Vec<u32>,
    descendants: Descendants,
    process_listing: Listing,
    thread_listing: Listing,
    history: History,
    modules: Modules,
    perf: Perf,
}

impl Family {
    pub(super) fn new(root: u32, is_for_ring: bool) -> Self {
        Self {
            processes: BTreeMap::new(),
            threads: Vec::new(),
            hot: 0,
            known: HashSet::new(),
            turn: 0,
            newest_id: 0,
            unborn: Vec::new(),
            descendants: Descendants::default(),
            process_listing: Listing::default(),
            thread_listing: Listing::default(),
            history: History::new(root, is_for_ring),
            modules: Modules::default(),
            perf: Perf::new(root),
            root: Some(root),
        }
    }

    pub(super) fn poll(&mut self) {
        self.find_new();
        self.turn += 1;
        let (hot, cold) = (self.hot, self.threads.len() - self.hot);
        // Each poll begins elsewhere, so that all get their turn at the stacks.
        let first = self.turn * if hot > HOT_A_POLL { HOT_A_POLL } else { 1 };
        let hot_ones = (0..hot.min(HOT_A_POLL)).map(|step| (first + step) % hot);
        let first = self.turn * COLD_A_POLL;
        let cold_ones = (0..cold.min(COLD_A_POLL)).map(|step| hot + (first + step) % cold);
        self.look_at(hot_ones.chain(cold_ones), STACKS_A_POLL);
        self.history
            .trim(self.threads.iter_mut().map(|thread| &mut thread.record));
    }

    fn look_at(&mut self, threads: impl Iterator<Item = usize>, mut stacks_left: usize) {
        let (now, mut has_changed) = (nvtx_tool::now(), false);
        let is_hot = |thread: &Thread| now.saturating_sub(thread.last_ran) < COLD_AFTER;
        for index in threads {
            let thread = &mut self.threads[index];
            if let Some(process) = self.processes.get_mut(&thread.process) {
                let (history, modules, perf) =
                    (&mut self.history, &mut self.modules, &mut self.perf);
                thread.poll(&mut Context {
                    process,
                    history,
                    modules,
                    perf,
                    stacks_left: &mut stacks_left,
                });
            }
            has_changed |= thread.has_ended || is_hot(thread) != (index < self.hot);
        }
        if !has_changed {
            return self.history.note_load();
        }
        for thread in self.threads.extract_if(.., |thread| thread.has_ended) {
            self.known.remove(&thread.id);
            if let Some(process) = self.processes.get_mut(&thread.process) {
                (process.threads, process.last_seen) = (process.threads - 1, now);
                self.history.keep_ended(process, thread.record);
            }
        }
        self.processes.retain(|_, process| process.threads > 0);
        self.threads.sort_by_key(|thread| !is_hot(thread));
        self.hot = self.threads.partition_point(is_hot);
        self.history.note_load();
    }

    fn find_new(&mut self) {
        let newest = procfs::newest_id().unwrap_or(0);
        let before = std::mem::replace(&mut self.newest_id, newest);
        for id in std::mem::take(&mut self.unborn) {
            self.add_if_ours(id);
        }
        if newest.wrapping_sub(before) <= MAX_NEW_IDS {
            self.unborn = (before..newest)
                .map(|id| id + 1)
                .filter(|&id| self.add_if_ours(id).is_none())
                .collect();
        } else {
            self.process_listing.has_missed_ids = true;
            self.thread_listing.has_missed_ids = true;
        }
        if let Some(root) = self.root.take() {
            self.add_process(root, true);
        }
        let mut children = Vec::new();
        self.process_listing
            .run_if_due(|| children = self.descendants.find_new(self.processes.keys().copied()));
        let mut threads = Vec::new();
        self.thread_listing
            .run_if_due(|| threads.extend(self.processes.keys().flat_map(|&id| threads_of(id))));
        for child in children {
            self.add_process(child.id, false);
        }
        for (process, id) in threads {
            self.add_thread(process, id);
        }
    }

    /// `None` if there is no such process or thread.
    fn add_if_ours(&mut self, id: u32) -> Option<()> {
        let status = Status::read(format!("/proc/{id}/status"));
        let [process, parent] = ["Tgid", "PPid"].map(|key| status.number(key).map(|id| id as u32));
        if self.processes.contains_key(&parent?) && process? != std::process::id() {
            self.add_process(process?, false);
        }
        self.add_thread(process?, id);
        Some(())
    }

    fn add_process(&mut self, id: u32, is_root: bool) {
        if self.processes.contains_key(&id) {
            return;
        }
        if let Some(process) = Process::open(id, is_root, self.history.new_process()) {
            self.processes.insert(id, process);
            for (_, thread) in threads_of(id) {
                self.add_thread(id, thread);
            }
            if self.processes[&id].threads == 0 {
                self.processes.remove(&id);
            }
        }
    }

    fn add_thread(&mut self, process: u32, id: u32) {
        if let Some(process) = self.processes.get_mut(&process)
            && self.known.insert(id)
        {
            process.threads += 1;
            self.threads.push(Thread::new(process, id));
            let last = self.threads.len() - 1;
            self.threads.swap(self.hot, last);
            self.hot += 1;
        }
    }

    pub(super) fn export(&mut self) -> Unnamed {
        /// The stacks of more threads would take seconds.
        const MAX_STACKS: usize = 2000;
        self.find_new();
        for thread in &mut self.threads {
            thread.forget_name();
        }
        self.look_at(0..self.threads.len(), MAX_STACKS);
        self.history.note_load_now();
        let living = self
            .threads
            .iter()
            .filter_map(|thread| Some((self.processes.get(&thread.process)?, &thread.record)));
        let mut unnamed = self.history.export(living, &self.modules);
        unnamed.samples.notes.extend(self.perf.note());
        unnamed
    }
}

/// Each with the id of the process.
fn threads_of(process: u32) -> impl Iterator<Item = (u32, u32)> {
    procfs::ids_in(format!("/proc/{process}/task")).map(move |thread| (process, thread))
}
