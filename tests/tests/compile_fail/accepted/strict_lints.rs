//! The expansions trip none of a strict crate's lints.
#![forbid(unsafe_code)]
#![deny(warnings, missing_docs, unused, unreachable_code, unused_qualifications)]

#[derive(nvtx::Payload)]
struct Row<'a>(&'a str);

#[nvtx::annotate]
fn sync() -> u8 {
    1
}

#[nvtx::annotate]
async fn never() -> ! {
    panic!()
}

fn main() {
    nvtx::scope!(payload: &Row("a"), "{}", sync());
    drop(never());
}
