//! The control block of one copy of our NVTX client in a running program. `nvtx-sys` has the other
//! side, in `attach/control.rs`.

use super::target::{Mapping, Target};
use crate::Result;
use nvtx_sys::__private::control::{self, Control, Gate, input};
use nvtx_sys::__private::extension::VERSION;
use std::collections::HashSet;
use std::io;
use std::mem::offset_of;
use std::os::unix::fs::FileExt;
use std::sync::Arc;

pub(super) const ENDED: &str = "it has ended, or has replaced its program";
/// A hostile program could have any number.
const MAX_IN_A_MAPPING: usize = 64;

#[derive(Clone)]
pub(super) struct Block {
    pub(super) process: Arc<Target>,
    pub(super) address: u64,
}

/// The writable data of the program and its libraries, the smallest part first. A file of data, such
/// as a model's weights, has no code, and reading it would load it into the program.
pub(super) fn data_of_code(mappings: &[Mapping]) -> Vec<&Mapping> {
    let code = mappings
        .iter()
        .filter(|mapping| mapping.permissions.contains('x'));
    let with_code: HashSet<_> = code.map(|mapping| mapping.inode).collect();
    let is_data = |mapping: &&Mapping| {
        mapping.permissions == "rw-p"
            && mapping.inode != 0
            && with_code.contains(&mapping.inode)
            && !mapping.name.starts_with("/memfd:nvtx-record-")
    };
    let mut data: Vec<_> = mappings.iter().filter(is_data).collect();
    data.sort_by_key(|mapping| mapping.len());
    data
}

/// The addresses in a mapping that begin as a block does.
pub(super) fn candidates(process: &Target, mapping: &Mapping) -> Vec<u64> {
    let (mut found, mut buffer) = (Vec::new(), vec![0; mapping.len().min(1 << 20) as usize]);
    for start in (mapping.start..mapping.end).step_by(1 << 20) {
        let len = (mapping.end - start).min(buffer.len() as u64) as usize;
        let Ok(len) = process.memory.read_at(&mut buffer[..len], start) else {
            break;
        };
        for (address, bytes) in (start..).step_by(16).zip(buffer[..len].as_chunks::<16>().0) {
            if *bytes == control::MAGIC && found.len() < MAX_IN_A_MAPPING {
                found.push(address);
            }
        }
    }
    found
}

impl Block {
    pub(super) fn read(&self, member: usize) -> Option<u32> {
        let bytes = self.process.read(self.address + member as u64)?;
        Some(u32::from_ne_bytes(bytes))
    }

    fn read_pointer(&self, member: usize) -> Option<u64> {
        if self.read(offset_of!(Control, pointer_size))? == 4 {
            return self.read(member).map(u64::from);
        }
        let bytes = self.process.read(self.address + member as u64)?;
        Some(u64::from_ne_bytes(bytes))
    }

    /// False once the process has ended or replaced its program, or has unloaded this copy. A stray
    /// copy of a block's bytes would not hold its own address.
    pub(super) fn is_there(&self) -> bool {
        self.process.read(self.address) == Some(control::MAGIC)
            && self.read_pointer(offset_of!(Control, address)) == Some(self.address)
    }

    pub(super) fn write(&self, member: usize, word: u32) -> Result<()> {
        self.write_at(self.address + member as u64, word)
    }

    /// The memory may have been put to another use since the last look, so each write looks again.
    fn write_at(&self, address: u64, word: u32) -> Result<()> {
        if !self.is_there() {
            return Err(ENDED.into());
        }
        match self
            .process
            .memory
            .write_all_at(&word.to_ne_bytes(), address)
        {
            Err(error) if self.is_there() => {
                Err(format!("cannot write to its memory: {error}").into())
            }
            Err(_) => Err(ENDED.into()),
            Ok(()) => Ok(()),
        }
    }

    /// The address of one of the gate's members, and its value.
    fn gate(&self, member: usize) -> Option<(u64, u32)> {
        let address = self
            .read_pointer(offset_of!(Control, gate))?
            .checked_add(member as u64)?;
        Some((address, u32::from_ne_bytes(self.process.read(address)?)))
    }

