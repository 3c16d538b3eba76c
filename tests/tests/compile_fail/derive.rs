#[derive(nvtx::Payload)]
struct Unsupported {
    fine: u32,
    rows: Vec<f32>,
}

#[derive(nvtx::Payload)]
struct Generic<T>(T);

#[derive(nvtx::Payload)]
struct Sized<const N: usize>([u8; N]);

#[derive(nvtx::Payload)]
enum WithData {
    Some(u8),
}

#[derive(nvtx::Payload)]
struct Misspelt(#[nvtx(ignore)] u8);

#[derive(nvtx::Payload)]
struct Twice(u8, #[nvtx(rename = "0")] u8);

fn main() {}
