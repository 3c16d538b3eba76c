//! Gives each tree of spans a lane, in which a slice under another is always its child.
//!
//! A lane has rows, each a track. A span goes under its parent if no sibling is there, and
//! otherwise to the top of a free row. A tree gets a lane only once one of its spans turns out to
//! need that.

use super::Span;
use super::perfetto::{MAX_DEPTH, Shape, Trace};
use crate::model::{Ending, Field, Label, Opening, Value};
use std::collections::{BTreeMap, BTreeSet, HashMap, VecDeque};
use std::rc::Rc;

/// How many ended spans a tree with no lane keeps, in case it comes to need one.
const MAX_WAITING: usize = 4096;
/// Thousands of roots that are open at once must not each search all the lanes.
const MAX_SEARCHED: usize = 128;
/// Lanes are named after their roots. Roots with further names share the lanes called "spans".
const MAX_TITLES: usize = 64;

#[derive(Default)]
pub(super) struct SpanLanes {
    /// Both by the number of a span: each open one, and the tree of each root.
    placed: Vec<Placed>,
    trees: Vec<Tree>,
    pools: Vec<Pool>,
    /// By process and title.
    pool_numbers: HashMap<(usize, String), usize>,
}

#[derive(Clone, Default)]
struct Placed {
    root: usize,
    row: usize,
    start: u64,
    label: Rc<Label>,
    /// The parent's name, if it is not directly above.
    parent: Option<Rc<Label>>,
}

#[derive(Default)]
struct Tree {
    /// Its pool, and its place there.
    lane: Option<(usize, usize)>,
    rows: Vec<Row>,
    free_rows: BTreeSet<usize>,
    waiting: VecDeque<Bar>,
}

#[derive(Default)]
struct Row {
    open: Vec<usize>,
    last_end: u64,
}

struct Bar {
    row: usize,
    opening: Opening,
    ending: Ending,
}

/// The lanes that have one title in one process.
#[derive(Default)]
struct Pool {
    title: String,
    /// The tracks of each lane's rows.
    lanes: Vec<Vec<u64>>,
    /// When each free lane was last in use.
    free: BTreeMap<usize, u64>,
}

impl SpanLanes {
    pub(super) fn open(&mut self, span: &Span) {
        if span.number >= self.placed.len() {
            self.placed.resize_with(span.number + 1, Placed::default);
            self.trees.resize_with(span.number + 1, Tree::default);
        }
        let parent = span.parent.map(|parent| &self.placed[parent]);
        let root = parent.map_or(span.number, |parent| parent.root);
        let tree = &mut self.trees[root];
        let has_room = |parent: &&Placed| {
            let open = &tree.rows[parent.row].open;
            open.last() == span.parent.as_ref() && open.len() < MAX_DEPTH
        };
        let above = parent.filter(has_room);
        let row = above
            .map(|parent| parent.row)
            .or(parent.is_none().then_some(0))
            .or_else(|| tree.free_rows.pop_first())
            .unwrap_or(tree.rows.len());
        if row == tree.rows.len() {
            tree.rows.push(Row::default());
        }
        tree.rows[row].open.push(span.number);
        // A child is written before its parent, and at an equal time would be read as the outer
        // one.
        let earliest = above
            .map_or(0, |parent| parent.start.saturating_add(1))
            .max(tree.rows[row].last_end);
        let parent = parent
            .filter(|_| above.is_none())
            .map(|parent| Rc::clone(&parent.label));
        let placed = &mut self.placed[span.number];
        (placed.root, placed.row, placed.start) = (root, row, span.opening.time.max(earliest));
        placed.label.clone_from(&span.opening.label);
        placed.parent = parent;
    }

