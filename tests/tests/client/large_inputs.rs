//! Input that is large: no event needs stack, and no lookup needs time, in proportion to it.

use nvtx::{Counter, Domain, Event, FutureExt, Payload};
use nvtx_tests::{block_on, program};
use nvtx_tool::{Value, capture};

/// Runs `work` on a thread with far less stack than the data takes.
fn on_small_stack(work: impl FnOnce() + Send) {
    let thread = std::thread::Builder::new().stack_size(192 << 10);
    std::thread::scope(|scope| thread.spawn_scoped(scope, work).unwrap().join().unwrap());
}

#[test]
fn a_payload_larger_than_the_stack_arrives_whole_by_every_way_of_sending() {
    const LEN: usize = 1 << 20;
    #[derive(Payload)]
    struct Weights {
        values: Box<[f32; LEN]>,
        after: u8,
    }
    program(|| {
        let values = (0..LEN)
            .map(|index| index as f32)
            .collect::<Box<[f32]>>()
            .try_into()
            .unwrap();
        let weights = Weights { values, after: 7 };
        let stream =
            || unsafe { nvtx::cuda::Stream::from_raw(std::ptr::null_mut(), std::ptr::null_mut()) };
        let ways: [fn(&Weights, nvtx::cuda::Stream<'_>); 4] = [
            |weights, _| nvtx::mark!(payload: weights, "event"),
            |weights, stream| drop(nvtx::launch_range!(stream, payload: weights, "event")),
            |weights, _| block_on(async {}.nvtx_polls(Event::new("event").payload(weights))),
            |weights, _| {
                nvtx::deferred::mark(
                    Event::new("event").payload(weights),
                    std::time::Instant::now(),
                )
            },
        ];
        for send in ways {
            on_small_stack(|| {
                let seen = capture(|| send(&weights, stream()));
                let Some(Value::Array(values)) = seen.one("event").field("values") else {
                    panic!("{:?}", seen.faults)
                };
                assert_eq!(
                    (values.len(), &values[LEN - 1]),
                    (LEN, &Value::from((LEN - 1) as f32))
                );
                assert_eq!(seen.one("event").field("after"), Some(&7.into()));
            });
        }
    })
    .run();
}

#[test]
fn a_counter_group_larger_than_the_stack_is_sampled() {
    const LEN: usize = 40_000;
    #[derive(Payload)]
    struct Bins(Box<[u64; LEN]>);
    program(|| {
        static BINS: Counter<Bins> = Counter::new("bins");
        let bins = Bins((0..LEN as u64).collect::<Box<[u64]>>().try_into().unwrap());
        on_small_stack(|| {
            assert_eq!(
                capture(|| BINS.sample(&bins)).one("bins").field("0[39999]"),
                Some(&39_999.into())
            )
        });
    })
    .run();
}

#[test]
fn many_long_strings_in_one_payload_arrive_whole() {
    #[derive(Payload)]
    struct Texts<'a>(
        &'a str,
        &'a str,
        &'a str,
        &'a str,
        &'a str,
        &'a str,
        &'a str,
    );
    let texts = [0, 254, 255, 256, 999, 1000, 1001].map(|len| "x".repeat(len));
    let [a, b, c, d, e, f, g] = texts.each_ref().map(String::as_str);
    let seen = capture(|| nvtx::mark!(payload: &Texts(a, b, c, d, e, f, g), "texts"));
    let lengths: Vec<_> = seen
        .one("texts")
        .fields
        .iter()
        .map(|field| field.value.to_string().len())
        .collect();
    assert_eq!(lengths, [0, 254, 255, 256, 999, 1000, 1000]);
}

/// With a search through the domains this takes many minutes. The benchmark has the figures.
#[test]
fn one_site_keeps_a_registration_for_each_of_very_many_domains() {
    const DOMAINS: usize = 200_000;
    program(|| {
        static CATEGORY: nvtx::Category = nvtx::Category::new(1, "category");
        let domains: Vec<_> = (0..DOMAINS)
            .map(|number| Domain::named(&number.to_string()))
            .collect();
        let seen = capture(|| {
            domains
                .iter()
                .for_each(|&domain| nvtx::mark!(domain: domain, category: CATEGORY, "site"))
        });
        assert_eq!((seen.records.len(), &*seen.faults), (DOMAINS, &[][..]));
        for (number, record) in seen.records.iter().enumerate() {
            let category = record.category.and_then(|category| category.name);
            assert_eq!(
                (record.domain, record.registered, category),
                (&*number.to_string(), true, Some("category"))
            );
        }
    })
    .run();
}
