//! Says what a sampled stack means: where the thread was, and what it was doing there.

use super::{CallAndStack, Frame, Samples, Sighting, Thread};
use crate::report::text::shortened_to;
use foldhash::{HashMap, HashSet};
use std::cell::RefCell;
use std::rc::Rc;

/// Parts of the names of functions that take a lock, wait for other threads' work or for the GPU,
/// run async tasks, and wait for such tasks.
const LOCKS: [&str; 9] = [
    "lock_contended",
    "read_contended",
    "write_contended",
    "pthread_mutex_lock",
    "pthread_rwlock_",
    "lll_lock_wait",
    "lock_slow",
    "lock_exclusive_slow",
    "lock_shared_slow",
];
const POOLS: [&str; 6] = [
    "rayon_core::latch",
    "rayon_core::sleep",
    "in_worker_cold",
    "GOMP_",
    "gomp_",
    "__kmp_",
];
const EXECUTORS: [&str; 4] = [
    "tokio::runtime::scheduler::multi_thread::worker",
    "tokio::runtime::scheduler::current_thread",
    "async_executor::",
    "futures_executor::thread_pool",
];
const PARKED: [&str; 4] = [
    "tokio::runtime::park",
    "::park_timeout",
    "Context::park",
    "block_in_place",
];
/// CUDA's calls that wait for the GPU, and cudarc's functions around them.
const GPU_WAITS: [&str; 14] = [
    "cuStreamSynchronize",
    "cuCtxSynchronize",
    "cuEventSynchronize",
    "cuStreamQuery",
    "cuEventQuery",
    "cuMemcpyDtoH",
    "cudaStreamSynchronize",
    "cudaDeviceSynchronize",
    "cudaEventSynchronize",
    "CudaStream::synchronize",
    "CudaContext::synchronize",
    "CudaEvent::synchronize",
    "result::stream::synchronize",
    "result::ctx::synchronize",
];
/// The calls in which a thread waits for another to give it work.
const IDLE_CALLS: [&str; 6] = [
    "futex",
    "epoll_wait",
    "epoll_pwait",
    "poll",
    "ppoll",
    "accept4",
];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Activity {
    Running,
    /// In a system call that is none of the following.
    Blocked,
    Lock,
    /// It has handed its work to other threads.
    Pool,
    /// It waits for the GPU, perhaps by spinning.
    Gpu,
}

/// A place at which threads were seen. Stacks that differ only elsewhere have the same.
#[derive(Debug, PartialEq, Eq, Hash)]
pub(crate) struct Site {
    pub(crate) activity: Activity,
    pub(crate) call: Option<String>,
    /// The first function that is the user's own, or else the innermost.
    function: Option<String>,
    is_own: bool,
    is_in_cuda: bool,
    /// Whether an async worker may be here without holding up any task.
    pub(crate) may_block: bool,
}

/// One recording's samples, on the common timeline.
pub(crate) struct Sampled {
    pub(crate) samples: Samples,
    /// Each site with the file and line at which it was first seen.
    sites: RefCell<HashMap<Rc<Site>, String>>,
    by_sighting: RefCell<HashMap<CallAndStack, Option<Rc<Site>>>>,
    pub(super) async_stacks: HashSet<u32>,
    /// For the id of each range's name, how often it was seen blocked at each site.
    blocks_in: RefCell<HashMap<u32, HashMap<Rc<Site>, usize>>>,
}

#[derive(Clone)]
pub(crate) struct SampledThread {
    pub(crate) all: Rc<Sampled>,
    /// Its place among the processes, and among that one's threads.
    pub(crate) place: (usize, usize),
}

fn has_any(frame: &Frame, parts: &[&str]) -> bool {
    frame
        .function
        .as_ref()
        .is_some_and(|function| parts.iter().any(|part| function.contains(part)))
}

/// `work` for `app::jobs::work::{{closure}}`, and `Model::run` for a method.
fn short_name(function: &str) -> String {
    let (mut plain, mut depth) = (String::new(), 0_u32);
    // `<Type as Trait>::method` is called after its type.
    let function = match function
        .strip_prefix('<')
        .and_then(|rest| rest.rsplit_once(">::"))
    {
        Some((owner, method)) => {
            format!("{}::{method}", owner.split(" as ").next().unwrap_or(owner))
        }
        None => function.into(),
    };
    for c in function.chars() {
        match c {
            '<' | '(' => depth += 1,
            '>' | ')' => depth = depth.saturating_sub(1),
            _ if depth == 0 => plain.push(c),
            _ => {}
        }
    }
    let mut parts = plain
        .rsplit("::")
        .filter(|part| !part.is_empty() && !part.starts_with('{'));
    let name = match (parts.next(), parts.next()) {
        (Some(method), Some(owner)) if owner.starts_with(char::is_uppercase) => {
            format!("{owner}::{method}")
        }
        (Some(name), _) => name.into(),
        (None, _) => function,
    };
    shortened_to(&name, 80)
}

