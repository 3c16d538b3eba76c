fn main() {
    nvtx::mark!(colour: 1, "a");
    nvtx::mark!(payload: vec![1], "a");
}
