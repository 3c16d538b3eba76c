//! The loop that ours and the peers' cases share. `PROGRAM CASE COUNT [THREADS]` runs a case and
//! prints the nanoseconds for each turn, the peak of resident memory in KiB, and the CPU time that
//! other threads took for each turn.

use std::hint::black_box;
use std::time::Instant;

/// The turns that a case takes before it is timed.
pub const WARM_UP: u64 = 100;

/// What a range is around: a call that the optimiser cannot see through.
#[inline(never)]
pub fn work(turn: u64) {
    black_box(turn);
}

/// Each loop is a function of its own, so that the cases do not disturb one another.
#[inline(never)]
pub fn repeat(count: u64, turn: impl Fn(u64)) {
    (0..count).for_each(turn);
}

#[inline(always)]
pub fn bare_span(turn: u64) {
    let span = tracing::info_span!("kernel");
    let _entered = span.enter();
    work(turn);
}

#[inline(always)]
pub fn span_with_fields(turn: u64) {
    let span = tracing::info_span!("kernel", batch = turn, loss = 0.5, shard = "train-07");
    let _entered = span.enter();
    work(turn);
}

/// The CPU time of the threads that are running beside this one, in nanoseconds.
fn time_of_other_threads() -> u64 {
    let tasks = std::fs::read_dir("/proc/self/task")
        .into_iter()
        .flatten()
        .flatten();
    let others =
        tasks.filter(|task| task.file_name().to_string_lossy() != std::process::id().to_string());
    let time = |task: std::fs::DirEntry| {
        std::fs::read_to_string(task.path().join("schedstat"))
            .ok()?
            .split(' ')
            .next()?
            .parse::<u64>()
            .ok()
    };
    others.filter_map(time).sum()
}

pub fn main(set_up: impl Fn(&str), run: impl Fn(&str, u64) + Sync) {
    let arguments: Vec<_> = std::env::args().collect();
    let number = |index: usize| {
        arguments
            .get(index)
            .map_or(1, |number| number.parse().expect("a number"))
    };
    let (case, count) = (&arguments[1], number(2));
    set_up(case);
    run(case, WARM_UP);
    let others_before = time_of_other_threads();
    let start = Instant::now();
    match number(3) {
        1 => run(case, count),
        threads => std::thread::scope(|scope| {
            (0..threads).for_each(|_| drop(scope.spawn(|| run(case, count))))
        }),
    }
    let nanos = start.elapsed().as_nanos() as f64 / count as f64;
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let peak = status
        .lines()
        .find_map(|line| line.strip_prefix("VmHWM:"))
        .unwrap_or("0 kB");
    // A collector may do its work only when it next wakes.
    if others_before > 0 {
        std::thread::sleep(std::time::Duration::from_millis(1100));
    }
    let others = time_of_other_threads().saturating_sub(others_before) as f64 / count as f64;
    println!(
        "result {nanos} {} {others}",
        peak.trim_end_matches("kB").trim()
    );
}
