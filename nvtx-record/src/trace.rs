//! Runs a conversion into a trace's file.

use crate::output::{Claim, Destination, Output};
use crate::{Error, Report};
use nvtx_record_convert::{Conversion, Converted};
use std::io;
use std::path::{Path, PathBuf};

/// Converts a log, which is a folder or one of its files, to a Perfetto trace. The log is left as
/// it is, and an older trace is replaced only by a whole one.
///
/// `progress` is told how many of how many bytes have been read. A log that is still growing is
/// read as it stood at the start. One that was cut off or damaged gives what is whole, and the
/// report says what is missing.
///
/// # Errors
/// If none of the log's files can be used, or the trace cannot be written.
pub fn convert(
    log: impl AsRef<Path>,
    trace: impl AsRef<Path>,
    mut progress: impl FnMut(u64, u64),
) -> Result<Report, Error> {
    let (conversion, claim) = (
        Conversion::of(log.as_ref()),
        Claim::replacing(trace.as_ref()),
    );
    let trace = write_trace(&conversion, &claim, Older::Replace, |done, total| {
        progress(done, total);
        Ok(())
    })?;
    Ok(trace.converted.report)
}

/// What becomes of an older trace if the logs have no event at all.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Older {
    /// An empty trace takes its place.
    Replace,
    /// It stays.
    Spare,
}

/// A conversion that has been written.
#[derive(Debug)]
pub struct Trace {
    /// What the conversion made.
    pub converted: Converted,
    /// Where the trace is, which is not the name asked for if another run took that.
    pub path: PathBuf,
    /// Whether that is still the older trace.
    pub is_older_spared: bool,
}

/// Writes the trace whole or not at all. An error from `progress` ends it.
pub fn write_trace(
    conversion: &Conversion,
    claim: &Claim,
    older: Older,
    mut progress: impl FnMut(u64, u64) -> io::Result<()>,
) -> Result<Trace, Error> {
    let cannot_write = || Error::io("write", claim.path());
    let logs = conversion.find_logs()?;
    let destination = Destination::of(claim.path()).map_err(cannot_write())?;
    for log in conversion.logs.iter().chain(logs.paths()) {
        destination.refuse_if_in(log)?;
    }
    let logs = logs.open()?;
    let output = Output::open(&destination).map_err(cannot_write())?;
    let file = output.file().try_clone().map_err(cannot_write())?;
    let converted = conversion.run(logs, file, claim.path(), &mut progress)?;

    let has_older = matches!(&destination, Destination::File(file) if file.exists());
    let is_older_spared = older == Older::Spare && has_older && converted.whole_length.is_none();
    let path = if is_older_spared {
        claim.path().into()
    } else {
        output.finish(claim).map_err(cannot_write())?
    };
    Ok(Trace {
        converted,
        path,
        is_older_spared,
    })
}
