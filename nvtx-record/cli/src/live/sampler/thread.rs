//! Polls one thread's files in `/proc`.
//!
//! `schedstat` has three counters: its CPU time, its time spent waiting for a CPU, and how often it
//! has got one. While those stand still, a thread that was blocked has not moved.

use super::history::History;
use super::modules::Modules;
use super::perf::{Event, Perf};
use super::process::Process;
use crate::procfs;
use nvtx_record_convert::samples::{self, Sighting, Wait};
use nvtx_record_stacks::Registers;
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;

/// Waits for a CPU share an entry while they sum to fewer nanoseconds.
const NEGLIGIBLE: u64 = 50_000;
/// A thread that has not run for so many nanoseconds gives up its descriptors and its perf event.
const IDLE_AFTER: u64 = 5_000_000_000;
/// A thread switches often if it runs for fewer nanoseconds at a time.
const SHORT_RUN: u64 = 1_000_000;
/// The most looks that one poll takes at a thread that keeps moving.
const LOOKS: usize = 6;

pub(super) struct Thread {
    /// The ids that they have for us.
    pub(super) id: u32,
    pub(super) process: u32,
    pub(super) record: samples::Thread,
    pub(super) last_ran: u64,
    pub(super) has_ended: bool,
    folder: PathBuf,
    /// `schedstat` and `syscall`.
    files: [Option<File>; 2],
    counters: Option<[u64; 3]>,
    /// Where it is blocked, if it is.
    blocked_at: Option<Registers>,
    event: Option<Event>,
    /// How often it has been seen to have run.
    changes: u32,
}

/// What a poll needs beside the thread.
pub(super) struct Context<'a> {
    pub(super) process: &'a mut Process,
    pub(super) history: &'a mut History,
    pub(super) modules: &'a mut Modules,
    pub(super) perf: &'a mut Perf,
    pub(super) stacks_left: &'a mut usize,
}

/// The line in `syscall` is `running`, or the call's number, its arguments, the stack pointer and
/// the instruction pointer.
fn parse_call(line: &str) -> Option<(i64, Registers)> {
    let mut words = line.split_whitespace();
    let number = words.next()?.parse().ok()?;
    let mut address = || u64::from_str_radix(words.next_back()?.strip_prefix("0x")?, 16).ok();
    Some((
        number,
        Registers {
            instruction: address()?,
            stack: address()?,
            frame: None,
        },
    ))
}

impl Thread {
    pub(super) fn new(process: &Process, id: u32) -> Self {
        let (files, counters, blocked_at, event, changes, has_ended) = Default::default();
        Self {
            id,
            process: process.target.id,
            record: samples::Thread {
                id: process.own_id_of(id),
                ..samples::Thread::default()
            },
            last_ran: nvtx_tool::now(),
            folder: process.target.path(&format!("task/{id}")),
            has_ended,
            files,
            counters,
            blocked_at,
            event,
            changes,
        }
    }

    /// Has the next poll read it again.
    pub(super) fn forget_name(&mut self) {
        self.changes = 0;
    }

    fn read<T>(&mut self, index: usize, parse: impl FnOnce(&str) -> Option<T>) -> Option<T> {
        let file = match self.files[index].take() {
            Some(file) => file,
            None => File::open(self.folder.join(["schedstat", "syscall"][index])).ok()?,
        };
        let mut line = [0; 200];
        let len = file.read_at(&mut line, 0).ok()?;
        self.files[index] = Some(file);
        parse(str::from_utf8(&line[..len]).ok()?)
    }

    fn read_counters(&mut self) -> Option<[u64; 3]> {
        self.read(0, |line| {
            let mut numbers = line.split_whitespace().map(|word| word.parse().ok());
            Some([numbers.next()??, numbers.next()??, numbers.next()??])
        })
    }

    pub(super) fn poll(&mut self, context: &mut Context<'_>) {
        self.take_running_stacks(context);
        let (before, began) = (self.record.last_seen, nvtx_tool::now());
        // A kernel without these counters has zeros there.
        let Some(counters) = self.read_counters().filter(|counters| counters[2] > 0) else {
            self.has_ended = !self.folder.exists();
            context.history.lacks_counters |=
                !self.has_ended && began - self.last_ran > IDLE_AFTER / 20;
            return;
        };
        let now = nvtx_tool::now();
        let old = self.counters.replace(counters);
        let has_run = old != Some(counters);
        if has_run {
            self.count(old, counters, [before, now], context.history);
            if let (Some(event), Some(old)) = (&mut self.event, old) {
                let [running, _, switches] =
                    [0, 1, 2].map(|index| counters[index].saturating_sub(old[index]));
                event.take_turn(switches > 2 && running / switches < SHORT_RUN);
            }
        }
        if self.changes == 0 || has_run && self.changes.is_power_of_two() {
            if let Ok(name) = procfs::read_text(self.folder.join("comm")) {
                self.record.name = name.trim_end_matches('\n').into();
            }
            self.changes += u32::from(!has_run);
        }
        self.changes = self.changes.saturating_add(has_run.into());
        // Threads that were there first count from their first poll.
        let middle = if before == 0 {
            now
        } else {
            before.midpoint(now)
        };
        match self
            .record
            .blocks
            .last_mut()
            .filter(|_| self.blocked_at.is_some())
        {
            Some(block) if has_run => (block.to, self.blocked_at) = (middle, None),
            Some(block) => (block.last, block.to) = (now, now),
            None => self.blocked_at = None,
        }
        (self.record.last_seen, context.process.last_seen) = (began.max(before), began);
        if !context.process.is_recorded() {
            return;
        }
        if self.blocked_at.is_none() {
            self.look_for_block(counters, [middle, now], context);
        } else {
            self.take_blocked_stack(counters, context);
        }
        if has_run && self.event.is_none() && (old.is_some() || self.blocked_at.is_none()) {
            self.event = context.perf.open(self.id);
        } else if now - self.last_ran > IDLE_AFTER {
            (self.files, self.event) = Default::default();
        }
    }

