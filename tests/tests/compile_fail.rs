//! Pins the macros' error messages. The compiler's own wording may change with its version.

#[test]
#[ignore = "needs the Rust version that the messages were pinned with, and builds the crate again"]
fn misuse_gets_a_clear_error() {
    let cases = trybuild::TestCases::new();
    cases.compile_fail("tests/compile_fail/*.rs");
    // With a passing case the others are built and not just checked, so constants are evaluated.
    cases.pass("tests/compile_fail/accepted/*.rs");
}
