//! Asks the whole subscriber what the other layers want, and has `tracing` ask it again.
//!
//! A thread-local makes our own filter, in `guest`, give a fixed answer meanwhile.

use crate::log_level;
use nvtx_support::contain;
use std::cell::Cell;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::*};
use tracing_core::subscriber::NoSubscriber;
use tracing_core::{Dispatch, LevelFilter, dispatcher};

/// A question that this thread is putting to the whole subscriber.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Probe {
    None,
    /// Our filter refuses the call site, or takes it.
    Refuse,
    Accept,
    /// A rebuild of `tracing`'s cache in which our level hint is `OFF`.
    OthersLevel,
    /// A rebuild of our own, with the most verbose level of events that a layer of ours has wanted.
    Rebuild(Option<LevelFilter>),
    /// A question to `log`'s logger, and whether that has come round to us.
    Logger(bool),
}

thread_local!(pub(crate) static PROBE: Cell<Probe> = const { Cell::new(Probe::None) });

const LEVELS: [LevelFilter; 6] = [
    LevelFilter::OFF,
    LevelFilter::ERROR,
    LevelFilter::WARN,
    LevelFilter::INFO,
    LevelFilter::DEBUG,
    LevelFilter::TRACE,
];

/// Counts the rebuilds that were not ours, after each of which the others may want something else.
static FOREIGN_REBUILDS: AtomicU64 = AtomicU64::new(1);
/// That count when the others' level was last found, times 8, plus the level's place in `LEVELS`.
static OTHERS_LEVEL: AtomicU64 = AtomicU64::new(0);

/// Something other than us is rebuilding `tracing`'s cache.
pub(crate) fn note_foreign_rebuild() {
    FOREIGN_REBUILDS.fetch_add(1, SeqCst);
    log_level::restore();
}

/// Gives the answer, unless another layer panicked, and the probe as it was left.
pub(crate) fn probing<R>(probe: Probe, ask: impl FnOnce() -> R) -> (Option<R>, Probe) {
    let outer = PROBE.replace(probe);
    (contain(ask), PROBE.replace(outer))
}

fn rebuild_interest_cache() {
    // While there has been only one subscriber, `tracing` asks this thread's, and if it has none
    // switches all call sites off for every layer. Once it has seen a second, it asks all that are
    // alive.
    if dispatcher::get_default(Dispatch::is::<NoSubscriber>) {
        drop(Dispatch::new(NoSubscriber::new()));
    }
    tracing_core::callsite::rebuild_interest_cache();
}

/// Has every call site ask its subscribers again. Gives the level of the events that our layers
/// want, if there are any such layers.
pub(crate) fn rebuild() -> Option<LevelFilter> {
    let mut event_level = None;
    // Of two rebuilds that overlap, the one that read the older filters may finish last.
    for _ in 0..8 {
        let before = FOREIGN_REBUILDS.load(SeqCst);
        if let (_, Probe::Rebuild(level)) = probing(Probe::Rebuild(None), rebuild_interest_cache) {
            event_level = level;
        }
        if FOREIGN_REBUILDS.load(SeqCst) == before {
            break;
        }
    }
    event_level
}

/// The most verbose level that would be enabled without our layers.
#[inline]
pub(crate) fn others_level() -> LevelFilter {
    #[cold]
    fn find(rebuilds: u64) -> LevelFilter {
        static IS_FINDING: AtomicBool = AtomicBool::new(false);
        if IS_FINDING.swap(true, Acquire) {
            return LevelFilter::TRACE;
        }
        let (level, _) = probing(Probe::OthersLevel, || {
            rebuild_interest_cache();
            LevelFilter::current()
        });
        rebuild();
        let level = level.unwrap_or(LevelFilter::TRACE);
        let place = LEVELS.partition_point(|&lower| lower < level);
        OTHERS_LEVEL.store(rebuilds << 3 | place as u64, Release);
        IS_FINDING.store(false, Release);
        level
    }
    let (rebuilds, known) = (FOREIGN_REBUILDS.load(SeqCst), OTHERS_LEVEL.load(Acquire));
    if known >> 3 == rebuilds {
        LEVELS[known as usize & 7]
    } else {
        find(rebuilds)
    }
}

/// Brings the call sites and `log`'s level up to date with what we want now.
pub(crate) fn refresh() {
    let has_layers = FOREIGN_REBUILDS.load(SeqCst) > 1;
    let others = has_layers.then(others_level);
    if let (Some(ours), Some(others)) = (rebuild(), others) {
        log_level::fit(others, ours, || {
            ask_logger(log::Level::Error, "nvtx") == (Some(false), Probe::Logger(true))
        });
    }
}

/// `init` has taken `log`'s level from our hint, which is for spans. A global filter after ours keeps
/// the records that would tell us so, and the first entry of a span is the next chance. It is one at
/// which no filter is in the middle of a decision.
#[inline]
pub(crate) fn refresh_once_if_log_is_verbose() {
    static REFRESHED_AT: AtomicU64 = AtomicU64::new(0);
    if log::max_level() == log::LevelFilter::Trace {
        let rebuilds = FOREIGN_REBUILDS.load(Relaxed);
        if REFRESHED_AT.load(Relaxed) != rebuilds
            && REFRESHED_AT.swap(rebuilds, Relaxed) != rebuilds
        {
            refresh();
        }
    }
}

/// Whether `log`'s logger would take a record that `tracing` refuses, and whether it asked us.
pub(crate) fn ask_logger(level: log::Level, target: &str) -> (Option<bool>, Probe) {
    let record = log::Metadata::builder().level(level).target(target).build();
    probing(Probe::Logger(false), || log::logger().enabled(&record))
}
