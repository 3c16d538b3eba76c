//! The choices that the layer and the subscriber offer.

use nvtx::Domain;

/// What a span is shown as.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Spans {
    /// A push/pop range for each entry, on the entering thread. A task shows as one slice a poll.
    #[default]
    Entries,
    /// One start/end range from the span's creation until it closes.
    Lifetime,
    /// Both of those.
    Both,
}

/// Which domain spans and events go to.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Domains {
    /// This one, which may be `Domain::global()`; the default is one called `tracing`.
    /// Spans share its push/pop stack with any
    /// `nvtx::scope!` in it, so the two must nest.
    One(&'static Domain),
    /// A domain for each crate, named after it.
    PerCrate,
}

/// How fields reach the tool.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Fields {
    /// As typed payloads, under their names.
    #[default]
    Payloads,
    /// In the name, as `step{batch=7}`, for tools without payloads. Such names are not registered.
    InName,
    /// Not at all. An event's message and the `nvtx.*` fields still count.
    Dropped,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Options {
    pub(crate) spans: Spans,
    pub(crate) domains: Domains,
    pub(crate) fields: Fields,
    pub(crate) has_ids: bool,
}

impl Default for Options {
    fn default() -> Self {
        static TRACING: Domain = Domain::new("tracing");
        Self {
            spans: Spans::default(),
            domains: Domains::One(&TRACING),
            fields: Fields::default(),
            has_ids: false,
        }
    }
}
