//! How recordings come and go behind the one attachment: what the recorder offers its clients.

use super::log::Admission;
use super::{Recorder, create, current, extension};
use crate::format::v2::{header, phase};
use crate::settings::Settings;
use nvtx_sys::__private::extension::{BUSY, Text};
use nvtx_sys::__private::{contain, control};
use nvtx_sys::NvtxGetExportTableFunc_t;
use nvtx_tool::__private::{client_tables, handshake};
use std::ffi::{OsStr, c_int};
use std::fs::File;
use std::io::{self, ErrorKind, Read, Seek, SeekFrom};
use std::mem::ManuallyDrop;
use std::path::Path;

/// How long the end of a recording waits for device ranges that the GPU has yet to finish.
pub const DEVICE_TIMEOUT_MS: u32 = 5000;

/// The recorder's `InitializeInjectionNvtx2`, which begins no recording by itself.
///
/// # Safety
/// `tables` must be a client's, by the injection protocol.
pub unsafe extern "system" fn serve_client(tables: NvtxGetExportTableFunc_t) -> c_int {
    // SAFETY: the caller's contract.
    let is_served = unsafe { handshake::serve_core::<Recorder>(tables) };
    for client in client_tables() {
        // SAFETY: the table begins with its header, and is static.
        unsafe { (client.connect)((&raw const extension::TABLE).cast()) };
    }
    tell_clients();
    is_served
}

/// Opens or closes the clients' gates. Another thread may begin or end a recording meanwhile.
pub(super) fn tell_clients() {
    loop {
        let is_recording = current::is_recording();
        for client in client_tables() {
            (client.set_recording)(is_recording);
        }
        if current::is_recording() == is_recording {
            return;
        }
    }
}

/// A program that makes no events has not noticed that its recording is over, so this looks.
pub(super) fn end_if_over() {
    current::with_log(|log| {
        (log.admission(nvtx_tool::now()) == Admission::Over).then(|| current::end(log))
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
        create::start_in(&file, path, settings)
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
    return unsafe { std::os::fd::FromRawFd::from_raw_fd(file as c_int) };
    #[cfg(windows)]
    // SAFETY: the caller's contract.
    return unsafe {
        std::os::windows::io::FromRawHandle::from_raw_handle(std::ptr::without_provenance_mut(file))
    };
}

fn settings_in(mut file: &File) -> io::Result<Vec<u8>> {
    let mut text = vec![0; control::MAX_SETTINGS_LEN];
    file.seek(SeekFrom::Start(control::SETTINGS_OFFSET))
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
    current::with_log(|log| log.word(header::PHASE).set(phase::FINISHING));
    current::outdate_writers();
    let has_pending =
        || current::with_log(|log| log.word(header::PENDING).get() as i64 > 0) == Some(true);
    let mut attempts = 0;
    while has_pending() && nvtx_sys::__private::sync::pause(&mut attempts, DEVICE_TIMEOUT_MS) {}
    current::with_log(current::end);
    let mut attempts = 0;
    while !current::unmap_if_unused() && nvtx_sys::__private::sync::pause(&mut attempts, 20) {}
}
