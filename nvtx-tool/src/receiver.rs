//! What the callbacks deliver to: events that are checked, but not yet copied or decoded.
//!
//! Nothing on the way here allocates, takes a lock or uses a thread-local. [`Tool`](crate::Tool) is
//! served by one receiver, which decodes everything. The recorder is another.

use crate::decode::payload::Payloads;
use crate::halves::Half;
use crate::registry::{self, Counter, DomainId};
use crate::{Fault, Unsupported};
use std::ffi::c_int;

/// A mark, or the opening of a range.
#[derive(Clone, Copy)]
pub struct Call<'a> {
    pub domain: DomainId,
    pub name: Name<'a>,
    /// 0 for none.
    pub category: u32,
    pub color: Option<u32>,
    pub values: Values<'a>,
}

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
    None,
    Number(Number),
    Payloads(&'a Payloads<'a>),
}

#[derive(Clone, Copy, Debug)]
pub enum Number {
    Signed(i64),
    Unsigned(u64),
    Float(f64),
    /// The range is a span's life, with this parent or 0. Only the recorder is sent these.
    Span {
        parent: u64,
        is_range_too: bool,
    },
}

impl<'a> Call<'a> {
    #[inline(always)]
    pub fn new(domain: DomainId, name: Name<'a>) -> Self {
        Self { domain, name, category: 0, color: None, values: Values::None }
    }

    /// Passes on the name as valid text. A name that is not counts as a fault.
    pub fn with_name<R>(&self, then: impl FnOnce(&str) -> R) -> R {
        match self.name {
            Name::Registered(handle) => then(registry::string(self.domain, handle)),
            Name::Text(bytes) | Name::AtSite(bytes, _) => crate::decode::text::Text::narrow(bytes).with_str(then),
        }
    }
}

/// The times and place of a deferred event, on the clock of [`now`](crate::now).
#[derive(Clone, Copy)]
pub struct When {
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
    fn mark(call: &Call<'_>);
    /// Gives the range's depth in its domain, from 0, or -1.
    fn push(call: &Call<'_>) -> c_int;
    /// Gives the closed range's depth, or -1. The receiver must notice a pop with no push.
    fn pop(domain: DomainId, values: Values<'_>) -> c_int;
    /// Gives the range's id, or 0.
    fn start(call: &Call<'_>) -> u64;
    /// The id is not 0. The receiver must notice one that it did not give.
    fn end(id: u64, values: Values<'_>);
    fn deferred(call: &Call<'_>, when: When);
    fn sample(reading: Reading, values: Values<'_>);
    fn name_thread(thread: u32, name: &str);
    fn wants(domain: DomainId) -> bool;
    fn fault(fault: Fault);
    fn unsupported(what: Unsupported);

    fn create_domain(_domain: DomainId) {}
    fn name_category(_domain: DomainId, _id: u32, _name: &str) {}
    fn name_object(_kind: &'static str, _handle: u64, _name: &str) {}
}
