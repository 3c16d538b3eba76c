//! `nvtx-record run`.

use crate::arguments::Run;
use crate::other_profiler::OtherProfiler;
use crate::output::{self, Origin};
use crate::targets::Targets;
use crate::terminal::say;
use crate::watch::{self, Triggers};
use crate::{FAILED, Result, library, system};
use nvtx_record::__private::{
    LOG_VARIABLE, LiveLog, MAX_BYTES_VARIABLE, SETTINGS_VARIABLE, Settings,
};
use nvtx_record::__private::{copy_log, prepare};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::mpsc::{Receiver, RecvTimeoutError, TryRecvError, channel};
use std::time::{Duration, Instant};

/// How often the logs are looked at for triggers that have fired.
const POLL: Duration = Duration::from_millis(20);
/// When another tool is first searched for. Each later search waits as long again as all before it.
const FIRST_SEARCH: Duration = Duration::from_millis(50);

/// Returns only if the program was not started. Otherwise this process ends as the program did.
pub(crate) fn run(run: &Run) -> Result<()> {
    let mut settings = run.recording.settings()?;
    let targets = Targets::new(&run.outputs, std::process::id())?;
    let log = prepare(targets.trace.path())?;
    let (folder, library) =
        library::unpack_temporarily(&log).inspect_err(|_| _ = std::fs::remove_dir_all(&log))?;
    let nanos = |duration: Duration| duration.as_nanos() as u64;
    let from = nvtx_tool::now() + run.recording.delay.map_or(0, nanos);
    settings.until = run
        .recording
        .duration
        .map(|duration| from + nanos(duration));
    if run.recording.delay.is_some() {
        (settings.from, settings.is_late) = (from, true);
    }

    let mut command = Command::new(&run.command[0]);
    command
        .args(&run.command[1..])
        .env(nvtx_sys::PATH_VARIABLE, &library)
        .env(LOG_VARIABLE, &log);
    command
        .env(SETTINGS_VARIABLE, settings.to_text())
        .env_remove(MAX_BYTES_VARIABLE);
    let (running, program) = channel::<()>();
    let (ended, watched) = std::thread::scope(|scope| {
        let mut watcher = None;
        let (log, library, settings) = (&*log, &*library, &settings);
        let ended = system::run_to_end(&mut command, |process| {
            let targets = targets.for_program(process);
            let mut session = Session {
                run,
                targets,
                folder: log,
                library,
                other_profiler: OtherProfiler::at_start(&run.command),
            };
            watcher = Some(scope.spawn(move || (session.watch(settings, &program), session)));
        });
        drop(running);
        (ended, watcher.and_then(|watcher| watcher.join().ok()))
    });
    let status = ended.unwrap_or_else(|error| {
        let _ = (
            std::fs::remove_dir_all(&log),
            std::fs::remove_dir_all(folder.path()),
        );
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
    drop(folder);
    if !status.success() {
        say(format_args!("the program ended with {status}"));
    }
    let is_converted =
        watched.is_some_and(|(converted, session)| converted.unwrap_or_else(|| session.convert()));
    if !is_converted && status.success() {
        std::process::exit(FAILED);
    }
    system::exit_as(status)
}

/// Opens the logs one at a time, since there may be thousands.
fn logs_in(folder: &Path) -> impl Iterator<Item = (PathBuf, LiveLog)> {
    let paths = folder
        .read_dir()
        .into_iter()
        .flatten()
        .flatten()
        .map(|entry| entry.path());
    paths.filter_map(|path| LiveLog::open(&path).ok().map(|log| (path, log)))
}

/// The recording of a program that has started.
struct Session<'a> {
    run: &'a Run,
    targets: Targets<'a>,
    folder: &'a Path,
    library: &'a Path,
    other_profiler: Option<OtherProfiler>,
}

impl Session<'_> {
    /// Looks after the triggers until the program or the window ends. In the latter case it
    /// converts the log at once, and says whether that worked.
    fn watch(&mut self, settings: &Settings, program: &Receiver<()>) -> Option<bool> {
        let (folder, trace) = (self.folder, self.targets.trace.path().to_owned());
        let mut triggers = Triggers::new(&self.run.recording, &trace);
        let (began, mut next_search) = (Instant::now(), Some(FIRST_SEARCH));
        let has_ended = loop {
            let left = settings
                .until
                .map(|until| Duration::from_nanos(until.saturating_sub(nvtx_tool::now())));
            let until_search = next_search.map(|time| time.saturating_sub(began.elapsed()));
            let pauses = [
                left,
                until_search,
                (!settings.triggers.is_empty()).then_some(POLL),
            ];
            let pause = pauses.into_iter().flatten().min().unwrap_or(Duration::MAX);
            let has_ended = program.recv_timeout(pause) == Err(RecvTimeoutError::Disconnected);
            if !has_ended && next_search.is_some_and(|time| time <= began.elapsed()) {
                next_search = self
                    .search_for_other_profiler()
                    .then(|| 2 * began.elapsed());
            }
            let logs = logs_in(folder).take_while(|_| !settings.triggers.is_empty());
            if let Some(what) = logs
                .filter_map(|(path, log)| triggers.look_at(&path, &log))
                .last()
            {
                triggers.save(what, |copy| Ok(copy_log(folder, copy)?));
            }
            if has_ended || left == Some(Duration::ZERO) {
                break has_ended;
            }
        };
        triggers.finish();
        (!has_ended).then(|| {
            let pending: Vec<_> = logs_in(folder)
                .map(|(_, log)| log)
                .filter(LiveLog::has_pending)
                .collect();
            watch::finish(&pending.iter().collect::<Vec<_>>(), || {
                program.try_recv() == Err(TryRecvError::Empty)
            });
            self.convert()
        })
    }

    /// While no process has loaded the recorder, another tool may be why. Says whether to search
    /// again.
    fn search_for_other_profiler(&mut self) -> bool {
        if self.other_profiler.is_some() || logs_in(self.folder).next().is_some() {
            return false;
        }
        self.other_profiler = OtherProfiler::among_descendants(self.library);
        self.other_profiler.is_none()
    }

    /// Tells any process that is still running to stop, and converts the log.
    fn convert(&self) -> bool {
        let recording = &self.run.recording;
        for (path, log) in logs_in(self.folder) {
            log.end();
            if recording.keep_log {
                let _ = compact(&path, &log);
            }
        }
        let origin = Origin::Run {
            is_narrowed: recording.is_narrowed(),
            other_profiler: self.other_profiler.clone(),
        };
        output::convert_own(self.folder, &self.targets, &origin, recording.keep_log)
    }
}

/// A program that crashed or forked leaves a file that is mostly a hole, which not every tool
/// copies well.
fn compact(path: &Path, log: &LiveLog) -> Result<()> {
    if log.is_mostly_unused() {
        let copy = path.with_extension("part");
        log.copy_to(&copy)
            .inspect_err(|_| _ = std::fs::remove_file(&copy))?;
        std::fs::rename(copy, path)?;
    }
    Ok(())
}
