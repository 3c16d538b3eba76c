//! The lines that go under a row of the table.

use super::text::{self, shortened, time};
use super::{Evidence, Instance, OpenRange, Row, Values};
use std::collections::BTreeSet;

const FIELDS_WIDTH: usize = 100;

/// `None` unless there is evidence against a rank.
pub(super) fn ranks(row: &Row, open: &[OpenRange]) -> Option<String> {
    let ranks = row.ranks.as_ref()?;
    let straggler = ranks.straggler.as_ref().map(|straggler| {
        let (rank, host) = (straggler.rank, shortened(&straggler.host));
        let (own, others) = (time(straggler.time), time(straggler.others));
        let factor = straggler.time as f64 / straggler.others.max(1) as f64;
        let evidence = match straggler.evidence {
            Evidence::TakesLongest => {
                format!(" with {own}, {factor:.2} times the others' {others}")
            }
            Evidence::WaitsLeast => {
                format!(", which comes last: it waits {own}, and the others {others}")
            }
            Evidence::WorksLongest => format!(" with {own} of self time, and the others {others}"),
        };
        format!(
            "slowest of {} ranks: rank {rank} ({host}){evidence}",
            ranks.count
        )
    });
    let Some(open) = open_in_ranks(row, open) else {
        return straggler;
    };
    let closed = straggler.unwrap_or_else(|| format!("it closed in {} ranks", ranks.count));
    Some(format!("{closed}; {open}"))
}

/// A rank that hangs in a range adds no time to its row, and would otherwise look fast.
fn open_in_ranks(row: &Row, open: &[OpenRange]) -> Option<String> {
    let is_of_row = |open: &&OpenRange| {
        (open.kind, &open.name, &open.domain) == (row.kind, &row.name, &row.domain)
    };
    let ranks: BTreeSet<u32> = open
        .iter()
        .filter(is_of_row)
        .filter_map(|open| open.owner.rank)
        .collect();
    let first = ranks.first()?;
    Some(match ranks.len() - 1 {
        0 => format!("still open in rank {first}"),
        more => format!("still open in rank {first} and {more} more"),
    })
}

pub(super) fn instance(instance: &Instance, names_process: bool) -> String {
    let (took, at) = (time(instance.duration), instance.start as f64 / 1e9);
    let open = if instance.is_open {
        " and still open, from"
    } else {
        " at"
    };
    let place = match &instance.owner.thread {
        _ if names_process => format!(" in {}", instance.owner),
        Some(thread) => format!(" in {thread}"),
        None => String::new(),
    };
    let fields = text::fields(instance.fields.iter().map(|(name, value)| (name, value)));
    let fields = text::shortened_to(&fields, FIELDS_WIDTH);
    let separator = if fields.is_empty() { "" } else { ": " };
    format!("slowest: {took}{open} {at:.3} s{place}{separator}{fields}")
}

/// What follows a counter's name.
pub(super) fn values(all: &[Values]) -> String {
    const SHOWN: usize = 3;
    let mut text = String::new();
    for (
        index,
        Values {
            name,
            min,
            mean,
            max,
            ..
        },
    ) in all.iter().take(SHOWN).enumerate()
    {
        text += if index == 0 { ":" } else { ";" };
        if !name.is_empty() {
            text += &format!(" {}", shortened(name));
        }
        text += &format!(
            " min {}, mean {}, max {}",
            number(*min),
            number(*mean),
            number(*max)
        );
    }
    if all.len() > SHOWN {
        text += &format!("; {} more", all.len() - SHOWN);
    }
    text
}

/// With about four digits, but all of a whole number.
fn number(value: f64) -> String {
    let size = value.abs();
    if size >= 1e15 || size < 1e-3 && size > 0.0 {
        return format!("{value:.3e}");
    }
    let scale = 10_f64.powi((3 - size.max(1e-3).log10().floor() as i32).max(0));
    ((value * scale).round() / scale).to_string()
}
