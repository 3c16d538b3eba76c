//! `set_enabled`: whenever it is flipped, the tool sees whole ranges and nothing else.

use nvtx::FutureExt;
use nvtx_tests::{poll_once, program, seeded};
use proptest::prelude::*;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use tracing_subscriber::prelude::*;

#[test]
fn while_it_is_off_nothing_is_sent_or_evaluated() {
    static DEPTH: nvtx::Counter<i64> = nvtx::Counter::new("depth");
    let outcome = program(|| {
        tracing_subscriber::registry()
            .with(nvtx_tracing::layer())
            .init();
        nvtx::set_enabled(false);
        let never = || -> u32 { std::process::abort() };
        nvtx::scope!("scope {}", never());
        nvtx::mark!("mark {}", never());
        nvtx::range_end!(nvtx::range_start!("started"));
        (nvtx::range_push!("pushed"), nvtx::range_pop!());
        DEPTH.sample(1);
        tracing::info_span!("span", value = never()).in_scope(|| ());
        assert!(!nvtx::status().is_enabled, "{}", nvtx::status());
        nvtx::set_enabled(true);
        tracing::info!("on again");
    })
    .raw_tool("")
    .run();
    let is_event = |call: &&&str| {
        ["Range", "Mark", "Sample"]
            .iter()
            .any(|word| call.contains(word))
    };
    let events: Vec<_> = outcome
        .calls()
        .iter()
        .filter(is_event)
        .map(|call| call.contains("on again"))
        .collect();
    assert_eq!(events, [true], "{:?}", outcome.calls());
}

/// One range of each kind that can be held open. Those that nest close in reverse.
enum Open {
    Pushed,
    Started(i32),
    Guard(#[allow(dead_code)] Box<dyn std::any::Any>),
}

fn open(kind: u8, name: &str) -> Open {
    let guard = |guard| Open::Guard(guard);
    match kind {
        0 => (nvtx::range_push!("{name}"), Open::Pushed).1,
        1 => Open::Started(nvtx::range_start!("{name}")),
        2 => guard(Box::new(nvtx::range!("{name}"))),
        3 => guard(Box::new(nvtx::plain::push(name))),
        4 => guard(Box::new(
            tracing::info_span!("span", nvtx.name = name).entered(),
        )),
        _ => {
            let mut future = Box::pin(std::future::pending::<()>().nvtx_range(name));
            poll_once(future.as_mut());
            guard(Box::new(future))
        }
    }
}

fn close(range: Open) {
    match range {
        Open::Pushed => _ = nvtx::range_pop!(),
        Open::Started(id) => _ = nvtx::range_end!(id),
        Open::Guard(_) => {}
    }
}

#[test]
fn a_range_is_seen_whole_if_it_opened_while_on_and_else_not_at_all() {
    program(|| {
        drop(nvtx_tool::Capture::start().unwrap());
        tracing_subscriber::registry()
            .with(nvtx_tracing::layer())
            .init();
        proptest!(seeded(300), |(steps in prop::collection::vec(0..11_u8, 0..40))| {
            let (mut stack, mut expected, mut is_on) = (Vec::new(), Vec::new(), true);
            nvtx::set_enabled(true);
            let seen = nvtx_tool::capture(|| {
                for (number, step) in steps.iter().enumerate() {
                    match step {
                        0..6 => {
                            expected.extend(is_on.then(|| number.to_string()));
                            stack.push(open(*step, &number.to_string()));
                        }
                        6..9 => stack.pop().into_iter().for_each(close),
                        _ => {
                            is_on = !is_on;
                            nvtx::set_enabled(is_on);
                        }
                    }
                }
                stack.into_iter().rev().for_each(close);
            });
            prop_assert!(seen.is_balanced(), "{seen:#?}");
            prop_assert_eq!(
                seen.records.iter().map(|record| record.name.clone()).collect::<Vec<_>>(), expected
            );
        });
    })
    .run();
}

#[test]
fn flips_from_another_thread_leave_every_range_closed() {
    let outcome = program(|| {
        tracing_subscriber::registry()
            .with(nvtx_tracing::layer())
            .init();
        let is_done = AtomicBool::new(false);
        std::thread::scope(|scope| {
            scope.spawn(|| {
                while !is_done.load(Relaxed) {
                    nvtx::set_enabled(!nvtx::status().is_enabled);
                    std::thread::yield_now();
                }
            });
            for _ in 0..1500 {
                let ranges: Vec<_> = (0..6).map(|kind| open(kind, "range")).collect();
                ranges.into_iter().rev().for_each(close);
            }
            is_done.store(true, Relaxed);
        });
        nvtx::set_enabled(true);
        for kind in 0..6 {
            close(open(kind, "last"));
        }
    })
    .raw_tool("")
    .run();
    let count = |word: &str| {
        outcome
            .log
            .iter()
            .filter(|call| call.split('(').next().unwrap().contains(word))
            .count()
    };
    assert_eq!(
        (count("RangePush"), count("RangeStart")),
        (count("RangePop"), count("RangeEnd"))
    );
    assert_eq!(
        outcome
            .log
            .iter()
            .filter(|call| call.contains("Range") && call.contains("last"))
            .count(),
        6
    );
}

#[test]
fn raw_pushes_are_paired_within_their_domains() {
    program(|| {
        let seen = nvtx_tool::capture(|| unsafe {
            let [first, second] =
                [c"first", c"second"].map(|name| nvtx::sys::nvtxDomainCreateA(name.as_ptr()));
            let attributes = nvtx::sys::nvtxEventAttributes_t {
                version: 3,
                size: nvtx::sys::NVTX_EVENT_ATTRIB_STRUCT_SIZE,
                ..std::mem::zeroed()
            };
            nvtx::sys::nvtxDomainRangePushEx(first, &attributes);
            nvtx::set_enabled(false);
            nvtx::sys::nvtxDomainRangePushEx(second, &attributes);
            nvtx::sys::nvtxDomainRangePop(first);
            nvtx::sys::nvtxDomainRangePop(second);
        });
        assert!(seen.is_balanced() && seen.records.len() == 1, "{seen:#?}");
    })
    .run();
}

#[test]
fn a_flip_on_a_thread_with_no_subscriber_silences_no_other_layer() {
    program(|| {
        let logger = tracing_subscriber::fmt::layer().with_writer(std::io::sink);
        let _scoped = tracing_subscriber::registry()
            .with(logger)
            .with(nvtx_tracing::layer())
            .set_default();
        for is_enabled in [false, true, false] {
            std::thread::spawn(move || nvtx::set_enabled(is_enabled))
                .join()
                .unwrap();
            assert!(
                !tracing::info_span!("span").is_disabled(),
                "the span is disabled"
            );
        }
    })
    .raw_tool("")
    .run();
}
