//! Decides which events share a row, in the summary and in the tree.
//!
//! Whether names share one is known only at the end. So each gets an id at once, and [`Titles`] says
//! at the end which ids are one row.

use crate::model::{Label, RowName};
use crate::numbers::{self, Family, MAX_APART};
use foldhash::{HashMap, HashSet};

/// Ranges, marks and log events may each have so many rows. Further names share one.
const MAX_ROWS: usize = 10_000;
/// The same with `--by name`.
const MAX_ROWS_APART: usize = 100_000;
/// Names stay in memory after they have come to share a row, up to so many.
const MAX_ENTRIES: usize = 300_000;
pub(crate) const OTHER_NAMES: &str = "(other names)";

/// What a row is called.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Title {
    pub(crate) name: String,
    pub(crate) domain: String,
    /// A span's or a log event's.
    pub(crate) target: Option<String>,
    /// A log event's level, and its file and line.
    pub(crate) level: Option<String>,
    pub(crate) site: Option<String>,
    is_mark: bool,
    /// Whether it stands for many names that differ in their numbers.
    pub(crate) is_folded: bool,
}

impl Title {
    /// 0 for a range, 1 for a mark and 2 for a log event.
    fn class(&self) -> usize {
        usize::from(self.is_mark) + usize::from(self.level.is_some())
    }
}

#[derive(Default)]
struct Relatives {
    family: Family,
    /// The id of each pattern, and how many of its names have ids of their own.
    patterns: HashMap<String, (u32, usize)>,
    members: Vec<u32>,
}

pub(crate) struct RowNames {
    keeps_all_apart: bool,
    /// By id. A pattern has the first of its names.
    entries: Vec<Title>,
    names: HashMap<Title, RowName>,
    /// By their skeletons.
    families: HashMap<Title, Relatives>,
    /// How many rows there are of each `Title::class`.
    rows: [usize; 3],
}

impl RowNames {
    pub(crate) fn new(keeps_all_apart: bool) -> Self {
        let other_names = Title {
            name: OTHER_NAMES.into(),
            ..Title::default()
        };
        Self {
            keeps_all_apart,
            entries: vec![other_names],
            names: HashMap::default(),
            families: HashMap::default(),
            rows: [0; 3],
        }
    }

    /// Gives the label its `range_name`, which serves for a counter too.
    #[inline(always)]
    pub(crate) fn name_range(&mut self, label: &Label) -> RowName {
        if label.range_name.get().is_none() {
            label.range_name.set(Some(self.find(label, false)));
        }
        label.range_name.get().unwrap_or_default()
    }

    #[inline(always)]
    pub(crate) fn name_mark(&mut self, label: &Label) {
        if label.mark_name.get().is_none() {
            label.mark_name.set(Some(self.find(label, true)));
        }
    }

    fn is_full(&self, title: &Title) -> bool {
        let most = if self.keeps_all_apart {
            MAX_ROWS_APART
        } else {
            MAX_ROWS
        };
        self.rows[title.class()] >= most || self.entries.len() >= MAX_ENTRIES
    }

    #[inline(never)]
    fn find(&mut self, label: &Label, is_mark: bool) -> RowName {
        let mut title = Title {
            name: label.name.clone(),
            domain: label.domain.clone(),
            is_mark,
            ..Title::default()
        };
        if let Some(origin) = &label.origin
            && let Some((target, level)) = &origin.target_and_level
        {
            title.target = Some(target.clone());
            if is_mark {
                title.level = Some(level.clone());
                title.site = origin
                    .place
                    .as_ref()
                    .map(|(file, line)| format!("{file}:{line}"));
            }
        }
        if title.site.is_some() && !self.keeps_all_apart {
            return self.find_site(title);
        }
        if let Some(&known) = self.names.get(&title) {
            return known;
        }
        let numbers = numbers::find(&title.name);
        if numbers.is_empty() || self.keeps_all_apart {
            return self.add(title.clone(), title, None);
        }
        self.find_among_relatives(title, &numbers)
    }

    /// `key` is what finds it again.
    fn add(&mut self, key: Title, title: Title, pattern: Option<u32>) -> RowName {
        if pattern.is_none() && self.is_full(&title) {
            return RowName::default();
        }
        let id = self.entries.len() as u32;
        let name = RowName {
            id,
            pattern: pattern.unwrap_or(id),
        };
        self.rows[title.class()] += 1;
        self.entries.push(title);
        self.names.insert(key, name);
        name
    }

