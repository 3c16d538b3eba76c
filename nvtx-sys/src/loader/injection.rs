//! What the search finds: the functions by which a tool is initialised.
#![allow(unsafe_code)]

use crate::abi::{NvtxExtInitializeInjectionFunc_t, NvtxInitializeInjectionNvtxFunc_t};

/// The entry points of a tool.
#[derive(Clone, Copy, Debug)]
pub struct Injection {
    pub(crate) core: NvtxInitializeInjectionNvtxFunc_t,
    pub(crate) extensions: Option<NvtxExtInitializeInjectionFunc_t>,
}

impl Injection {
    /// Takes a tool's `InitializeInjectionNvtx2` and, if it has one, its
    /// `InitializeInjectionNvtxExtension`.
    ///
    /// # Safety
    /// Both must follow the injection protocol. What they put in a slot must have that slot's
    /// signature and be callable from any thread for the rest of the process.
    pub const unsafe fn new(
        core: NvtxInitializeInjectionNvtxFunc_t,
        extensions: Option<NvtxExtInitializeInjectionFunc_t>,
    ) -> Self {
        Self { core, extensions }
    }
}
