//! Watches a program's threads from outside: their waits for a CPU, and their stacks. It stops no
//! thread, and keeps nothing of a stack but its return addresses.

mod export;
mod family;
mod history;
mod modules;
#[cfg_attr(target_arch = "x86_64", path = "perf.rs")]
#[cfg_attr(not(target_arch = "x86_64"), path = "no_perf.rs")]
mod perf;
mod process;
mod sharing;
mod symbolizer;
mod thread;

pub(crate) use export::Unnamed;
pub(super) use modules::file_of;
pub(super) use sharing::ask_recorder;
pub(crate) use symbolizer::name_addresses;

use crate::procfs::own_cpu_time;
use family::Family;
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use std::hash::{BuildHasher, RandomState};
use std::sync::mpsc::{RecvTimeoutError, Sender, channel};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

/// The mean time between two polls, unless that would take more than this share of a core.
const PERIOD: Duration = Duration::from_millis(2);
const SHARE: f64 = 0.02;
/// So many seconds of CPU time can be saved up, for reading a library's tables.
const MAX_CREDIT: f64 = 0.015;
/// A debt is paid back over so many polls, so that one costly poll leaves no long gap.
const REPAYING_POLLS: f64 = 40.0;
const LONGEST_PAUSE: f64 = 0.5;

/// It samples until it is dropped.
pub(crate) struct Sampler {
    family: Arc<Mutex<Family>>,
    _running: Sender<()>,
}

impl Sampler {
    /// Samples a process and its descendants, from a time on the monotonic clock. For a ring it
    /// keeps the newest samples, and gives them to `nvtx-record snapshot`.
    pub(crate) fn start(root: u32, from: u64, is_for_ring: bool) -> Self {
        // Each thread takes a few descriptors.
        if let Ok((_, most)) = getrlimit(Resource::RLIMIT_NOFILE) {
            let _ = setrlimit(Resource::RLIMIT_NOFILE, most, most);
        }
        let (family, (running, stopped)) = (
            Arc::new(Mutex::new(Family::new(root, is_for_ring))),
            channel(),
        );
        if is_for_ring {
            sharing::serve(root, Arc::downgrade(&family));
        }
        let shared = Arc::clone(&family);
        std::thread::spawn(move || {
            let mut pause = Duration::from_nanos(from.saturating_sub(nvtx_tool::now()));
            let (mut credit, mut last) = (MAX_CREDIT, (Instant::now(), own_cpu_time()));
            let random = RandomState::new();
            while stopped.recv_timeout(pause) == Err(RecvTimeoutError::Timeout) {
                shared.lock().unwrap_or_else(PoisonError::into_inner).poll();
                let now = (Instant::now(), own_cpu_time());
                credit = (credit + SHARE * (now.0 - last.0).as_secs_f64()).min(MAX_CREDIT)
                    - (now.1 - last.1) as f64 / 1e9;
                last = now;
                pause = PERIOD.max(Duration::from_secs_f64(
                    (-credit / SHARE / REPAYING_POLLS).clamp(0.0, LONGEST_PAUSE),
                ));
                // An even pace could fall in step with the program's, and always miss one phase.
                pause = pause.mul_f64(0.5 + (random.hash_one(now.1) % 1000) as f64 / 1000.0);
            }
        });
        Self {
            family,
            _running: running,
        }
    }

    /// All that it has seen, with one more look at every thread.
    pub(crate) fn take(&self) -> Unnamed {
        self.family
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .export()
    }
}
