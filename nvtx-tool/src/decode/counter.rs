//! What is kept of the counters that a client registers.

use super::semantics::Semantics;
use crate::registry::Table;

/// A counter, or a group of them.
#[derive(Default)]
pub struct Counter {
    /// What it was registered as.
    pub name: &'static str,
    /// The unit of those of its values that have none of their own.
    pub unit: Option<&'static str>,
    /// In that unit.
    pub(crate) limits: (Option<f64>, Option<f64>),
    pub(crate) schema: u64,
    /// For one integer, the largest of its type.
    pub(crate) largest: Option<f64>,
    pub(crate) semantics: Semantics,
}

pub(crate) static COUNTERS: Table<Counter> = Table::new();
