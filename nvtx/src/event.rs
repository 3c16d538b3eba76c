//! An event as a value.

use crate::Color;
use crate::category::CategoryRef;
use crate::domain::Domain;
use crate::name::Name;
use crate::payload::IntoPayload;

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
        use crate::name::Form;
        use crate::text::Source;
        let Form::Text(source @ Source::Format(_), site) = self.name.0 else {
            return then(self);
        };
        source.with_str(|name| {
            let name = Name(Form::Text(Source::Str(name), site));
            then(Event { name, ..self })
        })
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
