//! The shortest way to the tool, for a site with a fixed name and no keys.
//!
//! For `range!`, `C` below is `call::Start`, and the function is the tool's `nvtxRangeStartEx`.
//! Under our recorder, that is `global` in `nvtx-tool/src/callbacks/events.rs`.
//!
//! # States
//!
//! The site keeps the attributes that the tool is handed. Only the name's handle in them ever
//! changes. A handle is good for one *epoch*: the number in the open gate, which rises at a fork.
//!
//! | `ready` holds | The attributes | An event |
//! |---|---|---|
//! | 0, or an earlier epoch | may be written, by the one thread that `registration` lets register | takes `send_slow` |
//! | the gate's epoch | are whole, and nobody writes them | hands them over as they are |
//!
//! The thread that registers the name stores the handle and then sets `ready`, with release
//! ordering. A reader loads `ready` with acquire ordering, so it sees the handle. The epoch rises
//! only in a forked child, which has no other thread that could still be reading. If the tool gives
//! no handle, `ready` is never set and each event goes as text.
//!
//! The fast path reads only `shortcut`. One comparison of that shows that the site is ready in this
//! epoch and that the tool's slot is filled. It is stored with release and loaded with acquire.
#![allow(unsafe_code)]

use crate::call::{CallKind, Global, attributes};
use crate::event::Event;
use crate::registry::Cached;
use crate::{Domain, recorder};
use core::cell::UnsafeCell;
use core::ffi::c_void;
use core::mem::transmute;
use nvtx_sys::__private::{Attached, Ready, Shortcut};
use nvtx_sys::{NVTX_MESSAGE_TYPE_REGISTERED, nvtxEventAttributes_t, nvtxStringHandle_t};

/// The static of a site with a fixed name and no keys.
#[repr(C)]
pub struct CachedSite {
    attributes: UnsafeCell<nvtxEventAttributes_t>,
    ready: Ready,
    /// Set only by a thread that has seen `ready`.
    shortcut: Shortcut,
    /// Lets one thread register the name in each epoch.
    registration: Cached,
    /// A function, because the name of the function that `#[annotate]` is on is no constant.
    name: fn() -> &'static str,
    /// The site's file and line.
    origin: &'static str,
}

// SAFETY: the states above never let `attributes` be read and written at once.
unsafe impl Sync for CachedSite {}
// SAFETY: its only pointer is a handle, which is good on any thread.
unsafe impl Send for CachedSite {}

impl CachedSite {
    /// A site whose name is yet to be registered.
    pub const fn new(name: fn() -> &'static str, origin: &'static str) -> Self {
        let attributes = nvtxEventAttributes_t {
            messageType: NVTX_MESSAGE_TYPE_REGISTERED,
            ..attributes()
        };
        Self {
            attributes: UnsafeCell::new(attributes),
            ready: Ready::new(),
            shortcut: Shortcut::new(),
            registration: Cached::new(),
            name,
            origin,
        }
    }

    /// Marks, pushes or starts, as `C` says, and gives the guard that closes the range.
    #[inline(always)]
    pub fn send<C: CallKind>(&'static self) -> C::Guard {
        // With no tool, this load and this branch are all that runs.
        let Some(gate) = Attached::peek() else {
            return C::Guard::default();
        };
        let answer = match self.shortcut.check(gate, C::GLOBAL_SLOT) {
            // SAFETY: the protocol fixes the slot's signature. The shortcut says that the slot is
            // not empty, and that the attributes hold a handle that the tool gave.
            Some(function) => Some(unsafe {
                let call = transmute::<*mut c_void, Global<C::Answer>>(function);
                call(self.attributes.get())
            }),
            None => self.send_slow::<C>(),
        };
        answer.map_or_else(C::Guard::default, |answer| {
            C::guard(Domain::global(), answer)
        })
    }

    /// Runs when the gate says "ask", for the site's first event of an epoch, and for every event if
    /// the tool gives no string handle or leaves the slot empty.
    #[cold]
    #[inline(never)]
    fn send_slow<C: CallKind>(&'static self) -> Option<C::Answer> {
        let (tool, name) = (Attached::get()?, (self.name)());
        self.prepare(tool, || {
            recorder::register_name(Domain::global().target(tool), name, self.origin)
        });
        let ready = self.ready_tool();
        if let Some(tool) = ready {
            self.shortcut.set(tool, C::GLOBAL_SLOT);
        }
        match ready.and_then(C::global) {
            // SAFETY: `ready` says that the attributes hold a handle that the tool gave.
            Some(call) => Some(unsafe { call(self.attributes.get()) }),
            None => C::deliver(tool, Event::new(name)).map(|(_, answer)| answer),
        }
    }

    /// Runs `register` unless that has happened in this epoch, and makes the site ready with its
    /// handle.
    pub(super) fn prepare(&self, tool: Attached, register: impl FnOnce() -> nvtxStringHandle_t) {
        self.registration.get(tool, || {
            let handle = register();
            if !handle.is_null() {
                // SAFETY: this thread alone is registering, and `ready` does not hold this epoch
                // yet.
                unsafe { (*self.attributes.get()).message.registered = handle };
                self.ready.set(tool);
            }
            // The handle is kept in `attributes`, so there is no value to cache.
            0
        });
    }

    /// The tool, if it wants events and the site is ready. Only then may [`Self::attributes`] be
    /// read.
    #[inline(always)]
    pub(super) fn ready_tool(&self) -> Option<Attached> {
        self.ready.check(Attached::peek()?)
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
