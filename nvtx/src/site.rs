//! What a macro calls: the static of a plain literal, and the keys of every other event.
#![allow(unsafe_code)]

use crate::call::{Action, Call, Push, attributes};
use crate::category::CategoryRef;
use crate::domain::Target;
use crate::event::{Event, Name};
use crate::origin::{self, NameSite};
use crate::owned::OwnedEvent;
use crate::payload::{Attach, IntoPayload};
use crate::registry::Cached;
use crate::{Color, Domain, ScopeGuard};
use core::cell::UnsafeCell;
use core::fmt::Arguments;
use core::sync::atomic::{AtomicPtr, Ordering::Relaxed};
use nvtx_sys::{
    Attached, NVTX_COLOR_ARGB, NVTX_MESSAGE_TYPE_REGISTERED, Ready, nvtxEventAttributes_t, nvtxStringHandle_t,
};

/// A call site with a literal name and no keys. It keeps its attributes ready to hand over.
#[repr(C)]
pub struct PlainSite {
    attributes: UnsafeCell<nvtxEventAttributes_t>,
    ready: Ready,
    handle: Cached,
    name: &'static str,
    origin: &'static str,
}

// SAFETY: `attributes` is written by the one thread that `handle` lets register in an epoch, and
// read only once `ready` says that this epoch's write is done.
unsafe impl Sync for PlainSite {}
// SAFETY: its only pointer is a handle, which is good on any thread.
unsafe impl Send for PlainSite {}

impl PlainSite {
    pub const fn new(name: &'static str, origin: &'static str) -> Self {
        let attributes = nvtxEventAttributes_t { messageType: NVTX_MESSAGE_TYPE_REGISTERED, ..attributes() };
        Self { attributes: UnsafeCell::new(attributes), ready: Ready::new(), handle: Cached::new(), name, origin }
    }

    #[inline(always)]
    pub fn send<C: Call>(&'static self) -> C::Guard {
        let Some(gate) = Attached::peek() else {
            return C::Guard::default();
        };
        let answer = match self.ready.check(gate).and_then(C::global) {
            // SAFETY: `ready` says that the attributes hold a handle that the tool gave.
            Some(call) => Some(unsafe { call(self.attributes.get()) }),
            None => self.send_slowly::<C>(),
        };
        answer.map_or_else(C::Guard::default, |answer| C::guard(Domain::global(), answer))
    }

    fn prepare(&self, tool: Attached, register: impl FnOnce() -> nvtxStringHandle_t) {
        self.handle.get(tool, || {
            let handle = register();
            if !handle.is_null() {
                // SAFETY: see `Sync` above.
                unsafe { (*self.attributes.get()).message.registered = handle };
                self.ready.set(tool);
            }
            0
        });
    }

    /// The first event of an epoch, and every one under a tool that lacks something.
    #[cold]
    #[inline(never)]
    fn send_slowly<C: Call>(&'static self) -> Option<C::Answer> {
        let tool = Attached::get()?;
        self.prepare(tool, || origin::register(Domain::global().target(tool), self.name, self.origin));
        match Attached::peek().and_then(|gate| self.ready.check(gate)).and_then(C::global) {
            // SAFETY: as in `send`.
            Some(call) => Some(unsafe { call(self.attributes.get()) }),
            None => C::deliver(tool, Event::new(self.name)).map(|(_, answer)| answer),
        }
    }
}

/// Whether a format string stands for itself.
pub const fn is_plain(name: &str) -> bool {
    let mut rest = name.as_bytes();
    while let [first, others @ ..] = rest {
        if matches!(first, b'{' | b'}') {
            return false;
        }
        rest = others;
    }
    true
}

