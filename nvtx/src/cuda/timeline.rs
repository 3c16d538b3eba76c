//! One context's events on one GPU timeline, and the probes that add evidence about its clock.
//!
//! All methods that take the driver need the context to be current.

use super::clock::{Clock, Window};
use super::driver::{Driver, GpuEvent, Handle, Result};
use super::pace::{self, Expectation, now};
use std::collections::VecDeque;

/// `cuEventElapsedTime` is an `f32` that coarsens with distance, so the reference moves up this
/// often.
const REFERENCE_LIFE: f64 = 1e9;
const PROBE_EVERY: f64 = 20e6;
/// Probes wait behind the program's work on a shared queue, so several may be on their way.
const MAX_PROBES: usize = 16;
/// On an idle queue a probe is back within this time, which is too short to sleep through.
const PROBE_SPIN: f64 = 25e3;
/// Events closer than this are one moment of the GPU's work, such as an end and the next start.
const SAME_MOMENT: f64 = 200e3;

/// An event that was recorded and has not been seen complete.
#[derive(Clone, Copy, Debug)]
pub(super) struct Awaited {
    pub(super) event: GpuEvent,
    recorded: f64,
    /// The latest time at which it was known not to have happened.
    not_before: f64,
}

impl Awaited {
    /// `recorded` is a time just before the record.
    pub(super) fn new(event: GpuEvent, recorded: f64) -> Self {
        Self {
            event,
            recorded,
            not_before: recorded,
        }
    }

    pub(super) fn expectation(&self) -> Expectation {
        Expectation::JustRecorded(self.recorded)
    }
}

/// An event that has happened.
#[derive(Clone, Copy, Debug)]
pub(super) struct Stamp {
    /// Nanoseconds on the GPU's clock.
    pub(super) gpu: f64,
    pub(super) window: Window,
}

#[derive(Default)]
pub(super) struct Timeline {
    pub(super) clock: Clock,
    /// A completed event that the others are measured from, and its GPU time.
    reference: Option<(GpuEvent, f64)>,
    /// The GPU times of the last two moments at which events completed.
    moments: [Option<f64>; 2],
    /// Ours, for the probes.
    stream: Option<Handle>,
    probes: VecDeque<Awaited>,
    next_probe: f64,
    /// Events that are free for probes.
    spare: Vec<GpuEvent>,
}

impl Timeline {
    /// Asks whether an event has happened. If it has, `awaited.event` is afterwards some event
    /// that is free to use again.
    pub(super) fn poll(&mut self, driver: &Driver, awaited: &mut Awaited) -> Result<Option<Stamp>> {
        let asked = now();
        if !driver.is_complete(awaited.event)? {
            awaited.not_before = asked;
            return Ok(None);
        }
        let window = Window {
            from: awaited.not_before,
            until: now(),
        };
        let gpu = match self.reference {
            Some((event, time)) => time + 1e9 * driver.seconds_between(event, awaited.event)?,
            None => 0.0,
        };
        if self
            .reference
            .is_none_or(|(_, time)| gpu - time > REFERENCE_LIFE)
        {
            let free = self
                .reference
                .map_or_else(|| driver.create_event(), |(event, _)| Ok(event))?;
            self.reference = Some((core::mem::replace(&mut awaited.event, free), gpu));
        }
        self.clock.observe(gpu, window);
        Ok(Some(Stamp { gpu, window }))
    }

    /// Notes that the program's work reached this GPU time, which hints at when it next will.
    pub(super) fn note_progress(&mut self, gpu: f64) {
        let [before, last] = self.moments;
        self.moments = match last {
            Some(last) if gpu < last + SAME_MOMENT => [before, Some(gpu.max(last))],
            _ => [last, Some(gpu)],
        };
    }

    /// When events are likely to complete. GPU work is repetitive, so the last gap may well repeat.
    pub(super) fn expectations(&self) -> impl Iterator<Item = Expectation> {
        let next = match self.moments {
            [Some(before), Some(last)] => self.clock.window(last + (last - before)),
            _ => None,
        };
        next.map(Expectation::Predicted)
            .into_iter()
            .chain(self.probes.front().map(Awaited::expectation))
    }

    /// Sends a probe if one is `wanted` and due, and takes in those that have come back.
    pub(super) fn probe(&mut self, driver: &Driver, wanted: bool) -> Result<()> {
        let mut spin_until = 0.0;
        if wanted && now() >= self.next_probe && self.probes.len() < MAX_PROBES {
            self.next_probe = now() + PROBE_EVERY;
            self.send_probe(driver)?;
            spin_until = if self.probes.len() == 1 {
                now() + PROBE_SPIN
            } else {
                0.0
            };
        }
        while let Some(mut probe) = self.probes.pop_front() {
            let stamp = self.poll(driver, &mut probe);
            if matches!(stamp, Ok(None)) {
                self.probes.push_front(probe);
                if now() >= spin_until {
                    break;
                }
                continue;
            }
            self.spare.push(probe.event);
            // One that had to wait came right after some of the program's work.
            if let Some(stamp) =
                stamp?.filter(|stamp| stamp.window.from > probe.recorded + pace::LATENCY)
            {
                self.note_progress(stamp.gpu);
            }
        }
        Ok(())
    }

    fn send_probe(&mut self, driver: &Driver) -> Result<()> {
        let stream = self.stream.map_or_else(|| driver.create_stream(), Ok)?;
        self.stream = Some(stream);
        let event = self.spare.pop().map_or_else(|| driver.create_event(), Ok)?;
        let probe = Awaited::new(event, now());
        driver
            .record(event, stream)
            .inspect_err(|_| self.spare.push(event))?;
        self.probes.push_back(probe);
        Ok(())
    }

    /// Neither call waits for the probes that are still on their way.
    pub(super) fn destroy(self, driver: &Driver) -> Result<()> {
        let probes = self.probes.iter().map(|probe| probe.event);
        let mut events = probes
            .chain(self.spare)
            .chain(self.reference.map(|(event, _)| event));
        events.try_for_each(|event| driver.destroy_event(event))?;
        self.stream
            .map_or(Ok(()), |stream| driver.destroy_stream(stream))
    }
}
