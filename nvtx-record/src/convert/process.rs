//! Replays one process's records into the trace and the summary.
//!
//! Each thread's records are in order, but threads are interleaved only chunk by chunk. So the end
//! of a start/end range may be read before its start.

use super::file::LogFile;
use super::lanes::Lanes;
use super::perfetto::{Annotation, Opening, Title, Trace};
use super::records::Cursor;
use super::summary::{Found, Summary};
use super::{Kind, OpenRange, Report};
use crate::format::{Head, NO_TIME, WIDE_DOMAIN, kind};
use std::collections::HashMap;
use std::rc::Rc;

/// A label, as one kind of event uses it.
struct Name {
    title: Title,
    domain_id: u32,
    domain: String,
    row: usize,
}

/// A slot of the current chunk's table.
struct Label<'a> {
    name: &'a str,
    domain_id: u32,
    domain: &'a str,
    category: Option<String>,
    as_kind: [Option<Rc<Name>>; Kind::COUNT],
}

struct Thread {
    id: u32,
    name: String,
    is_renamed: bool,
    track: u64,
    domains: Vec<InDomain>,
}

/// A thread's ranges in one domain.
struct InDomain {
    id: u32,
    track: Option<u64>,
    stack: Vec<Pushed>,
    lanes: Lanes,
}

struct Pushed {
    name: Rc<Name>,
    time: u64,
    /// The time spent in the ranges nested in it so far.
    nested: u64,
}

struct Started {
    name: Rc<Name>,
    thread: usize,
    time: u64,
    values: Vec<Annotation>,
}

pub(super) struct Process<'a> {
    trace: &'a mut Trace,
    summary: &'a mut Summary,
    id: u32,
    track: u64,
    threads: Vec<Thread>,
    by_serial: HashMap<u64, usize>,
    /// Names given by other threads.
    names: HashMap<u32, String>,
    starts: HashMap<u64, Started>,
    ends: HashMap<u64, (u64, Vec<Annotation>)>,
    /// The lanes of deferred events, by their track's name.
    tracks: HashMap<String, Lanes>,
    counters: HashMap<String, u64>,
}

impl Thread {
    #[inline(always)]
    fn in_domain(&mut self, id: u32) -> &mut InDomain {
        let index = self.domains.iter().position(|domain| domain.id == id).unwrap_or_else(|| {
            self.domains.push(InDomain {
                id,
                track: (id == 0).then_some(self.track),
                stack: Vec::new(),
                lanes: Lanes::default(),
            });
            self.domains.len() - 1
        });
        &mut self.domains[index]
    }

    /// Each domain has its own stack, so it needs its own track.
    #[inline(always)]
    fn track_for(&mut self, name: &Name, trace: &mut Trace) -> u64 {
        let parent = self.track;
        *self.in_domain(name.domain_id).track.get_or_insert_with(|| trace.track(parent, &name.domain))
    }
}

impl<'a> Process<'a> {
    pub(super) fn new(trace: &'a mut Trace, summary: &'a mut Summary, file: &LogFile) -> Self {
        let track = trace.process(file.process(), file.program());
        let (threads, by_serial, names, starts, ends, tracks, counters) = Default::default();
        Self { trace, summary, id: file.process(), track, threads, by_serial, names, starts, ends, tracks, counters }
    }

    pub(super) fn flush(&mut self) -> std::io::Result<()> {
        self.trace.flush()
    }

    /// `None` if a record makes no sense.
    pub(super) fn add_chunk(&mut self, records: &[u8]) -> Option<()> {
        let mut records = Cursor(records);
        let mut labels: Vec<Option<Label<'_>>> = (0..256).map(|_| None).collect();
        let (mut thread, mut time) = (None, 0_u64);
        while !records.0.is_empty() {
            let (head, mut body) = records.record()?;
            let label = &mut labels[usize::from(head.slot)];
            match head.kind {
                kind::THREAD => thread = Some(self.thread(head.number, body.word()?, body.text()?)),
                kind::TIME => time = body.word()?,
                kind::LABEL => {
                    let (_color, category, name, domain) =
                        (body.word()?, body.word()? as u32, body.text()?, body.text()?);
                    let category = match body.text()? {
                        "" => (category != 0).then(|| category.to_string()),
                        named => Some(named.into()),
                    };
                    let name = if name.is_empty() { "(unnamed)" } else { name };
                    *label =
                        Some(Label { name, domain_id: head.number, domain, category, as_kind: Default::default() });
                }
                _ => {
                    time = time.checked_add(head.number.into())?;
                    self.add_event(head, body, label.as_mut(), thread?, time)?;
                }
            }
        }
        Some(())
    }

