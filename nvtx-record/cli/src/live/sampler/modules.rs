//! The programs and libraries that stacks lead through.
//!
//! The process names their paths, and may be hostile. So a path is followed only inside the process's
//! own root, nothing but a plain file is opened, and that must begin with the bytes which the process
//! has mapped.

use crate::live::target::{Mapping, Target};
use nvtx_record_stacks::{Image, Rule};
use rustix::fs::{Mode, OFlags, ResolveFlags, openat2};
use std::collections::HashMap;
use std::fs::File;
use std::io::Write;
use std::os::fd::AsRawFd;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::Path;
use std::sync::Arc;

const MAX_MODULES: usize = 2000;

/// A module's number, and an address in its file.
pub(super) type Address = (u32, u64);

/// The files stay open, since the process may be gone when its frames are named.
pub(super) struct Module {
    pub(super) path: String,
    pub(super) file: File,
    /// A separate file with its debug information.
    pub(super) debug: Option<File>,
}

#[derive(Default)]
pub(super) struct Modules {
    pub(super) all: Vec<Arc<Module>>,
    images: Vec<Image>,
    /// By inode and path.
    known: HashMap<(u64, String), Option<u32>>,
}

impl Modules {
    pub(super) fn find(&mut self, process: &Target, mapping: &Mapping) -> Option<u32> {
        let key = (mapping.inode, mapping.name.clone());
        if let Some(&known) = self.known.get(&key) {
            return known;
        }
        if self.known.len() >= MAX_MODULES {
            return None;
        }
        let loaded = load(process, mapping);
        // One that has just ended says nothing about the file.
        if loaded.is_none() && !process.is_running() {
            return None;
        }
        let number = loaded.map(|(module, image)| {
            self.all.push(module.into());
            self.images.push(image);
            self.all.len() as u32 - 1
        });
        self.known.insert(key, number);
        number
    }

    pub(super) fn address_of(&self, module: u32, offset: u64) -> Option<u64> {
        self.images[module as usize].address_of(offset)
    }

    pub(super) fn rule(&mut self, module: u32, address: u64) -> Option<Rule> {
        self.images[module as usize].rule(address)
    }
}

fn load(process: &Target, mapping: &Mapping) -> Option<(Module, Image)> {
    let path = mapping.name.trim_end_matches(" (deleted)");
    let file = if path == "[vdso]" {
        copy_of(process, mapping)?
    } else {
        file_of(process, mapping)?
    };
    let image = Image::read(&file)?;
    let debug = debug_file(process, path, &image);
    Some((
        Module {
            path: path.into(),
            file,
            debug,
        },
        image,
    ))
}

pub(in crate::live) fn file_of(process: &Target, mapping: &Mapping) -> Option<File> {
    let path = mapping.name.trim_end_matches(" (deleted)");
    // The kernel has links to the very files, though only root may follow those of libraries.
    let links = [
        format!("map_files/{:x}-{:x}", mapping.start, mapping.end),
        "exe".into(),
    ];
    let linked = links
        .into_iter()
        .filter_map(|link| open_plain(&reference(&process.path(&link))?));
    let mut files =
        linked.chain(std::iter::once_with(|| open_inside(process, path.as_ref())).flatten());
    let mapped = process.read::<512>(mapping.start)?;
    files.find(|file| {
        let mut bytes = [0; 512];
        file.read_exact_at(&mut bytes, mapping.offset).is_ok() && bytes == mapped
    })
}

/// The kernel's own library has no file.
fn copy_of(process: &Target, mapping: &Mapping) -> Option<File> {
    let mut bytes = vec![0; mapping.len().min(1 << 20) as usize];
    process
        .memory
        .read_exact_at(&mut bytes, mapping.start)
        .ok()?;
    let mut file =
        File::from(rustix::fs::memfd_create("vdso", rustix::fs::MemfdFlags::CLOEXEC).ok()?);
    file.write_all(&bytes).ok().map(|()| file)
}

/// Looks where debuggers do.
fn debug_file(process: &Target, path: &str, image: &Image) -> Option<File> {
    let id: String = image
        .build_id
        .iter()
        .map(|byte| format!("{byte:02x}"))
        .collect();
    let (first, rest) = id.split_at_checked(2)?;
    let mut places = vec![format!("/usr/lib/debug/.build-id/{first}/{rest}.debug")];
    if let (Some(link), Some((folder, _))) = (&image.debug_link, path.rsplit_once('/')) {
        places.extend([
            format!("{folder}/{link}"),
            format!("{folder}/.debug/{link}"),
            format!("/usr/lib/debug{folder}/{link}"),
        ]);
    }
    let mut files = places
        .iter()
        .filter_map(|place| open_inside(process, place.as_ref()));
    files.find(|file| Image::read(file).is_some_and(|debug| debug.build_id == image.build_id))
}

/// Opening a path like this does nothing to the file.
fn reference(path: &Path) -> Option<File> {
    File::options()
        .read(true)
        .custom_flags(libc::O_PATH)
        .open(path)
        .ok()
}

fn open_inside(process: &Target, path: &Path) -> Option<File> {
    let (flags, inside) = (
        OFlags::PATH | OFlags::CLOEXEC,
        ResolveFlags::IN_ROOT | ResolveFlags::NO_MAGICLINKS,
    );
    let found = match openat2(
        reference(&process.path("root"))?,
        path,
        flags,
        Mode::empty(),
        inside,
    ) {
        // Before Linux 5.6 a link may lead out of the root, so only the user's own process is followed.
        Err(rustix::io::Errno::NOSYS | rustix::io::Errno::PERM) if process.is_own_users() => {
            reference(&process.path("root").join(path.strip_prefix("/").ok()?))?
        }
        opened => opened.ok()?.into(),
    };
    open_plain(&found)
}

fn open_plain(reference: &File) -> Option<File> {
    // The files of /proc and /sys, some of which act when they are read, claim to be smaller.
    reference
        .metadata()
        .ok()
        .filter(|about| about.is_file() && about.len() > 4096)?;
    let path = format!("/proc/self/fd/{}", reference.as_raw_fd());
    File::options()
        .read(true)
        .custom_flags(libc::O_NONBLOCK)
        .open(path)
        .ok()
}
