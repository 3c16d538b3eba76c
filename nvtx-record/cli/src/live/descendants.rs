//! Finds the descendants of some processes, again and again. Reading all of a busy host's processes
//! takes many milliseconds, so one that is no descendant is read only once.

use crate::procfs::Process;
use std::collections::{HashMap, HashSet};
use std::os::unix::fs::DirEntryExt;

#[derive(Default)]
pub(super) struct Descendants {
    /// The other processes, each with the inode of its folder, since an id may be used again.
    strangers: HashMap<u32, u64>,
}

impl Descendants {
    /// Those that are not known yet, each after its parent. This command is left out.
    pub(super) fn find_new(&mut self, known: impl IntoIterator<Item = u32>) -> Vec<Process> {
        let known: HashSet<u32> = known.into_iter().collect();
        let entries = std::fs::read_dir("/proc").into_iter().flatten().flatten();
        let listed: HashMap<u32, u64> = entries
            .filter_map(|entry| Some((entry.file_name().to_str()?.parse().ok()?, entry.ino())))
            .collect();
        self.strangers
            .retain(|id, inode| listed.get(id) == Some(inode));

        let mut children: HashMap<u32, Vec<Process>> = HashMap::new();
        for &id in listed.keys() {
            if id != std::process::id()
                && !known.contains(&id)
                && !self.strangers.contains_key(&id)
                && let Some(process) = Process::of(id)
            {
                children.entry(process.parent).or_default().push(process);
            }
        }
        let (mut parents, mut found) = (Vec::from_iter(known), Vec::new());
        while let Some(parent) = parents.pop() {
            for child in children.remove(&parent).unwrap_or_default() {
                parents.push(child.id);
                found.push(child);
            }
        }
        for process in children.into_values().flatten() {
            // A parent that began during the listing may still turn out to be a descendant.
            if process.parent == 0 || listed.contains_key(&process.parent) {
                self.strangers.insert(process.id, listed[&process.id]);
            }
        }
        found
    }
}
