//! The simulated GPUs.

use crate::settings::{SETTINGS, chance};
use nvtx_support::os;
use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Mutex, MutexGuard};

pub(crate) type Result<T = ()> = std::result::Result<T, i32>;

pub(crate) const INVALID_CONTEXT: i32 = 201;
pub(crate) const NOT_READY: i32 = 600;
const CAPTURE_IMPLICIT: i32 = 906;
const GLOBAL_MODE: u32 = 0;
const RELAXED_MODE: u32 = 2;

thread_local! {
    pub(crate) static CURRENT: Cell<usize> = const { Cell::new(0) };
    pub(crate) static MODE: Cell<u32> = const { Cell::new(GLOBAL_MODE) };
    /// This thread's calls, separated by spaces.
    pub(crate) static CALLS: RefCell<String> = const { RefCell::new(String::new()) };
}

#[derive(Clone)]
pub(crate) enum Kernel {
    Spin(u64),
    ScaleAdd {
        factor: f32,
        x: usize,
        y: usize,
        len: usize,
    },
}

pub(crate) struct Stream {
    pub(crate) id: u64,
    pub(crate) context: usize,
    pub(crate) creator: u32,
    pub(crate) blocking: bool,
    pub(crate) busy_until: u64,
    /// The mode and the kernels so far.
    pub(crate) capture: Option<(u32, Vec<Kernel>)>,
}

#[derive(Clone, Copy)]
pub(crate) enum Recorded {
    Never,
    At(u64),
    InCapture,
}

/// A hardware queue.
#[derive(Default)]
struct Queue {
    /// When it will have done all that it holds, and when it will have passed its last barrier.
    busy_until: u64,
    barrier: u64,
}

pub(crate) struct Gpu {
    /// How often each primary context is retained. A context's handle is 0x1000 plus its device.
    pub(crate) retained: [u32; 2],
    /// By handle. A default stream's key is made from its context, and its thread if it has one.
    pub(crate) streams: BTreeMap<u64, Stream>,
    pub(crate) events: BTreeMap<usize, (usize, Recorded)>,
    /// The events that were made without timing.
    pub(crate) untimed: BTreeSet<usize>,
    /// By context and number.
    queues: BTreeMap<(usize, u64), Queue>,
    /// The collector's records, and the streams that it has made.
    pub(crate) probes: [u64; 2],
    /// The CPU time of each record by a thread that is not relaxed, as the GPU stamped it.
    pub(crate) stamps: Vec<u64>,
    pub(crate) graphs: Vec<Vec<Kernel>>,
    /// The start and end of each kernel on the CPU's clock, in the order of launch.
    pub(crate) kernels: Vec<[u64; 2]>,
    pub(crate) next_id: u64,
    pub(crate) events_made: u64,
    pub(crate) sticky: Option<i32>,
    pub(crate) fail_once: Option<(String, i32)>,
    pub(crate) exiting: bool,
}

pub(crate) fn lock() -> MutexGuard<'static, Gpu> {
    static GPU: Mutex<Gpu> = Mutex::new(Gpu {
        retained: [0; 2],
        streams: BTreeMap::new(),
        events: BTreeMap::new(),
        untimed: BTreeSet::new(),
        queues: BTreeMap::new(),
        probes: [0; 2],
        stamps: Vec::new(),
        graphs: Vec::new(),
        kernels: Vec::new(),
        next_id: 10,
        events_made: 0,
        sticky: None,
        fail_once: None,
        exiting: false,
    });
    GPU.lock().unwrap()
}

pub(crate) fn now() -> u64 {
    (i128::from(os::ticks()) * 1_000_000_000 / i128::from(os::ticks_per_second())) as u64
}

/// What the GPU's clock reads at a CPU time, in steps of half a microsecond.
pub(crate) fn gpu_clock(time: u64) -> u64 {
    let gain = i128::from(time) * i128::from(SETTINGS.drift_ppm) / 1_000_000;
    let noise = nvtx_support::hash_of(time) % (2 * SETTINGS.noise + 1);
    (987_654_321_000 + time + noise - SETTINGS.noise).saturating_add_signed(gain as i64) / 500 * 500
}

pub(crate) fn broken(rule: &str) -> ! {
    unsafe extern "C" {
        safe fn _exit(status: i32) -> !;
    }
    eprintln!("CUDA rule broken: {rule}");
    _exit(99)
}

impl Gpu {
    pub(crate) fn check_context(&self, context: usize) -> Result<usize> {
        match self.retained.get(context.wrapping_sub(0x1000)) {
            None => Err(INVALID_CONTEXT),
            Some(0) => broken("a context was used after its last release"),
            Some(_) => Ok(context),
        }
    }

    pub(crate) fn current(&self) -> Result<usize> {
        self.check_context(CURRENT.get())
    }

