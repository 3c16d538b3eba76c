//! Finds the numbers in names, so that names which carry ids can share a row.
//!
//! `12`, `-0.5` and `0x7f` are surely numbers. The digits of `conv2d` or `worker12`, and words such
//! as `add` or `3fa9`, are *doubtful*: they count as numbers once their place has had many values.

use foldhash::{HashMap, HashSet};
use nvtx_support::hash_of;
use std::ops::Range;

/// Up to so many names that differ only in their numbers stay apart.
pub const MAX_APART: usize = 64;
/// A doubtful place with more values than this holds an id.
const MAX_WORDS: usize = 16;
/// A run of so many hexadecimal digits is one number, even at the end of a word.
const LONG_HEX: usize = 8;

pub(crate) struct Number {
    place: Range<usize>,
    is_sure: bool,
}

fn run_of(bytes: &[u8], belongs: impl Fn(&u8) -> bool) -> usize {
    bytes.iter().take_while(|byte| belongs(byte)).count()
}

/// The end of the digits at `start`, with any dots between them.
fn end_of_digits(bytes: &[u8], start: usize) -> usize {
    let mut end = start;
    while let [b'0'..=b'9', ..] | [b'.', b'0'..=b'9', ..] = bytes[end..] {
        end += 1;
    }
    end
}

pub(crate) fn find(name: &str) -> Vec<Number> {
    let (bytes, mut numbers, mut start) = (name.as_bytes(), Vec::new(), 0);
    let mut add = |place, is_sure| numbers.push(Number { place, is_sure });
    while start < bytes.len() {
        let len = run_of(&bytes[start..], u8::is_ascii_alphanumeric);
        let (word, mut end) = (&bytes[start..start + len], start + len);
        let hex_at_end = word
            .iter()
            .rev()
            .take_while(|byte| byte.is_ascii_hexdigit())
            .count();
        if word.is_empty() {
            end += 1;
        } else if word.iter().all(u8::is_ascii_digit) {
            let has_sign = matches!(
                bytes[..start],
                [b'-'] | [.., b' ' | b'=' | b'(' | b'[', b'-']
            );
            end = end_of_digits(bytes, start);
            add(start - usize::from(has_sign)..end, true);
        } else if word.starts_with(b"0x") && hex_at_end + 2 == len && len > 2 {
            add(start..end, true);
        } else if hex_at_end == len || hex_at_end >= LONG_HEX {
            add(end - hex_at_end..end, false);
        } else {
            while start < end {
                start += run_of(&bytes[start..end], u8::is_ascii_alphabetic);
                if start < end {
                    let digits = start..end_of_digits(bytes, start);
                    start = digits.end;
                    add(digits, false);
                }
            }
            end = start;
        }
        start = end;
    }
    numbers
}

/// The name with `#` for each number that is chosen by its index and its text.
fn replace(name: &str, numbers: &[Number], is_chosen: impl Fn(usize, &str) -> bool) -> String {
    let (mut text, mut end) = (String::with_capacity(name.len()), 0);
    for (index, Number { place, .. }) in numbers.iter().enumerate() {
        if is_chosen(index, &name[place.clone()]) {
            text.push_str(&name[end..place.start]);
            text.push('#');
            end = place.end;
        }
    }
    text + &name[end..]
}

/// What the names of a [`Family`] have in common.
pub(crate) fn skeleton(name: &str, numbers: &[Number]) -> String {
    replace(name, numbers, |_, _| true)
}

/// The names that differ only in what might be numbers.
#[derive(Default)]
pub(crate) struct Family {
    /// The first values of each doubtful place.
    words: HashMap<usize, Vec<u64>>,
}

impl Family {
    pub(crate) fn learn(&mut self, name: &str, numbers: &[Number]) {
        let doubtful = numbers
            .iter()
            .enumerate()
            .filter(|(_, number)| !number.is_sure);
        for (index, number) in doubtful.take(MAX_APART) {
            let words = self.words.entry(index).or_default();
            if words.len() <= MAX_WORDS {
                let word = hash_of(&name[number.place.clone()]);
                if !words.contains(&word) {
                    words.push(word);
                }
            }
        }
    }

    fn values_at(&self, index: usize) -> usize {
        self.words.get(&index).map_or(0, Vec::len)
    }

    /// The name with `#` for what is known to be a number.
    pub(crate) fn pattern(&self, name: &str, numbers: &[Number]) -> String {
        replace(name, numbers, |index, _| {
            numbers[index].is_sure || self.values_at(index) > MAX_WORDS
        })
    }

    /// The same with `#` for any digits that vary.
    fn wide_pattern(&self, name: &str) -> String {
        let numbers = find(name);
        replace(name, &numbers, |index, text| {
            let most = if text.contains(|c: char| c.is_ascii_digit()) {
                1
            } else {
                MAX_WORDS
            };
            numbers[index].is_sure || self.values_at(index) > most
        })
    }

