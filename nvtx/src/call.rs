//! The last step: builds an event's attributes and calls the best function that the tool has.
#![allow(unsafe_code)]

use crate::domain::{Domain, Target};
use crate::event::{Event, Name};
use crate::guard::{RangeGuard, ScopeGuard};
use crate::payload::IntoPayload;
use crate::text::Source;
use core::ffi::{c_char, c_int};
use nvtx_sys::*;

type Global<A> = unsafe extern "system" fn(*const nvtxEventAttributes_t) -> A;
type InDomain<A> = unsafe extern "system" fn(nvtxDomainHandle_t, *const nvtxEventAttributes_t) -> A;
type ByName<A> = unsafe extern "system" fn(*const c_char) -> A;

/// Something that a macro can do with an event.
pub trait Action {
    type Output;
    fn perform<P: IntoPayload>(self, tool: Attached, event: Event<'_, P>) -> Self::Output;
}

/// Marking, pushing or starting, each of which a tool may offer in three forms.
///
/// It cannot be named outside the crate, so `guard` cannot be used to close what never opened.
pub trait Call: Sized {
    type Answer;
    type Guard: Default;

    fn global(tool: Attached) -> Option<Global<Self::Answer>>;
    /// Only if the tool can also close the range there.
    fn in_domain(tool: Attached) -> Option<InDomain<Self::Answer>>;
    fn by_name(tool: Attached) -> Option<ByName<Self::Answer>>;
    fn guard(domain: &'static Domain, answer: Self::Answer) -> Self::Guard;

    /// Gives the domain that the event went to and the tool's answer, or `None` if it took no call.
    #[inline(always)]
    fn deliver<P: IntoPayload>(tool: Attached, event: Event<'_, P>) -> Option<(&'static Domain, Self::Answer)> {
        let mut target = Domain::global().target(tool);
        let function = if !event.domain.is_global()
            && let Some(function) = Self::in_domain(tool)
        {
            target = event.domain.target(tool);
            Function::InDomain(function)
        } else if let Some(function) = Self::global(tool) {
            Function::Global(function)
        } else if let Some(function) = Self::in_domain(tool) {
            Function::InDomain(function)
        } else {
            return deliver_name(Self::by_name(tool)?, event.name.source());
        };

        let mut attributes = attributes();
        attributes.category = event.category.id(target);
        if let Some(color) = event.color {
            attributes.colorType = NVTX_COLOR_ARGB;
            attributes.color = color.into();
        }
        let handle = event.name.handle(target);
        let answer = event.payload.attach(
            target,
            &mut attributes,
            #[inline(always)]
            |attributes| {
                // Tools discard an event whose string handle is null.
                if handle.is_null() {
                    return function.call_with_text(target, attributes, event.name);
                }
                attributes.messageType = NVTX_MESSAGE_TYPE_REGISTERED;
                attributes.message.registered = handle;
                // SAFETY: the handle is this domain's, and `attach` keeps the payload alive.
                unsafe { function.call(target, attributes) }
            },
        );
        Some((target.domain, answer))
    }
}

enum Function<A> {
    Global(Global<A>),
    InDomain(InDomain<A>),
}

impl<A> Function<A> {
    /// # Safety
    /// What the attributes point to must be valid, and their handles must be `target`'s.
    #[inline(always)]
    unsafe fn call(self, target: Target, attributes: &nvtxEventAttributes_t) -> A {
        // SAFETY: the caller's contract.
        unsafe {
            match self {
                Self::Global(function) => function(attributes),
                Self::InDomain(function) => function(target.handle, attributes),
            }
        }
    }

    #[inline(always)]
    fn call_with_text(self, target: Target, attributes: &mut nvtxEventAttributes_t, name: Name<'_>) -> A {
        let origin = name.origin(target);
        name.source().with_c_string(move |text| {
            let at_site = origin.map(|site| offer::TextAtSite { text, site });
            (attributes.messageType, attributes.message.ascii) = match &at_site {
                Some(message) => (offer::MESSAGE_TYPE_AT_SITE, core::ptr::from_ref(message).cast()),
                None => (NVTX_MESSAGE_TYPE_ASCII, text),
            };
            // SAFETY: the name lives through this closure, and `deliver` set up the rest.
            unsafe { self.call(target, attributes) }
        })
    }
}

#[inline(always)]
fn deliver_name<A>(function: ByName<A>, name: Source<'_>) -> Option<(&'static Domain, A)> {
    // SAFETY: the name is a C string that lives through the call.
    Some((Domain::global(), name.with_c_string(move |name| unsafe { function(name) })))
}

/// Attributes with nothing set.
#[inline(always)]
pub(crate) const fn attributes() -> nvtxEventAttributes_t {
    nvtxEventAttributes_t { version: NVTX_VERSION, size: NVTX_EVENT_ATTRIB_STRUCT_SIZE, ..nvtxEventAttributes_t::ZERO }
}

macro_rules! call {
    ($name:ident -> $answer:ty: $global:ident, $in_domain:ident $(closed by $close:ident)?, $by_name:ident; $guard:ty = $make:expr) => {
        pub struct $name;

        impl Call for $name {
            type Answer = $answer;
            type Guard = $guard;

            #[inline(always)]
            fn global(tool: Attached) -> Option<Global<$answer>> {
                tool.$global()
            }

            #[inline(always)]
            fn in_domain(tool: Attached) -> Option<InDomain<$answer>> {
                $(tool.$close()?;)?
                tool.$in_domain()
            }

            #[inline(always)]
            fn by_name(tool: Attached) -> Option<ByName<$answer>> {
                tool.$by_name()
            }

            #[inline(always)]
            fn guard(domain: &'static Domain, answer: $answer) -> $guard {
                let make: fn(&'static Domain, $answer) -> $guard = $make;
                make(domain, answer)
            }
        }

        impl Action for $name {
            type Output = $guard;

            #[inline(always)]
            fn perform<P: IntoPayload>(self, tool: Attached, event: Event<'_, P>) -> $guard {
                Self::deliver(tool, event).map_or_else(<$guard>::default, |(domain, answer)| Self::guard(domain, answer))
            }
        }
    };
}

call!(Mark -> (): nvtxMarkEx, nvtxDomainMarkEx, nvtxMarkA; () = |_, _| ());
call!(Push -> c_int: nvtxRangePushEx, nvtxDomainRangePushEx closed by nvtxDomainRangePop, nvtxRangePushA; ScopeGuard = |domain, _| ScopeGuard::opened(domain));
call!(Start -> nvtxRangeId_t: nvtxRangeStartEx, nvtxDomainRangeStartEx closed by nvtxDomainRangeEnd, nvtxRangeStartA; RangeGuard = RangeGuard::opened);
