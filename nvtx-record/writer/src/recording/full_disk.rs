//! Stops a recording, in place of the program, when a copy-on-write file system fills up.

use super::{current, start};
use crate::log::Log;
use crate::system;
use std::ffi::CString;
use std::os::unix::ffi::OsStringExt;
use std::path::Path;

/// Guards a new log. A file that the command has handed out has no folder.
pub(super) fn guard(log: &mut Log, folder: Option<&Path>) {
    if let Some(folder) = folder {
        let entry = start::failure_entry(folder, nvtx_record_format::DISK_FILLED);
        log.full_disk_entry = CString::new(entry.into_os_string().into_vec()).ok();
    }
    system::catch_bus_errors(rescue);
}

fn rescue(address: *mut u8) -> bool {
    let rescued = current::with_log(|log| {
        // SAFETY: `with_log` blocks signals, and the thread that faulted has the page pinned.
        if !log.maps(address) || !unsafe { system::make_page_private(address) } {
            return false;
        }
        // The header's page may be private too by now, so the folder is told as well.
        if log.stop_for_full_disk()
            && let Some(entry) = &log.full_disk_entry
        {
            // SAFETY: both are C strings.
            unsafe { libc::symlink(c"nothing".as_ptr(), entry.as_ptr()) };
        }
        current::outdate_writers();
        true
    });
    rescued == Some(true)
}
