//! `#[derive(Payload)]`.

use nvtx::{Domain, FutureExt, Payload};
use nvtx_tests::{block_on, program, seeded};
use nvtx_tool::{Record, capture};
use proptest::prelude::*;

#[derive(Payload, Clone, Copy)]
enum Phase {
    Train = 5,
    #[nvtx(rename = "eval")]
    Evaluate = -1,
}

#[derive(Payload)]
struct Everything<'a, 'b> {
    first: &'a str,
    small: u8,
    wide: i64,
    middle: String,
    flag: bool,
    phases: [Phase; 2],
    nothing: [u32; 0],
    #[nvtx(rename = "mean loss")]
    loss: f32,
    #[nvtx(skip)]
    _skipped: Vec<u8>,
    r#type: u128,
    shape: &'b [i16; 3],
    last: std::borrow::Cow<'b, str>,
}

fn everything() -> Everything<'static, 'static> {
    Everything {
        first: "a\0b",
        small: 200,
        wide: -5,
        middle: String::new(),
        flag: true,
        phases: [Phase::Evaluate, Phase::Train],
        nothing: [],
        loss: 0.5,
        _skipped: vec![1],
        r#type: u128::MAX,
        shape: &[1, -2, 3],
        last: "é".into(),
    }
}

pub fn fields(record: &Record) -> String {
    let mut fields: Vec<_> = record.fields.iter().map(ToString::to_string).collect();
    fields.sort();
    fields.join("; ")
}

#[test]
fn every_field_arrives_by_name_whether_sent_now_or_later() {
    let seen = capture(|| {
        let value = everything();
        nvtx::mark!(payload: &value, "mark");
        nvtx::scope!(domain: Domain::named("other"), payload: &value, "scope");
        block_on(async {}.nvtx_range(nvtx::Event::new("future").payload(&value)));
        nvtx::deferred::mark(
            nvtx::Event::new("deferred").payload(&value),
            std::time::Instant::now(),
        );
    });
    assert!(seen.is_balanced() && seen.records.len() == 4, "{seen:?}");
    let expected = format!(
        "first=a\u{FFFD}b; flag=true; last=é; mean loss=0.5; middle=; phases=[eval, Train]; \
         shape=[1, -2, 3]; small=200; type={}; wide=-5",
        u128::MAX
    );
    for record in &seen.records {
        assert_eq!(fields(record), expected, "{}", record.name);
    }
}

#[test]
fn tuple_empty_and_text_only_structs_work() {
    #[derive(Payload)]
    struct Pair(u8, f64);
    #[derive(Payload)]
    struct Unit;
    #[derive(Payload)]
    struct Words(char, &'static std::ffi::CStr);
    let seen = capture(|| {
        (
            nvtx::mark!(payload: &Pair(1, 2.5), ""),
            nvtx::mark!(payload: &Unit, ""),
            nvtx::mark!(payload: &Words('é', c"c"), ""),
        )
            .0
    });
    assert_eq!(
        seen.records.iter().map(fields).collect::<Vec<_>>(),
        ["0=1; 1=2.5", "", "0=é; 1=c"]
    );
}

#[test]
fn a_schema_is_registered_once_per_domain_and_the_event_survives_without_it() {
    let program = program(|| {
        #[derive(Payload)]
        struct Mixed(u8, &'static str, u32);
        for domain in [Domain::global(), Domain::named("d")].repeat(3) {
            nvtx::mark!(domain: domain, payload: &Mixed(1, "a", 2), "m");
        }
    });
    let outcome = program.raw_tool("").run();
    assert_eq!(
        outcome.count(r#"PayloadSchemaRegister(0x0, "0":12@0 "2":16@4)"#),
        1
    );
    assert_eq!(
        (
            outcome.count("PayloadSchemaRegister"),
            outcome.count(r##"MarkEx(#"m" payloads=2)"##)
        ),
        (4, 3)
    );
    assert_eq!(
        program
            .raw_tool("refuse=2")
            .run()
            .count(r##"MarkEx(#"m")"##),
        3
    );
}

proptest! {
    #![proptest_config(seeded(64))]

    #[test]
    fn any_values_round_trip(
        small: u8,
        wide: i64,
        first in "\\PC{0,20}",
        repeats in 0..1200_usize,
    ) {
        let value = Everything {
            first: &first,
            small,
            wide,
            middle: "é".repeat(repeats),
            ..everything()
        };
        let seen = capture(|| nvtx::mark!(payload: &value, "m"));
        let expected = [
            ("first", (*first).into()),
            ("small", u32::from(small).into()),
            ("wide", wide.into()),
            (
                "middle",
                "é".repeat(repeats.min(nvtx::MAX_FIELD_LEN / 2)).into(),
            ),
        ];
        for (name, value) in expected {
            prop_assert_eq!(seen.one("m").field(name), Some(&value));
        }
    }
}
