//! Writes Perfetto's trace format.

use super::TraceFile;
use super::messages::*;
use super::track_event::{self, Head};
use crate::model::{Ending, Field, Label, Opening, Origin, Value};
use crate::report;
use prost::Message;
use std::collections::HashMap;
use std::io;

const SEQUENCE: u32 = 1;
const STATE_CLEARED: u32 = 1;
const NEEDS_STATE: u32 = 2;

#[derive(Clone, Copy)]
pub(super) enum Shape {
    Slice = 1,
    Instant = 3,
}
const END: u8 = 2;
const COUNTER: u8 = 4;

/// Perfetto nests only 512 deep, so deeper slices go on other tracks.
pub(super) const MAX_DEPTH: usize = 500;

/// Further names are written out with each event.
const MAX_INTERNED: usize = 10_000;

/// Where a process stands in the trace.
pub(super) struct ProcessPlace {
    pub(super) track: u64,
    /// Its id there, which may differ from its true one.
    pub(super) id: u32,
    pub(super) position: usize,
}

pub(super) struct Trace {
    file: TraceFile,
    buffer: Vec<u8>,
    tracks: u64,
    places: u64,
    /// The time of the last event that was written.
    time: u64,
    name_ids: HashMap<String, u64>,
}

impl Trace {
    pub(super) fn new(file: TraceFile) -> Self {
        let mut trace = Self {
            file,
            buffer: Vec::new(),
            tracks: 0,
            places: 0,
            time: 0,
            name_ids: HashMap::new(),
        };
        trace.write(&Packet {
            sequence: SEQUENCE,
            flags: STATE_CLEARED,
            ..Packet::default()
        });
        trace
    }

    /// Gives the time of the last event, and how many bytes there were.
    pub(super) fn flush(&mut self) -> io::Result<(u64, u64)> {
        let written = (self.time, self.buffer.len() as u64);
        self.file.write(&mut self.buffer)?;
        Ok(written)
    }

    /// Waits until all that was flushed is in the file.
    pub(super) fn finish(&mut self) -> io::Result<()> {
        self.file.close()
    }

    /// A trace is its packets, each as field 1.
    #[inline(always)]
    fn write(&mut self, packet: &impl Message) {
        prost::encoding::message::encode(1, packet, &mut self.buffer);
    }

    /// The id that the label's name is interned under, or 0.
    #[inline(always)]
    fn name_id(&mut self, label: &Label) -> u64 {
        let id = label
            .name_id
            .get()
            .unwrap_or_else(|| self.intern(&label.name));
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
        let event_name = Some(InternedText {
            id,
            text: name.into(),
        });
        self.intern_all(Interned {
            event_name,
            ..Interned::default()
        });
        id
    }

    pub(super) fn intern_all(&mut self, interned: Interned) {
        self.write(&Packet {
            sequence: SEQUENCE,
            flags: NEEDS_STATE,
            interned: Some(interned),
            ..Packet::default()
        });
    }

    pub(super) fn stack_sample(&mut self, time: u64, sample: PerfSample) {
        self.write(&Packet {
            sequence: SEQUENCE,
            flags: NEEDS_STATE,
            time: Some(time),
            sample: Some(sample),
            ..Packet::default()
        });
    }

    /// The id that an origin's file and line are interned under, or 0.
    fn place_id(&mut self, origin: &Origin) -> u64 {
        if let (None, Some((file, line))) = (origin.place_id.get(), &origin.place) {
            self.places += 1;
            origin.place_id.set(Some(self.places));
            let place = Some(SourcePlace {
                id: self.places,
                file: file.clone(),
                line: *line,
            });
            self.intern_all(Interned {
                place,
                ..Interned::default()
            });
        }
        origin.place_id.get().unwrap_or(0)
    }

    /// What each event with this label has. Of two values with one name Perfetto keeps the last, so
    /// a field of the program's wins over these.
    fn encode(&mut self, label: &Label) -> Box<[u8]> {
        let mut event = Vec::new();
        let mut annotate =
            |name, text| track_event::annotation(&mut event, name, &Value::Text(text));
        if let Some(origin) = &label.origin
            && let Some((target, level)) = origin.target_and_level.clone()
        {
            annotate("target", target);
            annotate("level", level);
        }
        if let Some(color) = label.color {
            annotate("color", format!("#{:06x}", color & 0xFF_FFFF));
        }
        if let Some(category) = &label.category {
            track_event::text(&mut event, track_event::CATEGORY, category);
        }
        if self.name_id(label) == 0 {
            track_event::text(&mut event, track_event::NAME, &label.name);
        }
        if let Some(origin) = &label.origin
            && let place @ 1.. = self.place_id(origin)
        {
            track_event::number(&mut event, track_event::PLACE_ID, place);
        }
        event.into()
    }

