//! The general path: builds an event's attributes and calls the best function that the tool has.
#![allow(unsafe_code)]

use crate::Color;
use crate::domain::{Domain, Target};
use crate::event::Event;
use crate::guard::{RangeGuard, ScopeGuard};
use crate::payload::IntoPayload;
use crate::recorder::{self, AtSite, RecorderEvent};
use crate::text::Source;
use core::ffi::{c_char, c_int};
use nvtx_sys::__private::extension::Text;
use nvtx_sys::__private::{Attached, slot_numbers};
use nvtx_sys::*;

pub(crate) type Global<A> = unsafe extern "system" fn(*const nvtxEventAttributes_t) -> A;
pub type InDomain<A> =
    unsafe extern "system" fn(nvtxDomainHandle_t, *const nvtxEventAttributes_t) -> A;
type ByName<A> = unsafe extern "system" fn(*const c_char) -> A;

/// Something that a macro can do with an event.
pub trait Action: Copy {
    /// What the macro evaluates to.
    type Output;

    /// Does it.
    fn perform<P: IntoPayload>(self, tool: Attached, event: Event<'_, P>) -> Self::Output;
}

/// Performs the action if a tool wants events. It is for callers that have no site of their own.
#[inline(always)]
pub(crate) fn send<'a, A: Action<Output: Default>, P: IntoPayload>(
    action: A,
    event: impl Into<Event<'a, P>>,
) -> A::Output {
    #[inline(never)]
    fn perform<A: Action, P: IntoPayload>(
        action: A,
        tool: Attached,
        event: Event<'_, P>,
    ) -> A::Output {
        action.perform(tool, event)
    }
    match Attached::get() {
        Some(tool) => perform(action, tool, event.into()),
        None => A::Output::default(),
    }
}

/// Marking, pushing or starting, each of which a tool may offer in three forms.
///
/// It cannot be named outside the crate, so `guard` cannot be used to close what never opened.
pub trait CallKind: Copy {
    /// What the tool returns.
    type Answer;
    /// What closes the range. Its default closes nothing.
    type Guard: Default;

    /// The slot of the core module that `global` reads.
    const GLOBAL_SLOT: usize;

