//! Tools that lack functions, answer oddly, call back or change their slots.

use nvtx::sys::__private::FUNCTIONS;
use nvtx::{Domain, FutureExt};
use nvtx_tests::{block_on, program, seeded};
use proptest::prelude::*;
use std::cell::{Cell, RefCell};
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

fn three_events() {
    static IO: Domain = Domain::new("io");
    nvtx::scope!(domain: IO, color: 1, "s");
    let _range = nvtx::range!("r");
    nvtx::mark!(domain: IO, "m");
}

#[test]
fn the_plainest_function_that_the_tool_has_is_used() {
    let program = program(|| three_events());
    let calls = |only: &str| {
        program
            .raw_tool(&format!("answer=5 only={only}"))
            .run()
            .calls()
            .join(" ")
    };
    assert_eq!(
        calls("MarkA,RangePushA,RangePop,RangeStartA,RangeEnd"),
        r#"RangePushA("s") RangeStartA("r") MarkA("m") RangeEnd(0x5) RangePop()"#
    );
    assert_eq!(
        calls("MarkEx,RangePushEx,RangePop,DomainRangePushEx"),
        r#"RangePushEx("s" color=ff000001) MarkEx("m") RangePop()"#
    );
    assert_eq!(
        calls("DomainRangeStartEx,DomainRangeEnd"),
        r#"DomainRangeStartEx(0x0, "r") DomainRangeEnd(0x0, 0x5)"#
    );
    assert_eq!(calls("RangePop,RangeEnd,DomainRangePop"), "");
}

#[test]
fn null_handles_and_zero_ids_are_ordinary() {
    let outcome = program(|| (0..2).for_each(|_| three_events()))
        .raw_tool("answer=0")
        .run();
    let events = [
        r#"DomainRangePushEx(0x0, "s" color=ff000001)"#,
        r#"RangeStartEx("r")"#,
        "RangeEnd(0x0)",
        "DomainRangePop(0x0)",
    ];
    assert_eq!(events.map(|call| outcome.count(call)), [2; 4]);
    assert_eq!(
        (
            outcome.count("DomainCreateA"),
            outcome.count("DomainRegisterStringA")
        ),
        (1, 3)
    );
}

#[derive(nvtx::Payload)]
struct Fields<'a> {
    text: &'a str,
    flag: bool,
}

/// Every front end, in a domain that the tool has not seen.
fn everything(domain: &'static Domain) {
    let fields = Fields {
        text: "t",
        flag: true,
    };
    nvtx::scope!("plain");
    nvtx::scope!(domain: domain, payload: &fields, "keyed");
    let _ranges = (
        nvtx::range!("plain"),
        nvtx::range!(domain: domain, "computed {domain:p}"),
    );
    nvtx::range_end!(nvtx::range_start!("old"));
    block_on(async {}.nvtx_polls("polls").nvtx_range("whole"));
    let event = nvtx::Event::new("late").domain(domain).payload(&fields);
    nvtx::deferred::range(event, Instant::now(), Instant::now());
    nvtx::deferred::Track::named("track")
        .batch()
        .mark(event, Instant::now());
    nvtx::Counter::<f64>::new("counter")
        .domain(domain)
        .sample(1.0);
    drop(nvtx::sync::Mutex::in_domain(domain, "mutex", ()).lock());
    drop(nvtx::memory::Heap::new(domain, 64, 64, "heap").region(64, 8));
    drop(nvtx::resource::Resource::handle(domain, 1, "resource"));
}

thread_local! {
    static CALLS: RefCell<Vec<String>> = const { RefCell::new(Vec::new()) };
    /// After how many more calls the tool calls back, and after how many it changes its slots.
    static PLAN: Cell<(usize, usize, u128)> = const { Cell::new((0, 0, 0)) };
    static DOMAIN: Cell<&'static Domain> = Cell::new(Domain::named("none yet"));
}

fn has(slots: u128, name: &str) -> bool {
    slots
        >> FUNCTIONS
            .iter()
            .position(|function| &function.name[4..] == name)
            .unwrap()
        & 1
        == 1
}

fn misbehave(call: &str) {
    CALLS.with_borrow_mut(|calls| calls.push(call.into()));
    let (call_back, change, slots) = PLAN.get();
    PLAN.set((call_back.saturating_sub(1), change.saturating_sub(1), slots));
    if change == 1 {
        raw_tool::set_slots(|name| has(slots, name));
    }
    if call_back == 1 {
        everything(DOMAIN.get());
    }
}

#[test]
fn any_slots_answers_callbacks_and_changes_are_survived() {
    program(|| {
        unsafe { std::env::remove_var("RAW_TOOL_LOG") };
        raw_tool::HOOK.set(misbehave).unwrap();
        raw_tool::attach().unwrap();
        let half_or_most = |(a, b, most): (u128, u128, bool)| if most { a | b } else { a };
        let slots = || any::<(u128, u128, bool)>().prop_map(half_or_most);
        let answer = prop_oneof![Just(0), Just(u64::MAX), Just(u64::MAX - 1), any::<u64>()];
        proptest!(seeded(400), |(
            first in slots(),
            later in slots(),
            answer in answer,
            call_back in 0..40_usize,
            change in 0..80_usize
        )| {
            raw_tool::set_slots(|name| has(first, name));
            raw_tool::ANSWER.store(answer, Relaxed);
            PLAN.set((call_back, change, later));
            DOMAIN.set(Box::leak(Box::new(Domain::new("fresh"))));
            everything(DOMAIN.get());

            let calls = CALLS.take();
            prop_assert!(!calls.iter().any(|call| call.contains("null handle")), "{calls:#?}");
            let names = calls.iter().map(|call| call.split('(').next().unwrap());
            let count = |part: &str| names.clone().filter(|name| name.contains(part)).count();
            for (open, close) in [("RangePush", "RangePop"), ("RangeStart", "RangeEnd")] {
                prop_assert!(count(close) <= count(open), "{calls:#?}");
                if has(first, close) && !(1..=calls.len()).contains(&change) {
                    prop_assert_eq!(count(close), count(open), "{:#?}", calls);
                }
            }
        });
    })
    .run();
}
