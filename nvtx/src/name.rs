//! An event's name.

use crate::domain::Target;
use crate::origin::NameSite;
use crate::text::Source;
use core::ffi::CStr;
use core::fmt::Arguments;
use nvtx_sys::nvtxStringHandle_t;

/// A name: made from a `&str`, `&String`, `&CStr`, `format_args!` or a
/// [`&RegisteredString`](crate::RegisteredString).
///
/// Any text is safe. A NUL and bytes that are not UTF-8 become U+FFFD, and text past
/// [`MAX_NAME_LEN`](crate::MAX_NAME_LEN) is cut. If a `Display` fails or panics, the name is what
/// it had written, and the program goes on.
#[derive(Clone, Copy, Debug)]
pub struct Name<'a>(pub(crate) Form<'a>);

#[derive(Clone, Copy, Debug)]
pub(crate) enum Form<'a> {
    Registered(&'static NameSite, &'static str),
    /// With the site that has its origin, if any.
    Text(Source<'a>, Option<&'static NameSite>),
}

impl<'a> Name<'a> {
    #[inline(always)]
    pub(crate) fn registered(handles: &'static NameSite, text: &'static str) -> Self {
        Self(Form::Registered(handles, text))
    }

    #[inline(always)]
    pub(crate) fn source(self) -> Source<'a> {
        match self.0 {
            Form::Registered(_, text) => Source::Str(text),
            Form::Text(source, _) => source,
        }
    }

    /// Null if the name is to be sent as text.
    #[inline(always)]
    pub(crate) fn handle(self, target: Target) -> nvtxStringHandle_t {
        match self.0 {
            Form::Registered(site, text) => site.handle(target, text),
            Form::Text(..) => core::ptr::null_mut(),
        }
    }

    /// Gives a computed name an origin. The site must be used for no registered name.
    #[inline(always)]
    pub(crate) fn at(self, site: &'static NameSite) -> Self {
        match self.0 {
            Form::Text(source, _) => Self(Form::Text(source, Some(site))),
            Form::Registered(..) => self,
        }
    }

    /// The handle of a computed name's origin. Null unless the tool takes those.
    #[inline(always)]
    pub(crate) fn site_handle(self, target: Target) -> nvtxStringHandle_t {
        match self.0 {
            Form::Text(_, Some(site)) if crate::recorder::is_present() => site.handle(target, ""),
            _ => core::ptr::null_mut(),
        }
    }
}

macro_rules! names {
    ($($type:ty => $variant:ident,)*) => {$(
        impl<'a> From<$type> for Name<'a> {
            #[inline(always)]
            fn from(text: $type) -> Self {
                Self(Form::Text(Source::$variant(text), None))
            }
        }
    )*};
}

names! {
    &'a str => Str,
    &'a String => Str,
    &'a CStr => C,
    &'a std::ffi::CString => C,
    Arguments<'a> => Format,
}

/// Gives a computed name an origin. The site must be used for no registered name.
#[inline(always)]
pub fn name_at<'a>(name: Name<'a>, site: &'static NameSite) -> Name<'a> {
    name.at(site)
}
