//! Reads formats 2 and 3.

mod cursor;
pub(super) mod index;
mod labels;
mod open_ranges;
mod records;
mod thread;

use super::notes::{self, Damage};
use super::source::Source;
use crate::model::Events;
use crate::process_table::Metadata;
use crate::report::DeviceCounts;
use crate::{Error, Report};
use index::{Content, Header, Listed};
use nvtx_record_format::ranks;
use nvtx_record_format::v3::{Loss, Mode, flag, header};
use open_ranges::OpenRanges;
use records::Parser;
use std::path::PathBuf;

pub(crate) struct Reader {
    path: PathBuf,
    len: u64,
    pub(super) header: Header,
    /// A ring's table of open ranges.
    open_ranges: Vec<u64>,
    chunks: Vec<Listed>,
    /// A ring's chunks of which only the starts are used.
    stragglers: Vec<Listed>,
}

impl Reader {
    pub(super) fn new(source: &Source) -> Result<Self, Error> {
        let header = Header::read(source)?;
        let open_ranges = source.read_words(
            header.layout.range_table(),
            header.layout.range_slots as usize,
        )?;
        let mut chunks = index::list(source, &header)?;
        let mut stragglers = Vec::new();
        if header.layout.mode == Mode::Ring {
            stragglers = index::take_stragglers(&mut chunks, header.word(header::OVERWRITTEN));
        }
        Ok(Self {
            path: source.path.clone(),
            len: source.len,
            header,
            open_ranges,
            chunks,
            stragglers,
        })
    }

    pub(super) fn metadata(&self) -> Metadata {
        let header = &self.header;
        let number = |key| header.metadata(key).next()?.parse().ok();
        let has_dropped = self.losses().any(|(loss, _)| loss != Loss::SIZE_LIMIT);
        Metadata {
            program: header.program(),
            host: header.metadata("host").next().unwrap_or_default(),
            rank: number("rank"),
            rank_variables: ranks::VARIABLES.map(number),
            script: header.metadata("script").next(),
            has_exited: header.has(flag::EXITED),
            command: header.metadata("argument").collect(),
            started: Some((
                header.word(header::STARTED),
                header.word(header::STARTED_WALL),
            )),
            ended: self.time(header::ENDED).map(|time| time.min(self.cut())),
            clock_offset: header.word(header::CLOCK_OFFSET) as i64,
            may_have_device_ranges: header.version() == 2
                || header.word(header::DEVICE_COUNTS.start) > 0,
            samples: None,
            whole_after: if has_dropped {
                u64::MAX
            } else {
                header.word(header::OVERWRITTEN)
            },
        }
    }

    fn time(&self, index: usize) -> Option<u64> {
        Some(self.header.word(index)).filter(|&time| time != 0)
    }

    /// Events after this time are left out.
    fn cut(&self) -> u64 {
        let ends = [header::STOPPED, header::UNTIL].map(|index| self.time(index));
        ends.into_iter().flatten().min().unwrap_or(u64::MAX)
    }

    /// Each cause, and how many events it cost.
    fn losses(&self) -> impl Iterator<Item = (Loss, u64)> {
        let words = |index| (Loss(self.header.word(index)), self.header.word(index + 1));
        let losses = header::LOSSES.step_by(2).map(words);
        losses.filter(|&(_, count)| count > 0)
    }

    /// Reads the starts that a ring has kept from before its oldest events. They go first, since any
    /// event may be of their ranges.
    fn read_old_starts<E: Events>(
        &self,
        source: &Source,
        parser: &mut Parser<'_, '_, E>,
    ) -> Result<(), Error> {
        let mut records = Vec::new();
        for chunk in &self.chunks {
            if let len @ 1.. = chunk.carried_len(source)?
                && chunk.read(source, &mut records)? == Content::Whole
            {
                parser.old_starts(chunk, &records[..len.min(records.len())]);
            }
        }
        for chunk in &self.stragglers {
            if chunk.read(source, &mut records)? == Content::Whole {
                parser.old_starts(chunk, &records);
            }
        }
        Ok(())
    }

    pub(super) fn size(&self) -> u64 {
        self.chunks.iter().map(|chunk| chunk.used() as u64).sum()
    }

