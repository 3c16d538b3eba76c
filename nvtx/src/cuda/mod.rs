//! Ranges around work on CUDA streams.
//!
//! It needs the feature `cuda`, and for cudarc's types the feature `cudarc`.
//!
//! A kernel launch returns at once, so a plain range shows the launch and not the work.
//!
//! - A **launch range** is a push/pop range with the stream's handle in a `stream` field. It makes
//!   no CUDA call. Nsight Systems projects it onto the GPU's rows when it traces CUDA.
//! - A **device range** is a launch range plus the time that the GPU really spent, measured by an
//!   event at each end. A collector thread submits that later as a [deferred](crate::deferred)
//!   range, on a row for the stream. The launching thread never waits for the GPU.
//!
//! ```no_run
//! # #[cfg(feature = "cudarc")]
//! # fn main() -> Result<(), Box<dyn std::error::Error>> {
//! use nvtx::cuda::SetName;
//!
//! let stream = cudarc::driver::CudaContext::new(0)?.new_stream()?;
//! stream.set_nvtx_name("compute");
//! {
//!     let _range = nvtx::device_range!(&stream, "upload");
//!     stream.clone_htod(&[1.0_f32; 1024])?;
//! }
//! nvtx::cuda::flush(std::time::Duration::from_secs(5))?; // before the program ends
//! # Ok(())
//! # }
//! # #[cfg(not(feature = "cudarc"))] fn main() {}
//! ```
//!
//! With no tool attached, nothing here calls CUDA or starts a thread. With one, only the driver
//! that the program has already loaded is used, and the thread's current context is left as found.
//!
//! A device range is only a launch range during graph capture (wrap the graph's launch to time each
//! replay), while [`MAX_PENDING`] others are unfinished, in a forked child, and if the driver
//! fails. [`stats`] counts those, and [`status`](crate::status) has the first failure.

mod clock;
mod collector;
pub(crate) mod device;
mod driver;
pub(crate) mod kept;
pub(crate) mod launch;
mod pace;
mod placing;
mod rows;
mod shared;
mod stats;
mod stream;
mod timeline;
#[cfg(feature = "cudarc")]
mod with_cudarc;

pub use device::DeviceGuard;
pub use kept::SpanStream;
pub use shared::{FlushError, flush};
pub use stats::{Stats, stats};
pub use stream::{SetName, Stream};

use crate::call::send;
use crate::event::Event;
use crate::{IntoPayload, ScopeGuard};

/// How many device ranges can be open or waiting for the GPU at once.
pub const MAX_PENDING: usize = 32_768;

/// How many streams get a row of their own. Later ones share a row called `other streams`.
pub const MAX_ROWS: usize = 1024;

/// Opens a [launch range](crate::cuda) until the returned guard is dropped. It needs the feature
/// `cuda`.
///
/// It takes a stream, then what [`range!`](crate::range!) takes. With no tool, none of that is
/// evaluated. It is a push/pop range, so drop such guards in reverse order and hold none across an
/// `.await`.
#[macro_export]
macro_rules! launch_range {
    ($stream:expr, $($event:tt)*) => {
        $crate::__event!(
            $crate::__private::Launch(::core::convert::Into::into($stream)),
            ::core::default::Default::default(), (), $($event)*
        )
    };
}

/// Opens a [device range](crate::cuda) until the returned guard is dropped. It needs the feature
/// `cuda`.
///
/// It takes a stream, then what [`range!`](crate::range!) takes. With no tool, none of that is
/// evaluated. It is a push/pop range, so drop such guards in reverse order and hold none across an
/// `.await`.
#[macro_export]
macro_rules! device_range {
    ($stream:expr, $($event:tt)*) => {
        $crate::__event!(
            $crate::__private::Device(::core::convert::Into::into($stream)),
            ::core::default::Default::default(), (), $($event)*
        )
    };
}

/// The function form of [`launch_range!`](crate::launch_range!).
#[inline(always)]
pub fn launch_range<'s, 'a, P: IntoPayload>(
    stream: impl Into<Stream<'s>>,
    event: impl Into<Event<'a, P>>,
) -> ScopeGuard {
    if crate::is_attached() {
        send(launch::Launch(stream.into()), event)
    } else {
        ScopeGuard::default()
    }
}

/// Runs `work` inside a launch range.
#[inline(always)]
pub fn launch_scope<'s, 'a, P: IntoPayload, R>(
    stream: impl Into<Stream<'s>>,
    event: impl Into<Event<'a, P>>,
    work: impl FnOnce() -> R,
) -> R {
    let _range = launch_range(stream, event);
    work()
}

/// The function form of [`device_range!`](crate::device_range!).
#[inline(always)]
pub fn device_range<'s, 'a, P: IntoPayload>(
    stream: impl Into<Stream<'s>>,
    event: impl Into<Event<'a, P>>,
) -> DeviceGuard<'s> {
    if crate::is_attached() {
        send(device::Device(stream.into()), event)
    } else {
        DeviceGuard::default()
    }
}

/// Runs `work` inside a device range.
#[inline(always)]
pub fn device_scope<'s, 'a, P: IntoPayload, R>(
    stream: impl Into<Stream<'s>>,
    event: impl Into<Event<'a, P>>,
    work: impl FnOnce() -> R,
) -> R {
    let _range = device_range(stream, event);
    work()
}
