//! What `/proc` says of other processes. Where there is none, nothing is known.

use std::time::SystemTime;

pub(crate) struct Stat {
    pub(crate) id: u32,
    /// At most 15 bytes of it.
    pub(crate) name: String,
    pub(crate) parent: u32,
    /// When it began, in hundredths of a second since the boot.
    start: u64,
}

impl Stat {
    pub(crate) fn of(id: u32) -> Option<Self> {
        let text =
            String::from_utf8_lossy(&std::fs::read(format!("/proc/{id}/stat")).ok()?).into_owned();
        let (name, rest) = text.split_once('(')?.1.rsplit_once(')')?;
        let field = |number: usize| rest.split_whitespace().nth(number);
        Some(Self {
            id,
            name: name.into(),
            parent: field(1)?.parse().ok()?,
            start: field(19)?.parse().ok()?,
        })
    }

    pub(crate) fn all() -> impl Iterator<Item = Self> {
        let entries = std::fs::read_dir("/proc").into_iter().flatten().flatten();
        entries.filter_map(|entry| Self::of(entry.file_name().to_str()?.parse().ok()?))
    }

    /// Its parent, its grandparent and so on.
    pub(crate) fn ancestors(&self) -> impl Iterator<Item = Self> + use<> {
        /// Ids that are used again meanwhile could make a loop.
        const MAX_DEPTH: usize = 64;
        std::iter::successors(Self::of(self.parent), |stat| Self::of(stat.parent)).take(MAX_DEPTH)
    }

    /// At most two hundredths of a second too early.
    pub(crate) fn began(&self) -> Option<SystemTime> {
        let now = SystemTime::now();
        let uptime: f64 = std::fs::read_to_string("/proc/uptime")
            .ok()?
            .split(' ')
            .next()?
            .parse()
            .ok()?;
        let age = uptime + 0.01 - self.start as f64 / 100.0;
        now.checked_sub(std::time::Duration::try_from_secs_f64(age).ok()?)
    }

    /// A variable's value when the process began.
    pub(crate) fn variable(&self, name: &str) -> Option<Vec<u8>> {
        let environment = std::fs::read(format!("/proc/{}/environ", self.id)).ok()?;
        let mut entries = environment.split(|&byte| byte == 0);
        entries.find_map(|entry| {
            Some(
                entry
                    .strip_prefix(name.as_bytes())?
                    .strip_prefix(b"=")?
                    .into(),
            )
        })
    }
}
