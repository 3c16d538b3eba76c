//! Ranges, marks and their attributes.

use nvtx::{Category, Color, Domain, Event, RegisteredString};
use nvtx_tests::{program, seeded};
use nvtx_tool::{Kind, capture};
use proptest::prelude::*;

static IO: Domain = Domain::new("io");
static DECODE: Category = Category::new(3, "decode");

#[test]
fn scopes_nest_and_ranges_end_in_any_order_on_any_thread() {
    let seen = capture(|| {
        nvtx::scope!("outer");
        let (first, second) = (nvtx::range!("first"), nvtx::range!("second {}", 1 + 1));
        {
            nvtx::scope!("inner");
            nvtx::mark!("deep");
        }
        std::thread::spawn(|| drop(first)).join().unwrap();
        drop(second);
    });
    assert_eq!(seen.outline(), "outer(first second 2 inner(deep))");
    assert_eq!(
        seen.records
            .iter()
            .map(|record| record.kind)
            .collect::<Vec<_>>()[..2],
        [Kind::Scope, Kind::Range]
    );
    assert!(
        seen.is_balanced() && seen.one("first").end <= seen.one("second 2").end,
        "{seen:?}"
    );
}

#[test]
fn macros_and_functions_carry_the_same_attributes() {
    static NAME: RegisteredString = RegisteredString::new("event");
    let seen = capture(|| {
        nvtx::mark!(payload: 7_u64, color: Color::TEAL, category: DECODE, domain: IO, "event");
        nvtx::scope!(domain: &IO, category: 3, color: 0xFF00_8080, payload: 7, "event");
        let event = |name: nvtx::Name<'static>| {
            Event::new(name)
                .domain(Domain::named("io"))
                .category(&DECODE)
                .color(Color::rgb(0, 128, 128))
                .payload(7_u8)
        };
        nvtx::plain::mark(nvtx::Lazy(|| event("event".into())));
        drop(nvtx::plain::range(event(c"event".into())));
        nvtx::plain::scope(event((&NAME).into()), || ());
        drop(nvtx::plain::push(event(
            RegisteredString::named("event").into(),
        )));
    });
    assert!(seen.is_balanced(), "{seen:?}");
    assert_eq!(
        seen.all("event")
            .iter()
            .map(|record| record.registered)
            .collect::<Vec<_>>(),
        [true, true, false, false, true, true]
    );
    for record in &seen.records {
        let category = record.category.map(|category| (category.id, category.name));
        assert_eq!(
            (record.domain, category, record.color, &record.payload),
            (
                "io",
                Some((3, Some("decode"))),
                Some(0xFF00_8080),
                &Some(7.into())
            )
        );
    }
}

#[test]
fn every_kind_of_number_keeps_its_value() {
    let seen = capture(|| {
        nvtx::mark!(payload: u64::MAX, "");
        nvtx::mark!(payload: i64::MIN, "");
        nvtx::mark!(payload: -3_i8, "");
        nvtx::mark!(payload: 0.5_f32, "");
        nvtx::mark!(payload: 1e300, "");
        nvtx::mark!(payload: true, "");
    });
    let payloads: Vec<_> = seen
        .records
        .into_iter()
        .flat_map(|record| record.payload)
        .collect();
    assert_eq!(
        payloads,
        [
            u64::MAX.into(),
            i64::MIN.into(),
            (-3).into(),
            0.5.into(),
            1e300.into(),
            1.into()
        ]
    );
}

#[test]
fn literals_are_format_strings_and_only_true_literals_are_registered() {
    let seen = capture(|| {
        let x = std::hint::black_box(4);
        nvtx::mark!("{x}");
        nvtx::mark!("{{x}}");
        nvtx::mark!("\x7bx}");
        nvtx::mark!(concat!("a", "b"));
        nvtx::mark!("plain",);
    });
    let names: Vec<_> = seen
        .records
        .iter()
        .map(|record| (&*record.name, record.registered))
        .collect();
    assert_eq!(
        names,
        [
            ("4", false),
            ("{x}", true),
            ("4", false),
            ("ab", true),
            ("plain", true)
        ]
    );
}

