//! How large a log's chunks and tables are.

use nvtx_record_format::v2::{LARGEST, Layout, Mode, POOL, SMALL};

pub(super) const MAX_RANGE_SLOTS: u64 = 1 << 16;

/// For a file of `size` bytes.
pub(super) fn lay_out(mode: Mode, size: u64) -> Layout {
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
            let mut layout = Layout {
                mode,
                block,
                small_slots: if block == SMALL { 0 } else { size / SMALL / 8 },
                large_slots: size / block,
                range_slots: power_below(size / 512).min(MAX_RANGE_SLOTS),
            };
            layout.large_slots = size.saturating_sub(layout.chunk(layout.small_slots)) / block;
            layout
        }
    }
}
