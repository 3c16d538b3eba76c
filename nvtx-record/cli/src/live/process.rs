//! Another process, as `/proc` shows it.

use crate::Result;
use std::fs::File;
use std::io::{self, ErrorKind};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::PathBuf;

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
    /// Only ever compared, never opened.
    pub(super) name: String,
}

impl Mapping {
    /// Whether it is the log of an attachment.
    pub(super) fn is_leased_log(&self) -> bool {
        self.name.starts_with("/memfd:nvtx-record-log")
    }

    fn parse(line: &str) -> Option<Self> {
        let mut columns = line.splitn(6, ' ');
        let hexadecimal = |text| u64::from_str_radix(text, 16).ok();
        let (start, end) = columns.next()?.split_once('-')?;
        let (permissions, offset) = (columns.next()?.into(), hexadecimal(columns.next()?)?);
        let (inode, name) = (
            columns.nth(1)?.parse().ok()?,
            columns.next().unwrap_or("").trim_start().into(),
        );
        Some(Self {
            start: hexadecimal(start)?,
            end: hexadecimal(end)?,
            permissions,
            offset,
            inode,
            name,
        })
    }
}

impl Target {
    pub(super) fn open(id: u32) -> Result<Self> {
        let open = || {
            let folder = File::open(format!("/proc/{id}"))?;
            let memory = File::options()
                .read(true)
                .write(true)
                .open(format!("/proc/self/fd/{}/mem", folder.as_raw_fd()))?;
            Ok(Self { id, folder, memory })
        };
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

    fn text(&self, entry: &str) -> io::Result<String> {
        Ok(String::from_utf8_lossy(&std::fs::read(self.path(entry))?).into())
    }

    pub(super) fn mappings(&self) -> Result<Vec<Mapping>> {
        let maps = self
            .text("maps")
            .map_err(|error| format!("cannot read the mappings of process {}: {error}", self.id))?;
        Ok(maps.lines().filter_map(Mapping::parse).collect())
    }

    /// The last word of a line of its status.
    fn status(&self, key: &str) -> Option<String> {
        let status = self.text("status").ok()?;
        Some(
            status
                .lines()
                .find_map(|line| line.strip_prefix(key))?
                .split_whitespace()
                .last()?
                .into(),
        )
    }

    /// The id that it has in its own PID namespace.
    pub(super) fn own_id(&self) -> u32 {
        self.status("NStgid:")
            .or_else(|| self.status("Tgid:"))
            .and_then(|id| id.parse().ok())
            .unwrap_or(self.id)
    }

    pub(super) fn is_stopped(&self) -> bool {
        self.status("State:")
            .is_some_and(|state| state.contains("stop"))
    }

    pub(super) fn children(&self) -> Vec<u32> {
        crate::procfs::Stat::all()
            .filter(|stat| stat.parent == self.id)
            .map(|stat| stat.id)
            .collect()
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
