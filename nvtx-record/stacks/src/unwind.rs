//! Walks a stack by the unwind tables.

use crate::{Rule, x86_64};

const MAX_FRAMES: usize = 256;

/// A thread's place. The kernel does not tell the frame pointer of one that is blocked.
#[derive(Clone, Copy, Debug)]
pub struct Registers {
    /// The instruction pointer.
    pub instruction: u64,
    /// The stack pointer.
    pub stack: u64,
    /// The frame pointer.
    pub frame: Option<u64>,
}

/// The process that a stack is in.
pub trait Memory {
    /// A word of the stack, as it was at the moment in question.
    fn stack_word(&mut self, address: u64) -> Option<u64>;
    /// Fills the buffer with code or constants.
    fn read(&mut self, address: u64, buffer: &mut [u8]) -> Option<()>;
    /// Whether a file's code is mapped there.
    fn is_code(&mut self, address: u64) -> bool;
    /// The rule for the instruction there.
    fn rule(&mut self, address: u64) -> Option<Rule>;
}

/// An address inside the current instruction of each frame, the innermost first.
pub fn unwind(mut registers: Registers, memory: &mut dyn Memory) -> Vec<u64> {
    let mut frames = Vec::new();
    while frames.len() < MAX_FRAMES && memory.is_code(registers.instruction) {
        frames.push(registers.instruction);
        match caller_of(registers, memory) {
            Some(caller) => registers = caller,
            None => break,
        }
    }
    frames
}

fn caller_of(registers: Registers, memory: &mut dyn Memory) -> Option<Registers> {
    let rule = memory.rule(registers.instruction)?;
    let from = match registers.frame {
        _ if !rule.uses_frame_pointer => registers.stack,
        Some(pointer) => pointer,
        None => x86_64::find_frame_pointer(registers, rule, memory)?,
    };
    let base = from
        .checked_add_signed(rule.offset)
        .filter(|&base| base > registers.stack)?;
    let frame = match rule
        .saved_frame_pointer
        .map(|offset| base.wrapping_add_signed(offset))
    {
        Some(place) if place >= registers.stack => Some(memory.stack_word(place)?),
        // An epilogue has restored it already.
        _ => registers.frame,
    };
    Some(Registers {
        // A call may be the last instruction of its function.
        instruction: memory.stack_word(base.checked_sub(8)?)?.checked_sub(1)?,
        stack: base,
        frame,
    })
}
