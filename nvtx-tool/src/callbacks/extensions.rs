//! Schemas, scopes, clocks and deferred events.

use crate::decode::payload::Payloads;
use crate::decode::{array, enums, read, read_sized, schema, text};
use crate::fault::{Fault, OrFault};
use crate::receiver::{Call, Name, Receiver, Values, When};
use crate::registry::{self, CLOCKS, DomainId, SCOPES};
use nvtx_sys::scratch::with_values;
use nvtx_sys::*;

/// Runs a registration in a domain. 0 is failure.
pub(super) fn register_in(domain: nvtxDomainHandle_t, work: impl FnOnce(DomainId) -> Option<u64>) -> u64 {
    contain(|| work(DomainId::of(domain))).flatten().unwrap_or(0)
}

pub(super) unsafe extern "C" fn is_enabled<R: Receiver>(domain: nvtxDomainHandle_t) -> u8 {
    R::wants(DomainId::of(domain)).into()
}

pub(super) unsafe extern "C" fn timestamp() -> i64 {
    crate::now() as i64
}

pub(super) unsafe extern "C" fn register_schema(
    domain: nvtxDomainHandle_t,
    from: *const nvtxPayloadSchemaAttr_t,
) -> u64 {
    register_in(domain, |domain| schema::register_schema(domain, from).or_fault(Fault::BadPayload))
}

pub(super) unsafe extern "C" fn register_enum(domain: nvtxDomainHandle_t, from: *const nvtxPayloadEnumAttr_t) -> u64 {
    register_in(domain, |domain| enums::register(domain, from).or_fault(Fault::BadPayload))
}

pub(super) unsafe extern "C" fn register_scope(domain: nvtxDomainHandle_t, from: *const nvtxScopeAttr_t) -> u64 {
    register_in(domain, |domain| {
        let scope = read_sized(nvtxScopeAttr_t::ZERO, from)?;
        let parent = SCOPES.get(domain, scope.parentScope).copied();
        let path = text::optional(scope.path).unwrap_or("").trim_start_matches('/');
        SCOPES.add(domain, scope.scopeId, scope_name(parent, path)?)
    })
}

/// The parent's name and the path, without the backslashes that escape its characters.
fn scope_name(parent: Option<&str>, path: &str) -> Option<&'static str> {
    let mut path = path.bytes();
    let most = parent.map_or(0, |parent| parent.len() + 1) + path.len();
    let unescaped =
        std::iter::from_fn(|| path.next().and_then(|byte| if byte == b'\\' { path.next() } else { Some(byte) }));
    let bytes = parent.into_iter().flat_map(|parent| parent.bytes().chain([b'/'])).chain(unescaped);
    with_values::<u8, 128, _>(most, u8::default, |name| {
        let len = name.iter_mut().zip(bytes).map(|(place, byte)| *place = byte).count();
        text::Text::narrow(&name[..len]).with_str(registry::intern)
    })
}

pub(super) unsafe extern "C" fn register_clock(domain: nvtxDomainHandle_t, from: *const nvtxTimeDomainAttr_t) -> u64 {
    register_in(domain, |domain| {
        read(from).and_then(|clock| CLOCKS.add(domain, clock.timeDomainId, clock.timestampTypeId))
    })
}

fn deliver<R: Receiver>(domain: DomainId, payloads: &Payloads<'_>, default_scope: u64) {
    let roles = payloads.roles();
    let start = roles.start.or_fault(Fault::UnknownClock).or(roles.end).unwrap_or_else(crate::now);
    let track = SCOPES.get(domain, roles.scope).or_else(|| SCOPES.get(domain, default_scope)).copied();
    let when = When { start, end: roles.end.map(|end| end.max(start)), track };
    let call = Call { values: Values::Payloads(payloads), ..Call::new(domain, Name::Text(b"")) };
    roles.over(call, |call| R::deferred(call, when));
}

pub(super) unsafe extern "C" fn submit<R: Receiver>(
    domain: nvtxDomainHandle_t,
    list: *const nvtxPayloadData_t,
    count: usize,
) {
    let domain = DomainId::of(domain);
    deliver::<R>(domain, &Payloads::list(domain, list, count), NVTX_SCOPE_NONE);
}

pub(super) unsafe extern "C" fn submit_batch<R: Receiver>(domain: nvtxDomainHandle_t, from: *const nvtxEventBatch_t) {
    let (domain, Some(batch)) = (DomainId::of(domain), read(from)) else { return };
    let start = batch.flexData.wrapping_byte_add(batch.flexDataOffset);
    let flexible = [nvtxPayloadData_t { schemaId: 0, size: batch.flexDataSize, payload: start }];
    let mut events = Payloads::record(domain, batch.eventSchemaId, array(batch.events.cast(), batch.size), &flexible);
    while let Some(event) = events.take_record() {
        deliver::<R>(domain, &event, batch.scope);
    }
}
