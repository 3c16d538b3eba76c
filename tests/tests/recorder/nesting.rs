//! Any order of pushes and pops reads back as the client made it, across chunks and past every
//! bound.

use crate::*;
use nvtx::sys::*;
use proptest::prelude::*;
use proptest::strategy::ValueTree;
use proptest::test_runner::TestRunner;
use std::collections::BTreeMap;

/// A domain, whether to push, and how many times.
type Step = (usize, bool, usize);

fn steps() -> Vec<Step> {
    let step = (
        0..3_usize,
        any::<bool>(),
        prop_oneof![30 => 1..4_usize, 1 => 500..900_usize],
    );
    prop::collection::vec(step, 3000)
        .new_tree(&mut TestRunner::new(nvtx_tests::seeded(1)))
        .unwrap()
        .current()
}

/// Each range is named after its domain and its depth there.
#[test]
fn interleaved_and_very_deep_stacks_keep_each_range_with_its_own_pop() {
    let program = program(|| unsafe {
        let domains = [
            std::ptr::null_mut(),
            nvtxDomainCreateA(c"one".as_ptr()),
            nvtxDomainCreateA(c"two".as_ptr()),
        ];
        let mut depths = [0; 3];
        for (domain, is_push, times) in steps() {
            for _ in 0..if is_push {
                times
            } else {
                times.min(depths[domain])
            } {
                let name =
                    std::ffi::CString::new(format!("{domain} {}", depths[domain] % 7)).unwrap();
                let message = nvtxMessageValue_t {
                    ascii: name.as_ptr(),
                };
                let (version, size) = (NVTX_VERSION, NVTX_EVENT_ATTRIB_STRUCT_SIZE);
                let event = nvtxEventAttributes_t {
                    version,
                    size,
                    messageType: 1,
                    message,
                    ..nvtxEventAttributes_t::ZERO
                };
                let answer = if is_push {
                    nvtxDomainRangePushEx(domains[domain], &event)
                } else {
                    nvtxDomainRangePop(domains[domain])
                };
                depths[domain] = if is_push {
                    depths[domain] + 1
                } else {
                    depths[domain] - 1
                };
                assert!(answer >= 0, "the answer was {answer}");
            }
        }
    });
    by_hand(&program).run();
    let (mut depths, mut closed) = ([0; 3], BTreeMap::new());
    for (domain, is_push, times) in steps() {
        let after = if is_push {
            depths[domain] + times
        } else {
            depths[domain].saturating_sub(times)
        };
        for depth in after..depths[domain] {
            *closed.entry(format!("{domain} {}", depth % 7)).or_insert(0) += 1;
        }
        depths[domain] = after;
    }
    let report = convert(&program).unwrap();
    assert_eq!(
        report
            .rows
            .iter()
            .map(|row| (row.name.clone(), row.count))
            .collect::<BTreeMap<_, _>>(),
        closed
    );
    assert_eq!(
        (report.open.len(), report.notes),
        (depths.iter().sum(), vec![])
    );
}

#[test]
fn depths_are_answered_for_each_domain_and_stray_closings_are_counted() {
    let program = program(|| unsafe {
        let first = nvtx::range_push!("a");
        let other = nvtx::plain::push(nvtx::Event::new("b").domain(nvtx::Domain::named("other")));
        assert_eq!(
            [
                first,
                nvtx::range_push!("c"),
                nvtx::range_pop!(),
                nvtx::range_pop!(),
                nvtxRangePop()
            ],
            [0, 1, 1, 0, -1]
        );
        drop(other);
        for id in [nvtxRangeStartA(c"d".as_ptr()); 2] {
            nvtxRangeEnd(id);
        }
    });
    by_hand(&program).run();
    let report = convert(&program).unwrap();
    assert_eq!(
        ["a", "b", "c", "d"].map(|name| count(&report, name)),
        [1; 4]
    );
    assert!(
        report.notes[0].ends_with("pop with no push (1 times)")
            && report.notes[1].contains("not open (1 times)"),
        "{report}"
    );
}

#[test]
fn names_of_every_length_and_a_renamed_category_are_kept_apart() {
    let name = |len: usize, odd_one: usize| {
        (0..len)
            .map(|place| if place == odd_one { 'y' } else { 'x' })
            .collect::<String>()
    };
    let names = || (1..42).flat_map(move |len| (0..len).map(move |odd_one| name(len, odd_one)));
    let program = program(|| {
        for name in (0..2).flat_map(|_| names()) {
            nvtx::plain::mark(&name);
        }
        for category in ["first name", "second name"] {
            nvtx::Domain::global().name_category(3, category);
            nvtx::mark!(category: 3, "categorised");
        }
    });
    by_hand(&program).run();
    let report = convert(&program).unwrap();
    assert!(names().all(|name| count(&report, &name) == 2), "{report}");
    let trace =
        String::from_utf8_lossy(&std::fs::read(program.path("trace")).unwrap()).into_owned();
    assert!(
        trace.contains("first name") && trace.contains("second name"),
        "the trace lacks one of the names"
    );
}
