//! How recordings come and go behind the one attachment: what the recorder offers its clients.

use super::{current, start};
use crate::log::Admission;
use nvtx_record_format::settings::{self, Settings};
use nvtx_record_format::v3::{header, phase};
use nvtx_support::contain;
use nvtx_sys::__private::extension::{BUSY, Text};
use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, ErrorKind, Read, Seek, SeekFrom};
use std::mem::ManuallyDrop;
use std::path::Path;

/// How long the end of a recording waits for device ranges that the GPU has yet to finish.
pub const DEVICE_TIMEOUT_MS: u32 = 5000;

/// A program that makes no events has not noticed that its recording is over, so this looks.
pub(super) fn end_if_over() {
    current::with_log(|log| {
        if log.admission(nvtx_tool::now()) == Admission::Over {
            current::end(log);
        }
    });
    current::unmap_if_unused();
}

pub(super) extern "C" fn is_recording() -> bool {
    end_if_over();
    current::is_recording()
}

pub(super) unsafe extern "C" fn begin(file: usize, path: Text, settings: Text) -> i32 {
    if is_recording() {
        return BUSY;
    }
    // SAFETY: the client passes an open file that stays its own, and texts that live through the
    // call. It made the path's bytes from a path on this system.
    let (file, path, settings) = unsafe {
        (
            ManuallyDrop::new(borrow(file)),
            path.bytes()
                .map(|path| Path::new(OsStr::from_encoded_bytes_unchecked(path))),
            settings.bytes(),
        )
    };
    let start = || {
        let text = settings.map_or_else(|| settings_in(&file), |text| Ok(text.into()))?;
        let settings = str::from_utf8(&text)
            .ok()
            .and_then(Settings::parse)
            .ok_or(ErrorKind::InvalidInput)?;
        start::in_file(&file, path, settings, true)
    };
    /// `EINVAL`, or on Windows that the device does not know the command.
    const INVALID: i32 = 22;
    match contain(start) {
        Some(Ok(())) => 0,
        Some(Err(error)) if error.kind() == ErrorKind::ResourceBusy => BUSY,
        failure => failure
            .and_then(|failure| failure.err()?.raw_os_error())
            .unwrap_or(INVALID),
    }
}

unsafe fn borrow(file: usize) -> File {
    #[cfg(unix)]
    // SAFETY: the caller's contract.
    return unsafe { std::os::fd::FromRawFd::from_raw_fd(file as i32) };
    #[cfg(windows)]
    // SAFETY: the caller's contract.
    return unsafe {
        std::os::windows::io::FromRawHandle::from_raw_handle(std::ptr::without_provenance_mut(file))
    };
}

fn settings_in(mut file: &File) -> io::Result<Vec<u8>> {
    let mut text = vec![0; settings::MAX_LEN_IN_FILE];
    file.seek(SeekFrom::Start(settings::OFFSET_IN_FILE))
        .and_then(|_| file.read_exact(&mut text))?;
    text.truncate(
        text.iter()
            .position(|&byte| byte == 0)
            .unwrap_or(text.len()),
    );
    Ok(text)
}

/// It ends for forked children too. The log is then unmapped, unless a thread is stuck in it.
pub(super) extern "C" fn finish() {
    current::with_log(|log| {
        log.word(header::ENDED).set(nvtx_tool::now());
        log.word(header::PHASE).set(phase::FINISHING);
    });
    current::outdate_writers();
    let has_pending =
        || current::with_log(|log| log.word(header::PENDING).get() as i64 > 0) == Some(true);
    let mut attempts = 0;
    while has_pending() && nvtx_support::sync::pause(&mut attempts, DEVICE_TIMEOUT_MS) {}
    current::with_log(current::end);
    let mut attempts = 0;
    while !current::unmap_if_unused() && nvtx_support::sync::pause(&mut attempts, 20) {}
}
