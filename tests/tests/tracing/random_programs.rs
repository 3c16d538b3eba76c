//! Random enters, exits, records and closes on several threads, against a model.

use crate::traced;
use nvtx_tests::seeded;
use nvtx_tool::{Captured, Kind, Value};
use nvtx_tracing::{Spans, builder};
use proptest::prelude::*;
use std::sync::mpsc::channel;
use tracing::span::EnteredSpan;
use tracing::{Span, info, info_span};

const THREADS: usize = 3;

#[derive(Clone, Copy, Debug)]
enum Step {
    Enter,
    Exit,
    Record,
    /// Drops the handle, which closes the span once it has been left everywhere, and makes another.
    Replace,
}

type Job = Box<dyn FnOnce(&mut Vec<EnteredSpan>) + Send>;

/// The value of each span around a mark, outermost first. Spans without fields have none.
fn around(seen: &Captured, mark: usize) -> Vec<Option<Value>> {
    let parents = std::iter::successors(seen.records[mark].parent, |&index| {
        seen.records[index].parent
    });
    let mut values: Vec<_> = parents
        .map(|index| seen.records[index].field("id").cloned())
        .collect();
    values.reverse();
    values
}

proptest! {
    #![proptest_config(seeded(96))]

    #[test]
    fn each_thread_is_always_inside_the_spans_it_has_entered(
        steps in prop::collection::vec(
            (
                prop::sample::select(
                    &[Step::Enter, Step::Enter, Step::Exit, Step::Record, Step::Replace][..]
                ),
                0..THREADS,
                0..4_usize
            ),
            0..60
        ),
    ) {
        let (mut expected, mut made) = (Vec::new(), 0);
        let layer = builder().spans(Spans::Both);
        let seen = traced(layer, |capture, dispatch| std::thread::scope(|scope| {
            let (done, wait) = channel();
            let workers = [(); THREADS].map(|()| {
                let (jobs, inbox) = channel::<Job>();
                let (done, handle) = (done.clone(), capture.handle());
                scope.spawn(move || {
                    let _entered = handle.enter();
                    tracing::dispatcher::with_default(dispatch, || {
                        let mut entered = Vec::new();
                        for job in inbox {
                            job(&mut entered);
                            info!("probe");
                            done.send(()).unwrap();
                        }
                    });
                });
                jobs
            });
            let mut make = |slot: usize| -> (Span, Option<Value>) {
                made += 1;
                if slot == 0 {
                    return (info_span!("bare"), None);
                }
                (info_span!("span", id = made, note = tracing::field::Empty), Some(made.into()))
            };
            let mut spans = [0, 1, 2, 3].map(&mut make);
            let mut model = [const { Vec::new() }; THREADS];
            for &(step, thread, slot) in &steps {
                let ((span, id), stack) = (spans[slot].clone(), &mut model[thread]);
                let job: Job = match step {
                    Step::Enter => {
                        stack.push((span.id(), id));
                        Box::new(|entered| entered.push(span.entered()))
                    }
                    Step::Exit if !stack.is_empty() => {
                        // An exit names only the span, so it counts for that span's latest entry.
                        let chosen = &stack[slot % stack.len()];
                        let index = stack.iter().rposition(|entry| entry == chosen).unwrap();
                        stack.remove(index);
                        Box::new(move |entered| drop(entered.remove(index)))
                    }
                    Step::Replace => {
                        spans[slot] = make(slot);
                        Box::new(|_| drop(span))
                    }
                    _ => Box::new(move |_| _ = span.record("note", slot)),
                };
                workers[thread].send(job).unwrap();
                wait.recv().unwrap();
                expected.push(stack.iter().map(|entry| entry.1.clone()).collect::<Vec<_>>());
            }
        }));
        let probes = (0..seen.records.len()).filter(|&index| seen.records[index].name == "probe");
        prop_assert_eq!(probes.map(|mark| around(&seen, mark)).collect::<Vec<_>>(), expected);
        prop_assert_eq!(
            seen.records.iter().filter(|record| record.kind == Kind::Range).count(), made as usize
        );
    }
}