    fn count(
        &mut self,
        old: Option<[u64; 3]>,
        new: [u64; 3],
        [after, until]: [u64; 2],
        history: &mut History,
    ) {
        let [running, waited, count] =
            std::array::from_fn(|index| new[index].saturating_sub(old.unwrap_or_default()[index]));
        let record = &mut self.record;
        (self.last_ran, record.cpu_time) = (until, new[0]);
        if old.is_some() {
            record.running += running;
            history.add_load(running, waited);
        } else {
            record.first_seen = until;
        }
        match record.waits.last_mut() {
            _ if waited == 0 => {}
            Some(last) if last.nanos + waited < NEGLIGIBLE => {
                (last.until, last.count, last.nanos, last.total) =
                    (until, last.count + count, last.nanos + waited, new[1]);
            }
            _ => {
                record.waits.push(Wait {
                    after,
                    until,
                    count,
                    nanos: waited,
                    total: new[1],
                });
                history.entries += 1;
            }
        }
    }

    /// A call such as `fsync` is a burst of blocks, most of them too short to read a stack in. So a
    /// thread that slips away from one gets a few more looks. Waits on a futex are too common for that.
    fn look_for_block(
        &mut self,
        mut counters: [u64; 3],
        times: [u64; 2],
        context: &mut Context<'_>,
    ) {
        let mut is_in_burst = false;
        for _ in 0..LOOKS {
            if let Some((number, registers)) = self.read(1, parse_call) {
                is_in_burst = number as libc::c_long != libc::SYS_futex;
                // If it has run since the counters were read, this block began later.
                if self.read_counters() == Some(counters) && registers.stack != 0 {
                    self.note_block(number, registers, times, context);
                    if self.take_blocked_stack(counters, context) {
                        return;
                    }
                }
            }
            if !is_in_burst {
                return;
            }
            counters = self.read_counters().unwrap_or(counters);
        }
    }

    fn note_block(
        &mut self,
        number: i64,
        registers: Registers,
        [from, now]: [u64; 2],
        context: &mut Context<'_>,
    ) {
        // It takes the place of one from an earlier look of this poll.
        if self.blocked_at.replace(registers).is_some() {
            self.record.blocks.pop();
        } else {
            context.history.entries += 1;
        }
        self.record.blocks.push(Sighting {
            from,
            first: now,
            last: now,
            to: now,
            call: Some(context.history.call(number, context.process.is_native)),
            stack: None,
        });
    }

    /// The stack counts only if the thread has not moved while it was read. False if it has.
    fn take_blocked_stack(&mut self, counters: [u64; 3], context: &mut Context<'_>) -> bool {
        let is_due = self
            .record
            .blocks
            .last()
            .is_some_and(|block| block.stack.is_none());
        if let Some(registers) = self
            .blocked_at
            .filter(|_| is_due && *context.stacks_left > 0)
        {
            // Unwinding takes longer than many a block, so the top is copied first.
            let top = context.process.copy_stack(registers.stack);
            if self.read_counters() != Some(counters) {
                return false;
            }
            *context.stacks_left -= 1;
            let mut stack = context
                .process
                .unwind(registers, &top, true, context.modules);
            if self.read_counters() != Some(counters) {
                stack = context
                    .process
                    .unwind(registers, &top, false, context.modules);
            }
            if let Some(block) = self.record.blocks.last_mut() {
                block.stack = Some(context.history.stack(stack));
            }
        }
        true
    }

    fn take_running_stacks(&mut self, context: &mut Context<'_>) {
        let Some(event) = &mut self.event else {
            return;
        };
        event.drain(|time, period, registers, copy| {
            let stack = Some(context.history.stack(context.process.unwind(
                registers,
                copy,
                false,
                context.modules,
            )));
            let (from, to) = (time.saturating_sub(period / 2), time + period / 2);
            self.record.runs.push(Sighting {
                from,
                first: time,
                last: time,
                to,
                call: None,
                stack,
            });
            context.history.entries += 1;
        });
    }
}
