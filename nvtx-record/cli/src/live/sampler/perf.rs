//! The stacks of running threads, which the kernel copies for us at intervals of their CPU time.

use nvtx_record_stacks::Registers;
use perf_event::data::Record;
use perf_event::events::Software;
use perf_event::{Builder, Clock, SampleFlag};
use std::io::ErrorKind;
use std::sync::Arc;

/// The kernel's numbers for the frame, stack and instruction pointers, as bits.
const REGISTERS: u64 = 0b111 << 6;
const STACK_BYTES: u32 = 24 << 10;
const BUFFER_BYTES: usize = 128 << 10;
/// The buffers are locked memory.
const MAX_EVENTS: usize = 128;
/// After a failure, no event is opened for so many nanoseconds.
const PAUSE: u64 = 200_000_000;
/// The kernel sets a timer at each switch of a sampled thread, which takes microseconds in a virtual
/// machine. So a thread that switches often is sampled between only one pair of polls in so many.
const TURNS: u64 = 16;

pub(super) struct Perf {
    period: u64,
    is_denied: bool,
    next_try: u64,
    /// Each open event has a clone.
    events: Arc<()>,
}

pub(super) struct Event {
    sampler: perf_event::Sampler,
    period: u64,
    /// How many periods a sample of the present turn stands for. 0 if it is switched off.
    weight: u64,
    turn: u64,
    _counted: Arc<()>,
}

impl Perf {
    /// `process` is one to try it on.
    pub(super) fn new(process: u32) -> Self {
        // All the CPUs together give at most about a thousand samples a second.
        let cpus = std::thread::available_parallelism().map_or(1, |count| count.get() as u64);
        let mut perf = Self {
            period: cpus.clamp(4, 50) * 1_000_000,
            is_denied: false,
            next_try: 0,
            events: Arc::new(()),
        };
        let is_denied = |error: std::io::Error| {
            error.raw_os_error() != Some(libc::ESRCH) && error.kind() != ErrorKind::Interrupted
        };
        perf.is_denied = perf.counter(process).is_err_and(is_denied);
        perf
    }

    fn counter(&self, thread: u32) -> std::io::Result<perf_event::Counter> {
        Builder::new(Software::CPU_CLOCK)
            .observe_pid(thread as i32)
            .sample_period(self.period)
            .sample(SampleFlag::TIME | SampleFlag::REGS_USER | SampleFlag::STACK_USER)
            .sample_regs_user(REGISTERS)
            .sample_stack_user(STACK_BYTES)
            .clockid(Clock::MONOTONIC)
            .enabled(true)
            .build()
    }

    pub(super) fn open(&mut self, thread: u32) -> Option<Event> {
        if self.is_denied
            || Arc::strong_count(&self.events) > MAX_EVENTS
            || nvtx_tool::now() < self.next_try
        {
            return None;
        }
        match self
            .counter(thread)
            .and_then(|counter| counter.sampled(BUFFER_BYTES))
        {
            Ok(sampler) => Some(Event {
                sampler,
                period: self.period,
                weight: 1,
                turn: thread.into(),
                _counted: Arc::clone(&self.events),
            }),
            Err(error) if error.raw_os_error() == Some(libc::ESRCH) => None,
            Err(_) => {
                self.next_try = nvtx_tool::now() + PAUSE;
                None
            }
        }
    }

    pub(super) fn note(&self) -> Option<String> {
        let note = "running threads have no stacks, because perf is denied here: run `sudo sysctl \
                    kernel.perf_event_paranoid=2`, or give the container --cap-add PERFMON";
        self.is_denied.then(|| note.into())
    }
}

impl Event {
    /// Decides whether to sample until the next poll.
    pub(super) fn take_turn(&mut self, switches_often: bool) {
        self.turn += 1;
        let weight = match (switches_often, self.turn % TURNS) {
            (false, _) => 1,
            (true, 0) => TURNS,
            (true, _) => 0,
        };
        if self.weight == 0 && weight > 0 {
            let _ = self.sampler.enable();
        } else if self.weight > 0 && weight == 0 {
            let _ = self.sampler.disable();
        }
        self.weight = weight;
    }

    /// Gives each new sample's time, the nanoseconds of CPU time that it stands for, its registers
    /// and the copy of its stack.
    pub(super) fn drain(&mut self, mut take: impl FnMut(u64, u64, Registers, &[u8])) {
        while let Some(record) = self.sampler.next_record() {
            if let Ok(Record::Sample(sample)) = record.parse_record()
                && let (Some(time), Some(registers), Some(copy)) =
                    (sample.time(), sample.regs_user(), sample.stack_user())
                && let [frame, stack, instruction] = registers.regs[..]
            {
                take(
                    time,
                    self.period * self.weight.max(1),
                    Registers {
                        instruction,
                        stack,
                        frame: Some(frame),
                    },
                    copy,
                );
            }
        }
    }
}
