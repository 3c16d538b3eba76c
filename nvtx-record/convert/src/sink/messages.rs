//! The messages of Perfetto's trace format, with only the fields that we use.

use crate::model::{Field, Value};
use prost::Message;

#[derive(Message)]
pub(super) struct Packet {
    #[prost(uint64, optional, tag = "8")]
    pub(super) time: Option<u64>,
    #[prost(uint32, tag = "10")]
    pub(super) sequence: u32,
    #[prost(message, optional, tag = "12")]
    pub(super) interned: Option<Interned>,
    #[prost(uint32, tag = "13")]
    pub(super) flags: u32,
    #[prost(message, optional, tag = "60")]
    pub(super) track: Option<Track>,
    #[prost(message, optional, tag = "66")]
    pub(super) sample: Option<PerfSample>,
}

/// What an event has beyond its time, kind, track and interned name, which `Trace::event` writes.
#[derive(Message)]
pub(super) struct Event {
    #[prost(message, repeated, tag = "4")]
    pub(super) annotations: Vec<Annotation>,
    #[prost(string, optional, tag = "22")]
    pub(super) category: Option<String>,
    #[prost(string, optional, tag = "23")]
    pub(super) name: Option<String>,
    #[prost(uint64, tag = "34")]
    pub(super) place_id: u64,
    #[prost(double, optional, tag = "44")]
    pub(super) counter: Option<f64>,
    #[prost(fixed64, repeated, packed = "false", tag = "47")]
    pub(super) flows: Vec<u64>,
}

#[derive(Message)]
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

impl Annotation {
    pub(super) fn of_text(name: &str, text: String) -> Self {
        Self {
            name: name.into(),
            text: Some(text),
            ..Self::default()
        }
    }
}

impl Event {
    pub(super) fn of<'a>(fields: impl IntoIterator<Item = &'a Field>) -> Self {
        let mut event = Self::default();
        for Field { name, value } in fields {
            // Perfetto drops a value that has no name.
            let named = || Annotation {
                name: if name.is_empty() { "payload" } else { name }.into(),
                ..Annotation::default()
            };
            event.annotations.push(match *value {
                Value::Int(number) => Annotation {
                    int: Some(number),
                    ..named()
                },
                Value::Uint(number) => Annotation {
                    uint: Some(number),
                    ..named()
                },
                Value::Float(number) => Annotation {
                    double: Some(number),
                    ..named()
                },
                Value::Bool(flag) => Annotation {
                    flag: Some(flag),
                    ..named()
                },
                Value::Text(ref text) => Annotation {
                    text: Some(text.clone()),
                    ..named()
                },
                Value::Flow(flow) => {
                    event.flows.push(flow);
                    continue;
                }
                Value::Span { .. } | Value::Amended(_) => continue,
            });
        }
        event.flows.sort_unstable();
        event.flows.dedup();
        event
    }
}

#[derive(Message)]
pub(super) struct Interned {
    #[prost(message, optional, tag = "2")]
    pub(super) event_name: Option<InternedText>,
    #[prost(message, optional, tag = "4")]
    pub(super) place: Option<SourcePlace>,
    #[prost(message, repeated, tag = "5")]
    pub(super) function_names: Vec<InternedText>,
    #[prost(message, repeated, tag = "6")]
    pub(super) frames: Vec<StackFrame>,
    #[prost(message, repeated, tag = "7")]
    pub(super) stacks: Vec<CallStack>,
    #[prost(message, repeated, tag = "17")]
    pub(super) mapping_paths: Vec<InternedText>,
    #[prost(message, repeated, tag = "19")]
    pub(super) mappings: Vec<Mapping>,
}

#[derive(Message)]
pub(super) struct PerfSample {
    #[prost(uint32, required, tag = "1")]
    pub(super) cpu: u32,
    #[prost(uint32, tag = "2")]
    pub(super) process: u32,
    #[prost(uint32, tag = "3")]
    pub(super) thread: u32,
    #[prost(uint64, tag = "4")]
    pub(super) stack: u64,
}

#[derive(Message)]
pub(super) struct StackFrame {
    #[prost(uint64, tag = "1")]
    pub(super) id: u64,
    #[prost(uint64, tag = "2")]
    pub(super) name: u64,
    #[prost(uint64, tag = "3")]
    pub(super) mapping: u64,
    #[prost(uint64, tag = "4")]
    pub(super) address: u64,
}

#[derive(Message)]
pub(super) struct CallStack {
    #[prost(uint64, tag = "1")]
    pub(super) id: u64,
    /// The outermost first.
    #[prost(uint64, repeated, packed = "false", tag = "2")]
    pub(super) frames: Vec<u64>,
}

#[derive(Message)]
pub(super) struct Mapping {
    #[prost(uint64, tag = "1")]
    pub(super) id: u64,
    #[prost(uint64, repeated, packed = "false", tag = "7")]
    pub(super) path: Vec<u64>,
}

#[derive(Message)]
pub(super) struct SourcePlace {
    #[prost(uint64, tag = "1")]
    pub(super) id: u64,
    #[prost(string, tag = "2")]
    pub(super) file: String,
    #[prost(uint32, tag = "4")]
    pub(super) line: u32,
}

#[derive(Message)]
pub(super) struct InternedText {
    #[prost(uint64, tag = "1")]
    pub(super) id: u64,
    #[prost(string, tag = "2")]
    pub(super) text: String,
}

#[derive(Message)]
pub(super) struct Track {
    #[prost(uint64, required, tag = "1")]
    pub(super) id: u64,
    #[prost(string, tag = "2")]
    pub(super) name: String,
    #[prost(message, optional, tag = "3")]
    pub(super) process: Option<ProcessDescriptor>,
    #[prost(message, optional, tag = "4")]
    pub(super) thread: Option<Thread>,
    #[prost(uint64, tag = "5")]
    pub(super) parent: u64,
    #[prost(message, optional, tag = "8")]
    pub(super) counter: Option<Counter>,
    #[prost(int32, tag = "12")]
    pub(super) position: i32,
    /// On the root track, whose id is 0: whether processes are shown by their positions.
    #[prost(bool, tag = "19")]
    pub(super) orders_processes: bool,
}

#[derive(Message)]
pub(super) struct ProcessDescriptor {
    #[prost(int32, required, tag = "1")]
    pub(super) id: i32,
    #[prost(string, repeated, tag = "2")]
    pub(super) command: Vec<String>,
    #[prost(int32, tag = "3")]
    pub(super) position: i32,
    #[prost(string, tag = "6")]
    pub(super) name: String,
    #[prost(string, repeated, tag = "8")]
    pub(super) labels: Vec<String>,
}

#[derive(Message)]
pub(super) struct Thread {
    #[prost(int32, required, tag = "1")]
    pub(super) process: i32,
    #[prost(int32, required, tag = "2")]
    pub(super) id: i32,
    #[prost(string, tag = "5")]
    pub(super) name: String,
}

#[derive(Message)]
pub(super) struct Counter {
    #[prost(string, tag = "6")]
    pub(super) unit: String,
}
