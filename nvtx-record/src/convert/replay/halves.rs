//! Deferred ranges that were submitted in two halves.
//!
//! The halves may come from any thread and in any order. So they are kept until their file ends,
//! and then joined in the order of time.

use super::fields::apply_closing;
use crate::convert::model::{Label, Opening};
use crate::convert::sink::Place;
use nvtx_tool::__private::{Half, Halves, Joined};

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
    /// A closing with no opening, which is shown as a mark.
    Stray(Submitted),
    Open(Submitted),
}

pub(super) fn join(mut submitted: Vec<Submitted>) -> Vec<Outcome> {
    submitted.sort_by_key(|half| half.opening.time);
    let (mut halves, mut outcomes) = (Halves::default(), Vec::new());
    for half in submitted {
        let Submitted {
            half: kind,
            place,
            ref opening,
            ref track,
        } = half;
        let domain = (place.process as u64) << 32 | u64::from(opening.label.domain_id);
        // With no track, each thread has a stack of its own.
        let stack = (
            domain,
            track.clone(),
            track.is_empty().then_some(place.thread),
        );
        match halves.add(kind, domain, stack, opening.time, half) {
            Joined::Waiting => {}
            Joined::Range(first, second) => outcomes.push(whole(first, second)),
            Joined::Stray(stray) => outcomes.push(alone(stray)),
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

fn alone(mut half: Submitted) -> Outcome {
    if !half.half.is_closing() {
        return Outcome::Open(half);
    }
    let label = &half.opening.label;
    half.opening.label = Label::new(
        "(end with no beginning)",
        label.domain_id,
        &label.domain,
        0,
        "",
    )
    .into();
    half.opening.fields.retain(|field| field.value.is_shown());
    Outcome::Stray(half)
}
