//! What Nsight Systems ignores: resources, object names, locks and memory.

use nvtx::Domain;
use nvtx::memory::Heap;
use nvtx::resource::{Object, Resource};
use nvtx::sync::Mutex;
use nvtx_tests::program;

#[test]
fn resources_and_objects_are_named() {
    let outcome = program(|| {
        drop(Resource::handle(Domain::global(), 5, "file"));
        drop(Resource::pointer(
            Domain::global(),
            0x40 as *const u8,
            c"buffer",
        ));
        for object in [
            Object::CudaDevice(1),
            Object::CuStream(0x50 as _),
            Object::ClCommandQueue(0x60 as _),
        ] {
            unsafe { object.set_name("object") };
        }
    })
    .raw_tool("answer=9")
    .run();
    let expected = [
        r#"DomainResourceCreate(0x0, 0x10002:0x5 "file")"#,
        "DomainResourceDestroy(0x9)",
        r#"DomainResourceCreate(0x0, 0x10001:0x40 "buffer")"#,
        "DomainResourceDestroy(0x9)",
        r#"NameCudaDeviceA(1, "object")"#,
        r#"NameCuStreamA(0x50, "object")"#,
        r#"NameClCommandQueueA(0x60, "object")"#,
    ];
    assert_eq!(outcome.calls(), expected);
}

#[test]
fn a_mutex_reports_each_step_in_order_and_locks_with_or_without_a_tool() {
    let program = program(|| {
        let mutex = Mutex::new("jobs", 1);
        let mut held = mutex.lock();
        *held += 1;
        assert!(mutex.try_lock().is_none(), "a held lock was taken again");
        drop(held);
        assert_eq!(mutex.into_inner(), 2);
    });
    program.run();
    let steps = [
        "AcquireStart",
        "AcquireSuccess",
        "AcquireStart",
        "AcquireFailed",
        "Releasing",
        "Destroy",
    ];
    let outcome = program.raw_tool("").run();
    assert_eq!(outcome.calls()[0], r#"DomainSyncUserCreate(0x0, "jobs")"#);
    assert_eq!(
        outcome.calls()[1..],
        steps.map(|step| format!(r##"DomainSyncUser{step}(#"jobs")"##))
    );
}

#[test]
fn a_heap_outlasts_its_regions_and_only_its_use_offers_the_extension() {
    let outcome = program(|| {
        nvtx::plain::mark("before");
        let heap = Heap::new(Domain::global(), 0x1000, 4096, "pool");
        let mut region = heap.region(0x1100, 16);
        drop(heap);
        region.resize(32);
        region.set_name("block");
    })
    .raw_tool("answer=9")
    .run();
    let expected = [
        r#"MarkEx("before")"#,
        r#"MemHeapRegister(0x0, 0x1000+4096 "pool")"#,
        "MemRegionsRegister(0x0, 0x1100+16 in 0x9)",
        "MemRegionsResize(0x0, 0x1100+32)",
        r#"MemRegionsName(0x0, 0x1100 "block")"#,
        "MemRegionsUnregister(0x0, 0x1100)",
        "MemHeapUnregister(0x0, 0x9)",
    ];
    assert_eq!(outcome.calls(), expected);
    assert!(
        outcome.log[5].starts_with("init extension 1 "),
        "{outcome:?}"
    );
}
