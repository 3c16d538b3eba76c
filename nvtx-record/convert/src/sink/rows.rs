//! A thread's rows in the trace.
//!
//! Perfetto labels a thread's child track with the thread's id but not its name, and sorts such
//! tracks by their names. So they are described last, when the thread's name and their order are
//! known.

use super::perfetto::Trace;

#[derive(Default)]
pub(super) struct Rows {
    domains: Vec<DomainRow>,
    /// Those that need no order: each one's track and title.
    others: Vec<(u64, String)>,
    /// Where the ranges that other threads started are shown to end.
    pub(super) ends: Option<u64>,
}

struct DomainRow {
    track: u64,
    /// Empty for the global domain.
    domain: String,
    /// How many outermost ranges it has, and the sum of their depths among all the thread's.
    ranges: u64,
    depths: u64,
}

impl Rows {
    /// Gives the row's index and track.
    pub(super) fn add_domain(&mut self, trace: &mut Trace, domain: &str) -> (usize, u64) {
        let track = trace.new_track();
        self.domains.push(DomainRow {
            track,
            domain: domain.into(),
            ranges: 0,
            depths: 0,
        });
        (self.domains.len() - 1, track)
    }

    pub(super) fn add_other(&mut self, trace: &mut Trace, title: String) -> u64 {
        let track = trace.new_track();
        self.others.push((track, title));
        track
    }

    /// Notes how deep one of a row's outermost ranges lay in those of other domains.
    #[inline(always)]
    pub(super) fn note_depth(&mut self, row: usize, depth: usize) {
        let row = &mut self.domains[row];
        (row.ranges, row.depths) = (row.ranges + 1, row.depths.saturating_add(depth as u64));
    }

    /// The ids are those that the process and the thread have in the trace.
    pub(super) fn describe(
        mut self,
        trace: &mut Trace,
        process_id: u32,
        thread_id: u32,
        name: &str,
    ) {
        let depth = |row: &DomainRow| {
            if row.ranges == 0 {
                f64::MAX
            } else {
                row.depths as f64 / row.ranges as f64
            }
        };
        self.domains
            .sort_by(|a, b| depth(a).total_cmp(&depth(b)).then(a.domain.cmp(&b.domain)));
        // The thread's own track comes first, so it serves the global domain unless that lies in
        // another.
        let is_own = |row: &DomainRow| {
            row.domain.is_empty() && (row.ranges == 0 || depth(row) <= depth(&self.domains[0]))
        };
        let own = self
            .domains
            .iter()
            .position(is_own)
            .map(|index| self.domains.remove(index).track);
        let thread = trace.thread(own.unwrap_or(0), process_id, thread_id, name);
        let (count, digits) = (self.domains.len(), self.domains.len().to_string().len());
        let domains = (1..)
            .zip(self.domains)
            .map(|(rank, DomainRow { track, domain, .. })| {
                let domain = if domain.is_empty() {
                    "default".into()
                } else {
                    domain
                };
                (
                    track,
                    if count > 1 {
                        format!("{rank:0digits$}. {domain}")
                    } else {
                        domain
                    },
                )
            });
        // The thread's own track is labelled with its name and id, and must sort before the others.
        let prefix = match own {
            _ if name.is_empty() => String::new(),
            Some(_) => format!("{name} {thread_id}: "),
            None => format!("{name}: "),
        };
        for (track, title) in domains.chain(self.others) {
            trace.name_track(track, thread, &format!("{prefix}{title}"));
        }
    }
}
