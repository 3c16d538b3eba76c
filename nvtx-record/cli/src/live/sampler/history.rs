//! What has been seen so far, in bounded memory.

use super::export::Unnamed;
use super::modules::{Address, Modules};
use super::process::Process;
use nvtx_record_convert::samples::{self, Load, Samples, Sighting, Wait};
use std::collections::{BTreeMap, HashMap};

/// With so many entries, a ring forgets the older ones and any other recording thins them out.
const MAX_ENTRIES: usize = 400_000;
/// What a frame of a new stack counts as, in entries of about 48 bytes.
const FRAMES_AN_ENTRY: usize = 3;
/// The load is noted every so many nanoseconds.
const LOAD_PERIOD: u64 = 50_000_000;

#[derive(Default)]
pub(super) struct History {
    is_for_ring: bool,
    pub(super) entries: usize,
    pub(super) lacks_counters: bool,
    total: Load,
    load: Vec<Load>,
    next_load: u64,
    root: u32,
    calls: Vec<String>,
    call_numbers: HashMap<(i64, bool), u32>,
    stacks: HashMap<Vec<Address>, u32>,
    last_stack: u32,
    /// The threads that have ended, by the numbers of their processes.
    ended: BTreeMap<usize, samples::Process>,
    processes: usize,
}

impl History {
    pub(super) fn new(root: u32, is_for_ring: bool) -> Self {
        Self {
            root,
            is_for_ring,
            ..Self::default()
        }
    }

    pub(super) fn new_process(&mut self) -> usize {
        self.processes += 1;
        self.processes
    }

    pub(super) fn add_load(&mut self, running: u64, runnable: u64) {
        self.total.running += running;
        self.total.runnable += runnable;
    }

    pub(super) fn note_load(&mut self) {
        if nvtx_tool::now() >= self.next_load {
            self.note_load_now();
        }
    }

    pub(super) fn note_load_now(&mut self) {
        let began = crate::procfs::own_cpu_time();
        self.total.time = nvtx_tool::now();
        self.total.idle = idle_time(self.root).unwrap_or(self.total.time);
        self.load.push(self.total);
        self.entries += 1;
        // With hundreds of CPUs that takes milliseconds.
        self.next_load =
            self.total.time + LOAD_PERIOD.max(400 * (crate::procfs::own_cpu_time() - began));
    }

    pub(super) fn call(&mut self, number: i64, is_native: bool) -> u32 {
        *self
            .call_numbers
            .entry((number, is_native))
            .or_insert_with(|| {
                self.calls
                    .push(match syscalls::Sysno::new(number as usize) {
                        _ if number < 0 => "a page fault or a stop".into(),
                        Some(call) if is_native => call.name().into(),
                        _ => format!("system call {number}"),
                    });
                self.calls.len() as u32 - 1
            })
    }

    pub(super) fn stack(&mut self, stack: Vec<Address>) -> u32 {
        *self.stacks.entry(stack).or_insert_with_key(|stack| {
            self.entries += stack.len() / FRAMES_AN_ENTRY;
            self.last_stack = self.last_stack.wrapping_add(1);
            self.last_stack
        })
    }

    pub(super) fn keep_ended(&mut self, process: &Process, thread: samples::Thread) {
        if process.is_recorded {
            add_thread(&mut self.ended, process, thread).has_ended = process.threads == 0;
            self.entries += 4;
        }
    }

    pub(super) fn trim<'a>(
        &'a mut self,
        living: impl ExactSizeIterator<Item = &'a mut samples::Thread>,
    ) {
        if self.entries < MAX_ENTRIES + 8 * living.len() {
            return;
        }
        let middle = self
            .load
            .get(self.load.len() / 2)
            .map_or(0, |load| load.time);
        let since = if self.is_for_ring { middle } else { 0 };
        let mut index = 0;
        self.load.retain(|load| {
            index += 1;
            load.time >= since && (self.is_for_ring || index % 2 == 1)
        });
        let ended_count: usize = self
            .ended
            .values()
            .map(|process| process.threads.len())
            .sum();
        let is_forgotten = |thread: &samples::Thread| {
            thread.last_seen
                < if ended_count > MAX_ENTRIES / 16 {
                    middle
                } else {
                    since
                }
        };
        self.ended.retain(|_, process| {
            process.threads.retain(|thread| !is_forgotten(thread));
            !process.threads.is_empty()
        });
        let (mut used, mut entries) = (std::collections::HashSet::new(), self.load.len());
        let ended = self
            .ended
            .values_mut()
            .flat_map(|process| &mut process.threads);
        for thread in ended.chain(living) {
            if self.is_for_ring {
                forget_before(thread, since)
            } else {
                thin_out(thread)
            }
            used.extend(
                thread
                    .blocks
                    .iter()
                    .chain(&thread.runs)
                    .filter_map(|sighting| sighting.stack),
            );
            entries += 4 + thread.waits.len() + thread.blocks.len() + thread.runs.len();
        }
        self.stacks.retain(|_, number| used.contains(number));
        let frames: usize = self.stacks.keys().map(Vec::len).sum();
        // What is left may be hard to thin out, and must not be gone through at every poll.
        self.entries = (entries + frames / FRAMES_AN_ENTRY).min(MAX_ENTRIES / 4 * 3);
    }

    pub(super) fn export<'a>(
        &self,
        living: impl Iterator<Item = (&'a Process, &'a samples::Thread)>,
        modules: &Modules,
    ) -> Unnamed {
        let mut processes = self.ended.clone();
        for (process, thread) in living.filter(|(process, _)| process.is_recorded) {
            add_thread(&mut processes, process, thread.clone());
        }
        let note = "waits for a CPU and stacks are missing, because this kernel has no /proc/PID/schedstat";
        let samples = Samples {
            version: samples::VERSION,
            clock_offset: nvtx_record_format::clock_offset("self"),
            cpus: std::thread::available_parallelism().map_or(1, |count| count.get() as u32),
            notes: Vec::from_iter(
                (self.lacks_counters && self.stacks.is_empty()).then(|| note.into()),
            ),
            load: self.load.clone(),
            calls: self.calls.clone(),
            processes: processes.into_values().collect(),
            ..Samples::default()
        };
        let stacks = self
            .stacks
            .iter()
            .map(|(stack, &number)| (number, stack.clone()));
        Unnamed {
            samples,
            stacks: stacks.collect(),
            modules: modules.all.clone(),
        }
    }
}