    /// An id for a track that is described later.
    pub(super) fn new_track(&mut self) -> u64 {
        self.tracks += 1;
        self.tracks
    }

    pub(super) fn name_track(&mut self, id: u64, parent: u64, name: &str) {
        self.describe(Track {
            id,
            parent,
            name: name.into(),
            ..Track::default()
        });
    }

    /// Describes a track: a new one if its id is 0.
    fn describe(&mut self, mut track: Track) -> u64 {
        if track.id == 0 {
            track.id = self.new_track();
        }
        let id = track.id;
        self.write(&Packet {
            sequence: SEQUENCE,
            track: Some(track),
            ..Packet::default()
        });
        id
    }

    pub(super) fn order_processes(&mut self) {
        let root = Track {
            orders_processes: true,
            ..Track::default()
        };
        self.write(&Packet {
            sequence: SEQUENCE,
            track: Some(root),
            ..Packet::default()
        });
    }

    pub(super) fn process(&mut self, place: &ProcessPlace, process: &report::Process) {
        let labels = [
            (place.id != process.id).then(|| format!("pid {}", process.id)),
            process.rank.map(|rank| format!("rank {rank}")),
            (!process.host.is_empty()).then(|| format!("host {}", process.host)),
            process.parent.map(|parent| format!("parent {parent}")),
            (!process.command.is_empty()).then(|| process.command.join(" ")),
        ];
        let labels = labels.into_iter().flatten().collect();
        let process = ProcessDescriptor {
            id: place.id as i32,
            command: process.command.clone(),
            position: place.position as i32 + 1,
            name: process.name.clone(),
            labels,
        };
        let track = Track {
            id: place.track,
            position: process.position,
            process: Some(process),
            ..Track::default()
        };
        // With a time before any event's, Perfetto numbers the processes in this order.
        self.write(&Packet {
            sequence: SEQUENCE,
            time: Some(0),
            track: Some(track),
            ..Packet::default()
        });
    }

    /// Describes `track` as a thread's, or a new one if that is 0.
    pub(super) fn thread(&mut self, track: u64, process: u32, id: u32, name: &str) -> u64 {
        self.describe(Track {
            id: track,
            thread: Some(Thread {
                process: process as i32,
                id: id as i32,
                name: name.into(),
            }),
            ..Track::default()
        })
    }

    pub(super) fn track(&mut self, parent: u64, name: &str) -> u64 {
        self.describe(Track {
            parent,
            name: name.into(),
            ..Track::default()
        })
    }

    pub(super) fn counter_track(&mut self, parent: u64, name: &str, unit: &str) -> u64 {
        self.describe(Track {
            parent,
            name: name.into(),
            counter: Some(Counter { unit: unit.into() }),
            ..Track::default()
        })
    }

    /// The beginning of an event that has no name.
    #[inline(always)]
    fn head(&mut self, time: u64, kind: u8, track: u64) -> Head {
        self.time = time;
        Head {
            time,
            sequence: SEQUENCE as u8,
            flags: 0,
            kind,
            track,
            name_id: 0,
        }
    }

    /// `extra` is one more field.
    pub(super) fn open(
        &mut self,
        shape: Shape,
        track: u64,
        Opening {
            label,
            time,
            fields,
        }: &Opening,
        extra: Option<&Field>,
    ) {
        let (name_id, shared) = (
            self.name_id(label),
            label.encoded.get_or_init(|| self.encode(label)),
        );
        let head = Head {
            flags: NEEDS_STATE as u8,
            name_id,
            ..self.head(*time, shape as u8, track)
        };
        track_event::packet(&mut self.buffer, head, |event| {
            event.extend_from_slice(shared);
            if !fields.is_empty() || extra.is_some() {
                track_event::fields(event, fields.iter().chain(extra));
            }
        });
    }

    pub(super) fn close(&mut self, track: u64, time: u64, fields: &[Field]) {
        let head = self.head(time, END, track);
        track_event::packet(&mut self.buffer, head, |event| {
            if !fields.is_empty() {
                track_event::fields(event, fields);
            }
        });
    }

    /// Closes the slice that began at `start`, unless it never ended.
    #[inline(always)]
    pub(super) fn end(&mut self, track: u64, start: u64, ending: &Ending) {
        match ending {
            Ending::Closed(time, fields) => self.close(track, start.max(*time), fields),
            Ending::Lost(time) => {
                let lost = Field {
                    name: "nvtx.end_is_missing".into(),
                    value: Value::Bool(true),
                };
                self.close(track, start.max(*time), &[lost]);
            }
            Ending::Open(_) => {}
        }
    }

    pub(super) fn sample(&mut self, track: u64, time: u64, value: f64) {
        let head = self.head(time, COUNTER, track);
        track_event::packet(&mut self.buffer, head, |event| {
            prost::encoding::double::encode(track_event::COUNTER_VALUE, &value, event);
        });
    }
}
