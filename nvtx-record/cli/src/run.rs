//! `nvtx-record run`.

use crate::arguments::Run;
use crate::ending::Unended;
use crate::live::{Handout, Sampler, Unnamed, Unreached};
use crate::other_profiler::OtherProfiler;
use crate::output::{self, Origin};
use crate::targets::Targets;
use crate::terminal::{say, warn};
use crate::triggers::{self, Triggers};
use crate::{FAILED, Result, ending, library, survivors, system};
use nvtx_record::__private::LogFolder;
use nvtx_record_convert::{LiveLog, copy_log};
use nvtx_record_format::settings::{LOG_VARIABLE, MAX_BYTES_VARIABLE, SETTINGS_VARIABLE, Settings};
use std::fs::File;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::mpsc::{Receiver, RecvTimeoutError, TryRecvError, channel};
use std::time::Duration;

/// How often the logs are looked at for processes that have been killed, if there are no triggers.
const POLL: Duration = Duration::from_millis(100);

/// Returns only if the program was not started. Otherwise this process ends as the program did.
pub(crate) fn run(run: &Run) -> Result<()> {
    let mut settings = settings_of(run)?;
    let targets = Targets::new(&run.outputs, std::process::id())?;
    let log_dir = run.recording.log_dir.as_deref();
    let log = LogFolder::for_recording(targets.trace.path(), log_dir, &mut settings).map_err(
        |error| match error {
            nvtx_record::Error::Io {
                action: "record in",
                ..
            } => {
                format!("{error}: name a folder on another with --log-dir")
            }
            _ => error.to_string(),
        },
    )?;
    let (library_folder, library) = library::unpack_temporarily(log.path())?;

    let mut command = Command::new(&run.command[0]);
    command
        .args(&run.command[1..])
        .env(nvtx_sys::PATH_VARIABLE, &library)
        .env(LOG_VARIABLE, log.path())
        .env(SETTINGS_VARIABLE, settings.to_text())
        .env_remove(MAX_BYTES_VARIABLE);
    let handout = Handout::offer(&library, &mut command);
    let (log_path, (running, program)) = (log.path().to_owned(), channel::<()>());
    let (ended, watched) = std::thread::scope(|scope| {
        let (mut watcher, settings) = (None, &settings);
        let ended = system::run_to_end(&mut command, |process| {
            if let Ok(handout) = handout {
                handout.serve(log_path.clone());
            }
            let targets = targets.for_program(process);
            let session = Session {
                run,
                targets,
                log,
                unmet: Vec::new(),
                samples: None,
                unreached: Unreached::new(process, &library),
            };
            watcher = Some(scope.spawn(move || session.watch(process, settings, &program)));
        });
        let has_watcher = watcher
            .as_ref()
            .is_some_and(|watcher| !watcher.is_finished());
        if has_watcher && settings.until.is_none_or(|until| nvtx_tool::now() < until) {
            survivors::wait_or_name(&log_path, run.wait_for_children);
        }
        drop(running);
        (ended, watcher.and_then(|watcher| watcher.join().ok()))
    });
    drop(library_folder);
    let status = ended.unwrap_or_else(|error| {
        say(format_args!(
            "cannot run {}: {error}",
            run.command[0].display()
        ));
        // As a shell has it.
        std::process::exit(if error.kind() == ErrorKind::NotFound {
            127
        } else {
            126
        })
    });
    if !status.success() {
        warn(format_args!("the program ended with {status}"));
    }
    let is_converted = match watched {
        Some(Watched::Converted(is_converted)) => is_converted,
        Some(Watched::Ended(session)) => session.convert(),
        None => false,
    };
    if !is_converted && status.success() {
        std::process::exit(FAILED);
    }
    system::exit_as(status)
}

fn settings_of(run: &Run) -> Result<Settings> {
    let mut settings = run.recording.settings()?;
    let mut from = nvtx_tool::now();
    if let Some(delay) = run.recording.delay {
        from += delay.as_nanos() as u64;
        (settings.from, settings.is_late) = (from, true);
    }
    if let Some(duration) = run.recording.duration {
        settings.until = Some(from + duration.as_nanos() as u64);
    }
    settings.has_command = true;
    Ok(settings)
}

