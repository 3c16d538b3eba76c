//! An event that owns its name and payload, so that it can be sent later, often or from another
//! thread.

use crate::call::Action;
use crate::category::CategoryRef;
use crate::event::Event;
use crate::name::{Form, Name};
use crate::origin::NameSite;
use crate::payload::IntoPayload;
use crate::payload::set::{OwnedPayload, SetPayload};
use crate::text::{Source, Terminated};
use crate::{Color, Domain};
use nvtx_support::cut_text;
use nvtx_sys::__private::Attached;

/// Names up to this length need no allocation. Every instrumented future has room for one.
const INLINE: usize = 62;

#[derive(Clone, Debug)]
enum OwnedName {
    Registered(&'static NameSite, &'static str),
    Static(&'static str),
    /// As it was given, with its length.
    Short(u8, [u8; INLINE]),
    /// Fit for a tool. The last byte at least is 0.
    Clean([u8; INLINE + 1]),
    Long(Box<str>),
}

/// What a future or a device range keeps of its event.
#[derive(Clone, Debug)]
pub struct OwnedEvent {
    name: OwnedName,
    domain: &'static Domain,
    category: CategoryRef,
    color: Option<Color>,
    payload: OwnedPayload,
    /// The origin of a computed name.
    site: Option<&'static NameSite>,
    /// For a device range, the number that ties it to its launch.
    #[cfg_attr(not(feature = "cuda"), allow(dead_code))]
    pub(crate) launch: u64,
}

impl OwnedEvent {
    pub(crate) fn new<P: IntoPayload>(event: Event<'_, P>) -> Self {
        let name = match event.name.0 {
            Form::Registered(handles, text) => OwnedName::Registered(handles, text),
            Form::Text(source, _) => source.with_str(|text| {
                if text.len() > INLINE {
                    return OwnedName::Long(text.into());
                }
                let mut bytes = [0; INLINE + 1];
                bytes[..text.len()].copy_from_slice(text.as_bytes());
                OwnedName::Clean(bytes)
            }),
        };
        let site = if let Form::Text(_, site) = event.name.0 {
            site
        } else {
            None
        };
        let Event {
            domain,
            category,
            color,
            payload,
            ..
        } = event;
        Self {
            name,
            domain,
            category,
            color,
            payload: payload.keep(),
            site,
            launch: 0,
        }
    }

    #[inline(always)]
    pub(crate) fn named(name: &'static str) -> Self {
        Self {
            name: OwnedName::Static(name),
            ..Self::for_later(Event::new(""), name)
        }
    }

    /// As much of an event as can be kept with no tool, for one that may come: without running the
    /// user's code or allocating. A name that would have to be formatted becomes `stand_in`.
    #[inline(always)]
    pub(crate) fn for_later<P: IntoPayload>(event: Event<'_, P>, stand_in: &'static str) -> Self {
        let short = |text: &str| {
            let (text, mut bytes) = (cut_text(text, INLINE), [0; INLINE]);
            bytes[..text.len()].copy_from_slice(text.as_bytes());
            OwnedName::Short(text.len() as u8, bytes)
        };
        let name = match event.name.0 {
            Form::Registered(handles, text) => OwnedName::Registered(handles, text),
            Form::Text(Source::Str(text), _) => short(text),
            Form::Text(Source::Clean(text), _) => short(text.as_str()),
            Form::Text(Source::C(text), _) => {
                text.to_str().map_or(OwnedName::Static(stand_in), short)
            }
            Form::Text(Source::Format(arguments), _) => {
                OwnedName::Static(arguments.as_str().unwrap_or(stand_in))
            }
        };
        let payload = if P::IS_NUMBER {
            event.payload.keep()
        } else {
            OwnedPayload::default()
        };
        Self {
            name,
            domain: event.domain,
            category: event.category,
            color: event.color,
            payload,
            site: None,
            launch: 0,
        }
    }

    #[inline(always)]
    pub(crate) fn has_payload(&self) -> bool {
        self.payload.scalar.is_some() || !self.payload.fields.is_empty()
    }

    #[inline(always)]
    pub(crate) fn event(&self) -> Event<'_, SetPayload<'_>> {
        let name = match &self.name {
            OwnedName::Registered(site, text) => Name::registered(site, text),
            OwnedName::Static(text) => Name::from(*text),
            OwnedName::Short(len, bytes) => str::from_utf8(&bytes[..usize::from(*len)])
                .unwrap_or_default()
                .into(),
            OwnedName::Clean(bytes) => clean(bytes),
            OwnedName::Long(text) => Name::from(&**text),
        };
        Event {
            name: self.site.map_or(name, |site| name.at(site)),
            domain: self.domain,
            category: self.category,
            color: self.color,
            payload: SetPayload(&self.payload.fields, self.payload.scalar),
        }
    }
}

#[inline(always)]
fn clean(terminated: &[u8]) -> Name<'_> {
    Name(Form::Text(Source::Clean(Terminated::new(terminated)), None))
}

/// Keeps the event for later.
#[derive(Clone, Copy)]
pub struct Keep;

impl Action for Keep {
    type Output = OwnedEvent;

    fn perform<P: IntoPayload>(self, _: Attached, event: Event<'_, P>) -> Self::Output {
        OwnedEvent::new(event)
    }
}
