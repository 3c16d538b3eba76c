//! Reads format 1.

use super::notes::{self, Damage};
use super::source::{Source, words};
use crate::model::{Events, Field, Label, Opening, ThreadHeader, Value};
use crate::{Error, Report};
use nvtx_record_format::v1::{
    Head, MAX_CHUNK, NO_TIME, UNIT, WIDE_DOMAIN, chunk, header, kind, tag,
};
use std::collections::HashMap;
use std::path::PathBuf;
use std::rc::Rc;

pub(crate) struct Reader {
    path: PathBuf,
    header: Vec<u8>,
    pub(super) len: u64,
}

/// What each thread has open, and when it was last heard of, by its serial number.
type Threads = HashMap<u64, (HashMap<u32, usize>, u64)>;

impl Reader {
    pub(super) fn new(source: &Source, header: Vec<u8>) -> Self {
        Self {
            path: source.path.clone(),
            header,
            len: source.len,
        }
    }

    fn word(&self, index: usize) -> u64 {
        words(&self.header).nth(index).unwrap_or(0)
    }

    fn process(&self) -> u32 {
        (self.word(1) >> 32) as u32
    }

    pub(super) fn program(&self) -> String {
        String::from_utf8_lossy(&self.header[header::NAME])
            .trim_end_matches('\0')
            .into()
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
        let (mut offset, mut found, mut damage, mut records) =
            (UNIT, 0, Damage::default(), Vec::new());
        let mut parser = Parser {
            process: self.process(),
            threads: Threads::new(),
            thread: None,
            events,
        };
        while let [first, commit] = source.read_words(offset, 2)?[..] {
            let (size, used) = (first >> 32, commit as u32 as usize);
            let size_fits = (UNIT..=MAX_CHUNK).contains(&size) && size.is_multiple_of(UNIT);
            let used_fits =
                (chunk::HEADER_BYTES..=size as usize).contains(&used) && used.is_multiple_of(8);
            // A place that a thread never set up has a zero there. Any other is noted by the count.
            if first as u32 != chunk::MAGIC || !size_fits || !used_fits {
                offset += UNIT;
                continue;
            }
            source.read_into(
                offset + chunk::HEADER_BYTES as u64,
                used - chunk::HEADER_BYTES,
                &mut records,
            )?;
            let is_cut = records.len() < used - chunk::HEADER_BYTES;
            if !is_cut
                && chunk::commit(
                    used,
                    words(&records).fold(chunk::checksum(0, first), chunk::checksum),
                ) != commit
            {
                damage.add(offset, "a chunk's checksum is wrong");
                parser.give_up_on_thread_of(&records);
            } else if parser.chunk(&records).is_none() && !is_cut {
                damage.add(offset, "a record makes no sense");
            }
            (offset, found) = (offset + size, found + 1);
            pause(parser.events, offset.min(self.len))?;
        }
        self.add_notes(report, found, &damage);
        events.end_of_file(&|_, _, _| true, false);
        Ok(())
    }

    fn add_notes(&self, report: &mut Report, found: u64, damage: &Damage) {
        let who = notes::who(self.process(), &self.program());
        let (length, chunks) = (self.word(header::LENGTH), self.word(header::CHUNKS));
        let (is_cut, missing) = (self.len < length, chunks.saturating_sub(found));
        report
            .notes
            .extend(is_cut.then(|| notes::cut_off(&who, self.len, length, missing, chunks)));
        report
            .notes
            .extend(damage.note(&who, if is_cut { 0 } else { missing }));
        let dropped = self.word(header::DROPPED);
        report.dropped = report.dropped.saturating_add(dropped);
        if dropped > 0 {
            let why = match self.word(header::STOPPED) {
                header::AT_SIZE_LIMIT => "its log reached the size limit",
                _ => "its log could not grow (is the disk full?)",
            };
            report.notes.push(format!(
                "{who} dropped its last {dropped} events, because {why}"
            ));
        }
        report.notes.extend(notes::faults(
            &who,
            header::FAULTS.map(|index| self.word(index)),
        ));
    }
}

/// `None` always means that a record makes no sense.
struct Parser<'a, E> {
    process: u32,
    threads: Threads,
    thread: Option<u64>,
    events: &'a mut E,
}

