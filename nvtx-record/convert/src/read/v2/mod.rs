//! Reads format 2.

mod cursor;
pub(super) mod index;
mod labels;
mod records;

use super::notes::{self, Damage};
use super::source::Source;
use crate::model::Events;
use crate::process_table::Metadata;
use crate::{Error, Report};
use index::{Content, Header, Listed};
use nvtx_record_format::v2::{Loss, Mode, UNTRACKED, flag, header};
use records::Parser;
use std::path::PathBuf;

pub(crate) struct Reader {
    path: PathBuf,
    len: u64,
    pub(super) header: Header,
    /// A ring's table of open ranges.
    open_ranges: Vec<u64>,
    chunks: Vec<Listed>,
}

impl Reader {
    pub(super) fn new(source: &Source) -> Result<Self, Error> {
        let header = Header::read(source)?;
        let open_ranges = source.read_words(
            header.layout.range_table(),
            header.layout.range_slots as usize,
        )?;
        let mut chunks = index::list(source, &header)?;
        if header.layout.mode == Mode::Ring {
            index::drop_stragglers(&mut chunks, header.word(header::OVERWRITTEN));
        }
        Ok(Self {
            path: source.path.clone(),
            len: source.len,
            header,
            open_ranges,
            chunks,
        })
    }

    pub(super) fn metadata(&self) -> Metadata {
        let header = &self.header;
        Metadata {
            program: header.program(),
            host: header.metadata("host").next().unwrap_or_default(),
            rank: header
                .metadata("rank")
                .next()
                .and_then(|rank| rank.parse().ok()),
            script: header.metadata("script").next(),
            has_exited: header.has(flag::EXITED),
            command: header.metadata("argument").collect(),
            started: Some((
                header.word(header::STARTED),
                header.word(header::STARTED_WALL),
            )),
        }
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
        let [stopped, until] = [header::STOPPED, header::UNTIL]
            .map(|index| Some(self.header.word(index)).filter(|&time| time != 0));
        let mut parser = Parser::new(
            events,
            stopped.into_iter().chain(until).min().unwrap_or(u64::MAX),
        );
        let (mut damage, mut records, mut done) = (Damage::default(), Vec::new(), 0);
        let mut beginnings = [0; 3];
        for chunk in &self.chunks {
            match chunk.read(&source, &mut records)? {
                Content::Overwritten => {}
                Content::Damaged => damage.add(chunk.offset, "a chunk's checksum is wrong"),
                content => {
                    if parser.chunk(chunk, &records).is_none() && content == Content::Whole {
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
                .filter(|&time| time > self.header.word(header::OVERWRITTEN));
            if let Some(time) = settled {
                parser.events.settle(time);
            }
            done += chunk.used() as u64;
            pause(parser.events, done)?;
        }
        let (too_late, last_time) = (
            if stopped.is_some() {
                parser.too_late
            } else {
                0
            },
            parser.last_time,
        );
        let overwritten = self.header.word(header::OVERWRITTEN);
        if let Some(time) = stopped {
            events.notice(time, "the log is full: all threads stop here");
        }
        if overwritten > 1 {
            events.notice(overwritten, "the ring has all events from here on");
        }
        self.add_notes(report, &damage, too_late, last_time);
        let is_open = |id, start, is_repeat| self.is_open(id, start, is_repeat);
        events.end_of_file(
            &is_open,
            too_late > 0 || self.header.word(header::DROPPED_CLOSINGS) > 0,
        );
        Ok(())
    }

    /// Whether a range that has no end in the log is open, or only had its end lost.
    fn is_open(&self, id: u64, start: u64, is_repeat: bool) -> bool {
        if self.header.layout.mode != Mode::Ring || start > self.header.word(header::OVERWRITTEN) {
            return !is_repeat;
        }
        let slot = id as usize & self.open_ranges.len().saturating_sub(1);
        id & UNTRACKED == 0 && self.open_ranges.get(slot) == Some(&id)
    }

    /// `too_late` events were written after another process had found the log full.
    fn add_notes(&self, report: &mut Report, damage: &Damage, too_late: u64, last_time: u64) {
        let (header, is_ring) = (&self.header, self.header.layout.mode == Mode::Ring);
        let Metadata {
            program,
            host,
            rank,
            ..
        } = self.metadata();
        let name = rank
            .map(|rank| format!("{program}, rank {rank} on {host}"))
            .unwrap_or(program);
        let who = notes::who(header.process(), &name);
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

        let mut losses: Vec<_> = header::LOSSES
            .step_by(2)
            .map(|index| (Loss(header.word(index)), header.word(index + 1)))
            .collect();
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
