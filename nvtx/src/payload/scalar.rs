//! A single number as a payload. Every tool takes these.
//!
//! This module and `set` use each other, because a number that travels beside fields becomes one.

use super::Attach;
use super::field::FieldType;
use super::schema::Field;
use super::set::{FieldSet, OwnedPayload};
use crate::domain::Target;
use nvtx_sys::*;

/// The content of the attributes' payload slot.
#[allow(unsafe_code)]
pub(crate) fn bits(attributes: &nvtxEventAttributes_t) -> u64 {
    // SAFETY: our attributes begin as zeros, so all eight bytes are initialised.
    unsafe { attributes.payload.ullValue }
}

/// The attributes' number as a structured payload, which points to this copy of its [`bits`].
pub(crate) fn as_data(
    target: Target,
    attributes: &nvtxEventAttributes_t,
    bits: &u64,
) -> Option<nvtxPayloadData_t> {
    as_field(attributes.payloadType)?.number(target, bits)
}

macro_rules! scalars {
    ($($variant:ident($type:ty): $code:ident, $member:ident $(, also $($narrow:ty)*)?;)*) => {
        /// A number of any of the types that an event's attributes can hold.
        #[derive(Clone, Copy, Debug)]
        pub enum Scalar {
            $(#[doc = concat!("A `", stringify!($type), "`.")] $variant($type),)*
        }

        impl Attach for Scalar {
            #[inline(always)]
            fn attach<R>(
                self,
                _: Target,
                attributes: &mut nvtxEventAttributes_t,
                send: impl FnOnce(&mut nvtxEventAttributes_t) -> R
            ) -> R {
                // With each of its bytes stored here, the optimiser need not clear the payload
                // first.
                attributes.reserved0 = 0;
                match self {
                    $(Self::$variant(value) => {
                        attributes.payloadType = $code;
                        attributes.payload.$member = value;
                    })*
                }
                send(attributes)
            }

            #[inline(always)]
            fn keep(self) -> OwnedPayload {
                OwnedPayload { scalar: Some(self), ..OwnedPayload::default() }
            }
        }

        impl Scalar {
            /// A number and structured fields share one slot, so beside others it goes as a field.
            pub(crate) fn add_to(self, fields: &mut FieldSet) {
                match self {
                    $(
                        Self::$variant(value) => as_field($code).into_iter().for_each(
                            |field| fields.add(field, &value)
                        ),
                    )*
                }
            }
        }

        /// The field that stands for a number of this `NVTX_PAYLOAD_TYPE_*`.
        fn as_field(code: i32) -> Option<&'static Field> {
            match code {
                $($code => {
                    static FIELD: Field = Field::new("nvtx.payload", <$type>::SHAPE);
                    Some(&FIELD)
                })*
                _ => None,
            }
        }

        $(scalars!(@attach $variant $type: $type $($($narrow)*)?);)*
    };
    (@attach $variant:ident $wide:ty: $($type:ty)*) => {$(
        scalars!(@one $type, |value| Scalar::$variant(value as $wide));
        scalars!(@one &$type, |value| Scalar::$variant(*value as $wide));
    )*};
    (@one $type:ty, |$value:ident| $scalar:expr) => {
        #[allow(clippy::unnecessary_cast)]
        impl Attach for $type {
            const IS_NUMBER: bool = true;

            #[inline(always)]
            fn attach<R>(
                self,
                target: Target,
                attributes: &mut nvtxEventAttributes_t,
                send: impl FnOnce(&mut nvtxEventAttributes_t) -> R
            ) -> R {
                let $value = self;
                $scalar.attach(target, attributes, send)
            }

            #[inline(always)]
            fn keep(self) -> OwnedPayload {
                let $value = self;
                $scalar.keep()
            }
        }
    };
}

scalars! {
    U64(u64): NVTX_PAYLOAD_TYPE_UNSIGNED_INT64, ullValue, also usize;
    I64(i64): NVTX_PAYLOAD_TYPE_INT64, llValue, also isize;
    F64(f64): NVTX_PAYLOAD_TYPE_DOUBLE, dValue;
    U32(u32): NVTX_PAYLOAD_TYPE_UNSIGNED_INT32, uiValue, also u16 u8 bool;
    I32(i32): NVTX_PAYLOAD_TYPE_INT32, iValue, also i16 i8;
    F32(f32): NVTX_PAYLOAD_TYPE_FLOAT, fValue;
}
