//! Builds the call tree: which push/pop ranges ran inside which on each thread, in any domain.
//!
//! The time between two of a thread's events belongs to its innermost range, so no moment counts
//! twice.

use super::sampled_stacks::SampledStacks;
use super::{Account, Maker, Place, Sink, Split};
use crate::model::RowName;
use crate::model::{Ending, Label, Opening};
use crate::process_table::Names;
use crate::report::{CallTree, GpuTime, TreeNode, add_gpu_time};
use crate::row_names::Titles;
use crate::samples::SampledThread;
use foldhash::HashMap;

/// With so many different stacks, further names share one child of their parent.
const MAX_CALLS: usize = 100_000;
/// Time deeper than this counts as the self time of the range at this depth.
const MAX_DEPTH: usize = 1000;

pub(crate) struct Calls {
    split: Option<Split>,
    /// A parent comes before its children.
    calls: Vec<Call>,
    children: HashMap<(Option<usize>, Name), usize>,
    threads: Vec<Thread>,
    stacks: SampledStacks,
}

struct Call {
    parent: Option<usize>,
    name: Name,
    count: u64,
    own: u64,
    gpu_own: Option<u64>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Name {
    /// The id of a range's name.
    Range(u32),
    /// A root, if the tree is split.
    Owner(Maker),
    StartEndRanges,
    /// Time in which events are missing.
    Unknown,
}

impl Name {
    fn of(label: &Label) -> Self {
        Self::Range(label.range_name.get().unwrap_or_default().id)
    }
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
    /// Self time that goes to other calls: those that it was before a range around it closed, and
    /// what is unknown.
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
        let (calls, children, threads, stacks) = Default::default();
        Self {
            split,
            calls,
            children,
            threads,
            stacks,
        }
    }

    fn root(&mut self, place: Place) -> Option<usize> {
        let maker = Maker::from(place).under(self.split)?;
        Some(self.child(None, Name::Owner(maker)))
    }

    fn child(&mut self, parent: Option<usize>, mut name: Name) -> usize {
        let is_full = self.calls.len() >= MAX_CALLS && matches!(name, Name::Range(_));
        if is_full && !self.children.contains_key(&(parent, name)) {
            name = Name::Range(RowName::default().id);
        }
        *self.children.entry((parent, name)).or_insert_with(|| {
            self.calls.push(Call {
                parent,
                name,
                count: 0,
                own: 0,
                gpu_own: None,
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
            let name = self.calls[frame.call].name;
            if frame.own > 0 {
                frame
                    .earlier
                    .push((frame.call, std::mem::take(&mut frame.own)));
            }
            let outer = parent.or_else(|| self.root(place));
            frame.call = self.child(outer, name);
            parent = Some(frame.call);
        }
        self.threads[place.thread].frames = frames;
    }

    fn take_samples(&mut self, thread: usize, time: u64) {
        let innermost = self.threads[thread].frames.last();
        self.stacks
            .take(thread, time, innermost.map(|frame| frame.call));
    }

    fn count(&mut self, call: usize, count: u64, own: u64) {
        let call = &mut self.calls[call];
        call.count += count;
        call.own = call.own.saturating_add(own);
    }

    /// Puts together the calls whose names share a row.
    pub(crate) fn into_tree(mut self, names: &Names, titles: &Titles) -> CallTree {
        for thread in 0..self.threads.len() {
            self.take_samples(thread, u64::MAX);
        }
        let (mut nodes, mut node_of) = (Vec::<TreeNode>::new(), Vec::<usize>::new());
        let mut children = HashMap::default();
        for mut call in self.calls {
            if let Name::Range(id) = &mut call.name {
                *id = titles.row_of(*id);
            }
            let parent = call.parent.map(|parent| node_of[parent]);
            let node = *children.entry((parent, call.name)).or_insert_with(|| {
                let (name, domain) = match call.name {
                    Name::Range(id) => (titles.of(id).name.clone(), titles.of(id).domain.clone()),
                    Name::Owner(maker) => (maker.named(names).to_string(), String::new()),
                    Name::StartEndRanges => ("(start/end ranges)".into(), String::new()),
                    Name::Unknown => ("(unknown)".into(), String::new()),
                };
                nodes.push(TreeNode {
                    parent,
                    name,
                    domain,
                    ..TreeNode::default()
                });
                nodes.len() - 1
            });
            nodes[node].count += call.count;
            nodes[node].own = nodes[node].own.saturating_add(call.own);
            add_gpu_time(&mut nodes[node].gpu_own, call.gpu_own);
            node_of.push(node);
        }
        let ranges = |call: usize| {
            let path = std::iter::successors(Some(node_of[call]), |&node| nodes[node].parent);
            let mut path: Vec<_> = path.map(|node| nodes[node].title()).collect();
            path.reverse();
            path
        };
        let stacks = self.stacks.finish(names, ranges);
        CallTree::new(nodes, stacks)
    }
}

impl Sink for Calls {
    fn thread(&mut self) {
        self.threads.push(Thread::default());
    }

    fn sampled(&mut self, thread: usize, sampled: &SampledThread, window: (u64, u64)) {
        self.stacks.add_thread(thread, sampled, window);
        // The ranges that are open already came after these.
        self.stacks.take(thread, self.threads[thread].time, None);
    }

    fn scope_entered(&mut self, place: Place, label: &Label, time: u64) {
        self.take_samples(place.thread, time);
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
                self.child(parent, Name::of(label))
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

    fn scope_left(
        &mut self,
        place: Place,
        label: &Label,
        time: u64,
        is_counted: bool,
        gpu: GpuTime,
    ) {
        self.take_samples(place.thread, time);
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
            let Call { parent, name, .. } = self.calls[frame.call];
            let call = if frame.is_too_deep || name == Name::of(label) {
                frame.call
            } else {
                self.child(parent, Name::of(label))
            };
            self.count(call, (!frame.is_too_deep).into(), frame.own);
            add_gpu_time(
                &mut self.calls[call].gpu_own,
                (gpu.count > 0).then_some(gpu.self_time),
            );
            for (call, own) in frame.earlier {
                self.count(call, 0, own);
            }
        }
        self.move_out(place, position);
    }

    /// What seemed to be the self time of the open ranges may have been that of missing ones.
    fn gap(&mut self, thread: usize, time: u64) {
        self.threads[thread].advance(time);
        for index in 0..self.threads[thread].frames.len().min(MAX_DEPTH) {
            let frame = &mut self.threads[thread].frames[index];
            if let (call, own @ 1..) = (frame.call, std::mem::take(&mut frame.own)) {
                let unknown = self.child(Some(call), Name::Unknown);
                self.threads[thread].frames[index]
                    .earlier
                    .push((unknown, own));
            }
        }
    }

    /// That start/end ranges overlap means nothing, so they stand side by side under a root of
    /// their own.
    fn range(
        &mut self,
        place: Place,
        opening: &Opening,
        ending: &Ending,
        _: usize,
        _: Account<'_>,
    ) {
        if let Ending::Closed(end, _) = ending {
            let root = self.root(place);
            let group = self.child(root, Name::StartEndRanges);
            let call = self.child(Some(group), Name::of(&opening.label));
            self.count(call, 1, end.saturating_sub(opening.time));
        }
    }
}
