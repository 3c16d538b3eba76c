//! Another NVTX tool, such as Nsight Systems, around this command or inside it. A process has only
//! one.

use nvtx_sys::PATH_VARIABLE;
use std::ffi::{OsStr, OsString};
use std::path::Path;

/// The profilers that give their program a tool of their own.
const PROFILERS: [&str; 4] = ["nsys", "ncu", "nvprof", "nvtx-record"];

#[derive(Clone, Debug)]
pub(crate) enum OtherProfiler {
    /// It started this command.
    Around(String),
    /// The program started it.
    Inside(String),
}

fn is_profiler(word: &OsStr) -> bool {
    let name = file_name(word);
    let name = name
        .strip_suffix(std::env::consts::EXE_SUFFIX)
        .unwrap_or(&name);
    PROFILERS.contains(&name)
}

/// A name with no folder is for the loader to find.
fn may_be_a_tool(path: &Path) -> bool {
    path.is_file() || path.components().count() == 1
}

fn file_name(path: &OsStr) -> String {
    Path::new(path)
        .file_name()
        .unwrap_or(path)
        .to_string_lossy()
        .into()
}

impl OtherProfiler {
    /// The one that the command line or the environment shows.
    pub(crate) fn at_start(command: &[OsString]) -> Option<Self> {
        let assigned = |word: &OsString| {
            Some(
                word.to_str()?
                    .strip_prefix(PATH_VARIABLE)?
                    .strip_prefix('=')?
                    .to_owned(),
            )
        };
        let profiler = command
            .iter()
            .find(|word| is_profiler(word))
            .map(|word| file_name(word));
        let inside = profiler.or_else(|| {
            command
                .iter()
                .find_map(assigned)
                .map(|path| file_name(path.as_ref()))
        });
        let around = std::env::var_os(PATH_VARIABLE).filter(|path| may_be_a_tool(path.as_ref()));
        inside
            .map(Self::Inside)
            .or_else(|| around.map(|path| Self::Around(file_name(&path))))
    }

    /// What to tell the user, given whether the recorder was loaded by any process.
    pub(crate) fn explain(&self, was_loaded: bool) -> Option<String> {
        const REMEDY: &str = "A process has one NVTX tool, so use one at a time";
        match (self, was_loaded) {
            (Self::Around(tool), true) => Some(format!(
                "the recorder replaced another tool ({tool}), which got no NVTX events. {REMEDY}"
            )),
            (Self::Around(tool) | Self::Inside(tool), false) => {
                Some(format!("another tool ({tool}) took the events. {REMEDY}"))
            }
            (Self::Inside(_), true) => None,
        }
    }
}
