fn sendable(_: impl Send) {}

fn main() {
    sendable(async {
        nvtx::scope!("across an await");
        async {}.await;
    });
}
