//! A value that joins events.

use super::field::{FieldType, Shape, Visitor};
use super::schema::Field;
use super::set::OwnedPayload;
use super::{Attach, point_at};
use crate::domain::Target;
use nvtx_support::{AppendMap, hash_of};
use nvtx_sys::nvtxEventAttributes_t;

/// A value that joins the events which carry it, such as a request's id. 0 joins nothing.
///
/// Our recorder draws arrows from each such event to the next, across threads and processes. It can
/// be an event's payload, where it is called `correlation`, or a field of a
/// [`Payload`](trait@crate::Payload).
///
/// ```
/// let id: nvtx::Correlation = nvtx::Correlation(7);
/// nvtx::mark!(payload: id, "queued");
/// std::thread::spawn(move || {
///     nvtx::scope!(payload: id, "served");
/// });
/// ```
///
/// Values join only within one correlation domain. To keep two kinds of id apart, or to join the
/// events of a C library, give a domain's UUID as `DOMAIN`, in the order in which it is written.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Correlation<const DOMAIN: u128 = 0x5b1c_9f0e_7a42_4d63_9e85_27d1_c0a4_f3b6>(pub u64);

impl<const DOMAIN: u128> Correlation<DOMAIN> {
    /// A generic type can have no static of its own.
    fn field() -> &'static Field {
        static FIELDS: AppendMap<Field> = AppendMap::new();
        let is_ours = |field: &Field| field.shape.correlation == Self::SHAPE.correlation;
        FIELDS.get_or_insert(hash_of(DOMAIN), is_ours, || {
            Field::new("correlation", Self::SHAPE)
        })
    }
}

#[diagnostic::do_not_recommend]
impl<const DOMAIN: u128> FieldType for Correlation<DOMAIN> {
    const SHAPE: Shape = Shape {
        correlation: Some(&DOMAIN.to_be_bytes()),
        ..u64::SHAPE
    };

    #[inline(always)]
    fn write(&self, visitor: &mut impl Visitor) {
        self.0.write(visitor);
    }
}

#[diagnostic::do_not_recommend]
impl<const DOMAIN: u128> Attach for Correlation<DOMAIN> {
    fn attach<R>(
        self,
        target: Target,
        attributes: &mut nvtxEventAttributes_t,
        send: impl FnOnce(&mut nvtxEventAttributes_t) -> R,
    ) -> R {
        let Some(data) = Self::field().number(target, &self.0) else {
            return self.0.attach(target, attributes, send);
        };
        point_at(attributes, &raw const data, 1);
        send(attributes)
    }

    fn keep(self) -> OwnedPayload {
        let mut payload = OwnedPayload::default();
        payload.fields.add(Self::field(), &self);
        payload
    }
}
