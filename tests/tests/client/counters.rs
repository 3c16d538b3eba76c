//! Counters.

use nvtx::{Counter, Domain};
use nvtx_tests::program;
use nvtx_tool::{Sample, Tool};

#[derive(nvtx::Payload)]
struct Load {
    busy: bool,
    cores: [f32; 2],
}

fn sample_all() {
    static QUEUE: Domain = Domain::new("queue");
    static DEPTH: Counter<i64> = Counter::new("depth")
        .domain(&QUEUE)
        .unit("jobs")
        .limits(0.0, f64::INFINITY);
    static RATE: Counter<f64> = Counter::new("rate");
    static LOAD: Counter<Load> = Counter::new("load").limits(0.0, 1.0);
    DEPTH.sample(-3);
    DEPTH.sample_with(|| i64::MAX);
    RATE.sample(0.25);
    LOAD.sample(&Load {
        busy: true,
        cores: [0.5, 1.0],
    });
}

#[test]
fn values_arrive_with_their_domain_unit_and_limits() {
    struct Print;
    impl Tool for Print {
        fn sample(
            &self,
            Sample {
                domain,
                name,
                unit,
                limits,
                values,
                ..
            }: &Sample<'_>,
        ) {
            eprintln!(
                "{name}@{} {unit:?} {limits:?} {}",
                domain.name,
                values
                    .iter()
                    .map(ToString::to_string)
                    .collect::<Vec<_>>()
                    .join(" ")
            );
        }
    }
    let outcome = program(|| {
        nvtx_tool::install("print", Print).unwrap();
        sample_all();
    })
    .run();
    let expected = [
        r#"depth@queue Some("jobs") (Some(0.0), None) =-3"#,
        r#"depth@queue Some("jobs") (Some(0.0), None) =9223372036854775807"#,
        "rate@ None (None, None) =0.25",
        "load@ None (Some(0.0), Some(1.0)) busy=1 cores[0]=0.5 cores[1]=1",
    ];
    assert_eq!(outcome.stderr.lines().collect::<Vec<_>>(), expected);
}

#[test]
fn each_is_registered_once_and_uses_what_the_tool_has() {
    let program = program(|| sample_all());
    let counts = |options| {
        let outcome = program.raw_tool(options).run();
        ["CounterRegister", "CounterSampleInt64", "CounterSample("].map(|call| outcome.count(call))
    };
    assert_eq!(
        ["", "without=CounterSampleInt64", "refuse=2", "refuse=4"].map(counts),
        [[3, 2, 1], [3, 0, 3], [2, 2, 0], [0, 0, 0]]
    );
}
