//! The `tracing` layer, judged by what a tool receives.

mod fields;
mod filter;
mod guest;
mod locks;
mod log_level;
mod random_programs;
mod spans;
mod subscriber;

use nvtx_tool::{Capture, Captured};
use nvtx_tracing::Builder;
use tracing::Dispatch;
use tracing_subscriber::prelude::*;

/// `tracing` caches a call site's interest from the threads that have a subscriber, and with only
/// one subscriber in the process asks the current thread alone. A second keeps parallel tests
/// apart.
fn dispatch(subscriber: impl tracing::Subscriber + Send + Sync) -> Dispatch {
    static KEPT: std::sync::OnceLock<Dispatch> = std::sync::OnceLock::new();
    KEPT.get_or_init(|| Dispatch::new(tracing::subscriber::NoSubscriber::new()));
    Dispatch::new(subscriber)
}

/// What `work` makes the layer send.
fn traced(builder: Builder, work: impl FnOnce(&Capture, &Dispatch)) -> Captured {
    let capture = Capture::start().unwrap();
    let dispatch = dispatch(tracing_subscriber::registry().with(builder.build()));
    tracing::dispatcher::with_default(&dispatch, || work(&capture, &dispatch));
    let seen = capture.finish();
    assert!(seen.is_balanced(), "{seen:#?}");
    seen
}
