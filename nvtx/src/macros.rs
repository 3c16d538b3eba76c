//! The macros. Each begins by reading the *gate*, one word that is 0 once it is known that no
//! tool wants events (`nvtx-sys/src/gate`).
//!
//! A bare literal, as in `range!("kernel")`, leaves that to `CachedSite::send` in `site/cached.rs`.
//! Every other form reads the gate here, and then calls one function in `site/general.rs`.

/// Starts a range that ends when the returned [`RangeGuard`](crate::RangeGuard) is dropped.
///
/// The guard is `Send`, may be dropped in any order and may be held across an `.await`.
///
/// ```
/// # let (i, bytes) = (3, 4096_u64);
/// static IO: nvtx::Domain = nvtx::Domain::new("io");
///
/// let _kernel = nvtx::range!("kernel");
/// let _read = nvtx::range!(domain: IO, color: nvtx::Color::TEAL, payload: bytes, "read {i}");
/// ```
///
/// The name is a format string. Any of these keys may come before it, in any order:
///
/// | Key | Takes |
/// |---|---|
/// | `domain:` | a static [`Domain`](crate::Domain), or a `&'static Domain` |
/// | `category:` | a static [`Category`](crate::Category), or a `u32` |
/// | `color:` | a [`Color`](crate::Color), or a `u32` as `0xRRGGBB` or `0xAARRGGBB` |
/// | `payload:` | a number, or a reference to a struct that derives [`Payload`](trait@crate::Payload) |
///
/// With no tool attached, neither keys nor format arguments are evaluated.
#[macro_export]
macro_rules! range {
    ($($event:tt)*) => {
        $crate::__cached_or_event!(Start, $($event)*)
    };
}

/// Opens a range on this thread's stack until the end of the enclosing block. Such ranges nest.
///
/// It takes the keys of [`range!`].
///
/// ```
/// fn load(shard: u32) {
///     nvtx::scope!("load");
///     nvtx::scope!(payload: shard, "decode"); // inside "load"
/// }
/// # load(1);
/// ```
///
/// Do not hold one across an `.await`. The compiler stops that only where the future must be
/// `Send`; elsewhere other tasks would run inside the range and close it out of turn. Async code
/// wants [`range!`] or `#[annotate]`. A stray [`range_pop!`](crate::range_pop) also closes it
/// early.
#[macro_export]
macro_rules! scope {
    ($($event:tt)*) => {
        let _scope: $crate::ScopeGuard = $crate::__cached_or_event!(Push, $($event)*);
    };
}

/// Marks a moment. It takes the keys of [`range!`].
///
/// ```
/// nvtx::mark!("checkpoint");
/// nvtx::mark!(payload: 0.25, "loss after epoch {}", 3);
/// ```
#[macro_export]
macro_rules! mark {
    ($($event:tt)*) => {
        $crate::__cached_or_event!(Mark, $($event)*)
    };
}

/// Names the current thread in the profiler.
///
/// ```
/// # let n = 1;
/// nvtx::name_thread!("worker {n}");
/// ```
///
/// With no tool the name is kept for a recording that begins later, if its arguments are only
/// variables and their fields. Any other argument is not evaluated then, so for such a name use
/// [`plain::name_thread`](crate::plain::name_thread).
#[macro_export]
macro_rules! name_thread {
    ($name:literal $(, $variable:ident $(.$field:tt)*)* $(,)?) => {
        $crate::plain::name_thread(::core::format_args!($name $(, $variable $(.$field)*)*))
    };
    ($($name:tt)*) => {
        if $crate::__private::is_tool_present() {
            $crate::plain::name_thread(::core::format_args!($($name)*))
        }
    };
}

/// Opens a range on this thread's stack until [`range_pop!`](crate::range_pop). [`scope!`] is
/// harder to misuse.
///
/// Returns the depth as the tool reports it, which Nsight Systems does not, or -2 with no tool.
#[macro_export]
macro_rules! range_push {
    ($($name:tt)*) => {
        if let ::core::option::Option::Some(tool) = $crate::__private::Attached::for_push(0) {
            let action = $crate::__private::PushUnguarded;
            $crate::__private::send_formatted(
                action, tool, (), $crate::__handles!(), ::core::format_args!($($name)*)
            )
        } else {
            $crate::sys::NVTX_NO_PUSH_POP_TRACKING
        }
    };
}

