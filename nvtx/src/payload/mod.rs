//! Values attached to events: numbers, derived structs, and sets of fields made at run time.

pub(crate) mod correlation;
pub(crate) mod field;
pub(crate) mod scalar;
pub(crate) mod schema;
pub(crate) mod set;
pub(crate) mod structured;

use crate::domain::Target;
use field::Visitor;
use nvtx_sys::nvtxEventAttributes_t;
use schema::Schema;
use set::OwnedPayload;
use structured::Buffer;

/// A struct whose fields travel with an event, each under its name. Derive it.
///
/// ```
/// # #[cfg(feature = "macros")] {
/// #[derive(nvtx::Payload)]
/// struct Batch<'a> { shard: &'a str, rows: u32, loss: f64 }
///
/// let batch = Batch { shard: "train-07", rows: 512, loss: 0.25 };
/// nvtx::mark!(payload: &batch, "batch");
/// # }
/// ```
///
/// Its schema is registered once in each domain, and sending it calls no allocator: one that is
/// too large for the stack borrows pages from the system. Under a tool without
/// the payload extension the event arrives without it.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a payload struct",
    note = "add `#[derive(nvtx::Payload)]` to it"
)]
pub trait Payload {
    #[doc(hidden)]
    type Buffer: Buffer;
    #[doc(hidden)]
    fn schema() -> &'static Schema;
    #[doc(hidden)]
    fn visit(&self, visitor: &mut impl Visitor);
}

impl<T: Payload> Payload for &T {
    type Buffer = T::Buffer;

    #[inline(always)]
    fn schema() -> &'static Schema {
        T::schema()
    }

    #[inline(always)]
    fn visit(&self, visitor: &mut impl Visitor) {
        T::visit(self, visitor);
    }
}

/// What `payload:` takes: an integer of up to 64 bits, a float, a `bool`, a
/// [`Correlation`](crate::Correlation), a reference to a [`Payload`](trait@Payload) struct, or `()`
/// for none. It is sealed.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be an event's payload",
    note = "pass a number, or a reference to a struct with `#[derive(nvtx::Payload)]`"
)]
pub trait IntoPayload: Attach {}

impl<T: Attach> IntoPayload for T {}

/// The working half of [`IntoPayload`], which cannot be named outside the crate.
pub trait Attach: Copy {
    /// Whether it is one number, which can be kept without allocating.
    #[doc(hidden)]
    const IS_NUMBER: bool = false;

    /// Points the attributes at the payload, for as long as `send` runs.
    #[doc(hidden)]
    fn attach<R>(
        self,
        target: Target,
        attributes: &mut nvtxEventAttributes_t,
        send: impl FnOnce(&mut nvtxEventAttributes_t) -> R,
    ) -> R;

    #[doc(hidden)]
    fn keep(self) -> OwnedPayload;
}

impl Attach for () {
    #[inline(always)]
    fn attach<R>(
        self,
        _: Target,
        attributes: &mut nvtxEventAttributes_t,
        send: impl FnOnce(&mut nvtxEventAttributes_t) -> R,
    ) -> R {
        send(attributes)
    }

    #[inline(always)]
    fn keep(self) -> OwnedPayload {
        OwnedPayload::default()
    }
}

/// Points the attributes at a list of structured payloads, unless it is empty.
#[inline(always)]
pub(crate) fn point_at(
    attributes: &mut nvtxEventAttributes_t,
    list: *const nvtx_sys::nvtxPayloadData_t,
    count: usize,
) {
    if count > 0 {
        attributes.payloadType = nvtx_sys::NVTX_PAYLOAD_TYPE_EXT;
        attributes.reserved0 = count as i32;
        attributes.payload.ullValue = list.expose_provenance() as u64;
    }
}