    /// `process` is the track of the span's process.
    pub(super) fn end(&mut self, span: &Span, ending: &Ending, trace: &mut Trace, process: u64) {
        let Placed {
            root,
            row: index,
            start,
            ..
        } = self.placed[span.number];
        let needs_lane = !span.is_hidden && (!span.is_plain || index > 0);
        if needs_lane && self.trees[root].lane.is_none() {
            self.trees[root].lane = Some(self.take_lane(span.place.process, root));
        }
        let tree = &mut self.trees[root];
        let row = &mut tree.rows[index];
        let end = match *ending {
            _ if span.is_hidden => row.last_end,
            Ending::Closed(time, _) | Ending::Lost(time) => time.max(start).max(row.last_end),
            Ending::Open(_) => u64::MAX,
        };
        row.open.pop();
        row.last_end = end;
        if row.open.is_empty() && span.number != root {
            tree.free_rows.insert(index);
        }
        if !span.is_hidden && (tree.lane.is_some() || span.number != root) {
            let Placed { label, parent, .. } = &self.placed[span.number];
            let parent = parent.iter().map(|parent| Field {
                name: "parent".into(),
                value: Value::Text(parent.name.clone()),
            });
            let opening = Opening {
                label: Rc::clone(label),
                time: start,
                fields: parent.chain(span.opening.fields.iter().cloned()).collect(),
            };
            let ending = match ending {
                _ if end == u64::MAX => Ending::Open(ending.time()),
                Ending::Lost(_) => Ending::Lost(end),
                _ => Ending::Closed(end, Vec::new()),
            };
            tree.waiting
                .drain(..tree.waiting.len().saturating_sub(MAX_WAITING));
            tree.waiting.push_back(Bar {
                row: index,
                opening,
                ending,
            });
        }
        if let Some((pool, lane)) = tree.lane {
            let pool = &mut self.pools[pool];
            for Bar {
                row,
                opening,
                ending,
            } in tree.waiting.drain(..)
            {
                let track = pool.track(lane, row, trace, process);
                trace.open(Shape::Slice, track, &opening, None);
                trace.end(track, opening.time, &ending);
            }
            pool.free.extend((span.number == root).then(|| {
                (
                    lane,
                    tree.rows
                        .iter()
                        .map(|row| row.last_end)
                        .max()
                        .unwrap_or(end),
                )
            }));
        }
        if span.number == root {
            tree.clear();
        }
    }

    /// Takes the first lane that has been free since the root began.
    fn take_lane(&mut self, process: usize, root: usize) -> (usize, usize) {
        let Placed { label, start, .. } = &self.placed[root];
        let mut key = (process, label.name.clone());
        if self.pools.len() >= MAX_TITLES && !self.pool_numbers.contains_key(&key) {
            key.1 = "spans".into();
        }
        let number = *self
            .pool_numbers
            .entry(key)
            .or_insert_with_key(|(_, title)| {
                self.pools.push(Pool {
                    title: title.clone(),
                    ..Pool::default()
                });
                self.pools.len() - 1
            });
        let pool = &mut self.pools[number];
        // Short spans keep to the first lanes and long ones come to the last, so both ends are
        // searched.
        let mut nearest = pool
            .free
            .iter()
            .take(MAX_SEARCHED)
            .chain(pool.free.iter().rev().take(MAX_SEARCHED));
        let lane = nearest
            .find(|&(_, since)| since < start)
            .map_or(pool.lanes.len(), |(&lane, _)| lane);
        pool.free.remove(&lane);
        pool.lanes
            .resize_with(pool.lanes.len().max(lane + 1), Vec::new);
        (number, lane)
    }
}

impl Tree {
    /// Keeps the memory that a tree of one row needs.
    fn clear(&mut self) {
        self.lane = None;
        self.rows.truncate(1);
        self.rows[0].last_end = 0;
        if !self.free_rows.is_empty() {
            self.free_rows.clear();
        }
        if self.waiting.capacity() > 0 {
            self.waiting.clear();
            self.waiting.shrink_to(16);
        }
    }
}

impl Pool {
    /// Each has its own name, since Perfetto draws tracks of one name as one.
    fn track(&mut self, lane: usize, row: usize, trace: &mut Trace, process: u64) -> u64 {
        let tracks = &mut self.lanes[lane];
        while tracks.len() <= row {
            let suffix = if tracks.is_empty() {
                String::new()
            } else {
                format!(", row {}", tracks.len() + 1)
            };
            tracks.push(trace.track(process, &format!("{} #{:02}{suffix}", self.title, lane + 1)));
        }
        tracks[row]
    }
}
