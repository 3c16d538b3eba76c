//! Names the addresses of one module, in a process of its own. That maps the module's files, so a
//! huge one costs only what is read of it. A hostile one can crash or stall only that process.

use super::modules::Module;
use crate::Result;
use nix::sys::resource::{Resource, setrlimit};
use nix::sys::signal::{SigHandler, SigSet, Signal, signal};
use std::fs::File;
use std::io::{BufRead, BufReader, Read, Seek, Write};
use std::os::fd::AsRawFd;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};

/// What has been found after so many seconds, or in so much memory, has to do.
const TIMEOUT: u32 = 10;
const MAX_MEMORY: u64 = 4 << 30;
const MAX_ANSWER: u64 = 256 << 20;

/// A function's name, its file and line, and whether it is the user's own.
pub(super) type Function = (String, Option<(String, u32)>, bool);

/// The functions at each of the sorted addresses, the innermost first.
pub(super) fn ask(module: &Module, addresses: &[u64]) -> Vec<Vec<Function>> {
    let mut found = vec![Vec::new(); addresses.len()];
    if !addresses.is_empty() {
        // Without names, a frame still has its module and its address.
        let _ = ask_helper(module, addresses, &mut found);
    }
    found
}

fn ask_helper(module: &Module, addresses: &[u64], found: &mut [Vec<Function>]) -> Result<()> {
    let mut question = File::from(rustix::fs::memfd_create(
        "addresses",
        rustix::fs::MemfdFlags::CLOEXEC,
    )?);
    let link = |file: &File| format!("/proc/{}/fd/{}", std::process::id(), file.as_raw_fd());
    let files = [
        link(&module.file),
        link(module.debug.as_ref().unwrap_or(&module.file)),
    ];
    question.write_all(&serde_json::to_vec(&(&module.path, files, addresses))?)?;
    question.rewind()?;
    // In a group of its own, Ctrl-C passes it by.
    let mut command = Command::new("/proc/self/exe");
    command
        .arg("name-addresses")
        .stdin(question)
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .process_group(0);
    let mut helper = command.spawn()?;
    let answers = BufReader::new(helper.stdout.take().ok_or("no pipe")?.take(MAX_ANSWER));
    for line in answers.lines().map_while(std::io::Result::ok) {
        if let Ok((index, functions)) = serde_json::from_str::<(usize, _)>(&line)
            && let Some(place) = found.get_mut(index)
        {
            *place = functions;
        }
    }
    let _ = helper.kill();
    helper.wait()?;
    Ok(())
}

/// The helper.
pub(crate) fn name_addresses() -> Result<()> {
    // The thread that started it may have had the alarm blocked, or ignored.
    SigSet::empty().thread_set_mask()?;
    #[allow(unsafe_code)]
    // SAFETY: the default action runs no code of ours.
    unsafe {
        signal(Signal::SIGALRM, SigHandler::SigDfl)?
    };
    nix::unistd::alarm::set(TIMEOUT);
    let _ = setrlimit(Resource::RLIMIT_DATA, MAX_MEMORY as _, MAX_MEMORY as _);
    let _ = setrlimit(Resource::RLIMIT_CORE, 0, 0);
    let (path, [code, debug], addresses): (String, [String; 2], Vec<u64>) =
        serde_json::from_reader(BufReader::new(std::io::stdin()))?;
    #[allow(unsafe_code)]
    // SAFETY: nobody can promise that the files stay as they are, which is why this process does
    // nothing else, and why its answers are only text.
    let [code, debug] = unsafe {
        [
            memmap2::Mmap::map(&File::open(code)?)?,
            memmap2::Mmap::map(&File::open(debug)?)?,
        ]
    };
    let mut output = std::io::stdout();
    nvtx_record_stacks::describe(&path, [&code, &debug], &addresses, &mut |index, symbols| {
        let functions: Vec<Function> = symbols
            .into_iter()
            .map(|symbol| (symbol.function, symbol.place, symbol.is_own))
            .collect();
        let line = serde_json::to_string(&(index, functions)).unwrap_or_default();
        let _ = writeln!(output, "{line}");
    });
    Ok(())
}
