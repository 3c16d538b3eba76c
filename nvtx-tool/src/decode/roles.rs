//! The entries of a payload that say something of its event, such as its name, its times or its
//! scope.

use super::types::{Entry, Type};
use super::visitor::{Item, Visitor};
use crate::scope::Scope;
use nvtx_sys::*;

/// The bits of an entry's flags that make it a message or a timestamp, and those that give its
/// purpose.
const CONTENT: u64 = 3 << 10;
const PURPOSE: u64 = 7 << 12;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Role {
    Message,
    Color,
    Category,
    RangeId,
    /// A scope's id, or a process or thread as a scope.
    Scope,
    Time,
}

/// What a time or a scope is for.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Purpose {
    /// The beginning of a range, or a mark.
    Begin,
    End,
    Counter,
    /// A timestamp that does not say.
    Time,
    General,
}

impl Purpose {
    pub(super) fn of(entry: &Entry) -> Self {
        match entry.flags & PURPOSE {
            NVTX_PAYLOAD_ENTRY_FLAG_RANGE_BEGIN | NVTX_PAYLOAD_ENTRY_FLAG_MARK => Self::Begin,
            NVTX_PAYLOAD_ENTRY_FLAG_RANGE_END => Self::End,
            NVTX_PAYLOAD_ENTRY_FLAG_COUNTER => Self::Counter,
            _ if entry.flags & CONTENT == NVTX_PAYLOAD_ENTRY_FLAG_TIMESTAMP => Self::Time,
            _ => Self::General,
        }
    }
}

impl Role {
    pub(super) fn of(entry: &Entry) -> Option<Self> {
        let kind = entry.kind?;
        let is_one_number =
            matches!(kind, Type::Int { .. } | Type::Float { .. }) && entry.array_form() == 0;
        if entry.flags & CONTENT == NVTX_PAYLOAD_ENTRY_FLAG_EVENT_MESSAGE {
            return matches!(
                kind,
                Type::Text { .. } | Type::RegisteredString | Type::Enum(_)
            )
            .then_some(Self::Message);
        }
        let is_time = matches!(
            Purpose::of(entry),
            Purpose::Begin | Purpose::End | Purpose::Time
        );
        Self::of_type(entry.code)
            .or(is_time.then_some(Self::Time))
            .filter(|_| is_one_number)
    }

    pub(super) fn of_type(code: u64) -> Option<Self> {
        match code {
            NVTX_PAYLOAD_ENTRY_TYPE_COLOR_ARGB => Some(Self::Color),
            NVTX_PAYLOAD_ENTRY_TYPE_CATEGORY => Some(Self::Category),
            NVTX_PAYLOAD_ENTRY_TYPE_RANGE_ID => Some(Self::RangeId),
            NVTX_PAYLOAD_ENTRY_TYPE_SCOPE_ID..=NVTX_PAYLOAD_ENTRY_TYPE_TID_UINT64 => {
                Some(Self::Scope)
            }
            _ => None,
        }
    }
}

/// A time as the client wrote it.
#[derive(Clone, Copy)]
pub(crate) struct Timestamp {
    /// `None` if it is no integer.
    pub(crate) ticks: Option<i64>,
    pub(crate) clock: Option<u64>,
}

/// The scopes that the payloads give for one purpose.
#[derive(Clone, Copy, Default)]
struct Scopes {
    by_entry: Option<Scope>,
    by_semantics: Option<Scope>,
}

/// An event's name, colour and category, as far as its payloads give them. A later entry overrides
/// an earlier one.
#[derive(Clone, Copy, Default)]
pub struct Attributes<'a> {
    /// Text or a registered string.
    pub name: Option<Item<'a>>,
    /// Its category, if that is given.
    pub category: Option<u32>,
    /// Its colour, if that is given.
    pub color: Option<u32>,
}

/// All that payloads say about their event.
#[derive(Default)]
pub(crate) struct Roles<'a> {
    pub(crate) attributes: Attributes<'a>,
    pub(crate) range_id: Option<u64>,
    /// By purpose.
    timestamps: [Option<Timestamp>; Purpose::General as usize],
    scopes: [Scopes; Purpose::General as usize + 1],
    /// The entry whose value comes next, if it has a role.
    awaited: Option<&'static Entry>,
}

