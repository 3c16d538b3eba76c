//! What the three stages say to one another, in no format's terms.

use nvtx_support::hash_of;
use nvtx_tool::__private::Half;
use std::cell::{Cell, OnceCell};
use std::rc::Rc;

/// What many events have in common.
#[derive(Debug, Default)]
pub(super) struct Label {
    pub(super) name: String,
    /// 0 for the global domain. It means something only within one process.
    pub(super) domain_id: u32,
    pub(super) domain: String,
    pub(super) category: Option<String>,
    pub(super) color: Option<u32>,
    pub(super) origin: Option<Rc<Origin>>,
    /// What its ranges count under in the summary, and what its marks do. The replay sets these.
    pub(super) range_name: Cell<Option<RowName>>,
    pub(super) mark_name: Cell<Option<RowName>>,
    /// Where the trace keeps its id for the name, and the rest as it writes it, so that each event
    /// need not look them up.
    pub(super) name_id: Cell<Option<u64>>,
    pub(super) encoded: OnceCell<Box<[u8]>>,
}

/// Where in the source an event was made.
#[derive(Debug, Default)]
pub(super) struct Origin {
    /// The file and line.
    pub(super) place: Option<(String, u32)>,
    /// For a `tracing` span or event.
    pub(super) target_and_level: Option<(String, String)>,
    /// The trace's id for the place.
    pub(super) place_id: Cell<Option<u64>>,
    /// The replay's number for a call site of spans.
    pub(super) span_site: Cell<Option<usize>>,
}

impl Label {
    pub(super) fn new(
        name: &str,
        domain_id: u32,
        domain: &str,
        category_id: u32,
        category: &str,
    ) -> Self {
        let category = match category {
            "" => (category_id != 0).then(|| category_id.to_string()),
            named => Some(named.into()),
        };
        let name = if name.is_empty() { "(unnamed)" } else { name };
        Self {
            name: name.into(),
            domain_id,
            domain: domain.into(),
            category,
            ..Self::default()
        }
    }
}

/// A value of an event's. Arrays and structs are flattened, as `name[0]` and `name.field`.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Field {
    /// The events of one label share it.
    pub(super) name: Rc<str>,
    pub(super) value: Value,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Value {
    Int(i64),
    Uint(u64),
    Float(f64),
    Bool(bool),
    Text(String),
    /// Not shown as a value: an arrow joins the events that have this number.
    Flow(u64),
    /// Not shown as a value: the range is a span's lifetime. The parent is a range's id, or 0.
    Span {
        parent: u64,
        is_range_too: bool,
    },
    /// Not shown as a value: the closing of a range changes one of its attributes.
    Amended(Amended),
}

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Amended {
    Name(Box<str>),
    Category(Box<str>),
    Color(u32),
}

impl Field {
    /// The name of what is not shown as a value. It needs no allocation.
    pub(super) fn no_name() -> Rc<str> {
        thread_local!(static EMPTY: Rc<str> = Rc::default());
        EMPTY.with(Rc::clone)
    }

    /// An end of the arrow that `key` stands for.
    pub(super) fn flow(key: impl std::hash::Hash) -> Self {
        Self {
            name: Self::no_name(),
            value: Value::Flow(hash_of(key)),
        }
    }

    /// Its name and its value. `None` if it is not shown as a value.
    pub(super) fn into_json(self) -> Option<(String, serde_json::Value)> {
        let value = match self.value {
            Value::Int(number) => number.into(),
            Value::Uint(number) => number.into(),
            Value::Float(number) if number.is_finite() => number.into(),
            // JSON has no number for these.
            Value::Float(number) => number.to_string().into(),
            Value::Bool(flag) => flag.into(),
            Value::Text(text) => text.into(),
            Value::Flow(_) | Value::Span { .. } | Value::Amended(_) => return None,
        };
        Some((self.name.to_string(), value))
    }
}

impl Value {
    pub(super) fn is_shown(&self) -> bool {
        !matches!(self, Self::Flow(_) | Self::Span { .. } | Self::Amended(_))
    }

    pub(super) fn as_number(&self) -> Option<f64> {
        match *self {
            Self::Int(number) => Some(number as f64),
            Self::Uint(number) => Some(number as f64),
            Self::Float(number) => Some(number),
            Self::Bool(flag) => Some(flag.into()),
            Self::Text(_) | Self::Flow(_) | Self::Span { .. } | Self::Amended(_) => None,
        }
    }
}

/// A mark, a sample, or the opening of a range.
#[derive(Debug)]
pub(super) struct Opening {
    pub(super) label: Rc<Label>,
    pub(super) time: u64,
    pub(super) fields: Vec<Field>,
}

impl Opening {
    /// Takes out the id of a span's parent or 0, and whether the span counts as a range too.
    #[inline(always)]
    pub(super) fn take_parent(&mut self) -> (u64, bool) {
        let Some(&Field {
            value: Value::Span {
                parent,
                is_range_too,
            },
            ..
        }) = self.fields.last()
        else {
            return (0, false);
        };
        self.fields.pop();
        (parent, is_range_too)
    }
}

