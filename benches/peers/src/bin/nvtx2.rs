//! NVIDIA's `nvtx` 2.0.0. Literals are C strings, its cheapest form.

#[macro_use]
#[path = "../cases.rs"]
mod cases;

use nvtx2::{LocalRange, Range, Str};
use tracing_subscriber::prelude::*;

fn set_up(case: &str) {
    if case.starts_with("span") {
        tracing_subscriber::registry()
            .with(nvtx2::tracing::NvtxLayer::default())
            .init();
    }
}

cases!(
    set_up,
    |i| Range::new(c"kernel"),
    Range::new(Str::from_str_lossy(&format!("batch {i}"))),
    LocalRange::new(c"kernel"),
    LocalRange::new(Str::from_str_lossy(&format!("batch {i}")))
);
