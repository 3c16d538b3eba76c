//! The tool behind captures. It copies each event to the captures that its thread is in.

use super::{Captured, Kind, Record};
use crate::{
    Amendment, Deferred, Domain, Event, Fault, Field, Sample, Tool, Unsupported, now, thread_id,
};
use parking_lot::{Mutex, MutexGuard};
use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

type Sinks = Vec<Arc<Sink>>;

thread_local! {
    static HERE: RefCell<Sinks> = const { RefCell::new(Vec::new()) };
}
static EVERYWHERE: Mutex<Sinks> = Mutex::new(Vec::new());
/// The captures that saw each open start/end range begin.
static STARTED: Mutex<BTreeMap<u64, Sinks>> = Mutex::new(BTreeMap::new());
static THREAD_NAMES: Mutex<BTreeMap<u32, String>> = Mutex::new(BTreeMap::new());

/// A forked child may have inherited any of our locks held, so it captures nothing.
static FORKED: AtomicBool = AtomicBool::new(false);

pub(super) extern "C" fn note_fork() {
    FORKED.store(true, Relaxed);
}

fn lock<T>(mutex: &Mutex<T>) -> Option<MutexGuard<'_, T>> {
    (!FORKED.load(Relaxed)).then(|| mutex.lock())
}

pub(super) fn with_list(everywhere: bool, change: impl FnOnce(&mut Sinks)) {
    if everywhere {
        if let Some(mut sinks) = lock(&EVERYWHERE) {
            change(&mut sinks);
        }
    } else {
        let _ = HERE.try_with(|sinks| sinks.try_borrow_mut().map(|mut sinks| change(&mut sinks)));
    }
}

/// The captures that this thread is in, each once.
fn sinks() -> Sinks {
    let mut all = Vec::new();
    for everywhere in [false, true] {
        with_list(everywhere, |sinks| all.extend_from_slice(sinks));
    }
    all.sort_by_key(Arc::as_ptr);
    all.dedup_by_key(|sink| Arc::as_ptr(sink));
    all
}

#[derive(Debug, Default)]
pub(super) struct Sink(Mutex<State>);

#[derive(Debug, Default)]
struct State {
    captured: Captured,
    /// Each thread's open push/pop ranges: their domains and indices.
    pushed: HashMap<u32, Vec<(u32, usize)>>,
    started: HashMap<u64, usize>,
}

impl Sink {
    pub(super) fn take(&self) -> Captured {
        let Some((mut state, names)) = lock(&self.0).zip(lock(&THREAD_NAMES)) else {
            return Captured::default();
        };
        let mut captured = std::mem::take(&mut *state).captured;
        for record in &mut captured.records {
            record.thread_name = names.get(&record.thread).cloned();
        }
        captured
    }
}

impl State {
    fn add(&mut self, kind: Kind, event: &Event<'_>) -> (usize, &mut Record) {
        let (index, thread) = (self.captured.records.len(), thread_id());
        self.captured.records.push(Record {
            kind,
            name: event.name.into(),
            registered: event.registered,
            domain: event.domain.name,
            thread,
            thread_name: None,
            parent: self
                .pushed
                .get(&thread)
                .and_then(|stack| Some(stack.last()?.1)),
            start: now(),
            end: None,
            category: event.category,
            color: event.color,
            payload: event.payload.cloned(),
            fields: event.fields.into(),
            track: None,
        });
        (index, &mut self.captured.records[index])
    }

    fn amend(&mut self, amendment: &Amendment<'_>) -> Option<()> {
        let index = match amendment.id {
            Some(id) => *self.started.get(&id)?,
            None => {
                self.pushed
                    .get(&thread_id())?
                    .iter()
                    .rfind(|pushed| pushed.0 == amendment.domain.id)?
                    .1
            }
        };
        let record = &mut self.captured.records[index];
        record.category = amendment.category.or(record.category);
        record.color = amendment.color.or(record.color);
        amendment.name.map(|name| name.clone_into(&mut record.name))
    }

    fn close(&mut self, index: usize, fields: &[Field]) {
        self.captured.records[index].end = Some(now());
        self.captured.records[index]
            .fields
            .extend_from_slice(fields);
    }
}

fn each(sinks: &Sinks, change: impl Fn(&mut State)) {
    for mut state in sinks.iter().filter_map(|sink| lock(&sink.0)) {
        change(&mut state);
    }
}

pub(super) struct CaptureTool;

impl Tool for CaptureTool {
    fn mark(&self, event: &Event<'_>) {
        each(&sinks(), |state| _ = state.add(Kind::Mark, event));
    }

    fn push(&self, event: &Event<'_>) {
        each(&sinks(), |state| {
            let (index, _) = state.add(Kind::Scope, event);
            state
                .pushed
                .entry(thread_id())
                .or_default()
                .push((event.domain.id, index));
        });
    }

    fn pop(&self, domain: Domain, fields: &[Field]) {
        each(&sinks(), |state| {
            let stack = state.pushed.entry(thread_id()).or_default();
            if let Some(position) = stack.iter().rposition(|&(id, _)| id == domain.id) {
                let (_, index) = stack.remove(position);
                state.close(index, fields);
            }
        });
    }

    fn start(&self, id: u64, event: &Event<'_>) {
        let sinks = sinks();
        each(&sinks, |state| {
            let (index, _) = state.add(Kind::Range, event);
            state.started.insert(id, index);
        });
        if !sinks.is_empty()
            && let Some(mut started) = lock(&STARTED)
        {
            started.insert(id, sinks);
        }
    }

    fn end(&self, id: u64, fields: &[Field]) {
        let sinks = lock(&STARTED)
            .and_then(|mut started| started.remove(&id))
            .unwrap_or_default();
        each(&sinks, |state| {
            state
                .started
                .remove(&id)
                .into_iter()
                .for_each(|index| state.close(index, fields))
        });
    }

    fn amend(&self, amendment: &Amendment<'_>) {
        let starters = |id| {
            lock(&STARTED)
                .and_then(|started| started.get(&id).cloned())
                .unwrap_or_default()
        };
        each(&amendment.id.map_or_else(sinks, starters), |state| {
            state.amend(amendment).unwrap_or(())
        });
    }

    fn deferred(&self, deferred: &Deferred<'_>) {
        each(&sinks(), |state| {
            let (_, record) = state.add(Kind::Deferred, &deferred.event);
            (record.start, record.end, record.track) =
                (deferred.start, deferred.end, deferred.track);
        });
    }

    fn sample(&self, sample: &Sample<'_>) {
        let &Sample {
            domain,
            name,
            values: fields,
            time,
            scope,
            ..
        } = sample;
        let event = Event {
            domain,
            name,
            registered: false,
            category: None,
            color: None,
            payload: None,
            fields,
        };
        each(&sinks(), |state| {
            let (_, record) = state.add(Kind::Counter, &event);
            (record.start, record.track) = (time.unwrap_or_else(now), scope);
        });
    }

    fn name_thread(&self, thread: u32, name: &str) {
        if let Some(mut names) = lock(&THREAD_NAMES) {
            names.insert(thread, name.into());
        }
    }

    fn fault(&self, fault: Fault) {
        each(&sinks(), |state| state.captured.faults.push(fault));
    }

    fn unsupported(&self, what: Unsupported) {
        each(&sinks(), |state| state.captured.unsupported.push(what));
    }
}
