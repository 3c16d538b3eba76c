//! Names, fields, attributes and events.

use crate::traced;
use nvtx_tests::program;
use nvtx_tool::{Kind, Record, capture};
use nvtx_tracing::{Domains, Fields, builder};
use std::fmt::{self, Debug, Formatter};
use tracing::field::Empty;
use tracing::{error, info, info_span, warn};
use tracing_subscriber::prelude::*;

fn fields(record: &Record) -> String {
    record
        .fields
        .iter()
        .map(|field| format!("{}={:?}", field.name, field.value))
        .collect::<Vec<_>>()
        .join(" ")
}

#[test]
fn fields_keep_their_names_types_and_order() {
    let seen = traced(builder(), |_, _| {
        info_span!(
            "span",
            text = "a",
            signed = -1,
            shown = ?Some(2),
            unsigned = u64::MAX,
            absent = Empty,
            float = 0.5,
            flag = true
        )
        .in_scope(|| ());
        info!(before = "b", count = 3, "done in {} steps", 4);
    });
    assert_eq!(
        fields(seen.one("span")),
        concat!(
            r#"text=Text("a") signed=Int(-1) shown=Text("Some(2)") "#,
            "unsigned=Int(18446744073709551615) float=Float(0.5) flag=Bool(true)",
        )
    );
    assert_eq!(
        fields(seen.one("done in 4 steps")),
        r#"before=Text("b") count=Int(3)"#
    );
}

#[test]
fn a_field_recorded_inside_a_span_is_a_mark_and_joins_later_entries() {
    let seen = traced(builder(), |_, _| {
        let span = info_span!("span", early = Empty, late = Empty, changed = 1);
        span.record("early", 1);
        span.in_scope(|| _ = span.record("late", "x").record("changed", "two"));
        span.in_scope(|| ());
    });
    assert_eq!(
        (&*seen.outline(), seen.records[1].kind),
        ("span(span span) span", Kind::Mark)
    );
    let expected = [
        "changed=Int(1) early=Int(1)",
        r#"late=Text("x")"#,
        r#"changed=Text("two")"#,
        r#"early=Int(1) late=Text("x") changed=Text("two")"#,
    ];
    assert_eq!(
        seen.records.iter().map(fields).collect::<Vec<_>>(),
        expected
    );
}

#[test]
fn nvtx_fields_set_attributes() {
    let seen = traced(builder(), |_, _| {
        info_span!(
            "hidden",
            nvtx.name = %format_args!("layer {}", 3),
            nvtx.color = "teal",
            nvtx.category = 4,
            nvtx.payload = 2.5
        )
        .in_scope(|| ());
        info!(
            nvtx.name = "named",
            nvtx.color = 0x11_2233,
            nvtx.payload = 7,
            "the message"
        );
        info!(nvtx.color = "no colour", nvtx.category = -1, "unfit");
    });
    let span = seen.one("layer 3");
    assert_eq!(
        (
            span.color,
            span.category.unwrap().id,
            &span.payload,
            span.fields.len()
        ),
        (Some(0xFF00_8080), 4, &Some(2.5.into()), 0)
    );
    let event = seen.one("named");
    assert_eq!(
        (event.color, &event.payload, &*fields(event)),
        (
            Some(0xFF11_2233),
            &None,
            r#"message=Text("the message") nvtx.payload=Int(7)"#
        )
    );
    assert_eq!(
        fields(seen.one("unfit")),
        r#"nvtx.color=Text("no colour") nvtx.category=Int(-1)"#
    );
}

#[test]
fn colours_are_stable_and_warnings_and_errors_stand_out() {
    let seen = traced(builder(), |_, _| {
        for _ in 0..2 {
            info_span!(target: "t", "span").in_scope(|| ());
        }
        warn!("warning");
        error!("error");
    });
    let colors: Vec<_> = seen
        .records
        .iter()
        .map(|record| record.color.unwrap())
        .collect();
    assert_eq!(
        colors,
        [
            colors[0],
            colors[0],
            nvtx::Color::ORANGE.into(),
            nvtx::Color::RED.into()
        ]
    );
    assert!(!colors[2..].contains(&colors[0]), "{colors:?}");
}

#[test]
fn fields_can_be_dropped_or_put_in_the_name() {
    for (mode, expected) in [
        (Fields::Dropped, "span(event)"),
        (Fields::InName, "span{n=1 s=a}(event{d=[2]})"),
    ] {
        let seen = traced(builder().fields(mode), |_, _| {
            info_span!("span", n = 1, s = "a", nvtx.category = 2)
                .in_scope(|| info!(d = ?[2], "event"))
        });
        assert_eq!(seen.outline(), expected);
        assert!(
            seen.records.iter().all(|record| record.fields.is_empty())
                && seen.records[0].category.is_some(),
            "{seen:?}"
        );
    }
}

#[test]
fn log_records_are_marks() {
    program(|| {
        let seen = capture(|| {
            tracing_subscriber::registry()
                .with(builder().domains(Domains::PerCrate).build())
                .init();
            log::warn!(target: "other_crate::module", "from {}", "log");
        });
        let mark = seen.one("from log");
        assert_eq!(
            (mark.domain, &*fields(mark), mark.color),
            ("other_crate", "", Some(nvtx::Color::ORANGE.into()))
        );
    })
    .run();
}

#[test]
fn a_debug_that_logs_panics_or_never_ends_harms_nothing() {
    struct Shown(fn(&mut Formatter<'_>) -> fmt::Result);
    impl Debug for Shown {
        fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
            self.0(f)
        }
    }
    fn logs_itself(f: &mut Formatter<'_>) -> fmt::Result {
        tracing::Span::current().record("other", 1);
        info_span!("nested").in_scope(|| info!(again = ?Shown(logs_itself), "logged"));
        f.write_str("ok")
    }
    // A global subscriber, since `tracing` lets only that one be re-entered.
    program(|| {
        let seen = capture(|| {
            tracing_subscriber::registry()
                .with(nvtx_tracing::layer())
                .init();
            let (panics, endless) = (
                Shown(|_| std::panic::resume_unwind(Box::new(()))),
                Shown(|f| {
                    loop {
                        f.write_str("é")?
                    }
                }),
            );
            let span =
                info_span!("span", ?panics, ?endless, logs = ?Shown(logs_itself), other = Empty);
            span.in_scope(|| _ = span.record("logs", tracing::field::debug(Shown(logs_itself))));
        });
        assert!(seen.is_balanced(), "{seen:?}");
        assert_eq!(
            (
                seen.all("logged").len(),
                seen.all("(nested too deeply)").len()
            ),
            (4, 2)
        );
        assert_eq!(
            fields(seen.all("span")[0]),
            format!(
                r#"panics=Text("") endless=Text("{}") logs=Text("ok")"#,
                "é".repeat(500)
            )
        );
    })
    .run();
}
