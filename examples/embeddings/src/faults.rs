//! The faults that `--fault` plants. None has a span, since nobody annotates a fault.
//!
//! The functions are kept out of line, as larger ones in a real service would be.

use std::fs::File;
use std::hint::black_box;
use std::io::{self, Write};
use std::sync::Mutex;
use std::thread;
use std::time::{Duration, Instant};

/// How long a fault holds a request up.
const DELAY: Duration = Duration::from_millis(200);
/// One request in so many meets the blocking call or the CPU work.
const EVERY: u64 = 25;

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Fault {
    /// Some requests make a blocking call on their tokio worker
    Blocking,
    /// Another thread holds a lock that each request needs
    Lock,
    /// Some requests do CPU work that has no span
    Cpu,
    /// Each request waits for the disk
    Fsync,
    /// Other threads keep every CPU busy
    Neighbours,
}

static BLOCKLIST: Mutex<Vec<String>> = Mutex::new(Vec::new());

pub struct Faults {
    fault: Option<Fault>,
    audit_log: Option<File>,
}

impl Faults {
    pub fn plant(fault: Option<Fault>) -> io::Result<Self> {
        let mut audit_log = None;
        match fault {
            Some(Fault::Lock) => repeat("blocklist", || {
                thread::sleep(4 * DELAY);
                reload_blocklist();
            })?,
            Some(Fault::Neighbours) => {
                for _ in 0..4 * thread::available_parallelism()?.get() {
                    repeat("neighbour", || _ = black_box(compress_history("")))?;
                }
            }
            // Not in the temporary folder, which may be in memory.
            Some(Fault::Fsync) => audit_log = Some(tempfile::tempfile_in(".")?),
            Some(Fault::Blocking | Fault::Cpu) | None => {}
        }
        Ok(Self { fault, audit_log })
    }

    pub fn on_request(&self, id: u64, text: &str) -> io::Result<()> {
        let is_unlucky = id % EVERY == EVERY - 1;
        match (self.fault, &self.audit_log) {
            (Some(Fault::Blocking), _) if is_unlucky => refresh_api_key(),
            (Some(Fault::Cpu), _) if is_unlucky => _ = black_box(compress_history(text)),
            (Some(Fault::Lock), _) => check_blocklist(text)?,
            (_, Some(file)) => write_audit_log(file, text)?,
            _ => {}
        }
        Ok(())
    }
}

fn repeat(name: &str, work: fn()) -> io::Result<()> {
    thread::Builder::new().name(name.into()).spawn(move || {
        loop {
            work();
        }
    })?;
    Ok(())
}

#[inline(never)]
fn refresh_api_key() {
    thread::sleep(DELAY);
    tracing::debug!("the key is new");
}

#[inline(never)]
fn reload_blocklist() {
    let mut blocklist = BLOCKLIST.lock().unwrap();
    thread::sleep(DELAY);
    *blocklist = vec!["password".into()];
}

#[inline(never)]
fn check_blocklist(text: &str) -> io::Result<()> {
    let blocklist = BLOCKLIST.lock().unwrap();
    if blocklist.iter().any(|word| text.contains(word)) {
        return Err(io::Error::other("the text has a word that is blocked"));
    }
    Ok(())
}

#[inline(never)]
fn compress_history(text: &str) -> u64 {
    let start = Instant::now();
    let mut hash = text.len() as u64;
    while start.elapsed() < DELAY {
        for round in 0..100_000 {
            hash = black_box(hash.rotate_left(5) ^ round).wrapping_mul(31);
        }
    }
    hash
}

/// It syncs each word, so that the wait shows on a fast disk too.
#[inline(never)]
fn write_audit_log(mut file: &File, text: &str) -> io::Result<()> {
    for word in text.split_inclusive(' ') {
        file.write_all(word.as_bytes())?;
        file.sync_all()?;
    }
    Ok(())
}
