//! Names addresses, from a file's symbols and its debug information.

use crate::own_code::Owner;
use addr2line::Context;
use gimli::{Dwarf, DwarfSections, EndianSlice, LittleEndian};
use object::{Object, ObjectSection, ObjectSymbol, SymbolKind};
use std::borrow::Cow;

/// A larger section is left out if it is compressed.
const MAX_UNPACKED: u64 = 1 << 30;

/// A function that an address lies in, perhaps an inlined one.
#[derive(Clone, Debug, PartialEq)]
pub struct Symbol {
    /// Demangled.
    pub function: String,
    /// The file and the line.
    pub place: Option<(String, u32)>,
    /// Whether it is the user's own.
    pub is_own: bool,
}

/// Gives the functions at each of the sorted addresses that has any, the innermost first, with the
/// address's index. What is quick to find comes first, and may be given again in more detail.
/// `debug` is a separate file of debug information, or the same as `code`.
pub fn describe(
    path: &str,
    [code, debug]: [&[u8]; 2],
    addresses: &[u64],
    found: &mut dyn FnMut(usize, Vec<Symbol>),
) -> Option<()> {
    let (code, debug) = (
        object::File::parse(code).ok()?,
        object::File::parse(debug).ok()?,
    );
    let constants = code
        .section_by_name(".rodata")
        .and_then(|section| section.data().ok());
    let owner = Owner::new(path, constants.unwrap_or_default());
    let symbol = |name: &str, place: Option<(String, u32)>| {
        let function = addr2line::demangle_auto(name.into(), None).into_owned();
        let is_own = owner.is_own(&function, place.as_ref().map(|(file, _)| &**file));
        Symbol {
            function,
            place,
            is_own,
        }
    };
    let names = names_at(debug.symbols().chain(code.dynamic_symbols()), addresses);
    for (index, name) in names.iter().enumerate() {
        if let Some(name) = name {
            found(index, vec![symbol(name, None)]);
        }
    }

    let sections =
        DwarfSections::load(|id| Ok::<_, ()>(unpacked(&debug, id.name()).unwrap_or_default()))
            .ok()?;
    let dwarf: Dwarf<_> = sections.borrow(|section| EndianSlice::new(section, LittleEndian));
    let context = Context::from_dwarf(dwarf).ok()?;
    for (index, &address) in addresses.iter().enumerate() {
        let Ok(mut frames) = context.find_frames(address).skip_all_loads() else {
            continue;
        };
        let mut inlined = Vec::new();
        while let Ok(Some(frame)) = frames.next() {
            let name = frame
                .function
                .and_then(|function| Some(function.raw_name().ok()?.into_owned()));
            let place = frame
                .location
                .and_then(|place| Some((place.file?.into(), place.line?)));
            inlined.push((name, place));
        }
        // Line tables alone have a function's name without its path.
        if let (Some((outermost, _)), Some(name)) = (inlined.last_mut(), names[index]) {
            *outermost = Some(name.into());
        }
        let symbols: Vec<_> = inlined
            .into_iter()
            .filter_map(|(name, place)| Some(symbol(&name?, place)))
            .collect();
        if !symbols.is_empty() {
            found(index, symbols);
        }
    }
    Some(())
}

/// A symbol counts only within its size, so a stripped function never gets its neighbour's name.
fn names_at<'a>(
    symbols: impl Iterator<Item = object::Symbol<'a, 'a>>,
    addresses: &[u64],
) -> Vec<Option<&'a str>> {
    let mut names: Vec<Option<&str>> = vec![None; addresses.len()];
    for symbol in symbols.filter(|symbol| symbol.kind() == SymbolKind::Text) {
        let (start, end) = (
            symbol.address(),
            symbol.address().saturating_add(symbol.size()),
        );
        let first = addresses.partition_point(|&address| address < start);
        for (known, _) in names[first..]
            .iter_mut()
            .zip(&addresses[first..])
            .take_while(|(_, address)| **address < end)
        {
            // Of `__libc_read` and `read`, the shorter is the one that programs call.
            if let Ok(name) = symbol.name()
                && known.is_none_or(|known| name.len() < known.len())
            {
                *known = Some(name);
            }
        }
    }
    names
}

fn unpacked<'a>(file: &object::File<'a>, name: &str) -> Option<Cow<'a, [u8]>> {
    let data = file.section_by_name(name)?.compressed_data().ok()?;
    let is_plain = data.format == object::CompressionFormat::None;
    (is_plain || data.uncompressed_size <= MAX_UNPACKED).then(|| data.decompress().ok())?
}
