//! Another process, as `/proc` shows it.

use crate::{Result, procfs};
use procfs_core::FromBufRead;
use procfs_core::process::{MMapPath, MemoryMap, MemoryMaps};
use std::fs::File;
use std::io::{self, ErrorKind};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};

pub(super) struct Target {
    pub(super) id: u32,
    /// Its folder in `/proc`. Unlike the id, this never comes to mean another process.
    folder: File,
    /// This reads nothing once the process has ended or has replaced its program.
    pub(super) memory: File,
}

/// A line of `/proc/PID/maps`.
pub(super) struct Mapping {
    pub(super) start: u64,
    pub(super) end: u64,
    pub(super) permissions: String,
    pub(super) offset: u64,
    pub(super) inode: u64,
    pub(super) name: String,
}

impl Mapping {
    /// Whether it is the log of an attachment.
    pub(super) fn is_leased_log(&self) -> bool {
        self.name.starts_with("/memfd:nvtx-record-log")
    }

    /// Whether it may be part of any log.
    pub(super) fn is_log(&self) -> bool {
        let is_file = self.name.trim_end_matches(" (deleted)").ends_with(".log");
        self.permissions == "rw-s" && (is_file || self.is_leased_log())
    }

    pub(super) fn len(&self) -> u64 {
        self.end.saturating_sub(self.start)
    }

    fn new(map: MemoryMap) -> Self {
        Self {
            start: map.address.0,
            end: map.address.1,
            permissions: map.perms.as_str(),
            offset: map.offset,
            inode: map.inode,
            name: match map.pathname {
                MMapPath::Path(path) => path.to_string_lossy().into(),
                MMapPath::Vdso => "[vdso]".into(),
                _ => String::new(),
            },
        }
    }
}

/// A process's or a thread's `status`. It is empty if that has ended. procfs-core lacks some of the
/// lines that we need, and insists on others that gVisor lacks.
pub(super) struct Status(String);

impl Status {
    pub(super) fn read(path: impl AsRef<Path>) -> Self {
        Self(procfs::read_text(path).unwrap_or_default())
    }

    pub(super) fn text(&self, key: &str) -> &str {
        let value = self
            .0
            .lines()
            .find_map(|line| line.strip_prefix(key)?.strip_prefix(':'));
        value.unwrap_or_default().trim()
    }

    /// The last on its line.
    pub(super) fn number(&self, key: &str) -> Option<u64> {
        self.text(key).split_whitespace().last()?.parse().ok()
    }

    pub(super) fn mask(&self, key: &str) -> Option<u64> {
        u64::from_str_radix(self.text(key), 16).ok()
    }
}

impl Target {
    fn in_folder(id: u32, folder: File) -> io::Result<Self> {
        let memory = File::options()
            .read(true)
            .write(true)
            .open(format!("/proc/self/fd/{}/mem", folder.as_raw_fd()))?;
        Ok(Self { id, folder, memory })
    }

    /// The same process, with the program that it has now.
    pub(super) fn reopen(&self) -> io::Result<Self> {
        Self::in_folder(self.id, self.folder.try_clone()?)
    }

    /// False once it has ended or has replaced its program. Until then, address 0 gives an error.
    pub(super) fn is_running(&self) -> bool {
        !matches!(self.memory.read_at(&mut [0], 0), Ok(0))
    }

    /// Whether it is gone, or is ending and has no memory any more.
    pub(super) fn has_ended(id: u32) -> bool {
        Status::read(format!("/proc/{id}/status"))
            .text("VmSize")
            .is_empty()
    }

    pub(super) fn open(id: u32) -> Result<Self> {
        let open = || Self::in_folder(id, File::open(format!("/proc/{id}"))?);
        open().map_err(|error: io::Error| match error.kind() {
            ErrorKind::PermissionDenied => no_permission(id).into(),
            _ if error.kind() == ErrorKind::NotFound
                || error.raw_os_error() == Some(libc::ESRCH) =>
            {
                format!(
                    "there is no process {id}; for one in a container, give the id that it has \
                     outside"
                )
                .into()
            }
            _ => format!("cannot open the memory of process {id}: {error}").into(),
        })
    }

