//! A busy program for the stress tests, and what any trace of it must look like.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

/// From the outermost.
const NAMES: [&str; 6] = ["span", "started", "outer", "pushed", "number 7", "mark"];

/// Opens one range of each kind inside the last, and closes them.
pub fn annotate() {
    let _range = nvtx::range!("started");
    nvtx::scope!("outer");
    nvtx::range_push!("pushed");
    nvtx::plain::scope(
        format_args!("number {}", std::hint::black_box(7)),
        || nvtx::mark!(payload: 1, "mark"),
    );
    nvtx::range_pop!();
}

/// The same on a thread that then exits.
pub fn in_new_thread() {
    std::thread::spawn(annotate).join().unwrap();
}

/// Switches the events off for a moment.
pub fn flip_switch() {
    nvtx::set_enabled(false);
    std::thread::yield_now();
    nvtx::set_enabled(true);
    std::thread::sleep(Duration::from_micros(500));
}

/// Runs `main` while each of `jobs` is repeated on a thread of its own.
pub fn beside_threads<R>(jobs: impl IntoIterator<Item = fn()>, main: impl FnOnce() -> R) -> R {
    let is_done = &AtomicBool::new(false);
    std::thread::scope(|scope| {
        for job in jobs {
            scope.spawn(move || {
                while !is_done.load(Relaxed) {
                    job();
                    std::thread::sleep(Duration::from_micros(20));
                }
            });
        }
        let result = std::panic::catch_unwind(std::panic::AssertUnwindSafe(main));
        is_done.store(true, Relaxed);
        result.unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}

/// A torn record would show as damage or a strange name, and a lost end as a range that is open
/// twice.
#[track_caller]
pub fn assert_whole<'a>(
    rows: impl Iterator<Item = (&'a str, u64)>,
    open: impl Iterator<Item = (u32, &'a str)>,
    notes: &[String],
) {
    rows.for_each(|(name, count)| assert!(NAMES.contains(&name), "{count} of {name:?}"));
    let mut open: Vec<_> = open.collect();
    open.sort_unstable();
    assert!(
        open.is_sorted_by(|a, b| a < b) && open.len() < 40,
        "{open:?}"
    );
    let is_expected = |note: &String| {
        [
            "the ring of",
            "switched its events off",
            "reached no NVTX call",
            "were loaded during",
            "nothing to show",
            "may have stored spans",
        ]
        .iter()
        .any(|words| note.contains(words))
            // A ring that is copied while it goes round may overwrite a start meanwhile.
            || note.contains("more open ranges") && notes.concat().contains("has overwritten")
    };
    assert!(notes.iter().all(is_expected), "{notes:?}");
}
