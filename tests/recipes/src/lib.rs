//! Each module is a block of docs/cuda.md, word for word.

pub mod with_candle;
pub mod with_cuda_core;
