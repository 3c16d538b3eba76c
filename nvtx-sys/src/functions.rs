//! The raw functions and the typed view of their slots, both generated from the table.
#![allow(non_snake_case, unsafe_code)]

use crate::abi::*;
use crate::attached::Attached;
use crate::slots::{Module, function_in};
use crate::{loader, plain_mode};
use core::ffi::{c_char, c_int, c_void};

/// When a raw function reaches the tool.
#[derive(Clone, Copy)]
enum Reach {
    /// While events are wanted.
    WhileOpen,
    /// The same, but a pop follows its push.
    Push,
    Pop,
    /// Whenever there is a tool, which must know of names and of what closes regardless.
    Always,
}

impl Reach {
    const fn of(module: Module, slot: usize) -> Self {
        match (module, slot) {
            (Module::Core, 8..=10) | (Module::Core2, 4) | (Module::Payload, 3) => Self::Push,
            (Module::Core, 11) | (Module::Core2, 5) | (Module::Payload, 4) => Self::Pop,
            // Marks, starts, samples, deferred events, and the question whether a domain is wanted.
            (Module::Core, 1..=6) | (Module::Core2, 1 | 2) | (Module::Counters, 1..) => {
                Self::WhileOpen
            }
            (Module::Payload, 2 | 5 | 7 | 16 | 17) => Self::WhileOpen,
            _ => Self::Always,
        }
    }

    #[inline(always)]
    fn tool(self, pairs_pops: bool, domain: usize) -> Option<Attached> {
        match self {
            Self::Push if pairs_pops => Attached::for_push(domain),
            Self::Pop if pairs_pops => Attached::for_pop(domain),
            Self::Always => Attached::present(),
            _ => Attached::get(),
        }
    }
}

/// The function in a slot, if the tool has put one there.
#[inline(always)]
fn function(module: Module, slot: usize) -> Option<*mut c_void> {
    if module == Module::Memory && !loader::offer_memory() {
        return None;
    }
    function_in(&module.slots()[slot])
}

/// The function in a slot, if it is to be called now.
#[inline(always)]
fn to_call(module: Module, slot: usize, pairs_pops: bool, domain: usize) -> Option<*mut c_void> {
    Reach::of(module, slot).tool(pairs_pops, domain)?;
    function(module, slot).or_else(|| plain_mode::set_aside(module, slot))
}

/// The address of the domain among a function's arguments. Those of the core module have none.
macro_rules! domain_among {
    (Core2 $domain:ident $($rest:ident)*) => {
        DomainArgument::address($domain)
    };
    (Payload $domain:ident $($rest:ident)*) => {
        DomainArgument::address($domain)
    };
    ($($other:ident)*) => {
        0
    };
}

/// The first argument of a push or pop is its domain. What other functions have there is not used.
trait DomainArgument {
    fn address(self) -> usize;
}

impl<T> DomainArgument for *mut T {
    fn address(self) -> usize {
        self.addr()
    }
}

impl<T> DomainArgument for *const T {
    fn address(self) -> usize {
        self.addr()
    }
}

macro_rules! call {
    (
        $module:ident $slot:literal $pairs_pops:literal
        $name:ident($($arg:ident),*) $($default:expr)?
    ) => {
        match to_call(Module::$module, $slot, $pairs_pops, domain_among!($module $($arg)*)) {
            // SAFETY: the tool put this function in this slot; the caller vouches for the rest.
            Some(function) => unsafe {
                core::mem::transmute::<*mut c_void, signatures::$name>(function)($($arg),*)
            },
            None => { $($default)? }
        }
    };
}

macro_rules! define {
    ($($module:ident $abi:literal {
        $(
            $(#[$doc:meta])*
            $slot:literal $name:ident($($arg:ident: $type:ty),*) $(-> $result:ty = $default:expr)?;
        )*
    })*) => {
        pub(crate) mod raw {
            use super::*;
            $($(
                $(#[$doc])*
                ///
                /// # Safety
                /// The arguments reach the tool unchecked, so they must be what the C function of
                /// this name requires: valid pointers, terminated strings and handles that the tool
                /// gave.
                #[inline]
                pub unsafe fn $name($($arg: $type),*) $(-> $result)? {
                    call!($module $slot true $name($($arg),*) $($default)?)
                }
            )*)*
        }

        /// The same functions for the C library. It has no switch, and a recording is one stretch
        /// of time, so its pops need no pairing and no thread-local.
        #[allow(missing_docs, clippy::missing_safety_doc)]
        pub mod unpaired {
            use super::*;
            $($(
                #[inline]
                pub unsafe fn $name($($arg: $type),*) $(-> $result)? {
                    call!($module $slot false $name($($arg),*) $($default)?)
                }
            )*)*
        }

        /// The type of the function in each slot.
        #[allow(missing_docs, non_camel_case_types)]
        pub mod signatures {
            use super::*;
            $($(pub type $name = unsafe extern $abi fn($($type),*) $(-> $result)?;)*)*
        }

        /// What the tool has in each slot now. A tool may change its slots at any time.
        #[allow(missing_docs)]
        impl Attached {
            $($(
                #[inline(always)]
                pub fn $name(self) -> Option<signatures::$name> {
                    let function = function(Module::$module, $slot)?;
                    // SAFETY: the protocol fixes this slot's signature, and the pointer is not
                    // null.
                    Some(unsafe {
                        core::mem::transmute::<*mut c_void, signatures::$name>(function)
                    })
                }
            )*)*
        }
    };
}

crate::with_function_table!(define);
