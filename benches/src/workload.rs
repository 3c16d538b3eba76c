//! A word count, annotated far more finely than one would: four events for each line of 12 words.

use std::collections::HashMap;
use std::hash::{BuildHasherDefault, DefaultHasher};

static TEXT: nvtx::Domain = nvtx::Domain::new("text");
static DISTINCT: nvtx::Counter<i64> = nvtx::Counter::new("distinct words");

#[inline(never)]
pub fn count_words<const ANNOTATED: bool>(lines: u64) {
    let mut counts = HashMap::<String, u32, BuildHasherDefault<DefaultHasher>>::default();
    for number in 0..lines {
        let _line = ANNOTATED.then(|| nvtx::range!("line {number}"));
        let line = {
            let _read = ANNOTATED.then(|| nvtx::range!(domain: TEXT, payload: number, "read"));
            (1..=12)
                .map(|word| format!("Word{} ", number * word % 1009))
                .collect::<String>()
        };
        let _count = ANNOTATED.then(|| nvtx::range!("count"));
        line.split_whitespace()
            .for_each(|word| *counts.entry(word.to_lowercase()).or_default() += 1);
        if ANNOTATED {
            DISTINCT.sample(counts.len() as i64);
        }
    }
    std::hint::black_box(counts);
}
