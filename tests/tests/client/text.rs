//! Any text is safe.

use nvtx::MAX_NAME_LEN;
use nvtx_tests::seeded;
use nvtx_tool::capture;
use proptest::prelude::*;
use std::fmt::{self, Display, Formatter};

struct Shown(fn(&mut Formatter<'_>) -> fmt::Result);

impl Display for Shown {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        self.0(f)
    }
}

/// The longest run of whole characters that fits.
fn expected(text: &str) -> String {
    let mut len = 0;
    let fits = |c: &char| {
        len += c.len_utf8();
        len <= MAX_NAME_LEN
    };
    text.replace('\0', "\u{FFFD}")
        .chars()
        .take_while(fits)
        .collect()
}

proptest! {
    #![proptest_config(seeded(128))]

    #[test]
    fn a_nul_is_replaced_and_a_long_name_is_cut_between_characters(
        padding in prop_oneof![0..9_usize, MAX_NAME_LEN - 30..MAX_NAME_LEN + 2],
        pieces in prop::collection::vec("[a\0é€😀]{0,6}", 3),
    ) {
        let padding = "x".repeat(padding);
        let whole = padding.clone() + &pieces.concat();
        let seen = capture(|| {
            nvtx::plain::mark(&whole);
            nvtx::mark!("{padding}{}{}{}", pieces[0], pieces[1], pieces[2]);
            nvtx::plain::mark(nvtx::RegisteredString::named(&whole));
        });
        prop_assert!(seen.faults.is_empty(), "{seen:?}");
        prop_assert_eq!(seen.names(), vec![expected(&whole); 3]);
    }

    #[test]
    fn any_c_string_arrives_as_utf8(bytes in prop::collection::vec(1..=255_u8, 0..24)) {
        let seen = capture(|| nvtx::plain::mark(&std::ffi::CString::new(bytes.clone()).unwrap()));
        prop_assert!(seen.faults.is_empty(), "{seen:?}");
        prop_assert_eq!(seen.names(), [String::from_utf8_lossy(&bytes)]);
    }
}

#[test]
fn a_nul_in_a_literal_is_replaced() {
    assert_eq!(capture(|| nvtx::mark!("a\0b")).names(), ["a\u{FFFD}b"]);
}

#[test]
fn a_display_that_fails_panics_or_annotates_leaves_ranges_balanced() {
    struct Bomb;
    impl Drop for Bomb {
        fn drop(&mut self) {
            std::panic::resume_unwind(Box::new(()));
        }
    }
    let seen = capture(|| {
        nvtx::scope!("fails {}", Shown(|_| Err(fmt::Error)));
        nvtx::scope!(
            "panics {}",
            Shown(|_| std::panic::resume_unwind(Box::new(Bomb)))
        );
        nvtx::scope!(
            "calls {}",
            Shown(|f| {
                nvtx::scope!("from {}", String::from("Display"));
                f.write_str("back")
            })
        );
    });
    assert_eq!(seen.outline(), "fails (panics (from Display calls back))");
    assert!(seen.is_balanced(), "{seen:?}");
}

#[test]
fn a_display_that_unwraps_is_not_made_to_fail_by_the_cut() {
    static FINISHED: std::sync::Once = std::sync::Once::new();
    capture(|| {
        nvtx::mark!(
            "{}",
            Shown(|f| write!(f, "{:50000}", "").map(|()| FINISHED.call_once(|| ())))
        )
    });
    assert!(FINISHED.is_completed(), "the formatting never finished");
}

#[test]
fn an_endless_display_is_stopped() {
    let seen = capture(|| {
        nvtx::mark!(
            "{}",
            Shown(|f| loop {
                f.write_str("€")?
            })
        )
    });
    assert_eq!(seen.names(), ["€".repeat(MAX_NAME_LEN / 3)]);
}
