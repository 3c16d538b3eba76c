//! Counters and their samples.

use super::extensions::register_in;
use super::submission::Submission;
use crate::decode::counter::{COUNTERS, Counter};
use crate::decode::fields::Usage;
use crate::decode::payload::Payloads;
use crate::decode::roles::{Purpose, Timestamp};
use crate::decode::semantics::Semantics;
use crate::decode::types::Type;
use crate::decode::{array, read, read_sized};
use crate::fault::OrFault;
use crate::receiver::{Number, Reading, Receiver, Values};
use crate::registry::DomainId;
use crate::scope::Scope;
use crate::text;
use crate::{Fault, Unsupported};
use nvtx_support::scratch::with_values;
use nvtx_sys::*;
use std::ffi::c_void;

/// When a sample was taken.
#[derive(Clone, Copy)]
pub(super) enum Time {
    Now,
    Given(i64),
    /// One of its entries says.
    Embedded,
}

pub(super) unsafe extern "C" fn register_counter(
    domain: nvtxDomainHandle_t,
    from: *const nvtxCounterAttr_t,
) -> u64 {
    register_in(domain, |domain| {
        let given = read_sized(nvtxCounterAttr_t::ZERO, from)?;
        let semantics = Semantics::read(given.semantics);
        let largest = Type::of(domain, given.schemaId).and_then(Type::largest);
        let in_unit =
            |limit: Option<f64>| Some(semantics.measure?.scaled(limit?, largest).unwrap_or(limit?));
        let (min, max) = semantics
            .measure
            .map(|measure| measure.limits)
            .unwrap_or_default();
        let counter = Counter {
            name: text::optional(given.name)
                .or_fault(Fault::NullPointer)
                .unwrap_or(""),
            unit: semantics.measure.and_then(|measure| measure.unit),
            limits: (in_unit(min), in_unit(max)),
            schema: given.schemaId,
            largest,
            semantics: Semantics {
                scope: semantics.scope.or(Scope::of(given.scopeId)),
                ..semantics
            },
        };
        COUNTERS.add(domain, given.counterId, counter)
    })
}

fn find(domain: nvtxDomainHandle_t, id: u64) -> Option<(DomainId, &'static Counter)> {
    let domain = DomainId::of(domain);
    Some((
        domain,
        COUNTERS.get(domain, id).or_fault(Fault::UnknownHandle)?,
    ))
}

/// `value` is the same as `number`.
fn sample_number<R: Receiver>(domain: nvtxDomainHandle_t, id: u64, number: Number, value: f64) {
    let Some((domain, counter)) = find(domain, id) else {
        return;
    };
    let largest = counter
        .largest
        .filter(|_| matches!(number, Number::Signed(_)));
    let scaled = counter
        .semantics
        .measure
        .and_then(|measure| measure.scaled(value, largest));
    let scope = counter.semantics.scope.and_then(|scope| scope.name(domain));
    R::sample(
        Reading {
            domain,
            counter,
            time: None,
            scope,
        },
        Values::Number(scaled.map_or(number, Number::Float)),
    );
}

pub(super) unsafe extern "C" fn sample_integer<R: Receiver>(
    domain: nvtxDomainHandle_t,
    id: u64,
    value: i64,
) {
    sample_number::<R>(domain, id, Number::Signed(value), value as f64);
}

pub(super) unsafe extern "C" fn sample_float<R: Receiver>(
    domain: nvtxDomainHandle_t,
    id: u64,
    value: f64,
) {
    sample_number::<R>(domain, id, Number::Float(value), value);
}

pub(super) unsafe extern "C" fn sample_bytes<R: Receiver>(
    domain: nvtxDomainHandle_t,
    id: u64,
    values: *const c_void,
    size: usize,
) {
    if let Some((domain, counter)) = find(domain, id) {
        let payloads = Payloads::record(
            domain,
            Usage::Sample(counter),
            counter.schema,
            array(values.cast(), size),
            None,
        );
        deliver::<R>(&mut Submission::new(domain), counter, payloads, Time::Now);
    }
}