impl Site {
    /// Whether its whole stack is known, and has nothing to do with CUDA.
    pub(crate) fn is_apart_from_gpu(&self) -> bool {
        self.is_own && !self.is_in_cuda && self.activity != Activity::Gpu
    }

    /// Whether the user's code waits here for something other than more work.
    pub(super) fn is_held_up(&self) -> bool {
        let is_idle = IDLE_CALLS.contains(&self.call.as_deref().unwrap_or(""));
        let is_waiting =
            self.activity == Activity::Lock || self.activity == Activity::Blocked && !is_idle;
        self.is_own && !self.may_block && is_waiting
    }
}

impl Sampled {
    /// `shift` puts the samples' times on the common timeline.
    pub(crate) fn new(mut samples: Samples, shift: i64) -> Self {
        samples.shift(shift);
        let is_executor: Vec<_> = samples
            .frames
            .iter()
            .map(|frame| has_any(frame, &EXECUTORS))
            .collect();
        let is_async = |stack: &Vec<u32>| {
            stack
                .iter()
                .any(|&frame| is_executor.get(frame as usize) == Some(&true))
        };
        let async_stacks = (0..)
            .zip(&samples.stacks)
            .filter(|(_, stack)| is_async(stack))
            .map(|(number, _)| number);
        Self {
            async_stacks: async_stacks.collect(),
            samples,
            sites: RefCell::default(),
            by_sighting: RefCell::default(),
            blocks_in: RefCell::default(),
        }
    }

    /// `None` if it tells nothing.
    pub(crate) fn site(&self, sighting: &Sighting) -> Option<Rc<Site>> {
        let mut known = self.by_sighting.borrow_mut();
        known
            .entry([sighting.call, sighting.stack])
            .or_insert_with(|| self.find_site(sighting))
            .clone()
    }

    fn find_site(&self, sighting: &Sighting) -> Option<Rc<Site>> {
        // Where others have stacks, one without would only split their share.
        if sighting.stack.is_none() && !self.samples.stacks.is_empty() {
            return None;
        }
        let (call, stack) = (
            self.samples.call(sighting),
            self.samples.stack(sighting.stack),
        );
        let own = stack.clone().find(|frame| {
            frame.is_own
                && frame
                    .function
                    .as_ref()
                    .is_some_and(|name| !name.starts_with('{'))
        });
        let inside = stack.clone().take_while(|frame| !frame.is_own);
        let is_inside = |parts| inside.clone().any(|frame| has_any(frame, parts));
        let activity = match call {
            _ if stack.clone().any(|frame| has_any(frame, &GPU_WAITS)) => Activity::Gpu,
            None => Activity::Running,
            Some(_) if is_inside(&POOLS) => Activity::Pool,
            Some("futex") if is_inside(&LOCKS) => Activity::Lock,
            Some(_) => Activity::Blocked,
        };
        let frame = own.or(stack
            .clone()
            .next()
            .filter(|frame| call.is_none() && frame.function.is_some()));
        let site = Rc::new(Site {
            activity,
            call: call.map(|call| shortened_to(call, 40)),
            function: frame.map(|frame| short_name(&frame.name())),
            is_own: own.is_some(),
            is_in_cuda: stack
                .clone()
                .any(|frame| frame.module.starts_with("libcuda")),
            may_block: stack.clone().any(|frame| has_any(frame, &PARKED)),
        });
        let mut sites = self.sites.borrow_mut();
        let entry = sites.entry(site);
        let site = Rc::clone(entry.key());
        entry.or_insert_with(|| shortened_to(&frame.map(Frame::place).unwrap_or_default(), 80));
        Some(site)
    }

    pub(crate) fn count_block(&self, name: u32, site: &Rc<Site>) {
        *self
            .blocks_in
            .borrow_mut()
            .entry(name)
            .or_default()
            .entry(Rc::clone(site))
            .or_default() += 1;
    }

    /// Where nearly all the blocks in the ranges of this name were. That speaks for a range whose
    /// own blocks were too short to be seen.
    pub(crate) fn usual_block(&self, name: u32) -> Option<Rc<Site>> {
        const FEWEST: usize = 5;
        let blocks = self.blocks_in.borrow();
        let sites = blocks.get(&name)?;
        let (site, &count) = sites.iter().max_by_key(|&(_, count)| count)?;
        (count >= FEWEST && 5 * count >= 4 * sites.values().sum::<usize>()).then(|| Rc::clone(site))
    }

