//! A thread's open push/pop ranges in all domains, which need not close in order. The time between
//! two of its events is the *own* time of the innermost.

use crate::profile::{Profile, Range};
use crate::spent::Usage;

/// A linked list, so that any range can leave at once.
#[derive(Default)]
pub(super) struct Frames {
    all: Vec<Frame>,
    free: Vec<u32>,
    innermost: Option<u32>,
    time: u64,
}

#[derive(Default)]
pub(super) struct Frame {
    pub(super) range: Range,
    pub(super) start: u64,
    /// The thread's, at the start.
    pub(super) usage: Option<Usage>,
    /// `None` until a reading has fallen inside it.
    pub(super) profile: Option<Box<Profile>>,
    outer: Option<u32>,
    inner: Option<u32>,
    /// Whether events are missing inside it.
    pub(super) has_gap: bool,
    pub(super) own: u64,
    /// The time of the ranges directly inside it that are no polls.
    pub(super) in_plain_ranges: u64,
}

impl Frames {
    pub(super) fn depth(&self) -> usize {
        self.all.len() - self.free.len()
    }

    #[inline(always)]
    fn advance(&mut self, time: u64) {
        if let Some(innermost) = self.innermost {
            self.all[innermost as usize].own += time.saturating_sub(self.time);
        }
        self.time = self.time.max(time);
    }

    /// Gives the new frame's number.
    #[inline(always)]
    pub(super) fn enter(&mut self, name: u32, time: u64, usage: Option<Usage>) -> u32 {
        self.advance(time);
        let number = self.free.pop().unwrap_or_else(|| {
            self.all.push(Frame::default());
            self.all.len() as u32 - 1
        });
        let outer = self.innermost.replace(number);
        self.all[number as usize] = Frame {
            range: Range {
                name,
                is_poll: false,
            },
            start: time,
            usage,
            outer,
            ..Frame::default()
        };
        if let Some(outer) = outer {
            self.all[outer as usize].inner = Some(number);
        }
        number
    }

    /// `plain_time` is the range's duration, unless it is a poll. The frame is good until the next
    /// range enters.
    #[inline(always)]
    pub(super) fn leave(&mut self, number: u32, time: u64, plain_time: u64) -> &mut Frame {
        self.advance(time);
        let frame = &mut self.all[number as usize];
        let (outer, inner, mut profile) = (frame.outer, frame.inner, None);
        if let Some(own) = &mut frame.profile {
            own.close(frame.range);
            if outer.is_some() {
                profile = Some(own.clone());
            }
        }
        if let Some(outer) = outer {
            let outer = &mut self.all[outer as usize];
            outer.in_plain_ranges = outer.in_plain_ranges.saturating_add(plain_time);
            outer.inner = inner;
            if let Some(profile) = profile {
                outer.profile.get_or_insert_default().merge(*profile);
            }
        }
        match inner {
            Some(inner) => self.all[inner as usize].outer = outer,
            None => self.innermost = outer,
        }
        self.free.push(number);
        &mut self.all[number as usize]
    }

    pub(super) fn get(&mut self, number: u32) -> Option<&mut Frame> {
        self.all.get_mut(number as usize)
    }

    pub(super) fn innermost(&mut self) -> Option<&mut Frame> {
        Some(&mut self.all[self.innermost? as usize])
    }

    /// Gives each range that is still open the profiles of those inside it.
    pub(super) fn pass_profiles_out(&mut self) {
        /// A program may leak ranges by the million, and each profile takes memory.
        const MAX_DEPTH: usize = 1024;
        if self.depth() > MAX_DEPTH {
            *self = Self::default();
        }
        let (mut next, mut inner) = (self.innermost, Profile::default());
        while let Some(frame) = next.map(|number| &mut self.all[number as usize]) {
            let profile = frame.profile.get_or_insert_default();
            profile.merge(inner);
            profile.close(frame.range);
            (inner, next) = ((**profile).clone(), frame.outer);
        }
    }

    pub(super) fn note_gap(&mut self) {
        let mut next = self.innermost;
        // Those further out than a marked one were marked with it.
        while let Some(frame) = next.map(|number| &mut self.all[number as usize])
            && !frame.has_gap
        {
            (frame.has_gap, next) = (true, frame.outer);
        }
    }
}
