//! Keeps a ring's open ranges. Before a chunk is used again, the starts in it whose ranges are still
//! open are *carried*: they are copied, with the records that they depend on, into one `CARRIED`
//! record at the chunk's beginning.
//!
//! Another process may have damaged the chunk, so nothing in it is trusted.

use super::{Chunk, Log};
use nvtx_record_format::v3::{
    AT_SITE, Commit, body_len, chunk, header, kind, link, long_head, short,
};
use nvtx_support::scratch::Scratch;

const FIRST_RECORD: usize = chunk::HEADER_BYTES / 4;
/// Where a record has its label's place, its range's id, and a label its handle.
const START_LABEL: usize = 2;
const ID: usize = 3;
const LABEL_HANDLE: usize = 4;
const REMEMBERED_LABELS: usize = 32;
const REMEMBERED_SITES: usize = 256;

fn word(words: &[u32], index: usize) -> u32 {
    words.get(index).map_or(0, |&word| u32::from_le(word))
}

fn long(words: &[u32], index: usize) -> u64 {
    u64::from(word(words, index)) | u64::from(word(words, index + 1)) << 32
}

/// The long record at a place, with its kind.
fn long_record(words: &[u32], place: usize) -> Option<(u32, &[u32])> {
    let head = word(words, place);
    let kind = head >> 2 & 0x3F;
    // The records inside a `CARRIED` are read like any others.
    let len = if kind == kind::CARRIED {
        0
    } else {
        body_len(head).div_ceil(4)
    };
    Some((kind, words.get(place..=place + len as usize)?))
}

/// The records that are to stay, each at the place that it will have.
struct Carried<'a> {
    old: &'a [u32],
    /// It is taken only when there is something to carry.
    buffer: Option<Scratch>,
    len: usize,
    capacity: usize,
    /// The old places of the last thread and time that were met, or 0 once they have been copied.
    context: [usize; 2],
    /// Old places with their new ones, and the old places of labels by their handles.
    labels: [(u16, u16); REMEMBERED_LABELS],
    sites: [u16; REMEMBERED_SITES],
}

impl Carried<'_> {
    /// Gives the copy, or `None` if there is no room.
    fn append(&mut self, record: &[u32]) -> Option<&mut [u32]> {
        if self.len + record.len() > self.capacity {
            return None;
        }
        if self.buffer.is_none() {
            self.buffer = Scratch::new(4 * self.capacity);
        }
        // SAFETY: the buffer is ours, aligned, and has `capacity` words.
        let copy = unsafe {
            let end = self.buffer.as_ref()?.start().cast::<u32>().add(self.len);
            end.copy_from_nonoverlapping(record.as_ptr(), record.len());
            std::slice::from_raw_parts_mut(end, record.len())
        };
        self.len += record.len();
        Some(copy)
    }

    fn copy_context(&mut self) -> Option<()> {
        for index in 0..self.context.len() {
            if let place @ 1.. = self.context[index] {
                self.append(long_record(self.old, place)?.1)?;
                self.context[index] = 0;
            }
        }
        Some(())
    }

    /// Gives the label's new place.
    fn copy_label(&mut self, place: u16) -> Option<u16> {
        let index = usize::from(place) % REMEMBERED_LABELS;
        if self.labels[index].0 != place {
            let new = self.len as u16;
            self.append(long_record(self.old, place.into())?.1)?;
            self.labels[index] = (place, new);
        }
        Some(self.labels[index].1)
    }

    fn copy_start(&mut self, record: &[u32]) -> Option<()> {
        self.copy_context()?;
        let label = word(record, START_LABEL) as u16;
        // A computed name has its origin in the label of its site.
        let handle = match long_record(self.old, label.into()) {
            Some((kind::LABEL, definition)) => word(definition, LABEL_HANDLE),
            Some((kind::NAME_AT_SITE, definition)) => word(definition, 1),
            _ => 0,
        };
        if handle >= AT_SITE
            && let site @ 1.. = self.sites[handle as usize % REMEMBERED_SITES]
        {
            self.copy_label(site)?;
        }
        let label = self.copy_label(label)?;
        self.append(record)?[START_LABEL] = u32::from(label).to_le();
        Some(())
    }
}