    /// Such as `in futex from reload (src/main.rs:22)`.
    pub(crate) fn describe(&self, site: &Site, sighting: Option<&Sighting>) -> Option<String> {
        let own = sighting.and_then(|sighting| {
            let mut stack = self.samples.stack(sighting.stack);
            stack.find(|frame| frame.is_own && site.function == Some(short_name(&frame.name())))
        });
        let place = match own {
            Some(frame) => shortened_to(&frame.place(), 80),
            None => self.sites.borrow().get(site).cloned().unwrap_or_default(),
        };
        match (&site.call, &site.function) {
            (Some(call), Some(function)) => Some(format!("in {call} from {function}{place}")),
            (None, Some(function)) => Some(format!("in {function}{place}")),
            (call, None) => Some(format!("in {}", call.as_ref()?)),
        }
    }
}

impl SampledThread {
    pub(crate) fn get(&self) -> &Thread {
        &self.all.samples.processes[self.place.0].threads[self.place.1]
    }

    /// Whether its states are known for any of this time.
    pub(crate) fn has_states(&self, (from, to): (u64, u64)) -> bool {
        let thread = self.get();
        let is_seen = thread.first_seen.max(from) < thread.last_seen.min(to);
        // Where the kernel does not say what blocks a thread, it seems never to block.
        is_seen
            && (!thread.blocks.is_empty()
                || thread.running >= (thread.last_seen - thread.first_seen) / 10)
    }

    /// Whether it was ever seen to run async tasks.
    pub(crate) fn is_async_worker(&self) -> bool {
        let mut stacks = self
            .get()
            .blocks
            .iter()
            .chain(&self.get().runs)
            .filter_map(|sighting| sighting.stack);
        stacks.any(|stack| self.all.async_stacks.contains(&stack))
    }

    /// What the one other thread did that was busy in the user's code during this wait for a lock,
    /// and stopped when that ended. Nothing in a lock says who holds it.
    pub(crate) fn likely_holder(&self, wait: &Sighting) -> Option<String> {
        let threads = self.all.samples.processes[self.place.0]
            .threads
            .iter()
            .enumerate();
        let others = threads.filter(|&(index, _)| index != self.place.1);
        let mut busy =
            others.filter_map(|(_, thread)| Some((thread, self.busy_until_end_of(thread, wait)?)));
        let ((thread, sighting), None) = (busy.next()?, busy.next()) else {
            return None;
        };
        let state = if sighting.call.is_some() {
            ""
        } else {
            "running "
        };
        let place = self
            .all
            .describe(&*self.all.site(sighting)?, Some(sighting))?;
        Some(format!(
            "thread \"{}\" was {state}{place}",
            shortened_to(&thread.name, 48)
        ))
    }

    fn busy_until_end_of<'a>(&self, thread: &'a Thread, wait: &Sighting) -> Option<&'a Sighting> {
        /// How far apart two threads may be seen to change at the same moment.
        const SLACK: u64 = 15_000_000;
        let is_work = |site: &Site| {
            site.is_own
                && site.activity != Activity::Lock
                && !IDLE_CALLS.contains(&site.call.as_deref().unwrap_or(""))
        };
        let later = wait.to.saturating_add(3 * SLACK);
        // For each function: its time during the wait, when it was last seen, and one sighting.
        let mut functions = HashMap::<Option<String>, (u64, &Sighting)>::default();
        for sightings in [&thread.blocks, &thread.runs] {
            let first = sightings.partition_point(|sighting| sighting.to < wait.from);
            for sighting in sightings[first..]
                .iter()
                .take_while(|sighting| sighting.from < later)
            {
                let Some(site) = self.all.site(sighting).filter(|site| is_work(site)) else {
                    continue;
                };
                let (during, last) = functions
                    .entry(site.function.clone())
                    .or_insert((0, sighting));
                *during = during.saturating_add(
                    sighting
                        .to
                        .min(wait.to)
                        .saturating_sub(sighting.from.max(wait.from)),
                );
                if sighting.last > last.last {
                    *last = sighting;
                }
            }
        }
        let (during, last) = functions.into_values().max_by_key(|&(during, _)| during)?;
        let ends_with_it = last.last <= wait.to.saturating_add(SLACK)
            && last.to.saturating_add(2 * SLACK) >= wait.last;
        (during >= wait.nanos() / 2 && ends_with_it).then_some(last)
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_function_is_called_as_its_author_would() {
        let cases = [
            ("app::jobs::work::{{closure}}", "work"),
            ("app::Model<T>::run", "Model::run"),
            ("<app::Model<a::B> as core::Iterator>::next", "Model::next"),
            ("ns::solve(std::vector<int> const&)", "solve"),
            ("main", "main"),
        ];
        for (whole, short) in cases {
            assert_eq!(super::short_name(whole), short);
        }
    }
}
