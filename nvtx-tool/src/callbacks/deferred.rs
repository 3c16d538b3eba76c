//! Events that bring their own times.

use super::counters;
use super::submission::Submission;
use crate::Fault;
use crate::decode::fields::Usage;
use crate::decode::memory::Flexible;
use crate::decode::payload::Payloads;
use crate::decode::roles::{Attributes, Purpose, Roles};
use crate::decode::types::Type;
use crate::decode::{array, read};
use crate::fault::OrFault;
use crate::halves::Half;
use crate::receiver::{Call, Name, Receiver, Values, When};
use crate::registry::DomainId;
use crate::scope::Scope;
use nvtx_support::scratch::with_values;
use nvtx_sys::*;

impl Submission {
    fn time(&mut self, roles: &Roles<'_>, purpose: Purpose) -> Option<u64> {
        self.convert(roles.timestamp(purpose)?, roles.scope(purpose, self.scope))
    }

    /// Finds when and where the event happened. If that cannot be known it becomes a mark at this
    /// moment.
    #[inline(never)]
    fn place<'a>(
        &mut self,
        payloads: &Payloads<'a>,
        event_kind: u64,
    ) -> (When, Usage, Attributes<'a>) {
        let roles = payloads.roles();
        let has = |purpose: &Purpose| roles.timestamp(*purpose).is_some();
        let first = [Purpose::Begin, Purpose::Time, Purpose::End]
            .into_iter()
            .find(has);
        let is_range = matches!(
            event_kind,
            NVTX_PAYLOAD_SCHEMA_FLAG_RANGE_PUSHPOP | NVTX_PAYLOAD_SCHEMA_FLAG_RANGE_STARTEND
        );
        let has_end = has(&Purpose::End) && first != Some(Purpose::End);
        if first.is_none() || is_range && !has_end {
            Fault::UnknownClock.report();
        }
        let start = first.and_then(|first| self.time(&roles, first));
        let end = start
            .filter(|_| has_end)
            .and_then(|_| self.time(&roles, Purpose::End));
        let scope = roles
            .scope(first.unwrap_or(Purpose::Begin), self.scope)
            .or(roles.scope(Purpose::End, None));
        let track = scope.and_then(|scope| scope.name(self.domain));
        let Some(start) = start.filter(|_| end.is_some() == has_end) else {
            return (
                When {
                    start: crate::now(),
                    end: None,
                    track,
                    half: None,
                },
                Usage::Untimed,
                roles.attributes,
            );
        };
        if end.is_some_and(|end| end < start) {
            Fault::EndBeforeStart.report();
        }
        let range_id = || roles.range_id.or_fault(Fault::BadPayload);
        let half = match event_kind {
            _ if has_end => None,
            NVTX_PAYLOAD_SCHEMA_FLAG_RANGE_PUSH => Some(Half::Push),
            NVTX_PAYLOAD_SCHEMA_FLAG_RANGE_POP => Some(Half::Pop {
                is_in_batch: self.is_batch,
            }),
            NVTX_PAYLOAD_SCHEMA_FLAG_RANGE_START => range_id().map(Half::Start),
            NVTX_PAYLOAD_SCHEMA_FLAG_RANGE_END => range_id().map(Half::End),
            _ => None,
        };
        let usage = if half.is_some_and(Half::is_closing) {
            Usage::DeferredClosing
        } else {
            Usage::Deferred
        };
        (
            When {
                start,
                end: end.map(|end| end.max(start)),
                track,
                half,
            },
            usage,
            roles.attributes,
        )
    }

    fn deliver<R: Receiver>(&mut self, payloads: Payloads<'_>) {
        let schema = payloads.event_schema();
        if let Some(counter) = schema.and_then(|schema| schema.counter.as_ref()) {
            return counters::deliver::<R>(self, counter, payloads, counters::Time::Embedded);
        }
        let event_kind = schema.map_or(0, |schema| schema.event_kind);
        let (when, usage, attributes) = self.place(&payloads, event_kind);
        let payloads = payloads.used_for(usage);
        let call = Call {
            values: Values::Payloads(&payloads),
            ..Call::new(self.domain, Name::Text(b""))
        };
        attributes.over(call, |call| R::deferred(call, when));

        let half = match (usage, event_kind) {
            (Usage::Untimed, NVTX_PAYLOAD_SCHEMA_FLAG_RANGE_PUSH) => Some(Half::LostPush),
            (Usage::Untimed, NVTX_PAYLOAD_SCHEMA_FLAG_RANGE_POP) => Some(Half::LostPop),
            _ => return,
        };
        R::deferred(
            &Call::new(self.domain, Name::Text(b"")),
            When { half, ..when },
        );
    }
}

pub(super) unsafe extern "C" fn submit<R: Receiver>(
    domain: nvtxDomainHandle_t,
    list: *const nvtxPayloadData_t,
    count: usize,
) {
    let domain = DomainId::of(domain);
    Submission::new(domain).deliver::<R>(Payloads::list(domain, Usage::Deferred, list, count));
}

pub(super) unsafe extern "C" fn submit_batch<R: Receiver>(
    domain: nvtxDomainHandle_t,
    from: *const nvtxEventBatch_t,
) {
    let (domain, Some(batch)) = (DomainId::of(domain), read(from)) else {
        return;
    };
    let flexible = (!batch.flexData.is_null() && batch.flexDataSize > 0).then(|| Flexible {
        bytes: array(
            batch
                .flexData
                .wrapping_byte_add(batch.flexDataOffset)
                .cast(),
            batch.flexDataSize,
        ),
        offset: batch.flexDataOffset,
    });
    let events = Payloads::record(
        domain,
        Usage::Deferred,
        batch.eventSchemaId,
        array(batch.events.cast(), batch.size),
        flexible,
    );
    let mut submission = Submission {
        scope: Scope::of(batch.scope),
        is_batch: true,
        ..Submission::new(domain)
    };
    let schema = Type::of(domain, batch.eventSchemaId).and_then(Type::schema);
    let has_pops =
        schema.is_some_and(|schema| schema.event_kind == NVTX_PAYLOAD_SCHEMA_FLAG_RANGE_POP);
    if has_pops && batch.flags & NVTX_BATCH_FLAG_UNSORTED != NVTX_BATCH_FLAG_TIME_SORTED {
        deliver_sorted::<R>(&mut submission, events);
    } else {
        for event in events.records() {
            submission.deliver::<R>(event);
        }
    }
}

/// Which push a pop closes depends on the pops before it, so only for those does the order matter.
#[inline(never)]
fn deliver_sorted<R: Receiver>(submission: &mut Submission, events: Payloads<'_>) {
    let ticks = |event: &Payloads<'_>| {
        let roles = event.roles();
        [Purpose::End, Purpose::Time, Purpose::Begin]
            .into_iter()
            .find_map(|purpose| roles.timestamp(purpose)?.ticks)
    };
    with_values::<_, 1, _>(events.records().count(), Option::default, |sorted| {
        let mut records = events.records();
        for place in sorted.iter_mut() {
            *place = records.next().map(|event| (ticks(&event), event));
        }
        sorted.sort_unstable_by_key(|place| place.map(|(ticks, _)| ticks));
        // Out of memory, the rest stay as they are.
        let all = sorted
            .iter()
            .flatten()
            .map(|&(_, event)| event)
            .chain(records);
        for event in all {
            submission.deliver::<R>(event);
        }
    });
}
