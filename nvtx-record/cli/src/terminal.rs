//! Speaks to the user. A closed standard error or output is no reason to panic.

use crate::Result;
use nvtx_record::__private::printable;
use std::fmt::Display;
use std::io::{self, BufWriter, IsTerminal, Write, stderr, stdout};
use std::path::Path;
use std::time::{Duration, Instant};

/// One line, in which no name can act on the terminal.
pub(crate) fn say(message: impl Display) {
    tell(format_args!(
        "nvtx-record: {}",
        printable(&message.to_string())
    ));
}

/// Text that is fit for a terminal already. It takes one write, so that ranks do not mix their
/// lines.
pub(crate) fn tell(text: impl Display) {
    let _ = stderr().write_all(format!("{text}\n").as_bytes());
}

pub(crate) fn print(text: impl Display) -> Result<()> {
    to_standard_output(|output| writeln!(output, "{text}"))
}

pub(crate) fn to_standard_output(
    content: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> Result<()> {
    let mut output = BufWriter::new(stdout().lock());
    match content(&mut output).and_then(|()| output.flush()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            Err(format!("cannot write to standard output: {error}").into())
        }
        _ => Ok(()),
    }
}

/// A path or a name as one word of a command that the user may paste into a shell.
pub(crate) fn quoted(word: impl AsRef<Path>) -> String {
    let bytes = word.as_ref().as_os_str().as_encoded_bytes();
    let is_printable = str::from_utf8(bytes).is_ok_and(|text| !text.contains(char::is_control));
    if cfg!(unix) && !is_printable {
        return format!("$'{}'", bytes.escape_ascii());
    }
    let word = word.as_ref().to_string_lossy();
    let is_plain =
        |c: char| c.is_alphanumeric() || "/._-+:".contains(c) || cfg!(windows) && c == '\\';
    if !word.is_empty() && word.chars().all(is_plain) {
        word.into()
    } else if cfg!(windows) {
        format!("\"{word}\"")
    } else {
        format!("'{}'", word.replace('\'', r"'\''"))
    }
}

/// Speaks only once a conversion has taken a second.
pub(crate) struct Progress {
    next: Instant,
    in_place: bool,
    shown: bool,
}

impl Progress {
    pub(crate) fn new() -> Self {
        Self {
            next: Instant::now() + Duration::from_secs(1),
            in_place: stderr().is_terminal(),
            shown: false,
        }
    }

    pub(crate) fn show(&mut self, done: u64, total: u64) {
        if Instant::now() >= self.next {
            let (pause, end) = if self.in_place {
                (200, '\r')
            } else {
                (5000, '\n')
            };
            (self.next, self.shown) = (Instant::now() + Duration::from_millis(pause), true);
            let _ = write!(
                stderr(),
                "nvtx-record: converting, {:3}%{end}",
                done * 100 / total.max(1)
            );
        }
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        if self.shown && self.in_place {
            let _ = write!(stderr(), "{:30}\r", "");
        }
    }
}
