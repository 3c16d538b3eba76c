//! Random programs whose truth is known. Each figure of their reports must be right, or be marked as
//! unknown.
//!
//! A program reads the clock before and after each call, which bounds every time in its report.

use crate::*;
use nvtx::{Domain, Event};
use nvtx_record::Options;
use proptest::prelude::*;
use proptest::test_runner::TestRunner;
use std::collections::HashMap;

/// What the recorder's clock may be out by, in nanoseconds.
const CLOCK_ERROR: i64 = 3000;
const DOMAINS: [&str; 2] = ["first", "second"];

#[derive(Clone, Copy, Debug)]
enum Step {
    /// With a name of its own, or with one that may recurse.
    Push {
        domain: usize,
        is_shared: bool,
    },
    Pop {
        domain: usize,
    },
    Start,
    End(prop::sample::Index),
    /// So many short ranges, each with a number in its name.
    Burst(usize),
    /// Whether the log can get more memory.
    Starve(bool),
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Mode {
    Plain,
    Ring,
    SizeLimit,
    NoMemory,
}

/// The least and the most that a time can be.
#[derive(Clone, Copy, Debug, Default)]
struct Bounds(i64, i64);

impl Bounds {
    fn of<T>(call: impl FnOnce() -> T) -> (T, Self) {
        let (before, answer, after) = (nvtx_tool::now() as i64, call(), nvtx_tool::now() as i64);
        (answer, Self(before - CLOCK_ERROR, after + CLOCK_ERROR))
    }

    fn plus(self, other: Self) -> Self {
        Self(self.0 + other.0, self.1 + other.1)
    }

    fn minus(self, other: Self) -> Self {
        Self(self.0 - other.1, self.1 - other.0)
    }

    /// A report may be out by a hundredth.
    fn hold(self, nanos: u64) -> bool {
        (self.0 - self.0 / 100..=self.1 + self.1 / 100).contains(&(nanos as i64))
    }
}

/// A range as it truly was.
#[derive(Clone, Copy, Debug)]
struct Range {
    name: Name,
    domain: usize,
    start: Bounds,
    end: Option<Bounds>,
    nested: Bounds,
    recursed: Bounds,
    /// Whether it is a push that an earlier thread left open, which a ring may forget.
    is_orphan: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Name {
    Own(usize),
    Shared,
    Burst,
}

impl Name {
    fn text(self) -> String {
        match self {
            Self::Own(number) => word(number),
            Self::Shared => "shared".into(),
            Self::Burst => "burst #".into(),
        }
    }
}

/// Runs one thread's steps. It allocates nothing while it starves.
struct Runner {
    ranges: Vec<Range>,
    stacks: [Vec<(usize, nvtx::ScopeGuard)>; 2],
    started: Vec<(usize, nvtx::RangeGuard)>,
}

fn starve(is_starving: bool) {
    #[cfg(target_os = "linux")]
    unsafe {
        let limit = libc::rlimit {
            rlim_cur: if is_starving { 0 } else { libc::RLIM_INFINITY },
            rlim_max: libc::RLIM_INFINITY,
        };
        libc::setrlimit(libc::RLIMIT_AS, &limit);
    }
    // The recorder waits a moment before it tries again.
    std::thread::sleep(Duration::from_millis(if is_starving { 0 } else { 3 }));
}

impl Runner {
    fn add(&mut self, name: Name, domain: usize, start: Bounds) -> usize {
        let (end, nested, recursed) = Default::default();
        self.ranges.push(Range {
            name,
            domain,
            start,
            end,
            nested,
            recursed,
            is_orphan: false,
        });
        self.ranges.len() - 1
    }

    fn push(&mut self, name: Name, text: &str, domain: usize) {
        let event = Event::new(text).domain(Domain::named(DOMAINS[domain]));
        let (guard, start) = Bounds::of(|| nvtx::plain::push(event));
        let index = self.add(name, domain, start);
        self.stacks[domain].push((index, guard));
    }

    fn pop(&mut self, domain: usize) {
        let Some((index, guard)) = self.stacks[domain].pop() else {
            return;
        };
        let ((), end) = Bounds::of(|| drop(guard));
        self.ranges[index].end = Some(end);
        let (duration, name) = (end.minus(self.ranges[index].start), self.ranges[index].name);
        let outer = || self.stacks[domain].iter().rev().map(|&(index, _)| index);
        if let Some(same) = outer().find(|&index| self.ranges[index].name == name) {
            self.ranges[same].recursed = self.ranges[same].recursed.plus(duration);
        }
        if let Some(parent) = outer().next() {
            self.ranges[parent].nested = self.ranges[parent].nested.plus(duration);
        }
    }

