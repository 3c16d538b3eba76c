//! `NVTX_PLAIN=1`, for a tool that fills every slot but acts only on the plain `A` functions.
//!
//! The tool is given stand-ins for the slots of the richer functions. The safe API finds the real
//! slots empty and falls back, as it does under any tool that lacks them. A raw function still
//! reaches the tool through its stand-in, because its caller chose it by name.

use crate::slots::{EXTENSION_SLOTS, Module, Slot};
use core::ptr::null_mut;

type Slots = [Slot; EXTENSION_SLOTS];

static STAND_INS: [Slots; 3] = [const { [const { Slot::new(null_mut()) }; EXTENSION_SLOTS] }; 3];

/// The modules that have marks and ranges, in the order of `STAND_INS`.
const MODULES: [Module; 3] = [Module::Core, Module::Core2, Module::Payload];

const RICHER: [&str; 10] = [
    "nvtxMarkEx",
    "nvtxRangeStartEx",
    "nvtxRangePushEx",
    "nvtxDomainMarkEx",
    "nvtxDomainRangeStartEx",
    "nvtxDomainRangeEnd",
    "nvtxDomainRangePushEx",
    "nvtxDomainRangePop",
    "nvtxEventSubmit",
    "nvtxEventBatchSubmit",
];

pub(crate) fn is_wanted() -> bool {
    crate::search::switched_on("NVTX_PLAIN")
}

/// A slot's stand-in, if its module has marks or ranges.
pub(crate) fn stand_in(module: Module, slot: usize) -> Option<&'static Slot> {
    Some(&STAND_INS[MODULES.iter().position(|&known| known == module)?][slot])
}

/// The stand-in for a slot that the safe API is not to use.
pub(crate) fn in_place_of(module: Module, slot: usize) -> Option<&'static Slot> {
    let function = crate::functions::FUNCTIONS
        .iter()
        .find(|function| function.module == module && function.slot == slot)?;
    stand_in(module, slot).filter(|_| RICHER.contains(&function.name))
}
