//! Speaks to the user. A closed standard error or output is no reason to panic.

use crate::Result;
use nvtx_record_convert::text::printable;
use os_display::Quotable;
use std::ffi::OsStr;
use std::fmt::Display;
use std::io::{self, BufWriter, IsTerminal, Write, stderr, stdout};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

const STATUS_PAUSE: Duration = Duration::from_millis(200);

struct State {
    warnings: Vec<String>,
    /// The length of the line of progress that is on the screen, or 0.
    status_len: usize,
    next_status: Option<Instant>,
}

fn state() -> MutexGuard<'static, State> {
    static STATE: Mutex<State> = Mutex::new(State {
        warnings: Vec::new(),
        status_len: 0,
        next_status: None,
    });
    STATE.lock().unwrap_or_else(PoisonError::into_inner)
}

/// One line, in which no name can act on the terminal.
pub(crate) fn say(message: impl Display) {
    tell(format_args!(
        "nvtx-record: {}",
        printable(&message.to_string())
    ));
}

/// Says something about the recording, which the JSON and a kept log are then told too.
pub(crate) fn warn(message: impl Display) {
    state().warnings.push(printable(&message.to_string()));
    say(message);
}

/// The first few of these names, and how many more there are.
pub(crate) fn short_list(mut names: Vec<String>) -> String {
    const MAX_NAMED: usize = 5;
    if names.len() > MAX_NAMED {
        let more = names.split_off(MAX_NAMED).len();
        names.push(format!("{more} more"));
    }
    names.join(", ")
}

pub(crate) fn warnings() -> Vec<String> {
    state().warnings.clone()
}

/// Text that is fit for a terminal already. It takes one write, so that ranks do not mix their
/// lines.
pub(crate) fn tell(text: impl Display) {
    clear_status();
    let _ = stderr().write_all(format!("{text}\n").as_bytes());
}

pub(crate) fn print(text: impl Display) -> Result<()> {
    to_standard_output(|output| writeln!(output, "{text}"))
}

pub(crate) fn to_standard_output(
    content: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> Result<()> {
    clear_status();
    let mut output = BufWriter::new(stdout().lock());
    match content(&mut output).and_then(|()| output.flush()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            Err(format!("cannot write to standard output: {error}").into())
        }
        _ => Ok(()),
    }
}

/// A path or a name as one word of a command that the user may paste into a shell.
pub(crate) fn quoted(word: impl AsRef<OsStr>) -> String {
    word.as_ref().maybe_quote().to_string()
}

/// Keeps one line of progress up to date, on a terminal. What ends at once shows none.
pub(crate) fn show_status(status: impl Display) {
    let (mut state, now) = (state(), Instant::now());
    if now < *state.next_status.get_or_insert(now + STATUS_PAUSE) {
        return;
    }
    state.next_status = Some(now + STATUS_PAUSE);
    if stderr().is_terminal() {
        let line = format!("nvtx-record: {status}");
        state.status_len = state.status_len.max(line.len());
        let _ = stderr().write_all(format!("{line:0$}\r", state.status_len).as_bytes());
    }
}

pub(crate) fn clear_status() {
    let mut state = state();
    state.next_status = None;
    if let len @ 1.. = std::mem::take(&mut state.status_len) {
        let _ = stderr().write_all(format!("{:len$}\r", "").as_bytes());
    }
}
