//! NVTX's types and constants under their C names, one module for each part of the specification.
//!
//! The macros here also list what they declare, so that a test can hand every size, offset and
//! value to a C compiler with NVIDIA's headers.
#![allow(non_camel_case_types, non_snake_case)]
#![allow(unsafe_code)]

macro_rules! constants {
    ($($doc:literal $type:ty { $($name:ident = $value:expr,)* })*) => {
        $($(#[doc = $doc] pub const $name: $type = $value;)*)*
        pub(super) const VALUES: &[(&str, i64)] = &[$($((stringify!($name), $name as i64),)*)*];
    };
}

macro_rules! structs {
    ($($(#[$doc:meta])* $keyword:ident $name:ident { $($field:ident: $type:ty,)* })*) => {
        $(
            $(#[$doc])*
            #[repr(C)]
            #[derive(Clone, Copy)]
            pub $keyword $name {
                $(#[doc = concat!("The C member `", stringify!($field), "`.")] pub $field: $type,)*
            }

            impl $name {
                /// The value with every byte zero, which NVTX reads as "nothing set".
                // SAFETY: the fields are numbers, raw pointers and optional function pointers.
                pub const ZERO: Self = unsafe { ::core::mem::zeroed() };
            }
        )*
        pub(super) const STRUCTS: &[super::catalog::Layout] = &[$(super::catalog::Layout {
            name: stringify!($name),
            size: size_of::<$name>(),
            align: align_of::<$name>(),
            fields: &[
                $(
                    (
                        stringify!($field),
                        ::core::mem::offset_of!($name, $field),
                        size_of::<$type>()
                    ),
                )*
            ],
        },)*];
    };
}

macro_rules! handles {
    ($($(#[$doc:meta])* $name:ident,)*) => {
        $($(#[$doc])* pub type $name = *mut ::core::ffi::c_void;)*
    };
}

macro_rules! parts {
    ($($part:ident)*) => {
        $(pub use $part::*;)*

        /// Lists of all that is declared here, for the check against the headers.
        pub(crate) mod catalog {
            /// The layout of a struct or union.
            #[derive(Debug)]
            pub struct Layout {
                /// Its C name.
                pub name: &'static str,
                /// Its size in bytes.
                pub size: usize,
                /// Its alignment in bytes.
                pub align: usize,
                /// The name, offset and size of each field.
                pub fields: &'static [(&'static str, usize, usize)],
            }

            /// Every constant with its value.
            pub const CONSTANTS: &[&[(&str, i64)]] = &[$(super::$part::VALUES),*];
            /// Every struct and union.
            pub const LAYOUTS: &[&[Layout]] = &[$(super::$part::STRUCTS),*];
        }
    };
}

mod classic;
mod counters;
mod injection;
mod memory;
mod payload;
mod semantics;
mod time;

parts!(classic counters injection memory payload semantics time);