impl<E: Events> Parser<'_, E> {
    fn chunk(&mut self, records: &[u8]) -> Option<()> {
        let mut records = Cursor(records);
        let mut labels: Vec<Option<Rc<Label>>> = vec![None; 256];
        let (mut time, mut depths) = (0_u64, Vec::new());
        self.thread = None;
        let mut read_all = || {
            while !records.0.is_empty() {
                let (head, mut body) = records.record()?;
                match head.kind {
                    kind::THREAD => {
                        self.settle(&mut depths, time);
                        self.introduce(head.number, body.word()?, body.text()?);
                    }
                    kind::TIME => time = body.word()?,
                    kind::LABEL => {
                        let (color, category) = (body.word()?, body.word()? as u32);
                        let mut label = Label::new(
                            body.text()?,
                            head.number,
                            body.text()?,
                            category,
                            body.text()?,
                        );
                        label.color = (color >> 32 & 1 == 1).then_some(color as u32);
                        labels[usize::from(head.slot)] = Some(label.into());
                    }
                    _ => {
                        time = time
                            .checked_add(head.number.into())
                            .filter(|_| self.thread.is_some())?;
                        self.event(
                            head,
                            body,
                            labels[usize::from(head.slot)].as_ref(),
                            time,
                            &mut depths,
                        )?;
                    }
                }
            }
            Some(())
        };
        let outcome = read_all();
        self.settle(&mut depths, time);
        outcome
    }

    fn introduce(&mut self, thread_id: u32, thread_serial: u64, name: &str) {
        self.thread = Some(thread_serial);
        let process_id = self.process;
        self.events.thread(ThreadHeader {
            process_serial: 1,
            process_id,
            parent_id: 0,
            thread_serial,
            thread_id,
            name,
            is_name_given: false,
        });
    }

    /// Adds a run of records' changes of depth to their thread's account.
    fn settle(&mut self, changes: &mut Vec<(u32, isize)>, time: u64) {
        let Some(thread) = self.thread else { return };
        let (depths, last_heard) = self.threads.entry(thread).or_default();
        for (domain, change) in changes.drain(..) {
            let depth = depths.entry(domain).or_default();
            *depth = depth.saturating_add_signed(change);
        }
        *last_heard = time.max(*last_heard);
    }

    /// This format does not say what is open after a gap, so no range is paired across a damaged
    /// chunk.
    fn give_up_on_thread_of(&mut self, records: &[u8]) -> Option<()> {
        let (head, mut body) = Cursor(records)
            .record()
            .filter(|(head, _)| head.kind == kind::THREAD)?;
        let serial = body.word()?;
        let (depths, last_heard) = self.threads.remove(&serial)?;
        self.introduce(head.number, serial, body.text().unwrap_or(""));
        for (domain, depth) in depths {
            for _ in 0..depth {
                self.events.lose_pop(domain, last_heard);
            }
        }
        Some(())
    }

    #[inline(always)]
    fn event(
        &mut self,
        head: Head,
        mut body: Cursor<'_>,
        label: Option<&Rc<Label>>,
        time: u64,
        depths: &mut Vec<(u32, isize)>,
    ) -> Option<()> {
        let opening = |time, body: Cursor<'_>| {
            Some(Opening {
                label: Rc::clone(label?),
                time,
                fields: body.fields()?,
            })
        };
        let mut change_depth = |domain, change| match depths.last_mut() {
            Some((last, sum)) if *last == domain => *sum += change,
            _ => depths.push((domain, change)),
        };
        match head.kind {
            kind::PUSH => {
                self.events.push(opening(time, body)?);
                change_depth(label?.domain_id, 1);
            }
            kind::POP => {
                let domain = if head.slot == WIDE_DOMAIN {
                    body.word()? as u32
                } else {
                    head.slot.into()
                };
                self.events.pop(domain, time, body.fields()?);
                change_depth(domain, -1);
            }
            kind::MARK => self.events.mark(opening(time, body)?),
            kind::START => self.events.start(body.word()?, opening(time, body)?, false),
            kind::END => self.events.end(body.word()?, time, body.fields()?),
            kind::DEFERRED => {
                let (start, end, track) = (
                    body.word()?,
                    Some(body.word()?).filter(|&end| end != NO_TIME),
                    body.text()?,
                );
                end.unwrap_or(start).checked_sub(start)?;
                self.events.deferred(opening(start, body)?, end, track);
            }
            kind::SAMPLE => {
                let (own_time, unit) = (
                    Some(body.word()?).filter(|&time| time != NO_TIME),
                    body.text()?,
                );
                self.events
                    .sample(opening(own_time.unwrap_or(time), body)?, unit, "");
            }
            kind::THREAD_NAME => self.events.name_thread(body.word()? as u32, body.text()?),
            _ => return None,
        }
        Some(())
    }
}

struct Cursor<'a>(&'a [u8]);

impl<'a> Cursor<'a> {
    #[inline(always)]
    fn word(&mut self) -> Option<u64> {
        let (word, rest) = self.0.split_first_chunk()?;
        self.0 = rest;
        Some(u64::from_le_bytes(*word))
    }

    /// The next record's head and body.
    #[inline(always)]
    fn record(&mut self) -> Option<(Head, Self)> {
        let head = Head::unpack(self.word()?);
        Some((head, Self(self.0.split_off(..8 * usize::from(head.words))?)))
    }

    fn text(&mut self) -> Option<&'a str> {
        let len = usize::try_from(self.word()?).ok()?;
        str::from_utf8(&self.0.split_off(..len.checked_next_multiple_of(8)?)?[..len]).ok()
    }

    /// The named values that fill the rest of the body.
    #[inline(always)]
    fn fields(mut self) -> Option<Vec<Field>> {
        let mut fields = Vec::new();
        while !self.0.is_empty() {
            fields.push(self.field()?);
        }
        Some(fields)
    }

    fn field(&mut self) -> Option<Field> {
        let name = self.text()?.into();
        let value = match self.word()? {
            tag::INT => Value::Int(self.word()? as i64),
            tag::UINT => Value::Uint(self.word()?),
            tag::FLOAT => Value::Float(f64::from_bits(self.word()?)),
            tag::BOOL => Value::Bool(self.word()? != 0),
            tag::TEXT => Value::Text(self.text()?.into()),
            _ => return None,
        };
        Some(Field { name, value })
    }
}
