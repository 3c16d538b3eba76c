//! The slots: one function pointer for each NVTX function, written by the tool.

use crate::abi::*;
use crate::gate::{CORE_SLOTS, SHARED};
use core::ffi::c_void;
use core::ptr::null_mut;
use core::sync::atomic::{AtomicPtr, Ordering::Relaxed};

pub(crate) type Slot = AtomicPtr<c_void>;

/// How many slots an extension offers. Most are for functions yet to be specified.
pub(crate) const EXTENSION_SLOTS: usize = 63;

/// The two core modules have theirs beside the gate instead.
static SLOTS: [[Slot; EXTENSION_SLOTS]; 9] =
    [const { [const { Slot::new(null_mut()) }; EXTENSION_SLOTS] }; 9];

/// A group of slots that a tool fills together.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Module {
    /// Marks, ranges and names in the global domain.
    Core,
    /// Names of the CUDA driver's objects.
    Cuda,
    /// Names of OpenCL's objects.
    OpenCl,
    /// Names of the CUDA runtime's objects.
    CudaRt,
    /// Domains, and marks and ranges in them.
    Core2,
    /// A program's own locks.
    Sync,
    /// The extension for structured payloads and deferred events.
    Payload,
    /// The extension for counters.
    Counters,
    /// The extension for memory pools.
    Memory,
}

impl Module {
    /// The modules that a tool asks for by their tables.
    pub const CLASSIC: [Self; 6] = [
        Self::Core,
        Self::Cuda,
        Self::OpenCl,
        Self::CudaRt,
        Self::Core2,
        Self::Sync,
    ];
    /// The modules that are offered to a tool one by one.
    pub const EXTENSIONS: [Self; 3] = [Self::Payload, Self::Counters, Self::Memory];

    /// The number in the handshake. Classic modules and extensions are numbered apart.
    pub const fn id(self) -> u32 {
        match self {
            Self::Core => NVTX_CB_MODULE_CORE,
            Self::Cuda => NVTX_CB_MODULE_CUDA,
            Self::OpenCl => NVTX_CB_MODULE_OPENCL,
            Self::CudaRt => NVTX_CB_MODULE_CUDART,
            Self::Core2 => NVTX_CB_MODULE_CORE2,
            Self::Sync => NVTX_CB_MODULE_SYNC,
            Self::Payload => NVTX_EXT_PAYLOAD_MODULEID as u32,
            Self::Counters => NVTX_EXT_COUNTERS_MODULEID as u32,
            Self::Memory => NVTX_EXT_MODULEID_MEM as u32,
        }
    }

    /// The highest slot number plus one. For a classic module that counts the unused slot 0, and
    /// Nsight Systems refuses a table without it.
    pub const fn table_size(self) -> usize {
        let (mut size, mut index) = (0, 0);
        while index < FUNCTIONS.len() {
            let function = &FUNCTIONS[index];
            if function.module as u8 == self as u8 && function.slot >= size {
                size = function.slot + 1;
            }
            index += 1;
        }
        size
    }

    #[inline(always)]
    pub(crate) fn slots(self) -> &'static [Slot] {
        const {
            assert!(Self::Core.table_size() <= CORE_SLOTS && Self::Core2.table_size() <= CORE_SLOTS)
        };
        match self {
            Self::Core => &SHARED.core_slots[0],
            Self::Core2 => &SHARED.core_slots[1],
            _ => &SLOTS[self as usize],
        }
    }
}

/// The function in a slot. An extension's slot is also empty when it holds "disabled".
#[inline(always)]
pub(crate) fn function_in(slot: &Slot) -> Option<*mut c_void> {
    let function = slot.load(Relaxed);
    (function.addr() > NVTX_EXTENSION_DISABLED).then_some(function)
}

/// A line of the table, for tests and tools.
#[derive(Debug)]
pub struct Function {
    /// The function's C name.
    pub name: &'static str,
    /// The group of slots that it is in.
    pub module: Module,
    /// Its place there.
    pub slot: usize,
    /// The Rust type of each argument.
    pub arguments: &'static [&'static str],
    /// Empty for none.
    pub result: &'static str,
}

macro_rules! list {
    ($($module:ident $abi:literal {
        $(
            $(#[$doc:meta])*
            $slot:literal $name:ident($($arg:ident: $type:ty),*) $(-> $result:ty = $default:expr)?;
        )*
    })*) => {
        /// The number of each function's slot in its module.
        #[allow(missing_docs, non_upper_case_globals)]
        pub mod slot_numbers {
            $($(pub const $name: usize = $slot;)*)*
        }

        /// Every function.
        pub const FUNCTIONS: &[Function] = &[$($(Function {
            name: stringify!($name),
            module: Module::$module,
            slot: $slot,
            arguments: &[$(stringify!($type)),*],
            result: concat!($(stringify!($result))?),
        },)*)*];
    };
}

crate::with_function_table!(list);
