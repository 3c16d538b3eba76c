//! Finds our NVTX clients in a process and its descendants, and keeps finding new ones.

use super::block::{self, Block};
use super::descendants::Descendants;
use super::seccomp::Trials;
use super::target::{Status, Target};
use crate::procfs;
use std::collections::HashMap;
use std::sync::Arc;
use std::sync::mpsc::SyncSender;
use std::time::{Duration, Instant};

/// The data of a program and its libraries is rarely larger. The smallest parts are searched first.
const MAX_SEARCHED: u64 = 1 << 30;
const SHORTEST_PAUSE: Duration = Duration::from_millis(20);
/// A search that suddenly takes longer has read a new library, which the next will not.
const LONGEST_COUNTED: Duration = Duration::from_millis(10);

/// What one search has found in one process.
pub(super) struct Found {
    pub(super) id: u32,
    pub(super) name: String,
    pub(super) blocks: Vec<Block>,
    /// The inodes of the attachments' logs that it has mapped.
    pub(super) logs: Vec<u64>,
    /// Why it cannot be recorded.
    pub(super) obstacle: Option<String>,
}

struct Known {
    process: Arc<Target>,
    /// The possible blocks in each mapping that has been searched, by its start, end and inode.
    searched: HashMap<[u64; 3], Vec<u64>>,
    /// The blocks of the last search, and what seccomp then had against them.
    addresses: Vec<u64>,
    obstacle: Option<String>,
}

pub(super) struct Discovery {
    /// A process stays here when its parent ends.
    known: HashMap<u32, Known>,
    descendants: Descendants,
    /// `None` if filters are to be ignored.
    trials: Option<Trials>,
}

impl Discovery {
    pub(super) fn new(root: Arc<Target>, trials: Option<Trials>) -> Self {
        let known = HashMap::from([(root.id, Known::new(root))]);
        Self {
            known,
            descendants: Descendants::default(),
            trials,
        }
    }

    /// Sends what each search finds, until nobody listens. A search comes soon after a sign of
    /// change, and now and then without one. All that takes about a hundredth of a core.
    pub(super) fn keep_searching(mut self, results: &SyncSender<Vec<Found>>) {
        let (mut signs, mut last, mut took) = (self.signs(), Instant::now(), Duration::ZERO);
        loop {
            std::thread::sleep(SHORTEST_PAUSE * (1 + self.known.len() as u32 / 4));
            let (now, waited) = (self.signs(), last.elapsed());
            if waited
                >= if now == signs {
                    (200 * took).max(10 * SHORTEST_PAUSE)
                } else {
                    60 * took
                }
            {
                let began = procfs::own_cpu_time();
                let found = self.search();
                let most = LONGEST_COUNTED.max(2 * took);
                (signs, last, took) = (
                    now,
                    Instant::now(),
                    Duration::from_nanos(procfs::own_cpu_time() - began),
                );
                took = took.min(most);
                if results.send(found).is_err() {
                    return;
                }
            }
        }
    }

    /// What changes when a process begins or ends, or loads a library.
    fn signs(&self) -> (Option<u32>, Option<u64>) {
        let code = |known: &Known| {
            Status::read(known.process.path("status"))
                .text("VmLib")
                .trim_end_matches(" kB")
                .parse::<u64>()
                .ok()
        };
        (procfs::newest_id(), self.known.values().map(code).sum())
    }

    pub(super) fn search(&mut self) -> Vec<Found> {
        self.known.retain(|_, known| {
            // It may have replaced its program.
            if !known.process.is_running() {
                match known.process.reopen() {
                    Ok(process) if process.is_running() => *known = Known::new(process.into()),
                    _ => return false,
                }
            }
            true
        });
        let mut found = Vec::new();
        for child in self.descendants.find_new(self.known.keys().copied()) {
            match Target::open(child.id) {
                Ok(process) => _ = self.known.insert(child.id, Known::new(process.into())),
                Err(_) if Target::has_ended(child.id) => {}
                Err(error) => found.push(Found {
                    id: child.id,
                    name: child.name,
                    blocks: Vec::new(),
                    logs: Vec::new(),
                    obstacle: Some(error.to_string()),
                }),
            }
        }
        for known in self.known.values_mut() {
            found.extend(known.search(self.trials.as_mut()));
        }
        found.sort_by_key(|found| found.id);
        found
    }
}

impl Known {
    fn new(process: Arc<Target>) -> Self {
        Self {
            process,
            searched: HashMap::new(),
            addresses: Vec::new(),
            obstacle: None,
        }
    }

    fn search(&mut self, trials: Option<&mut Trials>) -> Option<Found> {
        let mappings = self.process.mappings().ok()?;
        let mut before = std::mem::take(&mut self.searched);
        let mut left = MAX_SEARCHED;
        for mapping in block::data_of_code(&mappings) {
            left = left.saturating_sub(mapping.len());
            let key = [mapping.start, mapping.end, mapping.inode];
            if left > 0 {
                let search = || block::candidates(&self.process, mapping);
                self.searched
                    .insert(key, before.remove(&key).unwrap_or_else(search));
            }
        }
        let block_at = |&address: &u64| Block {
            process: Arc::clone(&self.process),
            address,
        };
        let mut blocks: Vec<_> = self.searched.values().flatten().map(block_at).collect();
        blocks.retain(Block::is_there);
        blocks.sort_by_key(|block| block.address);
        let addresses: Vec<_> = blocks.iter().map(|block| block.address).collect();
        if addresses.is_empty() {
            return None;
        }
        if addresses != self.addresses {
            self.obstacle = trials.and_then(|trials| trials.check(&self.process).err());
            self.addresses = addresses;
        }
        let logs = mappings.iter().filter(|mapping| mapping.is_leased_log());
        Some(Found {
            id: self.process.id,
            name: self.process.name(),
            blocks,
            logs: logs.map(|mapping| mapping.inode).collect(),
            obstacle: self.obstacle.clone(),
        })
    }
}