    /// A log event's row is called by what its messages have in common.
    fn find_site(&mut self, mut key: Title) -> RowName {
        let message = std::mem::take(&mut key.name);
        let Some(&known) = self.names.get(&key) else {
            let title = Title {
                name: message,
                ..key.clone()
            };
            return self.add(key, title, None);
        };
        let name = &mut self.entries[known.id as usize].name;
        if *name != message {
            *name = common_part(
                &numbers::without_numbers(name),
                &numbers::without_numbers(&message),
            );
        }
        known
    }

    fn find_among_relatives(&mut self, title: Title, numbers: &[numbers::Number]) -> RowName {
        let is_full = self.is_full(&title);
        let skeleton = Title {
            name: numbers::skeleton(&title.name, numbers),
            ..title.clone()
        };
        if is_full && !self.families.contains_key(&skeleton) {
            return RowName::default();
        }
        let relatives = self.families.entry(skeleton).or_default();
        relatives.family.learn(&title.name, numbers);
        let pattern = relatives.family.pattern(&title.name, numbers);
        if is_full && !relatives.patterns.contains_key(&pattern) {
            return RowName::default();
        }
        let (pattern, apart) = relatives.patterns.entry(pattern).or_insert_with(|| {
            self.entries.push(title.clone());
            (self.entries.len() as u32 - 1, 0)
        });
        let pattern = *pattern;
        let shared = &mut self.entries[pattern as usize];
        if !shared.is_folded && (*apart == MAX_APART || is_full) {
            shared.is_folded = true;
            relatives.members.push(pattern);
            self.rows[title.class()] -= apart.saturating_sub(1);
        }
        if shared.is_folded {
            return RowName {
                id: pattern,
                pattern,
            };
        }
        *apart += 1;
        relatives.members.push(self.entries.len() as u32);
        self.add(title.clone(), title, Some(pattern))
    }

    pub(crate) fn finish(mut self) -> Titles {
        let mut used: Vec<u32> = self.names.values().map(|name| name.id).collect();
        for Relatives {
            family, members, ..
        } in self.families.into_values()
        {
            let member = |&id: &u32| {
                let entry = &self.entries[id as usize];
                (
                    &*entry.name,
                    if entry.is_folded { MAX_APART + 1 } else { 1 },
                )
            };
            let rows = family.fold(&members.iter().map(member).collect::<Vec<_>>());
            for (&id, row) in members.iter().zip(rows) {
                let entry = &mut self.entries[id as usize];
                entry.is_folded |= entry.name != row;
                entry.name = row;
            }
            used.extend(members);
        }
        qualify_clashes(&mut self.entries, &used);
        let mut first_ids = HashMap::default();
        let mut rows = Vec::new();
        for (id, entry) in (0..).zip(&self.entries) {
            let Title {
                name,
                domain,
                site,
                level,
                is_mark,
                ..
            } = entry;
            rows.push(
                *first_ids
                    .entry((name, domain, site, level, is_mark))
                    .or_insert(id),
            );
        }
        drop(first_ids);
        for (id, &row) in rows.iter().enumerate() {
            let target = self.entries[id].target.take();
            let first = &mut self.entries[row as usize];
            first.target = first.target.take().or(target);
        }
        Titles {
            rows,
            titles: self.entries,
        }
    }
}

/// Spans of one name and several targets are called `target::name`.
fn qualify_clashes(entries: &mut [Title], used: &[u32]) {
    let mut targets = HashMap::<(String, String), HashSet<String>>::default();
    for entry in used.iter().map(|&id| &entries[id as usize]) {
        if let (Some(target), false) = (&entry.target, entry.is_mark) {
            let key = (entry.name.clone(), entry.domain.clone());
            targets.entry(key).or_default().insert(target.clone());
        }
    }
    for entry in entries.iter_mut().filter(|entry| !entry.is_mark) {
        let key = (entry.name.clone(), entry.domain.clone());
        if let Some(target) = &entry.target
            && targets.get(&key).is_some_and(|targets| targets.len() > 1)
        {
            entry.name = format!("{target}::{}", entry.name);
        }
    }
}

/// The whole words that both begin with, and `…` for the rest.
fn common_part(known: &str, new: &str) -> String {
    if known == new {
        return known.into();
    }
    let words = known.split_inclusive(' ').zip(new.split_inclusive(' '));
    let common = words.take_while(|(known, new)| known == new);
    common.map(|(word, _)| word).chain(["…"]).collect()
}

/// The rows, once all names are known.
pub(crate) struct Titles {
    /// For each id, the first of those that share its row.
    rows: Vec<u32>,
    titles: Vec<Title>,
}

impl Titles {
    /// A number that the ids of one row have in common.
    pub(crate) fn row_of(&self, id: u32) -> u32 {
        self.rows[id as usize]
    }

    pub(crate) fn of(&self, id: u32) -> &Title {
        &self.titles[self.row_of(id) as usize]
    }
}
