//! Decides which entries are an event's fields, and gives numbers their scale, unit and scope.

use super::roles::{Purpose, Role};
use super::semantics::Measure;
use super::types::{Entry, Type};
use super::visitor::{Item, Visitor};
use crate::decode::counter::Counter;
use crate::registry::DomainId;
use crate::scope::Scope;
use nvtx_sys::*;

/// What the payloads are used for. An entry whose role has no use there stays a field.
#[derive(Clone, Copy)]
pub(crate) enum Usage {
    /// A mark, or the opening of a range, which has the time and thread of its call.
    Opening,
    /// The closing of a range.
    Closing,
    Deferred,
    /// The second half of a deferred range.
    DeferredClosing,
    /// A deferred event whose times could not be converted.
    Untimed,
    Sample(&'static Counter),
}

/// Stands between the reader and the visitor that wants the fields.
pub(super) struct Fields<'v, 'a> {
    visitor: &'v mut dyn Visitor<'a>,
    domain: DomainId,
    usage: Usage,
    /// These two are of the current entry, or of a payload of a predefined type.
    measure: Option<&'static Measure>,
    largest: Option<f64>,
    is_scope_id: bool,
    /// What the visitor was last told.
    correlation: u64,
    description: (Option<&'static str>, Option<&'static str>),
}

impl Usage {
    fn measure(self) -> Option<&'static Measure> {
        if let Self::Sample(counter) = self {
            counter.semantics.measure.as_ref()
        } else {
            None
        }
    }

    /// Whether an entry with this role is used up, and so no field.
    pub(super) fn takes(self, role: Role, code: u64, purpose: Purpose) -> bool {
        match (role, self) {
            (Role::Message | Role::Color | Role::Category, _) => true,
            (Role::Scope, Self::Deferred | Self::DeferredClosing | Self::Untimed) => {
                code == NVTX_PAYLOAD_ENTRY_TYPE_SCOPE_ID
            }
            (Role::Scope | Role::Time, Self::Sample(_)) => true,
            // A timestamp with no purpose may be one more beside the event's own.
            (Role::Time, Self::Deferred | Self::DeferredClosing) => purpose != Purpose::Time,
            _ => false,
        }
    }
}

impl<'v, 'a> Fields<'v, 'a> {
    pub(super) fn new(
        visitor: &'v mut dyn Visitor<'a>,
        domain: DomainId,
        usage: Usage,
        kind: Type,
    ) -> Self {
        let (measure, largest) = (usage.measure(), kind.largest());
        Self {
            visitor,
            domain,
            usage,
            measure,
            largest,
            is_scope_id: false,
            correlation: 0,
            description: (None, None),
        }
    }

    fn tell(
        &mut self,
        correlation: u64,
        description: (Option<&'static str>, Option<&'static str>),
    ) {
        if std::mem::replace(&mut self.correlation, correlation) != correlation {
            self.visitor.correlate(correlation);
        }
        if std::mem::replace(&mut self.description, description) != description {
            self.visitor.describe(description.0, description.1);
        }
    }

    /// Leaves the visitor ready for the next payload.
    pub(super) fn finish(mut self) {
        self.tell(0, (None, None));
    }
}

impl<'a> Visitor<'a> for Fields<'_, 'a> {
    fn enters(&mut self, entry: &'static Entry, is_in_array: bool) -> bool {
        let role = if is_in_array { None } else { Role::of(entry) };
        let is_lost_time = role == Some(Role::Time) && matches!(self.usage, Usage::Untimed);
        let is_hidden = entry.flags & NVTX_PAYLOAD_ENTRY_FLAG_HIDE != 0 && !is_lost_time;
        if is_hidden
            || role.is_some_and(|role| self.usage.takes(role, entry.code, Purpose::of(entry)))
        {
            return false;
        }
        let own_measure = entry.semantics.measure.as_ref();
        self.measure = own_measure.or(self.usage.measure());
        self.largest = entry.kind.and_then(Type::largest);
        self.is_scope_id = entry.code == NVTX_PAYLOAD_ENTRY_TYPE_SCOPE_ID;
        let scope = entry
            .semantics
            .scope
            .filter(|_| Purpose::of(entry) == Purpose::Counter);
        let description = (
            own_measure.and_then(|measure| measure.unit),
            scope.and_then(|scope| scope.name(self.domain)),
        );
        self.tell(entry.semantics.correlation, description);
        true
    }

    fn address(&mut self, name: &'static str, address: usize) {
        self.visitor.address(name, address);
    }

    fn item(&mut self, name: &'static str, item: Item<'a>) {
        let scaled = |number| self.measure?.scaled(number, self.largest).map(Item::Float);
        let scope_name = |id| {
            Some(Item::Text(crate::text::Text::narrow(
                Scope::Id(id).name(self.domain)?.as_bytes(),
            )))
        };
        let changed = match item {
            Item::Int(id) if self.is_scope_id => scope_name(id as u64),
            Item::Int(number) => scaled(number as f64),
            Item::Float(number) => scaled(number),
            _ => None,
        };
        self.visitor.item(name, changed.unwrap_or(item));
    }

    fn unreadable(&mut self, name: &'static str) {
        self.visitor.unreadable(name);
    }

    fn wants_elements(&mut self) -> bool {
        self.visitor.wants_elements()
    }
}