/// The mean time that the CPUs of a process have been idle since the boot.
fn idle_time(process: u32) -> Option<u64> {
    const TICK: u64 = 10_000_000;
    let allowed = nix::sched::sched_getaffinity(nix::unistd::Pid::from_raw(process as i32)).ok()?;
    let (statistics, mut sum, mut count) = (crate::procfs::read_text("/proc/stat").ok()?, 0, 0);
    for line in statistics
        .lines()
        .skip(1)
        .map_while(|line| line.strip_prefix("cpu"))
    {
        let numbers: Vec<u64> = line
            .split(' ')
            .map_while(|word| word.parse().ok())
            .collect();
        if let [cpu, _, _, _, idle, waiting_for_disk, ..] = numbers[..]
            && allowed.is_set(cpu as usize) == Ok(true)
        {
            (sum, count) = (sum + idle + waiting_for_disk, count + 1);
        }
    }
    sum.saturating_mul(TICK).checked_div(count)
}

fn add_thread<'a>(
    processes: &'a mut BTreeMap<usize, samples::Process>,
    process: &Process,
    thread: samples::Thread,
) -> &'a mut samples::Process {
    let kept = processes.entry(process.number).or_default();
    (kept.id, kept.last_seen) = (process.own_id, process.last_seen);
    if thread.id == kept.id {
        kept.name.clone_from(&thread.name);
    }
    // It may have ended before its first poll.
    kept.threads
        .extend((thread.last_seen > 0).then_some(thread));
    kept
}

fn forget_before(thread: &mut samples::Thread, time: u64) {
    // The last wait has the total.
    let old = thread.waits.partition_point(|wait| wait.until < time);
    thread.waits.drain(..old.saturating_sub(1));
    thread.first_seen = thread.first_seen.max(time.min(thread.last_seen));
    let blocks = thread
        .blocks
        .partition_point(|block| block.to < time)
        .min(thread.blocks.len().saturating_sub(1));
    thread.blocks.drain(..blocks);
    thread.runs.retain(|run| run.to >= time);
}

/// Halves the entries. Each that stays stands for more time.
fn thin_out(thread: &mut samples::Thread) {
    let join = |pair: &[Wait]| {
        let (first, last) = (pair[0], pair[pair.len() - 1]);
        let count = pair.iter().map(|wait| wait.count).sum();
        Wait {
            after: first.after,
            count,
            nanos: last.total - (first.total - first.nanos),
            ..last
        }
    };
    thread.waits = thread.waits.chunks(2).map(join).collect();
    let widen = |pair: &[Sighting]| Sighting {
        to: pair[0].from + pair.iter().map(Sighting::nanos).sum::<u64>(),
        ..pair[0]
    };
    thread.runs = thread.runs.chunks(2).map(widen).collect();
    // The long blocks are those that explain anything, and the last may not be over.
    let last = thread.blocks.pop();
    let longer = |pair: &[Sighting]| pair.iter().copied().max_by_key(Sighting::nanos);
    let is_long = |block: &Sighting| block.nanos() > 8 * LOAD_PERIOD;
    let (mut kept, short): (Vec<_>, Vec<_>) = thread.blocks.iter().copied().partition(is_long);
    kept.extend(short.chunks(2).filter_map(longer));
    kept.sort_by_key(|block| block.first);
    kept.extend(last);
    thread.blocks = kept;
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn thinning_keeps_the_sums_and_the_long_blocks() {
        let sighting = |index: u64, nanos| Sighting {
            from: index << 32,
            first: index << 32,
            to: (index << 32) + nanos,
            ..Sighting::default()
        };
        let mut thread = samples::Thread {
            waits: (1..=9)
                .map(|index| Wait {
                    after: index - 1,
                    until: index,
                    count: 1,
                    nanos: 7,
                    total: 7 * index,
                })
                .collect(),
            runs: (0..9).map(|index| sighting(index, 4)).collect(),
            blocks: (0..9)
                .map(|index| sighting(index, if index < 2 { 1 << 30 } else { 5 }))
                .collect(),
            ..samples::Thread::default()
        };
        thin_out(&mut thread);
        let waited: u64 = thread.waits.iter().map(|wait| wait.nanos).sum();
        let ran: u64 = thread.runs.iter().map(Sighting::nanos).sum();
        assert_eq!(
            (thread.waits.len(), waited, thread.runs.len(), ran),
            (5, 63, 5, 36)
        );
        assert_eq!(
            Vec::from_iter(thread.blocks.iter().map(Sighting::nanos)),
            [1 << 30, 1 << 30, 5, 5, 5, 5]
        );
    }
}
