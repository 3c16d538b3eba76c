//! Fits a line by gradient descent, and reports on it with NVTX's extensions: structured payloads,
//! counters, deferred events, annotated functions, a mutex and a memory pool.

use nvtx::deferred::Track;
use nvtx::memory::Heap;
use nvtx::resource::Resource;
use nvtx::sync::Mutex;
use nvtx::{Counter, Domain};
use std::time::Instant;

static TRAIN: Domain = Domain::new("train");
static REMAINING: Counter<i64> = Counter::new("epochs left")
    .domain(&TRAIN)
    .unit("epochs")
    .limits(0.0, 5.0);
static LOSS: Counter<f64> = Counter::new("loss").domain(&TRAIN);
static WEIGHTS: Counter<Line> = Counter::new("weights").domain(&TRAIN);
static HISTORY: Track = Track::new("history");
static MODEL: Mutex<Line> = Mutex::in_domain(
    &TRAIN,
    "model",
    Line {
        slope: 0.0,
        offset: 0.0,
    },
);

#[derive(Clone, Copy, nvtx::Payload)]
struct Line {
    slope: f64,
    offset: f64,
}

#[derive(nvtx::Payload)]
enum Phase {
    Warmup,
    Steady,
}

#[derive(nvtx::Payload)]
struct Batch<'a> {
    shard: &'a str,
    epoch: u32,
    phase: Phase,
    optimizer: &'a str,
    shape: [usize; 2],
    #[nvtx(rename = "is last")]
    is_last: bool,
    #[nvtx(skip)]
    points: &'a [(f64, f64)],
}

/// Gives the mean squared error before the step.
#[nvtx::annotate(domain: TRAIN, payload: batch)]
fn step(batch: &Batch<'_>) -> f64 {
    let mut line = MODEL.lock();
    let mean = |term: &dyn Fn(f64, f64) -> f64| {
        batch
            .points
            .iter()
            .map(|&(x, y)| term(x, line.slope * x + line.offset - y))
            .sum::<f64>()
            / batch.points.len() as f64
    };
    let (loss, slope, offset) = (
        mean(&|_, error| error * error),
        mean(&|x, error| x * error),
        mean(&|_, error| error),
    );
    *line = Line {
        slope: line.slope - 2.5 * slope,
        offset: line.offset - offset,
    };
    WEIGHTS.sample(&line);
    loss
}

fn main() {
    let points: Vec<_> = (-5000..=5000)
        .map(|x| f64::from(x) / 5e3)
        .map(|x| (x, 3.0 * x + 1.0))
        .collect();
    let _name = Resource::pointer(&TRAIN, points.as_ptr(), "points");
    let (address, size) = (points.as_ptr() as u64, size_of_val(&points[..]));
    let pool = Heap::new(&TRAIN, address, size, "data pool");
    let region = pool.region(address, size);
    region.set_name("shard 0");

    let mut timings = Vec::new();
    for epoch in 0..5 {
        let phase = if epoch == 0 {
            Phase::Warmup
        } else {
            Phase::Steady
        };
        let batch = Batch {
            shard: "train-00",
            epoch,
            phase,
            optimizer: "sgd",
            shape: [points.len(), 2],
            is_last: epoch == 4,
            points: &points,
        };
        let start = Instant::now();
        LOSS.sample(step(&batch));
        timings.push((start, Instant::now()));
        REMAINING.sample(4 - i64::from(epoch));
    }

    if TRAIN.is_enabled() {
        let mut history = HISTORY.batch();
        for (epoch, &(start, end)) in timings.iter().enumerate() {
            history.range(
                nvtx::Event::new("epoch").domain(&TRAIN).payload(epoch),
                start,
                end,
            );
        }
    }
    let line = *MODEL.lock();
    println!(
        "y = {:.2}x + {:.2}\n{}",
        line.slope,
        line.offset,
        nvtx::status()
    );
}
