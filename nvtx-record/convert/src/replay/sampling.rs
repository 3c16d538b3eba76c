//! Gives the readings of threads' CPU times to their ranges, and finds the threads among the samples.

use super::Replay;
use crate::process_table::ThreadInfo;
use crate::samples::SampledThread;
use crate::sink::Sink;
use std::rc::Rc;

impl<S: Sink> Replay<S> {
    /// The place among the samples of the process that had this id at this time. Processes of two
    /// PID namespaces may have one id, and neither is then taken.
    fn sampled_process(&self, process: usize, time: u64) -> Option<usize> {
        /// How long before or after it was seen a process may have lived.
        const UNSEEN: u64 = 1_000_000_000;
        let id = self.process_table.processes[process].id;
        let all = &self.file.sampled.as_ref()?.samples.processes;
        let mut fitting = (0..all.len()).filter(|&index| {
            let mut first_seen = all[index].threads.iter().map(|thread| thread.first_seen);
            all[index].id == id
                && time <= all[index].last_seen.saturating_add(UNSEEN)
                && first_seen.any(|seen| seen <= time.saturating_add(UNSEEN))
        });
        fitting.next().filter(|_| fitting.next().is_none())
    }

    /// The time whose samples are shown. A ring has forgotten what its threads did before.
    fn sampled_window(&self) -> (u64, u64) {
        let overwritten =
            Some(self.file.metadata.whole_after).filter(|&time| time != 0 && time != u64::MAX);
        let from = overwritten.map_or(0, |time| time.saturating_add(self.file.shift));
        (self.selection.cut_start(from), self.selection.to)
    }

    /// Finds the current thread among the samples, at its first reading.
    fn find_sampled(&mut self, time: u64) -> Option<()> {
        let (process, number) = (self.process(), self.thread_number());
        if !self.file.sampled_processes.contains_key(&process) {
            let found = self.sampled_process(process, time);
            self.file.sampled_processes.insert(process, found);
        }
        let (all, process) = (
            self.file.sampled.clone()?,
            self.file.sampled_processes[&process]?,
        );
        let (threads, id) = (
            &all.samples.processes[process].threads,
            self.process_table.threads[number].id,
        );
        // An id may have been used again.
        let distance = |&index: &usize| {
            threads[index]
                .first_seen
                .saturating_sub(time)
                .max(time.saturating_sub(threads[index].last_seen))
        };
        let index = (0..threads.len())
            .filter(|&index| threads[index].id == id)
            .min_by_key(distance)?;
        let sampled = SampledThread {
            all,
            place: (process, index),
        };
        if self
            .given_samples
            .insert((Rc::as_ptr(&sampled.all).addr(), sampled.place))
        {
            self.sink.sampled(number, &sampled, self.sampled_window());
        }
        let readings = &mut self.file.threads[self.file.current].readings;
        readings.is_async_worker = sampled.is_async_worker();
        readings.sampled = Some(sampled);
        Some(())
    }

    pub(super) fn add_reading(&mut self, time: u64, cpu_time: u64) {
        if !self.file.threads[self.file.current].readings.has_begun() {
            self.find_sampled(time);
        }
        self.file.threads[self.file.current].add_reading(time, cpu_time);
    }

    /// When a process was last known to live, if it has ended.
    pub(super) fn end_of_process(&self, process: usize) -> Option<u64> {
        let index = (*self.file.sampled_processes.get(&process)?)?;
        let sampled = &self.file.sampled.as_ref()?.samples.processes[index];
        sampled.has_ended.then_some(sampled.last_seen)
    }

    /// The command's last sight of a thread stands in for a reading, for its open ranges.
    pub(super) fn add_last_readings(&mut self, end: u64) {
        for thread in &mut self.file.threads {
            if let Some(sampled) = thread.readings.sampled.clone()
                && let time = sampled.get().last_seen.min(end)
                && thread.readings.last_time().is_some_and(|last| last < time)
            {
                thread.readings.expect_estimate();
                thread.add_reading(time, sampled.get().cpu_time);
            }
            thread.frames.pass_profiles_out();
        }
    }

    /// Tells the sink of the threads that made no events, in the processes that did.
    pub(super) fn give_silent_threads(&mut self) {
        let Some(all) = self.file.sampled.clone() else {
            return;
        };
        let mut processes: Vec<_> = self
            .file
            .sampled_processes
            .iter()
            .filter_map(|(&process, &index)| Some((process, index?)))
            .collect();
        processes.sort_unstable();
        for (process, index) in processes {
            for (number, thread) in all.samples.processes[index].threads.iter().enumerate() {
                if self
                    .given_samples
                    .insert((Rc::as_ptr(&all).addr(), (index, number)))
                {
                    let (id, name) = (thread.id, thread.name.clone());
                    self.process_table.threads.push(ThreadInfo {
                        process,
                        id,
                        name,
                        is_name_given: false,
                    });
                    self.sink.thread();
                    let sampled = SampledThread {
                        all: Rc::clone(&all),
                        place: (index, number),
                    };
                    self.sink.sampled(
                        self.process_table.threads.len() - 1,
                        &sampled,
                        self.sampled_window(),
                    );
                }
            }
        }
    }
}
