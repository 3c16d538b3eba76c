//! Leaves out the `const` constructors, which loom's atomics cannot have.

fn main() {
    println!("cargo::rustc-cfg=loom");
}
