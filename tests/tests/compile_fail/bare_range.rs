#![deny(unused_must_use)]

fn main() {
    nvtx::range!("ends at once");
}
