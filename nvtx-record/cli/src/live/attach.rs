//! `nvtx-record attach`.
#![allow(unsafe_code)]

use super::client::{self, Begun, Client};
use super::memory_file;
use super::process::Target;
use crate::arguments::Attach;
use crate::output::{self, Origin};
use crate::targets::Targets;
use crate::terminal::say;
use crate::watch::{self, Triggers};
use crate::{FAILED, Result, system};
use nvtx_record::__private::{Drain, Settings, prepare};
use nvtx_sys::__private::control::MAX_SETTINGS_LEN;
use nvtx_sys::__private::hash_of;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

/// The pool holds about 50 ms of one thread's events at the highest rate.
const POLL: Duration = Duration::from_millis(4);
const FAST_POLL: Duration = Duration::from_micros(300);
/// The log's header, which says that the recording is over.
const HEADER_SIZE: u32 = 8192;

static IS_INTERRUPTED: AtomicBool = AtomicBool::new(false);

/// The first such signal ends the recording, and a second one this command.
fn catch_interruptions() {
    extern "C" fn note(_: libc::c_int) {
        IS_INTERRUPTED.store(true, Relaxed);
    }
    for signal in [libc::SIGINT, libc::SIGTERM, libc::SIGHUP] {
        // SAFETY: a `sigaction` may be zeros, and the handler only stores to an atomic.
        unsafe {
            let mut action: libc::sigaction = std::mem::zeroed();
            libc::sigaction(signal, std::ptr::null(), &raw mut action);
            // Under `nohup`, a closed terminal is to end nothing.
            if signal != libc::SIGHUP || action.sa_sigaction != libc::SIG_IGN {
                (action.sa_sigaction, action.sa_flags) = (
                    note as *const () as libc::sighandler_t,
                    libc::SA_RESTART | libc::SA_RESETHAND,
                );
                libc::sigaction(signal, &raw const action, std::ptr::null_mut());
            }
        }
    }
}

pub(crate) fn attach(options: &Attach) -> Result<()> {
    let settings = Settings {
        is_leased: true,
        is_late: true,
        ..options.recording.settings()?
    };
    if settings.to_text().len() >= MAX_SETTINGS_LEN {
        return Err(format!(
            "the domains, the triggers and the filter take more than {MAX_SETTINGS_LEN} bytes"
        )
        .into());
    }
    let targets = Targets::new(&options.outputs, options.process)?;
    let process = Target::open(options.process)?;
    let refusal =
        |cause: &dyn std::fmt::Display| format!("cannot attach to process {}: {cause}", process.id);
    let clients = client::find(&process)?;
    if clients.is_empty() {
        return Err(refusal(&NOT_OURS).into());
    }
    std::thread::sleep(options.recording.delay.unwrap_or_default());
    system::survive_file_size_limit();
    catch_interruptions();
    let folder = prepare(targets.trace.path())?;
    let mut session = Session {
        options,
        settings,
        folder: &folder,
        clients,
        connections: Vec::new(),
        refusal: None,
    };
    if let Err(cause) = session.begin(&process) {
        let _ = std::fs::remove_dir_all(&folder);
        return Err(refusal(&cause).into());
    }
    // What was saved before a failure is still converted.
    let is_whole = session.record(targets.trace.path()).map_err(say).is_ok();
    if !output::convert_own(&folder, &targets, &Origin::Live, options.recording.keep_log)
        || !is_whole
    {
        std::process::exit(FAILED);
    }
    Ok(())
}

const NOT_OURS: &str = "\
it has no NVTX client that can be attached to. It needs this project's nvtx 1.5 or later, or its \
nvToolsExt, and must not be built with --cfg nvtx_disable. C, C++ and Python code on \
NVIDIA's own headers needs `nvtx-record run`";

struct Session<'a> {
    options: &'a Attach,
    settings: Settings,
    folder: &'a Path,
    /// A process may hold several copies of the client. Each has a recording of its own.
    clients: Vec<Client<'a>>,
    connections: Vec<Connection>,
    /// Why the first client that refused did so.
    refusal: Option<String>,
}

/// One client's recording, and the file that it goes to.
struct Connection {
    client: usize,
    begun: Begun,
    path: PathBuf,
    /// `None` for a ring.
    drain: Option<Drain>,
}

