//! `nvtx` 1.3.0.

#[macro_use]
#[path = "../cases.rs"]
mod cases;

struct Pushed(#[allow(dead_code)] i32);

impl Drop for Pushed {
    #[inline(always)]
    fn drop(&mut self) {
        nvtx1::range_pop!();
    }
}

cases!(
    |_| (),
    |i| nvtx1::range!("kernel"),
    nvtx1::range!("batch {i}"),
    Pushed(nvtx1::range_push!("kernel")),
    Pushed(nvtx1::range_push!("batch {i}"))
);
