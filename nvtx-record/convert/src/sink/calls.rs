//! Builds the call tree: which push/pop ranges ran inside which on each thread, in any domain.
//!
//! The time between two of a thread's events belongs to its innermost range, so no moment counts
//! twice.

use super::{Maker, Place, Sink, Split};
use crate::model::{Ending, Label, Opening};
use crate::process_table::Names;
use crate::report::{CallTree, TreeNode};
use std::collections::HashMap;

/// With so many different stacks, further names share one child of their parent.
const MAX_CALLS: usize = 100_000;
/// Time deeper than this counts as the self time of the range at this depth.
const MAX_DEPTH: usize = 1000;

pub(crate) struct Calls {
    split: Option<Split>,
    /// A parent comes before its children.
    calls: Vec<TreeNode>,
    /// The roots of the processes or threads, if the tree is split.
    roots: HashMap<Maker, usize>,
    /// By parent, name and domain.
    children: HashMap<(Option<usize>, String, String), usize>,
    threads: Vec<Thread>,
}

#[derive(Default)]
struct Thread {
    frames: Vec<Frame>,
    time: u64,
}

struct Frame {
    call: usize,
    /// Which of the thread's stacks it is on.
    stack: usize,
    own: u64,
    /// The calls that it was, and its self time in each, before a range around it closed.
    earlier: Vec<(usize, u64)>,
    is_too_deep: bool,
}

impl Thread {
    fn advance(&mut self, time: u64) {
        if let Some(innermost) = self.frames.last_mut() {
            innermost.own += time.saturating_sub(self.time);
        }
        self.time = self.time.max(time);
    }
}

impl Calls {
    pub(crate) fn new(split: Option<Split>) -> Self {
        let (calls, roots, children, threads) = Default::default();
        Self {
            split,
            calls,
            roots,
            children,
            threads,
        }
    }

    fn root(&mut self, place: Place) -> Option<usize> {
        let maker = Maker::from(place).under(self.split)?;
        Some(*self.roots.entry(maker).or_insert_with(|| {
            self.calls.push(TreeNode::default());
            self.calls.len() - 1
        }))
    }

    fn child(&mut self, parent: Option<usize>, name: &str, domain: &str) -> usize {
        let mut key = (parent, name.to_owned(), domain.to_owned());
        if self.calls.len() >= MAX_CALLS && !self.children.contains_key(&key) {
            key = (parent, "(other names)".into(), String::new());
        }
        *self
            .children
            .entry(key)
            .or_insert_with_key(|(_, name, domain)| {
                self.calls.push(TreeNode {
                    parent,
                    name: name.clone(),
                    domain: domain.clone(),
                    ..TreeNode::default()
                });
                self.calls.len() - 1
            })
    }

    /// A range has closed around the thread's frames from `position` on. Their further time is not
    /// its time, so they go on under its parent.
    fn move_out(&mut self, place: Place, position: usize) {
        let mut frames = std::mem::take(&mut self.threads[place.thread].frames);
        let mut parent = position.checked_sub(1).map(|outer| frames[outer].call);
        for frame in frames[position..]
            .iter_mut()
            .take_while(|frame| !frame.is_too_deep)
        {
            let TreeNode { name, domain, .. } = &self.calls[frame.call];
            let (name, domain) = (name.clone(), domain.clone());
            if frame.own > 0 {
                frame
                    .earlier
                    .push((frame.call, std::mem::take(&mut frame.own)));
            }
            let outer = parent.or_else(|| self.root(place));
            frame.call = self.child(outer, &name, &domain);
            parent = Some(frame.call);
        }
        self.threads[place.thread].frames = frames;
    }

    fn count(&mut self, call: usize, count: u64, own: u64) {
        let call = &mut self.calls[call];
        call.count += count;
        call.own = call.own.saturating_add(own);
    }

    pub(crate) fn into_tree(mut self, names: &Names) -> CallTree {
        for (maker, call) in self.roots {
            self.calls[call].name = maker.named(names).to_string();
        }
        CallTree::new(self.calls)
    }
}

impl Sink for Calls {
    fn thread(&mut self) {
        self.threads.push(Thread::default());
    }

    fn scope_entered(&mut self, place: Place, label: &Label, time: u64) {
        let thread = &mut self.threads[place.thread];
        thread.advance(time);
        let (innermost, is_too_deep) = (
            thread.frames.last().map(|frame| frame.call),
            thread.frames.len() >= MAX_DEPTH,
        );
        let call = match innermost {
            Some(call) if is_too_deep => call,
            _ => {
                let parent = innermost.or_else(|| self.root(place));
                self.child(parent, &label.name, &label.domain)
            }
        };
        self.threads[place.thread].frames.push(Frame {
            call,
            stack: place.stack,
            own: 0,
            earlier: Vec::new(),
            is_too_deep,
        });
    }

    fn scope_left(&mut self, place: Place, label: &Label, time: u64, is_counted: bool) {
        let thread = &mut self.threads[place.thread];
        thread.advance(time);
        // Ranges of different domains need not close in order.
        let Some(position) = thread
            .frames
            .iter()
            .rposition(|frame| frame.stack == place.stack)
        else {
            return;
        };
        let frame = thread.frames.remove(position);
        if is_counted {
            // Its closing may have given it another name.
            let TreeNode {
                parent, ref name, ..
            } = self.calls[frame.call];
            let call = if frame.is_too_deep || *name == label.name {
                frame.call
            } else {
                self.child(parent, &label.name, &label.domain)
            };
            self.count(call, (!frame.is_too_deep).into(), frame.own);
            for (call, own) in frame.earlier {
                self.count(call, 0, own);
            }
        }
        self.move_out(place, position);
    }

    /// That start/end ranges overlap means nothing, so they stand side by side under a root of
    /// their own.
    fn range(&mut self, place: Place, opening: &Opening, ending: &Ending, _: usize) {
        if let Ending::Closed(end, _) = ending {
            let root = self.root(place);
            let group = self.child(root, "(start/end ranges)", "");
            let call = self.child(Some(group), &opening.label.name, &opening.label.domain);
            self.count(call, 1, end.saturating_sub(opening.time));
        }
    }
}
