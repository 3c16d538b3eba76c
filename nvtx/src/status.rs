//! What the instrumentation is connected to.

use core::fmt;
use nvtx_sys::{Attached, ToolStatus};
use once_cell::race::OnceBox;

/// The first failure of a CUDA call of ours.
pub(crate) static CUDA_ERROR: OnceBox<String> = OnceBox::new();

/// Whether a tool receives this program's events. With none, this is one load and a branch.
#[inline(always)]
pub fn is_attached() -> bool {
    Attached::get().is_some()
}

/// Says which tool is attached, or exactly why none is.
///
/// ```
/// println!("{}", nvtx::status());
/// ```
pub fn status() -> Status {
    Status { tool: nvtx_sys::status(), cuda_error: CUDA_ERROR.get().cloned() }
}

/// The answer of [`status`]. It displays as one line.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Status {
    /// The outcome of the search for a tool.
    pub tool: ToolStatus,
    /// The first failure of a CUDA call that a device range made, if any.
    pub cuda_error: Option<String>,
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.tool)?;
        self.cuda_error.iter().try_for_each(|error| write!(f, "; {error}"))
    }
}
