//! Whether this command is one rank of several that a launcher started.

use crate::procfs::Process;
use std::time::SystemTime;

/// How Open MPI, MPICH, torchrun and Slurm say how many ranks there are.
const SIZE_VARIABLES: [&str; 4] = [
    "OMPI_COMM_WORLD_SIZE",
    "PMI_SIZE",
    "WORLD_SIZE",
    "SLURM_STEP_NUM_TASKS",
];
/// How the names of the processes begin that start the ranks on each host.
const LAUNCHERS: [&str; 9] = [
    "mpirun",
    "mpiexec",
    "hydra_pmi_proxy",
    "orted",
    "orterun",
    "prte",
    "slurmstepd",
    "torchrun",
    "pt_elastic",
];
/// torchrun sets this for its ranks. Its own process may be called just `python`.
const TORCHRUN_VARIABLE: &str = "TORCHELASTIC_RUN_ID";

pub(crate) struct Job {
    pub(crate) rank: u32,
    /// When its launcher began, if that is among our ancestors. A container may hide it.
    pub(crate) began: Option<SystemTime>,
}

impl Job {
    pub(crate) fn current() -> Option<Self> {
        let rank = nvtx_record_format::ranks::own()?;
        let size = |name| std::env::var(name).ok()?.trim().parse::<u32>().ok();
        let has_others = SIZE_VARIABLES.iter().any(|name| size(name) > Some(1));
        let began = launcher().and_then(|launcher| launcher.began());
        // A rank's variable alone may be left over, or mean something else.
        (has_others || rank > 0 && began.is_some()).then_some(Self { rank, began })
    }
}

fn launcher() -> Option<Process> {
    let is_under_torchrun = std::env::var_os(TORCHRUN_VARIABLE).is_some();
    let is_launcher = |process: &Process| {
        LAUNCHERS.iter().any(|name| process.name.starts_with(name))
            || is_under_torchrun && process.variable(TORCHRUN_VARIABLE).is_none()
    };
    Process::of(std::process::id())?
        .ancestors()
        .find(is_launcher)
}