/// A site's keys as nested pairs. Their type tells the optimiser which are absent, and sites with
/// the same keys share one copy of the code.
pub trait Keys {
    type Payload: IntoPayload;
    fn event(self, name: Name<'_>) -> Event<'_, Self::Payload>;
}

impl Keys for () {
    type Payload = ();
    #[inline(always)]
    fn event(self, name: Name<'_>) -> Event<'_> {
        Event::new(name)
    }
}

macro_rules! key {
    ($method:ident: $type:ty) => {
        impl<K: Keys> Keys for (K, $type) {
            type Payload = K::Payload;
            #[inline(always)]
            fn event(self, name: Name<'_>) -> Event<'_, K::Payload> {
                self.0.event(name).$method(self.1)
            }
        }
    };
}
key!(domain: &'static Domain);
key!(category: CategoryRef);
key!(color: Color);

impl<K: Keys, P: IntoPayload> Keys for (K, (P,)) {
    type Payload = P;
    #[inline(always)]
    fn event(self, name: Name<'_>) -> Event<'_, P> {
        self.0.event(name).payload(self.1.0)
    }
}

#[inline(always)]
pub fn domain(domain: &'static Domain) -> &'static Domain {
    domain
}

#[inline(always)]
pub fn category(category: impl Into<CategoryRef>) -> CategoryRef {
    category.into()
}

#[inline(always)]
pub fn color(color: impl Into<Color>) -> Color {
    color.into()
}

#[inline(always)]
pub fn payload<P: IntoPayload>(payload: P) -> (P,) {
    (payload,)
}

/// A literal is registered, once for each domain. A computed name never is: tools keep those for ever.
#[inline(always)]
pub fn send_formatted<A: Action, K: Keys>(
    action: A,
    tool: Attached,
    keys: K,
    handles: &'static NameSite,
    name: Arguments<'_>,
) -> A::Output {
    match name.as_str() {
        // Encoding a struct where it is built spares a copy of it and a large frame.
        Some(literal) if const { K::Payload::IS_SMALL_STRUCT && !cfg!(debug_assertions) } => {
            action.perform(tool, keys.event(Name::registered(handles, literal)))
        }
        Some(literal) => send_literal(action, tool, keys, handles, literal),
        None => send_computed(action, tool, keys, handles, name),
    }
}

/// Names the event after the function that `probe`, a function called `__nvtx`, is declared in.
#[inline(always)]
pub fn send_function<A: Action, F>(
    action: A,
    tool: Attached,
    keys: impl Keys,
    handles: &'static NameSite,
    probe: F,
) -> A::Output {
    send_literal(action, tool, keys, handles, function_name(probe))
}

#[inline(always)]
pub fn function_name<F>(_probe: F) -> &'static str {
    // An `async fn` adds one closure to the path, and other attribute macros may add more. With no
    // loop, all of this folds to a constant.
    let trim = |path: &'static str, suffix| path.strip_suffix(suffix).unwrap_or(path);
    let path = trim(core::any::type_name::<F>(), "::__nvtx");
    trim(trim(trim(path, "::{{closure}}"), "::{{closure}}"), "::{{closure}}")
}

/// What an `#[annotate] async fn` that begins with no tool keeps, for a tool that comes while it runs.
#[inline(always)]
pub fn keep_for_later(keys: impl Keys, handles: &'static NameSite, name: &'static str) -> OwnedEvent {
    OwnedEvent::for_later(keys.event(Name::registered(handles, name)), name)
}

#[inline(never)]
fn send_literal<A: Action>(
    action: A,
    tool: Attached,
    keys: impl Keys,
    handles: &'static NameSite,
    name: &'static str,
) -> A::Output {
    action.perform(tool, keys.event(Name::registered(handles, name)))
}

#[inline(never)]
fn send_computed<A: Action>(
    action: A,
    tool: Attached,
    keys: impl Keys,
    site: &'static NameSite,
    name: Arguments<'_>,
) -> A::Output {
    action.perform(tool, keys.event(Name::from(name).at(site)))
}

/// A push with a registered name, a domain and a colour, kept ready to hand over. It serves the
/// first domain that it is prepared for.
pub struct ReadyPush {
    site: PlainSite,
    domain: AtomicPtr<Domain>,
}

impl ReadyPush {
    pub const fn new(name: &'static str, color: Color) -> Self {
        let mut site = PlainSite::new(name, "");
        let attributes = site.attributes.get_mut();
        (attributes.colorType, attributes.color) = (NVTX_COLOR_ARGB, color.0);
        Self { site, domain: AtomicPtr::new(core::ptr::null_mut()) }
    }

    /// `None` if nothing was pushed, because this is not prepared or the tool lacks something.
    #[inline(always)]
    pub fn push(&self, domain: &'static Domain) -> Option<ScopeGuard> {
        let tool = self.tool_for(domain)?;
        let push = Push::in_domain(tool)?;
        // SAFETY: `ready` says that the attributes hold a handle of this domain's.
        unsafe { push(domain.last_handle(), self.site.attributes.get()) };
        Some(ScopeGuard::opened(domain))
    }

    /// The same, but `keep` is given the guard just before the push, and must not drop it. Says whether it pushed.
    #[inline(always)]
    pub fn push_then(&self, domain: &'static Domain, keep: impl FnOnce(ScopeGuard)) -> bool {
        let Some(push) = self.tool_for(domain).and_then(Push::in_domain) else { return false };
        keep(ScopeGuard::opened(domain));
        // SAFETY: as in `push`.
        unsafe { push(domain.last_handle(), self.site.attributes.get()) };
        true
    }

    #[inline(always)]
    fn tool_for(&self, domain: &'static Domain) -> Option<Attached> {
        self.site.ready.check(Attached::peek()?).filter(|_| core::ptr::eq(self.domain.load(Relaxed), domain))
    }

    /// The same with a payload.
    #[inline(always)]
    pub fn push_with(&self, domain: &'static Domain, payload: impl Attach) -> Option<ScopeGuard> {
        let tool = self.tool_for(domain)?;
        let (push, handle) = (Push::in_domain(tool)?, domain.last_handle());
        // SAFETY: as in `push`, and `attach` keeps the payload alive.
        unsafe {
            let mut attributes = *self.site.attributes.get();
            payload.attach(Target { tool, domain, handle }, &mut attributes, |attributes| push(handle, attributes));
        }
        Some(ScopeGuard::opened(domain))
    }

    /// `name` must be this site's name, which it thereby shares with other events.
    pub fn prepare(&self, tool: Attached, domain: &'static Domain, name: Name<'_>) {
        if self.site.handle.current(tool).is_none()
            && let Some(target) = domain.lasting_target(tool)
        {
            self.site.prepare(tool, || {
                self.domain.store(core::ptr::from_ref(target.domain).cast_mut(), Relaxed);
                name.handle(target)
            });
        }
    }
}
