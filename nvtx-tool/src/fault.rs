//! Mistakes that are survived and counted.

use crate::counted::counted;

counted! {
    /// A mistake of a client's, or a panic of the tool's.
    Fault {
        /// A string or struct was null. The event goes on without it.
        NullPointer = "null pointer",
        /// An attribute struct's size was not the one we know. What both sides know of it is read.
        StructSize = "attribute struct of another size",
        /// A domain, string, schema or counter was not registered, or not in that domain. An event
        /// in an unknown domain goes to the global one.
        UnknownHandle = "unknown handle",
        /// Text was not valid UTF-8, UTF-16 or UTF-32.
        InvalidText = "invalid text",
        /// A pop had no push.
        UnbalancedPop = "pop with no push",
        /// An end named no open range. This is not noticed for ranges started while about 65,000
        /// were open.
        UnknownEnd = "end of a range that is not open",
        /// A schema or payload could not be read, or not to its end.
        BadPayload = "unreadable payload",
        /// A time was missing, or on a clock that was never registered. The event becomes a mark at
        /// the time of the call.
        UnknownClock = "time on an unknown clock",
        /// A method of the tool panicked.
        ToolPanic = "panic in the tool",
        /// A deferred range ended before it began. It is given no length.
        EndBeforeStart = "range that ends before it starts",
    }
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
