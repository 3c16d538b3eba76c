//! How a chunk begins: with its thread, the ranges that are open, and the time.

use super::encoder::Encoder;
use super::labels;
use super::process::ProcessState;
use super::thread_state::ThreadState;
use super::writer::Writer;
use crate::format::v2::{kind, long_head};

/// An open range's values are repeated with it only up to this many words.
const MAX_REPEATED_VALUES: usize = 128;

/// Where to find the opening of a range in the writer's chunk, to repeat it in the next.
#[derive(Clone, Copy)]
pub(super) struct Opening {
    pub(super) time: u64,
    /// Its label's place, or 0 if that is lost, and above it the length of its values.
    label_and_len: u32,
    values_at: u32,
}

impl Opening {
    pub(super) const NOTHING: Self = Self {
        time: 0,
        label_and_len: 0,
        values_at: 0,
    };

    #[inline(always)]
    pub(super) fn new(time: u64, label_and_len: u32, values_at: usize) -> Self {
        Self {
            time,
            label_and_len,
            values_at: values_at as u32,
        }
    }

    #[inline(always)]
    pub(super) fn label(self) -> u32 {
        self.label_and_len & 0xFFFF
    }
}

/// Says whose the next records are.
pub(super) fn write_thread(
    writer: &Writer,
    thread_state: &ThreadState,
    process: &ProcessState,
) -> Option<()> {
    let (cursor, depth) = (writer.cursor.get(), writer.state.get().depth());
    let undisturbed = writer.scopes.undisturbed.get().min(depth);
    thread_state.with_name(|name, is_given| {
        writer.append_with(0, |encoder| {
            encoder.record(kind::THREAD, |body| {
                body.words([
                    cursor.process_serial,
                    process.id,
                    process.parent,
                    cursor.thread_serial,
                    thread_state.thread_id(),
                ]);
                body.words([depth as u32, undisturbed as u32, is_given.into()])
                    .text(name);
            });
        })
    })?;
    writer.scopes.undisturbed.set(usize::MAX);
    Some(())
}

/// Makes the next records count from the clock's last reading.
pub(super) fn write_time(writer: &Writer) -> Option<()> {
    let time = writer.clock.restart();
    writer.append(
        [long_head(kind::TIME, 8), time as u32, (time >> 32) as u32],
        0,
    )
}

/// Repeats the open ranges from the `old` chunk's words, oldest first, in at most `budget` words.
pub(super) fn write_open_ranges(writer: &Writer, old: &[u32], budget: usize) {
    let end = writer.state.get().used() + budget;
    for (position, place) in writer
        .scopes
        .stack
        .iter()
        .take(writer.state.get().depth())
        .enumerate()
    {
        let mut scope = place.get();
        scope.opening = repeat(writer, old, end, scope.opening, kind::OPEN_SCOPE, |body| {
            _ = body.words([position as u32])
        });
        place.set(scope);
    }
    writer.ranges.prune(writer);
    for place in writer.ranges.listed() {
        let (id, opening) = place.get();
        place.set((
            id,
            repeat(writer, old, end, opening, kind::OPEN_RANGE, |body| {
                _ = body.long(id)
            }),
        ));
    }
}

fn repeat(
    writer: &Writer,
    old: &[u32],
    end: usize,
    opening: Opening,
    kind: u32,
    identify: impl FnOnce(&mut Encoder<'_>),
) -> Opening {
    let values = old
        .get(opening.values_at as usize..)
        .and_then(|rest| rest.get(..(opening.label_and_len >> 16) as usize));
    let values = values
        .filter(|values| values.len() <= MAX_REPEATED_VALUES)
        .unwrap_or_default();
    let label = writer.state.get().used();
    let definition = labels::definition(old, opening.label())
        .filter(|words| label + words.len() + values.len() + 6 <= end);
    let written = definition.and_then(|definition| {
        writer.append_with(0, |encoder| {
            encoder.copied(definition).record(kind, |body| {
                identify(body);
                body.words([label as u32]).long(opening.time).copied(values);
            });
        })
    });
    let values_at = writer.state.get().used() - written.map_or(0, |()| values.len());
    Opening::new(
        opening.time,
        written.map_or(0, |()| (label | values.len() << 16) as u32),
        values_at,
    )
}
