//! Finds out whether a process's seccomp filters would kill it for what attaching makes it do.
//!
//! `/proc` shows only that there are filters, and a container's harmless one looks like any other.
//! So we get the same filters for a child of ours, and attach to that first: see `trial`.
#![allow(unsafe_code)]

use super::target::{Status, Target};
use super::trial::{self, Filter};
use nix::sys::ptrace;
use nix::sys::wait::{WaitPidFlag, WaitStatus, waitpid};
use nix::unistd::Pid;
use std::collections::HashMap;
use std::path::PathBuf;

const NEEDED_CALLS: &str = "clone, memfd_create, openat, mmap, mremap, mprotect, madvise and \
                            membarrier";

/// Remembers whether each set of filters has proved safe. The empty set stands for our own.
#[derive(Default)]
pub(super) struct Trials(HashMap<Vec<Filter>, bool>);

impl Trials {
    /// Each thread has filters of its own, and any of them may be the one that meets our request.
    pub(super) fn check(&mut self, process: &Target) -> Result<(), String> {
        // Threads that have as many filters, and the same name but for a number, are taken to have
        // the same ones.
        let mut kinds = HashMap::new();
        for (thread, status) in process.threads() {
            if status.number("Seccomp").is_some_and(|mode| mode != 0) {
                let name = status
                    .text("Name")
                    .replace(|c: char| c.is_ascii_digit(), "");
                kinds.entry((count_of(&status), name)).or_insert(thread);
            }
        }
        for ((count, _), thread) in kinds {
            let filters = if shares_our_filters(process, count) {
                Vec::new()
            } else {
                let unreadable =
                    "which may kill it, and which only root outside its container can read";
                filters_of(thread).ok_or_else(|| refusal(unreadable))?
            };
            if !*self
                .0
                .entry(filters)
                .or_insert_with_key(|filters| trial::survives(filters))
            {
                return Err(refusal("which would kill it"));
            }
        }
        Ok(())
    }
}

fn refusal(risk: &str) -> String {
    format!(
        "it has a seccomp filter {risk}. Attaching needs {NEEDED_CALLS}. Start it under \
         `nvtx-record run`, or give --ignore-seccomp if you know that its filter allows those"
    )
}

/// Linux shows it from 5.9 on.
fn count_of(status: &Status) -> Option<u64> {
    status.number("Seccomp_filters")
}

/// Whether it has as many as we have, in the same container.
fn shares_our_filters(process: &Target, count: Option<u64>) -> bool {
    let own = |entry: &str| PathBuf::from("/proc/self").join(entry);
    let is_same = |entry| own(entry).read_link().ok() == process.path(entry).read_link().ok();
    count.is_some()
        && count == count_of(&Status::read(own("status")))
        && ["ns/pid", "ns/mnt", "ns/user"].into_iter().all(is_same)
        && std::fs::read(own("cgroup")).ok() == std::fs::read(process.path("cgroup")).ok()
}

/// Stops the thread for some microseconds to read them, the oldest first.
fn filters_of(thread: u32) -> Option<Vec<Filter>> {
    const CAP_SYS_ADMIN: u64 = 1 << 21;
    // The kernel would refuse, so the thread need not be disturbed.
    let own = Status::read("/proc/self/status");
    if own.number("Seccomp") != Some(0) || own.mask("CapEff")? & CAP_SYS_ADMIN == 0 {
        return None;
    }
    let thread = Pid::from_raw(thread as i32);
    ptrace::seize(thread, ptrace::Options::empty()).ok()?;
    ptrace::interrupt(thread).ok()?;
    let signal = match waitpid(thread, Some(WaitPidFlag::__WALL)).ok()? {
        // A signal came first, and is passed on.
        WaitStatus::Stopped(_, signal) => Some(signal),
        _ => None,
    };
    let filters: Vec<_> = (0..).map_while(|index| filter_at(thread, index)).collect();
    #[cfg(target_arch = "x86_64")]
    restart_interrupted_call(thread);
    let _ = ptrace::detach(thread, signal);
    (!filters.is_empty()).then_some(filters)
}

fn filter_at(thread: Pid, index: usize) -> Option<Filter> {
    const PTRACE_SECCOMP_GET_FILTER: libc::c_long = 0x420C;
    const MAX_INSTRUCTIONS: usize = 4096;
    let mut filter = vec![0_u64; MAX_INSTRUCTIONS];
    let (request, buffer) = (PTRACE_SECCOMP_GET_FILTER, filter.as_mut_ptr());
    // SAFETY: the buffer has room for the longest filter.
    let len = unsafe { libc::syscall(libc::SYS_ptrace, request, thread.as_raw(), index, buffer) };
    filter.truncate(len.try_into().ok()?);
    Some(filter)
}

/// A stop makes a few calls, such as `epoll_wait`, fail with `EINTR` though no handler has run.
#[cfg(target_arch = "x86_64")]
fn restart_interrupted_call(thread: Pid) {
    const ERESTARTNOHAND: i64 = 514;
    if let Ok(mut registers) = ptrace::getregs(thread)
        && registers.orig_rax as i64 >= 0
        && registers.rax as i64 == -i64::from(libc::EINTR)
    {
        registers.rax = -ERESTARTNOHAND as u64;
        let _ = ptrace::setregs(thread, registers);
    }
}
