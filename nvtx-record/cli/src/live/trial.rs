//! A whole attachment to a child of ours that has given seccomp filters, to see if it survives.
#![allow(unsafe_code)]

use super::block::{self, Block};
use super::client::Client;
use super::target::Target;
use crate::Result;
use nix::sys::resource::{Resource, setrlimit};
use nvtx_record_format::settings::Settings;
use nvtx_sys::__private::wants_events;
use std::io::{Read, Write};
use std::process::{Child, Command, Stdio};
use std::sync::Arc;
use std::time::{Duration, Instant};

/// A program of classic BPF.
pub(super) type Filter = Vec<u64>;

/// A filter may kill just one thread, and then nothing more happens.
const TIMEOUT: Duration = Duration::from_secs(3);
const POLL: Duration = Duration::from_micros(300);

pub(super) fn survives(filters: &[Filter]) -> bool {
    let child = Command::new("/proc/self/exe")
        .arg("seccomp-trial")
        .env_remove(nvtx_sys::PATH_VARIABLE)
        .env_remove("NVTX_DISABLE")
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .spawn();
    let Ok(mut child) = child else {
        return false;
    };
    let outcome = attach_to(&mut child, filters);
    let _ = (child.kill(), child.wait());
    outcome.unwrap_or(false)
}

fn attach_to(child: &mut Child, filters: &[Filter]) -> Result<bool> {
    let (input, output) = child
        .stdin
        .take()
        .zip(child.stdout.as_mut())
        .ok_or("no pipes")?;
    serde_json::to_writer(input, filters)?;
    output.read_exact(&mut [0])?;
    let process = Arc::new(Target::open(child.id())?);
    let mappings = process.mappings()?;
    let data = block::data_of_code(&mappings).into_iter();
    let block = data
        .flat_map(|mapping| block::candidates(&process, mapping))
        .map(|address| Block {
            process: Arc::clone(&process),
            address,
        })
        .find(Block::is_there);
    let mut client = Client::new(block.ok_or("no client")?);
    client.prepare()?;
    let settings = Settings {
        is_leased: true,
        is_late: true,
        ..Settings::default()
    };
    let (began, mut recording) = (Instant::now(), None);
    while began.elapsed() < TIMEOUT {
        if let Some(status) = child.try_wait()? {
            return Ok(status.success());
        }
        if client.is_waiting() {
            match client.advance(&settings) {
                Ok(begun) => recording = begun,
                // A filter that only refuses a call will make the program refuse too.
                Err(_) if !client.is_waiting() => return Ok(process.is_running()),
                Err(_) => return Ok(false),
            }
        }
        if let Some(recording) = &recording {
            recording.log.renew_lease();
            if recording.log.chunks_begun() > 10 {
                recording.log.end();
            }
        }
        std::thread::sleep(POLL);
    }
    Ok(false)
}

/// The child: takes on the filters from standard input, and makes events until a recording has come
/// and gone.
pub(crate) fn be_the_program() -> Result<()> {
    let filters: Vec<Filter> = serde_json::from_reader(std::io::stdin())?;
    setrlimit(Resource::RLIMIT_CORE, 0, 0)?;
    nix::sys::prctl::set_no_new_privs()?;
    nix::sys::prctl::set_pdeathsig(nix::sys::signal::SIGKILL)?;
    // SAFETY: the name is a C string.
    let mark = || unsafe { nvtx_sys::nvtxMarkA(c"trial".as_ptr()) };
    mark();
    for filter in &filters {
        let program = libc::sock_fprog {
            len: filter.len() as u16,
            filter: filter.as_ptr().cast_mut().cast(),
        };
        // SAFETY: the call only reads the program, whose instructions have 8 bytes each.
        if unsafe { libc::prctl(libc::PR_SET_SECCOMP, libc::SECCOMP_MODE_FILTER, &program) } != 0 {
            return Err(std::io::Error::last_os_error().into());
        }
    }
    writeln!(std::io::stdout())?;
    while !wants_events() {
        mark();
        std::thread::sleep(POLL);
    }
    mark();
    // A second thread looks whether the first has ended.
    let until_over = move || {
        while wants_events() {
            mark();
        }
    };
    let worker = std::thread::Builder::new().spawn(until_over)?;
    worker.join().map_err(|_| "a thread was killed".into())
}
