//! Which spans and events are wanted: by default, or by the filter that is chosen at record time.

use crate::callsite::Site;
use crate::stored;
use nvtx::__private::recorder;
use nvtx::sys::__private::{recording, wants_events};
use nvtx_support::{AppendMap, hash_of};
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering::*};
use tracing_core::{Level, LevelFilter, Metadata};
use tracing_subscriber::filter::Targets;

/// The environment variable that holds a filter, under any tool.
pub const FILTER_VARIABLE: &str = "NVTX_FILTER";

/// Each filter that has been chosen, by the hash of its text. Readers then need no lock.
static FILTERS: AppendMap<Targets> = AppendMap::new();
/// The hash of the present one, or 0.
static CHOSEN: AtomicU64 = AtomicU64::new(0);
/// The recording that it was chosen for. A recording begins a moment before we hear of it, and other
/// threads enter stored spans meanwhile.
static CHOSEN_FOR: AtomicU32 = AtomicU32::new(0);

/// Reads a filter in the syntax of [`Targets`], with any spaces around its directives.
///
/// # Errors
/// A sentence that names the directive, and gives an example.
pub fn parse_filter(text: &str) -> Result<Targets, String> {
    let refusal = |problem: &str| {
        format!(
            "{problem}: give levels and targets, such as 'info,candle_transformers=trace'. The \
             levels are off, error, warn, info, debug and trace"
        )
    };
    let mut directives: Vec<&str> = text.split(',').map(str::trim).collect();
    // `Targets` would read an empty directive as the level `error`.
    directives.retain(|directive| !directive.is_empty());
    if directives.is_empty() {
        return Err(refusal("the filter is empty"));
    }
    for directive in &directives {
        // It would take a span's name in brackets as part of the target, and match nothing.
        let is_misread = directive.contains(|c: char| c.is_whitespace() || "[]{}'\";".contains(c))
            || directive.starts_with('=')
            || directive.ends_with('=');
        if is_misread || directive.parse::<Targets>().is_err() {
            return Err(refusal(&format!("{directive:?} is not a directive")));
        }
    }
    let joined = directives.join(",");
    joined
        .parse()
        .map_err(|_| refusal("the filter is not valid"))
}

/// Takes the filter of the recording that is beginning, or else the environment's.
pub(crate) fn choose() {
    let recording = recording();
    let text = recorder::filter()
        .or_else(|| Some(std::env::var_os(FILTER_VARIABLE)?.to_string_lossy().into()))
        .unwrap_or_default();
    let mut hash = 0;
    if !text.trim().is_empty() {
        match parse_filter(&text) {
            Ok(targets) => {
                hash = hash_of(&text) | 1;
                FILTERS.get_or_insert(hash, |_| true, || targets.clone());
            }
            Err(problem) => complain_once(&problem),
        }
    }
    CHOSEN.store(hash, Release);
    CHOSEN_FOR.store(recording, Release);
}

fn complain_once(problem: &str) {
    static LAST: AtomicU64 = AtomicU64::new(0);
    if LAST.swap(hash_of(problem), Relaxed) != hash_of(problem) {
        let line = format!("nvtx: {FILTER_VARIABLE} is ignored, because {problem}\n");
        nvtx_support::os::write_to_stderr(&line);
    }
}

#[inline]
fn chosen() -> Option<&'static Targets> {
    match CHOSEN.load(Acquire) {
        0 => None,
        hash => FILTERS.get(hash, |_| true),
    }
}

/// What a layer or subscriber takes, apart from what the filter of its builder refuses.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Wanted {
    /// Such a filter replaces the default.
    pub(crate) has_own_filter: bool,
}

impl Wanted {
    /// Whether a tool is to see this, if there is one.
    #[inline]
    pub(crate) fn shows(self, metadata: &Metadata<'_>) -> bool {
        if CHOSEN_FOR.load(Acquire) != recording() {
            return false;
        }
        match chosen() {
            Some(targets) => targets.would_enable(metadata.target(), metadata.level()),
            None => self.has_own_filter || metadata.is_span() || *metadata.level() <= Level::INFO,
        }
    }

    /// Whether the call site is to be on: for a tool that is here, or for one that may attach.
    #[inline]
    pub(crate) fn includes(self, metadata: &Metadata<'_>) -> bool {
        wants_events() && self.shows(metadata) || is_kept_on(metadata)
    }

    /// The most verbose level of an event that is wanted now.
    pub(crate) fn event_level(self) -> LevelFilter {
        if !wants_events() {
            return LevelFilter::OFF;
        }
        match chosen() {
            Some(targets) => {
                let levels = targets.iter().map(|(_, level)| level);
                let most_verbose = levels.chain(targets.default_level()).max();
                most_verbose.unwrap_or(LevelFilter::OFF)
            }
            None if self.has_own_filter => LevelFilter::TRACE,
            None => LevelFilter::INFO,
        }
    }

    /// The same for spans and events together.
    pub(crate) fn level(self) -> LevelFilter {
        if stored::is_keeping() || wants_events() && chosen().is_none() {
            LevelFilter::TRACE
        } else {
            self.event_level()
        }
    }
}

/// Whether a call site is to be on even with no tool.
#[inline]
fn is_kept_on(metadata: &Metadata<'_>) -> bool {
    stored::is_keeping()
        && metadata.is_span()
        && !Site::known(metadata).is_some_and(|site| site.turnover.is_short_lived())
}
