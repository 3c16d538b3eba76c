//! The call tree, as a table and as folded stacks.

use super::text::{duration, printable, shortened_to, title};
use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fmt;
use std::io::{self, Write};

/// Deeper lines are indented no further, and give their depth as a number.
const MAX_INDENT: usize = 32;
/// A frame is repeated in the stack of each of its descendants.
const FRAME_WIDTH: usize = 256;

/// All the ranges that have one stack.
#[derive(Debug, Default)]
pub(crate) struct TreeNode {
    pub(crate) parent: Option<usize>,
    pub(crate) name: String,
    pub(crate) domain: String,
    /// How many closed.
    pub(crate) count: u64,
    /// Self time.
    pub(crate) own: u64,
    /// The same on the GPU, if any was timed there.
    pub(crate) gpu_own: Option<u64>,
}

impl TreeNode {
    pub(crate) fn title(&self) -> String {
        whole_title(&self.name, &self.domain)
    }

    fn is_empty(&self) -> bool {
        self.count == 0 && self.own == 0
    }
}

/// `None` stands for ranges that were not timed on the GPU.
pub(crate) fn add_gpu_time(sum: &mut Option<u64>, more: Option<u64>) {
    if let Some(more) = more {
        *sum = Some(sum.unwrap_or(0).saturating_add(more));
    }
}

/// Which ranges ran inside which. It displays as a table.
#[derive(Debug, Default)]
pub struct CallTree {
    /// Depth first, and the longest total first among siblings.
    lines: Vec<Line>,
    /// The time of each sampled stack, with the ranges before its frames.
    stacks: BTreeMap<Vec<String>, u64>,
}

#[derive(Debug)]
struct Line {
    depth: usize,
    total: u64,
    gpu_total: Option<u64>,
    call: TreeNode,
}

impl CallTree {
    /// A parent must come before its children. A call under which nothing closed is left out.
    pub(crate) fn new(mut calls: Vec<TreeNode>, stacks: BTreeMap<Vec<String>, u64>) -> Self {
        let mut totals: Vec<u64> = calls.iter().map(|call| call.own).collect();
        let mut gpu_totals: Vec<_> = calls.iter().map(|call| call.gpu_own).collect();
        let (mut children, mut roots) = (vec![Vec::new(); calls.len()], Vec::new());
        for (index, call) in calls.iter().enumerate().rev() {
            let gpu = gpu_totals[index];
            match call.parent {
                _ if call.is_empty() && children[index].is_empty() => {}
                Some(parent) => {
                    totals[parent] = totals[parent].saturating_add(totals[index]);
                    add_gpu_time(&mut gpu_totals[parent], gpu);
                    children[parent].push(index);
                }
                None => roots.push(index),
            }
        }
        // They are taken from the end, so the longest goes last.
        let in_turn = |mut siblings: Vec<usize>, depth| {
            siblings.sort_by_key(|&index| {
                (
                    totals[index].max(gpu_totals[index].unwrap_or(0)),
                    Reverse(index),
                )
            });
            siblings.into_iter().map(move |index| (index, depth))
        };
        let (mut waiting, mut lines): (Vec<(usize, usize)>, _) =
            (in_turn(roots, 0).collect(), Vec::new());
        while let Some((index, depth)) = waiting.pop() {
            waiting.extend(in_turn(std::mem::take(&mut children[index]), depth + 1));
            lines.push(Line {
                depth,
                total: totals[index],
                gpu_total: gpu_totals[index],
                call: std::mem::take(&mut calls[index]),
            });
        }
        Self { lines, stacks }
    }

    /// Whether any stack was sampled.
    pub fn has_samples(&self) -> bool {
        !self.stacks.is_empty()
    }

    /// Writes the sampled stacks as `write_folded` does the ranges, each with the time that it
    /// stands for.
    pub fn write_sampled(&self, output: &mut impl Write) -> io::Result<()> {
        for (frames, nanos) in &self.stacks {
            let frames: Vec<_> = frames.iter().map(|name| frame(name, "")).collect();
            writeln!(output, "{} {nanos}", frames.join(";"))?;
        }
        Ok(())
    }

    /// Writes a line for each stack: its frames with `;` between them, a space, and its self time
    /// in nanoseconds.
    pub fn write_folded(&self, output: &mut impl Write) -> io::Result<()> {
        let mut stack = Vec::new();
        for Line { depth, call, .. } in &self.lines {
            stack.truncate(*depth);
            stack.push(frame(&call.name, &call.domain));
            if !call.is_empty() {
                writeln!(output, "{} {}", stack.join(";"), call.own)?;
            }
        }
        Ok(())
    }
}

