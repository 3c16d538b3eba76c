//! Serves requests on multi-threaded tokio, with nothing but `tracing` spans.
//!
//! Each request shows as one bar for its whole life and as a slice for each poll.

use futures_util::future::join_all;
use nvtx_tracing::Spans;
use std::time::Duration;
use tracing::{Span, field, instrument};
use tracing_subscriber::prelude::*;

#[instrument(fields(route = "/primes", found = field::Empty))]
async fn request(id: u64) -> usize {
    let found = join_all((0..3).map(|shard| search(id * 3 + shard)))
        .await
        .into_iter()
        .sum();
    Span::current().record("found", found);
    if id == 3 {
        tracing::warn!(limit = ?Duration::from_millis(5), "request {id} was slow");
    }
    found
}

/// Counts the primes in one block of numbers, waiting between pages as if for a disk.
#[instrument]
async fn search(block: u64) -> usize {
    let mut found = 0;
    for page in block * 4..block * 4 + 4 {
        tokio::time::sleep(Duration::from_millis(2)).await;
        found += (page * 500..page * 500 + 500)
            .filter(|&n| n > 1 && (2..=n.isqrt()).all(|factor| n % factor != 0))
            .count();
    }
    found
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    tracing_subscriber::registry()
        .with(nvtx_tracing::builder().spans(Spans::Both).build())
        .init();

    let runtime = tokio::runtime::Builder::new_multi_thread()
        .worker_threads(2)
        .thread_name("server")
        .enable_time()
        .build()?;
    let requests = (0..4).map(|id| runtime.spawn(request(id)));
    let found = runtime
        .block_on(join_all(requests))
        .into_iter()
        .sum::<Result<usize, _>>()?;
    println!("{found} primes below 24,000\n{}", nvtx::status());
    Ok(())
}
