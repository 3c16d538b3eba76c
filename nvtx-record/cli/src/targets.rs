//! The files that a conversion is to write, named and checked before anything is recorded.

use crate::arguments::Outputs;
use crate::job::Job;
use crate::{Result, pattern};
use nvtx_record::__private::{Claim, Destination, Output, with_tag};
use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

const DEFAULT_TRACE: &str = "nvtx.pftrace";

pub(crate) struct Targets<'a> {
    pub(crate) options: &'a Outputs,
    pub(crate) trace: Claim,
    pub(crate) json: Option<Text>,
    pub(crate) folded: Option<Text>,
    pub(crate) stacks: Option<Text>,
}

/// Where the JSON or the folded stacks go.
pub(crate) enum Text {
    StandardOutput,
    File(Claim),
}

impl<'a> Targets<'a> {
    /// `process` is what `%p` stands for. This changes no file.
    pub(crate) fn new(options: &'a Outputs, process: u32) -> Result<Self> {
        let job = Job::current();
        let claim = |path: &Path| -> Result<Claim> {
            Ok(Claim::new(
                &pattern::expand(path, process)?,
                job.as_ref().and_then(|job| job.began),
            ))
        };
        let text = |path: &PathBuf| {
            if path == Path::new("-") {
                Ok(Text::StandardOutput)
            } else {
                claim(path).map(Text::File)
            }
        };
        let default_trace = match &job {
            Some(Job {
                rank: rank @ 1.., ..
            }) => with_tag(DEFAULT_TRACE.as_ref(), &format!("rank{rank}")),
            _ => DEFAULT_TRACE.into(),
        };
        let targets = Self {
            options,
            trace: match &options.output {
                Some(path) => claim(path)?,
                // No other rank wants this name, so it does not matter when the job began.
                None => Claim::new(&default_trace, None),
            },
            json: options.json.as_ref().map(text).transpose()?,
            folded: options.folded.as_ref().map(text).transpose()?,
            stacks: options.stacks.as_ref().map(text).transpose()?,
        };
        targets.check_apart().map(|()| targets)
    }

    /// The same for a program that has now started, if any name has its id.
    pub(crate) fn for_program(self, process: u32) -> Self {
        let Outputs {
            output,
            json,
            folded,
            stacks,
            ..
        } = self.options;
        let has_id = [output, json, folded, stacks]
            .into_iter()
            .flatten()
            .any(|path| path.to_string_lossy().contains("%p"));
        has_id
            .then(|| Self::new(self.options, process).ok())
            .flatten()
            .unwrap_or(self)
    }

    pub(crate) fn texts(&self) -> impl Iterator<Item = (&'static str, &Text)> {
        [
            ("the JSON", &self.json),
            ("the folded stacks", &self.folded),
            ("the sampled stacks", &self.stacks),
        ]
        .into_iter()
        .filter_map(|(what, text)| Some((what, text.as_ref()?)))
    }

    /// Checks that each can be written, and that no two are one.
    fn check_apart(&self) -> Result<()> {
        let mut earlier = vec![("the trace", Destination::checked(self.trace.path())?)];
        for (what, text) in self.texts() {
            let (destination, name) = match text {
                Text::StandardOutput => (Destination::Descriptor(1), "standard output".into()),
                Text::File(claim) => (
                    Destination::checked(claim.path())?,
                    claim.path().display().to_string(),
                ),
            };
            if let Some((other, _)) = earlier
                .iter()
                .find(|(_, other)| other.is_same_as(&destination))
            {
                return Err(format!("{other} and {what} cannot both go to {name}").into());
            }
            earlier.push((what, destination));
        }
        Ok(())
    }

    /// The trace is checked by the conversion itself.
    pub(crate) fn refuse_if_in(&self, logs: &[PathBuf]) -> Result<()> {
        for (_, text) in self.texts() {
            if let Text::File(claim) = text {
                let destination = Destination::of(claim.path()).map_err(cannot_write(claim))?;
                logs.iter()
                    .try_for_each(|log| destination.refuse_if_in(log))?;
            }
        }
        Ok(())
    }

    pub(crate) fn takes_standard_output(&self) -> bool {
        let leads_there = |claim: &Claim| {
            Destination::of(claim.path())
                .is_ok_and(|destination| destination.is_same_as(&Destination::Descriptor(1)))
        };
        let is_taken = |(_, text): (_, &Text)| {
            if let Text::File(claim) = text {
                leads_there(claim)
            } else {
                true
            }
        };
        leads_there(&self.trace) || self.texts().any(is_taken)
    }
}

fn cannot_write(claim: &Claim) -> impl FnOnce(io::Error) -> String {
    move |error| format!("cannot write {}: {error}", claim.path().display())
}

impl Text {
    /// Writes it whole or not at all.
    pub(crate) fn write(
        &self,
        content: impl FnOnce(&mut dyn Write) -> io::Result<()>,
    ) -> Result<()> {
        let Self::File(claim) = self else {
            return crate::terminal::to_standard_output(content);
        };
        let write = || {
            let output = Output::open(&Destination::of(claim.path())?)?;
            let mut buffered: BufWriter<&File> = BufWriter::new(output.file());
            content(&mut buffered).and_then(|()| buffered.flush())?;
            drop(buffered);
            output.finish(claim)
        };
        say_if_renamed(claim, &write().map_err(cannot_write(claim))?);
        Ok(())
    }
}

pub(crate) fn say_if_renamed(claim: &Claim, name: &Path) {
    if name != claim.path() {
        let (wanted, name) = (claim.path().display(), name.display());
        crate::terminal::say(format_args!(
            "another run wrote {wanted} meanwhile, so this one is {name}; %p, %h or %q{{VAR}} in \
             a name keeps runs apart"
        ));
    }
}
