//! Sizes a log's file, maps it and writes its header.

use super::layout::{OWN_RANGE_SLOTS, lay_out};
use super::{Log, Notes};
use crate::clock::Reading;
use crate::identity;
use crate::mapping::Mapping;
use crate::system::{self, Table};
use nvtx_record_format::settings::Settings;
use nvtx_record_format::v3::{Mode, POOL, SMALL, flag, header, limit};
use nvtx_support::os;
use std::ffi::CString;
use std::fs::File;
use std::io::{self, ErrorKind};
use std::mem::ManuallyDrop;
use std::path::Path;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::time::SystemTime;

/// Blocks are counted in 32 bits, and a window's pins in 20.
const MAX_SIZE: u64 = 1 << 46;

impl Log {
    /// Makes a log in an empty file, which may be closed afterwards. A ring's or a pool's may have
    /// its length already.
    pub(crate) fn create(file: &File, path: Option<&Path>, settings: Settings) -> io::Result<Self> {
        static RECORDINGS: AtomicU32 = AtomicU32::new(0);
        let (mode, wanted) = match settings.ring {
            Some(size) => (Mode::Ring, size),
            None if settings.is_leased => (Mode::Pool, POOL.size()),
            None => (Mode::Grow, settings.size_limit()),
        };
        // A limit below the header's size leaves room only to count events.
        let wanted = wanted.clamp(SMALL, MAX_SIZE) / SMALL * SMALL;
        let (size, limited_by) = if mode == Mode::Grow {
            reserve_up_to(file, wanted)?
        } else {
            if file.metadata()?.len() < wanted {
                system::reserve(file, wanted)?;
            }
            (wanted, limit::SETTING)
        };
        let layout = lay_out(mode, size, !settings.triggers.is_empty());
        let mapping = Mapping::new(file, size, layout.first_chunk(), mode)?;
        let own_open_ranges = Table::new(OWN_RANGE_SLOTS as usize)?;
        let open_ranges = match layout.range_slots as usize {
            0 => &own_open_ranges[..],
            slots => &mapping.words()[layout.range_table() as usize / 8..][..slots],
        };
        let log = Self {
            open_ranges: open_ranges.as_ptr(),
            open_ranges_mask: open_ranges.len() - 1,
            number: RECORDINGS.fetch_add(1, Relaxed) + 1,
            creator: os::process_id(),
            program: identity::program_name(),
            path: path.and_then(|path| CString::new(path.as_os_str().as_encoded_bytes()).ok()),
            #[cfg(target_os = "linux")]
            full_disk_entry: None,
            filters: system::Filters::of_this_thread(),
            mapping: ManuallyDrop::new(mapping),
            own_open_ranges: ManuallyDrop::new(own_open_ranges),
            is_mapped: true,
            origin: Reading::first(),
            notes: Notes::default(),
            settings,
            layout,
        };
        log.write_header(limited_by, system::is_remote(file));
        Ok(log)
    }

    fn write_header(&self, limited_by: u64, is_remote: bool) {
        let layout = self.layout;
        let flags = [
            (self.settings.is_late, flag::LATE),
            (is_remote, flag::REMOTE),
            (self.origin.is_some(), flag::CYCLES),
        ];
        let flags = flags.iter().filter(|flag| flag.0).map(|flag| flag.1).sum();
        let (started, wall) = now_on_both_clocks();
        let identity = u64::from(nvtx_record_format::VERSION) | u64::from(self.creator) << 32;
        let words = [
            (header::STARTED, started),
            (header::STARTED_WALL, wall),
            (header::IDENTITY, identity),
            (header::MODE, layout.mode as u64),
            (header::FLAGS, flags),
            (header::BLOCK, layout.block),
            (header::SMALL_SLOTS, layout.small_slots),
            (header::LARGE_SLOTS, layout.large_slots),
            (header::RANGE_SLOTS, layout.range_slots),
            (header::TRIGGER_WORDS, layout.trigger_words),
            (
                header::CLOCK_OFFSET,
                nvtx_record_format::clock_offset("self") as u64,
            ),
            (header::UNTIL, self.settings.until.unwrap_or(0)),
            (header::LIMITED_BY, limited_by),
        ];
        for (index, value) in words {
            self.word(index).set(value);
        }
        if layout.mode == Mode::Grow {
            // The first block has the header, and after that small chunks.
            self.word(header::BLOCKS).set(1 | self.max_blocks() << 32);
            self.word(header::SMALL_CURSOR).set(SMALL);
        }
        let mut metadata = identity::metadata(&self.settings).into_bytes();
        metadata.resize(header::METADATA.len(), 0);
        for (index, &word) in (header::METADATA.start / 8..).zip(metadata.as_chunks().0) {
            self.word(index).set(u64::from_le_bytes(word));
        }
        self.word(0)
            .set(u64::from_le_bytes(*nvtx_record_format::MAGIC));
    }
}

/// Gives the size that a growing log can have, and which of `limit` set it.
fn reserve_up_to(file: &File, wanted: u64) -> io::Result<(u64, u64)> {
    let (mut size, mut limited_by) = system::largest_log(file)?.min((wanted, limit::SETTING));
    loop {
        size = (size / SMALL * SMALL).max(SMALL);
        match system::reserve(file, size) {
            Ok(()) => return Ok((size, limited_by)),
            Err(error) if size > 1 << 20 && error.kind() != ErrorKind::PermissionDenied => {
                (size, limited_by) = (size / 8, limit::FILE_SYSTEM);
            }
            Err(error) => return Err(error),
        }
    }
}

/// One moment on the monotonic clock and on the wall clock. The thread may be held up between the
/// readings, so the quickest of a few tries counts.
fn now_on_both_clocks() -> (u64, u64) {
    let read = |_| {
        let before = nvtx_tool::now();
        let wall = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        (nvtx_tool::now() - before, before, wall.as_nanos() as u64)
    };
    let (_, monotonic, wall) = (0..3).map(read).min().unwrap_or_default();
    (monotonic, wall)
}
