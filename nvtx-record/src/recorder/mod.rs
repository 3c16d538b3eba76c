//! The tool that writes the log.

mod body;
mod chunk;
mod clock;
mod label;
mod log;
mod system;
mod writer;

use crate::format::{NO_TIME, WIDE_DOMAIN, kind};
use label::Label;
use log::Logs;
use nvtx_tool::{Deferred, Domain, Event, Fault, Field, Sample, Tool};
use std::path::{Path, PathBuf};
use writer::Record;

/// The environment variable that names the log's folder for [`Recorder::from_env`].
pub const LOG_VARIABLE: &str = "NVTX_RECORD_LOG";
/// The environment variable that limits each process's log, in bytes. The default is 8 GiB.
pub const MAX_BYTES_VARIABLE: &str = "NVTX_RECORD_MAX_BYTES";

/// The [`Tool`] that writes a log: a folder with a file for each process.
///
/// At the size limit, or if the disk is full, it stops and counts what it drops. The program runs on.
#[derive(Debug)]
pub struct Recorder(Logs);

impl Recorder {
    /// Records into the folder in [`LOG_VARIABLE`], or else `nvtx-PID.nvtxlog` in the current one.
    ///
    /// # Errors
    /// If the folder cannot be made, or [`MAX_BYTES_VARIABLE`] is not a number.
    pub fn from_env() -> std::io::Result<Self> {
        let folder = std::env::var_os(LOG_VARIABLE).filter(|folder| !folder.is_empty());
        Self::new(&folder.map_or_else(|| format!("nvtx-{}.nvtxlog", std::process::id()).into(), PathBuf::from))
    }

    pub(crate) fn new(folder: &Path) -> std::io::Result<Self> {
        let limit = match std::env::var_os(MAX_BYTES_VARIABLE).filter(|limit| !limit.is_empty()) {
            None => 8 << 30,
            Some(limit) => limit.to_str().and_then(|limit| limit.trim().parse().ok()).ok_or_else(|| {
                std::io::Error::new(
                    std::io::ErrorKind::InvalidInput,
                    format!("{MAX_BYTES_VARIABLE} must be a number of bytes, not {limit:?}"),
                )
            })?,
        };
        std::fs::create_dir_all(folder)?;
        // The program may change its folder later.
        Ok(Self(Logs { folder: std::path::absolute(folder)?, limit }))
    }

    /// Drops all later events, and lets go of the file as far as this thread can.
    #[cfg(feature = "convert")]
    pub(crate) fn close(&self) {
        self.0.close();
        writer::release();
    }

    #[inline(always)]
    fn write(&self, record: impl Record) {
        writer::with(self.0.current(), record);
    }

    #[inline(always)]
    fn open(&self, kind: u8, id: Option<u64>, event: &Event<'_>) {
        #[inline(never)]
        fn with_values(recorder: &Recorder, kind: u8, id: Option<u64>, event: &Event<'_>) {
            recorder.write(|writer| {
                writer.timed_with(kind, Some(Label::of(event)), 0, |body| {
                    body.words(id.as_slice()).values(event.payload, event.fields)
                })
            });
        }
        if event.payload.is_some() || !event.fields.is_empty() {
            return with_values(self, kind, id, event);
        }
        self.write(
            #[inline(always)]
            move |writer| writer.timed(kind, Some(&Label::of(event)), 0, id.as_slice()),
        );
    }
}

impl Tool for Recorder {
    fn mark(&self, event: &Event<'_>) {
        self.open(kind::MARK, None, event);
    }

    fn push(&self, event: &Event<'_>) {
        self.open(kind::PUSH, None, event);
    }

    fn start(&self, id: u64, event: &Event<'_>) {
        self.open(kind::START, Some(id), event);
    }

    fn pop(&self, domain: Domain, fields: &[Field]) {
        #[inline(never)]
        fn with_body(recorder: &Recorder, domain: u32, fields: &[Field]) {
            recorder.write(|writer| {
                writer
                    .timed_with(kind::POP, None, WIDE_DOMAIN, |body| body.words(&[domain.into()]).values(None, fields))
            });
        }
        match u8::try_from(domain.id) {
            Ok(slot) if slot != WIDE_DOMAIN && fields.is_empty() => self.write(
                #[inline(always)]
                move |writer| writer.timed(kind::POP, None, slot, &[]),
            ),
            _ => with_body(self, domain.id, fields),
        }
    }

    fn end(&self, id: u64, fields: &[Field]) {
        self.write(|writer| match fields {
            [] => writer.timed(kind::END, None, 0, &[id]),
            _ => writer.timed_with(kind::END, None, 0, |body| body.words(&[id]).values(None, fields)),
        });
    }

    fn deferred(&self, &Deferred { event, start, end, track, .. }: &Deferred<'_>) {
        self.write(|writer| {
            writer.timed_with(kind::DEFERRED, Some(Label::of(&event)), 0, |body| {
                body.words(&[start, end.unwrap_or(NO_TIME)])
                    .text(track.unwrap_or(""))
                    .values(event.payload, event.fields)
            })
        });
    }

    fn sample(&self, &Sample { domain, name, unit, time, values, .. }: &Sample<'_>) {
        self.write(|writer| {
            writer.timed_with(kind::SAMPLE, Some(Label { domain, name, category: None, color: None }), 0, |body| {
                body.words(&[time.unwrap_or(NO_TIME)]).text(unit.unwrap_or("")).values(None, values)
            })
        });
    }

    fn name_thread(&self, thread: u32, name: &str) {
        self.write(|writer| {
            writer.timed_with(kind::THREAD_NAME, None, 0, |body| body.words(&[thread.into()]).text(name))
        });
    }

    fn fault(&self, fault: Fault) {
        self.0.current().count_fault(fault);
    }
}
