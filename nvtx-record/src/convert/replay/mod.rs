//! The second stage: pairs the openings and closings of ranges, and hands whole ones to a sink.

mod spans;

use super::model::{Ending, Events, Field, Link, Opening, Speaker};
use super::sink::{Place, Scope, Sink, ThreadInfo};
use spans::{Spans, Step};
use std::collections::HashMap;

pub(super) struct Replay<S> {
    pub(super) sink: S,
    /// The program of the file that is being read.
    pub(super) program: String,
    /// How many of each the sink has been told of, in all files.
    counts: Place,
    file: FileState,
}

/// All that is forgotten at the end of a file.
#[derive(Default)]
struct FileState {
    /// The sink's number for each process, by its serial number.
    processes: HashMap<u32, usize>,
    threads: Vec<Thread>,
    threads_by_serial: HashMap<u64, usize>,
    current: usize,
    stacks: Vec<Stack>,
    /// By thread and domain.
    stacks_by_domain: HashMap<(usize, u32), usize>,
    /// The current thread's last domain, and its stack.
    last_stack: Option<(u32, usize)>,
    /// Names given by other threads, by process and thread id.
    names: HashMap<(usize, u32), String>,
    /// By process and id.
    starts: HashMap<(usize, u64), Started>,
    /// Each with the number of its thread.
    ends: HashMap<(usize, u64), (Ending, usize)>,
    spans: Spans,
}

struct Thread {
    info: ThreadInfo,
    is_name_given: bool,
    /// How many push/pop ranges it has open, in all domains.
    depth: usize,
    /// The launch that its next deferred range comes from.
    launch: Option<u64>,
}

/// One thread's open push/pop ranges in one domain.
struct Stack {
    place: Place,
    scopes: Vec<Scope>,
}

struct Started {
    place: Place,
    opening: Opening,
    is_repeat: bool,
}

impl<S: Sink> Replay<S> {
    pub(super) fn new(sink: S) -> Self {
        Self { sink, program: String::new(), counts: Place::default(), file: FileState::default() }
    }

    fn process(&self) -> usize {
        self.file.threads[self.file.current].info.process
    }

    /// The index of the current thread's stack for a domain.
    #[inline(always)]
    fn stack(&mut self, domain_id: u32) -> usize {
        match self.file.last_stack {
            Some((last, stack)) if last == domain_id => stack,
            _ => self.find_stack(domain_id),
        }
    }

    fn find_stack(&mut self, domain_id: u32) -> usize {
        let file = &mut self.file;
        let stack = *file.stacks_by_domain.entry((file.current, domain_id)).or_insert_with(|| {
            let ThreadInfo { process, number: thread, .. } = file.threads[file.current].info;
            file.stacks.push(Stack { place: Place { process, thread, stack: self.counts.stack }, scopes: Vec::new() });
            self.counts.stack += 1;
            file.stacks.len() - 1
        });
        file.last_stack = Some((domain_id, stack));
        stack
    }

    #[inline(always)]
    fn close_scope(&mut self, domain_id: u32, ending: Ending) {
        let stack = self.stack(domain_id);
        let Stack { place, scopes } = &mut self.file.stacks[stack];
        // A forked child pops what its parent pushed.
        let Some(closed) = scopes.last() else { return };
        let duration = if let Ending::Closed(time, _) = ending { time.saturating_sub(closed.opening.time) } else { 0 };
        self.sink.scope(*place, scopes, &ending);
        if closed.span.is_some() {
            self.file.spans.add_poll(*place, scopes, duration, false);
        }
        scopes.pop();
        self.file.threads[self.file.current].depth -= 1;
        if let Some(parent) = scopes.last_mut() {
            parent.nested = parent.nested.saturating_add(duration);
        }
    }

    fn thread_number(&self) -> usize {
        self.file.threads[self.file.current].info.number
    }

    fn step(&mut self, id: u64, time: u64, step: Step) {
        self.file.spans.add((self.process(), id), time, step);
    }

    fn rename(&mut self, thread: usize, name: &str, is_given: bool) {
        let thread = &mut self.file.threads[thread];
        if is_given || !thread.is_name_given {
            thread.is_name_given = is_given;
            name.clone_into(&mut thread.info.name);
        }
    }
}

impl<S: Sink> Events for Replay<S> {
    fn thread(&mut self, speaker: Speaker<'_>) {
        let (file, counts) = (&mut self.file, &mut self.counts);
        let process = *file.processes.entry(speaker.process_serial).or_insert_with(|| {
            self.sink.process(speaker.process_id, &self.program);
            counts.process += 1;
            counts.process - 1
        });
        file.current = *file.threads_by_serial.entry(speaker.thread_serial).or_insert_with(|| {
            let info = ThreadInfo { number: counts.thread, process, id: speaker.thread_id, name: speaker.name.into() };
            self.sink.thread(&info);
            file.threads.push(Thread { info, is_name_given: false, depth: 0, launch: None });
            counts.thread += 1;
            file.threads.len() - 1
        });
        file.last_stack = None;
        self.rename(self.file.current, speaker.name, speaker.is_name_given);
    }

