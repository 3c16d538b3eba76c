//! A thread's open push/pop ranges in all domains, which need not close in order. The time between
//! two of its events is the *own* time of the innermost.

/// A linked list, so that any range can leave at once.
#[derive(Default)]
pub(super) struct Frames {
    all: Vec<Frame>,
    free: Vec<u32>,
    innermost: Option<u32>,
    time: u64,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Frame {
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
    pub(super) fn enter(&mut self, time: u64) -> u32 {
        self.advance(time);
        let number = self.free.pop().unwrap_or_else(|| {
            self.all.push(Frame::default());
            self.all.len() as u32 - 1
        });
        let outer = self.innermost.replace(number);
        self.all[number as usize] = Frame {
            outer,
            ..Frame::default()
        };
        if let Some(outer) = outer {
            self.all[outer as usize].inner = Some(number);
        }
        number
    }

    /// `plain_time` is the range's duration, unless it is a poll.
    #[inline(always)]
    pub(super) fn leave(&mut self, number: u32, time: u64, plain_time: u64) -> Frame {
        self.advance(time);
        let frame = self.all[number as usize];
        if let Some(outer) = frame.outer {
            let outer = &mut self.all[outer as usize];
            outer.in_plain_ranges = outer.in_plain_ranges.saturating_add(plain_time);
            outer.inner = frame.inner;
        }
        match frame.inner {
            Some(inner) => self.all[inner as usize].outer = frame.outer,
            None => self.innermost = frame.outer,
        }
        self.free.push(number);
        frame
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
