//! Writes Perfetto's trace format. The messages have only the fields that we use.

use prost::Message;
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

#[derive(Clone, Message)]
pub(super) struct Annotation {
    #[prost(bool, optional, tag = "2")]
    pub(super) flag: Option<bool>,
    #[prost(uint64, optional, tag = "3")]
    pub(super) uint: Option<u64>,
    #[prost(int64, optional, tag = "4")]
    pub(super) int: Option<i64>,
    #[prost(double, optional, tag = "5")]
    pub(super) double: Option<f64>,
    #[prost(string, optional, tag = "6")]
    pub(super) text: Option<String>,
    #[prost(string, tag = "10")]
    pub(super) name: String,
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
pub(super) enum Opening {
    Slice = 1,
    Instant = 3,
}
const END: u32 = 2;
const COUNTER: u32 = 4;

/// What a slice or instant is called.
pub(super) struct Title {
    pub(super) name: String,
    /// The id that the name was interned under, or 0.
    pub(super) id: u64,
    pub(super) category: Option<String>,
}

pub(super) struct Trace {
    file: File,
    buffer: Vec<u8>,
    tracks: u64,
}

impl Trace {
    pub(super) fn new(file: File) -> Self {
        let mut trace = Self { file, buffer: Vec::new(), tracks: 0 };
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

    pub(super) fn intern(&mut self, id: u64, name: &str) {
        let interned = Some(Interned { event_name: Some(EventName { id, name: name.into() }) });
        self.write(&Packet { sequence: SEQUENCE, flags: NEEDS_STATE, interned, track: None });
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

    pub(super) fn process(&mut self, id: u32, name: String) -> u64 {
        self.describe(Track { process: Some(Process { id: id as i32, name }), ..Track::default() })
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

    pub(super) fn open(
        &mut self,
        opening: Opening,
        track: u64,
        time: u64,
        title: &Title,
        annotations: Vec<Annotation>,
    ) {
        if annotations.is_empty() && title.id != 0 && title.category.is_none() {
            return self.plain_event(time, opening as u32, track, title.id);
        }
        let (name, category) = ((title.id == 0).then(|| title.name.clone()), title.category.clone());
        self.event(
            time,
            Event { annotations, kind: opening as u32, name_id: title.id, track, category, name, counter: None },
        );
    }

    pub(super) fn close(&mut self, track: u64, time: u64, annotations: Vec<Annotation>) {
        if annotations.is_empty() {
            return self.plain_event(time, END, track, 0);
        }
        self.event(time, Event { annotations, kind: END, track, ..Event::default() });
    }

    pub(super) fn sample(&mut self, track: u64, time: u64, value: f64) {
        self.event(time, Event { kind: COUNTER, track, counter: Some(value), ..Event::default() });
    }
}
