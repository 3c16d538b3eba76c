//! Lets `nvtx-record attach` reach a program that has only spans.

use nvtx::sys::__private::{may_attach_later, offer};
use std::sync::Once;
use std::time::Duration;

const INTERVAL: Duration = Duration::from_millis(100);

/// Lets `nvtx-record attach` reach this program even if it has only `tracing` spans.
///
/// The command waits for the program to pass one of `nvtx`'s call sites, and an idle layer passes
/// none. This starts a thread that passes one ten times a second. A program that uses `nvtx`'s
/// macros as it works has no need of it.
///
/// ```
/// nvtx_tracing::allow_attach();
/// ```
///
/// It does nothing where attaching cannot work, if no thread can be started, and when called again.
/// A forked child does not have the thread.
pub fn allow_attach() {
    static STARTED: Once = Once::new();
    if cfg!(target_os = "linux") && (may_attach_later() || offer::recorder().is_some()) {
        STARTED.call_once(|| {
            let _ = std::thread::Builder::new()
                .name("nvtx-attach".into())
                .spawn(|| {
                    loop {
                        std::hint::black_box(nvtx::is_attached());
                        std::thread::sleep(INTERVAL);
                    }
                });
        });
    }
}
