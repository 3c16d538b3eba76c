//! What the instrumentation is connected to.

use core::fmt;
use nvtx_sys::__private::Attached;
use nvtx_sys::ToolStatus;
use once_cell::race::OnceBox;

/// The first failure of a CUDA call of ours.
pub(crate) static CUDA_ERROR: OnceBox<String> = OnceBox::new();

/// Whether a tool receives this program's events now. If none does, this is one load and a branch.
///
/// It is false while events are [switched off](set_enabled), and between two recordings.
#[inline(always)]
pub fn is_attached() -> bool {
    Attached::get().is_some()
}

/// Switches all of this program's events off, or on again, under any tool. They begin switched on.
///
/// While they are off, a call site costs what it does with no tool. Any thread may call this at any
/// time: a range that reached the tool is still closed, and one that did not sends no end.
///
/// ```
/// # fn warm_up() {}
/// nvtx::set_enabled(false);
/// warm_up();
/// nvtx::set_enabled(true);
/// ```
///
/// It concerns the Rust code that shares this copy of the crate, and not C libraries. With the
/// `tracing` layer, each change has `tracing` look at all of its call sites again.
pub fn set_enabled(is_enabled: bool) {
    nvtx_sys::__private::set_enabled(is_enabled);
}

/// Says which tool is attached, or exactly why none is.
///
/// ```
/// println!("{}", nvtx::status());
/// ```
pub fn status() -> Status {
    let (tool, is_enabled) = (nvtx_sys::status(), nvtx_sys::__private::is_enabled());
    let is_idle = crate::recorder::is_idle();
    Status {
        tool,
        cuda_error: CUDA_ERROR.get().cloned(),
        is_enabled,
        is_idle,
    }
}

/// The answer of [`status`]. It displays as one line.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Status {
    /// The outcome of the search for a tool.
    pub tool: ToolStatus,
    /// The first failure of a CUDA call that a device range made, if any.
    pub cuda_error: Option<String>,
    /// False while [`set_enabled`] has events switched off.
    pub is_enabled: bool,
    /// Whether the tool is our recorder, and has no recording just now.
    pub is_idle: bool,
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.tool)?;
        if self.is_idle {
            f.write_str("; it is not recording now")?;
        }
        if !self.is_enabled {
            f.write_str("; events are switched off by nvtx::set_enabled")?;
        }
        self.cuda_error
            .iter()
            .try_for_each(|error| write!(f, "; {error}"))
    }
}
