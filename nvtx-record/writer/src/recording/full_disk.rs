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

/// A whole window is cut off from the file at once, so the file never gets a chunk's commit without
/// its words. The writers then find zeros, and they survive whatever a log holds.
fn rescue(address: *mut u8) -> bool {
    let rescued = current::with_log(|log| {
        let Some((start, len)) = log.part_with(address) else {
            return false;
        };
        // The header may be what is cut off, so the folder is told.
        if log.stop_for_full_disk()
            && let Some(entry) = &log.full_disk_entry
        {
            // SAFETY: both are C strings.
            unsafe { libc::symlink(c"nothing".as_ptr(), entry.as_ptr()) };
        }
        current::outdate_writers();
        // SAFETY: the thread that faulted has the part pinned, and the log takes no more events.
        unsafe { system::replace_with_zeros(start, len.next_multiple_of(system::page_size())) }
    });
    rescued == Some(true)
}