impl Session<'_> {
    /// Returns once one client is recording. The others join when their call sites are reached.
    fn begin(&mut self, process: &Target) -> Result<()> {
        let attachment = (hash_of((std::process::id(), nvtx_tool::now())) as u32 >> 8).max(1);
        for client in &mut self.clients {
            if let Err(refusal) = client.prepare(attachment) {
                self.refusal.get_or_insert(refusal.to_string());
            }
        }
        let (began, timeout) = (Instant::now(), self.options.timeout);
        while self.connections.is_empty() {
            let is_waiting =
                self.clients.iter().any(Client::is_waiting) && began.elapsed() < timeout;
            match &self.refusal {
                _ if IS_INTERRUPTED.load(Relaxed) => {
                    return Err("interrupted before it reached an NVTX call".into());
                }
                _ if is_waiting => {}
                Some(refusal) => return Err(refusal.clone().into()),
                None if process.is_stopped() => {
                    return Err("it is stopped: continue it, and try again".into());
                }
                None => {
                    return Err(format!(
                        "it reached no NVTX call within {timeout:?}. Give it work to do, or a \
                         longer --timeout. A program that has only `tracing` spans must call \
                         nvtx_tracing::allow_attach()"
                    )
                    .into());
                }
            }
            std::thread::sleep(FAST_POLL);
            self.advance_clients()?;
        }
        let until = self
            .options
            .recording
            .duration
            .map_or("until Ctrl-C".into(), |duration| {
                format!("for {duration:?}")
            });
        say(format_args!("recording process {} {until}", process.id));
        if self.clients.iter().any(Client::is_switched_off) {
            say(
                "the program has switched its events off with nvtx::set_enabled, so none come \
                 until it switches them on",
            );
        }
        Ok(())
    }

    fn advance_clients(&mut self) -> Result<()> {
        for (index, client) in self
            .clients
            .iter_mut()
            .enumerate()
            .filter(|(_, client)| client.is_waiting())
        {
            match client.advance(&self.settings) {
                Ok(None) => {}
                Ok(Some(begun)) => {
                    let path = self
                        .folder
                        .join(format!("{}-{index}.log", self.options.process));
                    let drain = self
                        .settings
                        .ring
                        .is_none()
                        .then(|| Drain::new(&begun.log, &path))
                        .transpose()?;
                    self.connections.push(Connection {
                        client: index,
                        begun,
                        path,
                        drain,
                    });
                }
                Err(refusal) => {
                    client.give_up();
                    self.refusal.get_or_insert(refusal.to_string());
                }
            }
        }
        Ok(())
    }

    /// Records until there is a reason to stop, and leaves the program idle whatever happens.
    fn record(mut self, trace: &Path) -> Result<()> {
        let mut triggers = Triggers::new(&self.options.recording, trace);
        let recorded = self.record_until_stopped(&mut triggers);
        self.clients.iter_mut().for_each(Client::give_up);
        let (logs, mut drains): (Vec<_>, Vec<_>) = self
            .connections
            .iter_mut()
            .map(|connection| (&connection.begun.log, &mut connection.drain))
            .unzip();
        watch::finish(&logs, || {
            for (log, drain) in logs.iter().zip(&mut drains) {
                log.renew_lease();
                let _ = drain.as_mut().map(|drain| drain.take_full_chunks(log));
            }
            self.clients.iter().any(Client::is_there)
        });
        self.look_at_triggers(&mut triggers);
        let mut saved = Ok(());
        for Connection {
            client,
            begun: Begun { log, file },
            path,
            drain,
        } in self.connections
        {
            saved = saved.and(drain.map_or_else(|| log.copy_to(&path), |drain| drain.finish(&log)));
            memory_file::free_after(&file, HEADER_SIZE);
            log.end();
            let _ = self.clients[client]
                .is_there()
                .then(|| self.clients[client].wake());
        }
        triggers.finish();
        recorded.and(saved.map_err(Into::into))
    }

    fn record_until_stopped(&mut self, triggers: &mut Triggers<'_>) -> Result<()> {
        let (began, duration) = (
            Instant::now(),
            self.options.recording.duration.unwrap_or(Duration::MAX),
        );
        while began.elapsed() < duration && !IS_INTERRUPTED.load(Relaxed) {
            let mut was_busy = false;
            for Connection {
                begun: Begun { log, .. },
                drain,
                ..
            } in &mut self.connections
            {
                log.renew_lease();
                was_busy |= drain
                    .as_mut()
                    .map_or(Ok(false), |drain| drain.take_full_chunks(log))?;
            }
            if let Some(reason) = self.reason_to_stop() {
                say(reason);
                break;
            }
            self.look_at_triggers(triggers);
            self.advance_clients()?;
            std::thread::sleep(duration.saturating_sub(began.elapsed()).min(if was_busy {
                FAST_POLL
            } else {
                POLL
            }));
        }
        Ok(())
    }

    fn reason_to_stop(&self) -> Option<&'static str> {
        let is_full = |connection: &Connection| {
            connection
                .drain
                .as_ref()
                .is_some_and(|drain| drain.size() >= self.settings.max_bytes)
        };
        match () {
            () if !self.clients.iter().any(Client::is_there) => Some("the program has ended"),
            () if self.connections.iter().any(is_full) => {
                Some("the log has reached the size limit, which --max-size sets")
            }
            () if self
                .connections
                .iter()
                .all(|connection| connection.begun.log.is_over()) =>
            {
                Some(
                    "the program has ended the recording, because this command stood still for over \
                 two seconds",
                )
            }
            () => None,
        }
    }

    fn look_at_triggers(&self, triggers: &mut Triggers<'_>) {
        let connections = self
            .connections
            .iter()
            .filter(|_| !self.settings.triggers.is_empty());
        if let Some(what) = connections
            .filter_map(|connection| triggers.look_at(&connection.path, &connection.begun.log))
            .last()
        {
            let copy = |folder: &Path, connection: &Connection| {
                connection
                    .begun
                    .log
                    .copy_to(&folder.join(connection.path.file_name().unwrap_or_default()))
            };
            triggers.save(what, |folder| {
                Ok(self
                    .connections
                    .iter()
                    .try_for_each(|connection| copy(folder, connection))?)
            });
        }
    }
}
