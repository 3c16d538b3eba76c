//! The event path under a global allocator that counts, and that can itself be instrumented.
#![allow(unsafe_code, clippy::undocumented_unsafe_blocks)]

use nvtx::{Counter, Domain, FutureExt};
use nvtx_tests::{block_on, library, program};
use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use tracing_subscriber::prelude::*;

static DOMAINS: [Domain; 2] = [Domain::new("even"), Domain::new("odd")];
static INSTRUMENTED: AtomicBool = AtomicBool::new(false);
thread_local!(static ALLOCATIONS: Cell<u64> = const { Cell::new(0) });

struct Allocator;

unsafe impl GlobalAlloc for Allocator {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        let _range = INSTRUMENTED.load(Relaxed).then(|| {
            nvtx::mark!("alloc {}", layout.size());
            nvtx::deferred::mark("deferred", std::time::Instant::now());
            nvtx::range!(domain: DOMAINS[layout.size() % 2], payload: layout.size(), "alloc")
        });
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Allocator = Allocator;

fn allocations(work: impl FnOnce()) -> u64 {
    let before = ALLOCATIONS.get();
    work();
    ALLOCATIONS.get() - before
}

fn core_events(name: &str) {
    static CATEGORY: nvtx::Category = nvtx::Category::new(1, "category");
    for domain in &DOMAINS {
        nvtx::scope!("literal");
        let _range =
            nvtx::range!(domain: domain, category: CATEGORY, color: 1, payload: 2, "keyed");
        nvtx::mark!("{name} {}", 1.5);
        nvtx::plain::mark(name);
        nvtx::name_thread!("{name}");
        nvtx::range_end!(nvtx::range_start!("old"));
    }
}

#[derive(nvtx::Payload)]
struct Batch<'a>(&'a str, u32, bool);

#[nvtx::annotate(payload: 1)]
async fn extensions(name: &str) {
    static DEPTH: Counter<i64> = Counter::new("depth");
    static MUTEX: nvtx::sync::Mutex<()> = nvtx::sync::Mutex::new("mutex", ());
    nvtx::mark!(payload: &Batch(name, 1, true), "batch");
    DEPTH.sample(1);
    drop(MUTEX.lock());
    nvtx::deferred::mark("late", std::time::Instant::now());
    let stream =
        unsafe { nvtx::cuda::Stream::from_raw(std::ptr::null_mut(), std::ptr::null_mut()) };
    drop(nvtx::launch_range!(stream, payload: &Batch(name, 1, true), "launch"));
    tracing::info_span!("span").in_scope(|| tracing::info!(name, number = 1, "event {}", 2));
    async {}.nvtx_polls("polls").nvtx_range("whole").await;
}

#[test]
fn the_event_path_allocates_nothing() {
    let program = program(|| {
        let search = allocations(|| _ = nvtx::is_attached());
        assert!(
            search == 0 || nvtx::is_attached() || cfg!(windows),
            "the search allocated {search} times"
        );
        tracing_subscriber::registry()
            .with(nvtx_tracing::layer())
            .init();
        let name = "n".repeat(3000);
        assert_eq!(
            allocations(|| core_events(&name)),
            0,
            "not even the first time"
        );
        block_on(extensions(&name));
        assert_eq!(
            allocations(|| (0..10).for_each(|_| block_on(extensions(&name)))),
            0
        );
    });
    program.run();
    program.env("NVTX_DISABLE", "1").run();
    assert_eq!(program.raw_tool("silent").run().count("init done"), 1);
}

#[test]
fn an_instrumented_allocator_can_make_the_first_call_under_any_tool() {
    let program = program(|| {
        INSTRUMENTED.store(true, Relaxed);
        std::hint::black_box([vec![0_u8; 12_345], vec![0; 12_346]].map(|bytes| bytes.clone()));
        std::thread::spawn(|| core_events("thread")).join().unwrap();
    });
    program.run();
    program.tool("missing").run();
    let outcome = program.raw_tool("").run();
    assert!(
        outcome.count(r#"MarkEx("alloc 12345")"#) > 0 && outcome.count("init done") == 1,
        "{outcome:?}"
    );
    assert_eq!(
        outcome.count("DomainRangeStartEx"),
        outcome.count("DomainRangeEnd")
    );
    program.tool(library("nvtx_record_inject")).run();
}

#[test]
fn a_tool_in_the_process_may_use_an_instrumented_allocator() {
    program(|| {
        INSTRUMENTED.store(true, Relaxed);
        let recording = nvtx_record::start("trace").unwrap();
        std::thread::spawn(|| std::hint::black_box(Vec::<u8>::with_capacity(777)))
            .join()
            .unwrap();
        let report = recording.finish().unwrap();
        assert!(
            report.rows.iter().any(|row| row.name == "alloc 777") && report.notes.is_empty(),
            "{report}"
        );
    })
    .run();
}

#[test]
fn a_capture_works_under_an_instrumented_allocator_and_hangs_no_forked_child() {
    program(|| {
        INSTRUMENTED.store(true, Relaxed);
        let capture = nvtx_tool::Capture::start_everywhere().unwrap();
        std::hint::black_box(Vec::<u8>::with_capacity(777));
        assert_eq!(capture.finish().all("alloc 777").len(), 1);
        INSTRUMENTED.store(false, Relaxed);
        std::thread::spawn(|| (0..1_000_000).for_each(|_| nvtx::mark!("parent")));
        #[cfg(unix)]
        (0..40).for_each(|_| nvtx_tests::in_fork(|| nvtx::mark!("child")));
    })
    .run();
}

#[test]
fn ten_million_distinct_names_leave_memory_flat() {
    program(|| {
        nvtx::mark!("warm");
        #[cfg(target_os = "linux")]
        let before = nvtx_tests::peak_memory();
        assert_eq!(
            allocations(|| (0..10_000_000).for_each(|number| nvtx::mark!("name {number}"))),
            0
        );
        #[cfg(target_os = "linux")]
        assert!(
            nvtx_tests::peak_memory() - before < 4096,
            "the peak rose from {before} to {}",
            nvtx_tests::peak_memory()
        );
    })
    .raw_tool("silent only=MarkEx,DomainRegisterStringA")
    .run();
}
