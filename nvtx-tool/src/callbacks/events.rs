//! Marks and ranges, in each of the forms that a client can send them.

use crate::balance::{self, Local};
use crate::decode::attributes::Parts;
use crate::decode::payload;
use crate::decode::text::Unit;
use crate::fault::{Fault, OrFault};
use crate::host::with_tool;
use crate::{Domain, Event, Field, Tool, registry};
use nvtx_sys::*;
use std::ffi::c_int;

/// Marking, pushing or starting.
pub(super) trait Opening {
    type Answer;
    /// The answer when the event was dropped.
    const NONE: Self::Answer;

    /// Keeps our books and sets the answer before it calls the tool, which may panic.
    fn open(tool: &dyn Tool, local: &Local, event: &Event<'_>, answer: &mut Self::Answer);
}

pub(super) struct Mark;
pub(super) struct Push;
pub(super) struct Start;

impl Opening for Mark {
    type Answer = ();
    const NONE: () = ();

    #[inline(always)]
    fn open(tool: &dyn Tool, _: &Local, event: &Event<'_>, (): &mut ()) {
        tool.mark(event);
    }
}

impl Opening for Push {
    type Answer = c_int;
    const NONE: c_int = -1;

    #[inline(always)]
    fn open(tool: &dyn Tool, local: &Local, event: &Event<'_>, depth: &mut c_int) {
        *depth = local.push(event.domain);
        tool.push(event);
    }
}

impl Opening for Start {
    type Answer = nvtxRangeId_t;
    const NONE: nvtxRangeId_t = 0;

    #[inline(always)]
    fn open(tool: &dyn Tool, local: &Local, event: &Event<'_>, id: &mut nvtxRangeId_t) {
        *id = local.start();
        tool.start(*id, event);
    }
}

#[inline(always)]
fn open<O: Opening>(domain: nvtxDomainHandle_t, read: impl FnOnce(&mut Parts<'_>, Domain)) -> O::Answer {
    let mut answer = O::NONE;
    with_tool(|tool, local| {
        let (domain, mut parts) = (registry::domain(domain), Parts::default());
        read(&mut parts, domain);
        O::open(tool, local, &parts.event(domain), &mut answer);
    });
    answer
}

pub(super) unsafe extern "system" fn by_name<O: Opening, U: Unit>(name: *const U) -> O::Answer {
    let mut answer = O::NONE;
    with_tool(|tool, local| {
        let name = U::text(name);
        let event = Event {
            domain: Domain::GLOBAL,
            name: &name,
            registered: false,
            category: None,
            color: None,
            payload: None,
            fields: &[],
        };
        O::open(tool, local, &event, &mut answer);
    });
    answer
}

pub(super) unsafe extern "system" fn global<O: Opening>(attributes: *const nvtxEventAttributes_t) -> O::Answer {
    in_domain::<O>(std::ptr::null_mut(), attributes)
}

pub(super) unsafe extern "system" fn in_domain<O: Opening>(
    domain: nvtxDomainHandle_t,
    attributes: *const nvtxEventAttributes_t,
) -> O::Answer {
    open::<O>(domain, |parts, domain| parts.read_attributes(domain, attributes))
}

pub(super) unsafe extern "C" fn by_payloads<O: Opening>(
    domain: nvtxDomainHandle_t,
    list: *const nvtxPayloadData_t,
    count: usize,
) -> O::Answer {
    open::<O>(domain, |parts, domain| payload::read_all(parts, domain, list, count))
}

unsafe fn fields(domain: Domain, list: *const nvtxPayloadData_t, count: usize) -> Vec<Field> {
    let mut parts = Parts::default();
    payload::read_all(&mut parts, domain, list, count);
    parts.fields
}

#[inline(always)]
fn pop_with(domain: nvtxDomainHandle_t, fields: impl FnOnce(Domain) -> Vec<Field>) -> c_int {
    let mut answer = Push::NONE;
    with_tool(|tool, local| {
        let domain = registry::domain(domain);
        if let Some(depth) = local.pop(domain).or_fault(Fault::UnbalancedPop) {
            answer = depth;
            tool.pop(domain, &fields(domain));
        }
    });
    answer
}

pub(super) unsafe extern "system" fn pop() -> c_int {
    pop_with(std::ptr::null_mut(), |_| Vec::new())
}

pub(super) unsafe extern "system" fn pop_in_domain(domain: nvtxDomainHandle_t) -> c_int {
    pop_with(domain, |_| Vec::new())
}

pub(super) unsafe extern "C" fn pop_with_payloads(
    domain: nvtxDomainHandle_t,
    list: *const nvtxPayloadData_t,
    count: usize,
) -> c_int {
    pop_with(domain, |domain| fields(domain, list, count))
}

/// Id 0 stands for no range, and ending it is no mistake.
#[inline(always)]
fn end_with(id: nvtxRangeId_t, fields: impl FnOnce() -> Vec<Field>) {
    with_tool(|tool, _| match id {
        0 => {}
        _ if balance::end(id) => tool.end(id, &fields()),
        _ => Fault::UnknownEnd.report(),
    });
}

pub(super) unsafe extern "system" fn end(id: nvtxRangeId_t) {
    end_with(id, Vec::new);
}

pub(super) unsafe extern "system" fn end_in_domain(_: nvtxDomainHandle_t, id: nvtxRangeId_t) {
    end(id);
}

pub(super) unsafe extern "C" fn end_with_payloads(
    domain: nvtxDomainHandle_t,
    id: nvtxRangeId_t,
    list: *const nvtxPayloadData_t,
    count: usize,
) {
    end_with(id, || fields(registry::domain(domain), list, count));
}
