//! The tool's clock, and times on other clocks converted to it.
//!
//! `system` has the clocks that we can read ourselves, and `synced` those that a client maps to
//! others. `sources` reads a client's clock through the function that it gave for that.

mod points;
pub(crate) mod sources;
pub(crate) mod synced;
mod system;

pub use system::cycles;
pub(crate) use system::start;

use crate::registry::DomainId;
use crate::{Fault, Unsupported};
use nvtx_support::os;
use nvtx_sys::*;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// Nanoseconds on the system's monotonic clock, which all processes of a machine share.
#[inline]
pub fn now() -> u64 {
    from_ticks(os::ticks()).max(0) as u64
}

#[inline]
fn from_ticks(ticks: i64) -> i64 {
    match os::ticks_per_second() {
        1_000_000_000 => ticks,
        rate => (i128::from(ticks) * 1_000_000_000 / i128::from(rate))
            .try_into()
            .unwrap_or(i64::MIN),
    }
}

/// When a client first asked for the time.
static FIRST_GIVEN: AtomicU64 = AtomicU64::new(u64::MAX);

/// The answer to `nvtxTimestampGet`.
pub(crate) fn give_time() -> i64 {
    let time = now();
    if FIRST_GIVEN.load(Relaxed) > time {
        FIRST_GIVEN.fetch_min(time, Relaxed);
    }
    time as i64
}

/// Maps one clock to another: the two read `from` and `to` at one moment.
#[derive(Clone, Copy, Debug)]
struct Line {
    from: i64,
    to: i64,
    /// How many ticks of the second clock go to one of the first.
    slope: f64,
}

impl Line {
    fn at(self, time: i64) -> Option<i64> {
        let since = time.checked_sub(self.from)?;
        // A float would round a large count of nanoseconds.
        let scaled = if self.slope == 1.0 {
            since
        } else {
            (since as f64 * self.slope).round() as i64
        };
        self.to
            .checked_add(scaled)
            .filter(|_| scaled.unsigned_abs() < i64::MAX as u64)
    }
}

/// Converts the times of one event or batch. It reads each of the system's clocks once, so that the
/// distances between those times stay exact.
pub(crate) struct Converter {
    domain: DomainId,
    /// The clock that was read last, and its line to ours.
    last: Option<(u64, Line)>,
}

impl Converter {
    pub(crate) fn new(domain: DomainId) -> Self {
        Self { domain, last: None }
    }

    /// A time on a predefined or registered clock, or on none that was named. If it cannot be
    /// converted, the reason is counted.
    pub(crate) fn convert(&mut self, clock: Option<u64>, time: i64) -> Option<u64> {
        let converted = match clock {
            Some(nvtx_sys::__private::CLOCK) => Ok(from_ticks(time)),
            Some(NVTX_TIMESTAMP_TYPE_TOOL_PROVIDED) => Ok(time),
            Some(clock) if !synced::is_known(self.domain, clock) => {
                Fault::UnknownClock.report();
                return None;
            }
            Some(clock) => synced::convert(self, clock, time),
            // It can only be one that we gave out ourselves.
            None if (FIRST_GIVEN.load(Relaxed)..=now()).contains(&(time as u64)) => Ok(time),
            None => Err(Unsupported::UnstatedClock),
        };
        let time = converted.and_then(|time| time.try_into().map_err(|_| Unsupported::DistantTime));
        time.map_err(Unsupported::report).ok()
    }

    /// A time on one of `NVTX_TIMESTAMP_TYPE_*`, by reading that clock.
    fn by_reading(&mut self, kind: u64, time: i64) -> Result<i64, Unsupported> {
        self.line(kind, || system::line(kind, time))?
            .at(time)
            .ok_or(Unsupported::DistantTime)
    }

    /// A clock's line, which is made only if another was used last.
    fn line(
        &mut self,
        clock: u64,
        make: impl FnOnce() -> Result<Line, Unsupported>,
    ) -> Result<Line, Unsupported> {
        match self.last {
            Some((last, line)) if last == clock => Ok(line),
            _ => Ok(self.last.insert((clock, make()?)).1),
        }
    }
}
