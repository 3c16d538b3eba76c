//! Makes a range through a crate that calls `nvtx` 1.3's hidden functions.

fn main() {
    let _range = risc0_core::perf::NvtxRange::new("from a published crate");
}
