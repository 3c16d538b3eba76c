//! Deferred ranges that were submitted in two halves.
//!
//! The halves may come from any thread and in any order. So they are kept until their file ends,
//! and then joined in the order of time.

use super::fields::apply_closing;
use crate::model::{Label, Opening};
use crate::sink::Place;
use nvtx_tool::__private::{Half, Halves, Joined};
use std::collections::HashMap;

pub(super) struct Submitted {
    pub(super) half: Half,
    pub(super) place: Place,
    pub(super) opening: Opening,
    pub(super) track: String,
}

/// What became of the halves.
pub(super) enum Outcome {
    /// The first half with all that the second adds, and when it ended.
    Range(Submitted, u64),
    /// A half that gives no range, and is shown as a mark.
    Stray(Submitted),
    Open(Submitted),
}

/// A domain in a process, and a track. With no track, each thread has a stack of its own.
type Stack = (u64, String, Option<usize>);

fn stack_of(half: &Submitted) -> Stack {
    let domain = (half.place.process as u64) << 32 | u64::from(half.opening.label.domain_id);
    let thread = half.track.is_empty().then_some(half.place.thread);
    (domain, half.track.clone(), thread)
}

/// Sorts the halves by time. One that has none stays behind those that came before it on its stack.
fn sort(submitted: &mut [Submitted]) {
    if submitted.iter().any(|half| half.half.is_lost()) {
        let mut latest = HashMap::<Stack, u64>::new();
        for half in submitted.iter_mut() {
            let latest = latest.entry(stack_of(half)).or_default();
            if half.half.is_lost() {
                half.opening.time = *latest;
            }
            *latest = half.opening.time.max(*latest);
        }
    }
    submitted.sort_by_key(|half| half.opening.time);
}

pub(super) fn join(mut submitted: Vec<Submitted>) -> Vec<Outcome> {
    sort(&mut submitted);
    let (mut halves, mut outcomes) = (Halves::default(), Vec::new());
    for half in submitted {
        let stack = stack_of(&half);
        match halves.add(half.half, stack.0, stack, half.opening.time, half) {
            Joined::Waiting => {}
            Joined::Range(first, second) => outcomes.push(whole(first, second)),
            Joined::Stray(stray) => outcomes.push(alone(stray)),
            Joined::Untimed(half) if half.half.is_closing() => {
                outcomes.push(closing_as_mark(half, "(end of a range with no time)"))
            }
            Joined::Untimed(half) => outcomes.push(Outcome::Stray(half)),
        }
    }
    let mut rest: Vec<_> = halves.into_rest().collect();
    rest.sort_by_key(|half| half.opening.time);
    outcomes.extend(rest.into_iter().map(alone));
    outcomes
}

fn whole(mut first: Submitted, mut second: Submitted) -> Outcome {
    apply_closing(&mut first.opening, &mut second.opening.fields);
    first.opening.fields.append(&mut second.opening.fields);
    if first.track.is_empty() {
        first.track = second.track;
    }
    let end = second.opening.time.max(first.opening.time);
    Outcome::Range(first, end)
}

fn alone(half: Submitted) -> Outcome {
    if half.half.is_closing() {
        closing_as_mark(half, "(end with no beginning)")
    } else {
        Outcome::Open(half)
    }
}

fn closing_as_mark(mut half: Submitted, name: &str) -> Outcome {
    let label = &half.opening.label;
    half.opening.label = Label::new(name, label.domain_id, &label.domain, 0, "").into();
    half.opening.fields.retain(|field| field.value.is_shown());
    Outcome::Stray(half)
}
