//! Suggests what a trigger's name may have been meant to be.

use nvtx_record_convert::Report;
use nvtx_record_convert::text::title;
use std::collections::BTreeSet;

/// Says that a trigger's range never occurred, with the nearest names that did occur.
pub(crate) fn never_occurred(range: &str, report: &Report) -> String {
    const NAMED: usize = 3;
    let closed = report
        .rows
        .iter()
        .filter(|row| row.times.is_some())
        .map(|row| (&row.name, &row.domain));
    let all: BTreeSet<_> = closed
        .chain(report.open.iter().map(|open| (&open.name, &open.domain)))
        .collect();
    let wanted = range.split('@').next().unwrap_or(range).to_lowercase();
    let likeness = |name: &str| {
        let name = nvtx_support::cut_text(name, 200).to_lowercase();
        strsim::jaro_winkler(&name, &wanted) + if name.contains(&wanted) { 0.5 } else { 0.0 }
    };
    let mut names: Vec<_> = all
        .into_iter()
        .map(|(name, domain)| (likeness(name), title(name, domain)))
        .collect();
    names.sort_by(|a, b| b.0.total_cmp(&a.0));
    let nearest: Vec<_> = names
        .into_iter()
        .take(NAMED)
        .map(|(_, name)| name)
        .collect();
    let hint = if nearest.is_empty() {
        String::new()
    } else {
        format!("; the nearest names are {}", nearest.join(", "))
    };
    format!("the trigger's range {range} never occurred{hint}")
}
