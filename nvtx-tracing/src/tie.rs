//! What ties a span to a CUDA stream.

use nvtx::__private::SharedStream;

#[derive(Clone)]
pub(crate) struct Tie {
    pub(crate) stream: SharedStream,
    /// Whether it holds for the spans that are entered inside, too.
    pub(crate) is_nested: bool,
}
