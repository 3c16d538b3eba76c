//! Passes events on to the `log` crate, for `init`.
//!
//! With its feature `log`, `tracing` does that itself, but only until a subscriber is set.

use crate::log_level::as_log;
use std::any::TypeId;
use std::cell::Cell;
use std::fmt;
use tracing_core::field::Field;
use tracing_core::{Dispatch, Event, Interest, LevelFilter, Metadata, Subscriber, span};

/// Whether `tracing` passes events to `log` at this moment.
pub(crate) fn is_tracing_logging() -> bool {
    tracing::if_log_enabled!(tracing::Level::ERROR, { true } else { false })
}

thread_local! {
    /// The logger may be tracing-log's, which hands each record back to `tracing`.
    static IS_IN_LOGGER: Cell<bool> = const { Cell::new(false) };
}

fn with_logger<R>(work: impl FnOnce(&dyn log::Log) -> R) -> R {
    struct Restore(bool);
    impl Drop for Restore {
        fn drop(&mut self) {
            IS_IN_LOGGER.set(self.0);
        }
    }
    let _restore = Restore(IS_IN_LOGGER.replace(true));
    work(log::logger())
}

fn is_from_log(metadata: &Metadata<'_>) -> bool {
    matches!(metadata.name(), "log record" | "log event")
}

/// The event as `log` knows it, if the logger wants it.
fn for_logger<'a>(event: &Metadata<'a>) -> Option<log::Metadata<'a>> {
    let level = as_log((*event.level()).into()).to_level()?;
    // With the feature `log-always`, `tracing` never stops.
    if level > log::max_level() || event.is_span() || is_from_log(event) || is_tracing_logging() {
        return None;
    }
    let metadata = log::Metadata::builder()
        .level(level)
        .target(event.target())
        .build();
    with_logger(|logger| logger.enabled(&metadata)).then_some(metadata)
}

/// An event's fields, as `tracing` writes them for `log`.
struct Line<'a>(&'a Event<'a>);

impl fmt::Display for Line<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut writer = LineWriter {
            out: f,
            separator: "",
            result: Ok(()),
        };
        self.0.record(&mut writer);
        writer.result
    }
}

struct LineWriter<'a, 'b> {
    out: &'a mut fmt::Formatter<'b>,
    separator: &'static str,
    result: fmt::Result,
}

impl tracing_core::field::Visit for LineWriter<'_, '_> {
    fn record_str(&mut self, field: &Field, value: &str) {
        if field.name() == "message" {
            self.record_debug(field, &format_args!("{value}"));
        } else {
            self.record_debug(field, &value);
        }
    }

    fn record_debug(&mut self, field: &Field, value: &dyn fmt::Debug) {
        let separator = std::mem::replace(&mut self.separator, " ");
        let written = if separator.is_empty() && field.name() == "message" {
            write!(self.out, "{value:?}")
        } else {
            write!(self.out, "{separator}{field}={value:?}")
        };
        self.result = self.result.and(written);
    }
}

/// A subscriber whose events go to `log` too, whatever its own filter says.
pub(crate) struct AlsoToLog<S>(pub(crate) S);

impl<S: Subscriber> Subscriber for AlsoToLog<S> {
    /// `log`'s level may change at any time, so no event can be switched off for good.
    fn register_callsite(&self, metadata: &'static Metadata<'static>) -> Interest {
        let interest = self.0.register_callsite(metadata);
        if metadata.is_event() {
            Interest::sometimes()
        } else {
            interest
        }
    }

    fn max_level_hint(&self) -> Option<LevelFilter> {
        // The subscriber learns from this call that it is in service.
        self.0.max_level_hint();
        None
    }

    fn enabled(&self, metadata: &Metadata<'_>) -> bool {
        if is_from_log(metadata) && IS_IN_LOGGER.get() {
            return false;
        }
        self.0.enabled(metadata) || for_logger(metadata).is_some()
    }

    fn event(&self, event: &Event<'_>) {
        let source = event.metadata();
        if let Some(metadata) = for_logger(source) {
            with_logger(|logger| {
                logger.log(
                    &log::Record::builder()
                        .metadata(metadata)
                        .file(source.file())
                        .line(source.line())
                        .module_path(source.module_path())
                        .args(format_args!("{}", Line(event)))
                        .build(),
                );
            });
        }
        // A record of `log`'s has passed `enabled` already, under its real target.
        if (is_from_log(source) || self.0.enabled(source)) && self.0.event_enabled(event) {
            self.0.event(event);
        }
    }

    fn on_register_dispatch(&self, dispatch: &Dispatch) {
        self.0.on_register_dispatch(dispatch);
    }

    fn new_span(&self, attributes: &span::Attributes<'_>) -> span::Id {
        self.0.new_span(attributes)
    }

    fn record(&self, id: &span::Id, record: &span::Record<'_>) {
        self.0.record(id, record);
    }

    fn record_follows_from(&self, id: &span::Id, cause: &span::Id) {
        self.0.record_follows_from(id, cause);
    }

    fn enter(&self, id: &span::Id) {
        self.0.enter(id);
    }

    fn exit(&self, id: &span::Id) {
        self.0.exit(id);
    }

    fn current_span(&self) -> span::Current {
        self.0.current_span()
    }

    fn clone_span(&self, id: &span::Id) -> span::Id {
        self.0.clone_span(id)
    }

    fn try_close(&self, id: span::Id) -> bool {
        self.0.try_close(id)
    }

    #[allow(unsafe_code)]
    unsafe fn downcast_raw(&self, id: TypeId) -> Option<*const ()> {
        // SAFETY: the answer is that of a field, and points into `self`.
        unsafe { self.0.downcast_raw(id) }
    }
}
