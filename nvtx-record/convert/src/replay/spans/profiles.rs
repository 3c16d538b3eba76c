//! Makes a span's profile from those of its polls, and explains its idle time by what its children
//! and the spans that followed from it did meanwhile.

use super::Spans;
use crate::profile::{GpuWait, Part, Profile, Range, State};
use nvtx_record_format::v3::CPU_PERIOD;

/// A span gets one only when it has something to put there, which short spans seldom do.
#[derive(Default)]
pub(super) struct Explanation {
    polls: Profile,
    /// Those of the polls that were not inside a poll of its parent.
    apart_from_parent: Profile,
    /// What its children did while it was not entered, up to a time.
    children: Profile,
    children_until: u64,
    /// The name's id of a span that followed from it, and that one's polls.
    follower: Option<(u32, Profile)>,
}

/// What a child did apart from its parent's polls.
pub(super) struct ForParent {
    profile: Profile,
    start: u64,
    end: u64,
}

impl Explanation {
    pub(super) fn add_poll(&mut self, poll: Profile, is_inside_parent: bool) {
        if !is_inside_parent {
            self.apart_from_parent.merge(poll.clone());
        }
        self.polls.merge(poll);
    }

    pub(super) fn add_follower(&mut self, name: u32, poll: &Profile) {
        let (known, polls) = self
            .follower
            .get_or_insert_with(|| (name, Profile::default()));
        if *known == name {
            polls.merge(poll.clone());
        }
    }

    /// The span with this name's id was not entered from `start` until the GPU had done its work.
    pub(super) fn add_gpu_wait(&mut self, name: u32, start: u64, nanos: u64, work: GpuWait) {
        let (range, mut profile) = (
            Range {
                name,
                is_poll: true,
            },
            Profile::default(),
        );
        profile.add(Part::new(State::Gpu(work), nanos, range, None));
        let end = start.saturating_add(nanos);
        self.add_child(ForParent {
            profile,
            start,
            end,
        });
    }

    /// Of children that overlap, each counts for the time that it outlasts the others.
    pub(super) fn add_child(
        &mut self,
        ForParent {
            mut profile,
            start,
            end,
        }: ForParent,
    ) {
        profile.limit(end.saturating_sub(start.max(self.children_until)));
        self.children_until = self.children_until.max(end);
        self.children.merge(profile);
    }
}

impl Spans {
    /// Gives a poll's profile to its span, and to the spans that this follows from.
    pub(super) fn explain(
        &mut self,
        number: usize,
        poll: Profile,
        around: Option<[u64; 2]>,
    ) -> Option<()> {
        let open = self.open[number].as_ref()?;
        let parent = open.parent.and_then(|parent| self.open[parent].as_ref());
        let is_inside_parent = parent
            .zip(around)
            .is_some_and(|(parent, around)| around.contains(&parent.key.1));
        let (process, name) = (open.key.0, open.span.name());
        for cause in open.causes.clone() {
            if let Some(cause) = self
                .numbers
                .get((process, cause))
                .and_then(|cause| self.open[cause].as_mut())
            {
                cause
                    .explanation
                    .get_or_insert_default()
                    .add_follower(name, &poll);
            }
        }
        self.open[number]
            .as_mut()?
            .explanation
            .get_or_insert_default()
            .add_poll(poll, is_inside_parent);
        Some(())
    }
}

/// The whole profile of a span that has ended, and the part that its parent lacks.
#[inline(always)]
pub(super) fn finish(
    explanation: Option<Box<Explanation>>,
    name: u32,
    (start, end): (u64, u64),
    busy: u64,
) -> Option<(Box<Profile>, ForParent)> {
    let idle = end.saturating_sub(start).saturating_sub(busy);
    if explanation.is_none() && idle < CPU_PERIOD {
        return None;
    }
    let Explanation {
        mut polls,
        mut apart_from_parent,
        mut children,
        follower,
        ..
    } = *explanation.unwrap_or_default();
    let range = Range {
        name,
        is_poll: true,
    };
    children.limit(idle);
    let unexplained = idle.saturating_sub(children.nanos());
    children.add(Part::new(State::Idle(name), unexplained, range, None));
    if let Some((name, polls)) = follower {
        children.add_follower(name, polls);
    }
    polls.merge(children.clone());
    polls.close(range);
    apart_from_parent.merge(children);
    Some((
        polls.into(),
        ForParent {
            profile: apart_from_parent,
            start,
            end,
        },
    ))
}
