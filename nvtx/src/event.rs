//! An event as a value.

use crate::Color;
use crate::category::CategoryRef;
use crate::domain::{Domain, Target};
use crate::origin::NameSite;
use crate::payload::IntoPayload;
use crate::text::Source;
use core::ffi::CStr;
use core::fmt::Arguments;
use nvtx_sys::__private::Attached;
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

    /// The handle of a name that has been registered in this domain, if that was its first.
    #[inline(always)]
    pub(crate) fn known_handle(
        self,
        tool: Attached,
        domain: &'static Domain,
    ) -> Option<nvtxStringHandle_t> {
        let Form::Registered(site, _) = self.0 else {
            return None;
        };
        site.known_handle(tool, domain)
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

/// A name with the attributes that the macros take as keys.
///
/// Every function that takes an event takes a bare [`Name`] too.
///
/// ```
/// use nvtx::{Color, Domain, Event};
/// static IO: Domain = Domain::new("io");
///
/// nvtx::plain::mark(c"opened");
/// let read = Event::new("read").domain(&IO).color(Color::TEAL).payload(4096);
/// let _guard = nvtx::plain::range(read);
/// ```
#[derive(Clone, Copy, Debug)]
#[must_use = "an event does nothing until it is given to a function such as `nvtx::plain::mark`"]
pub struct Event<'a, P = ()> {
    pub(crate) name: Name<'a>,
    pub(crate) domain: &'static Domain,
    pub(crate) category: CategoryRef,
    pub(crate) color: Option<Color>,
    pub(crate) payload: P,
}

impl<'a> Event<'a> {
    /// An event in the global domain with nothing but a name.
    #[inline(always)]
    pub fn new(name: impl Into<Name<'a>>) -> Self {
        Self {
            name: name.into(),
            domain: Domain::global(),
            category: 0.into(),
            color: None,
            payload: (),
        }
    }
}

impl<'a, N: Into<Name<'a>>> From<N> for Event<'a> {
    #[inline(always)]
    fn from(name: N) -> Self {
        Self::new(name)
    }
}

/// An event that is built only if a tool is attached. Every function that takes an event takes
/// this.
///
/// ```
/// use nvtx::{Event, Lazy, deferred};
/// # let checksum = || 7_u64;
///
/// deferred::mark(Lazy(|| Event::new("written").payload(checksum())), std::time::Instant::now());
/// ```
#[derive(Clone, Copy, Debug)]
pub struct Lazy<F>(pub F);

impl<'a, P, F: FnOnce() -> Event<'a, P>> From<Lazy<F>> for Event<'a, P> {
    #[inline(always)]
    fn from(lazy: Lazy<F>) -> Self {
        lazy.0()
    }
}

impl<'a, P> Event<'a, P> {
    /// Passes on the event with a name that runs none of the user's code.
    #[cfg(feature = "cuda")]
    pub(crate) fn with_name_formatted<R>(self, then: impl FnOnce(Event<'_, P>) -> R) -> R {
        match self.name.0 {
            Form::Text(source @ Source::Format(_), site) => source.with_str(|name| {
                let Self {
                    domain,
                    category,
                    color,
                    payload,
                    ..
                } = self;
                then(Event {
                    name: Name(Form::Text(Source::Str(name), site)),
                    domain,
                    category,
                    color,
                    payload,
                })
            }),
            _ => then(self),
        }
    }

    /// Its name, if it was made from an `E` that is only a string.
    #[inline(always)]
    pub(crate) fn bare_text<E>(&self) -> Option<&'a str> {
        let Form::Text(Source::Str(text), None) = self.name.0 else {
            return None;
        };
        let has_keys = !self.domain.is_global()
            || !self.category.is_none()
            || self.color.is_some()
            || size_of::<P>() > 0;
        // Only a name is as small as this, and then the optimiser knows the answer.
        (!has_keys && size_of::<E>() <= size_of::<&str>()).then_some(text)
    }

    /// Puts the event in a domain.
    #[inline(always)]
    pub fn domain(self, domain: &'static Domain) -> Self {
        Self { domain, ..self }
    }

    /// Sets the category: a `u32` or a [`&'static Category`](crate::Category).
    #[inline(always)]
    pub fn category(self, category: impl Into<CategoryRef>) -> Self {
        Self {
            category: category.into(),
            ..self
        }
    }

    /// Sets the colour.
    #[inline(always)]
    pub fn color(self, color: impl Into<Color>) -> Self {
        Self {
            color: Some(color.into()),
            ..self
        }
    }

    /// Attaches a number, or a reference to a struct that derives
    /// [`Payload`](trait@crate::Payload).
    #[inline(always)]
    pub fn payload<Q: IntoPayload>(self, payload: Q) -> Event<'a, Q> {
        Event {
            name: self.name,
            domain: self.domain,
            category: self.category,
            color: self.color,
            payload,
        }
    }
}

/// Gives a computed name an origin. The site must be used for no registered name.
#[inline(always)]
pub fn name_at<'a>(name: Name<'a>, site: &'static NameSite) -> Name<'a> {
    name.at(site)
}
