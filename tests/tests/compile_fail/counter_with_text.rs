#[derive(nvtx::Payload)]
struct Group(&'static str);

fn main() {
    nvtx::Counter::<Group>::new("group").sample(&Group("text"));
}
