//! What a log says of its program. Arguments may hold secrets, so by default it has only the name
//! of the program, and of the script that an interpreter runs.

use crate::system;
use nvtx_record_format::ranks;
use nvtx_record_format::settings::Settings;
use std::path::Path;

/// How the names of interpreters begin. A version may follow.
const INTERPRETERS: [&str; 13] = [
    "python", "pypy", "node", "ruby", "perl", "bash", "sh", "dash", "zsh", "julia", "lua", "java",
    "Rscript",
];
const SCRIPT_EXTENSIONS: [&str; 11] = [
    "py", "pyc", "js", "mjs", "rb", "pl", "sh", "jl", "lua", "jar", "R",
];

pub(crate) fn program_name() -> String {
    file_name(&std::env::current_exe().unwrap_or_default())
}

fn file_name(path: &Path) -> String {
    let name = path.file_name().unwrap_or_default();
    name.to_string_lossy().into()
}

/// The entries of the log's header. The command line is last, since it may be cut.
pub(crate) fn metadata(settings: &Settings) -> String {
    let program = program_name();
    let words: Vec<String> = std::env::args_os()
        .map(|word| word.to_string_lossy().into())
        .collect();
    let mut entries = format!("program={program}\0host={}\0", system::host_name());
    if let Some(rank) = ranks::own() {
        entries += &format!("rank={rank}\0");
    }
    for name in ranks::VARIABLES {
        if let Some(rank) = ranks::variable(name) {
            entries += &format!("{name}={rank}\0");
        }
    }
    let script = script_in(&program, words.get(1..).unwrap_or_default());
    if let Some(script) = script.last() {
        entries += &format!("script={}\0", file_name(script.as_ref()));
    }
    if settings.keeps_arguments {
        entries.extend(words.iter().map(|word| format!("argument={word}\0")));
    } else {
        let first = words.first().map_or("", |word| before_arguments(word));
        let kept = [first].into_iter().chain(script.iter().map(String::as_str));
        entries.extend(kept.map(|word| format!("argument={word}\0")));
    }
    entries
}

/// The words that name an interpreter's script: its path, or `-m` and a module.
fn script_in<'a>(program: &str, arguments: &'a [String]) -> &'a [String] {
    let name = program.trim_end_matches(".exe");
    let name = name.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.');
    if !INTERPRETERS.contains(&name) {
        return &[];
    }
    let mut index = 0;
    while let Some(word) = arguments.get(index) {
        match word.as_str() {
            "-m" => return arguments.get(index..index + 2).unwrap_or_default(),
            // The program is on the command line or on standard input.
            "-c" | "-e" | "-" => return &[],
            "-X" | "-W" | "-cp" => index += 2,
            option if option.starts_with('-') => index += 1,
            path if is_script(path.as_ref()) => return &arguments[index..=index],
            _ => return &[],
        }
    }
    &[]
}

/// The program may have changed its folder since it began.
fn is_script(path: &Path) -> bool {
    let extension = path.extension().unwrap_or_default();
    SCRIPT_EXTENSIONS.iter().any(|known| extension == *known) || path.is_file()
}

/// A title may repeat the command line, so it ends before the first option or assignment.
fn before_arguments(title: &str) -> &str {
    let mut len = 0;
    for word in title.split(' ') {
        if len > 0 && (word.starts_with('-') || word.contains('=') || word.contains("://")) {
            break;
        }
        len += word.len() + 1;
    }
    title[..len - 1].trim_end()
}

/// The title that the process has set in place of its command line, if any. It allocates nothing.
pub(crate) fn title<'a>(buffer: &'a mut [u8], program: &str) -> Option<&'a str> {
    let first = system::first_argument(buffer).utf8_chunks().next()?.valid();
    let is_path = first.starts_with(['/', '.']) || first.contains('/') && !first.contains(' ');
    if is_path || program.starts_with(first) {
        return None;
    }
    Some(before_arguments(first))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn script(command: &str) -> String {
        let words: Vec<String> = command.split(' ').map(String::from).collect();
        script_in(&words[0], &words[1..]).join(" ")
    }

    #[test]
    fn only_an_interpreters_script_is_kept() {
        assert_eq!(
            script("python3.12 -u -X dev a/train.py s3cret"),
            "a/train.py"
        );
        assert_eq!(script("python -m eval --password s3cret"), "-m eval");
        assert_eq!(script("java -Dkey=s3cret -jar app.jar"), "app.jar");
        assert_eq!(script("python -c s3cret.py"), "");
        assert_eq!(script("node --token s3cret app.js"), "");
        assert_eq!(script("server s3cret.py"), "");
    }

    #[test]
    fn a_title_ends_before_its_arguments() {
        assert_eq!(
            before_arguments("gunicorn: worker [app]"),
            "gunicorn: worker [app]"
        );
        assert_eq!(before_arguments("app: main --password s3cret"), "app: main");
        assert_eq!(before_arguments("app key=s3cret"), "app");
        assert_eq!(before_arguments(""), "");
    }
}
