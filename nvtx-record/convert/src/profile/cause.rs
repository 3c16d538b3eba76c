//! Puts a profile into one sentence.

use super::{GpuWait, Part, Profile, State};
use crate::report::text::{shortened, time};
use crate::row_names::Titles;
use crate::samples::{Activity, Samples, Site};
use std::rc::Rc;

const MAX_CLAUSES: usize = 3;
/// A poll holds up an async worker if it is blocked for so many nanoseconds, or runs for so many.
const LONG_BLOCK: u64 = 2_000_000;
const LONG_RUN: u64 = 50_000_000;

struct Clause<'a> {
    nanos: u64,
    part: &'a Part,
}

impl Clause<'_> {
    fn activity(&self) -> Option<Activity> {
        self.part.site().map(|site| site.activity)
    }

    /// Whether a shortage of CPUs would make it longer, with nothing else to show for it.
    fn is_at_others_mercy(&self) -> bool {
        matches!(self.part.state, State::Runnable | State::Idle(_))
            || self.activity() == Some(Activity::Pool)
    }

    /// For a block that has no samples of its own.
    fn usual_block(&self) -> Option<Rc<Site>> {
        let is_unseen = self.part.evidence.is_none()
            && matches!(self.part.state, State::Blocked | State::NotRunning);
        self.part
            .thread
            .as_ref()
            .filter(|_| is_unseen)?
            .all
            .usual_block(self.part.ranges[0].range.name)
    }

    fn text(&self, titles: &Titles) -> String {
        let (
            Part {
                state,
                ranges: [share, ..],
                ..
            },
            nanos,
        ) = (self.part, time(self.nanos));
        let name = |id| shortened(&titles.of(id).name);
        let is_one_poll = self.part.is_on_worker && share.count == 1;
        let is_all = share.nanos >= self.part.nanos - self.part.nanos / 20;
        let range = format!(
            "{}in {}{}",
            if is_all { "" } else { "mostly " },
            if is_one_poll { "one poll of " } else { "" },
            name(share.range.name)
        );
        let usual = self.usual_block();
        let activity = self.activity().or(usual
            .as_ref()
            .map(|site| site.activity)
            .filter(|&usual| usual == Activity::Pool));
        let mut text = match (*state, activity) {
            (State::Runnable, _) => return format!("{nanos} waiting for a CPU"),
            (State::Gpu(work), _) => {
                let work = match work {
                    GpuWait::For { outer, inner } if outer == inner => {
                        format!(" to run {}", name(outer))
                    }
                    GpuWait::For { outer, inner } => {
                        format!(" to run {}, mostly {}", name(outer), name(inner))
                    }
                    GpuWait::Among(longest) => {
                        format!(" to run {} and other ranges", name(longest))
                    }
                    GpuWait::Behind(next) => {
                        format!(", which had other work beside {}", name(next))
                    }
                    GpuWait::Unknown => String::new(),
                };
                return format!("{nanos} {range}, waiting for the GPU{work}");
            }
            (State::Idle(span), _) => {
                return format!("{nanos} in {}{}", name(span), self.follower(titles));
            }
            (_, Some(Activity::Pool)) => {
                return format!("{nanos} {range}, waiting for worker threads");
            }
            (_, Some(Activity::Lock)) => format!("{nanos} blocked on a lock {range}"),
            (State::Running, _) => format!("{nanos} running {range}"),
            (State::Blocked, _) => format!("{nanos} blocked {range}"),
            (State::NotRunning, _) => format!("{nanos} not running {range}"),
        };
        let (Some(evidence), Some(thread)) = (&self.part.evidence, &self.part.thread) else {
            let place = usual
                .zip(self.part.thread.as_ref())
                .and_then(|(site, thread)| thread.all.describe(&site, None));
            return place.map_or(text.clone(), |place| {
                format!("{text}, which is usually {place}")
            });
        };
        if let Some(place) = thread.all.describe(&evidence.site, Some(&evidence.longest)) {
            text += &format!(", {place}");
        }
        let each = self.nanos / u64::from(share.count.max(1));
        if self.part.is_on_worker
            && each
                >= if *state == State::Running {
                    LONG_RUN
                } else {
                    LONG_BLOCK
                }
        {
            text += ", which blocked an async worker";
        }
        if evidence.site.activity == Activity::Lock
            && let Some(holder) = thread.likely_holder(&evidence.longest)
        {
            text += &format!(", while {holder}");
        }
        text
    }

    /// What the span that followed from an idle one did, if that explains much of the wait.
    fn follower(&self, titles: &Titles) -> String {
        let Some((name, profile)) = self.part.follower.as_deref() else {
            return String::new();
        };
        let nanos = profile.nanos().min(self.nanos);
        if nanos < self.nanos / 4 {
            return String::new();
        }
        let part = if nanos < self.nanos - self.nanos / 10 {
            format!("{} of that ", time(nanos))
        } else {
            String::new()
        };
        let mut text = format!(", {part}during {}", shortened(&titles.of(*name).name));
        if let Some(top) = profile.clauses(profile.nanos()).first()
            && top.nanos >= profile.nanos() / 2
            && (matches!(top.part.state, State::Runnable | State::Gpu(_))
                || top
                    .activity()
                    .is_some_and(|activity| activity != Activity::Pool))
        {
            text += &format!(" ({})", top.text(titles));
        }
        text
    }
}

