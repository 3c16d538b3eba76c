//! The log's formats, shared by the writer and the readers. `docs/log-format.md` describes them.
//!
//! Stored logs must open in every later release. A new kind of record, or more words at the end of
//! one that has no values, needs no new version. Any other change does.

pub(crate) mod v1;
pub(crate) mod v2;

/// Every file begins with this, then its version and its process's id as two 32-bit numbers.
pub(crate) const MAGIC: &[u8; 8] = b"NVTXLOG\0";
/// The version that is written.
pub(crate) const VERSION: u32 = 2;
pub(crate) const EXTENSION: &str = "log";
/// A process that cannot make its log leaves an empty entry `PID-ERRNO-PROGRAM` with this
/// extension.
pub(crate) const FAILED_EXTENSION: &str = "failed";