impl<'a> Roles<'a> {
    pub(crate) fn timestamp(&self, purpose: Purpose) -> Option<Timestamp> {
        self.timestamps.get(purpose as usize).copied().flatten()
    }

    /// The scope that counts for a purpose, in the order that `nvToolsExtPayload.h` gives.
    pub(crate) fn scope(&self, purpose: Purpose, of_batch: Option<Scope>) -> Option<Scope> {
        // The scope of a sample's timestamp says whose clock it is, not whose counter.
        let timed = if purpose == Purpose::Counter {
            purpose
        } else {
            Purpose::Time
        };
        let [own, time, general] =
            [purpose, timed, Purpose::General].map(|purpose| self.scopes[purpose as usize]);
        let specific = own
            .by_entry
            .or(time.by_entry)
            .or(own.by_semantics)
            .or(time.by_semantics);
        specific
            .or(general.by_entry)
            .or(of_batch)
            .or(general.by_semantics)
    }

    /// Takes the value of an entry, or of a whole payload of a predefined type.
    pub(super) fn apply(&mut self, role: Role, code: u64, entry: Option<&Entry>, item: Item<'a>) {
        let purpose = entry.map_or(Purpose::General, Purpose::of);
        match (role, item) {
            (Role::Message, Item::Text(_) | Item::Registered(_)) => {
                self.attributes.name = Some(item)
            }
            (Role::Color, Item::Int(color)) => self.attributes.color = Some(color as u32),
            (Role::Category, Item::Int(category)) => {
                self.attributes.category = Some(category as u32)
            }
            (Role::RangeId, Item::Int(id)) => self.range_id = Some(id as u64),
            (Role::Scope, Item::Int(id)) => self.add_scope(purpose, code, id as u64),
            (Role::Time, _) => {
                let ticks = if let Item::Int(ticks) = item {
                    Some(ticks as i64)
                } else {
                    None
                };
                self.timestamps[purpose as usize] = Some(Timestamp {
                    ticks,
                    clock: entry.and_then(|entry| entry.semantics.clock),
                });
            }
            _ => {}
        }
    }

    /// A scope's id says more than a thread's, and that more than a process's.
    fn add_scope(&mut self, purpose: Purpose, code: u64, id: u64) {
        let place = &mut self.scopes[purpose as usize].by_entry;
        let scope = match (code, *place) {
            (NVTX_PAYLOAD_ENTRY_TYPE_SCOPE_ID, _) => Scope::of(id),
            (_, Some(Scope::Id(_))) => None,
            (NVTX_PAYLOAD_ENTRY_TYPE_TID_UINT32 | NVTX_PAYLOAD_ENTRY_TYPE_TID_UINT64, _) => {
                Some(Scope::Thread(id))
            }
            (_, Some(Scope::Thread(_))) => None,
            _ => Some(Scope::Process(id)),
        };
        *place = scope.or(*place);
    }
}

impl<'a> Visitor<'a> for Roles<'a> {
    fn enters(&mut self, entry: &'static Entry, is_in_array: bool) -> bool {
        // The scope of one counter in a group is not that of the others.
        if entry.semantics.scope.is_some() && Purpose::of(entry) != Purpose::Counter {
            self.scopes[Purpose::of(entry) as usize].by_semantics = entry.semantics.scope;
        }
        self.awaited = Some(entry).filter(|entry| !is_in_array && Role::of(entry).is_some());
        // A type that was registered after this schema may have roles too.
        let has_roles = |kind: Type| kind.schema().is_some_and(|inner| inner.has_roles);
        self.awaited.is_some() || entry.kind.is_none_or(has_roles)
    }

    /// A role gets no value from it, and a time becomes one that cannot be converted.
    fn address(&mut self, name: &'static str, _: usize) {
        self.item(name, Item::Bytes(&[]));
    }

    fn item(&mut self, _: &'static str, item: Item<'a>) {
        if let Some((entry, role)) = self
            .awaited
            .take()
            .and_then(|entry| Some((entry, Role::of(entry)?)))
        {
            self.apply(role, entry.code, Some(entry), item);
        }
    }

    fn wants_elements(&mut self) -> bool {
        false
    }
}

impl Attributes<'_> {
    /// Whether none is given.
    pub fn is_empty(&self) -> bool {
        self.name.is_none() && self.category.is_none() && self.color.is_none()
    }
}
