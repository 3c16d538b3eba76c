//! What a tool implements.

use crate::{Amendment, Deferred, Domain, Event, Fault, Field, Sample, Unsupported};

/// Receives a program's annotations. Every method does nothing unless you say otherwise.
///
/// Each runs on the thread that made the NVTX call, during the call, so [`now`](crate::now) and
/// [`thread_id`](crate::thread_id) give its time and thread. A panic stops here and is counted,
/// unless the tool is built to abort. Events that a method itself causes are dropped.
#[allow(unused_variables)]
pub trait Tool: Send + Sync + 'static {
    /// A moment was marked.
    fn mark(&self, event: &Event<'_>) {}

    /// A range opened on this thread's stack for its domain.
    fn push(&self, event: &Event<'_>) {}

    /// This thread's innermost range in the domain closed, perhaps with more fields. A pop with no
    /// push is a [`Fault`] and does not come here.
    fn pop(&self, domain: Domain, fields: &[Field]) {}

    /// A range started. No other range of the process has its `id`.
    fn start(&self, id: u64, event: &Event<'_>) {}

    /// A range ended, on any thread, perhaps with more fields.
    fn end(&self, id: u64, fields: &[Field]) {}

    /// The range that closes next on this thread has a later name, category or colour, which wins
    /// over its first.
    fn amend(&self, amendment: &Amendment<'_>) {}

    /// The program submitted a range or mark with times of its own. A range that is submitted in
    /// two halves comes here once, with the second of them.
    fn deferred(&self, deferred: &Deferred<'_>) {}

    /// A counter or group of counters was sampled.
    fn sample(&self, sample: &Sample<'_>) {}

    /// A client created a domain, which another may have created before.
    fn create_domain(&self, domain: Domain) {}

    /// A category was named. Later events carry the name too.
    fn name_category(&self, domain: Domain, id: u32, name: &str) {}

    /// The thread with this native id, which need not be the caller, was named.
    fn name_thread(&self, thread: u32, name: &str) {}

    /// An object was named. `kind` is as in the C function's name, such as `CuStream` or
    /// `ClProgram`, or else `Resource`.
    fn name_object(&self, kind: &'static str, handle: u64, name: &str) {}

    /// The answer for a client that asks whether a domain is worth preparing events for.
    fn wants(&self, domain: Domain) -> bool {
        true
    }

    /// A client made a mistake, or one of these methods panicked.
    fn fault(&self, fault: Fault) {}

    /// A client used valid NVTX that is not decoded.
    fn unsupported(&self, what: Unsupported) {}
}
