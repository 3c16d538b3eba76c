//! The way to the tool for a site with keys or a computed name.
//!
//! It is out of line, and shared by the sites that have the same keys.

use super::keys::Keys;
use crate::call::Action;
use crate::name::Name;
use crate::origin::NameSite;
use crate::owned::OwnedEvent;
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

#[inline(never)]
fn send_literal<A: Action>(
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
