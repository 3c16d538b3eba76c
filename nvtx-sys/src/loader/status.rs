//! The outcome of the search for a tool.

use std::fmt;
use std::path::PathBuf;

/// Which tool is attached, or why none is.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ToolStatus {
    /// A tool receives the program's events.
    Attached(ToolSource),
    /// The search found nothing. A tool in the program may still attach.
    NotFound,
    /// The environment names this tool, but the process is privileged and so did not load it.
    /// A tool in the program may still attach.
    Ignored(PathBuf),
    /// This setting switched NVTX off.
    Disabled(&'static str),
    /// The library could not be loaded, or has no entry point.
    #[non_exhaustive]
    LoadFailed {
        /// The library, as it was named.
        path: PathBuf,
        /// All that the system's loader said.
        message: String,
    },
    /// The tool's initialisation returned failure.
    Refused(ToolSource),
    /// The tool's initialisation has not returned yet.
    Initializing,
    /// This process was forked while another thread was initialising the tool.
    Interrupted,
}

/// Where a tool came from.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ToolSource {
    /// The library that `NVTX_INJECTION64_PATH` (`32` in a 32-bit process) names.
    Library(PathBuf),
    /// The program attached it from Rust, under this name.
    Program(&'static str),
    /// It is linked into the program as `InitializeInjectionNvtx2_fnptr`.
    Linked,
    /// The CUDA driver supplied it.
    CudaDriver,
}

impl fmt::Display for ToolSource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Library(path) => write!(f, "{}", path.display()),
            Self::Program(name) => write!(f, "{name} (in this program)"),
            Self::Linked => f.write_str("the tool linked into this program"),
            Self::CudaDriver => f.write_str("the CUDA driver's tool"),
        }
    }
}

impl fmt::Display for ToolStatus {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Attached(_) => "NVTX tool attached: ",
            _ => "no NVTX tool: ",
        })?;
        match self {
            Self::Attached(source) => write!(f, "{source}"),
            Self::NotFound => write!(
                f,
                "{} is not set, and the program has none of its own",
                super::environment::PATH_VARIABLE
            ),
            Self::Ignored(path) => write!(
                f,
                "this process is privileged, so it ignores {}",
                path.display()
            ),
            Self::Disabled(setting) => write!(f, "disabled by {setting}"),
            Self::LoadFailed { path, message } => {
                write!(f, "cannot use {}: {message}", path.display())
            }
            Self::Refused(source) => write!(f, "{source} refused to initialise"),
            Self::Initializing => f.write_str("one is still initialising"),
            Self::Interrupted => f.write_str("this process was forked while one was initialising"),
        }
    }
}

impl std::error::Error for ToolStatus {}
