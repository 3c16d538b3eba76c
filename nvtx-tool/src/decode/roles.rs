//! The entries of a payload that set an attribute of its event, and are no fields.

use super::schema::{Entry, Type};
use super::text::Text;
use super::visitor::Item;
use crate::clock;
use crate::fault::{Fault, OrFault};
use crate::receiver::{Call, Name};
use crate::registry::{self, DomainId};
use nvtx_sys::*;

const TIME_ROLE: u64 = 7 << 12;
const ENTRY_ROLE: u64 = 3 << 10;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Role {
    Message,
    Color,
    Category,
    Scope,
    Start,
    End,
}

pub(super) fn role_of(entry: &Entry) -> Option<Role> {
    let is_text = matches!(entry.kind, Type::Text { .. } | Type::RegisteredString);
    let is_number = matches!(entry.kind, Type::Int { .. }) && entry.flags & NVTX_PAYLOAD_ENTRY_FLAG_IS_ARRAY == 0;
    Some(match (entry.flags & ENTRY_ROLE, entry.code) {
        (NVTX_PAYLOAD_ENTRY_FLAG_EVENT_MESSAGE, _) if is_text => Role::Message,
        _ if !is_number => return None,
        (_, NVTX_PAYLOAD_ENTRY_TYPE_COLOR_ARGB) => Role::Color,
        (_, NVTX_PAYLOAD_ENTRY_TYPE_CATEGORY) => Role::Category,
        (_, NVTX_PAYLOAD_ENTRY_TYPE_SCOPE_ID) => Role::Scope,
        (NVTX_PAYLOAD_ENTRY_FLAG_TIMESTAMP, _) if entry.flags & TIME_ROLE == NVTX_PAYLOAD_ENTRY_FLAG_RANGE_END => {
            Role::End
        }
        (NVTX_PAYLOAD_ENTRY_FLAG_TIMESTAMP, _) => Role::Start,
        _ => return None,
    })
}

/// What payloads say about their event. A later entry overrides an earlier one.
#[derive(Default)]
pub(crate) struct Roles<'a> {
    /// Text or a registered string.
    name: Option<Item<'a>>,
    category: Option<u32>,
    color: Option<u32>,
    pub(crate) start: Option<u64>,
    pub(crate) end: Option<u64>,
    pub(crate) scope: u64,
}

impl<'a> Roles<'a> {
    pub(super) fn apply(&mut self, domain: DomainId, entry: &Entry, item: Option<Item<'a>>) {
        if self.scope == NVTX_SCOPE_NONE {
            self.scope = entry.semantics.scope;
        }
        let time = |time: i128| Some(time_on(domain, entry.semantics.clock, time as i64));
        match (role_of(entry), item) {
            (Some(Role::Message), Some(Item::Text(_) | Item::Registered(_))) => self.name = item,
            (Some(Role::Color), Some(Item::Int(color))) => self.color = Some(color as u32),
            (Some(Role::Category), Some(Item::Int(category))) => self.category = Some(category as u32),
            (Some(Role::Scope), Some(Item::Int(scope))) => self.scope = scope as u64,
            (Some(Role::Start), Some(Item::Int(start))) => self.start = time(start),
            (Some(Role::End), Some(Item::Int(end))) => self.end = time(end),
            _ => {}
        }
    }

    /// Passes on the call with these attributes in place of its own.
    pub(crate) fn over<R>(&self, call: Call<'_>, then: impl FnOnce(&Call<'_>) -> R) -> R {
        let call = Call { category: self.category.unwrap_or(call.category), color: self.color.or(call.color), ..call };
        let (text, name) = match self.name {
            Some(Item::Text(text)) => (text, None),
            Some(Item::Registered(handle)) => (Text::narrow(b""), Some(Name::Registered(handle))),
            _ => (Text::narrow(b""), Some(call.name)),
        };
        text.with_narrow(|text| then(&Call { name: name.unwrap_or(Name::Text(text)), ..call }))
    }
}

/// A time on a predefined or registered clock, on ours.
pub(crate) fn time_on(domain: DomainId, clock: u64, time: i64) -> u64 {
    let clock = registry::CLOCKS.get(domain, clock).copied().unwrap_or(clock);
    clock::convert(clock, time).or_fault(Fault::UnknownClock).unwrap_or_else(clock::now)
}
