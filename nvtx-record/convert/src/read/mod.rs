//! The first stage: a reader for each format of the log.

mod copy;
mod live;
mod notes;
mod source;
mod v1;
mod v3;

pub use copy::{Drain, copy_log};
pub use live::{LiveLog, Overdue};

use super::Report;
use super::model::Events;
use super::process_table::{Metadata, settle_ranks};
use crate::Error;
use crate::samples::{self, Samples};
use nvtx_record_format as format;
use source::Source;
use std::collections::HashSet;
use std::path::{Path, PathBuf};

/// One file of a log, as it stood when it was opened.
pub(super) enum LogFile {
    V1(v1::Reader),
    V3(Box<v3::Reader>),
    /// It ends inside its header, or its process has not written that yet.
    Stub(PathBuf),
}

impl LogFile {
    /// The file is not kept open, since a log may have thousands.
    pub(super) fn open(path: &Path) -> Result<Self, Error> {
        let source = Source::open(path)?;
        let start = source.read(0, format::v1::header::BYTES)?;
        if start.len() >= 12 && start.starts_with(format::MAGIC) {
            return match u32::from_le_bytes([start[8], start[9], start[10], start[11]]) {
                0 => Err(source.damaged(0, "it has no version")),
                1 if start.len() == format::v1::header::BYTES => {
                    Ok(Self::V1(v1::Reader::new(&source, start)))
                }
                2 | 3 if source.len >= format::v3::header::BYTES as u64 => {
                    Ok(Self::V3(v3::Reader::new(&source)?.into()))
                }
                1..=3 => Ok(Self::Stub(path.into())),
                version => Err(Error::Newer {
                    path: path.into(),
                    version,
                }),
            };
        }
        let is_unwritten = path
            .extension()
            .is_some_and(|extension| extension == format::EXTENSION)
            && start.starts_with(&[0; 16]);
        let is_stub = is_unwritten || format::MAGIC.starts_with(&start[..start.len().min(8)]);
        if is_stub {
            Ok(Self::Stub(path.into()))
        } else {
            Err(Error::NotALog(path.into()))
        }
    }

    fn metadata(&self) -> Metadata {
        match self {
            Self::V1(reader) => Metadata {
                program: reader.program(),
                ..Metadata::default()
            },
            Self::V3(reader) => reader.metadata(),
            Self::Stub(_) => Metadata::default(),
        }
    }

    /// How many bytes there are to read.
    pub(super) fn size(&self) -> u64 {
        match self {
            Self::V1(reader) => reader.len,
            Self::V3(reader) => reader.size(),
            Self::Stub(_) => 0,
        }
    }

    /// Yields all events that are whole, and says in the report what is missing. After each chunk
    /// it calls `pause` with the bytes read so far.
    pub(super) fn read<E: Events>(
        &self,
        events: &mut E,
        report: &mut Report,
        pause: &mut dyn FnMut(&mut E, u64) -> Result<(), Error>,
    ) -> Result<(), Error> {
        match self {
            Self::V1(reader) => reader.read(events, report, pause),
            Self::V3(reader) => reader.read(events, report, pause),
            Self::Stub(path) => {
                report.notes.push(format!(
                    "{} is cut off inside its header, so all of its events are missing",
                    path.display()
                ));
                Ok(())
            }
        }
    }
}

/// The files of several logs.
pub struct Logs {
    paths: Vec<PathBuf>,
    /// One for each process that could not record.
    failures: Vec<String>,
    /// What the command said while it recorded.
    notes: Vec<String>,
    /// Each with its folder.
    samples: Vec<(PathBuf, Samples)>,
}

/// Those that can be used, by rank, and notes on the rest.
pub struct OpenLogs {
    pub(crate) files: Vec<(LogFile, Metadata)>,
    pub(crate) notes: Vec<String>,
    pub(crate) has_failures: bool,
    pub(crate) samples: Vec<Samples>,
}

