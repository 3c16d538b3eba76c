//! Finds a file's device ranges in a pass of its own. The log has each long after its launch, and
//! the replay needs to know at the launch what the GPU was going to do.

use crate::model::{Events, Link, Opening, ThreadHeader};
use foldhash::HashMap;
use nvtx_support::hash_of;

/// So many of a range's ancestors are searched for its name.
const MAX_SEARCHED: usize = 64;

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct DeviceRange {
    launch: u64,
    /// On the file's own clock.
    pub(crate) start: u64,
    pub(crate) end: u64,
    /// The time of the ranges directly inside it.
    pub(crate) nested: u64,
    lane: u32,
    pub(crate) name_hash: u16,
    /// Whether it lies inside another of its name.
    pub(crate) is_recursive: bool,
}

/// The device ranges of one thread on one stream, which nest.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Lane {
    process_serial: u32,
    track: String,
    thread: u64,
}

#[derive(Default)]
pub(crate) struct DeviceRanges {
    /// In the order of their launches, once the pass is over.
    all: Vec<DeviceRange>,
    lanes: Vec<Lane>,
    lane_numbers: HashMap<Lane, u32>,
    /// The serial numbers of the process and the thread that are being read.
    current: (u32, u64),
    /// For a thread: the launch of its next deferred range, and the thread that made that.
    announced: HashMap<(u32, u64), (u64, u64)>,
}

pub(crate) fn name_hash(name: &str) -> u16 {
    hash_of(name) as u16
}

impl DeviceRange {
    pub(crate) fn duration(&self) -> u64 {
        self.end - self.start
    }
}

impl DeviceRanges {
    /// Ends the pass, and finds which range lies in which.
    pub(crate) fn finish(mut self) -> Self {
        self.all.sort_unstable_by_key(|range| range.launch);
        let mut stacks = vec![Vec::<usize>::new(); self.lanes.len()];
        for index in 0..self.all.len() {
            let range = self.all[index];
            let stack = &mut stacks[range.lane as usize];
            let is_outside =
                |outer: &DeviceRange| range.start < outer.start || range.end > outer.end;
            while stack
                .pop_if(|outer| is_outside(&self.all[*outer]))
                .is_some()
            {}
            let mut ancestors = stack.iter().rev().take(MAX_SEARCHED);
            self.all[index].is_recursive =
                ancestors.any(|&outer| self.all[outer].name_hash == range.name_hash);
            if let Some(&parent) = stack.last() {
                let nested = &mut self.all[parent].nested;
                *nested = nested.saturating_add(range.duration());
            }
            stack.push(index);
        }
        self
    }

    /// The range of a launch, with the name of its stream.
    pub(crate) fn of(&self, process_serial: u32, launch: u64) -> Option<(DeviceRange, &str)> {
        let index = self.all.binary_search_by_key(&launch, |range| range.launch);
        let range = self.all[index.ok()?];
        let lane = &self.lanes[range.lane as usize];
        (lane.process_serial == process_serial).then_some((range, &lane.track))
    }
}

impl Events for DeviceRanges {
    fn thread(&mut self, header: ThreadHeader<'_>) {
        self.current = (header.process_serial, header.thread_serial);
    }

    fn link(&mut self, _: u32, _: u64, link: Link) {
        if let Link::Device { launch, thread } = link {
            self.announced.insert(self.current, (launch, thread));
        }
    }

    fn deferred(&mut self, opening: Opening, end: Option<u64>, track: &str) {
        let (Some((launch, thread)), Some(end)) = (self.announced.remove(&self.current), end)
        else {
            return;
        };
        let lane = Lane {
            process_serial: self.current.0,
            track: track.into(),
            thread,
        };
        let lane = *self.lane_numbers.entry(lane).or_insert_with_key(|lane| {
            self.lanes.push(lane.clone());
            self.lanes.len() as u32 - 1
        });
        self.all.push(DeviceRange {
            launch,
            start: opening.time,
            end: end.max(opening.time),
            lane,
            name_hash: name_hash(&opening.label.name),
            ..DeviceRange::default()
        });
    }
}
