//! Other profilers' layers, for the benchmark. They get what ours takes by default.

use tracing::{Level, Subscriber};
use tracing_subscriber::filter::filter_fn;
use tracing_subscriber::registry::LookupSpan;
use tracing_subscriber::{Layer, layer};

pub fn layer<S: Subscriber + Send + Sync + for<'a> LookupSpan<'a>>() -> impl Layer<S> {
    let all = layer::Identity::new();
    #[cfg(feature = "tracy")]
    let all = all.and_then(tracing_tracy::TracyLayer::default());
    #[cfg(feature = "chrome")]
    let all = {
        let builder = tracing_chrome::ChromeLayerBuilder::new();
        let (layer, guard) = builder.file("chrome.json").include_args(true).build();
        std::mem::forget(guard);
        all.and_then(layer)
    };
    all.with_filter(filter_fn(|site| {
        site.is_span() || *site.level() <= Level::INFO
    }))
}
