//! Valid NVTX that is not decoded. It is counted apart from a client's mistakes.

use crate::counted::counted;

counted! {
    /// Something that NVTX allows and this crate does not decode, or not in full. All else of the
    /// event arrives.
    Unsupported {
        /// An entry's type was never registered, or is of a later NVTX. So are missing that entry,
        /// and those after it that have no offset of their own.
        EntryType = "an entry of a type that is not registered",
        /// An entry has a flag of a later NVTX, which is passed over.
        EntryFlag = "an unknown NVTX_PAYLOAD_ENTRY_FLAG",
        /// A schema is of a later NVTX's type, and is refused.
        SchemaType = "an unknown NVTX_PAYLOAD_SCHEMA_TYPE",
        /// A schema has more than 65,536 entries or is nested more than 16 deep, and is refused.
        SchemaSize = "a schema that is too large or too deep",
        /// A payload has far more values than bytes, as through overlapping entries. The rest are
        /// missing.
        ValueCount = "a payload with too many values",
        /// An enum's size is not 1, 2, 4 or 8 bytes, and it is refused.
        EnumSize = "an enum of an unusual size",
        /// The header does not say how wide such a union's selector is, so the union arrives as
        /// bytes.
        InternalSelector = "NVTX_PAYLOAD_SCHEMA_TYPE_UNION_WITH_INTERNAL_SELECTOR",
        /// A union is a whole payload or an array's element, so nothing selects its member. It
        /// arrives as bytes.
        UnionWithoutSelector = "NVTX_PAYLOAD_SCHEMA_TYPE_UNION with no selector",
        /// A pointer leads outside the event's payloads, and asks for no copy or gives no size. It
        /// arrives as an address.
        Pointer = "NVTX_PAYLOAD_ENTRY_FLAG_POINTER to memory outside the event",
        /// A payload leaves its size to the tool, and is neither a string nor of a fixed size. It
        /// is missing.
        PayloadSize = "a payload whose size is SIZE_MAX",
        /// A semantics struct has an id or a version that is not known, and is passed over.
        Semantics = "an unknown NVTX_SEMANTIC_ID or version",
        /// A correlation has a role, which is passed over.
        CorrelationRole = "an NVTX_CORRELATION_ROLE",
        /// A client's payload or counters extension has other struct layouts, so none of its calls
        /// arrive.
        ExtensionVersion = "another NVTX_EXT_PAYLOAD_COMPATID or NVTX_EXT_COUNTERS_COMPATID",
        /// The event is on no track.
        SocketScope = "NVTX_SCOPE_CURRENT_HW_SOCKET",
        /// The event is on no track.
        PhysicalCpuScope = "NVTX_SCOPE_CURRENT_HW_CPU_PHYSICAL",
        /// Except on Linux, the event is on no track.
        LogicalCpuScope = "NVTX_SCOPE_CURRENT_HW_CPU_LOGICAL on this system",
        /// The samples arrive as they were sent, and are not added up.
        DeltaCounter = "NVTX_COUNTER_FLAG_VALUETYPE_DELTA",
        /// A sample is taken to hold until the next.
        PointInterpolation = "NVTX_COUNTER_FLAG_INTERPOLATION_POINT",
        /// A sample is taken to hold until the next.
        SinceLastInterpolation = "NVTX_COUNTER_FLAG_INTERPOLATION_SINCE_LAST",
        /// A sample is taken to hold until the next.
        LinearInterpolation = "NVTX_COUNTER_FLAG_INTERPOLATION_LINEAR",
        /// No sample arrives, so the last one seems to hold.
        UnavailableSample = "NVTX_COUNTER_SAMPLE_UNAVAILABLE",
        /// A time is no integer. With this and each of the following, a deferred event arrives as a
        /// mark at the time of the call, with its own times as fields.
        TimestampType = "a timestamp that is no integer",
        /// A time has neither time semantics nor a scope with a time domain.
        UnstatedClock = "a timestamp with no time domain",
        /// A client's own clock had too few sync points when the time was submitted.
        UnsyncedClock = "NVTX_TIMESTAMP_TYPE_NONE before it has sync points",
        /// A time lies before this machine's clock began, or beyond its range.
        DistantTime = "a time before the system's start",
        /// This processor's counter cannot be read.
        CycleCounter = "NVTX_TIMESTAMP_TYPE_CPU_TSC on this processor",
        /// It has no sync points.
        PhysicalCycleCounter = "NVTX_TIMESTAMP_TYPE_CPU_TSC_NONVIRTUALIZED",
        /// It stands still while the process waits, and has no sync points.
        ProcessCpuTime = "NVTX_TIMESTAMP_TYPE_CPU_CLOCK_GETTIME_PROCESS_CPUTIME_ID",
        /// It stands still while the thread waits, and has no sync points.
        ThreadCpuTime = "NVTX_TIMESTAMP_TYPE_CPU_CLOCK_GETTIME_THREAD_CPUTIME_ID",
        /// It stands still while the process waits, and has no sync points.
        CClock = "NVTX_TIMESTAMP_TYPE_C_CLOCK",
        /// Each C++ library gives it another epoch, and it has no sync points.
        FileClock = "NVTX_TIMESTAMP_TYPE_CPP_FILE_CLOCK",
        /// It has no sync points.
        GpuTimer = "NVTX_TIMESTAMP_TYPE_GPU_GLOBALTIMER",
        /// The clock is one of another operating system, or of a later NVTX, and has no sync
        /// points.
        ForeignClock = "an NVTX_TIMESTAMP_TYPE that this system lacks",
    }
}
