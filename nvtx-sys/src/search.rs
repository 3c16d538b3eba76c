//! Where to look for a tool: NVIDIA's load sequence 3.
#![allow(unsafe_code)]

use crate::abi::*;
use crate::injection::Injection;
use crate::os::{self, Library};
use crate::status::{ToolSource, ToolStatus};
use core::ffi::c_void;
use core::mem::transmute;
use std::path::PathBuf;

/// The environment variable that names a tool's library in this process.
pub const PATH_VARIABLE: &str = if size_of::<usize>() == 4 {
    "NVTX_INJECTION32_PATH"
} else {
    "NVTX_INJECTION64_PATH"
};

/// The ways to switch NVTX off, kept here so that remembering one allocates nothing.
pub(crate) static DISABLED: [ToolStatus; 2] = [
    ToolStatus::Disabled("NVTX_DISABLE"),
    ToolStatus::Disabled("the tool path \"./.\""),
];

pub(crate) type Found = (Injection, ToolSource);

/// Whether an environment variable is set to anything but nothing or `0`.
pub(crate) fn switched_on(variable: &str) -> bool {
    os::with_variable(variable, |value| value.is_some_and(|value| value != "0"))
}

/// Finds the first tool in the sequence. `own` is one that the program offers from Rust.
pub(crate) fn find(own: Option<Found>) -> Result<Found, ToolStatus> {
    if switched_on("NVTX_DISABLE") {
        return Err(DISABLED[0].clone());
    }
    if os::with_variable(PATH_VARIABLE, |path| path.is_some_and(|path| path == "./.")) {
        return Err(DISABLED[1].clone());
    }
    let mut nothing = ToolStatus::NotFound;
    if let Some(path) = os::with_variable(PATH_VARIABLE, |path| path.map(PathBuf::from)) {
        if !os::is_privileged() {
            return from_library(path);
        }
        nothing = ToolStatus::Ignored(path);
    }
    if let Some(found) = own.or_else(|| Some((os::linked_tool()?, ToolSource::Linked))) {
        return Ok(found);
    }
    if os::driver_offers_tool() {
        return from_driver();
    }
    Err(nothing)
}

fn from_library(path: PathBuf) -> Result<Found, ToolStatus> {
    let injection = Library::open(&path).and_then(|library| {
        let core = library.symbol(c"InitializeInjectionNvtx2")?;
        let extensions = library.symbol(c"InitializeInjectionNvtxExtension").ok();
        // SAFETY: the user named this library as a tool, and these are the protocol's names.
        Ok(unsafe { injection(core, extensions) })
    });
    match injection {
        Ok(injection) => Ok((injection, ToolSource::Library(path))),
        Err(message) => Err(ToolStatus::LoadFailed { path, message }),
    }
}

/// A driver that is absent, too old or has no tool counts as nothing found.
fn from_driver() -> Result<Found, ToolStatus> {
    let ask = Library::open_cuda_driver()
        .and_then(|driver| driver.symbol(c"cuNvtxGetInjectionInitializer"))
        .map_err(|_| ToolStatus::NotFound)?;
    // SAFETY: this is that export's signature.
    let ask = unsafe { transmute::<*mut c_void, NvtxGetInjectionInitializerFunc_t>(ask) };
    let entry = |kind| {
        let mut entry = core::ptr::null_mut();
        // SAFETY: `entry` is a place for one function pointer.
        (unsafe { ask(kind, &raw mut entry) } == 0 && !entry.is_null()).then_some(entry)
    };
    let core = entry(NVTX_INJECTION_INITIALIZER_CORE).ok_or(ToolStatus::NotFound)?;
    // SAFETY: the driver gave these as the entry points of those kinds.
    Ok((
        unsafe { injection(core, entry(NVTX_INJECTION_INITIALIZER_EXTENSION)) },
        ToolSource::CudaDriver,
    ))
}

/// # Safety
/// The pointers must be a tool's two entry points, in code that stays loaded.
unsafe fn injection(core: *mut c_void, extensions: Option<*mut c_void>) -> Injection {
    // SAFETY: the caller's contract.
    unsafe {
        Injection::new(
            transmute::<*mut c_void, NvtxInitializeInjectionNvtxFunc_t>(core),
            extensions
                .map(|entry| transmute::<*mut c_void, NvtxExtInitializeInjectionFunc_t>(entry)),
        )
    }
}
