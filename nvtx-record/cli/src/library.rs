//! The recorder's library, which travels inside this program.

use crate::{Result, system};
use std::io::Write;
use std::path::{Path, PathBuf};
use tempfile::{NamedTempFile, TempDir};

pub(crate) static LIBRARY: &[u8] = include_bytes!(env!("RECORDER_PATH"));

/// Writes the library into a private folder, where nobody else can swap it for their own code.
pub(crate) fn unpack(folder: &Path) -> Result<PathBuf> {
    let write = || {
        system::make_private_folder(folder)?;
        let path = std::path::absolute(folder)?.join(env!("RECORDER_NAME"));
        // Programs may have an earlier copy loaded, so that is replaced and not written over.
        let mut file = NamedTempFile::new_in(folder)?;
        file.write_all(LIBRARY)?;
        file.persist(&path)?;
        Ok(path)
    };
    write().map_err(|error: std::io::Error| {
        format!(
            "cannot unpack the recorder into {}: {error}",
            folder.display()
        )
        .into()
    })
}

/// Unpacks it for one run, in the first place that will do.
pub(crate) fn unpack_temporarily(log: &Path) -> Result<(TempDir, PathBuf)> {
    let attempt = |parent: &PathBuf| -> Result<_> {
        let mut builder = tempfile::Builder::new();
        #[cfg(unix)]
        builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700));
        let folder = builder.prefix("nvtx-record-").tempdir_in(parent)?;
        unpack(folder.path()).map(|library| (folder, library))
    };
    let none = Err(
        "no folder allows the recorder's library to be loaded: set TMPDIR to one that is not \
         mounted noexec"
            .into(),
    );
    system::places_for_code(log)
        .iter()
        .fold(none, |result, place| result.or_else(|_| attempt(place)))
}
