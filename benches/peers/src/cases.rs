//! The cases that both peers have, given each one's way to open a range and a scope.

#[allow(dead_code)]
#[path = "../../src/harness.rs"]
pub mod harness;

macro_rules! cases {
    (
        $set_up:expr,
        |$i:ident| $range_literal:expr,
        $range_format:expr,
        $scope_literal:expr,
        $scope_format:expr
    ) => {
        use cases::harness::{self, repeat, work};

        cases!(@site site_empty, $i, ());
        cases!(@site site_literal, $i, $range_literal);
        cases!(@site site_format, $i, $range_format);

        fn main() {
            harness::main($set_up, |case, count| match case {
                "empty" => repeat(count, work),
                "range-literal" => repeat(count, |$i| cases!(@around $i, $range_literal)),
                "range-format" => repeat(count, |$i| cases!(@around $i, $range_format)),
                "scope-literal" => repeat(count, |$i| cases!(@around $i, $scope_literal)),
                "scope-format" => repeat(count, |$i| cases!(@around $i, $scope_format)),
                "span" => repeat(count, harness::bare_span),
                "span-fields" => repeat(count, harness::span_with_fields),
                "sites" => _ = std::hint::black_box([site_empty, site_literal, site_format]),
                _ => panic!("there is no case {case}"),
            });
        }
    };
    (@around $i:ident, $guard:expr) => {{
        let _guard = $guard;
        work($i);
    }};
    (@site $name:ident, $i:ident, $guard:expr) => {
        #[unsafe(no_mangle)]
        #[inline(never)]
        fn $name($i: u64) -> u64 {
            cases!(@around $i, $guard);
            $i
        }
    };
}
