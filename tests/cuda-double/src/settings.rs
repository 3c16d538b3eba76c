//! How unkind the double is. `CUDA_DOUBLE` holds settings such as `queues=1 latency=400`:
//!
//! | Setting | Meaning | Default |
//! |---|---|---|
//! | `queues` | How many queues a GPU's streams share | `CUDA_DEVICE_MAX_CONNECTIONS`, else 8 |
//! | `latency` | The microseconds that a record or launch takes to reach the GPU | 5 |
//! | `jitter` | Up to this many more microseconds, by chance | 0 |
//! | `drift` | The nanoseconds that the GPU's clock gains in a million; it may be negative | 500 |
//! | `backlog` | Other work keeps each queue this many microseconds deep, so it is never idle | 0 |
//! | `noise` | Each stamp is up to this many microseconds out, either way | 0 |
//! | `spin` | With 1, a thread that waits for the GPU spins, as CUDA's usually do | 0 |
//! | `seed` | Starts the sequence of chances | 1 |

use nvtx_support::hash_of;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// Times are in nanoseconds.
pub(crate) struct Settings {
    pub(crate) queues: u64,
    pub(crate) latency: u64,
    pub(crate) jitter: u64,
    pub(crate) drift_ppm: i64,
    pub(crate) backlog: u64,
    pub(crate) noise: u64,
    pub(crate) spins: bool,
    seed: u64,
}

pub(crate) static SETTINGS: LazyLock<Settings> = LazyLock::new(|| {
    let text = std::env::var("CUDA_DOUBLE").unwrap_or_default();
    let get = |name: &str, default: i64| {
        let value = text
            .split_whitespace()
            .find_map(|setting| setting.strip_prefix(name)?.strip_prefix('='));
        value.map_or(default, |value| value.parse().unwrap())
    };
    let connections =
        std::env::var("CUDA_DEVICE_MAX_CONNECTIONS").map_or(8, |count| count.parse().unwrap());
    Settings {
        queues: get("queues", connections) as u64,
        latency: 1000 * get("latency", 5) as u64,
        jitter: 1000 * get("jitter", 0) as u64,
        drift_ppm: get("drift", 500),
        backlog: 1000 * get("backlog", 0) as u64,
        noise: 1000 * get("noise", 0) as u64,
        spins: get("spin", 0) == 1,
        seed: get("seed", 1) as u64,
    }
});

/// The next seeded number from 0 to `most`.
pub(crate) fn chance(most: u64) -> u64 {
    static DRAWS: AtomicU64 = AtomicU64::new(0);
    hash_of((SETTINGS.seed, DRAWS.fetch_add(1, Relaxed))) % (most + 1)
}
