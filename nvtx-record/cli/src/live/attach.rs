//! `nvtx-record attach`.

use super::discovery::Discovery;
use super::sampler::Sampler;
use super::seccomp::Trials;
use super::session::Session;
use super::target::Target;
use crate::arguments::Attach;
use crate::output::{self, Origin};
use crate::system::{self, Interruptions};
use crate::targets::Targets;
use crate::terminal::{say, show_status, tell, warn};
use crate::triggers::{self, Triggers};
use crate::{FAILED, Result};
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use nvtx_record::__private::LogFolder;
use nvtx_record_format::settings::{MAX_LEN_IN_FILE, Settings};
use std::sync::Arc;
use std::sync::mpsc::sync_channel;
use std::time::{Duration, Instant};

/// The pool holds about 50 ms of one thread's events at the highest rate.
const POLL: Duration = Duration::from_millis(10);
const FAST_POLL: Duration = Duration::from_micros(300);
/// How long the other clients get to join the first, before the recording's time begins.
const OTHERS_TIMEOUT: Duration = Duration::from_millis(50);

const NOT_OURS: &str = "\
neither it nor any of its descendants has an NVTX client that can be attached to. It needs this \
project's nvtx 1.6, or its nvToolsExt, with the feature `attach` and without --cfg nvtx_disable. C, C++ \
and Python code on NVIDIA's own headers needs `nvtx-record run`";

pub(crate) fn attach(options: &Attach) -> Result<()> {
    let settings = Settings {
        is_leased: true,
        is_late: true,
        ..options.recording.settings()?
    };
    if settings.to_text().len() >= MAX_LEN_IN_FILE {
        let what = "the domains, the triggers and the filter";
        return Err(format!("{what} take more than {MAX_LEN_IN_FILE} bytes").into());
    }
    let targets = Targets::new(&options.outputs, options.process)?;
    let mut root = Target::open(options.process)?;
    let refusal = |cause| format!("cannot attach to process {}: {cause}", options.process);
    if let Some(delay) = options.recording.delay {
        wait(delay);
        root = root.reopen().map_err(|_| refusal("it has ended".into()))?;
    }
    system::survive_file_size_limit();
    // Each process takes a few descriptors.
    let (_, most) = getrlimit(Resource::RLIMIT_NOFILE)?;
    let _ = setrlimit(Resource::RLIMIT_NOFILE, most, most);

    let interruptions = Interruptions::catch();
    let log_dir = options.recording.log_dir.as_deref();
    let folder = LogFolder::for_copies(targets.trace.path(), log_dir)?;
    let root = Arc::new(root);
    let trials = (!options.ignore_seccomp).then(Trials::default);
    let mut discovery = Discovery::new(Arc::clone(&root), trials);
    let first = discovery.search();
    if first.iter().all(|found| found.blocks.is_empty()) {
        return Err(refusal(NOT_OURS.into()).into());
    }
    let (sender, searches) = sync_channel(1);
    std::thread::spawn(move || discovery.keep_searching(&sender));
    let start = || Sampler::start(options.process, 0, settings.ring.is_some());
    let sampler = options.recording.wants_sampling().then(start);
    let mut session = Session::new(settings, folder.path(), first, searches, sampler.as_ref());
    if let Err(cause) = begin(&mut session, &root, options, &interruptions) {
        // It may hang, and its stacks are then all that there is to see.
        if let Some(sampler) = sampler.as_ref().filter(|_| session.is_waiting()) {
            tell(sampler.take().named().where_threads_stand());
        }
        return Err(refusal(cause).into());
    }

    let mut triggers = Triggers::new(&options.recording, &options.outputs, targets.trace.path());
    let recorded = record(&mut session, &root, options, &interruptions, &mut triggers);
    let samples = sampler.as_ref().map(Sampler::take);
    // What was saved before a failure is still converted.
    let saved = session.finish(&mut triggers);
    let unmet = triggers.finish();
    let is_whole = recorded.and(saved).map_err(warn).is_ok();
    drop((sampler, interruptions));
    let samples = samples.map(|samples| samples.named());
    if let Some(samples) = &samples {
        output::save_samples(samples, &folder);
    }
    let origin = Origin::Live {
        stands: samples
            .map(|samples| samples.where_threads_stand())
            .unwrap_or_default(),
    };
    let keeps_log = options.recording.keep_log;
    if !output::convert_own(folder, &targets, &origin, &unmet, keeps_log) || !is_whole {
        std::process::exit(FAILED);
    }
    Ok(())
}

