//! An event that owns its name and payload, so that it can be sent later, often or from another thread.

use crate::call::Action;
use crate::category::CategoryRef;
use crate::event::{Event, Form, Name};
use crate::payload::IntoPayload;
use crate::payload::set::{OwnedPayload, SetPayload};
use crate::registry::PerDomain;
use crate::{Color, Domain};
use nvtx_sys::Attached;

/// Names up to this length need no allocation. Every instrumented future has room for one.
const INLINE: usize = 62;

#[derive(Clone, Debug)]
enum OwnedName {
    Registered(&'static PerDomain, &'static str),
    Short(u8, [u8; INLINE]),
    Long(Box<str>),
}

#[derive(Clone, Debug)]
pub struct OwnedEvent {
    name: OwnedName,
    domain: &'static Domain,
    category: CategoryRef,
    color: Option<Color>,
    payload: OwnedPayload,
}

impl OwnedEvent {
    pub(crate) fn new<P: IntoPayload>(event: Event<'_, P>) -> Self {
        let name = match event.name.0 {
            Form::Registered(handles, text) => OwnedName::Registered(handles, text),
            Form::Text(source) => source.with_str(|text| {
                let mut bytes = [0; INLINE];
                let Some(place) = bytes.get_mut(..text.len()) else { return OwnedName::Long(text.into()) };
                place.copy_from_slice(text.as_bytes());
                OwnedName::Short(text.len() as u8, bytes)
            }),
        };
        Self { name, domain: event.domain, category: event.category, color: event.color, payload: event.payload.keep() }
    }

    pub(crate) fn event(&self) -> Event<'_, SetPayload<'_>> {
        let name = match &self.name {
            OwnedName::Registered(handles, text) => Name::registered(handles, text),
            OwnedName::Short(len, bytes) => str::from_utf8(&bytes[..usize::from(*len)]).unwrap_or_default().into(),
            OwnedName::Long(text) => Name::from(&**text),
        };
        Event {
            name,
            domain: self.domain,
            category: self.category,
            color: self.color,
            payload: SetPayload(&self.payload.fields, self.payload.scalar),
        }
    }
}

/// Keeps the event for later.
pub struct Keep;

impl Action for Keep {
    type Output = Option<OwnedEvent>;

    fn perform<P: IntoPayload>(self, _: Attached, event: Event<'_, P>) -> Self::Output {
        Some(OwnedEvent::new(event))
    }
}
