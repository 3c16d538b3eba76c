//! The log's formats, shared by the writer and the readers. `docs/log-format.md` describes them.
//!
//! Stored logs must open in every later release. A new kind of record, or more words at the end of
//! one that has no values, needs no new version. Any other change does.
//!
//! This crate is released in step with `nvtx-record`, and has no stable API.

pub mod ranks;
pub mod settings;
#[allow(missing_docs, reason = "docs/log-format.md describes each item")]
pub mod v1;
#[allow(missing_docs, reason = "docs/log-format.md describes each item")]
pub mod v3;

use std::fs::{DirBuilder, File};
use std::path::Path;

/// Every file begins with this, then its version and its process's id as two 32-bit numbers.
pub const MAGIC: &[u8; 8] = b"NVTXLOG\0";
/// The version that is written.
pub const VERSION: u32 = 3;
/// How the names of a log's files end.
pub const EXTENSION: &str = "log";
/// What the command has sampled of the threads, in a log's folder.
pub const SAMPLES_FILE: &str = "samples.json";
/// A process that cannot make its log leaves an empty entry `PID-ERRNO-PROGRAM` with this
/// extension.
pub const FAILED_EXTENSION: &str = "failed";
/// The `ERRNO` of such an entry for a statically linked program. It is `ENOEXEC`.
pub const STATICALLY_LINKED: i32 = 8;
/// The same for a process that did record, until a copy-on-write disk filled up. Linux has no such
/// error.
pub const DISK_FILLED: i32 = 135;
/// The file in a log's folder with what the command said of the recording, a line for each note.
pub const NOTES_FILE: &str = "notes.txt";
/// Where this crate's source is, for the command's build script.
pub const SOURCE_FOLDER: &str = env!("CARGO_MANIFEST_DIR");

/// Whether a file of this name is part of the log whose folder it lies in.
pub fn is_name_of_a_part(file: &Path) -> bool {
    let ending = file.extension().unwrap_or_default();
    ending == EXTENSION
        || ending == FAILED_EXTENSION
        || file.ends_with(SAMPLES_FILE)
        || file.ends_with(NOTES_FILE)
}

/// Makes one of a log's files, which only its owner may read.
///
/// # Errors
/// If it exists, or cannot be made.
pub fn create_private(path: &Path) -> std::io::Result<File> {
    let mut options = File::options();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    options.read(true).write(true).create_new(true).open(path)
}

/// What makes a log's folder, which only its owner may read.
pub fn private_folder() -> DirBuilder {
    #[cfg_attr(not(unix), expect(unused_mut))]
    let mut builder = DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    builder
}

/// How many nanoseconds the monotonic clock of a process's time namespace is ahead of the machine's.
/// The process is given by its folder in `/proc`.
pub fn clock_offset(process: &str) -> i64 {
    let offsets = std::fs::read_to_string(format!("/proc/{process}/timens_offsets"));
    let mut numbers = offsets
        .iter()
        .flat_map(|text| text.split_whitespace().skip(1));
    let mut next = || numbers.next()?.parse::<i64>().ok();
    next()
        .unwrap_or(0)
        .saturating_mul(1_000_000_000)
        .saturating_add(next().unwrap_or(0))
}
