//! Puts the files of many hosts on one timeline.
//!
//! Each file has times on its host's monotonic clock, and one reading of the wall clock beside it.
//! Files that share a monotonic clock stay exactly as they are to one another. Between clocks, wall
//! time decides.

use super::process_table::Metadata;

/// Two files of one host share a clock if it began at the same wall time, within this many
/// nanoseconds. A restart or a time namespace moves that by more.
const SAME_CLOCK: u128 = 500_000_000;

pub(super) struct Alignment {
    /// What to add to the times of each file.
    pub(super) shifts: Vec<u64>,
    pub(super) notes: Vec<String>,
}

pub(super) fn align(files: &[Metadata]) -> Alignment {
    // Each clock as its host, and the wall time at which it read zero.
    let mut clocks: Vec<(&str, i128)> = Vec::new();
    let mut zeros = Vec::new();
    for metadata in files {
        let zero = metadata
            .started
            .map(|(own, wall)| i128::from(wall) - i128::from(own));
        zeros.push(zero.map(|zero| {
            let known = clocks
                .iter()
                .find(|clock| clock.0 == metadata.host && clock.1.abs_diff(zero) <= SAME_CLOCK);
            known.map(|clock| clock.1).unwrap_or_else(|| {
                clocks.push((&metadata.host, zero));
                zero
            })
        }));
    }
    let earliest = clocks.iter().map(|clock| clock.1).min().unwrap_or(0);
    let shift = |zero: &Option<i128>| {
        zero.map_or(0, |zero| u64::try_from(zero - earliest).unwrap_or(u64::MAX))
    };
    let mut notes = Vec::new();
    if clocks.len() > 1 {
        let count = clocks.len();
        notes.push(format!(
            "the logs of {count} hosts or boots are aligned by wall time, so they agree only as \
             well as those clocks do"
        ));
    }
    // A file that ends inside its header has no program either, and no events to misplace.
    let is_format_1 =
        |metadata: &Metadata| metadata.started.is_none() && !metadata.program.is_empty();
    if !clocks.is_empty() && files.iter().any(is_format_1) {
        notes.push(
            "a log of format 1 has no wall time, so it may lie in the wrong place beside the \
             others"
                .into(),
        );
    }
    Alignment {
        shifts: zeros.iter().map(shift).collect(),
        notes,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECOND: u64 = 1_000_000_000;

    fn file(host: &str, own: u64, wall: u64) -> Metadata {
        Metadata {
            host: host.into(),
            started: Some((own, wall)),
            ..Metadata::default()
        }
    }

    #[test]
    fn one_host_keeps_its_own_times_whatever_the_error_of_its_wall_readings() {
        let aligned = align(&[
            file("a", SECOND, 100 * SECOND),
            file("a", 2 * SECOND, 101 * SECOND + 3000),
        ]);
        assert_eq!((aligned.shifts, aligned.notes), (vec![0, 0], vec![]));
    }

    #[test]
    fn other_hosts_and_other_boots_meet_at_equal_wall_times() {
        let files = [
            file("a", SECOND, 100 * SECOND),
            file("b", 50 * SECOND, 100 * SECOND),
            file("a", 0, 200 * SECOND),
        ];
        let aligned = align(&files);
        assert_eq!(aligned.shifts, [49 * SECOND, 0, 150 * SECOND]);
        assert!(aligned.notes[0].contains("3 hosts"), "{:?}", aligned.notes);
    }
}
