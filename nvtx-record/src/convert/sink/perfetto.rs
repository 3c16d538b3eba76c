//! Writes Perfetto's trace format. The messages have only the fields that we use.

use crate::convert::model::{Field, Label, Opening, Value};
use prost::Message;
use std::collections::HashMap;
use std::fs::File;
use std::io::{self, Write};

#[derive(Message)]
struct Packet {
    #[prost(uint32, tag = "10")]
    sequence: u32,
    #[prost(message, optional, tag = "12")]
    interned: Option<Interned>,
    #[prost(uint32, tag = "13")]
    flags: u32,
    #[prost(message, optional, tag = "60")]
    track: Option<Track>,
}

/// The same message as `Packet`, with an event's fields.
#[derive(Message)]
struct EventPacket {
    #[prost(uint64, required, tag = "8")]
    time: u64,
    #[prost(uint32, tag = "10")]
    sequence: u32,
    #[prost(message, required, tag = "11")]
    event: Event,
    #[prost(uint32, tag = "13")]
    flags: u32,
}

#[derive(Message)]
struct Event {
    #[prost(message, repeated, tag = "4")]
    annotations: Vec<Annotation>,
    #[prost(uint32, tag = "9")]
    kind: u32,
    #[prost(uint64, tag = "10")]
    name_id: u64,
    #[prost(uint64, tag = "11")]
    track: u64,
    #[prost(string, optional, tag = "22")]
    category: Option<String>,
    #[prost(string, optional, tag = "23")]
    name: Option<String>,
    #[prost(double, optional, tag = "44")]
    counter: Option<f64>,
}

#[derive(Message)]
struct Annotation {
    #[prost(bool, optional, tag = "2")]
    flag: Option<bool>,
    #[prost(uint64, optional, tag = "3")]
    uint: Option<u64>,
    #[prost(int64, optional, tag = "4")]
    int: Option<i64>,
    #[prost(double, optional, tag = "5")]
    double: Option<f64>,
    #[prost(string, optional, tag = "6")]
    text: Option<String>,
    #[prost(string, tag = "10")]
    name: String,
}

impl Annotation {
    fn of(Field { name, value }: &Field) -> Self {
        let named = Self { name: name.clone(), ..Self::default() };
        match value {
            &Value::Int(number) => Self { int: Some(number), ..named },
            &Value::Uint(number) => Self { uint: Some(number), ..named },
            &Value::Float(number) => Self { double: Some(number), ..named },
            &Value::Bool(flag) => Self { flag: Some(flag), ..named },
            Value::Text(text) => Self { text: Some(text.clone()), ..named },
        }
    }
}

#[derive(Message)]
struct Interned {
    #[prost(message, optional, tag = "2")]
    event_name: Option<EventName>,
}

#[derive(Message)]
struct EventName {
    #[prost(uint64, tag = "1")]
    id: u64,
    #[prost(string, tag = "2")]
    name: String,
}

#[derive(Message)]
struct Track {
    #[prost(uint64, tag = "1")]
    id: u64,
    #[prost(string, tag = "2")]
    name: String,
    #[prost(message, optional, tag = "3")]
    process: Option<Process>,
    #[prost(message, optional, tag = "4")]
    thread: Option<Thread>,
    #[prost(uint64, tag = "5")]
    parent: u64,
    #[prost(message, optional, tag = "8")]
    counter: Option<Counter>,
}

#[derive(Message)]
struct Process {
    #[prost(int32, required, tag = "1")]
    id: i32,
    #[prost(string, tag = "6")]
    name: String,
}

#[derive(Message)]
struct Thread {
    #[prost(int32, required, tag = "1")]
    process: i32,
    #[prost(int32, required, tag = "2")]
    id: i32,
    #[prost(string, tag = "5")]
    name: String,
}

#[derive(Message)]
struct Counter {
    #[prost(string, tag = "6")]
    unit: String,
}

const SEQUENCE: u32 = 1;
const STATE_CLEARED: u32 = 1;
const NEEDS_STATE: u32 = 2;

#[derive(Clone, Copy)]
pub(super) enum Shape {
    Slice = 1,
    Instant = 3,
}
const END: u32 = 2;
const COUNTER: u32 = 4;

/// Further names are written out with each event.
const MAX_INTERNED: usize = 10_000;

pub(super) struct Trace {
    file: File,
    buffer: Vec<u8>,
    tracks: u64,
    name_ids: HashMap<String, u64>,
}

impl Trace {
    pub(super) fn new(file: File) -> Self {
        let mut trace = Self { file, buffer: Vec::new(), tracks: 0, name_ids: HashMap::new() };
        trace.write(&Packet { sequence: SEQUENCE, flags: STATE_CLEARED, ..Packet::default() });
        trace
    }

    pub(super) fn flush(&mut self) -> io::Result<()> {
        self.file.write_all(&self.buffer)?;
        self.buffer.clear();
        Ok(())
    }

