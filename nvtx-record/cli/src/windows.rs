//! Console events and folders on Windows.
#![allow(unsafe_code)]

use std::io;
use std::path::Path;
use std::process::{Command, ExitStatus};

#[link(name = "kernel32")]
unsafe extern "system" {
    safe fn SetConsoleCtrlHandler(handler: extern "system" fn(u32) -> i32, add: i32) -> i32;
}

/// Runs the program. The console sends Ctrl-C to it too, so we only have to outlive that.
pub(crate) fn run_to_end(
    command: &mut Command,
    started: impl FnOnce(u32),
) -> io::Result<ExitStatus> {
    extern "system" fn survive(_: u32) -> i32 {
        1
    }
    let survive: extern "system" fn(u32) -> i32 = survive;
    SetConsoleCtrlHandler(survive, 1);
    let status = command
        .spawn()
        .inspect(|child| started(child.id()))
        .and_then(|mut child| child.wait());
    SetConsoleCtrlHandler(survive, 0);
    status
}

/// Ctrl-C ends the command at once here.
pub(crate) struct Interruptions;

impl Interruptions {
    pub(crate) fn catch() -> Self {
        Self
    }

    pub(crate) fn has_come(&self) -> bool {
        false
    }

    pub(crate) fn pass_on(self) {}
}

/// There is no such limit here.
pub(crate) fn survive_file_size_limit() {}

/// A program unmaps a log that is over.
pub(crate) fn free_chunks(_: &std::fs::File) {}

/// A crash is an exit code here too.
pub(crate) fn exit_as(status: ExitStatus) -> ! {
    std::process::exit(status.code().unwrap_or(crate::FAILED))
}

/// Makes a folder inside the user's profile, whose permissions it inherits.
pub(crate) fn make_private_folder(folder: &Path) -> io::Result<()> {
    let folder = std::path::absolute(folder)?;
    let existing = folder
        .ancestors()
        .find_map(|ancestor| ancestor.canonicalize().ok());
    let profile =
        std::env::var_os("USERPROFILE").and_then(|profile| Path::new(&profile).canonicalize().ok());
    if !existing
        .zip(profile)
        .is_some_and(|(existing, profile)| existing.starts_with(profile))
    {
        return Err(io::Error::other(
            "it is not private to you: name a folder inside %USERPROFILE%",
        ));
    }
    std::fs::create_dir_all(folder)
}

/// The folders to try for one run's copy of the library, best first.
pub(crate) fn places_for_code(_: &Path) -> Vec<std::path::PathBuf> {
    let own = ["LOCALAPPDATA", "USERPROFILE"]
        .into_iter()
        .filter_map(std::env::var_os)
        .map(Into::into);
    [std::env::temp_dir()].into_iter().chain(own).collect()
}

/// Here a log is taken to end with the whole program.
pub(crate) fn has_ended(_: u32) -> bool {
    false
}
