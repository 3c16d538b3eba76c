//! The receiver behind [`Tool`]: it decodes events in full, keeps pops and ends balanced, and keeps
//! the tool's panics and its own events from the client.

use crate::balance::{self, Local};
use crate::decode::payload::Payloads;
use crate::decode::visitor::{Item, Visitor};
use crate::fault::OrFault;
use crate::receiver::{Call, Name, Number, Receiver, Values, When};
use crate::registry::{Counter, DomainId};
use crate::{Deferred, Event, Fault, Field, Sample, Tool, Value};
use std::cell::Cell;
use std::ffi::c_int;
use std::sync::OnceLock;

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
    nvtx_sys::contain(work).or_fault(Fault::ToolPanic)
}

/// Runs `work`, which must not panic, and drops the events that it causes, as through an allocator.
pub(crate) fn unobserved<R>(work: impl FnOnce() -> R) -> R {
    let was_inside = LOCAL.with(|local| local.inside.replace(true));
    let result = work();
    LOCAL.with(|local| local.inside.set(was_inside));
    result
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
        with_tool(|tool, _| if balance::end(id) { tool.end(id, &fields(values)) } else { Fault::UnknownEnd.report() });
    }

    fn deferred(call: &Call<'_>, When { start, end, track }: When) {
        with_tool(|tool, _| with_event(call, |&event| tool.deferred(&Deferred { event, start, end, track })));
    }

    fn sample(domain: DomainId, &Counter { name, unit, limits, .. }: &Counter, time: Option<u64>, values: Values<'_>) {
        with_tool(|tool, _| {
            let deliver =
                |values: &[Field]| tool.sample(&Sample { domain: domain.decoded(), name, unit, limits, time, values });
            match values {
                Values::Number(number) => deliver(&[Field { name: "", value: value_of(number) }]),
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
        thread_local!(static REPORTING: Cell<bool> = const { Cell::new(false) });
        if let Some(Some(tool)) = TOOL.get()
            && !REPORTING.replace(true)
        {
            unobserved(|| nvtx_sys::contain(|| tool.fault(fault)));
            REPORTING.set(false);
        }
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

fn with_event(call: &Call<'_>, then: impl FnOnce(&Event<'_>)) {
    call.with_name(|name| {
        let payload = if let Values::Number(number) = call.values { Some(value_of(number)) } else { None };
        then(&Event {
            domain: call.domain.decoded(),
            name,
            registered: matches!(call.name, Name::Registered(_)),
            category: call.domain.category(call.category),
            color: call.color,
            payload: payload.as_ref(),
            fields: &fields(call.values),
        });
    });
}

fn value_of(number: Number) -> Value {
    match number {
        Number::Signed(number) => number.into(),
        Number::Unsigned(number) | Number::Span { parent: number, .. } => number.into(),
        Number::Float(number) => number.into(),
    }
}

#[inline]
fn fields(values: Values<'_>) -> Vec<Field> {
    let Values::Payloads(payloads) = values else { return Vec::new() };
    let mut tree = Tree { payloads, fields: Vec::new(), open: Vec::new() };
    payloads.visit(&mut tree);
    tree.fields
}

/// Puts items together as [`Field`]s.
struct Tree<'a> {
    payloads: &'a Payloads<'a>,
    fields: Vec<Field>,
    /// The arrays and structs that have not ended.
    open: Vec<Field>,
}

impl Visitor<'_> for Tree<'_> {
    fn item(&mut self, name: &'static str, item: Item<'_>) {
        let named = |value| Some(Field { name, value });
        let whole = match item {
            Item::Int(number) => named(Value::Int(number)),
            Item::Huge(number) => named(number.to_string().into()),
            Item::Float(number) => named(number.into()),
            Item::Bool(flag) => named(flag.into()),
            Item::Text(text) => named(text.with_str(|text| text.into())),
            Item::Registered(handle) => named(self.payloads.string(handle).into()),
            Item::Flags(flags) => named(flags.to_string().into()),
            Item::Bytes(bytes) => named(Value::Bytes(bytes.into())),
            Item::Array => return self.open.extend(named(Value::Array(Vec::new()))),
            Item::Struct => return self.open.extend(named(Value::Struct(Vec::new()))),
            Item::End => self.open.pop(),
        };
        match self.open.last_mut().map(|parent| &mut parent.value) {
            Some(Value::Array(values)) => values.extend(whole.map(|field| field.value)),
            Some(Value::Struct(fields)) => fields.extend(whole),
            _ => self.fields.extend(whole),
        }
    }
}
