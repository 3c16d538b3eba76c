//! Keeps the `log` crate's maximum level at what is needed.
//!
//! tracing-subscriber's `init` takes that level from the layers' hints. Ours is `TRACE` under a
//! tool, for the sake of spans, and every `log::trace!` would then evaluate its arguments.

use log::LevelFilter as LogLevel;
use std::sync::Mutex;
use tracing_core::LevelFilter;

/// The program's own level, and the one that we have put in its place. Nobody waits for the lock.
static CHANGE: Mutex<Option<(LogLevel, LogLevel)>> = Mutex::new(None);

pub(crate) fn as_log(level: LevelFilter) -> LogLevel {
    match level {
        LevelFilter::OFF => LogLevel::Off,
        LevelFilter::ERROR => LogLevel::Error,
        LevelFilter::WARN => LogLevel::Warn,
        LevelFilter::INFO => LogLevel::Info,
        LevelFilter::DEBUG => LogLevel::Debug,
        _ => LogLevel::Trace,
    }
}

/// Sets the level to what the other layers and ours need, if `may_change` agrees.
pub(crate) fn fit(others: LevelFilter, ours: LevelFilter, may_change: impl FnOnce() -> bool) {
    let current = log::max_level();
    let own = match CHANGE.try_lock().as_deref() {
        Ok(&Some((own, set))) if set == current => own,
        Ok(_) => current,
        Err(_) => return,
    };
    // A program that holds `log` below its layers' level does so on purpose.
    let needed = if own < as_log(others) {
        own
    } else {
        as_log(others.max(ours))
    };
    if needed != current
        && may_change()
        && let Ok(mut change) = CHANGE.try_lock()
    {
        *change = Some((own, needed));
        log::set_max_level(needed);
    }
}

/// Puts the program's own level back, because what the other layers need may have changed.
pub(crate) fn restore() {
    if let Ok(mut change) = CHANGE.try_lock()
        && let Some((own, set)) = change.take()
        && set == log::max_level()
    {
        log::set_max_level(own);
    }
}