fn wait(delay: Duration) {
    let began = Instant::now();
    while let Some(left) = delay.checked_sub(began.elapsed()) {
        show_status(format_args!("beginning in {} s", left.as_secs() + 1));
        std::thread::sleep(left.min(Duration::from_millis(100)));
    }
}

/// Returns once a client is recording. The others join when their call sites are reached.
fn begin(
    session: &mut Session<'_>,
    root: &Target,
    options: &Attach,
    interruptions: &Interruptions,
) -> Result<()> {
    let (began, timeout) = (Instant::now(), options.timeout);
    while !session.has_begun() {
        if interruptions.has_come() {
            return Err("interrupted before it reached an NVTX call".into());
        }
        if !session.is_waiting() || began.elapsed() >= timeout {
            return Err(match session.first_refusal() {
                Some(refusal) => refusal.into(),
                None if root.is_stopped() => "it is stopped: continue it, and try again".into(),
                None => format!(
                    "it reached no NVTX call within {timeout:?}. Give it work to do, or a longer \
                     --timeout. A program that has only `tracing` spans must call \
                     nvtx_tracing::allow_attach()"
                )
                .into(),
            });
        }
        let seconds = began.elapsed().as_secs();
        show_status(format_args!(
            "waiting for an NVTX call, {seconds} s of {timeout:?}"
        ));
        std::thread::sleep(FAST_POLL);
        session.take_turn()?;
    }
    let first_began = Instant::now();
    while session.is_waiting() && first_began.elapsed() < OTHERS_TIMEOUT {
        std::thread::sleep(FAST_POLL);
        session.take_turn()?;
    }
    match options.recording.duration {
        Some(duration) => say(format_args!(
            "recording process {} for {duration:?}",
            root.id
        )),
        None => say(format_args!("recording process {} until Ctrl-C", root.id)),
    }
    session.tell_refusals();
    if session.is_switched_off() {
        warn(
            "the program has switched its events off with nvtx::set_enabled, so none come until it \
             switches them on",
        );
    }
    Ok(())
}

/// Records until there is a reason to stop.
fn record(
    session: &mut Session<'_>,
    root: &Target,
    options: &Attach,
    interruptions: &Interruptions,
    triggers: &mut Triggers<'_>,
) -> Result<()> {
    let began = Instant::now();
    let mut last_look = began;
    let duration = options.recording.duration.unwrap_or(Duration::MAX);
    while let Some(left) = duration.checked_sub(began.elapsed()) {
        if interruptions.has_come() {
            if options.recording.duration.is_some() {
                warn("the recording was interrupted before its --duration was over");
            }
            break;
        }
        let is_busy = session.take_turn()?;
        session.tell_refusals();
        if !root.is_running() && !session.has_clients() {
            warn("the program has ended");
            break;
        }
        if let Some(reason) = session.reason_to_stop() {
            warn(reason);
            break;
        }
        if last_look.elapsed() >= triggers::PERIOD {
            session.look_at_triggers(triggers);
            last_look = Instant::now();
        }
        let (seconds, megabytes) = (began.elapsed().as_secs(), session.saved_bytes() >> 20);
        show_status(format_args!("recording, {seconds} s, {megabytes} MB"));
        std::thread::sleep(left.min(if is_busy { FAST_POLL } else { POLL }));
    }
    Ok(())
}