    pub(super) fn path(&self, entry: &str) -> PathBuf {
        format!("/proc/self/fd/{}/{entry}", self.folder.as_raw_fd()).into()
    }

    pub(super) fn mappings(&self) -> Result<Vec<Mapping>> {
        let read = || -> Result<_> {
            Ok(MemoryMaps::from_buf_read(
                procfs::read_text(self.path("maps"))?.as_bytes(),
            )?)
        };
        let maps = read()
            .map_err(|error| format!("cannot read the mappings of process {}: {error}", self.id))?;
        Ok(maps.into_iter().map(Mapping::new).collect())
    }

    fn status(&self) -> Status {
        Status::read(self.path("status"))
    }

    pub(super) fn name(&self) -> String {
        self.status().text("Name").into()
    }

    /// The id that it has in its own PID namespace.
    pub(super) fn own_id(&self) -> u32 {
        self.status()
            .number("NStgid")
            .map_or(self.id, |id| id as u32)
    }

    pub(super) fn is_own_users(&self) -> bool {
        self.folder
            .metadata()
            .is_ok_and(|about| about.uid() == nix::unistd::geteuid().as_raw())
    }

    pub(super) fn is_stopped(&self) -> bool {
        self.status().text("State").contains("stop")
    }

    /// Each with the id that it has for us.
    pub(super) fn threads(&self) -> impl Iterator<Item = (u32, Status)> {
        procfs::ids_in(self.path("task")).map(|id| (id, self.thread_status(id)))
    }

    fn thread_status(&self, id: u32) -> Status {
        Status::read(self.path(&format!("task/{id}/status")))
    }

    /// The mask of the thread that has this id in its own PID namespace.
    pub(super) fn blocked_signals(&self, thread: u32) -> Option<u64> {
        if self.own_id() == self.id {
            return self.thread_status(thread).mask("SigBlk");
        }
        let mut threads = self.threads();
        let (_, status) =
            threads.find(|(_, status)| status.number("NSpid") == Some(thread.into()))?;
        status.mask("SigBlk")
    }

    /// `None` if that memory, or the whole process, is gone.
    pub(super) fn read<const N: usize>(&self, address: u64) -> Option<[u8; N]> {
        let mut bytes = [0; N];
        self.memory
            .read_exact_at(&mut bytes, address)
            .ok()
            .map(|()| bytes)
    }
}

/// The kernel says only no, so this works out the likely reason.
fn no_permission(id: u32) -> String {
    let yama = std::fs::read_to_string("/proc/sys/kernel/yama/ptrace_scope")
        .map(|scope| scope.trim().to_owned());
    let owner = |process: &str| {
        std::fs::metadata(format!("/proc/{process}/mem"))
            .map(|metadata| metadata.uid())
            .ok()
    };
    let is_same_user = owner(&id.to_string()) == owner("self");
    let remedy = match yama.as_deref() {
        Ok("3") => {
            "Yama forbids all debugging until the next boot, so start the program with \
             `nvtx-record run`"
        }
        _ if owner("self") == Some(0) => {
            "you are root, so a container or a security module must be withholding CAP_SYS_PTRACE"
        }
        _ if !is_same_user => {
            "it is another user's, or has changed its user, so run this with sudo"
        }
        Ok("1" | "2") => {
            "run this with sudo, or allow it with `sudo sysctl kernel.yama.ptrace_scope=0`"
        }
        _ => "run this with sudo",
    };
    let yama = yama.map_or("this kernel has no Yama".into(), |scope| {
        format!("kernel.yama.ptrace_scope is {scope}")
    });
    format!("no permission to debug process {id} ({yama}): {remedy}")
}
