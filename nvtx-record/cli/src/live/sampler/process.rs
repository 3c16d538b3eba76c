//! A sampled process: where its code lies, and its memory as the unwinder sees it.

use super::modules::{Address, Modules};
use crate::live::target::{Mapping, Status, Target};
use nvtx_record_stacks::{Memory, Registers, Rule};
use std::os::unix::fs::FileExt;

const PAGE: u64 = 4096;
/// So much of a stack is read at a time.
const PIECE: u64 = 4 * PAGE;
/// The mappings are read again after so many nanoseconds, and at once for an address that is in none
/// of them. That takes at most one part in so many of the time.
const MAPPINGS_LAST: u64 = 200_000_000;
const MAPPINGS_SHARE: u64 = 100;

pub(super) struct Process {
    pub(super) target: Target,
    /// Its place in the history.
    pub(super) number: usize,
    pub(super) threads: usize,
    pub(super) last_seen: u64,
    pub(super) own_id: u32,
    /// Whether its system calls have the numbers that ours have.
    pub(super) is_native: bool,
    pub(super) is_recorded: bool,
    /// Each with its module, once that has been looked for.
    code: Vec<(Mapping, Option<Option<u32>>)>,
    /// When the mappings were read, and when they may be next.
    mapped_at: (u64, u64),
}

impl Process {
    pub(super) fn open(id: u32, is_root: bool, number: usize) -> Option<Self> {
        let target = Target::open(id).ok()?;
        Some(Self {
            number,
            threads: 0,
            last_seen: 0,
            own_id: target.own_id(),
            is_native: true,
            is_recorded: is_root,
            code: Vec::new(),
            mapped_at: (0, 0),
            target,
        })
    }

    /// The id that one of its threads has for itself.
    pub(super) fn own_id_of(&self, thread: u32) -> u32 {
        if self.own_id == self.target.id {
            return thread;
        }
        let status = Status::read(self.target.path(&format!("task/{thread}/status")));
        status.number("NSpid").map_or(thread, |id| id as u32)
    }

    /// Only the processes that write to a log have their stacks taken.
    pub(super) fn is_recorded(&mut self) -> bool {
        if !self.is_recorded {
            self.read_mappings();
        }
        self.is_recorded
    }

    /// Does nothing if they were read only a moment ago.
    fn read_mappings(&mut self) {
        let began = nvtx_tool::now();
        if began < self.mapped_at.1 {
            return;
        }
        let cpu_time = crate::procfs::own_cpu_time();
        // It may have replaced its program.
        if !self.target.is_running()
            && let Ok(target) = self.target.reopen()
        {
            self.target = target;
        }
        let mut mappings = self.target.mappings().unwrap_or_default();
        self.is_recorded |= mappings.iter().any(Mapping::is_log);
        self.is_native = mappings
            .last()
            .is_none_or(|last| (last.end >> 32 != 0) == (usize::BITS == 64));
        mappings.retain(|mapping| mapping.permissions.contains('x') && !mapping.name.is_empty());
        self.code = mappings
            .into_iter()
            .map(|mapping| (mapping, None))
            .collect();
        // One that has not begun to record for a long time probably never will.
        let patience = if self.is_recorded {
            0
        } else {
            (self.mapped_at.1 - self.mapped_at.0).min(MAPPINGS_LAST)
        };
        self.mapped_at = (
            began,
            began + MAPPINGS_SHARE * (crate::procfs::own_cpu_time() - cpu_time) + patience,
        );
    }

    fn code_at(&self, address: u64) -> Option<usize> {
        let index = self
            .code
            .partition_point(|(mapping, _)| mapping.end <= address);
        self.code
            .get(index)
            .filter(|(mapping, _)| mapping.start <= address)
            .map(|_| index)
    }

    /// The module that has this address, and the address that it has there.
    fn locate(&mut self, address: u64, modules: &mut Modules) -> Option<Address> {
        let index = self.code_at(address)?;
        let (mapping, module) = &mut self.code[index];
        let module = (*module.get_or_insert_with(|| modules.find(&self.target, mapping)))?;
        Some((
            module,
            modules.address_of(
                module,
                (address - mapping.start).checked_add(mapping.offset)?,
            )?,
        ))
    }

    /// A piece of a stack, from this address on.
    pub(super) fn copy_stack(&self, address: u64) -> Vec<u8> {
        let mut bytes = vec![0; (PIECE - address % PAGE) as usize];
        let len = self.target.memory.read_at(&mut bytes, address);
        bytes.truncate(len.unwrap_or(0));
        bytes
    }

    /// `copy` is the stack from its pointer on. More is read only for a thread that `is_still` there.
    pub(super) fn unwind(
        &mut self,
        registers: Registers,
        copy: &[u8],
        is_still: bool,
        modules: &mut Modules,
    ) -> Vec<Address> {
        if !cfg!(target_arch = "x86_64") {
            return Vec::new();
        }
        let age = nvtx_tool::now() - self.mapped_at.0;
        let lasts = MAPPINGS_LAST.max(4 * (self.mapped_at.1 - self.mapped_at.0));
        if age > lasts || self.code_at(registers.instruction).is_none() || !self.target.is_running()
        {
            self.read_mappings();
        }
        let mut view = View {
            process: self,
            modules,
            top: (registers.stack, copy),
            is_still,
            piece: (0, Vec::new()),
            has_missed: false,
        };
        let addresses = nvtx_record_stacks::unwind(registers, &mut view);
        // A library may have been loaded since.
        if view.has_missed && age > MAPPINGS_LAST / 10 {
            self.read_mappings();
        }
        addresses
            .into_iter()
            .map_while(|address| self.locate(address, modules))
            .collect()
    }
}

struct View<'a> {
    process: &'a mut Process,
    modules: &'a mut Modules,
    /// The copy, with its address.
    top: (u64, &'a [u8]),
    is_still: bool,
    /// The part beyond that which was last read.
    piece: (u64, Vec<u8>),
    has_missed: bool,
}

fn word_in((start, bytes): (u64, &[u8]), address: u64) -> Option<u64> {
    let offset = usize::try_from(address.checked_sub(start)?).ok()?;
    Some(u64::from_le_bytes(*bytes.get(offset..)?.first_chunk()?))
}

impl Memory for View<'_> {
    fn stack_word(&mut self, address: u64) -> Option<u64> {
        let word = word_in(self.top, address).or(word_in((self.piece.0, &self.piece.1), address));
        if word.is_some() || !self.is_still {
            return word;
        }
        self.piece = (address, self.process.copy_stack(address));
        word_in((address, &self.piece.1), address)
    }

    fn read(&mut self, address: u64, buffer: &mut [u8]) -> Option<()> {
        self.process
            .target
            .memory
            .read_exact_at(buffer, address)
            .ok()
    }

    fn is_code(&mut self, address: u64) -> bool {
        self.has_missed = self.process.code_at(address).is_none();
        !self.has_missed
    }

    fn rule(&mut self, address: u64) -> Option<Rule> {
        let (module, address) = self.process.locate(address, self.modules)?;
        self.modules.rule(module, address)
    }
}
