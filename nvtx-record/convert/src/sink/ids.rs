//! Gives each process and thread an id of its own in the trace.
//!
//! Perfetto takes equal ids for the same process, but ids repeat between hosts and containers, and a
//! thread's is used again once it has ended. The
//! first to have an id keeps it. A later one gets digits in front, so that 4711 can still be read
//! in 14711.

use crate::process_table::Names;
use std::collections::{HashMap, HashSet};

/// Both by their places in the process table.
pub(super) struct TraceIds {
    pub(super) processes: Vec<u32>,
    pub(super) threads: Vec<u32>,
}

impl TraceIds {
    pub(super) fn new(names: &Names) -> Self {
        let all = names
            .processes
            .iter()
            .map(|process| process.id)
            .chain(names.threads.iter().map(|(_, thread)| thread.id));
        let step = 10_u64.pow(all.max().unwrap_or(0).max(1).ilog10() + 1);
        let mut giver = Giver {
            step,
            last_resort: LARGEST,
            ..Giver::default()
        };
        let mut processes = vec![0; names.processes.len()];
        for &place in &names.order {
            processes[place] = giver.new_id(names.processes[place].id);
        }
        // A main thread has its process's id. Threads of one id and name may as well share a row.
        let (mut given, mut has_main) = (HashMap::new(), vec![false; processes.len()]);
        let mut threads = Vec::new();
        for &(process, ref thread) in &names.threads {
            let new_id = || {
                let is_main = thread.id == names.processes[process].id;
                if is_main && !std::mem::replace(&mut has_main[process], true) {
                    processes[process]
                } else {
                    giver.new_id(thread.id)
                }
            };
            threads.push(*given.entry((process, thread)).or_insert_with(new_id));
        }
        Self { processes, threads }
    }
}

const LARGEST: u32 = i32::MAX as u32;

#[derive(Default)]
struct Giver {
    /// A power of ten above every true id.
    step: u64,
    taken: HashSet<u32>,
    /// How many have had each true id.
    uses: HashMap<u32, u64>,
    last_resort: u32,
}

impl Giver {
    fn new_id(&mut self, true_id: u32) -> u32 {
        let uses = self.uses.entry(true_id).or_default();
        let wanted = uses
            .saturating_mul(self.step)
            .saturating_add(true_id.into());
        *uses += 1;
        let mut id = wanted.min(LARGEST.into()) as u32;
        while !self.taken.insert(id) {
            self.last_resort -= 1;
            id = self.last_resort;
        }
        id
    }
}
