//! A process's rank, from the variables that launchers set.
//!
//! One launcher may start another, and the outer one's variables are then still there.

/// Those of Open MPI, PMIx, MPICH, torchrun and Slurm.
pub const VARIABLES: [&str; 6] = [
    "OMPI_COMM_WORLD_RANK",
    "PMIX_RANK",
    "PMI_RANK",
    "RANK",
    "LOCAL_RANK",
    "SLURM_PROCID",
];

/// The value of one of this process's variables.
pub fn variable(name: &str) -> Option<u32> {
    std::env::var(name).ok()?.trim().parse().ok()
}

/// This process's rank, if a launcher gave it one.
pub fn own() -> Option<u32> {
    let [open_mpi, pmix, mpich, rank, local, slurm] = VARIABLES.map(variable);
    match (rank, local) {
        (Some(rank), Some(local)) if rank >= local => Some(rank),
        // Some scripts copy Slurm's number within the host.
        (_, Some(local)) if variable("SLURM_LOCALID") != Some(local) => {
            Some(local.max(open_mpi.or(pmix).or(mpich).unwrap_or(0)))
        }
        _ => open_mpi.or(pmix).or(mpich).or(rank).or(slurm).or(local),
    }
}
