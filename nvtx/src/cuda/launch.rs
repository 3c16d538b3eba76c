//! Launch ranges: push/pop ranges that carry their stream's handle.
#![allow(unsafe_code)]

use super::driver::RawStream;
use super::stream::Stream;
use crate::call::{Action, Push};
use crate::domain::Target;
use crate::payload::field::FieldType;
use crate::payload::schema::Field;
use crate::payload::set::{INLINE_FIELDS, OwnedPayload};
use crate::payload::{Attach, IntoPayload, point_at, scalar};
use crate::registry::to_handle;
use crate::{Event, ScopeGuard};
use nvtx_support::scratch::with_buffer;
use nvtx_sys::__private::Attached;
use nvtx_sys::*;

static STREAM: Field = Field::new("stream", u64::SHAPE);

/// What `launch_range!` does with its event: pushes it, with the stream in its payload.
#[derive(Clone, Copy)]
pub struct Launch<'a>(pub Stream<'a>);

impl Action for Launch<'_> {
    type Output = ScopeGuard;

    fn perform<P: IntoPayload>(self, tool: Attached, event: Event<'_, P>) -> ScopeGuard {
        Push.perform(tool, event.payload(OnStream(event.payload, self.0.raw)))
    }
}

/// A payload with the `stream` field after it.
#[derive(Clone, Copy)]
pub(super) struct OnStream<P>(pub(super) P, pub(super) RawStream);

impl<P: Attach> Attach for OnStream<P> {
    fn attach<R>(
        self,
        target: Target,
        attributes: &mut nvtxEventAttributes_t,
        send: impl FnOnce(&mut nvtxEventAttributes_t) -> R,
    ) -> R {
        let stream = self.1.handle.bits();
        self.0.attach(target, attributes, |attributes| {
            let Some(last) = STREAM.number(target, &stream) else {
                // With no structured payloads, the one slot is the caller's if they use it.
                let free = attributes.payloadType == NVTX_PAYLOAD_UNKNOWN;
                return if free {
                    stream.attach(target, attributes, send)
                } else {
                    send(attributes)
                };
            };
            let slot = scalar::bits(attributes);
            let number = scalar::as_data(target, attributes, &slot);
            let given = match attributes.payloadType {
                // SAFETY: `point_at` put this list there, and it lives while this closure runs.
                NVTX_PAYLOAD_TYPE_EXT => unsafe {
                    core::slice::from_raw_parts(
                        to_handle(slot).cast(),
                        attributes.reserved0 as usize,
                    )
                },
                _ => number.as_slice(),
            };
            with_buffer::<_, INLINE_FIELDS, R>(given.len() + 1, |list| {
                let all = given.iter().chain([&last]);
                let count = list
                    .iter_mut()
                    .zip(all)
                    .map(|(place, data)| place.write(*data))
                    .count();
                point_at(attributes, list.as_ptr().cast(), count);
                send(attributes)
            })
        })
    }

    fn keep(self) -> OwnedPayload {
        let mut fields = self.0.keep().into_fields();
        fields.add(&STREAM, &self.1.handle.bits());
        OwnedPayload {
            fields,
            scalar: None,
        }
    }
}
