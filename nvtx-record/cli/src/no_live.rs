//! The commands that reach into a running program, on systems where they cannot.

use crate::Result;
use crate::arguments::{Attach, Outputs};
use nvtx_record_convert::samples::Samples;
use std::path::{Path, PathBuf};
use std::process::Command;

pub(crate) fn attach(_: &Attach) -> Result<()> {
    Err(
        "attach works only on Linux; here, start the program with `nvtx-record run`, or have it \
         call nvtx_record::start"
            .into(),
    )
}

pub(crate) fn snapshot(_: u32, _: &Outputs, _: bool) -> Result<()> {
    Err(
        "snapshot works only on Linux; here, give the running program's .nvtxlog folder to \
         `nvtx-record report`"
            .into(),
    )
}

/// Only Linux shows another process's threads.
pub(crate) struct Sampler;

pub(crate) struct Unnamed;

impl Sampler {
    pub(crate) fn start(_: u32, _: u64, _: bool) -> Self {
        Self
    }

    pub(crate) fn take(&self) -> Unnamed {
        Unnamed
    }
}

impl From<Unnamed> for Samples {
    fn from(_: Unnamed) -> Self {
        Self::default()
    }
}

pub(crate) struct Handout;

impl Handout {
    pub(crate) fn offer(_: &Path, _: &mut Command) -> std::io::Result<Self> {
        Ok(Self)
    }

    pub(crate) fn serve(self, _: PathBuf) {}
}

pub(crate) struct Unreached;

impl Unreached {
    pub(crate) fn new(_: u32, _: &Path) -> Self {
        Self
    }

    pub(crate) fn take_turn(&mut self) {}

    pub(crate) fn notes(self, _: &Path) -> Vec<String> {
        Vec::new()
    }
}
