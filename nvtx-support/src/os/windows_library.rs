//! Shared libraries on Windows. They are never unloaded.

use core::ffi::{CStr, c_void};
use core::mem::ManuallyDrop;
use libloading::os::windows as dl;
use std::error::Error;
use std::path::Path;

/// A shared library, which is never unloaded.
pub struct Library(ManuallyDrop<libloading::Library>);

impl Library {
    fn keep(
        opened: Result<impl Into<libloading::Library>, libloading::Error>,
    ) -> Result<Self, String> {
        opened
            .map(|library| Self(ManuallyDrop::new(library.into())))
            .map_err(whole_message)
    }

    /// Loads it, or gives the loader's message.
    pub fn open(path: &Path) -> Result<Self, String> {
        // SAFETY: running the library's initialisers is what the user asked for by naming it.
        Self::keep(unsafe { libloading::Library::new(path.as_os_str()) })
    }

    /// Loads one of the system's own, and never one from the current folder.
    pub fn open_system(name: &str) -> Result<Self, String> {
        let folders = dl::LOAD_LIBRARY_SEARCH_SYSTEM32 | dl::LOAD_LIBRARY_SEARCH_USER_DIRS;
        // SAFETY: only the system and the program can put a library there.
        Self::keep(unsafe { dl::Library::load_with_flags(name, folders) })
    }

    /// One that the process has loaded already.
    pub fn already_loaded(name: &str) -> Result<Self, String> {
        Self::keep(dl::Library::open_already_loaded(name))
    }

    /// The address of an export, which is never null.
    pub fn symbol(&self, name: &CStr) -> Result<*mut c_void, String> {
        // SAFETY: the address is only read as an address.
        let address = unsafe { self.0.get::<*mut c_void>(name) }.map(|symbol| *symbol);
        match address {
            Ok(address) if !address.is_null() => Ok(address),
            Ok(_) => Err(format!("{} is null", name.to_string_lossy())),
            Err(error) => Err(format!(
                "no {}: {}",
                name.to_string_lossy(),
                whole_message(error)
            )),
        }
    }
}

/// The loader's own words are in the error's sources.
fn whole_message(error: libloading::Error) -> String {
    let chain = core::iter::successors(Some(&error as &dyn Error), |&error| error.source());
    chain
        .map(ToString::to_string)
        .collect::<Vec<_>>()
        .join(": ")
}
