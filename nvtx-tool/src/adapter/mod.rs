//! The receiver behind [`Tool`]: it decodes events in full, keeps pops and ends balanced, and keeps
//! the tool's panics and its own events from the client.

mod halves;
mod values;

use crate::balance::{self, Local};
use crate::decode::counter::Counter;
use crate::fault::OrFault;
use crate::receiver::{Call, Reading, Receiver, Values, When};
use crate::registry::DomainId;
use crate::{Deferred, Fault, Field, Sample, Tool, Unsupported};
use std::cell::Cell;
use std::ffi::c_int;
use std::sync::OnceLock;
use values::{field, fields, value_of, with_amendment, with_event};

/// `None` inside if the tool refused to be made.
pub(crate) static TOOL: OnceLock<Option<&'static dyn Tool>> = OnceLock::new();

thread_local! {
    // With no destructor, it works in a thread's last moments too.
    static LOCAL: Local = const { Local::new() };
}

/// Runs a callback's work. `None` if it panicked, or the tool itself caused the call.
#[inline(always)]
fn with_tool<R>(work: impl FnOnce(&dyn Tool, &Local) -> R) -> Option<R> {
    let tool = (*TOOL.get()?)?;
    exclusively(|local| work(tool, local))
}

#[inline(always)]
pub(crate) fn exclusively<R>(work: impl FnOnce(&Local) -> R) -> Option<R> {
    LOCAL.with(|local| {
        if local.inside.replace(true) {
            return None;
        }
        let result = contain(|| work(local));
        local.inside.set(false);
        result
    })
}

/// Runs the tool's code, and counts a panic in it.
#[inline(always)]
pub(crate) fn contain<R>(work: impl FnOnce() -> R) -> Option<R> {
    nvtx_support::contain(work).or_fault(Fault::ToolPanic)
}

/// Runs `work`, which must not panic, and drops the events that it causes, as through an allocator.
pub(crate) fn unobserved<R>(work: impl FnOnce() -> R) -> R {
    let was_inside = LOCAL.with(|local| local.inside.replace(true));
    let result = work();
    LOCAL.with(|local| local.inside.set(was_inside));
    result
}

/// Tells the tool of a problem, even in the middle of another of its methods, but not of one that
/// this causes.
fn tell(problem: impl FnOnce(&dyn Tool)) {
    thread_local!(static REPORTING: Cell<bool> = const { Cell::new(false) });
    if let Some(Some(tool)) = TOOL.get()
        && !REPORTING.replace(true)
    {
        unobserved(|| nvtx_support::contain(|| problem(*tool)));
        REPORTING.set(false);
    }
}

pub(crate) struct Decoding;

/// Our books are kept, and the answer is set, before the tool is called, since it may panic.
impl Receiver for Decoding {
    fn mark(call: &Call<'_>) {
        with_tool(|tool, _| with_event(call, |event| tool.mark(event)));
    }

    fn push(call: &Call<'_>) -> c_int {
        let mut depth = -1;
        with_tool(|tool, local| {
            depth = local.push(call.domain);
            with_event(call, |event| tool.push(event));
        });
        depth
    }

    fn pop(domain: DomainId, values: Values<'_>) -> c_int {
        let mut answer = -1;
        with_tool(|tool, local| {
            if let Some(depth) = local.pop(domain).or_fault(Fault::UnbalancedPop) {
                answer = depth;
                with_amendment(None, values, |amendment| tool.amend(amendment));
                tool.pop(domain.decoded(), &fields(values));
            }
        });
        answer
    }

    fn start(call: &Call<'_>) -> u64 {
        let mut id = 0;
        with_tool(|tool, local| {
            id = local.start();
            with_event(call, |event| tool.start(id, event));
        });
        id
    }

    fn end(id: u64, values: Values<'_>) {
        with_tool(|tool, _| {
            if !balance::end(id) {
                return Fault::UnknownEnd.report();
            }
            with_amendment(Some(id), values, |amendment| tool.amend(amendment));
            tool.end(id, &fields(values));
        });
    }

    fn deferred(
        call: &Call<'_>,
        when @ When {
            start,
            end,
            track,
            half,
        }: When,
    ) {
        with_tool(|tool, _| match half {
            Some(half) => halves::add(tool, half, call, when),
            None => with_event(call, |&event| {
                tool.deferred(&Deferred {
                    event,
                    start,
                    end,
                    track,
                })
            }),
        });
    }

    fn sample(
        Reading {
            domain,
            counter,
            time,
            scope,
        }: Reading,
        values: Values<'_>,
    ) {
        let &Counter {
            name, unit, limits, ..
        } = counter;
        with_tool(|tool, _| {
            let deliver = |values: &[Field]| {
                tool.sample(&Sample {
                    domain: domain.decoded(),
                    name,
                    scope,
                    unit,
                    limits,
                    time,
                    values,
                })
            };
            match values {
                Values::Number(number) => deliver(&[field("", value_of(number))]),
                _ => deliver(&fields(values)),
            }
        });
    }

    fn name_thread(thread: u32, name: &str) {
        with_tool(|tool, _| tool.name_thread(thread, name));
    }

    fn wants(domain: DomainId) -> bool {
        with_tool(|tool, _| tool.wants(domain.decoded())).unwrap_or(true)
    }

    fn fault(fault: Fault) {
        tell(|tool| tool.fault(fault));
    }

    fn unsupported(what: Unsupported) {
        tell(|tool| tool.unsupported(what));
    }

    fn create_domain(domain: DomainId) {
        with_tool(|tool, _| tool.create_domain(domain.decoded()));
    }

    fn name_category(domain: DomainId, id: u32, name: &str) {
        with_tool(|tool, _| tool.name_category(domain.decoded(), id, name));
    }

    fn name_object(kind: &'static str, handle: u64, name: &str) {
        with_tool(|tool, _| tool.name_object(kind, handle, name));
    }
}
