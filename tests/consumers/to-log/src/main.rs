//! A program whose `tracing` events go to a `log` logger. They must do so after `init` too.

use std::sync::Mutex;
use tracing::level_filters::LevelFilter;

static LINES: Mutex<Vec<String>> = Mutex::new(Vec::new());

struct Logger;

impl log::Log for Logger {
    fn enabled(&self, record: &log::Metadata<'_>) -> bool {
        record.target() != "muted"
    }

    fn log(&self, record: &log::Record<'_>) {
        let (level, target, line) = (record.level(), record.target(), record.line());
        let line = format!("{level} {target} {line:?} {}", record.args());
        LINES.lock().unwrap().push(line);
    }

    fn flush(&self) {}
}

fn lines_at(level: log::LevelFilter) -> Vec<String> {
    log::set_max_level(level);
    tracing::warn!(user = "ann", tries = 3, "gave up");
    tracing::info!(rate = 0.5, reason = %"slow");
    tracing::debug!(target: "detail", "looked");
    tracing::error!(target: "muted", "unheard");
    std::mem::take(&mut LINES.lock().unwrap())
}

fn main() {
    log::set_logger(&Logger).unwrap();
    let both = || [log::LevelFilter::Info, log::LevelFilter::Debug].map(lines_at);
    let before = both();
    assert_eq!([before[0].len(), before[1].len()], [2, 3]);

    let has_filter = std::env::args().any(|argument| argument == "filtered");
    if has_filter {
        nvtx_tracing::builder().filter(LevelFilter::WARN).init();
    } else {
        nvtx_tracing::init();
    }
    assert_eq!(both(), before);
    let seen = nvtx_tool::capture(|| assert_eq!(both(), before));
    assert_eq!(
        seen.records.len(),
        if has_filter { 4 } else { 6 },
        "{seen:?}"
    );
}
