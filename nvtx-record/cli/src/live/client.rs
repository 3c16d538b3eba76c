//! One copy of our NVTX client in a running program, and the requests that begin a recording there.
//! `nvtx-sys` has the other side, in `control` and `request`.

use super::memory_file;
use super::process::{Mapping, Target};
use crate::Result;
use crate::library::LIBRARY;
use nvtx_record::__private::{LiveLog, POOL_SIZE, Settings};
use nvtx_sys::__private::control::{self, Control};
use nvtx_sys::__private::extension::VERSION;
use std::cell::OnceCell;
use std::collections::HashSet;
use std::fs::File;
use std::io::{self, Write};
use std::mem::offset_of;
use std::os::unix::fs::FileExt;
use std::time::{Duration, Instant};

/// The data of a program and its libraries is rarely larger. The smallest parts are searched first.
const MAX_SEARCHED: u64 = 1 << 30;
/// A little longer than a recording lasts once its command has stopped.
const LEASE_TIMEOUT: Duration = Duration::from_millis(2300);

pub(super) struct Client<'a> {
    process: &'a Target,
    /// Where its control block is.
    address: u64,
    /// The request that has not been answered yet, or 0.
    request: u32,
    log: Option<File>,
    /// When it first said that it has a recording.
    first_refused: OnceCell<Instant>,
}

/// A client's recording.
pub(super) struct Begun {
    pub(super) log: LiveLog,
    pub(super) file: File,
}

/// Finds the control blocks in the data of the program and its libraries.
pub(super) fn find(process: &Target) -> Result<Vec<Client<'_>>> {
    // A file of data, such as a model's weights, has no code. Reading it would load it into the
    // program.
    let mappings = process.mappings()?;
    let with_code: HashSet<_> = mappings
        .iter()
        .filter(|part| part.permissions.contains('x'))
        .map(|part| part.inode)
        .collect();
    let is_data = |part: &&Mapping| {
        part.permissions == "rw-p" && part.inode != 0 && with_code.contains(&part.inode)
    };
    let mut data: Vec<_> = mappings.iter().filter(is_data).collect();
    data.sort_by_key(|mapping| mapping.end.saturating_sub(mapping.start));
    let (mut clients, mut buffer, mut left) = (Vec::new(), vec![0; 1 << 20], MAX_SEARCHED);
    for mapping in data {
        let searched = mapping.end.saturating_sub(mapping.start).min(left);
        left -= searched;
        for start in (mapping.start..mapping.start + searched).step_by(buffer.len()) {
            let len = (mapping.end - start).min(buffer.len() as u64) as usize;
            let Ok(len) = process.memory.read_at(&mut buffer[..len], start) else {
                break;
            };
            let blocks = (start..)
                .step_by(16)
                .zip(buffer[..len].as_chunks::<16>().0)
                .filter(|(_, bytes)| **bytes == control::MAGIC);
            let found = blocks.map(|(address, _)| Client {
                process,
                address,
                request: 0,
                log: None,
                first_refused: OnceCell::new(),
            });
            clients.extend(
                found
                    .filter(Client::is_genuine)
                    .take(64_usize.saturating_sub(clients.len())),
            );
        }
    }
    Ok(clients)
}

