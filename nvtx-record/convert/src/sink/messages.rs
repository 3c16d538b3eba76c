//! The messages of Perfetto's trace format, with only the fields that we use. `track_event` has the
//! events.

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