/// Opens the logs one at a time, since there may be thousands.
fn logs_in(folder: &Path) -> impl Iterator<Item = (PathBuf, LiveLog)> + use<> {
    let entries = folder.read_dir().into_iter().flatten().flatten();
    entries.filter_map(|entry| Some((entry.path(), LiveLog::open(&entry.path()).ok()?)))
}

/// The recording of a program that has started.
struct Session<'a> {
    run: &'a Run,
    targets: Targets<'a>,
    log: LogFolder,
    /// The triggers' ranges that never occurred.
    unmet: Vec<String>,
    samples: Option<Unnamed>,
    unreached: Unreached,
}

enum Watched<'a> {
    /// The window ended first. It says whether the conversion worked.
    Converted(bool),
    /// The program ended first.
    Ended(Box<Session<'a>>),
}

impl<'a> Session<'a> {
    /// Looks after the triggers until the program or the window ends.
    fn watch(mut self, process: u32, settings: &Settings, program: &Receiver<()>) -> Watched<'a> {
        let start = || Sampler::start(process, settings.from, settings.ring.is_some());
        let sampler = self.run.recording.wants_sampling().then(start);
        let folder = self.log.path();
        let mut triggers = Triggers::new(
            &self.run.recording,
            &self.run.outputs,
            self.targets.trace.path(),
        );
        let mut unended = Unended::default();
        let has_ended = loop {
            let left = match settings.until {
                Some(until) => Duration::from_nanos(until.saturating_sub(nvtx_tool::now())),
                None => Duration::MAX,
            };
            let has_triggers = !settings.triggers.is_empty();
            let pause = left.min(if has_triggers { triggers::PERIOD } else { POLL });
            let has_ended = program.recv_timeout(pause) == Err(RecvTimeoutError::Disconnected);
            for (path, log) in unended.take_turn(folder) {
                if has_triggers {
                    triggers.look_at(&path, &log);
                }
            }
            self.unreached.take_turn();
            triggers.save(
                || sampler.as_ref().map(Sampler::take),
                |copy| Ok(copy_log(folder, copy)?),
            );
            if has_ended || left.is_zero() {
                break has_ended;
            }
        };
        self.samples = sampler.map(|sampler| sampler.take());
        self.unmet = triggers.finish();
        if has_ended {
            return Watched::Ended(self.into());
        }
        let logs = logs_in(folder).map(|(_, log)| log);
        let pending: Vec<_> = logs.filter(LiveLog::has_pending).collect();
        ending::finish(&pending.iter().collect::<Vec<_>>(), || {
            program.try_recv() == Err(TryRecvError::Empty)
        });
        Watched::Converted(self.convert())
    }

    /// Tells any process that is still running to stop, and converts the log.
    fn convert(self) -> bool {
        /// Few processes outlast their recording, and each file takes a descriptor.
        const MAX_FREED: usize = 256;
        let (recording, mut in_use) = (&self.run.recording, Vec::new());
        for (path, log) in logs_in(self.log.path()) {
            log.end();
            // On Windows, an open file would keep its folder from being removed.
            if cfg!(unix) && !log.has_exited() && in_use.len() < MAX_FREED {
                in_use.extend(File::options().write(true).open(&path));
            }
        }
        if let Some(samples) = self
            .samples
            .filter(|_| logs_in(self.log.path()).next().is_some())
        {
            output::save_samples(&samples.into(), &self.log);
        }
        for note in self.unreached.notes(self.log.path()) {
            warn(note);
        }
        let origin = Origin::Run {
            is_narrowed: recording.is_narrowed(),
            other_profiler: OtherProfiler::at_start(&self.run.command),
        };
        let path = self.log.path().to_owned();
        let is_converted = output::convert_own(
            self.log,
            &self.targets,
            &origin,
            &self.unmet,
            recording.keep_log,
        );
        if path.exists() {
            for (path, log) in logs_in(&path) {
                let _ = compact(&path, &log);
            }
        } else {
            in_use.iter().for_each(system::free_chunks);
        }
        is_converted
    }
}

/// A growing log's file is mostly a hole, which not every tool copies well.
fn compact(path: &Path, log: &LiveLog) -> Result<()> {
    if log.is_mostly_unused() {
        let copy = path.with_extension("part");
        log.copy_to(&copy)
            .inspect_err(|_| _ = std::fs::remove_file(&copy))?;
        std::fs::rename(copy, path)?;
    }
    Ok(())
}
