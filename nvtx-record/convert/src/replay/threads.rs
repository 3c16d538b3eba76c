//! Keeps track of whose events are being read, and of what each thread is called.

use super::Replay;
use super::frames::Frames;
use super::usage::Readings;
use crate::model::ThreadHeader;
use crate::process_table::{ProcessInfo, ThreadInfo};
use crate::sink::Sink;
use std::rc::Rc;

pub(super) struct Thread {
    /// Its place in the process table, and that of its process.
    pub(super) number: usize,
    pub(super) process: usize,
    pub(super) process_serial: u32,
    /// Its open push/pop ranges in the selected domains.
    pub(super) frames: Frames,
    pub(super) readings: Readings,
    /// The launch that its next deferred range comes from.
    pub(super) launch: Option<u64>,
}

impl Thread {
    /// Gives the time since its last reading to its innermost range.
    pub(super) fn add_reading(&mut self, time: u64, cpu_time: u64) {
        let innermost = self.frames.innermost();
        let range = innermost.as_ref().map(|frame| (frame.range, frame.start));
        if let (Some(stretch), Some(frame)) = (self.readings.add(time, cpu_time, range), innermost)
        {
            self.readings
                .add_to(frame.profile.get_or_insert_default(), stretch, frame.range);
        }
    }
}

impl<S: Sink> Replay<S> {
    /// Makes this the thread that the next events belong to.
    pub(super) fn switch_thread(&mut self, header: ThreadHeader<'_>) {
        let (file, process_table) = (&mut self.file, &mut self.process_table);
        let known_process = file.processes.entry(header.process_serial);
        let process = *known_process.or_insert_with(|| {
            let process = ProcessInfo {
                id: header.process_id,
                parent: header.parent_id,
                title: None,
                metadata: Rc::clone(&file.metadata),
            };
            self.sink.process(&process);
            process_table.processes.push(process);
            process_table.processes.len() - 1
        });
        let known_thread = file.threads_by_serial.entry(header.thread_serial);
        file.current = *known_thread.or_insert_with(|| {
            let number = process_table.threads.len();
            process_table.threads.push(ThreadInfo {
                process,
                id: header.thread_id,
                name: header.name.into(),
                is_name_given: false,
            });
            self.sink.thread();
            file.threads.push(Thread {
                number,
                process,
                process_serial: header.process_serial,
                frames: Frames::default(),
                readings: Readings::default(),
                launch: None,
            });
            file.threads.len() - 1
        });
        file.last_stack = None;
        self.rename_current(header.name, header.is_name_given);
    }

    /// Takes a name that the current thread gave to itself or to another thread.
    pub(super) fn give_name(&mut self, thread_id: u32, name: &str) {
        if thread_id == self.process_table.threads[self.thread_number()].id {
            self.rename_current(name, true);
        } else {
            let key = (self.process(), thread_id);
            self.file.names.insert(key, name.into());
        }
    }

    fn rename_current(&mut self, name: &str, is_given: bool) {
        let number = self.thread_number();
        let thread = &mut self.process_table.threads[number];
        if is_given || !thread.is_name_given {
            thread.is_name_given = is_given;
            name.clone_into(&mut thread.name);
        }
    }

    /// Gives the threads that did not name themselves the names that others gave them.
    pub(super) fn apply_names(&mut self) {
        for thread in &self.file.threads {
            let info = &mut self.process_table.threads[thread.number];
            if !info.is_name_given
                && let Some(name) = self.file.names.remove(&(info.process, info.id))
            {
                (info.name, info.is_name_given) = (name, true);
            }
        }
    }
}
