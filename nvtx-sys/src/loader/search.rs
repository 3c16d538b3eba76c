//! Where to look for a tool: NVIDIA's load sequence 3.
#![allow(unsafe_code)]

use super::driver::{self, CUDA_DRIVER};
use super::environment::{self, PATH_VARIABLE};
use super::injection::Injection;
use super::linked::linked_tool;
use super::status::{ToolSource, ToolStatus};
use crate::abi::*;
use core::ffi::c_void;
use core::mem::transmute;
use nvtx_support::os::{self, Library};
use std::path::PathBuf;

pub(super) const BY_VARIABLE: &str = "NVTX_DISABLE";
/// It is a static so that remembering it allocates nothing.
pub(super) static DISABLED: ToolStatus = ToolStatus::Disabled(BY_VARIABLE);

pub(super) type Found = (Injection, ToolSource);

/// Finds the first tool in the sequence. `own` is one that the program offers from Rust.
pub(super) fn find(own: Option<Found>) -> Result<Found, ToolStatus> {
    if environment::is_on(BY_VARIABLE) {
        return Err(ToolStatus::Disabled(BY_VARIABLE));
    }
    let mut nothing = ToolStatus::NotFound;
    if let Some(path) = environment::variable(PATH_VARIABLE) {
        if *path == *"./." {
            return Err(ToolStatus::Disabled("the tool path \"./.\""));
        }
        let path = PathBuf::from(path.into_owned());
        if !os::is_privileged() {
            return from_library(path);
        }
        nothing = ToolStatus::Ignored(path);
    }
    if let Some(found) = own.or_else(|| Some((linked_tool()?, ToolSource::Linked))) {
        return Ok(found);
    }
    if driver::offers_tool() {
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
    let ask = Library::open_system(CUDA_DRIVER)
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
pub(crate) unsafe fn injection(core: *mut c_void, extensions: Option<*mut c_void>) -> Injection {
    // SAFETY: the caller's contract.
    unsafe {
        Injection::new(
            transmute::<*mut c_void, NvtxInitializeInjectionNvtxFunc_t>(core),
            extensions
                .map(|entry| transmute::<*mut c_void, NvtxExtInitializeInjectionFunc_t>(entry)),
        )
    }
}
