//! Finds the frame pointer of a blocked thread, from the machine code.
//!
//! A frame pointer has its function's return address above it. A stack is full of old return
//! addresses too, so a place counts only if the function's prologue leads there, or if the call
//! before that address leads to this function.

use crate::{Memory, Registers, Rule};
use memchr::memmem;

/// How much of a function is read, and how many words of a frame are searched.
const MAX_CODE: u64 = 4096;
const MAX_WORDS: u64 = 1024;
/// `push rbp; mov rbp, rsp`
const PROLOGUE: [u8; 4] = [0x55, 0x48, 0x89, 0xE5];

#[derive(PartialEq)]
enum Call {
    To(u64),
    /// Through a register.
    Indirect,
}

pub(crate) fn find_frame_pointer(
    registers: Registers,
    rule: Rule,
    memory: &mut dyn Memory,
) -> Option<u64> {
    let function = registers.instruction.checked_sub(rule.into_function)?;
    if rule.offset != 16 {
        return None;
    }
    let mut code = vec![0; rule.into_function.min(MAX_CODE) as usize];
    memory.read(function, &mut code)?;
    let mut call_above = |pointer: u64| {
        let address = memory.stack_word(pointer.checked_add(8)?)?;
        memory
            .is_code(address)
            .then(|| call_before(address, memory))?
    };
    if rule.into_function <= MAX_CODE
        && let Some(pointer) = frame_size(&code).and_then(|size| registers.stack.checked_add(size))
        && call_above(pointer).is_some()
    {
        return Some(pointer);
    }
    let mut pointers = (0..MAX_WORDS).filter_map(|word| registers.stack.checked_add(8 * word));
    pointers.find(|&pointer| call_above(pointer) == Some(Call::To(function)))
}

/// How far below the frame pointer this code leaves the stack pointer, if only its prologue moves
/// that.
fn frame_size(code: &[u8]) -> Option<u64> {
    let (mut rest, mut size) = (&code[memmem::find(code, &PROLOGUE)? + PROLOGUE.len()..], 0);
    // push r8 to r15, or another register
    while let [0x41, 0x50..=0x57, after @ ..] | [0x50..=0x57, after @ ..] = rest {
        (rest, size) = (after, size + 8);
    }
    // sub rsp, N
    match *rest {
        [0x48, 0x83, 0xEC, bytes, ref after @ ..] => {
            (rest, size) = (after, size + u64::from(bytes))
        }
        [0x48, 0x81, 0xEC, a, b, c, d, ref after @ ..] => {
            (rest, size) = (after, size + u64::from(u32::from_le_bytes([a, b, c, d])));
        }
        _ => {}
    }
    // sub or and on rsp, or a push of a register that a function has to save. Other instructions may
    // have these bytes inside them, which only makes us give up.
    let moves_stack = |bytes: &[u8]| {
        matches!(
            bytes,
            [0x48, 0x81 | 0x83, 0xE4 | 0xEC] | [0x41, 0x54..=0x57, _]
        ) || matches!(bytes, [0x48 | 0x4C, 0x29 | 0x89, operands] if operands & 0xC7 == 0xC4)
    };
    (!rest.windows(3).any(moves_stack)).then_some(size)
}

/// The call that ends at this address, if there is one.
fn call_before(address: u64, memory: &mut dyn Memory) -> Option<Call> {
    let mut bytes = [0; 7];
    memory.read(address.checked_sub(7)?, &mut bytes)?;
    let [_, _, _, a, b, c, d] = bytes;
    let relative = address.wrapping_add_signed(i32::from_le_bytes([a, b, c, d]).into());
    match bytes {
        [_, 0xFF, 0x15, ..] => pointer_at(relative, memory).map(Call::To),
        [_, _, 0xE8, ..] if memory.is_code(relative) => {
            Some(Call::To(through_stub(relative, memory).unwrap_or(relative)))
        }
        [.., 0xFF, 0x10..=0x17 | 0xD0..=0xD7]
        | [.., 0xFF, 0x14 | 0x50..=0x57, _]
        | [.., 0xFF, 0x54, _, _]
        | [_, 0xFF, 0x90..=0x97, ..]
        | [0xFF, 0x94, ..] => Some(Call::Indirect),
        _ => None,
    }
}

/// Where a linker's stub jumps to.
fn through_stub(stub: u64, memory: &mut dyn Memory) -> Option<u64> {
    let mut bytes = [0; 11];
    memory.read(stub, &mut bytes)?;
    let jump = bytes
        .strip_prefix(&[0xF3, 0x0F, 0x1E, 0xFA])
        .unwrap_or(&bytes);
    let jump = jump.strip_prefix(&[0xF2]).unwrap_or(jump);
    let offset = i32::from_le_bytes(*jump.strip_prefix(&[0xFF, 0x25])?.first_chunk()?);
    let end = stub.wrapping_add((bytes.len() - jump.len() + 6) as u64);
    pointer_at(end.wrapping_add_signed(offset.into()), memory)
}

fn pointer_at(address: u64, memory: &mut dyn Memory) -> Option<u64> {
    let mut bytes = [0; 8];
    memory.read(address, &mut bytes)?;
    Some(u64::from_le_bytes(bytes))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_frame_of_fixed_size_is_measured() {
        let with = |rest: &[u8]| frame_size(&[&PROLOGUE, &[0x41, 0x57, 0x53][..], rest].concat());
        assert_eq!(with(&[0x48, 0x83, 0xEC, 0x18, 0x90, 0x90]), Some(40));
        assert_eq!(with(&[0x48, 0x81, 0xEC, 0, 1, 0, 0]), Some(272));
        // An alloca, an alignment, and a prologue with another instruction inside it.
        for rest in [
            [0x90, 0x48, 0x29, 0xC4],
            [0x48, 0x83, 0xE4, 0xE0],
            [0x90, 0x48, 0x83, 0xEC],
        ] {
            assert_eq!(with(&rest), None);
        }
    }
}