impl Client<'_> {
    fn read(&self, member: usize) -> Option<u32> {
        self.process
            .read(self.address + member as u64)
            .map(u32::from_ne_bytes)
    }

    fn write(&self, member: usize, bytes: &[u8]) -> Result<()> {
        let written = self
            .process
            .memory
            .write_all_at(bytes, self.address + member as u64);
        written.map_err(|error| {
            if self.is_there() {
                format!("cannot write to its memory: {error}").into()
            } else {
                ENDED.into()
            }
        })
    }

    /// Whether the block holds its own address, which a stray copy of its bytes would not.
    fn is_genuine(&self) -> bool {
        let at = self.address + offset_of!(Control, address) as u64;
        let own = match self.read(offset_of!(Control, pointer_size)) {
            Some(4) => self.process.read(at).map(u32::from_ne_bytes).map(u64::from),
            _ => self.process.read(at).map(u64::from_ne_bytes),
        };
        own == Some(self.address)
    }

    /// False once the process has ended or replaced its program, or has unloaded this copy.
    pub(super) fn is_there(&self) -> bool {
        self.process.read(self.address) == Some(control::MAGIC)
    }

    pub(super) fn is_switched_off(&self) -> bool {
        self.read(offset_of!(Control, is_switched_off)) == Some(1)
    }

    /// Makes the first request, unless the program already knows that it is of no use.
    pub(super) fn prepare(&mut self, attachment: u32) -> Result<()> {
        match self.read(offset_of!(Control, version)).ok_or(ENDED)? {
            VERSION => {}
            ..VERSION => {
                return Err(
                    "it was built with an earlier release of nvtx: rebuild it with this \
                            one, or start it under `nvtx-record run`"
                        .into(),
                );
            }
            _ => {
                return Err(
                    "it was built with a later release of nvtx: rebuild nvtx-record from \
                            that one, or start it under `nvtx-record run`"
                        .into(),
                );
            }
        }
        if self.read(offset_of!(Control, pointer_size)) != Some(size_of::<usize>() as u32) {
            return Err(
                "one of it and this command is a 32-bit program: use an nvtx-record that was \
                 built like it"
                    .into(),
            );
        }
        self.check(self.read(offset_of!(Control, obstacle)))?;
        self.write(
            offset_of!(Control, process),
            &self.process.own_id().to_ne_bytes(),
        )?;
        self.ask(attachment << 8 | control::PREPARE)
    }

    fn ask(&mut self, request: u32) -> Result<()> {
        self.request = request;
        self.write(offset_of!(Control, request), &request.to_ne_bytes())?;
        self.wake()
    }

    /// Sets both gates to "ask". The program may overwrite that before it has seen the request, so
    /// this is repeated until it answers.
    pub(super) fn wake(&self) -> Result<()> {
        // In this order, because a call site that finds the main gate asking sets both right.
        self.write(offset_of!(Control, pairing_gate), &1_u32.to_ne_bytes())?;
        self.write(offset_of!(Control, gate), &1_u32.to_ne_bytes())
    }

    /// Takes back a request that is unanswered, so that it has no effect later, and has the program
    /// close any files that it made for us.
    pub(super) fn give_up(&mut self) {
        if self.is_waiting()
            && self.is_there()
            && self.read(offset_of!(Control, request)) == Some(self.request)
        {
            let _ = self.ask(self.request & !0xFF | control::CANCEL);
        }
        self.request = 0;
    }

    pub(super) fn is_waiting(&self) -> bool {
        self.request != 0
    }

    /// Takes the next step if the program has answered. Gives the recording once that has begun.
    pub(super) fn advance(&mut self, settings: &Settings) -> Result<Option<Begun>> {
        let request = std::mem::take(&mut self.request);
        let [answered, latest] = [offset_of!(Control, answered), offset_of!(Control, request)]
            .map(|member| self.read(member));
        match (answered.filter(|_| self.is_there()), latest) {
            (None, _) => return Err(ENDED.into()),
            // A program times a lease from when it sees it, so that of a killed command may have
            // just begun.
            (Some(answered), _) if answered == request && self.may_be_left_over() => {
                std::thread::sleep(LEASE_TIMEOUT / 25);
                return self.ask(request.wrapping_add(1 << 8)).map(|()| None);
            }
            (Some(answered), _) if answered == request => {
                self.check(self.read(offset_of!(Control, result)))?
            }
            (_, Some(latest)) if latest != request => self.check(Some(control::OTHER_COMMAND))?,
            _ => {
                self.request = request;
                return self.wake().map(|()| None);
            }
        }
        let Some(file) = self.log.take() else {
            // Whatever goes wrong, the program is then asked to close its files.
            self.request = request;
            self.log = Some(
                self.fill_files(settings)
                    .map_err(|error| format!("cannot hand it the recorder: {error}"))?,
            );
            return self.ask(request & !0xFF | control::BEGIN).map(|()| None);
        };
        let name = format!("the log of process {}", self.process.id);
        Ok(Some(Begun {
            log: LiveLog::inside(file.try_clone()?, name.as_ref(), 0, file.metadata()?.len())?,
            file,
        }))
    }

    fn may_be_left_over(&self) -> bool {
        let has_leased_log = || {
            self.process
                .mappings()
                .is_ok_and(|all| all.iter().any(Mapping::is_leased_log))
        };
        self.log.is_none()
            && self.read(offset_of!(Control, result)) == Some(control::RECORDING)
            && self.first_refused.get_or_init(Instant::now).elapsed() < LEASE_TIMEOUT
            && has_leased_log()
    }

    fn fill_files(&self, settings: &Settings) -> io::Result<File> {
        let [library, log] = [offset_of!(Control, library), offset_of!(Control, log)]
            .map(|member| self.read(member).unwrap_or(0) as i32);
        // A program that has been recorded before has the recorder already.
        if library >= 0 {
            let mut file = memory_file::open(self.process, library)?;
            file.write_all(LIBRARY)?;
            memory_file::seal(&file, true)?;
        }
        let file = memory_file::open(self.process, log)?;
        file.set_len(settings.ring.unwrap_or(POOL_SIZE))?;
        file.write_all_at(settings.to_text().as_bytes(), control::SETTINGS_OFFSET)?;
        memory_file::seal(&file, false).map(|()| file)
    }

    /// Turns what the program says stands in the way into its cause and remedy.
    fn check(&self, result: Option<u32>) -> Result<()> {
        let error = || {
            io::Error::from_raw_os_error(self.read(offset_of!(Control, error)).unwrap_or(0) as i32)
        };
        Err(match result.ok_or(ENDED)? {
            control::NO_OBSTACLE => return Ok(()),
            control::OTHER_TOOL => "another NVTX tool, such as Nsight Systems, has its events: \
                                    use that one, or start the program without it"
                .into(),
            control::DISABLED => "it was started with NVTX_DISABLE: start it without that".into(),
            control::TOOL_FAILED => {
                let variable = nvtx_sys::PATH_VARIABLE;
                format!(
                    "it failed to use the tool in {variable}, which ends its search for good: \
                     start it without that variable"
                )
            }
            control::RECORDING => "another recording has its events: wait for that to end, or if \
                                   it has a ring, use `nvtx-record snapshot`"
                .into(),
            control::OTHER_COMMAND => {
                "another nvtx-record is attaching to it: try again when that has finished".into()
            }
            control::NO_MEMORY_FILE => format!(
                "it could not make a memory file ({}): it needs two free descriptors, and \
                 memfd_create",
                error()
            ),
            control::CANNOT_LOAD => format!(
                "it could not load the recorder ({}): it must be dynamically linked, have /proc \
                 mounted, and have a C library like this command's",
                self.message()
            ),
            control::CANNOT_RECORD => format!(
                "it could not begin to record ({}): if it is short of memory, try a small --ring",
                error()
            ),
            other => format!(
                "it refused for a reason ({other}) that only a later nvtx-record knows: upgrade \
                 this one"
            ),
        }
        .into())
    }

    /// The loader's words, as text that cannot act on the terminal.
    fn message(&self) -> String {
        let bytes: [u8; 180] = self
            .process
            .read(self.address + offset_of!(Control, message) as u64)
            .unwrap_or([0; 180]);
        bytes
            .iter()
            .take_while(|&&byte| byte != 0)
            .map(|&byte| {
                if matches!(byte, b' '..=b'~') {
                    byte.into()
                } else {
                    '?'
                }
            })
            .collect()
    }
}

const ENDED: &str = "it has ended, or has replaced its program";

impl Drop for Client<'_> {
    fn drop(&mut self) {
        self.give_up();
    }
}
