//! What the callbacks deliver to: events that are checked, but not yet copied or decoded.
//!
//! Nothing on the way here allocates, takes a lock or uses a thread-local. [`Tool`](crate::Tool) is
//! served by one receiver, which decodes everything. The recorder is another.

use crate::decode::counter::Counter;
use crate::decode::payload::Payloads;
use crate::decode::roles::Attributes;
use crate::decode::visitor::Item;
use crate::halves::Half;
use crate::registry::{self, DomainId};
use crate::text::Text;
use crate::{Fault, Unsupported};
use std::ffi::c_int;

/// A mark, or the opening of a range.
#[derive(Clone, Copy)]
pub struct Call<'a> {
    /// Its domain.
    pub domain: DomainId,
    /// Its name.
    pub name: Name<'a>,
    /// 0 for none.
    pub category: u32,
    /// Its colour as `0xAARRGGBB`, if any.
    pub color: Option<u32>,
    /// Its payload.
    pub values: Values<'a>,
}

/// An event's name, as the client sent it.
#[derive(Clone, Copy)]
pub enum Name<'a> {
    /// A string's handle, which has not been looked up.
    Registered(usize),
    /// Text that ought to be UTF-8, of any length.
    Text(&'a [u8]),
    /// The same, and the handle of a string with its origin. Only the recorder is sent these.
    AtSite(&'a [u8], usize),
}

/// What an event carries beside its attributes.
#[derive(Clone, Copy)]
pub enum Values<'a> {
    /// Nothing.
    None,
    /// One scalar payload.
    Number(Number),
    /// Structured payloads, which have not been read yet.
    Payloads(&'a Payloads<'a>),
}

/// A scalar payload.
#[derive(Clone, Copy, Debug)]
pub enum Number {
    /// A signed integer.
    Signed(i64),
    /// An unsigned integer.
    Unsigned(u64),
    /// A floating-point number.
    Float(f64),
}

impl Values<'_> {
    /// As [`Call::copied`].
    #[inline(always)]
    pub fn copied(&self) -> Self {
        match *self {
            Self::None => Self::None,
            Self::Number(number) => Self::Number(number),
            Self::Payloads(payloads) => Self::Payloads(payloads),
        }
    }
}

impl<'a> Call<'a> {
    /// A call with nothing but a name.
    #[inline(always)]
    pub fn new(domain: DomainId, name: Name<'a>) -> Self {
        Self {
            domain,
            name,
            category: 0,
            color: None,
            values: Values::None,
        }
    }

    /// A copy that is made part by part, for a rare branch that needs it in memory. The original can
    /// then stay in registers, where the optimiser knows which form it has.
    #[inline(always)]
    #[allow(clippy::needless_match)]
    pub fn copied(&self) -> Self {
        let name = match self.name {
            Name::Registered(handle) => Name::Registered(handle),
            Name::Text(text) => Name::Text(text),
            Name::AtSite(text, site) => Name::AtSite(text, site),
        };
        Self {
            domain: self.domain,
            name,
            category: self.category,
            color: self.color,
            values: self.values.copied(),
        }
    }

    /// Passes on the name as valid text. A name that is not counts as a fault.
    pub fn with_name<R>(&self, then: impl FnOnce(&str) -> R) -> R {
        match self.name {
            Name::Registered(handle) => then(registry::string(self.domain, handle)),
            Name::Text(bytes) | Name::AtSite(bytes, _) => Text::narrow(bytes).with_str(then),
        }
    }
}

impl Attributes<'_> {
    /// Passes on the call with these attributes in place of its own.
    pub(crate) fn over<R>(&self, call: Call<'_>, then: impl FnOnce(&Call<'_>) -> R) -> R {
        let call = Call {
            category: self.category.unwrap_or(call.category),
            color: self.color.or(call.color),
            ..call
        };
        let (text, name) = match self.name {
            Some(Item::Text(text)) => (text, None),
            Some(Item::Registered(handle)) => (Text::narrow(b""), Some(Name::Registered(handle))),
            _ => (Text::narrow(b""), Some(call.name)),
        };
        text.with_narrow(|text| {
            then(&Call {
                name: name.unwrap_or(Name::Text(text)),
                ..call
            })
        })
    }
}

/// The times and place of a deferred event, on the clock of [`now`](crate::now).
#[derive(Clone, Copy)]
pub struct When {
    /// When it began.
    pub start: u64,
    /// `None` for a mark.
    pub end: Option<u64>,
    /// The name of its scope.
    pub track: Option<&'static str>,
    /// Which half of a range it is, if it is only that. It then has no `end`.
    pub half: Option<Half>,
}

/// Whose a sample is, and when it was taken.
#[derive(Clone, Copy)]
pub struct Reading {
    /// The counter's domain.
    pub domain: DomainId,
    /// The counter or group.
    pub counter: &'static Counter,
    /// `None` for now.
    pub time: Option<u64>,
    /// The name of its scope.
    pub scope: Option<&'static str>,
}

/// Each function runs on the thread that made the NVTX call, and none may unwind.
pub trait Receiver: 'static {
    /// A moment was marked.
    fn mark(call: &Call<'_>);
    /// Gives the range's depth in its domain, from 0, or -1.
    fn push(call: &Call<'_>) -> c_int;
    /// Gives the closed range's depth, or -1. The receiver must notice a pop with no push.
    fn pop(domain: DomainId, values: Values<'_>) -> c_int;
    /// Gives the range's id, or 0.
    fn start(call: &Call<'_>) -> u64;
    /// The id is not 0. The receiver must notice one that it did not give.
    fn end(id: u64, values: Values<'_>);
    /// An event came with times of its own.
    fn deferred(call: &Call<'_>, when: When);
    /// A counter was sampled.
    fn sample(reading: Reading, values: Values<'_>);
    /// The thread with this id was named.
    fn name_thread(thread: u32, name: &str);
    /// Whether a domain's events are worth preparing.
    fn wants(domain: DomainId) -> bool;
    /// The client made a mistake.
    fn fault(fault: Fault);
    /// The client used something that is not decoded.
    fn unsupported(what: Unsupported);

    /// A domain was created, perhaps again.
    fn create_domain(_domain: DomainId) {}
    /// A category was named.
    fn name_category(_domain: DomainId, _id: u32, _name: &str) {}
    /// A CUDA or OpenCL object, or another resource, was named.
    fn name_object(_kind: &'static str, _handle: u64, _name: &str) {}
}
