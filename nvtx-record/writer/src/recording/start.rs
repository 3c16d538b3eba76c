//! Begins a recording. This alone keeps a descriptor open or uses the allocator.

use super::{current, fast};
use crate::encode::prologue;
use crate::log::{Admission, Log};
use crate::thread::{ProcessState, ThreadState, forks};
use crate::{identity, system};
use nvtx_record_format::settings::{LOG_VARIABLE, Settings};
use nvtx_record_format::v3::{flag, header, trim};
use nvtx_record_format::{EXTENSION, FAILED_EXTENSION};
use nvtx_support::{cut_text, os};
use std::fs::File;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering::SeqCst;

/// Records into the folder in `NVTX_RECORD_LOG`, or else `nvtx-PID.nvtxlog` in the current one. If
/// the log cannot be made, the folder gets a note of that.
pub(super) fn from_environment() -> io::Result<()> {
    let settings =
        Settings::from_env().map_err(|message| io::Error::new(ErrorKind::InvalidInput, message))?;
    // The command may have converted the log and removed it by now.
    if settings.until.is_some_and(|until| until < nvtx_tool::now()) {
        return Ok(());
    }
    let folder = match std::env::var_os(LOG_VARIABLE) {
        Some(folder) if !folder.is_empty() => PathBuf::from(folder),
        _ => format!("nvtx-{}.nvtxlog", os::process_id()).into(),
    };
    // The program may change its folder later.
    let folder = std::path::absolute(folder)?;
    if !settings.has_command {
        nvtx_record_format::private_folder()
            .recursive(true)
            .create(&folder)?;
    }
    // Only a window ends before the program does. A filter may kill for the fence's system call.
    let may_fence = settings.until.is_some() && system::Filters::of_this_thread().is_none();
    let created = create_file(&folder, os::process_id()).map(|(file, path)| (file, Some(path)));
    #[cfg(target_os = "linux")]
    let created = created.or_else(|error| Ok((super::handout::ask().ok_or(error)?, None)));
    if created.is_err() && settings.has_command && !folder.is_dir() {
        return Ok(());
    }
    let started = created.and_then(|(file, path)| {
        let started = in_file(&file, path.as_deref(), settings, may_fence);
        started.inspect_err(|_| _ = path.map(std::fs::remove_file))
    });
    started.inspect_err(|error| note_failure(&folder, error.raw_os_error().unwrap_or(0)))?;
    os::on_exit(at_exit);
    Ok(())
}

/// Records into an empty file, which may be closed afterwards. Without `may_fence`, the log stays
/// mapped after its end.
pub(super) fn in_file(
    file: &File,
    path: Option<&Path>,
    settings: Settings,
    may_fence: bool,
) -> io::Result<()> {
    #[cfg_attr(not(target_os = "linux"), expect(unused_mut))]
    let mut log = Log::create(file, path, settings)?;
    #[cfg(target_os = "linux")]
    if system::is_copy_on_write(file) {
        super::full_disk::guard(&mut log, path.and_then(Path::parent));
    }
    if log.number() == 1 {
        os::on_fork(
            Some(before_fork),
            Some(after_fork_in_parent),
            after_fork_in_child,
        );
    }
    if may_fence {
        system::allow_fences();
    }
    current::begin(log)
}

/// A new file for a process in a log's folder.
///
/// # Errors
/// If it cannot be made.
pub fn create_file(folder: &Path, process: u32) -> io::Result<(File, PathBuf)> {
    // A process keeps its id through `exec`, and ids are reused.
    let mut number = 0;
    loop {
        let path = folder.join(format!("{process}-{number}.{EXTENSION}"));
        match nvtx_record_format::create_private(&path) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => number += 1,
            file => return Ok((file?, path)),
        }
    }
}

/// Checks that a log in this folder could be mapped.
///
/// # Errors
/// If its file system has no shared mappings.
pub fn check_folder(folder: &Path) -> io::Result<()> {
    let (file, path) = create_file(folder, os::process_id())?;
    let mapped = system::FileViews::new(&file, 0, 1).map(drop);
    drop(file);
    std::fs::remove_file(path).and(mapped)
}

/// It uses no thread-local.
pub(super) fn note_static_program() {
    if let Some(folder) = std::env::var_os(LOG_VARIABLE) {
        note_failure(folder.as_ref(), nvtx_record_format::STATICALLY_LINKED);
    }
}

fn note_failure(folder: &Path, number: i32) {
    let _ = system::create_empty(&failure_entry(folder, number));
}

/// An entry in a folder takes neither a descriptor nor a block of the disk.
pub(super) fn failure_entry(folder: &Path, number: i32) -> PathBuf {
    let (process, program) = (os::process_id(), identity::program_name());
    let program = cut_text(&program, 100);
    folder.join(format!("{process}-{number}-{program}.{FAILED_EXTENSION}"))
}

extern "C" fn at_exit() {
    let has_title = |log: &Log| {
        log.admission(nvtx_tool::now()) == Admission::Open
            && identity::title(&mut [0; 128], log.program()).is_some()
    };
    if ThreadState::last_used().is_some() && current::with_log(has_title) == Some(true) {
        fast::record(prologue::Title);
    }
    current::with_log(|log| {
        if log.is_creator() {
            log.word(header::FLAGS).update(|flags| flags | flag::EXITED);
            log.word(header::ENDED).replace_if(0, nvtx_tool::now());
            // The command does that itself, from outside any filter of the program's.
            if !log.settings().has_command && log.has_same_filters() {
                log.trim_file();
            }
        }
    });
}

extern "C" fn before_fork() {
    forks::before();
    current::with_log(|log| log.word(header::TRIM).replace_if(0, trim::FORBIDDEN));
}

extern "C" fn after_fork_in_parent() {
    forks::after_in_parent();
}

extern "C" fn after_fork_in_child() {
    forks::after_in_child();
    // Another thread may have been ending the recording, and not yet have closed the gates.
    if !current::is_recording() {
        current::tell_clients();
    }
    // If a signal handler forked, the child may go on to finish the event that was interrupted.
    for writer in ThreadState::last_used()
        .into_iter()
        .flat_map(ThreadState::writers)
    {
        if !writer.is_busy() {
            continue;
        }
        let may_use_log = current::with_log(|log| writer.disown(Some(log)));
        if may_use_log.unwrap_or_else(|| writer.disown(None))
            && let Some(process) = ProcessState::current()
        {
            process.readers().fetch_add(1, SeqCst);
        }
    }
}