/// Closes this thread's innermost range in the global domain, and returns its depth as
/// [`range_push!`] does.
#[macro_export]
macro_rules! range_pop {
    () => {
        $crate::__private::_range_pop()
    };
}

/// Starts a range and returns the `i32` to give to [`range_end!`](crate::range_end), which is 0
/// with no tool. [`range!`] is harder to misuse.
#[macro_export]
macro_rules! range_start {
    ($($name:tt)*) => {
        $crate::__event!($crate::__private::StartUnguarded, 0_i32, (), @name $($name)*)
    };
}

/// Ends a range of [`range_start!`]'s, on any thread. Returns 0.
#[macro_export]
macro_rules! range_end {
    ($id:expr) => {
        $crate::__private::_range_end($id)
    };
}

/// Sends a bare literal with no braces down the shortest path, and all else to `__event!`.
#[doc(hidden)]
#[macro_export]
macro_rules! __cached_or_event {
    ($action:ident, $name:literal $(,)?) => {
        if const { $crate::__private::is_plain($name) } {
            static SITE: $crate::__private::CachedSite =
                $crate::__private::CachedSite::new(|| $name, $crate::__origin!());
            SITE.send::<$crate::__private::$action>()
        } else {
            $crate::__event!(
                $crate::__private::$action, ::core::default::Default::default(), (), $name
            )
        }
    };
    ($action:ident, $($event:tt)*) => {
        $crate::__event!(
            $crate::__private::$action, ::core::default::Default::default(), (), $($event)*
        )
    };
}

/// Gathers the keys into nested pairs, then performs the action if a tool is attached.
#[doc(hidden)]
#[macro_export]
macro_rules! __event {
    ($action:expr, $idle:expr, $keys:expr, domain: $value:expr, $($rest:tt)*) => {
        $crate::__event!($action, $idle, ($keys, $crate::__private::domain(&$value)), $($rest)*)
    };
    ($action:expr, $idle:expr, $keys:expr, category: $value:expr, $($rest:tt)*) => {
        $crate::__event!($action, $idle, ($keys, $crate::__private::category(&$value)), $($rest)*)
    };
    ($action:expr, $idle:expr, $keys:expr, color: $value:expr, $($rest:tt)*) => {
        $crate::__event!($action, $idle, ($keys, $crate::__private::color($value)), $($rest)*)
    };
    ($action:expr, $idle:expr, $keys:expr, payload: $value:expr, $($rest:tt)*) => {
        $crate::__event!($action, $idle, ($keys, $crate::__private::payload($value)), $($rest)*)
    };
    ($action:expr, $idle:expr, $keys:expr, $key:ident: $($rest:tt)*) => {
        ::core::compile_error!(::core::concat!(
            "cannot use `", ::core::stringify!($key),
            ":` here: write any of `domain:`, `category:`, `color:` and `payload:`, then the name"
        ))
    };
    // The statics stand in blocks of their own, where they cannot shadow a name in the arguments.
    ($action:expr, $idle:expr, $keys:expr, @function $probe:ident) => {
        if let ::core::option::Option::Some(tool) = $crate::__private::Attached::get() {
            $crate::__private::send_function($action, tool, $keys, $crate::__handles!(), $probe)
        } else {
            $idle
        }
    };
    ($action:expr, $idle:expr, $keys:expr, @name $($name:tt)*) => {
        if let ::core::option::Option::Some(tool) = $crate::__private::Attached::get() {
            $crate::__private::send_formatted(
                $action, tool, $keys, $crate::__handles!(), ::core::format_args!($($name)*)
            )
        } else {
            $idle
        }
    };
    ($action:expr, $idle:expr, $keys:expr, $($name:tt)*) => {
        $crate::__event!($action, $idle, $keys, @name $($name)*)
    };
}

#[doc(hidden)]
#[macro_export]
macro_rules! __handles {
    () => {{
        static HANDLES: $crate::__private::NameSite =
            $crate::__private::NameSite::new($crate::__origin!());
        &HANDLES
    }};
}

/// Where the outermost macro stands.
#[doc(hidden)]
#[macro_export]
macro_rules! __origin {
    () => {
        ::core::concat!(::core::file!(), ":", ::core::line!())
    };
}