    pub(crate) fn new_stream(&mut self, context: usize, blocking: bool) -> Stream {
        self.next_id += 1;
        Stream {
            id: self.next_id,
            context,
            creator: os::thread_id(),
            blocking,
            busy_until: 0,
            capture: None,
        }
    }

    /// Like the strictest drivers, this wants some context to be current even for a created stream.
    pub(crate) fn stream(&mut self, handle: usize) -> Result<&mut Stream> {
        if handle > 2 {
            let context = self
                .streams
                .get(&(handle as u64))
                .unwrap_or_else(|| broken("a stream was used after it was destroyed"))
                .context;
            self.check_context(context)?;
            if CURRENT.get() == 0 {
                return Err(INVALID_CONTEXT);
            }
            return Ok(self.streams.get_mut(&(handle as u64)).unwrap());
        }
        let context = self.current()?;
        if handle < 2
            && self.streams.values().any(|stream| {
                stream.blocking && stream.context == context && stream.capture.is_some()
            })
        {
            return Err(CAPTURE_IMPLICIT);
        }
        let key = (context as u64) << 40
            | if handle == 2 {
                u64::from(os::thread_id())
            } else {
                0
            };
        if !self.streams.contains_key(&key) {
            let fresh = self.new_stream(context, handle == 2);
            self.streams.insert(key, fresh);
        }
        Ok(self.streams.get_mut(&key).unwrap())
    }

    /// For calls that would invalidate a capture where `stream` only reports one.
    pub(crate) fn stream_for_work(&mut self, handle: usize) -> Result<&mut Stream> {
        self.stream(handle).inspect_err(|&code| {
            if code == CAPTURE_IMPLICIT {
                broken("the legacy stream was used during a blocking stream's capture");
            }
        })
    }

    pub(crate) fn event(&mut self, handle: usize) -> Result<(usize, &mut Recorded)> {
        let context = self
            .events
            .get(&handle)
            .unwrap_or_else(|| broken("an event was used after it was destroyed"))
            .0;
        Ok((
            self.check_context(context)?,
            &mut self.events.get_mut(&handle).unwrap().1,
        ))
    }

    /// When an event completes, for a caller that means to look or wait.
    pub(crate) fn completion(&mut self, event: usize) -> Result<u64> {
        if MODE.get() != RELAXED_MODE
            && self
                .streams
                .values()
                .any(|stream| matches!(stream.capture, Some((GLOBAL_MODE, _))))
        {
            broken("an event was queried during a global capture, by a thread that is not relaxed");
        }
        match *self.event(event)?.1 {
            Recorded::Never => Ok(0),
            Recorded::At(time) => Ok(time),
            Recorded::InCapture => broken("an event that was recorded during capture was queried"),
        }
    }

    /// Puts work of this length on a stream, and gives when it starts. An event with timing is a
    /// barrier: it waits for all that its queue holds, and all later work waits for it.
    pub(crate) fn enqueue(
        &mut self,
        handle: usize,
        duration: u64,
        is_barrier: bool,
    ) -> Result<u64> {
        let stream = self.stream_for_work(handle)?;
        let (queue, stream_is_free) = (
            (stream.context, stream.id % SETTINGS.queues),
            stream.busy_until,
        );
        let arrival = now() + SETTINGS.latency + chance(SETTINGS.jitter);
        let queue = self.queues.entry(queue).or_default();
        // The other work comes in pieces of uneven length.
        if SETTINGS.backlog > 0 && queue.busy_until < arrival + SETTINGS.backlog / 2 {
            queue.busy_until = arrival + SETTINGS.backlog / 2 + chance(SETTINGS.backlog);
            queue.barrier = queue.busy_until;
        }
        let mut start = arrival.max(stream_is_free).max(queue.barrier);
        if is_barrier {
            start = start.max(queue.busy_until);
            queue.barrier = start;
        }
        queue.busy_until = queue.busy_until.max(start + duration);
        self.stream_for_work(handle)?.busy_until = start + duration;
        Ok(start)
    }

    /// A kernel's effect is immediate, which is right for any program whose streams do not race.
    pub(crate) unsafe fn launch(&mut self, stream: usize, kernel: Kernel) -> Result {
        if let Some((_, kernels)) = &mut self.stream_for_work(stream)?.capture {
            kernels.push(kernel);
            return Ok(());
        }
        let duration = match kernel {
            Kernel::Spin(nanos) => nanos,
            Kernel::ScaleAdd { factor, x, y, len } => {
                for index in 0..len {
                    *(y as *mut f32).add(index) += factor * *(x as *const f32).add(index);
                }
                200_000 + len as u64
            }
        };
        let start = self.enqueue(stream, duration, false)?;
        self.kernels.push([start, start + duration]);
        Ok(())
    }
}