    pub(super) fn read<E: Events>(
        &self,
        events: &mut E,
        report: &mut Report,
        pause: &mut dyn FnMut(&mut E, u64) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let source = Source {
            len: self.len,
            ..Source::open(&self.path)?
        };
        let (stopped, overwritten) = (
            self.time(header::STOPPED),
            self.header.word(header::OVERWRITTEN),
        );
        let open_ranges = OpenRanges::new(&self.open_ranges);
        let mut parser = Parser::new(
            events,
            open_ranges,
            overwritten,
            self.cut(),
            self.header.version(),
        );
        self.read_old_starts(&source, &mut parser)?;
        let (mut damage, mut records, mut done) = (Damage::default(), Vec::new(), 0);
        let mut beginnings = [0; 3];
        let known_beginnings = index::beginnings(&self.chunks);
        for (number, chunk) in self.chunks.iter().enumerate() {
            let next = known_beginnings[number + 1..].iter().take(beginnings.len());
            let next_beginning = next.copied().min().unwrap_or(u64::MAX);
            let next_beginning = if overwritten == 0 { next_beginning } else { 0 };
            match chunk.read(&source, &mut records)? {
                Content::Overwritten => {}
                Content::Damaged => damage.add(chunk.offset, "a chunk's checksum is wrong"),
                content => {
                    if parser.chunk(chunk, &records, next_beginning).is_none()
                        && content == Content::Whole
                    {
                        damage.add(chunk.offset, "a record makes no sense");
                    }
                }
            }
            // Chunks are in the order of their beginnings, so all that came before this one's has
            // been read. A thread may have been held up between claiming one and reading the clock,
            // hence the last few. A ring repeats its oldest ranges in any chunk up to where it is
            // whole.
            beginnings.rotate_left(1);
            beginnings[0] = parser.beginning();
            let settled = beginnings
                .into_iter()
                .min()
                .filter(|&time| time > overwritten);
            if let Some(time) = settled {
                parser.events.settle(time);
            }
            done += chunk.used() as u64;
            pause(parser.events, done)?;
        }
        let too_late = if stopped.is_some() {
            parser.too_late
        } else {
            0
        };
        let last_time = parser.last_time;
        let (unknown_scopes, open_ranges) = parser.finish();
        // A range may be in the table a moment before its start is in the log.
        let mut missing = 0;
        if overwritten > 0 {
            let untracked = self.header.word(header::UNTRACKED_OPEN);
            missing = open_ranges
                .missing(untracked)
                .saturating_add(unknown_scopes);
        }
        if let Some(time) = stopped {
            events.notice(time, "the log is full: all threads stop here");
        }
        if overwritten > 1 {
            events.notice(overwritten, "the ring has all events from here on");
        }
        self.add_notes(report, &damage, too_late, last_time);
        if missing > 0 {
            report.open_missing = report.open_missing.saturating_add(missing);
            report.notes.push(notes::missing_open(&self.who(), missing));
        }
        // A range that has no end in the log is open, unless a ring has overwritten that.
        let is_open = |id, start, is_repeat: bool| {
            if self.header.layout.mode == Mode::Ring && start <= overwritten {
                open_ranges.has(id)
            } else {
                !is_repeat
            }
        };
        let has_dropped_closings = too_late > 0 || self.header.word(header::DROPPED_CLOSINGS) > 0;
        events.end_of_file(&is_open, has_dropped_closings);
        Ok(())
    }

    fn who(&self) -> String {
        let Metadata {
            program,
            host,
            rank,
            ..
        } = self.metadata();
        let name = match rank {
            Some(rank) => format!("{program}, rank {rank} on {host}"),
            None => program,
        };
        notes::who(self.header.process(), &name)
    }

    fn device_counts(&self) -> DeviceCounts {
        let word = |index| self.header.word(header::DEVICE_COUNTS.start + index);
        DeviceCounts {
            completed: word(0),
            worst_doubt_ns: word(1),
            overflowed: word(2),
            captured: word(4),
            failed: word(6),
            doubtful: word(8),
            backwards: word(10),
            worst_backwards_ns: word(11),
            pending: (self.header.word(header::PENDING) as i64).max(0) as u64,
        }
    }

    /// `too_late` events were written after another process had found the log full.
    fn add_notes(&self, report: &mut Report, damage: &Damage, too_late: u64, last_time: u64) {
        let (header, is_ring) = (&self.header, self.header.layout.mode == Mode::Ring);
        let who = self.who();
        let is_reused = header.layout.mode != Mode::Grow && (is_ring || !header.has(flag::COPY));
        let chunks = if is_reused {
            self.chunks.len() as u64
        } else {
            header.word(header::CHUNKS)
        };
        let (is_cut, missing) = (
            self.len < header.extent(),
            chunks.saturating_sub(self.chunks.len() as u64),
        );
        // A block that was only begun, at the end of the file, need not be there.
        let is_cut_short = is_cut
            && (missing > 0
                || is_reused
                || self
                    .chunks
                    .iter()
                    .any(|chunk| chunk.offset + chunk.used() as u64 > self.len));
        report.notes.extend(
            is_cut_short.then(|| notes::cut_off(&who, self.len, header.extent(), missing, chunks)),
        );
        report
            .notes
            .extend(damage.note(&who, if is_cut { 0 } else { missing }));

        let mut losses: Vec<_> = self.losses().collect();
        match losses
            .iter_mut()
            .find(|(loss, _)| *loss == Loss::SIZE_LIMIT)
        {
            Some((_, count)) => *count = count.saturating_add(too_late),
            None => losses.push((Loss::SIZE_LIMIT, too_late)),
        }
        for (loss, count) in losses.into_iter().filter(|&(_, count)| count > 0) {
            report.dropped = report.dropped.saturating_add(count);
            report.notes.push(notes::loss(
                &who,
                loss,
                count,
                header.word(header::LIMITED_BY),
                is_ring,
            ));
        }
        if let overwritten @ 1.. = header.word(header::OVERWRITTEN) {
            let seconds = last_time.saturating_sub(overwritten.max(header.word(header::STARTED)))
                as f64
                / 1e9;
            report.notes.push(format!(
                "the ring of {who} has overwritten older events; it has all of the last \
                 {seconds:.3} s"
            ));
        }
        if header.has(flag::SPANS_UNSEEN) {
            report.notes.push(format!(
                "{who} may have stored spans, such as a model's layers, which are missing because \
                 they were made before the recording: call nvtx_tracing::allow_attach() before \
                 they are made, or use `nvtx-record run`"
            ));
        }
        let counts = self.device_counts();
        report.notes.extend(notes::device_ranges(
            &who,
            &counts,
            header.has(flag::EXITED),
        ));
        report
            .findings
            .extend(notes::doubtful_device_ranges(&who, &counts));
        report.device_ranges.add(counts);
        if header.has(flag::REMOTE) {
            report.notes.push(format!(
                "the log of {who} is on a network file system, where events can be lost uncounted \
                 if its host crashes or the disk fills"
            ));
        }
        report.notes.extend(notes::faults(
            &who,
            header::FAULTS.map(|index| header.word(index)),
        ));
        report.notes.extend(notes::unsupported(
            &who,
            header::UNSUPPORTED.map(|index| header.word(index)),
        ));
    }
}
