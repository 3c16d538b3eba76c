//! Code written for `nvtx` 1.3.

use nvtx_tests::program;

/// Uses every macro and hidden function with the types that 1.3 gave them.
fn old_code() -> [i32; 2] {
    fn shared<T: Send + Sync + Unpin + std::panic::UnwindSafe + std::panic::RefUnwindSafe>(_: T) {}
    let depths = [nvtx::range_push!("push {}", 1), nvtx::range_pop!()];
    let id: i32 = nvtx::range_start!("start");
    let _: i32 = nvtx::range_end!(id);
    shared::<nvtx::RangeGuard>(nvtx::range!("guard"));
    let ((), ()) = (nvtx::mark!("mark"), nvtx::name_thread!("thread"));

    use nvtx::__private::*;
    let _: [i32; 3] = [
        _range_push(1),
        _range_pop(),
        _range_end(_range_start("hidden")),
    ];
    let ((), ()) = (_mark(2.5), _name_thread('t'));
    depths
}

#[test]
fn importing_a_macro_brings_no_function_along() {
    use nvtx::mark;
    fn mark() {
        mark!("own");
    }
    assert_eq!(nvtx_tool::capture(mark).names(), ["own"]);
}

#[test]
fn it_compiles_and_gets_the_tools_depths() {
    let program = program(|| eprint!("{:?}", old_code()));
    assert_eq!(program.run().stderr, "[-2, -2]");
    let outcome = program.raw_tool("").run();
    assert_eq!(outcome.stderr, "[7, 7]");
    let counts = [
        "RangePushEx",
        "RangePop",
        "RangeStartEx",
        "RangeEnd",
        "MarkEx",
        "NameOsThreadA",
    ]
    .map(|call| outcome.count(call));
    assert_eq!(counts, [2, 2, 3, 3, 2, 2]);
}

#[test]
fn wide_ids_come_back_whole_and_once() {
    let outcome = program(|| {
        let first = nvtx::range_start!("first");
        nvtx::range_end!(first);
        let ids: Vec<i32> = (0..2500).map(|_| nvtx::range_start!("many")).collect();
        nvtx::range_end!(first);
        std::thread::scope(|scope| {
            ids.chunks(700).for_each(|ids| {
                drop(scope.spawn(|| ids.iter().for_each(|&id| _ = nvtx::range_end!(id))))
            })
        });
    })
    .raw_tool("")
    .run();
    let mut ends: Vec<_> = outcome
        .calls()
        .into_iter()
        .filter(|call| call.starts_with("RangeEnd"))
        .collect();
    ends.sort();
    assert_eq!(
        ends,
        (1..=2501)
            .map(|id| format!("RangeEnd({:#x})", (1_u64 << 40) + id))
            .collect::<Vec<_>>()
    );
}

#[test]
fn any_id_is_ended_as_the_tool_gave_it() {
    let program = program(|| _ = nvtx::range_end!(nvtx::range_start!("range")));
    for id in [0, 1, i32::MAX as u64, 1 << 31, u64::MAX - 1] {
        assert_eq!(
            program
                .raw_tool(&format!("answer={id}"))
                .run()
                .log
                .last()
                .unwrap(),
            &format!("RangeEnd({id:#x})")
        );
    }
}