impl Log {
    /// Makes a ring's chunk ready to be set up again. Gives how many words it then begins with, or
    /// `None` if it `may_stay` and has too many open ranges to carry.
    ///
    /// # Safety
    /// The chunk must be held, and not yet set up.
    pub(super) unsafe fn recycle(&self, chunk: Chunk, may_stay: bool) -> Option<u32> {
        // SAFETY: the caller's contract.
        let header_word = |index| unsafe { chunk.word(index) };
        if header_word(0).get() == 0 {
            return Some(0);
        }
        let commit = match header_word(chunk::FINAL).get() {
            0 => header_word(chunk::COMMIT).get(),
            last => last,
        };
        let mut carried = Carried {
            // SAFETY: the caller's contract, and these were committed.
            old: unsafe { chunk.words(Commit(commit).used()) },
            buffer: None,
            len: FIRST_RECORD + 1,
            capacity: chunk.size() as usize / 4 / 2,
            context: [0; 2],
            labels: Default::default(),
            sites: [0; REMEMBERED_SITES],
        };
        let mut last_used = header_word(chunk::CONTINUED).get();
        if last_used & chunk::HAS_STARTS != 0 || last_used == 0 {
            last_used = last_used.max(self.scan(&mut carried, may_stay)?);
        }
        self.word(header::OVERWRITTEN)
            .update(|time| time.max(last_used).max(1));
        header_word(0).set(0);

        let Some(buffer) = carried.buffer else {
            return Some(0);
        };
        let len = carried.len - FIRST_RECORD;
        // SAFETY: both have `capacity` words, and nothing reads the old ones any more.
        unsafe {
            let records = buffer.start().cast::<u32>().add(FIRST_RECORD);
            records.write(long_head(kind::CARRIED, 4 * (len - 1)).to_le());
            let to = chunk.start().cast::<u32>().add(FIRST_RECORD);
            to.copy_from_nonoverlapping(records, len);
        }
        Some(len as u32)
    }

    /// Copies what is to be carried, and gives the time of the chunk's last event.
    fn scan(&self, carried: &mut Carried<'_>, may_stay: bool) -> Option<u64> {
        let (words, mut place) = (carried.old, FIRST_RECORD);
        let (mut zero, mut since, mut last_time) = (0, 0, 0);
        let mut last_start = 0;
        // A span may be given fields for ever, so those get only a part of the room.
        let mut room_for_fields = carried.capacity / 4;
        while place < words.len() {
            let first = word(words, place);
            if first & 3 != short::LONG {
                since = first >> 2;
                place += match first & 3 {
                    short::POP => 1,
                    _ => 2 + (word(words, place + 1) >> 16) as usize,
                };
                continue;
            }
            let Some((kind, record)) = long_record(words, place) else {
                break;
            };
            let is_open = || record.len() > ID + 1 && self.has_open(long(record, ID));
            match kind {
                kind::THREAD => carried.context[0] = place,
                kind::TIME => {
                    last_time = last_time.max(u64::saturating_add(zero, since.into()));
                    (zero, since, carried.context[1]) = (long(record, 1), 0, place);
                }
                kind::LABEL => {
                    if let handle @ 1..AT_SITE = word(record, LABEL_HANDLE) {
                        carried.sites[handle as usize % REMEMBERED_SITES] = place as u16;
                    }
                }
                kind::START => {
                    since = word(record, 1);
                    last_start = u64::saturating_add(zero, since.into());
                    if is_open() && carried.copy_start(record).is_none() && may_stay {
                        return None;
                    }
                }
                kind::FIRST_POLL | kind::LAST_END => {
                    last_time = last_time.max(last_start.saturating_add((first >> 8).into()));
                }
                kind::END | kind::POP_AT | kind::DEEP_PUSH => since = word(record, 1),
                kind::LINK
                    if word(record, 1) == link::FIELDS
                        && record.len() <= room_for_fields
                        && is_open() =>
                {
                    room_for_fields -= record.len();
                    if carried.copy_context().is_some() {
                        carried.append(record);
                    }
                }
                _ => {}
            }
            place += record.len();
        }
        Some(last_time.max(zero.saturating_add(since.into())))
    }
}
