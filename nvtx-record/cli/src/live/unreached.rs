//! Finds the processes under `nvtx-record run` that have NVTX in them and cannot be recorded. They
//! have no way to say so themselves.

use super::descendants::Descendants;
use super::sampler::file_of;
use super::target::{Mapping, Target};
use crate::procfs;
use crate::terminal::short_list;
use nvtx_sys::PATH_VARIABLE;
use std::collections::{BTreeMap, HashMap};
use std::fs::File;
use std::io::ErrorKind;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

/// A process may replace its program at any time. The pause between two looks grows with its age.
const LONGEST_PAUSE: Duration = Duration::from_secs(3);
const LOOKS_A_TURN: usize = 16;
/// All this takes at most one part in so many of the time.
const SHARE: u32 = 100;
const MAX_FILES: usize = 256;
const MAX_SUSPECTS: usize = 10_000;

/// A file's inode and path.
type FileKey = (u64, String);

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Obstacle {
    ClearedEnvironment,
    HiddenLibrary,
    NoLog,
}

/// A process that has met an obstacle, which matters only if its code has NVTX in it.
struct Suspect {
    name: String,
    own_id: u32,
    obstacle: Obstacle,
    code: Vec<FileKey>,
}

pub(crate) struct Unreached {
    library: PathBuf,
    descendants: Descendants,
    /// When each living process was found, and when to look at it next.
    family: HashMap<u32, (Instant, Instant)>,
    next_turn: Instant,
    suspects: BTreeMap<u32, Suspect>,
    /// They stay open, since the process may be gone when they are read.
    files: HashMap<FileKey, File>,
}

impl Unreached {
    pub(crate) fn new(root: u32, library: &Path) -> Self {
        let now = Instant::now();
        Self {
            library: library.canonicalize().unwrap_or(library.into()),
            descendants: Descendants::default(),
            family: HashMap::from([(root, (now, now))]),
            next_turn: now,
            suspects: BTreeMap::new(),
            files: HashMap::new(),
        }
    }

    pub(crate) fn take_turn(&mut self) {
        let (now, cpu_time) = (Instant::now(), procfs::own_cpu_time());
        if now < self.next_turn {
            return;
        }
        for child in self.descendants.find_new(self.family.keys().copied()) {
            self.family.insert(child.id, (now, now));
        }
        let mut due = Vec::from_iter(self.family.iter().map(|(&id, &(_, next))| (next, id)));
        due.retain(|&(next, _)| next <= now);
        due.sort();
        for (_, id) in due.into_iter().take(LOOKS_A_TURN) {
            if let Some((found, _)) = self.family.remove(&id)
                && !Target::has_ended(id)
            {
                let pause = ((now - found) / 2).min(LONGEST_PAUSE);
                self.family.insert(id, (found, now + pause));
                self.look_at(id);
            }
        }
        // The first listing reads every process of the machine, which the next will not.
        let took = Duration::from_nanos(procfs::own_cpu_time() - cpu_time);
        let age = self.family.values().map(|&(found, _)| now - found).max();
        self.next_turn = now + (SHARE * took).min(age.unwrap_or_default());
    }

    fn look_at(&mut self, id: u32) {
        let Ok(process) = Target::open(id) else {
            return;
        };
        let mut mappings = process.mappings().unwrap_or_default();
        let obstacle = self.obstacle(&process, &mappings);
        // One that is ending, or replacing its program, seems to have nothing.
        if !process.is_running() {
            return;
        }
        self.suspects.remove(&id);
        let Some(obstacle) = obstacle.filter(|_| self.suspects.len() < MAX_SUSPECTS) else {
            return;
        };
        mappings.retain(|mapping| mapping.permissions.contains('x') && mapping.inode != 0);
        let mut code = Vec::new();
        for mapping in mappings {
            let key = (mapping.inode, mapping.name.clone());
            if !self.files.contains_key(&key)
                && self.files.len() < MAX_FILES
                && let Some(file) = file_of(&process, &mapping)
            {
                self.files.insert(key.clone(), file);
            }
            code.push(key);
        }
        let suspect = Suspect {
            name: process.name(),
            own_id: process.own_id(),
            obstacle,
            code,
        };
        self.suspects.insert(id, suspect);
    }

