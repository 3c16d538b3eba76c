//! `NVTX_PLAIN=1`, for a tool that fills every slot but acts only on the plain `A` functions.
//!
//! The tool is given stand-ins for the slots of the richer functions. The safe API finds the real
//! slots empty and falls back, as it does under any tool that lacks them. A raw function still
//! reaches the tool through its stand-in, because its caller chose it by name.

use crate::slots::{EXTENSION_SLOTS, Module, Slot, function_in, slot_numbers};
use core::ptr::null_mut;

type Slots = [Slot; EXTENSION_SLOTS];

static STAND_INS: [Slots; 3] = [const { [const { Slot::new(null_mut()) }; EXTENSION_SLOTS] }; 3];

/// The modules that have marks and ranges, in the order of `STAND_INS`.
const MODULES: [Module; 3] = [Module::Core, Module::Core2, Module::Payload];

const RICHER: [(Module, usize); 10] = [
    (Module::Core, slot_numbers::nvtxMarkEx),
    (Module::Core, slot_numbers::nvtxRangeStartEx),
    (Module::Core, slot_numbers::nvtxRangePushEx),
    (Module::Core2, slot_numbers::nvtxDomainMarkEx),
    (Module::Core2, slot_numbers::nvtxDomainRangeStartEx),
    (Module::Core2, slot_numbers::nvtxDomainRangeEnd),
    (Module::Core2, slot_numbers::nvtxDomainRangePushEx),
    (Module::Core2, slot_numbers::nvtxDomainRangePop),
    (Module::Payload, slot_numbers::nvtxEventSubmit),
    (Module::Payload, slot_numbers::nvtxEventBatchSubmit),
];

/// A slot's stand-in, if its module has marks or ranges.
fn stand_in(module: Module, slot: usize) -> Option<&'static Slot> {
    Some(&STAND_INS[MODULES.iter().position(|&known| known == module)?][slot])
}

/// The stand-in for a slot that the safe API is not to use.
#[inline(never)]
pub(crate) fn in_place_of(module: Module, slot: usize) -> Option<&'static Slot> {
    if !RICHER.contains(&(module, slot)) {
        return None;
    }
    stand_in(module, slot)
}

/// The function that this mode keeps out of a slot.
#[cold]
pub(crate) fn set_aside(module: Module, slot: usize) -> Option<*mut core::ffi::c_void> {
    function_in(stand_in(module, slot)?)
}