    fn has(&self, input: u32) -> bool {
        let inputs = self.gate(offset_of!(Gate, inputs));
        inputs.is_some_and(|(_, inputs)| inputs & input != 0)
    }

    pub(super) fn is_switched_off(&self) -> bool {
        self.has(input::SWITCHED_OFF)
    }

    /// Whether it has a tool that wants events.
    pub(super) fn is_recording(&self) -> bool {
        self.has(input::HAS_TOOL) && !self.has(input::IDLE)
    }

    /// Makes the next call site look for a request. The order is that of `Gate::ask`.
    pub(super) fn wake(&self) -> Result<()> {
        for (member, wanted) in [
            (offset_of!(Gate, main), control::ASK),
            (offset_of!(Gate, pairing), control::OPEN),
        ] {
            let (address, value) = self.gate(member).ok_or(ENDED)?;
            if value != wanted {
                self.write_at(address, wanted)?;
            }
        }
        Ok(())
    }

    /// Refuses a client that we cannot speak to, or that already knows a request to be of no use.
    pub(super) fn check_usable(&self) -> Result<()> {
        let version = self.read(offset_of!(Control, version)).ok_or(ENDED)?;
        let pointer_size = self.read(offset_of!(Control, pointer_size));
        let refusal = if version < VERSION {
            "it was built with an earlier release of nvtx: rebuild it with this one, or start it \
             under `nvtx-record run`"
        } else if version > VERSION {
            "it was built with a later release of nvtx: rebuild nvtx-record from that one, or \
             start it under `nvtx-record run`"
        } else if pointer_size != Some(size_of::<usize>() as u32) {
            "one of it and this command is a 32-bit program: use an nvtx-record that was built \
             like it"
        } else if self.has(input::OTHER_TOOL) {
            "another NVTX tool, such as Nsight Systems, has its events: use that one, or start the \
             program without it"
        } else if self.has(input::DISABLED) {
            "it was started with NVTX_DISABLE: start it without that"
        } else if self.has(input::TOOL_FAILED) {
            let variable = nvtx_sys::PATH_VARIABLE;
            return Err(format!(
                "it failed to use the tool in {variable}, which ends its search for good: start \
                 it without that variable"
            )
            .into());
        } else {
            return Ok(());
        };
        Err(refusal.into())
    }

    /// Turns the result of a request into its cause and remedy.
    pub(super) fn check(&self, result: u32) -> Result<()> {
        let number = self.read(offset_of!(Control, error)).unwrap_or(0);
        let error = io::Error::from_raw_os_error(number as i32);
        let refusal = match result {
            control::DONE => return Ok(()),
            control::UNAVAILABLE => {
                self.check_usable()?;
                "it has a recorder of another release: rebuild it, or restart it".into()
            }
            control::RECORDING => "another recording has its events: wait for that to end, or if \
                                   it has a ring, use `nvtx-record snapshot`"
                .into(),
            control::OTHER_COMMAND => {
                "another nvtx-record is attaching to it: try again when that has finished".into()
            }
            control::NO_MEMORY_FILE => format!(
                "it could not make a memory file ({error}): it needs two free descriptors, and \
                 memfd_create"
            ),
            control::NO_THREAD => format!(
                "it could not start the thread that loads the recorder ({error}): start it under \
                 `nvtx-record run`"
            ),
            control::CANNOT_LOAD => format!(
                "it could not load the recorder ({}): it must be dynamically linked, have /proc \
                 mounted, and have a C library like this command's",
                self.message()
            ),
            control::CANNOT_RECORD => format!(
                "it could not begin to record ({error}): if it is short of memory, try a small \
                 --ring"
            ),
            other => format!("it gave an answer ({other}) that makes no sense"),
        };
        Err(refusal.into())
    }

    /// The loader's words.
    fn message(&self) -> String {
        let bytes = self
            .process
            .read::<160>(self.address + offset_of!(Control, message) as u64);
        let bytes = bytes
            .iter()
            .flatten()
            .copied()
            .take_while(|&byte| byte != 0);
        String::from_utf8_lossy(&bytes.collect::<Vec<_>>()).into()
    }
}
