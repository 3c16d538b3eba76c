//! The four kinds of number that `tracing` records, and what each can stand for.

use crate::callsite::Type;
use nvtx::__private::{FieldType, Scalar};
use std::fmt::Display;

pub(crate) trait Number: FieldType + Display + Copy {
    const TYPE: Type;

    /// The value as an event's scalar payload.
    fn scalar(self) -> Scalar;

    /// The value as a category or a colour, if it can be one.
    fn small(self) -> Option<u32> {
        None
    }
}

impl Number for i64 {
    const TYPE: Type = Type::I64;

    fn scalar(self) -> Scalar {
        Scalar::I64(self)
    }

    fn small(self) -> Option<u32> {
        self.try_into().ok()
    }
}

impl Number for u64 {
    const TYPE: Type = Type::U64;

    fn scalar(self) -> Scalar {
        Scalar::U64(self)
    }

    fn small(self) -> Option<u32> {
        self.try_into().ok()
    }
}

impl Number for f64 {
    const TYPE: Type = Type::F64;

    fn scalar(self) -> Scalar {
        Scalar::F64(self)
    }
}

impl Number for bool {
    const TYPE: Type = Type::Bool;

    fn scalar(self) -> Scalar {
        Scalar::U32(self.into())
    }
}