    fn run(steps: &[Step], first_name: usize, mode: Mode) -> Vec<Range> {
        let mut runner = Self {
            ranges: Vec::with_capacity(steps.len() * MAX_BURST),
            stacks: [0; 2].map(|_| Vec::with_capacity(steps.len() + 1)),
            started: Vec::with_capacity(steps.len()),
        };
        let own: Vec<_> = (0..steps.len())
            .map(|step| word(first_name + step))
            .collect();
        let numbered: Vec<_> = (0..MAX_BURST)
            .map(|number| format!("burst {number}"))
            .collect();
        for (step, (&what, text)) in (first_name..).zip(steps.iter().zip(&own)) {
            match what {
                Step::Push {
                    domain,
                    is_shared: true,
                } => runner.push(Name::Shared, "shared", domain),
                Step::Push { domain, .. } => runner.push(Name::Own(step), text, domain),
                Step::Pop { domain } => runner.pop(domain),
                Step::Start => {
                    let event = Event::new(text).domain(Domain::named(DOMAINS[0]));
                    let (guard, start) = Bounds::of(|| nvtx::plain::range(event));
                    let index = runner.add(Name::Own(step), 0, start);
                    runner.started.push((index, guard));
                }
                Step::End(which) if !runner.started.is_empty() => {
                    let (index, guard) = runner
                        .started
                        .swap_remove(which.index(runner.started.len()));
                    runner.ranges[index].end = Some(Bounds::of(|| drop(guard)).1);
                }
                Step::Burst(count) => {
                    // The log asks for memory only once in half a megabyte.
                    let rounds = if mode == Mode::NoMemory { 2 } else { 1 };
                    for text in numbered[..count].iter().cycle().take(rounds * count) {
                        runner.push(Name::Burst, text, 0);
                        runner.pop(0);
                    }
                }
                Step::Starve(is_starving) if mode == Mode::NoMemory => starve(is_starving),
                _ => {}
            }
        }
        starve(false);
        for &(index, _) in runner.stacks.iter().flatten() {
            runner.ranges[index].is_orphan = first_name > 0;
        }
        std::mem::forget((runner.stacks, runner.started));
        runner.ranges
    }
}

const MAX_BURST: usize = 1500;

fn steps() -> impl Strategy<Value = Vec<Step>> {
    let step = prop_oneof![
        5 => (0..2_usize, any::<bool>()).prop_map(|(domain, is_shared)| Step::Push { domain, is_shared }),
        4 => (0..2_usize).prop_map(|domain| Step::Pop { domain }),
        2 => Just(Step::Start),
        1 => any::<prop::sample::Index>().prop_map(Step::End),
        3 => (100..MAX_BURST).prop_map(Step::Burst),
        1 => any::<bool>().prop_map(Step::Starve),
    ];
    prop::collection::vec(step, 20..80)
}

/// Gives the report, the truth, and when the recording ended.
fn record(threads: &[Vec<Step>], mode: Mode) -> (Report, Vec<Range>, Bounds) {
    let options = match mode {
        Mode::Ring => Options::new().ring(256 << 10),
        Mode::SizeLimit => Options::new().max_size(256 << 10),
        _ => Options::new(),
    };
    let recording = options.start("trace").unwrap();
    let mut truth = Vec::new();
    for (number, steps) in threads.iter().enumerate().rev() {
        let run = || Runner::run(steps, 1000 * number, mode);
        truth.extend(std::thread::scope(|scope| scope.spawn(run).join().unwrap()));
    }
    let (report, end) = Bounds::of(|| recording.finish().unwrap());
    (report, truth, end)
}

fn check_rows(report: &Report, truth: &[Range], is_whole: bool) -> Result<(), TestCaseError> {
    let mut closed = HashMap::<_, Vec<(Bounds, &Range)>>::new();
    for range in truth {
        if let Some(end) = range.end {
            let key = (range.name, DOMAINS[range.domain]);
            closed
                .entry(key)
                .or_default()
                .push((end.minus(range.start), range));
        }
    }
    let closed: HashMap<_, _> = closed
        .into_iter()
        .map(|((name, domain), all)| ((name.text(), domain), all))
        .collect();
    prop_assert!(!is_whole || report.rows.len() == closed.len(), "{report}");
    for row in &report.rows {
        // Too few of a burst's names may be left for them to share a row.
        let name = if row.name.starts_with("burst") {
            Name::Burst.text()
        } else {
            row.name.clone()
        };
        let (Some(ranges), Some(times)) = (closed.get(&(name, &row.domain)), row.times) else {
            return Err(TestCaseError::fail(format!("{row:?} never closed")));
        };
        let sum = |time: fn(Bounds, &Range) -> Bounds| {
            let times = ranges
                .iter()
                .map(|&(duration, range)| time(duration, range));
            times.fold(Bounds::default(), Bounds::plus)
        };
        let longest = ranges.iter().fold(Bounds::default(), |max, (one, _)| {
            Bounds(max.0.max(one.0), max.1.max(one.1))
        });
        if row.count < ranges.len() as u64 {
            prop_assert!(!is_whole && Bounds(0, longest.1).hold(times.max), "{row:?}");
            continue;
        }
        prop_assert_eq!(row.count, ranges.len() as u64);
        prop_assert!(longest.hold(times.max), "{row:?} against {longest:?}");
        let total = sum(|duration, range| duration.minus(range.recursed));
        prop_assert!(total.hold(times.total), "{row:?} against {total:?}");
        prop_assert!(
            sum(|duration, _| duration).hold(times.mean * row.count + row.count / 2),
            "{row:?}"
        );
        let self_time = sum(|duration, range| duration.minus(range.nested));
        if times.is_self_time_known {
            prop_assert!(
                self_time.hold(times.self_time),
                "{row:?} against {self_time:?}"
            );
        } else {
            prop_assert!(
                !is_whole && Bounds(0, self_time.1).hold(times.self_time),
                "{row:?}"
            );
        }
    }
    Ok(())
}

fn check_open(
    report: &Report,
    truth: &[Range],
    end: Bounds,
    mode: Mode,
) -> Result<(), TestCaseError> {
    let open: Vec<_> = truth.iter().filter(|range| range.end.is_none()).collect();
    for listed in &report.open {
        // A full log ends early.
        let end = if mode == Mode::SizeLimit {
            Bounds(0, end.1)
        } else {
            end
        };
        let is_it = |range: &&Range| {
            range.name.text() == listed.name && end.minus(range.start).hold(listed.age)
        };
        prop_assert!(
            open.iter().any(is_it),
            "{listed:?} is not open, or not for so long"
        );
    }
    if report.dropped == 0 {
        let json: serde_json::Value = serde_json::from_str(&report.to_json()).unwrap();
        let missing = json["open_missing"].as_u64().unwrap() as usize;
        let is_kept = |range: &&&Range| mode != Mode::Ring || !range.is_orphan;
        let bounds = open.iter().filter(is_kept).count()..=open.len();
        prop_assert!(
            bounds.contains(&(report.open.len() + missing)),
            "{bounds:?} in {report}"
        );
    }
    Ok(())
}

/// At least one of the programs must have lost events, unless the mode is plain.
fn check(mode: Mode) {
    let losses = std::cell::Cell::new(0);
    let outcome = TestRunner::new(nvtx_tests::seeded(12)).run(
        &prop::collection::vec(steps(), 1..4),
        |threads| {
            let (report, truth, end) = record(&threads, mode);
            let is_whole = report.notes.is_empty();
            losses.set(losses.get() + usize::from(!is_whole));
            check_rows(&report, &truth, is_whole)?;
            check_open(&report, &truth, end, mode)
        },
    );
    outcome.unwrap();
    assert_eq!(losses.get() > 0, mode != Mode::Plain);
}

#[test]
fn a_whole_recording_has_every_figure_right() {
    program(|| check(Mode::Plain)).run();
}

#[test]
fn a_ring_has_each_figure_right_or_unknown() {
    program(|| check(Mode::Ring)).run();
}

#[test]
fn a_full_log_has_each_figure_right_or_unknown() {
    program(|| check(Mode::SizeLimit)).run();
}

#[test]
#[cfg_attr(
    any(slowed, not(target_os = "linux")),
    ignore = "needs Linux's limit on address space"
)]
fn a_log_that_drops_events_and_goes_on_has_each_figure_right_or_unknown() {
    program(|| check(Mode::NoMemory)).run();
}