/// How a range ended.
#[derive(Debug)]
pub(super) enum Ending {
    /// At this time, perhaps with more fields.
    Closed(u64, Vec<Field>),
    /// Its end is missing from the log, but came after this time.
    Lost(u64),
    /// It was still open at this time, when its recording ended.
    Open(u64),
}

impl Ending {
    #[inline(always)]
    pub(super) fn time(&self) -> u64 {
        let (Self::Closed(time, _) | Self::Lost(time) | Self::Open(time)) = *self;
        time
    }
}

/// What a client said of how events are related. The numbers are the ids of spans' lifetimes, or of
/// launches.
#[derive(Debug)]
pub(super) enum Link {
    /// The domain's innermost push is an entry of the span, perhaps one that another thread caused.
    Poll {
        span: u64,
        is_caused: bool,
    },
    /// A span whose entries have no push is entered or left.
    Entry {
        span: u64,
        is_entered: bool,
    },
    Follows {
        span: u64,
        cause: u64,
    },
    /// Early fields come before the span's first entry, which has them too.
    Fields {
        span: u64,
        fields: Vec<Field>,
        is_early: bool,
    },
    /// The domain's innermost push launches a device range.
    Launch(u64),
    /// The thread's next deferred range is that one.
    Device {
        launch: u64,
        /// Tells apart the threads that launched. Format 2 has 0.
        thread: u64,
    },
}

/// Whose the next events are.
pub(super) struct ThreadHeader<'a> {
    /// Tells the processes of one file apart. Unlike an id, it is never reused.
    pub(super) process_serial: u32,
    pub(super) process_id: u32,
    /// 0 if it is not known.
    pub(super) parent_id: u32,
    pub(super) thread_serial: u64,
    pub(super) thread_id: u32,
    pub(super) name: &'a str,
    /// Whether the name came through NVTX, and so counts for more than the system's.
    pub(super) is_name_given: bool,
}

/// What a reader yields. Each thread's events are in order, but threads are interleaved only chunk
/// by chunk. So the end of a start/end range may come before its start.
#[allow(unused_variables)]
pub(super) trait Events {
    /// It comes before any other.
    fn thread(&mut self, header: ThreadHeader<'_>) {}
    fn push(&mut self, opening: Opening) {}
    fn pop(&mut self, domain_id: u32, time: u64, fields: Vec<Field>) {}
    /// The pop of the domain's innermost range is missing, but came after this time.
    fn lose_pop(&mut self, domain_id: u32, time: u64) {}
    /// Some of the thread's events before this time are missing, inside the ranges that it has open.
    fn gap(&mut self, time: u64) {}
    /// For how many nanoseconds the thread had run at this time.
    fn cpu_time(&mut self, time: u64, nanos: u64) {}
    fn mark(&mut self, opening: Opening) {}
    /// With `is_repeat` the start itself may be missing from the log, or may have been read
    /// already.
    fn start(&mut self, id: u64, opening: Opening, is_repeat: bool) {}
    fn end(&mut self, id: u64, time: u64, fields: Vec<Field>) {}
    fn deferred(&mut self, opening: Opening, end: Option<u64>, track: &str) {}
    /// Half of a deferred range. A closing's label says nothing: its fields have any amendments.
    fn half(&mut self, half: Half, opening: Opening, track: &str) {}
    /// A value of a group that has a unit or a scope of its own is followed by texts called
    /// `NAME.unit` and `NAME.scope`.
    fn sample(&mut self, opening: Opening, unit: &str, scope: &str) {}
    fn link(&mut self, domain_id: u32, time: u64, link: Link) {}
    /// Each event of any thread before this time has been given.
    fn settle(&mut self, time: u64) {}
    /// The start and end of a span's lifetime, in place of `start` and `end`.
    fn open_span(&mut self, id: u64, opening: Opening, is_repeat: bool) {}
    fn close_span(&mut self, id: u64, time: u64) {}
    fn name_thread(&mut self, thread_id: u32, name: &str) {}
    /// The current process has set a title for itself.
    fn name_process(&mut self, title: &str) {}
    /// Something about the recording itself, to show at a time.
    fn notice(&mut self, time: u64, text: &str) {}
    /// The file has ended. `is_open` says of a start that had no end whether its range is truly
    /// open, given its id, its time and whether it was only repeated. With `lacks_closings`, any end
    /// may be among the events that were dropped.
    fn end_of_file(&mut self, is_open: &dyn Fn(u64, u64, bool) -> bool, lacks_closings: bool) {}
}

/// The row that a name counts under. The default stands for `(other names)`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct RowName {
    pub(crate) id: u32,
    /// The id that it shares with the names which differ from it only in their numbers.
    pub(crate) pattern: u32,
}
