//! Whether this command is one rank of several that a launcher started.

use crate::procfs::Stat;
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

pub(crate) struct Job {
    pub(crate) rank: u32,
    pub(crate) began: SystemTime,
}

impl Job {
    pub(crate) fn current() -> Option<Self> {
        let size = |name| std::env::var(name).ok()?.trim().parse::<u32>().ok();
        let has_others =
            |rank: &u32| *rank > 0 || SIZE_VARIABLES.iter().any(|name| size(name) > Some(1));
        let rank = nvtx_record::__private::rank().filter(has_others)?;
        let is_launcher = |stat: &Stat| LAUNCHERS.iter().any(|name| stat.name.starts_with(name));
        let launcher = Stat::of(std::process::id())?
            .ancestors()
            .find(is_launcher)?;
        Some(Self {
            rank,
            began: launcher.began()?,
        })
    }
}