impl Profile {
    /// The longest first.
    fn clauses(&self, duration: u64) -> Vec<Clause<'_>> {
        let mut clauses = Vec::new();
        for states in [&[State::Running][..], &[State::Blocked, State::NotRunning]] {
            self.add_with_sites(states, duration, &mut clauses);
        }
        let others = self
            .parts
            .iter()
            .filter(|part| matches!(part.state, State::Runnable | State::Gpu(_) | State::Idle(_)));
        clauses.extend(others.map(|part| Clause {
            nanos: part.nanos,
            part,
        }));
        clauses.retain(|clause| clause.nanos >= duration / 20 && clause.nanos > 0);
        clauses.sort_by_key(|clause| std::cmp::Reverse(clause.nanos));
        clauses
    }

    /// The time in these states is measured, and the samples say how it is shared among sites.
    fn add_with_sites<'a>(
        &'a self,
        states: &[State],
        duration: u64,
        clauses: &mut Vec<Clause<'a>>,
    ) {
        let parts = self
            .parts
            .iter()
            .filter(|part| states.contains(&part.state));
        let (sites, sums): (Vec<_>, Vec<_>) = parts.partition(|part| part.evidence.is_some());
        let sum = |parts: &[&Part]| {
            parts
                .iter()
                .fold(0, |sum: u64, part| sum.saturating_add(part.nanos))
        };
        let (measured, sampled) = (sum(&sums), sum(&sites));
        let count: u64 = sites
            .iter()
            .flat_map(|part| &part.evidence)
            .map(|evidence| u64::from(evidence.count))
            .sum();
        // A few samples do not speak for much more time than they stand for.
        let is_fair = sampled >= measured / 3 * 2 || count >= 3 && sampled >= measured / 5;
        let factor = if is_fair {
            measured as f64 / sampled.max(1) as f64
        } else {
            1.0
        };
        let mut rest = measured;
        for part in sites {
            let nanos = ((part.nanos as f64 * factor) as u64).min(rest);
            let is_clear = match (part.state, &part.evidence) {
                (State::Running, Some(evidence)) => evidence.count >= 2 && nanos >= measured / 3,
                _ => nanos >= duration / 20,
            };
            if is_clear {
                rest -= nanos;
                clauses.push(Clause { nanos, part });
            }
        }
        let largest = sums.into_iter().max_by_key(|part| part.nanos);
        clauses.extend(largest.map(|part| Clause { nanos: rest, part }));
    }

    /// `None` if it accounts for too little of the range.
    pub(crate) fn cause(
        &self,
        start: u64,
        duration: u64,
        titles: &Titles,
        samples: Option<&Samples>,
    ) -> Option<String> {
        let mut clauses = self.clauses(duration);
        clauses.truncate(MAX_CLAUSES);
        let sum = |is_counted: fn(&Clause<'_>) -> bool| {
            let counted = clauses.iter().filter(|clause| is_counted(clause));
            counted.fold(0, |sum: u64, clause| sum.saturating_add(clause.nanos))
        };
        if clauses.is_empty() || sum(|_| true) < duration / 4 {
            return None;
        }
        let mut texts: Vec<_> = clauses.iter().map(|clause| clause.text(titles)).collect();
        if sum(|clause| clause.is_at_others_mercy()) >= duration / 2
            && let Some(samples) = samples
            && let Some(waiting) = samples.shortage_between(start, start.saturating_add(duration))
        {
            texts.push(format!(
                "the machine was short of CPUs, with {waiting:.1} threads waiting for one"
            ));
        }
        Some(texts.join("; "))
    }
}
