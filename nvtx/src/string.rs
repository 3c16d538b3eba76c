//! Strings that the tool keeps, so that events need not carry their text.

use crate::name::Name;
use crate::origin::NameSite;
use crate::registry::Interned;

/// A name that is registered once in each domain that uses it.
///
/// The macros do this for literals by themselves. Use it with the plain functions, or for one of a
/// few names known only at run time. Nsight Systems starts a capture only on a registered name.
///
/// ```
/// static STEP: nvtx::RegisteredString = nvtx::RegisteredString::new("step");
/// let _guard = nvtx::plain::range(&STEP);
///
/// let layer = nvtx::RegisteredString::named(&format!("layer {}", 12));
/// nvtx::plain::mark(layer);
/// ```
#[derive(Debug)]
pub struct RegisteredString {
    text: &'static str,
    handles: NameSite,
}

/// A string that tells our recorder where in the source it is used.
pub const fn string_with_origin(text: &'static str, origin: &'static str) -> RegisteredString {
    RegisteredString {
        text,
        handles: NameSite::new(origin),
    }
}

impl RegisteredString {
    /// A string to keep in a `static`.
    pub const fn new(text: &'static str) -> Self {
        string_with_origin(text, "")
    }

    /// The string with a text known only at run time. Each distinct text is kept for ever, here and
    /// in the tool.
    pub fn named(text: &str) -> &'static Self {
        static NAMED: Interned<RegisteredString> = Interned::new();
        NAMED.get_or_insert(text, Self::new)
    }
}

impl From<&'static RegisteredString> for Name<'_> {
    #[inline(always)]
    fn from(string: &'static RegisteredString) -> Self {
        Self::registered(&string.handles, string.text)
    }
}
