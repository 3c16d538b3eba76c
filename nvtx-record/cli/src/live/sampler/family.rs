//! The processes that are sampled: one, and its descendants. Decides which threads each poll looks
//! at.

use super::export::Unnamed;
use super::history::History;
use super::modules::Modules;
use super::perf::Perf;
use super::process::Process;
use super::thread::{Context, Thread};
use crate::live::target::Status;
use crate::procfs;
use std::collections::{BTreeMap, HashSet};

/// A thread that has not run for so many nanoseconds is *cold*. A poll looks at only a few of those.
const COLD_AFTER: u64 = 1_000_000_000;
const COLD_A_POLL: usize = 8;
const HOT_A_POLL: usize = 256;
/// How many stacks of blocked threads a poll takes.
const STACKS_A_POLL: usize = 4;
/// With more new ids than this, all processes are listed again.
const MAX_NEW_IDS: u32 = 32;
/// That listing takes at most one part in so many of the time.
const LISTING_SHARE: u64 = 200;

pub(super) struct Family {
    root: u32,
    processes: BTreeMap<u32, Process>,
    /// Those of all the processes. The first `hot` are hot.
    threads: Vec<Thread>,
    hot: usize,
    known: HashSet<u32>,
    turn: usize,
    newest_id: u32,
    /// Ids that were new at the last poll, and not there yet.
    unborn: Vec<u32>,
    /// When all may be listed again, and when they must be.
    next_listing: (u64, u64),
    has_missed_ids: bool,
    history: History,
    modules: Modules,
    perf: Perf,
}

impl Family {
    pub(super) fn new(root: u32, is_for_ring: bool) -> Self {
        let (
            processes,
            threads,
            hot,
            known,
            turn,
            newest_id,
            unborn,
            next_listing,
            has_missed_ids,
            modules,
        ) = Default::default();
        let (history, perf) = (History::new(root, is_for_ring), Perf::new(root));
        Self {
            root,
            processes,
            threads,
            hot,
            known,
            turn,
            newest_id,
            unborn,
            next_listing,
            has_missed_ids,
            history,
            modules,
            perf,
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
            self.has_missed_ids = true;
        }
        let now = nvtx_tool::now();
        if now
            >= if self.has_missed_ids {
                self.next_listing.0
            } else {
                self.next_listing.1
            }
        {
            let began = procfs::own_cpu_time();
            self.list_all();
            let soonest = now + LISTING_SHARE * (procfs::own_cpu_time() - began);
            (self.next_listing, self.has_missed_ids) = ((soonest, soonest + COLD_AFTER), false);
        }
    }

    /// `None` if there is no such process or thread.
    fn add_if_ours(&mut self, id: u32) -> Option<()> {
        let status = Status::read(format!("/proc/{id}/status"));
        let [process, parent] = ["Tgid", "PPid"].map(|key| status.number(key).map(|id| id as u32));
        if self.processes.contains_key(&parent?) && process? != std::process::id() {
            self.add_process(process?);
        }
        self.add_thread(process?, id);
        Some(())
    }

    fn list_all(&mut self) {
        if self.next_listing.1 == 0 {
            self.add_process(self.root);
        }
        for child in procfs::descendants(self.processes.keys().copied().collect()) {
            self.add_process(child.id);
        }
        for id in self.processes.keys().copied().collect::<Vec<_>>() {
            for thread in procfs::ids_in(self.processes[&id].target.path("task")) {
                self.add_thread(id, thread);
            }
        }
        self.processes.retain(|_, process| process.threads > 0);
    }

    fn add_process(&mut self, id: u32) {
        if !self.processes.contains_key(&id)
            && let Some(process) = Process::open(id, id == self.root, self.history.new_process())
        {
            self.processes.insert(id, process);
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
