//! Mistakes that are survived and counted.

use std::fmt;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

macro_rules! faults {
    ($($(#[$doc:meta])* $name:ident = $text:literal,)*) => {
        /// A mistake of a client's, or a panic of the tool's.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum Fault {
            $($(#[$doc])* $name,)*
        }

        impl Fault {
            /// Every kind. New kinds go at the end.
            pub const ALL: &[Self] = &[$(Self::$name),*];
        }

        impl fmt::Display for Fault {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str(match self {
                    $(Self::$name => $text,)*
                })
            }
        }
    };
}

faults! {
    /// A string or struct was null. The event goes on without it.
    NullPointer = "null pointer",
    /// An attribute struct's size was not the one we know. What both sides know of it is read.
    StructSize = "attribute struct of another size",
    /// A domain, string, schema or counter was not registered, or not in that domain. An event in
    /// an unknown domain goes to the global one.
    UnknownHandle = "unknown handle",
    /// Text was not valid UTF-8, UTF-16 or UTF-32.
    InvalidText = "invalid text",
    /// A pop had no push.
    UnbalancedPop = "pop with no push",
    /// An end named no open range. This is not noticed for ranges started while about 65,000 were open.
    UnknownEnd = "end of a range that is not open",
    /// A schema or payload could not be read, or not to its end.
    BadPayload = "unreadable payload",
    /// A time was missing or on a clock that we cannot read. The time of the call is used.
    UnknownClock = "time on an unknown clock",
    /// A method of the tool panicked.
    ToolPanic = "panic in the tool",
}

static COUNTS: [AtomicU64; Fault::ALL.len()] = [const { AtomicU64::new(0) }; Fault::ALL.len()];

impl Fault {
    /// How often this has happened in the process.
    pub fn count(self) -> u64 {
        COUNTS[self as usize].load(Relaxed)
    }

    #[cold]
    #[inline(never)]
    pub(crate) fn report(self) {
        COUNTS[self as usize].fetch_add(1, Relaxed);
        RECEIVER.get().inspect(|receive| receive(self));
    }
}

static RECEIVER: OnceLock<fn(Fault)> = OnceLock::new();

/// Sets who is told of each fault.
pub(crate) fn send_to(receiver: fn(Fault)) {
    let _ = RECEIVER.set(receiver);
}

/// Reports a fault in place of a value.
pub(crate) trait OrFault {
    fn or_fault(self, fault: Fault) -> Self;
}

impl<T> OrFault for Option<T> {
    #[inline(always)]
    fn or_fault(self, fault: Fault) -> Self {
        if self.is_none() {
            fault.report();
        }
        self
    }
}