impl Logs {
    /// A file that is named twice, or with its folder, counts once.
    pub(super) fn find(logs: &[PathBuf]) -> Result<Self, Error> {
        let (mut paths, mut failures, mut notes) = (Vec::new(), Vec::new(), Vec::new());
        let (mut seen, mut samples) = (HashSet::new(), Vec::new());
        let mut is_new =
            |path: &PathBuf| seen.insert(path.canonicalize().unwrap_or_else(|_| path.clone()));
        for log in logs {
            // A mistyped name is an error, where a damaged file among others is only a note.
            log.metadata().map_err(Error::io("read", log))?;
            let (files, failed) = files_of(log)?;
            paths.extend(files.into_iter().filter(&mut is_new));
            let file = log.join(format::SAMPLES_FILE);
            if file.is_file() && is_new(&file) {
                match saved_samples(&file) {
                    Ok(saved) => samples.push((log.clone(), saved)),
                    Err(cause) => notes.push(format!("stacks and waits for a CPU are missing, because {} cannot be read: {cause}", file.display())),
                }
            }
            failures.extend(failed);
            notes.extend(saved_notes(log).lines().map(String::from));
        }
        Ok(Self {
            paths,
            failures,
            notes,
            samples,
        })
    }

    /// Their files.
    pub fn paths(&self) -> &[PathBuf] {
        &self.paths
    }

    /// Reads their headers.
    pub fn open(mut self) -> Result<OpenLogs, Error> {
        let (mut files, mut metadata, mut errors) = (Vec::new(), Vec::new(), Vec::new());
        for path in &self.paths {
            match LogFile::open(path) {
                Ok(file) => {
                    let samples = self
                        .samples
                        .iter()
                        .position(|(folder, _)| path.starts_with(folder));
                    metadata.push(Metadata {
                        samples,
                        ..file.metadata()
                    });
                    files.push(file);
                }
                Err(error) => errors.push(error),
            }
        }
        if files.is_empty() && !errors.is_empty() {
            return Err(errors.swap_remove(0));
        }
        settle_ranks(&mut metadata);
        let mut files: Vec<_> = files.into_iter().zip(metadata).collect();
        files.sort_by_cached_key(|(_, file)| {
            let wall = file.started.map(|(_, wall)| wall);
            (file.rank.is_none(), file.rank, file.host.clone(), wall)
        });
        let has_failures = !self.failures.is_empty();
        self.notes.extend(self.failures);
        self.notes.extend(errors.iter().map(unusable_file));
        Ok(OpenLogs {
            files,
            notes: self.notes,
            has_failures,
            samples: self
                .samples
                .into_iter()
                .map(|(_, samples)| samples)
                .collect(),
        })
    }
}

fn saved_notes(log: &Path) -> String {
    const MAX_LEN: u64 = 1 << 20;
    let path = log.join(format::NOTES_FILE);
    if path
        .metadata()
        .is_ok_and(|about| about.is_file() && about.len() <= MAX_LEN)
    {
        return String::from_utf8_lossy(&std::fs::read(path).unwrap_or_default()).into();
    }
    String::new()
}

fn saved_samples(file: &Path) -> Result<Samples, String> {
    if file
        .metadata()
        .is_ok_and(|about| about.len() > samples::MAX_BYTES)
    {
        return Err("it is too large".into());
    }
    Samples::parse(&std::fs::read(file).map_err(|error| error.to_string())?)
}

pub(super) fn unusable_file(error: &Error) -> String {
    format!("a file's events are missing: {error}")
}

/// The files of a log, which is a folder or one file, and a note for each process that could not
/// record.
pub(super) fn files_of(log: &Path) -> Result<(Vec<PathBuf>, Vec<String>), Error> {
    if !log.is_dir() {
        return Ok((vec![log.into()], Vec::new()));
    }
    let entries = log
        .read_dir()
        .and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
    let mut entries: Vec<PathBuf> = entries.map_err(Error::io("read", log))?;
    entries.sort();
    let with = |wanted: &'static str| {
        entries
            .iter()
            .filter(move |path| path.extension().is_some_and(|found| found == wanted))
    };
    let files: Vec<_> = with(format::EXTENSION).cloned().collect();
    let failures: Vec<_> = with(format::FAILED_EXTENSION)
        .filter_map(|path| notes::failed_process(path))
        .collect();
    let is_something_else = files.is_empty()
        && failures.is_empty()
        && entries.iter().any(|entry| {
            !entry.ends_with(format::NOTES_FILE) && !entry.ends_with(format::SAMPLES_FILE)
        });
    if is_something_else {
        Err(Error::NotALog(log.into()))
    } else {
        Ok((files, failures))
    }
}
