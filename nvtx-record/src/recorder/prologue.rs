//! How a chunk begins: with its thread, the ranges that are open, and the time.

use super::desk::Desk;
use super::draft::Draft;
use super::labels;
use super::process::Process;
use super::seat::Seat;
use crate::format::v2::{kind, long_head};

/// An open range's values are repeated with it only up to this many words.
const MAX_REPEATED_VALUES: usize = 128;

/// Where to find the opening of a range in the desk's chunk, to repeat it in the next.
#[derive(Clone, Copy)]
pub(super) struct Kept {
    pub(super) time: u64,
    /// Its label's place, or 0 if that is lost, and above it the length of its values.
    label_and_len: u32,
    values_at: u32,
}

impl Kept {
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
pub(super) fn write_thread(desk: &Desk, seat: &Seat, process: &Process) -> Option<()> {
    let (stream, depth) = (desk.stream.get(), desk.state.get().depth());
    let undisturbed = desk.scopes.undisturbed.get().min(depth);
    seat.with_name(|name, is_given| {
        desk.append_with(0, |draft| {
            draft.record(kind::THREAD, |body| {
                body.words([
                    stream.process_serial,
                    process.id,
                    process.parent,
                    stream.thread_serial,
                    seat.thread_id(),
                ]);
                body.words([depth as u32, undisturbed as u32, is_given.into()])
                    .text(name);
            });
        })
    })?;
    desk.scopes.undisturbed.set(usize::MAX);
    Some(())
}

/// Makes the next records count from the clock's last reading.
pub(super) fn write_time(desk: &Desk) -> Option<()> {
    let time = desk.clock.restart();
    desk.append(
        [long_head(kind::TIME, 8), time as u32, (time >> 32) as u32],
        0,
    )
}

/// Repeats the open ranges from the `old` chunk's words, oldest first, in at most `budget` words.
pub(super) fn write_open_ranges(desk: &Desk, old: &[u32], budget: usize) {
    let end = desk.state.get().used() + budget;
    for (position, place) in desk
        .scopes
        .stack
        .iter()
        .take(desk.state.get().depth())
        .enumerate()
    {
        let mut scope = place.get();
        scope.kept = repeat(desk, old, end, scope.kept, kind::OPEN_SCOPE, |body| {
            _ = body.words([position as u32])
        });
        place.set(scope);
    }
    desk.ranges.prune(desk);
    for place in desk.ranges.listed() {
        let (id, kept) = place.get();
        place.set((
            id,
            repeat(desk, old, end, kept, kind::OPEN_RANGE, |body| {
                _ = body.long(id)
            }),
        ));
    }
}

fn repeat(
    desk: &Desk,
    old: &[u32],
    end: usize,
    kept: Kept,
    kind: u32,
    identify: impl FnOnce(&mut Draft<'_>),
) -> Kept {
    let values = old
        .get(kept.values_at as usize..)
        .and_then(|rest| rest.get(..(kept.label_and_len >> 16) as usize));
    let values = values
        .filter(|values| values.len() <= MAX_REPEATED_VALUES)
        .unwrap_or_default();
    let label = desk.state.get().used();
    let definition = labels::definition(old, kept.label())
        .filter(|words| label + words.len() + values.len() + 6 <= end);
    let written = definition.and_then(|definition| {
        desk.append_with(0, |draft| {
            draft.copied(definition).record(kind, |body| {
                identify(body);
                body.words([label as u32]).long(kept.time).copied(values);
            });
        })
    });
    let values_at = desk.state.get().used() - written.map_or(0, |()| values.len());
    Kept::new(
        kept.time,
        written.map_or(0, |()| (label | values.len() << 16) as u32),
        values_at,
    )
}