#[test]
fn a_sites_statics_do_not_shadow_the_users_names_and_arguments_may_return() {
    const SITE: u32 = 1;
    const HANDLES: u32 = 2;
    fn parse(tool: &str) -> Option<()> {
        nvtx::mark!(payload: SITE, "{SITE} {HANDLES} {}", tool.parse::<u8>().ok()?);
        nvtx::mark!("{SITE}");
        Some(())
    }
    assert_eq!(
        capture(|| assert_eq!((parse("3"), parse("x")), (Some(()), None))).names(),
        ["1 2 3", "1"]
    );
}

#[test]
fn a_literal_is_registered_once_for_each_site_and_domain() {
    let outcome = program(|| {
        fn generic<T>(domain: &'static Domain) {
            nvtx::mark!(domain: domain, category: DECODE, "keyed");
            nvtx::mark!("plain");
            nvtx::mark!("{}", size_of::<T>());
        }
        for domain in [&IO, Domain::named("other"), Domain::global()].repeat(2) {
            generic::<u8>(domain);
            generic::<u16>(domain);
        }
    })
    .raw_tool("")
    .run();
    let registered: Vec<_> = outcome
        .calls()
        .into_iter()
        .filter_map(|call| call.strip_prefix("DomainRegisterStringA"))
        .collect();
    assert_eq!(
        registered,
        [
            r##"(#"io", "keyed")"##,
            r#"(0x0, "plain")"#,
            r##"(#"other", "keyed")"##,
            r#"(0x0, "keyed")"#
        ]
    );
    assert_eq!(
        ["DomainCreateA", "DomainNameCategoryA", "NameCategoryA"].map(|call| outcome.count(call)),
        [2, 2, 1]
    );
}

#[test]
fn threads_are_named_under_their_native_id() {
    let seen = capture(|| {
        nvtx::name_thread!("wörker {}", 2);
        nvtx::mark!("here");
    });
    assert_eq!(seen.one("here").thread_name.as_deref(), Some("wörker 2"));
    #[cfg(target_os = "linux")]
    assert!(
        std::fs::exists(format!("/proc/self/task/{}", seen.one("here").thread)).unwrap(),
        "{seen:?}"
    );
    #[cfg(windows)]
    {
        unsafe extern "system" {
            safe fn GetCurrentThreadId() -> u32;
        }
        assert_eq!(seen.one("here").thread, GetCurrentThreadId());
    }
}

#[test]
fn the_tool_says_which_domains_it_wants() {
    let program = program(|| eprint!("{}", IO.is_enabled()));
    let answers = [
        "",
        "answer=0",
        "answer=0 without=DomainIsEnabled",
        "answer=0 refuse=2",
    ]
    .map(|options| program.raw_tool(options).run().stderr);
    assert_eq!(answers, ["true", "false", "true", "true"]);
}

proptest! {
    #![proptest_config(seeded(64))]

    #[test]
    fn any_nesting_over_domains_arrives_as_written(
        steps in prop::collection::vec(0..4_usize, 0..40),
    ) {
        /// 0 closes a scope, and any other step opens one. Gives the outline that it should make.
        fn walk(steps: &mut impl Iterator<Item = usize>) -> String {
            let mut siblings = Vec::new();
            while let Some(step @ 1..) = steps.next() {
                nvtx::scope!(
                    domain: [Domain::global(), &IO, Domain::named("third")][step - 1], "s{step}"
                );
                siblings.push(format!("s{step}({})", walk(steps)).replace("()", ""));
            }
            siblings.join(" ")
        }
        let mut expected = String::new();
        let seen = capture(|| expected = walk(&mut steps.into_iter()));
        prop_assert!(seen.is_balanced(), "{seen:?}");
        prop_assert_eq!(seen.outline(), expected);
    }
}