fn whole_title(name: &str, domain: &str) -> String {
    if domain.is_empty() {
        name.into()
    } else {
        format!("{name}@{domain}")
    }
}

/// A name that flame-graph tools read as one frame and nothing else.
fn frame(name: &str, domain: &str) -> String {
    let whole = whole_title(name, domain);
    let mut frame = shortened_to(&whole, FRAME_WIDTH).replace(';', "；");
    if printable(&whole).chars().count() > FRAME_WIDTH {
        // Names that differ only in what was cut must stay apart.
        frame += &format!("~{:08x}", nvtx_support::hash_of(&whole) as u32);
    }
    // They take a last word that is a number for a second weight.
    let last_word = frame
        .trim_end()
        .rsplit(char::is_whitespace)
        .next()
        .unwrap_or_default()
        .to_owned();
    if last_word.chars().all(|c| c.is_ascii_digit() || c == '.') {
        let start = frame.trim_end().len() - last_word.len();
        let kept = frame[..start].trim_end().len();
        let gap = if start > 0 || last_word.is_empty() {
            "_"
        } else {
            ""
        };
        frame = format!("{}{gap}{last_word}", &frame[..kept]);
    }
    // They take a line that starts with `#` for a comment.
    if frame.trim_start().starts_with('#') {
        frame.replacen('#', "＃", 1)
    } else {
        frame
    }
}

impl fmt::Display for CallTree {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let has_gpu = self.lines.iter().any(|line| line.gpu_total.is_some());
        let gpu_columns = |[total, own]: [String; 2]| {
            if has_gpu {
                format!("{total:>11}{own:>10}")
            } else {
                String::new()
            }
        };
        let gpu = gpu_columns(["GPU total", "GPU self"].map(String::from));
        write!(
            f,
            "{:>10}{:>10}{:>10}{gpu}  call tree",
            "count", "total", "self"
        )?;
        for Line {
            depth,
            total,
            gpu_total,
            call,
        } in &self.lines
        {
            let gpu =
                [*gpu_total, call.gpu_own].map(|nanos| nanos.map(duration).unwrap_or_default());
            let gpu = gpu_columns(gpu);
            let indent = "  ".repeat(MAX_INDENT.min(*depth));
            let level = if *depth > MAX_INDENT {
                format!("[{depth}] ")
            } else {
                String::new()
            };
            // A group, or a range that never closed, has only what is under it.
            let (count, own) = if call.is_empty() {
                Default::default()
            } else {
                (call.count.to_string(), duration(call.own))
            };
            write!(
                f,
                "\n{count:>10}{:>10}{own:>10}{gpu}  {indent}{level}{}",
                duration(*total),
                title(&call.name, &call.domain)
            )?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::frame;
    use proptest::prelude::*;

    #[test]
    fn long_names_that_differ_only_at_the_end_stay_apart() {
        let long = "x".repeat(300);
        assert_ne!(
            frame(&format!("{long}a"), ""),
            frame(&format!("{long}b"), "")
        );
    }

    #[test]
    fn a_frame_stays_readable() {
        let frames =
            ["load data", "a;b", "batch 12", "42", "# note", " "].map(|name| frame(name, ""));
        assert_eq!(
            frames,
            ["load data", "a；b", "batch_12", "42", "＃ note", "_"]
        );
        assert_eq!(frame("batch 12", "io"), "batch 12@io");
    }

    proptest! {
        #![proptest_config(crate::fuzz::seeded(512))]

        #[test]
        fn no_name_adds_a_frame_a_line_or_a_weight(
            name in "[a1.;# \n\t\u{a0}\u{2028}]{1,8}",
            domain in "[a1; ]{0,3}",
        ) {
            let frame = frame(&name, &domain);
            let words: Vec<_> = frame.split_whitespace().collect();
            let ends_in_weight = words.len() > 1 && words[words.len() - 1].parse::<f64>().is_ok();
            prop_assert!(
                !words.is_empty() && !ends_in_weight && !words[0].starts_with('#'),
                "{frame:?}"
            );
            prop_assert!(!frame.contains([';', '\n', '\u{2028}']), "{frame:?}");
        }
    }
}
