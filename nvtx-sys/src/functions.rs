//! The raw functions and the typed view of their slots, both generated from the table.
#![allow(non_snake_case, unsafe_code)]

use crate::abi::*;
use crate::gate::Attached;
use crate::slots::Module;
use core::ffi::{c_char, c_int, c_void};

/// A line of the table, for tests and tools.
#[doc(hidden)]
#[derive(Debug)]
pub struct Function {
    pub name: &'static str,
    pub module: Module,
    pub slot: usize,
    pub arguments: &'static [&'static str],
    /// Empty for none.
    pub result: &'static str,
}

macro_rules! define {
    ($($module:ident $abi:literal {
        $($(#[$doc:meta])* $slot:literal $name:ident($($arg:ident: $type:ty),*) $(-> $result:ty = $default:expr)?;)*
    })*) => {
        $($(
            $(#[$doc])*
            ///
            /// # Safety
            /// The arguments reach the tool unchecked, so they must be what the C function of this
            /// name requires: valid pointers, terminated strings and handles that the tool gave.
            #[inline]
            pub unsafe fn $name($($arg: $type),*) $(-> $result)? {
                let in_slot = |_| Module::$module.function($slot).or_else(|| Module::$module.set_aside($slot));
                match Attached::get().and_then(in_slot) {
                    // SAFETY: the tool put this function in this slot; the caller vouches for the rest.
                    Some(function) => unsafe {
                        core::mem::transmute::<*mut c_void, signatures::$name>(function)($($arg),*)
                    },
                    None => { $($default)? }
                }
            }
        )*)*

        /// The type of the function in each slot.
        #[doc(hidden)]
        #[allow(non_camel_case_types)]
        pub mod signatures {
            use super::*;
            $($(pub type $name = unsafe extern $abi fn($($type),*) $(-> $result)?;)*)*
        }

        /// What the tool has in each slot now. A tool may change its slots at any time.
        #[doc(hidden)]
        impl Attached {
            $($(
                #[inline(always)]
                pub fn $name(self) -> Option<signatures::$name> {
                    let function = Module::$module.function($slot)?;
                    // SAFETY: the protocol fixes this slot's signature, and the pointer is not null.
                    Some(unsafe { core::mem::transmute::<*mut c_void, signatures::$name>(function) })
                }
            )*)*
        }

        /// Every function.
        #[doc(hidden)]
        pub const FUNCTIONS: &[Function] = &[$($(Function {
            name: stringify!($name),
            module: Module::$module,
            slot: $slot,
            arguments: &[$(stringify!($type)),*],
            result: concat!($(stringify!($result))?),
        },)*)*];
    };
}

crate::with_function_table!(define);
