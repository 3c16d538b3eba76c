//! What unwinding needs of a program's or a library's file.

use foldhash::HashMap;
use gimli::{
    BaseAddresses, CfaRule, EhFrame, EhFrameHdr, LittleEndian, RegisterRule, UnwindContext,
    UnwindSection, X86_64,
};
use object::elf::{EM_X86_64, FileHeader64, PT_LOAD, ProgramHeader64};
use object::read::ReadCache;
use object::read::elf::{FileHeader, ProgramHeader, SectionHeader};
use std::ffi::CStr;
use std::fs::File;
use std::os::unix::fs::FileExt;

/// No library has larger unwind tables.
const MAX_TABLE: u64 = 256 << 20;
const MAX_RULES: usize = 200_000;

/// The file is read with system calls, so whoever cuts it short cannot make us fault.
pub struct Image {
    /// Each one's offset in the file, length and address.
    segments: Vec<[u64; 3]>,
    bases: BaseAddresses,
    index: Vec<u8>,
    frames: Vec<u8>,
    rules: HashMap<u64, Option<Rule>>,
    /// What names a separate file with its debug information.
    pub build_id: Vec<u8>,
    /// That file's name, if it gives one.
    pub debug_link: Option<String>,
}

/// How to get from a frame to its caller's. A frame's *base* is the stack pointer before its call.
#[derive(Clone, Copy, Debug)]
pub struct Rule {
    /// Whether the base is at an offset from the frame pointer, or from the stack pointer.
    pub(crate) uses_frame_pointer: bool,
    pub(crate) offset: i64,
    /// Where the caller's frame pointer is saved, from the base. `None` if it is unchanged.
    pub(crate) saved_frame_pointer: Option<i64>,
    /// How far the instruction is from the start of its function.
    pub(crate) into_function: u64,
}

impl Image {
    /// `None` unless it is an ELF file for x86-64.
    pub fn read(file: &File) -> Option<Self> {
        let cache = &ReadCache::new(file);
        let header = FileHeader64::<object::LittleEndian>::parse(cache).ok()?;
        let endian = header.endian().ok()?;
        // Larger counts are stored elsewhere, and have no bound.
        if header.e_machine(endian) != EM_X86_64
            || header.e_shnum(endian) == 0
            || header.e_phnum(endian) > 64
        {
            return None;
        }
        let sections = header.sections(endian, cache).ok()?;
        let table = |name: &str| {
            let (_, section) = sections.section_by_name(endian, name.as_bytes())?;
            let (offset, len) = section
                .file_range(endian)
                .filter(|&(_, len)| len <= MAX_TABLE)?;
            let mut bytes = vec![0; len as usize];
            file.read_exact_at(&mut bytes, offset).ok()?;
            Some((section.sh_addr(endian), bytes))
        };
        let [index, frames] =
            [".eh_frame_hdr", ".eh_frame"].map(|name| table(name).unwrap_or_default());
        let segments = header.program_headers(endian, cache).ok()?.iter();
        let loaded = segments.filter(|segment| segment.p_type(endian) == PT_LOAD);
        let place = |segment: &ProgramHeader64<_>| {
            [
                segment.p_offset(endian),
                segment.p_filesz(endian),
                segment.p_vaddr(endian),
            ]
        };
        let [note, link] =
            [".note.gnu.build-id", ".gnu_debuglink"].map(|name| table(name).unwrap_or_default().1);
        Some(Self {
            segments: loaded.map(place).collect(),
            bases: BaseAddresses::default()
                .set_eh_frame_hdr(index.0)
                .set_eh_frame(frames.0),
            index: index.1,
            frames: frames.1,
            rules: HashMap::default(),
            // It follows the note's three numbers and its owner's name.
            build_id: note.iter().skip(16).take(64).copied().collect(),
            debug_link: CStr::from_bytes_until_nul(&link)
                .ok()
                .map(|name| name.to_string_lossy().into()),
        })
    }

    /// The address that the file gives to the byte at this offset.
    pub fn address_of(&self, offset: u64) -> Option<u64> {
        self.segments.iter().find_map(|&[start, len, address]| {
            let inside = offset.checked_sub(start).filter(|&inside| inside < len)?;
            address.checked_add(inside)
        })
    }

    /// The rule for the instruction at one of the file's addresses.
    pub fn rule(&mut self, address: u64) -> Option<Rule> {
        if let Some(&known) = self.rules.get(&address) {
            return known;
        }
        if self.rules.len() == MAX_RULES {
            self.rules.clear();
        }
        let rule = self.find_rule(address);
        self.rules.insert(address, rule);
        rule
    }

    fn find_rule(&self, address: u64) -> Option<Rule> {
        let index = EhFrameHdr::new(&self.index, LittleEndian)
            .parse(&self.bases, 8)
            .ok()?;
        let frames = EhFrame::new(&self.frames, LittleEndian);
        let entry =
            index
                .table()?
                .fde_for_address(&frames, &self.bases, address, EhFrame::cie_from_offset);
        let (entry, mut context) = (entry.ok()?, UnwindContext::new());
        let row = entry
            .unwind_info_for_address(&frames, &self.bases, &mut context, address)
            .ok()?;
        let (CfaRule::RegisterAndOffset { register, offset }, Some(RegisterRule::Offset(-8))) =
            (row.cfa().clone(), row.register(X86_64::RA))
        else {
            return None;
        };
        let saved_frame_pointer = match row.register(X86_64::RBP) {
            Some(RegisterRule::Offset(offset)) => Some(offset),
            None | Some(RegisterRule::SameValue) => None,
            _ => return None,
        };
        [X86_64::RSP, X86_64::RBP]
            .contains(&register)
            .then_some(Rule {
                uses_frame_pointer: register == X86_64::RBP,
                offset,
                saved_frame_pointer,
                into_function: address.checked_sub(entry.initial_address())?,
            })
    }
}
