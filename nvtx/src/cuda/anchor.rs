//! Ties a GPU's clock to the CPU's, through an event whose CPU time is known.
//!
//! The clocks drift, and `cuEventElapsedTime` is an `f32` that coarsens with distance, so the
//! anchor is renewed while it is in use.

use super::driver::{Driver, GpuEvent, Handle, Result};
use std::time::{Duration, Instant};

const LIFETIME: Duration = Duration::from_millis(50);
/// An attempt this tight is taken at once.
const GOOD: Duration = Duration::from_micros(30);
/// How long to spin on one attempt. A late one is picked up at the next renewal.
const SPIN: Duration = Duration::from_micros(250);
const ATTEMPTS: usize = 5;
/// The worst drift expected, as one part in this many.
const DRIFT: u32 = 5_000;

/// All methods need the context to be current.
#[derive(Default)]
pub(super) struct Anchor {
    /// Ours, and idle, so that an event on it completes at once.
    stream: Option<Handle>,
    fix: Option<Fix>,
    spare: Option<GpuEvent>,
    /// When `spare` was recorded, while it is still on its way.
    sent: Option<Instant>,
    tried: Option<Instant>,
}

#[derive(Clone, Copy)]
struct Fix {
    event: GpuEvent,
    at: Instant,
    /// The width of the window in which the GPU stamped the event.
    doubt: Duration,
}

impl Anchor {
    /// When a completed event happened, or `None` while the clocks are not tied yet.
    pub(super) fn time_of(&mut self, driver: &Driver, event: GpuEvent) -> Result<Option<Instant>> {
        if self.fix.is_none() || self.tried.is_none_or(|tried| tried.elapsed() > LIFETIME) {
            self.renew(driver)?;
        }
        let Some(fix) = self.fix else { return Ok(None) };
        let seconds = driver.seconds_between(fix.event, event)?;
        let distance = Duration::try_from_secs_f64(seconds.abs()).unwrap_or_default();
        let time = if seconds < 0.0 { fix.at.checked_sub(distance) } else { fix.at.checked_add(distance) };
        Ok(Some(time.unwrap_or(fix.at)))
    }

    fn renew(&mut self, driver: &Driver) -> Result<()> {
        let stream = self.stream.map_or_else(|| driver.create_stream(), Ok)?;
        self.stream = Some(stream);
        for _ in 0..ATTEMPTS {
            let event = self.spare.map_or_else(|| driver.create_event(), Ok)?;
            self.spare = Some(event);
            let sent = self.sent.unwrap_or_else(Instant::now);
            if self.sent.is_none() {
                driver.record(event, stream)?;
            }
            self.sent = Some(sent);
            // Streams share hardware queues, so ours may be stuck behind the program's work.
            while !driver.is_complete(event)? {
                if sent.elapsed() > SPIN {
                    self.tried = Some(Instant::now());
                    return Ok(());
                }
                core::hint::spin_loop();
            }
            self.sent = None;
            let doubt = sent.elapsed();
            if self.fix.is_none_or(|old| doubt < old.doubt + old.at.elapsed() / DRIFT) {
                self.spare = self.fix.replace(Fix { event, at: sent + doubt / 2, doubt }).map(|old| old.event);
            }
            if doubt <= GOOD {
                break;
            }
        }
        self.tried = Some(Instant::now());
        Ok(())
    }

    pub(super) fn destroy(self, driver: &Driver) -> Result<()> {
        self.spare
            .into_iter()
            .chain(self.fix.map(|fix| fix.event))
            .try_for_each(|event| driver.destroy_event(event))?;
        self.stream.map_or(Ok(()), |stream| driver.destroy_stream(stream))
    }
}
