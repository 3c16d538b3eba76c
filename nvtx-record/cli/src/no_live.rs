//! The commands that reach into a running program, on systems where they cannot.

use crate::Result;
use crate::arguments::{Attach, Outputs};

pub(crate) fn attach(_: &Attach) -> Result<()> {
    Err(
        "attach works only on Linux; here, start the program with `nvtx-record run`, or have it \
         call nvtx_record::start"
            .into(),
    )
}

pub(crate) fn snapshot(_: u32, _: &Outputs) -> Result<()> {
    Err(
        "snapshot works only on Linux; here, give the running program's .nvtxlog folder to \
         `nvtx-record report`"
            .into(),
    )
}
