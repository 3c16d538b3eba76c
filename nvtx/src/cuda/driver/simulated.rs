//! A GPU that runs on the simulated clock, for tests of accuracy. All times are nanoseconds.

use super::{Context, Driver, GpuEvent, Handle, NOT_READY};
use crate::cuda::pace::simulated::{now, spend};
use core::cell::RefCell;
use core::ffi::c_char;
use nvtx_support::hash_of;

/// What each call of the driver takes.
const CALL: f64 = 1.5e3;
/// The program's stream.
pub(in crate::cuda) const STREAM: Handle = Handle(10);

#[derive(Clone, Copy, Debug, Default)]
pub(in crate::cuda) struct Settings {
    /// Whether other streams have hardware queues of their own.
    pub(in crate::cuda) has_many_queues: bool,
    pub(in crate::cuda) drift_ppm: f64,
    /// How long work takes to reach a queue, and how much longer it may take.
    pub(in crate::cuda) latency: f64,
    pub(in crate::cuda) jitter: f64,
    /// About how much of other programs' work a queue always holds.
    pub(in crate::cuda) backlog: f64,
}

#[derive(Default)]
struct Gpu {
    settings: Settings,
    /// When each queue will have done all that it holds.
    queues: [f64; 2],
    /// When each event completes.
    events: Vec<f64>,
    draws: u64,
}

thread_local!(static GPU: RefCell<Gpu> = RefCell::default());

/// A number below `most`, the same in every run.
pub(in crate::cuda) fn chance(most: f64) -> f64 {
    let draw = GPU.with_borrow_mut(|gpu| {
        gpu.draws += 1;
        gpu.draws
    });
    most * (hash_of(draw) % 1000) as f64 / 1000.0
}

/// Puts work of this length on a stream, and gives the time of its end.
pub(in crate::cuda) fn enqueue(stream: Handle, length: f64) -> f64 {
    spend(CALL);
    let settings = GPU.with_borrow(|gpu| gpu.settings);
    let arrival = now() + settings.latency + chance(settings.jitter);
    let others = settings.backlog / 2.0 + chance(settings.backlog);
    GPU.with_borrow_mut(|gpu| {
        let free = &mut gpu.queues[usize::from(settings.has_many_queues && stream != STREAM)];
        if *free < arrival + settings.backlog / 2.0 {
            *free = arrival + others;
        }
        *free += length;
        *free
    })
}

/// The true time of an event, on the CPU's clock.
pub(in crate::cuda) fn completion(event: GpuEvent) -> f64 {
    GPU.with_borrow(|gpu| gpu.events[event.0.0])
}

extern "system" fn create(event: &mut GpuEvent, _: u32) -> i32 {
    GPU.with_borrow_mut(|gpu| {
        event.0.0 = gpu.events.len();
        gpu.events.push(0.0);
    });
    0
}

extern "system" fn record(event: GpuEvent, stream: Handle) -> i32 {
    let time = enqueue(stream, 0.0);
    GPU.with_borrow_mut(|gpu| gpu.events[event.0.0] = time);
    0
}

extern "system" fn query(event: GpuEvent) -> i32 {
    spend(CALL);
    if completion(event) <= now() {
        0
    } else {
        NOT_READY
    }
}

/// The GPU's timer has steps of half a microsecond.
extern "system" fn elapsed(ms: &mut f32, from: GpuEvent, to: GpuEvent) -> i32 {
    spend(CALL);
    let rate = 1.0 + GPU.with_borrow(|gpu| gpu.settings.drift_ppm) / 1e6;
    let [from, to] = [from, to].map(|event| (completion(event) * rate / 500.0).floor() * 500.0);
    *ms = ((to - from) / 1e6) as f32;
    0
}

extern "system" fn succeed<A>(_: A) -> i32 {
    0
}

extern "system" fn succeed_with<T>(_: &mut T) -> i32 {
    0
}

extern "system" fn create_stream(_: &mut Handle, _: u32) -> i32 {
    0
}

extern "system" fn is_capturing(_: Handle, _: &mut u32) -> i32 {
    0
}

extern "system" fn describe(_: i32, _: &mut *const c_char) -> i32 {
    0
}

/// The driver of a new GPU for this thread.
pub(in crate::cuda) fn driver(settings: Settings) -> Driver {
    GPU.set(Gpu {
        settings,
        ..Gpu::default()
    });
    Driver {
        cuCtxGetCurrent: succeed_with::<Context>,
        cuCtxSetCurrent: succeed,
        cuEventCreate: create,
        cuEventDestroy: succeed,
        cuEventElapsedTime: elapsed,
        cuEventQuery: query,
        cuEventRecord: record,
        cuGetErrorString: describe,
        cuStreamCreate: create_stream,
        cuStreamDestroy: succeed,
        cuStreamIsCapturing: is_capturing,
        cuThreadExchangeStreamCaptureMode: succeed_with::<u32>,
        cuStreamGetId: None,
    }
}
