//! The keys of a macro, such as `domain: IO`, as one value.
//!
//! `range!(domain: IO, payload: 3, "read")` has the keys `(((), &IO), (3,))`.

use crate::category::CategoryRef;
use crate::event::Event;
use crate::name::Name;
use crate::payload::IntoPayload;
use crate::{Color, Domain};

/// A site's keys as nested pairs. Their type tells the optimiser which are absent, and sites with
/// the same keys share one copy of the code.
pub trait Keys: Copy {
    /// The type of the `payload:` key, or `()`.
    type Payload: IntoPayload;
    /// The event with this name and these keys.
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

/// Turns what follows `domain:` into a key.
#[inline(always)]
pub fn domain(domain: &'static Domain) -> &'static Domain {
    domain
}

/// Turns what follows `category:` into a key.
#[inline(always)]
pub fn category(category: impl Into<CategoryRef>) -> CategoryRef {
    category.into()
}

/// Turns what follows `color:` into a key.
#[inline(always)]
pub fn color(color: impl Into<Color>) -> Color {
    color.into()
}

/// Turns what follows `payload:` into a key.
#[inline(always)]
pub fn payload<P: IntoPayload>(payload: P) -> (P,) {
    (payload,)
}