    #[inline(always)]
    fn add_event(
        &mut self,
        head: Head,
        mut body: Cursor<'_>,
        label: Option<&mut Label<'_>>,
        thread: usize,
        time: u64,
    ) -> Option<()> {
        match head.kind {
            kind::PUSH => {
                let (name, thread) = (self.name(label?, Kind::Scope), &mut self.threads[thread]);
                let track = thread.track_for(&name, self.trace);
                self.trace.open(Opening::Slice, track, time, &name.title, body.values()?);
                thread.in_domain(name.domain_id).stack.push(Pushed { name, time, nested: 0 });
            }
            kind::POP => {
                let domain = self.threads[thread].in_domain(if head.slot == WIDE_DOMAIN {
                    body.word()? as u32
                } else {
                    head.slot.into()
                });
                // A forked child pops what its parent pushed.
                if let Some(pushed) = domain.stack.pop() {
                    let duration = time.saturating_sub(pushed.time);
                    domain
                        .stack
                        .last_mut()
                        .into_iter()
                        .for_each(|parent| parent.nested = parent.nested.saturating_add(duration));
                    self.summary.add(pushed.name.row, duration, duration.saturating_sub(pushed.nested));
                    self.trace.close(domain.track?, time, body.values()?);
                }
            }
            kind::MARK => {
                let name = self.name(label?, Kind::Mark);
                let track = self.threads[thread].track_for(&name, self.trace);
                self.trace.open(Opening::Instant, track, time, &name.title, body.values()?);
                self.summary.count(name.row);
            }
            kind::START => {
                let id = body.word()?;
                let started = Started { name: self.name(label?, Kind::Range), thread, time, values: body.values()? };
                match self.ends.remove(&id) {
                    Some(end) => self.range(started, Some(end)),
                    None => drop(self.starts.insert(id, started)),
                }
            }
            kind::END => {
                let (id, end) = (body.word()?, (time, body.values()?));
                match self.starts.remove(&id) {
                    Some(started) => self.range(started, Some(end)),
                    None => drop(self.ends.insert(id, end)),
                }
            }
            kind::DEFERRED => self.deferred(label?, body)?,
            kind::SAMPLE => self.sample(label?, body, time)?,
            kind::THREAD_NAME => match (body.word()? as u32, body.text()?.into(), &mut self.threads[thread]) {
                (id, name, thread) if id == thread.id => (thread.name, thread.is_renamed) = (name, true),
                (id, name, _) => drop(self.names.insert(id, name)),
            },
            _ => return None,
        }
        Some(())
    }

    fn thread(&mut self, id: u32, serial: u64, name: &str) -> usize {
        *self.by_serial.entry(serial).or_insert_with(|| {
            let track = self.trace.thread(0, self.id, id, name);
            self.threads.push(Thread { id, name: name.into(), is_renamed: false, track, domains: Vec::new() });
            self.threads.len() - 1
        })
    }

    #[inline(always)]
    fn name(&mut self, label: &mut Label<'_>, kind: Kind) -> Rc<Name> {
        let make = || {
            let (row, id) = match self.summary.row(kind, label.domain, label.name) {
                Found::New(row) => {
                    self.trace.intern(row as u64 + 1, label.name);
                    (row, row as u64 + 1)
                }
                Found::Known(row) => (row, row as u64 + 1),
                Found::Others(row) => (row, 0),
            };
            let title = Title { name: label.name.into(), id, category: label.category.clone() };
            Rc::new(Name { title, domain_id: label.domain_id, domain: label.domain.into(), row })
        };
        Rc::clone(label.as_kind[kind as usize].get_or_insert_with(make))
    }