/// An unchanged counter needs no sample, since its last one holds.
pub(super) unsafe extern "C" fn sample_nothing<R: Receiver>(
    handle: nvtxDomainHandle_t,
    id: u64,
    reason: u8,
) {
    /// Enough zeros for a group whose size varies.
    const SOME_ZEROS: usize = 4096;
    let Some((domain, counter)) = find(handle, id) else {
        return;
    };
    match (
        reason,
        Type::of(domain, counter.schema).filter(|kind| kind.schema().is_some()),
    ) {
        (NVTX_COUNTER_SAMPLE_ZERO, Some(group)) => {
            let size = group.fixed_size().unwrap_or(SOME_ZEROS);
            with_values::<u8, 64, _>(size, u8::default, |zeros| {
                sample_bytes::<R>(handle, id, zeros.as_ptr().cast(), zeros.len())
            });
        }
        (NVTX_COUNTER_SAMPLE_ZERO, None) => sample_integer::<R>(handle, id, 0),
        (NVTX_COUNTER_SAMPLE_UNCHANGED, _) => {}
        _ => Unsupported::UnavailableSample.report(),
    }
}

pub(super) unsafe extern "C" fn sample_batch<R: Receiver>(
    domain: nvtxDomainHandle_t,
    from: *const nvtxCounterBatch_t,
) {
    let Some(batch) = read(from) else { return };
    let Some((domain, counter)) = find(domain, batch.counterId) else {
        return;
    };
    let times = array(
        batch.timestamps,
        if batch.timestamps.is_null() {
            0
        } else {
            batch.timestampsSize / 8
        },
    );
    let bytes = array(batch.counters.cast(), batch.countersSize);
    let samples =
        Payloads::record(domain, Usage::Sample(counter), counter.schema, bytes, None).records();
    // The first time and the interval, for a batch whose samples are evenly spaced.
    let spacing = match (batch.flags >> 32 << 32, times) {
        (NVTX_COUNTER_BATCH_FLAG_BEGINTIME_INTERVAL_PAIR, &[begin, interval, ..]) => {
            Some((begin, interval))
        }
        (NVTX_COUNTER_BATCH_FLAG_ENDTIME_INTERVAL_PAIR, &[end, interval, ..]) => Some((
            end.saturating_sub(interval.saturating_mul(samples.clone().count() as i64 - 1)),
            interval,
        )),
        _ => None,
    };
    let mut submission = Submission::new(domain);
    for (index, sample) in samples.enumerate() {
        let spaced = spacing
            .map(|(first, interval)| first.saturating_add(interval.saturating_mul(index as i64)));
        deliver::<R>(
            &mut submission,
            counter,
            sample,
            spaced
                .or(times.get(index).copied())
                .map_or(Time::Embedded, Time::Given),
        );
    }
}

pub(super) fn deliver<R: Receiver>(
    submission: &mut Submission,
    counter: &'static Counter,
    payloads: Payloads<'_>,
    time: Time,
) {
    let payloads = payloads.used_for(Usage::Sample(counter));
    R::sample(
        place(submission, counter, &payloads, time),
        Values::Payloads(&payloads),
    );
}

/// Finds a sample's time and scope.
#[inline(never)]
fn place(
    submission: &mut Submission,
    counter: &'static Counter,
    payloads: &Payloads<'_>,
    time: Time,
) -> Reading {
    let (roles, own) = (payloads.roles(), &counter.semantics);
    let scope = roles
        .scope(Purpose::Counter, submission.scope)
        .or(own.scope);
    let embedded = || {
        [Purpose::Time, Purpose::Begin, Purpose::End]
            .into_iter()
            .find_map(|purpose| roles.timestamp(purpose))
    };
    let timestamp = match time {
        Time::Now => None,
        Time::Given(ticks) => Some(Timestamp {
            ticks: Some(ticks),
            clock: own
                .clock
                .or(embedded().and_then(|timestamp| timestamp.clock)),
        }),
        Time::Embedded => embedded()
            .or_fault(Fault::UnknownClock)
            .map(|timestamp| Timestamp {
                clock: timestamp.clock.or(own.clock),
                ..timestamp
            }),
    };
    let time = timestamp.and_then(|timestamp| {
        submission.convert(timestamp, roles.scope(Purpose::Time, None).or(scope))
    });
    Reading {
        domain: submission.domain,
        counter,
        time,
        scope: scope.and_then(|scope| scope.name(submission.domain)),
    }
}