    #[inline(always)]
    fn push(&mut self, opening: Opening) {
        let stack = self.stack(opening.label.domain_id);
        let depth = &mut self.file.threads[self.file.current].depth;
        self.file.stacks[stack].scopes.push(Scope {
            opening,
            nested: 0,
            is_shown: false.into(),
            depth: *depth,
            span: None,
        });
        *depth += 1;
    }

    #[inline(always)]
    fn pop(&mut self, domain_id: u32, time: u64, fields: Vec<Field>) {
        self.close_scope(domain_id, Ending::Closed(time, fields));
    }

    fn lose_pop(&mut self, domain_id: u32, time: u64) {
        self.close_scope(domain_id, Ending::Lost(time));
    }

    fn mark(&mut self, opening: Opening) {
        let stack = self.stack(opening.label.domain_id);
        let Stack { place, scopes } = &self.file.stacks[stack];
        self.sink.mark(*place, scopes, &opening);
    }

    fn start(&mut self, id: u64, opening: Opening, is_repeat: bool) {
        let (stack, key) = (self.stack(opening.label.domain_id), (self.process(), id));
        let place = self.file.stacks[stack].place;
        match (!self.file.ends.is_empty()).then(|| self.file.ends.remove(&key)).flatten() {
            Some((ending, thread)) => self.sink.range(place, &opening, &ending, thread),
            None => _ = self.file.starts.entry(key).or_insert(Started { place, opening, is_repeat }),
        }
    }

    fn end(&mut self, id: u64, time: u64, fields: Vec<Field>) {
        let (key, ending) = ((self.process(), id), Ending::Closed(time, fields));
        match self.file.starts.remove(&key) {
            Some(started) => self.sink.range(started.place, &started.opening, &ending, self.thread_number()),
            None => _ = self.file.ends.insert(key, (ending, self.thread_number())),
        }
    }

    fn deferred(&mut self, mut opening: Opening, end: Option<u64>, track: &str) {
        let launch = self.file.threads[self.file.current].launch.take();
        opening.fields.extend(launch.map(|launch| Field::flow(("launch", self.process(), launch))));
        self.sink.deferred(self.process(), &opening, end, track);
    }

    fn sample(&mut self, opening: Opening, unit: &str) {
        self.sink.sample(self.process(), &opening, unit);
    }

    fn link(&mut self, domain_id: u32, time: u64, link: Link) {
        let (stack, process) = (self.stack(domain_id), self.process());
        match (link, self.file.stacks[stack].scopes.last_mut()) {
            (Link::Poll { span, is_caused }, Some(scope)) => {
                scope.span = Some((span, is_caused));
                scope.opening.fields.extend(is_caused.then(|| spans::cause_of((process, span))));
            }
            (Link::Launch(launch), Some(scope)) => scope.opening.fields.push(Field::flow(("launch", process, launch))),
            (Link::Poll { .. } | Link::Launch(_), None) => {}
            (Link::Device(launch), _) => self.file.threads[self.file.current].launch = Some(launch),
            (Link::Entry { span, is_entered }, _) => self.step(span, time, Step::Entry(is_entered)),
            (Link::Follows { span, cause }, _) => self.step(span, time, Step::Follows(cause)),
            (Link::Fields(span, fields), _) => self.step(span, time, Step::Fields(fields)),
        }
    }

    fn settle(&mut self, time: u64) {
        self.file.spans.settle(time, &mut self.sink);
    }

    fn open_span(&mut self, id: u64, opening: Opening, is_repeat: bool) {
        let stack = self.stack(opening.label.domain_id);
        self.step(id, opening.time, Step::Open(self.file.stacks[stack].place, opening, is_repeat));
    }

    fn close_span(&mut self, id: u64, time: u64) {
        self.step(id, time, Step::Close);
    }

    fn name_thread(&mut self, thread_id: u32, name: &str) {
        if thread_id == self.file.threads[self.file.current].info.id {
            self.rename(self.file.current, name, true);
        } else {
            self.file.names.insert((self.process(), thread_id), name.into());
        }
    }

    fn notice(&mut self, time: u64, text: &str) {
        let first = self.counts.process - self.file.processes.len();
        (first..self.counts.process).for_each(|process| self.sink.notice(process, time, text));
    }

    fn end_of_file(&mut self, is_open: &dyn Fn(u64, u64, bool) -> bool) {
        let FileState { threads, stacks, mut names, starts, mut spans, .. } = std::mem::take(&mut self.file);
        for Thread { mut info, is_name_given, .. } in threads {
            if let Some(name) = names.remove(&(info.process, info.id)).filter(|_| !is_name_given) {
                info.name = name;
            }
            self.sink.thread(&info);
        }
        for Stack { place, mut scopes } in stacks {
            (1..=scopes.len()).for_each(|depth| self.sink.scope(place, &scopes[..depth], &Ending::Never));
            (1..=scopes.len()).for_each(|depth| spans.add_poll(place, &mut scopes[..depth], 0, true));
        }
        spans.finish(is_open, &mut self.sink);
        let mut starts: Vec<_> = starts.into_iter().collect();
        starts.sort_by_key(|&(key, _)| key);
        for ((_, id), Started { place, opening, is_repeat }) in starts {
            if is_open(id, opening.time, is_repeat) {
                self.sink.range(place, &opening, &Ending::Never, place.thread);
            }
        }
        self.sink.end_of_file();
    }
}