    /// The tool's function for the global domain, if it has one.
    fn global(tool: Attached) -> Option<Global<Self::Answer>>;
    /// The one for any domain, if the tool can also close the range there.
    fn in_domain(tool: Attached) -> Option<InDomain<Self::Answer>>;
    /// The one that takes only a name.
    fn by_name(tool: Attached) -> Option<ByName<Self::Answer>>;
    /// Our recorder's, which also takes a computed name's site.
    fn at_site() -> Option<AtSite<Self::Answer>>;
    /// The guard of a range that the tool has opened.
    fn guard(domain: &'static Domain, answer: Self::Answer) -> Self::Guard;

    /// Gives the domain that the event went to and the tool's answer, or `None` if it took no call.
    #[inline(always)]
    fn deliver<P: IntoPayload>(
        tool: Attached,
        event: Event<'_, P>,
    ) -> Option<(&'static Domain, Self::Answer)> {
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

        let answer = event.with_attributes(
            target,
            #[inline(always)]
            // SAFETY: `with_attributes` gives valid attributes, with the target's handles.
            |event| unsafe {
                if !event.site.is_null()
                    && let Some(at_site) = Self::at_site()
                {
                    return at_site(event);
                }
                function.call(target, event.attributes)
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
}

impl<P: IntoPayload> Event<'_, P> {
    /// Passes on the event's attributes, with what only our recorder takes beside them. All are valid
    /// while `send` runs.
    #[inline(always)]
    pub(crate) fn with_attributes<R>(
        self,
        target: Target,
        send: impl FnOnce(&RecorderEvent<'_>) -> R,
    ) -> R {
        let mut attributes = attributes_with(self.category.id(target), self.color);
        let handle = self.name.handle(target);
        self.payload.attach(
            target,
            &mut attributes,
            #[inline(always)]
            |attributes| {
                // Tools discard an event whose string handle is null.
                if !handle.is_null() {
                    attributes.messageType = NVTX_MESSAGE_TYPE_REGISTERED;
                    attributes.message.registered = handle;
                    return send(&RecorderEvent {
                        domain: target.handle,
                        attributes,
                        site: core::ptr::null_mut(),
                        text: Text::NONE,
                    });
                }
                let site = self.name.site_handle(target);
                self.name.source().with_c_string_inline(
                    #[inline(always)]
                    move |text| {
                        attributes.messageType = NVTX_MESSAGE_TYPE_ASCII;
                        attributes.message.ascii = text.as_ptr();
                        send(&RecorderEvent {
                            domain: target.handle,
                            attributes,
                            site,
                            text: Text::of(text.to_bytes()),
                        })
                    },
                )
            },
        )
    }
}

#[inline(always)]
fn deliver_name<A>(function: ByName<A>, name: Source<'_>) -> Option<(&'static Domain, A)> {
    // SAFETY: the name is a C string that lives through the call.
    Some((
        Domain::global(),
        name.with_c_string(move |name| unsafe { function(name) }),
    ))
}

/// Attributes with nothing set.
#[inline(always)]
pub(crate) const fn attributes() -> nvtxEventAttributes_t {
    nvtxEventAttributes_t {
        version: NVTX_VERSION,
        size: NVTX_EVENT_ATTRIB_STRUCT_SIZE,
        ..nvtxEventAttributes_t::ZERO
    }
}

#[inline(always)]
fn attributes_with(category: u32, color: Option<Color>) -> nvtxEventAttributes_t {
    let (color_type, color) = color.map_or((NVTX_COLOR_UNKNOWN, 0), |color| {
        (NVTX_COLOR_ARGB, color.into())
    });
    nvtxEventAttributes_t {
        category,
        colorType: color_type,
        color,
        ..attributes()
    }
}

/// Each of the three calls gives its guard.
impl<C: CallKind> Action for C {
    type Output = C::Guard;

    #[inline(always)]
    fn perform<P: IntoPayload>(self, tool: Attached, event: Event<'_, P>) -> C::Guard {
        match C::deliver(tool, event) {
            Some((domain, answer)) => C::guard(domain, answer),
            None => C::Guard::default(),
        }
    }
}

/// Gives a call its three functions. One that opens a range in a domain counts only if the tool can
/// close it there.
macro_rules! functions {
    ($global:ident, $in_domain:ident $(closed by $close:ident)?, $by_name:ident, $at_site:ident) => {
        const GLOBAL_SLOT: usize = slot_numbers::$global;

        #[inline(always)]
        fn global(tool: Attached) -> Option<Global<Self::Answer>> {
            tool.$global()
        }

        #[inline(always)]
        fn in_domain(tool: Attached) -> Option<InDomain<Self::Answer>> {
            $(tool.$close()?;)?
            tool.$in_domain()
        }

        #[inline(always)]
        fn by_name(tool: Attached) -> Option<ByName<Self::Answer>> {
            tool.$by_name()
        }

        #[inline(always)]
        fn at_site() -> Option<AtSite<Self::Answer>> {
            recorder::$at_site()
        }
    };
}

/// Marks a moment.
#[derive(Clone, Copy)]
pub struct Mark;

impl CallKind for Mark {
    type Answer = ();
    type Guard = ();

    functions!(nvtxMarkEx, nvtxDomainMarkEx, nvtxMarkA, mark_at_site);

    #[inline(always)]
    fn guard(_: &'static Domain, (): ()) {}
}

/// Opens a range on the thread's stack.
#[derive(Clone, Copy)]
pub struct Push;

impl CallKind for Push {
    type Answer = c_int;
    type Guard = ScopeGuard;

    functions!(nvtxRangePushEx, nvtxDomainRangePushEx closed by nvtxDomainRangePop, nvtxRangePushA, push_at_site);

    #[inline(always)]
    fn guard(domain: &'static Domain, _depth: c_int) -> ScopeGuard {
        ScopeGuard::opened(domain)
    }
}

/// Starts a range that has an id.
#[derive(Clone, Copy)]
pub struct Start;

impl CallKind for Start {
    type Answer = nvtxRangeId_t;
    type Guard = RangeGuard;

    functions!(
        nvtxRangeStartEx,
        nvtxDomainRangeStartEx closed by nvtxDomainRangeEnd,
        nvtxRangeStartA,
        start_at_site
    );

    #[inline(always)]
    fn guard(domain: &'static Domain, id: nvtxRangeId_t) -> RangeGuard {
        RangeGuard::opened(domain, id)
    }
}
