//! `%p`, `%h` and `%q{VAR}` in the names of outputs, as Nsight Systems has them.

use crate::Result;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf, is_separator};

/// Puts in the process's id, the host's name and the values of variables. Any other `%` stays as it
/// is.
pub(crate) fn expand(path: &Path, process: u32) -> Result<PathBuf> {
    expand_with(path, process, &nvtx_record_writer::host_name(), |name| {
        std::env::var_os(name)
    })
}

fn expand_with(
    path: &Path,
    process: u32,
    host: &str,
    variable: impl Fn(&str) -> Option<OsString>,
) -> Result<PathBuf> {
    let whole = path.as_os_str().as_encoded_bytes();
    let (mut rest, mut expanded) = (whole, Vec::new());
    while let Some((&byte, after_byte)) = rest.split_first() {
        let (value, after): (OsString, _) = match (rest, variable_at(rest)) {
            ([b'%', b'p', after @ ..], _) => (process.to_string().into(), after),
            ([b'%', b'h', after @ ..], _) => (host.into(), after),
            (_, Some((name, after))) => {
                let unset = || {
                    format!(
                        "{} names the variable {name}, which is not set",
                        path.display()
                    )
                };
                (variable(name).ok_or_else(unset)?, after)
            }
            _ => {
                expanded.push(byte);
                rest = after_byte;
                continue;
            }
        };
        let ends_component = after.first().is_none_or(|&byte| is_separator(byte.into()));
        let is_leading_path =
            rest.len() == whole.len() && rest.starts_with(b"%q") && ends_component;
        expanded.extend(if is_leading_path {
            value.into_encoded_bytes()
        } else {
            within_one_name(&value)
        });
        rest = after;
    }
    // SAFETY: this is made of whole `OsStr`s and ASCII, cut only beside ASCII.
    #[allow(unsafe_code)]
    Ok(unsafe { OsString::from_encoded_bytes_unchecked(expanded) }.into())
}

/// The name in a leading `%q{NAME}`, and what follows that.
fn variable_at(text: &[u8]) -> Option<(&str, &[u8])> {
    let inside = text.strip_prefix(b"%q{")?;
    let (name, after) = inside.split_at(inside.iter().position(|&byte| byte == b'}')?);
    Some((
        str::from_utf8(name).ok().filter(|name| !name.is_empty())?,
        &after[1..],
    ))
}

/// A value must not lead to another folder.
fn within_one_name(value: &OsStr) -> Vec<u8> {
    if value == ".." {
        return b"__".into();
    }
    let is_special = |byte: u8| {
        is_separator(byte.into()) || byte.is_ascii_control() || cfg!(windows) && byte == b':'
    };
    value
        .as_encoded_bytes()
        .iter()
        .map(|&byte| if is_special(byte) { b'_' } else { byte })
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    fn expanded(path: &str, value: &str) -> String {
        let variable = |name: &str| (name == "V").then(|| value.into());
        expand_with(path.as_ref(), 7, "node1", variable)
            .map_or_else(|error| error.to_string(), |path| path.display().to_string())
    }

    #[test]
    fn three_patterns_are_known_and_the_rest_stays() {
        assert_eq!(expanded("%h/é%p-%q{V}.json", "3"), "node1/é7-3.json");
        assert_eq!(
            expanded("100% %% %n %q %q{} %q{V", "3"),
            "100% %% %n %q %q{} %q{V"
        );
        assert_eq!(
            expanded("a%q{W}", ""),
            "a%q{W} names the variable W, which is not set"
        );
    }

    #[test]
    fn a_value_is_a_folder_only_at_the_start_and_is_not_expanded_again() {
        assert_eq!(
            expanded("%q{V}/%q{V}.json", "/scratch/%p"),
            "/scratch/%p/_scratch_%p.json"
        );
        assert_eq!(
            [
                expanded("%q{V}.json", "../a"),
                expanded("out/%q{V}/t", "..")
            ],
            [".._a.json", "out/__/t"]
        );
    }

    proptest! {
        #![proptest_config(nvtx_tests::seeded(256))]

        #[test]
        fn no_value_adds_a_folder(
            name in "(%|%p|%q\\{V\\}|\\{|\\}|q|é){0,6}",
            value in "[a/.%é\n]{0,6}",
        ) {
            let path = expanded(&format!("t{name}"), &value);
            prop_assert!(!path.contains(['/', '\n']), "{path:?}");
        }
    }
}