    /// The name of each member's row. A member is a name, and how many names it stands for.
    pub(crate) fn fold(&self, members: &[(&str, usize)]) -> Vec<String> {
        let patterns: Vec<_> = members
            .iter()
            .map(|(name, _)| self.pattern(name, &find(name)))
            .collect();
        let mut counts = HashMap::<&str, usize>::default();
        for (pattern, (_, count)) in patterns.iter().zip(members) {
            *counts.entry(pattern).or_default() += count;
        }
        let mut rows = Vec::new();
        for (pattern, &(name, _)) in patterns.iter().zip(members) {
            rows.push(if counts[&**pattern] > MAX_APART {
                pattern
            } else {
                name
            });
        }
        // Several places with few values each can still make many rows.
        let wide: Vec<_> = members
            .iter()
            .map(|(name, _)| self.wide_pattern(name))
            .collect();
        let mut rows_of = HashMap::<&str, HashSet<&str>>::default();
        for (pattern, row) in wide.iter().zip(&rows) {
            rows_of.entry(pattern).or_default().insert(row);
        }
        let choose = |(pattern, row): (&String, &&str)| {
            if rows_of[&**pattern].len() > MAX_APART {
                pattern.clone()
            } else {
                (*row).into()
            }
        };
        wide.iter().zip(&rows).map(choose).collect()
    }
}

/// The name with `#` for each word that is surely a number.
pub fn without_numbers(name: &str) -> String {
    Family::default().pattern(name, &find(name))
}

/// The row that each of these different names would have in a summary. A name for which `is_folded`
/// holds is such a row already, and takes in all that fit it.
pub fn fold(names: &[&str], is_folded: impl Fn(&str) -> bool) -> Vec<String> {
    let mut families = HashMap::<String, (Family, Vec<usize>)>::default();
    for (index, name) in names.iter().enumerate() {
        let numbers = find(name);
        let (family, members) = families.entry(skeleton(name, &numbers)).or_default();
        family.learn(name, &numbers);
        members.push(index);
    }
    let mut rows = vec![String::new(); names.len()];
    for (family, indexes) in families.values() {
        let (folded, plain): (Vec<usize>, Vec<usize>) =
            indexes.iter().partition(|&&index| is_folded(names[index]));
        let members: Vec<_> = plain.iter().map(|&index| (names[index], 1)).collect();
        for (&index, row) in plain.iter().zip(family.fold(&members)) {
            let mut patterns = folded.iter().map(|&pattern| names[pattern]);
            let known = patterns.find(|pattern| fits(names[index], pattern));
            rows[index] = known.map_or(row, String::from);
        }
        for index in folded {
            rows[index] = names[index].into();
        }
    }
    rows
}

/// Whether the pattern is the name with `#` for some of its numbers.
fn fits(name: &str, mut pattern: &str) -> bool {
    let mut end = 0;
    for Number { place, .. } in find(name) {
        let after = pattern.strip_prefix(&name[end..place.start]);
        let number = &name[place.clone()];
        match after.and_then(|rest| rest.strip_prefix('#').or(rest.strip_prefix(number))) {
            Some(rest) => (pattern, end) = (rest, place.end),
            None => return false,
        }
    }
    pattern == &name[end..]
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;
    use std::collections::BTreeSet;

    fn rows(names: impl Iterator<Item = String>) -> Vec<String> {
        let names: BTreeSet<_> = names.collect();
        let names: Vec<&str> = names.iter().map(String::as_str).collect();
        BTreeSet::from_iter(fold(&names, |_| false))
            .into_iter()
            .collect()
    }

    #[test]
    fn ids_of_every_kind_share_a_row() {
        let hash = |index: i64| hash_of(index);
        let cases: [(&dyn Fn(i64) -> String, &str); 9] = [
            (&|i| format!("mm, op_id = {i}"), "mm, op_id = #"),
            (&|i| format!("shift {}", i - 50), "shift #"),
            (&|i| format!("lr={}", i as f64 / 8.0), "lr=#"),
            (&|i| format!("at {:#x}", 4096 * i), "at #"),
            (&|i| format!("req {i:x}"), "req #"),
            (
                &|i| format!("req-{:04X}-{:08x}", hash(i) as u16, hash(-i) as u32),
                "req-#-#",
            ),
            (&|i| format!("worker{i}: sha256"), "worker#: sha256"),
            (&|i| format!("é {}x{}", 1 + i % 10, i / 10), "é #x#"),
            (&|i| format!("job{:016x}", hash(i)), "jo#"),
        ];
        for (name, row) in cases {
            assert_eq!(rows((0..100).map(name)), [row]);
        }
    }

    #[test]
    fn few_names_and_words_that_look_like_numbers_stay_apart() {
        assert_eq!(rows((0..64).map(|i| format!("layer {i}"))).len(), 64);
        assert_eq!(rows((0..65).map(|i| format!("layer {i}"))), ["layer #"]);
        let words = ["add", "conv2d", "conv3d", "dec", "fc1", "fc2"];
        let names = (0..600).map(|i| format!("{}, op_id = {i}", words[i % 6]));
        assert_eq!(rows(names), words.map(|word| format!("{word}, op_id = #")));
    }

    #[test]
    fn a_folded_row_takes_in_the_names_that_fit_it() {
        let names = ["add 7", "add #", "dec 7", "add"];
        assert_eq!(
            fold(&names, |name| name.contains('#')),
            ["add #", "add #", "dec 7", "add"]
        );
    }

    proptest! {
        #![proptest_config(crate::fuzz::seeded(512))]

        #[test]
        fn any_name_fits_its_patterns(name in "[0-2afxz#é .=-]{0,16}") {
            prop_assert!(fits(&name, &without_numbers(&name)));
            prop_assert!(fits(&name, &skeleton(&name, &find(&name))));
        }
    }
}