    /// A start/end range goes under the thread that started it.
    fn range(&mut self, Started { name, thread, time, values }: Started, end: Option<(u64, Vec<Annotation>)>) {
        let (thread, until) = (&mut self.threads[thread], end.as_ref().map(|end| end.0.max(time)));
        let parent = thread.track;
        let mut new_track = || self.trace.track(parent, format!("{} ranges", name.domain).trim_start());
        // A range that never ended takes a track of its own.
        let track = match until {
            Some(until) => thread.in_domain(name.domain_id).lanes.place(time, until, new_track),
            None => new_track(),
        };
        self.trace.open(Opening::Slice, track, time, &name.title, values);
        if let (Some(until), Some((_, values))) = (until, end) {
            self.trace.close(track, until, values);
            self.summary.add(name.row, until - time, until - time);
        }
    }

    fn deferred(&mut self, label: &mut Label<'_>, mut body: Cursor<'_>) -> Option<()> {
        let (start, end, track) = (body.word()?, Some(body.word()?).filter(|&end| end != NO_TIME), body.text()?);
        let duration = end.unwrap_or(start).checked_sub(start)?;
        let name = self.name(label, if end.is_some() { Kind::Deferred } else { Kind::Mark });
        let title =
            if track.is_empty() { format!("{} deferred", name.domain).trim_start().into() } else { track.to_owned() };
        let track = self
            .tracks
            .entry(title.clone())
            .or_default()
            .place(start, start + duration, || self.trace.track(self.track, &title));
        self.trace.open(
            if end.is_some() { Opening::Slice } else { Opening::Instant },
            track,
            start,
            &name.title,
            body.values()?,
        );
        match end {
            Some(end) => {
                self.trace.close(track, end, Vec::new());
                self.summary.add(name.row, duration, duration);
            }
            None => self.summary.count(name.row),
        }
        Some(())
    }

    fn sample(&mut self, label: &mut Label<'_>, mut body: Cursor<'_>, now: u64) -> Option<()> {
        let (time, unit) = (Some(body.word()?).filter(|&time| time != NO_TIME).unwrap_or(now), body.text()?);
        for value in body.values()? {
            let number = value
                .double
                .or(value.int.map(|n| n as f64))
                .or(value.uint.map(|n| n as f64))
                .or(value.flag.map(f64::from));
            let Some(number) = number else { continue };
            let title = [label.domain, label.name, &value.name]
                .into_iter()
                .filter(|part| !part.is_empty())
                .collect::<Vec<_>>()
                .join(": ");
            let track = *self
                .counters
                .entry(title)
                .or_insert_with_key(|title| self.trace.counter_track(self.track, title, unit));
            self.trace.sample(track, time, number);
        }
        let row = self.name(label, Kind::Counter).row;
        self.summary.count(row);
        Some(())
    }

    /// Gives threads their final names, and reports the ranges that never closed.
    pub(super) fn finish(mut self, report: &mut Report) {
        let mut open = Vec::new();
        for (index, thread) in self.threads.iter_mut().enumerate() {
            if let Some(name) = self.names.get(&thread.id).filter(|_| !thread.is_renamed) {
                (thread.name, thread.is_renamed) = (name.clone(), true);
            }
            if thread.is_renamed {
                self.trace.thread(thread.track, self.id, thread.id, &thread.name);
            }
            let pushed = thread.domains.iter().flat_map(|domain| &domain.stack);
            open.extend(pushed.map(|pushed| (index, pushed.time, Kind::Scope, Rc::clone(&pushed.name))));
        }
        let mut starts: Vec<_> = std::mem::take(&mut self.starts).into_iter().collect();
        starts.sort_by_key(|&(id, _)| id);
        for (_, started) in starts {
            open.push((started.thread, started.time, Kind::Range, Rc::clone(&started.name)));
            self.range(started, None);
        }
        open.sort_by_key(|&(thread, time, ..)| (thread, time));
        report.open.extend(open.into_iter().map(|(thread, _, kind, name)| OpenRange {
            process: self.id,
            thread: self.threads[thread].id,
            thread_name: self.threads[thread].name.clone(),
            kind,
            domain: name.domain.clone(),
            name: name.title.name.clone(),
        }));
    }
}
