//! Captures events in memory, for tests.

mod captured;
mod tool;

pub use captured::{Captured, Kind, Record};

use crate::ToolStatus;
use crate::adapter::unobserved;
use nvtx_support::os;
use std::marker::PhantomData;
use std::sync::{Arc, OnceLock};
use tool::{CaptureTool, Sink};

/// Gives the events that `work` makes on this thread. Tests that use it can run in parallel.
///
/// # Panics
/// If another tool is attached, or NVTX is disabled.
#[track_caller]
pub fn capture(work: impl FnOnce()) -> Captured {
    match Capture::start() {
        Ok(capture) => {
            work();
            capture.finish()
        }
        Err(status) => panic!("cannot capture NVTX events: {status}"),
    }
}

/// A capture in progress. The first one installs the capturing tool for the rest of the process.
/// A forked child captures nothing.
///
/// ```
/// let capture = nvtx_tool::Capture::start()?;
/// let handle = capture.handle();
/// std::thread::spawn(move || {
///     let _entered = handle.enter();
///     nvtx::mark!("from a worker");
/// })
/// .join()
/// .unwrap();
/// assert_eq!(capture.finish().names(), ["from a worker"]);
/// # Ok::<(), nvtx_tool::ToolStatus>(())
/// ```
#[derive(Debug)]
pub struct Capture(Entered);

/// Lets other threads enter a [`Capture`].
#[derive(Clone, Debug)]
pub struct CaptureHandle(Arc<Sink>);

/// Keeps this thread in a capture until dropped.
#[derive(Debug)]
#[must_use = "the thread leaves the capture when this is dropped"]
pub struct Entered {
    sink: Arc<Sink>,
    everywhere: bool,
    on_one_thread: PhantomData<*const ()>,
}

impl Capture {
    /// Captures this thread, and those that enter through [`handle`](Self::handle). A start/end
    /// range is followed to whichever thread ends it.
    ///
    /// # Errors
    /// The status, if another tool is attached or NVTX is disabled.
    pub fn start() -> Result<Self, ToolStatus> {
        Self::new(false)
    }

    /// Captures every thread of the process, including those of tests that run in parallel.
    ///
    /// # Errors
    /// As for [`start`](Self::start).
    pub fn start_everywhere() -> Result<Self, ToolStatus> {
        Self::new(true)
    }

    fn new(everywhere: bool) -> Result<Self, ToolStatus> {
        static INSTALLED: OnceLock<Result<(), ToolStatus>> = OnceLock::new();
        INSTALLED
            .get_or_init(|| {
                crate::install("nvtx-tool's capture", CaptureTool)
                    .map(|_| os::on_fork(None, None, tool::note_fork))
            })
            .clone()?;
        Ok(Self(Entered::new(Arc::default(), everywhere)))
    }

    /// A handle to send to other threads.
    pub fn handle(&self) -> CaptureHandle {
        CaptureHandle(Arc::clone(&self.0.sink))
    }

    /// Stops and gives what was seen.
    pub fn finish(self) -> Captured {
        let sink = Arc::clone(&self.0.sink);
        drop(self);
        unobserved(|| sink.take())
    }
}

impl CaptureHandle {
    /// Adds this thread to the capture.
    pub fn enter(&self) -> Entered {
        Entered::new(Arc::clone(&self.0), false)
    }
}

impl Entered {
    fn new(sink: Arc<Sink>, everywhere: bool) -> Self {
        unobserved(|| tool::with_list(everywhere, |sinks| sinks.push(Arc::clone(&sink))));
        Self {
            sink,
            everywhere,
            on_one_thread: PhantomData,
        }
    }
}

impl Drop for Entered {
    fn drop(&mut self) {
        tool::with_list(self.everywhere, |sinks| {
            if let Some(index) = sinks.iter().position(|sink| Arc::ptr_eq(sink, &self.sink)) {
                sinks.remove(index);
            }
        });
    }
}
