//! Targets without weak symbols, where a tool in the program can attach only from Rust.

pub(crate) fn linked_tool() -> Option<crate::Injection> {
    None
}
