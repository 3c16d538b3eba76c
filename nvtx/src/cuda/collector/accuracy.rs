//! How closely device ranges are placed. The pacing, the timeline and the placing are the real ones.
//! The clock and the GPU are simulated, so every run gives the same result.

use super::FLUSH_TIMEOUT;
use crate::Event;
use crate::cuda::driver::Driver;
use crate::cuda::driver::simulated::{self as gpu, STREAM, Settings, chance};
use crate::cuda::pace::simulated::{sleep, spend};
use crate::cuda::pace::{Pace, now};
use crate::cuda::placing::{GOOD, Hurry, Placing};
use crate::cuda::timeline::{Awaited, Timeline};
use crate::owned::OwnedEvent;
use std::collections::VecDeque;

const US: f64 = 1e3;
const MS: f64 = 1e6;
/// What it costs to wake the collector, and how much a sleep may overrun.
const WAKING: f64 = 20.0 * US;
const OVERRUN: f64 = 150.0 * US;

/// One stream's part of the collector.
struct Run {
    driver: Driver,
    timeline: Timeline,
    placing: Placing,
    /// Each with the number of its range, and whether it is the start.
    points: VecDeque<(Awaited, u64, bool)>,
    true_starts: Vec<f64>,
    errors: Vec<f64>,
}

impl Run {
    /// Gives the time at which the kernel ends.
    fn launch(&mut self, length: f64) -> f64 {
        let number = self.true_starts.len() as u64;
        let start = self.record(number, true);
        self.true_starts.push(start);
        gpu::enqueue(STREAM, length);
        self.record(number, false)
    }

    fn record(&mut self, number: u64, is_start: bool) -> f64 {
        let event = self.driver.create_event().unwrap();
        self.points
            .push_back((Awaited::new(event, now()), number, is_start));
        self.driver.record(event, STREAM).unwrap();
        gpu::completion(event)
    }

    fn has_work(&self) -> bool {
        !self.points.is_empty() || self.placing.last_finished().is_some()
    }

    fn is_in_doubt(&self) -> bool {
        let clock = &self.timeline.clock;
        self.has_work() && (clock.doubt_at(now()) > GOOD || self.placing.is_in_doubt(clock))
    }

    /// Gives the length of the pause that follows.
    fn take_turn(&mut self, pace: &mut Pace, is_flushing: bool) -> f64 {
        spend(WAKING);
        while let Some((awaited, number, is_start)) = self.points.front_mut()
            && let Some(stamp) = self.timeline.poll(&self.driver, awaited).unwrap()
        {
            self.timeline.note_progress(stamp.gpu);
            if *is_start {
                self.placing.start(*number, stamp);
            } else {
                self.placing
                    .end(*number, stamp, OwnedEvent::new(Event::new("kernel")));
            }
            self.points.pop_front();
        }
        let is_idle = self.points.is_empty();
        let needs_probe = self
            .placing
            .needs_probe(&self.timeline.clock, now(), is_idle);
        self.timeline.probe(&self.driver, needs_probe).unwrap();
        let hurry = match self.placing.last_finished() {
            _ if !is_flushing || !self.points.is_empty() => Hurry::None,
            Some(finished) if now() - finished > FLUSH_TIMEOUT => Hurry::Now,
            _ => Hurry::OnceKnown,
        };
        self.placing
            .deliver(&self.timeline.clock, now(), hurry, |placed| {
                let error = (placed.start - self.true_starts[self.errors.len()]).abs();
                assert!(
                    error <= placed.doubt + 5.0 * US,
                    "{error} ns out, not {}",
                    placed.doubt
                );
                self.errors.push(error);
            });
        let is_in_doubt = self.is_in_doubt();
        let first = self.points.front().map(|point| point.0.expectation());
        let expected = first.into_iter().chain(self.timeline.expectations());
        let expected: Vec<_> = if is_in_doubt {
            expected.collect()
        } else {
            Vec::new()
        };
        pace.pause(is_in_doubt, expected).as_nanos() as f64 + chance(OVERRUN)
    }
}

/// Ten steps, each of which launches its kernels and waits for them.
fn assert_placed_well(settings: Settings, kernels: usize, length: fn() -> f64) {
    let mut run = Run {
        driver: gpu::driver(settings),
        timeline: Timeline::default(),
        placing: Placing::default(),
        points: VecDeque::new(),
        true_starts: Vec::new(),
        errors: Vec::new(),
    };
    let (mut pace, mut next_turn) = (Pace::new(), now());
    for _ in 0..10 {
        let step_ends = (0..kernels)
            .map(|_| run.launch(length()))
            .fold(0.0, f64::max);
        while next_turn < step_ends {
            sleep(next_turn - now());
            next_turn = run.take_turn(&mut pace, false) + now();
        }
        sleep(step_ends - now());
    }
    while run.has_work() {
        sleep(run.take_turn(&mut pace, true));
    }
    let errors = run.errors;
    let beyond = errors.iter().filter(|&&error| error > 100.0 * US).count();
    assert_eq!(errors.len(), 10 * kernels);
    assert!(
        beyond * 100 <= errors.len() && errors[0] <= 100.0 * US,
        "{settings:?}: {errors:.0?}"
    );
}

/// The last three are in microseconds.
fn settings(drift_ppm: f64, latency: f64, jitter: f64, backlog: f64) -> Settings {
    Settings {
        has_many_queues: false,
        drift_ppm,
        latency: latency * US,
        jitter: jitter * US,
        backlog: backlog * US,
    }
}

#[test]
fn ranges_are_placed_within_100_microseconds_on_shared_queues_with_latency_and_drift() {
    let on_many_queues = Settings {
        has_many_queues: true,
        ..settings(200.0, 400.0, 50.0, 0.0)
    };
    for settings in [
        settings(0.0, 5.0, 0.0, 0.0),
        settings(500.0, 5.0, 0.0, 0.0),
        settings(-500.0, 400.0, 200.0, 0.0),
        settings(-300.0, 5.0, 0.0, 30_000.0),
        settings(500.0, 400.0, 400.0, 5000.0),
        on_many_queues,
    ] {
        assert_placed_well(settings, 20, || 20.0 * MS);
    }
}

#[test]
fn so_are_ranges_of_uneven_length() {
    for settings in [
        settings(0.0, 400.0, 100.0, 0.0),
        settings(-500.0, 5.0, 0.0, 10_000.0),
    ] {
        assert_placed_well(settings, 100, || 0.1 * MS + chance(8.0 * MS));
    }
}
