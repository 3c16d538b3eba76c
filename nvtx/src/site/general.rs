//! The way to the tool for a site with keys or a computed name.
//!
//! All but the commonest case is out of line, and shared by the sites that have the same keys.

use super::keys::Keys;
use crate::call::Action;
use crate::event::Name;
use crate::origin::NameSite;
use crate::owned::OwnedEvent;
use crate::payload::Attach;
use core::fmt::Arguments;
use nvtx_sys::__private::Attached;

/// A literal is registered, once for each domain. A computed name never is: tools keep those for
/// ever.
#[inline(always)]
pub fn send_formatted<A: Action, K: Keys>(
    action: A,
    tool: Attached,
    keys: K,
    site: &'static NameSite,
    name: Arguments<'_>,
) -> A::Output {
    match name.as_str() {
        // Encoding a struct where it is built spares a copy of it and a large frame.
        Some(literal) if const { K::Payload::IS_SMALL_STRUCT && !cfg!(debug_assertions) } => {
            action.perform(tool, keys.event(Name::registered(site, literal)))
        }
        Some(literal) => send_literal(action, tool, keys, site, literal),
        None => send_computed(action, tool, keys, site, name),
    }
}

/// Names the event after the function that `probe`, a function called `__nvtx`, is declared in.
#[inline(always)]
pub fn send_function<A: Action, F>(
    action: A,
    tool: Attached,
    keys: impl Keys,
    site: &'static NameSite,
    probe: F,
) -> A::Output {
    send_literal(action, tool, keys, site, function_name(probe))
}

/// The path of the function that `probe`, a function called `__nvtx`, is declared in.
#[inline(always)]
pub fn function_name<F>(_probe: F) -> &'static str {
    // An `async fn` adds one closure to the path, and other attribute macros may add more. With no
    // loop, all of this folds to a constant.
    let trim = |path: &'static str, suffix| path.strip_suffix(suffix).unwrap_or(path);
    let path = trim(core::any::type_name::<F>(), "::__nvtx");
    trim(
        trim(trim(path, "::{{closure}}"), "::{{closure}}"),
        "::{{closure}}",
    )
}

/// What an `#[annotate] async fn` that begins with no tool keeps, for a tool that comes while it
/// runs.
#[inline(always)]
pub fn keep_for_later(keys: impl Keys, site: &'static NameSite, name: &'static str) -> OwnedEvent {
    OwnedEvent::for_later(keys.event(Name::registered(site, name)), name)
}

/// With a few small keys, the site itself hands the event over once all is registered. There the
/// keys are mostly constants, which saves a third of the instructions.
#[inline(always)]
fn send_literal<A: Action, K: Keys>(
    action: A,
    tool: Attached,
    keys: K,
    site: &'static NameSite,
    name: &'static str,
) -> A::Output {
    let is_small =
        const { size_of::<K>() > 0 && (K::Payload::IS_NUMBER || size_of::<K::Payload>() == 0) };
    if is_small && !cfg!(debug_assertions) {
        send_registered(action, tool, keys, site, name)
    } else {
        send_out_of_line(action, tool, keys, site, name)
    }
}

#[inline(never)]
fn send_out_of_line<A: Action>(
    action: A,
    tool: Attached,
    keys: impl Keys,
    site: &'static NameSite,
    name: &'static str,
) -> A::Output {
    send_registered(action, tool, keys, site, name)
}

#[inline(always)]
fn send_registered<A: Action>(
    action: A,
    tool: Attached,
    keys: impl Keys,
    site: &'static NameSite,
    name: &'static str,
) -> A::Output {
    match action.perform_if_registered(tool, keys.event(Name::registered(site, name))) {
        Some(output) => output,
        None => register_and_send(action, tool, keys.copied(), site, name),
    }
}

#[cold]
#[inline(never)]
fn register_and_send<A: Action>(
    action: A,
    tool: Attached,
    keys: impl Keys,
    site: &'static NameSite,
    name: &'static str,
) -> A::Output {
    action.perform(tool, keys.event(Name::registered(site, name)))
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