    /// A trace is its packets, each as field 1.
    #[inline(always)]
    fn write(&mut self, packet: &impl Message) {
        prost::encoding::message::encode(1, packet, &mut self.buffer);
    }

    /// The id that the label's name is interned under, or 0.
    #[inline(always)]
    fn name_id(&mut self, label: &Label) -> u64 {
        let id = label.name_id.get().unwrap_or_else(|| self.intern(&label.name));
        label.name_id.set(Some(id));
        id
    }

    fn intern(&mut self, name: &str) -> u64 {
        let known = self.name_ids.get(name).copied();
        if known.is_some() || self.name_ids.len() == MAX_INTERNED {
            return known.unwrap_or(0);
        }
        let id = self.name_ids.len() as u64 + 1;
        self.name_ids.insert(name.into(), id);
        let interned = Some(Interned { event_name: Some(EventName { id, name: name.into() }) });
        self.write(&Packet { sequence: SEQUENCE, flags: NEEDS_STATE, interned, track: None });
        id
    }

    /// Describes a track: a new one if its id is 0.
    fn describe(&mut self, mut track: Track) -> u64 {
        if track.id == 0 {
            self.tracks += 1;
            track.id = self.tracks;
        }
        let id = track.id;
        self.write(&Packet { sequence: SEQUENCE, track: Some(track), ..Packet::default() });
        id
    }

    pub(super) fn process(&mut self, id: u32, name: &str) -> u64 {
        self.describe(Track { process: Some(Process { id: id as i32, name: name.into() }), ..Track::default() })
    }

    /// Makes a thread's track, or renames `track` if that is not 0.
    pub(super) fn thread(&mut self, track: u64, process: u32, id: u32, name: &str) -> u64 {
        self.describe(Track {
            id: track,
            thread: Some(Thread { process: process as i32, id: id as i32, name: name.into() }),
            ..Track::default()
        })
    }

    pub(super) fn track(&mut self, parent: u64, name: &str) -> u64 {
        self.describe(Track { parent, name: name.into(), ..Track::default() })
    }

    pub(super) fn counter_track(&mut self, parent: u64, name: &str, unit: &str) -> u64 {
        self.describe(Track {
            parent,
            name: name.into(),
            counter: Some(Counter { unit: unit.into() }),
            ..Track::default()
        })
    }

    /// Encodes the common event, which has only numbers, in one pass. prost would take two for each
    /// level of nesting. It is so short that each length fits one byte.
    #[inline(always)]
    fn plain_event(&mut self, time: u64, kind: u32, track: u64, name_id: u64) {
        let (mut bytes, mut len) = ([0; 64], 0);
        let mut put = |tag: u8, mut number: u64| {
            bytes[len] = tag;
            len += 1;
            while number >= 0x80 {
                (bytes[len], number) = (number as u8 | 0x80, number >> 7);
                len += 1;
            }
            bytes[len] = number as u8;
            len += 1;
            len
        };
        // A tag is the field's number times 8, plus 2 for a message.
        put(8 + 2, 0);
        put(8 * 8, time);
        put(10 * 8, SEQUENCE.into());
        if name_id != 0 {
            put(13 * 8, NEEDS_STATE.into());
        }
        let event = put(11 * 8 + 2, 0);
        put(9 * 8, kind.into());
        if name_id != 0 {
            put(10 * 8, name_id);
        }
        let end = put(11 * 8, track);
        (bytes[1], bytes[event - 1]) = ((end - 2) as u8, (end - event) as u8);
        self.buffer.extend_from_slice(&bytes[..end]);
    }

    fn event(&mut self, time: u64, event: Event) {
        let flags = if event.name_id == 0 { 0 } else { NEEDS_STATE };
        self.write(&EventPacket { time, sequence: SEQUENCE, event, flags });
    }

    pub(super) fn open(&mut self, shape: Shape, track: u64, Opening { label, time, fields }: &Opening) {
        let (kind, name_id) = (shape as u32, self.name_id(label));
        if fields.is_empty() && name_id != 0 && label.category.is_none() {
            return self.plain_event(*time, kind, track, name_id);
        }
        let (name, category) = ((name_id == 0).then(|| label.name.clone()), label.category.clone());
        let annotations = fields.iter().map(Annotation::of).collect();
        self.event(*time, Event { annotations, kind, name_id, track, category, name, counter: None });
    }

    pub(super) fn close(&mut self, track: u64, time: u64, fields: &[Field]) {
        if fields.is_empty() {
            return self.plain_event(time, END, track, 0);
        }
        let annotations = fields.iter().map(Annotation::of).collect();
        self.event(time, Event { annotations, kind: END, track, ..Event::default() });
    }

    pub(super) fn sample(&mut self, track: u64, time: u64, value: f64) {
        self.event(time, Event { kind: COUNTER, track, counter: Some(value), ..Event::default() });
    }
}
