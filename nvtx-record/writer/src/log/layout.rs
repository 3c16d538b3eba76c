//! How large a log's chunks and tables are.

use nvtx_record_format::v3::{FIRINGS, LARGEST, Layout, Mode, POOL, SMALL};

/// The entries of the table of open ranges where the file has none. It then only finds stray ends.
pub(super) const OWN_RANGE_SLOTS: u64 = 1 << 14;
/// Those of a ring, which keeps the ranges that are in the table however old they are.
const MAX_RANGE_SLOTS: u64 = 1 << 17;

/// For a file of `size` bytes.
pub(super) fn lay_out(mode: Mode, size: u64, has_triggers: bool) -> Layout {
    let power_below = |number: u64| 1 << number.max(1).ilog2();
    let block = |count: u64| power_below(size / count).clamp(SMALL, LARGEST);
    match mode {
        Mode::Pool => POOL,
        Mode::Grow => Layout {
            block: block(16),
            ..Layout::default()
        },
        Mode::Ring => {
            let block = block(64);
            let range_slots = power_below(size / 128).min(MAX_RANGE_SLOTS);
            let mut layout = Layout {
                mode,
                block,
                small_slots: if block == SMALL { 0 } else { size / SMALL / 8 },
                large_slots: size / block,
                range_slots,
                trigger_words: if has_triggers {
                    2 * FIRINGS + range_slots
                } else {
                    0
                },
            };
            layout.large_slots = size.saturating_sub(layout.chunk(layout.small_slots)) / block;
            layout
        }
    }
}
