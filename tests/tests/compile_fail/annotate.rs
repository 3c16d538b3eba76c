#[nvtx::annotate(name = "step")]
fn misspelt() {}

#[nvtx::annotate]
const fn constant() {}

#[nvtx::annotate]
struct NotAFunction;

fn main() {}
