//! What can go wrong.

use std::path::{Path, PathBuf};

/// Why recording or converting failed.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// Another tool or recording has the events, or NVTX is disabled.
    #[error("cannot record: {0}")]
    Unavailable(nvtx_tool::ToolStatus),
    /// A file or folder could not be used.
    #[error("cannot {action} {path}: {error}")]
    #[non_exhaustive]
    Io {
        /// What was tried, such as `write`.
        action: &'static str,
        /// The file or folder.
        path: PathBuf,
        /// The system's error.
        error: std::io::Error,
    },
    /// The file is something else.
    #[error("{0} is not an nvtx-record log")]
    NotALog(PathBuf),
    /// A later release wrote the log.
    #[error(
        "{path} has log format {version}, but this nvtx-record reads up to {}: upgrade it",
        nvtx_record_format::VERSION
    )]
    #[non_exhaustive]
    Newer {
        /// The file.
        path: PathBuf,
        /// Its format's version.
        version: u32,
    },
    /// The log's bytes are not what was written.
    #[error("{path} is damaged near byte {offset}: {problem}")]
    #[non_exhaustive]
    Damaged {
        /// The file.
        path: PathBuf,
        /// Where the damaged chunk begins.
        offset: u64,
        /// What is wrong there.
        problem: &'static str,
    },
}

impl Error {
    #[doc(hidden)]
    pub fn io(action: &'static str, path: &Path) -> impl FnOnce(std::io::Error) -> Self {
        move |error| Self::Io {
            action,
            path: path.into(),
            error,
        }
    }
}