    fn obstacle(&self, process: &Target, mappings: &[Mapping]) -> Option<Obstacle> {
        if mappings.iter().any(Mapping::is_log) {
            return None;
        }
        if mappings
            .iter()
            .any(|code| self.library == Path::new(&code.name))
        {
            return Some(Obstacle::NoLog);
        }
        let environment = procfs::read_text(process.path("environ")).ok()?;
        let mut library = None;
        for entry in environment.split_terminator('\0') {
            // A process that sets its title writes over its environment.
            let (name, value) = entry.split_once('=')?;
            if name == PATH_VARIABLE {
                library = Some(Path::new(value));
            }
        }
        let Some(library) = library else {
            return Some(Obstacle::ClearedEnvironment);
        };
        let inside = process.path("root").join(library.strip_prefix("/").ok()?);
        let is_hidden = inside
            .symlink_metadata()
            .is_err_and(|error| error.kind() == ErrorKind::NotFound);
        let is_closed = !process.is_own_users() && !is_open_to_all(&self.library);
        (is_hidden || is_closed).then_some(Obstacle::HiddenLibrary)
    }

    /// A note for each obstacle that has kept a process with NVTX out of this log.
    pub(crate) fn notes(self, log: &Path) -> Vec<String> {
        let entries = log.read_dir().into_iter().flatten().flatten();
        let in_log: Vec<u32> = entries
            .filter_map(|entry| entry.file_name().to_str()?.split_once('-')?.0.parse().ok())
            .collect();
        let mut has_nvtx = HashMap::new();
        let mut names = BTreeMap::<Obstacle, Vec<String>>::new();
        for (id, suspect) in &self.suspects {
            let is_a_client = |key| {
                *has_nvtx
                    .entry(key)
                    .or_insert_with(|| self.files.get(key).is_some_and(looks_for_a_tool))
            };
            // It may have been seen just before it had its environment, or its log.
            let has_log = in_log.contains(id) || in_log.contains(&suspect.own_id);
            if !has_log && suspect.code.iter().any(is_a_client) {
                let name = format!("process {id} ({})", suspect.name);
                names.entry(suspect.obstacle).or_default().push(name);
            }
        }
        let notes = names.into_iter();
        notes
            .map(|(obstacle, names)| note(obstacle, names))
            .collect()
    }
}

fn note(obstacle: Obstacle, names: Vec<String>) -> String {
    let cause = match obstacle {
        Obstacle::ClearedEnvironment => "the environment was cleared: pass on the variables NVTX_*",
        Obstacle::HiddenLibrary => {
            "the recorder's library was out of reach: set TMPDIR to a folder that is not"
        }
        Obstacle::NoLog => "no log could be made from there",
    };
    format!(
        "any events of {} are missing, because {cause}",
        short_list(names)
    )
}

fn is_open_to_all(file: &Path) -> bool {
    let mut folders = file.ancestors().skip(1);
    folders.all(|folder| folder.metadata().is_ok_and(|about| about.mode() & 1 != 0))
}

/// Every NVTX client has the name of the variable in it.
fn looks_for_a_tool(file: &File) -> bool {
    let (name, mut piece, mut offset) = (PATH_VARIABLE.as_bytes(), vec![0; 1 << 20], 0);
    while let Ok(len) = file.read_at(&mut piece, offset)
        && len >= name.len()
    {
        if memchr::memmem::find(&piece[..len], name).is_some() {
            return true;
        }
        offset += (len + 1 - name.len()) as u64;
    }
    false
}
