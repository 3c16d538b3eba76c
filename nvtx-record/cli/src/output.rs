//! Converts logs and tells the user about it.

use crate::Result;
use crate::arguments::Report;
use crate::nearest_names::never_occurred;
use crate::other_profiler::OtherProfiler;
use crate::system::Interruptions;
use crate::targets::{Targets, say_if_renamed};
use crate::terminal::{print, quoted, say, show_status, tell, warn, warnings};
use nvtx_record::__private::{Destination, LogFolder, Older, Trace, write_trace};
use nvtx_record_convert::samples::Samples;
use nvtx_record_convert::text::time;
use nvtx_record_convert::{Conversion, Converted};
use std::io::{ErrorKind, Write};

const WHAT_TO_CHECK: &str = "\
Check that:
  - the program reaches an NVTX call, and was not built with NVTX off \
    (--cfg nvtx_disable, -DNVTX_DISABLE);
  - NVTX_DISABLE is not set, and nothing on the way clears the environment \
    (sudo, env -i, a container);
  - it has this command's architecture, and is neither statically linked nor set-user-ID;
  - no other tool, such as Nsight Systems, is started on the way and takes the events;
  - the disk is not full.
With NVTX_LOG=1, a Rust program says why it has no tool.";

const NONE_IN_WINDOW: &str =
    "The program may have made none in the time and the domains that were recorded.";

/// Perfetto's UI has a few gigabytes of memory, and needs several times a trace's size.
const TOO_LARGE: u64 = 500_000_000;

/// What came before a conversion.
pub(crate) enum Origin {
    Report,
    /// Standard output is the program's, so the summary goes to standard error.
    Run {
        is_narrowed: bool,
        other_profiler: Option<OtherProfiler>,
    },
    /// The recorder is known to have been in the program.
    #[cfg_attr(not(target_os = "linux"), allow(dead_code))]
    Live {
        /// Where its threads stand, which is shown if it made no events.
        stands: String,
    },
}

/// `nvtx-record report`.
pub(crate) fn report(options: &Report) -> Result<()> {
    crate::system::survive_file_size_limit();
    let nanos = |time: std::time::Duration| time.as_nanos() as u64;
    let conversion = Conversion {
        logs: options.logs.clone(),
        may_start_thread: true,
        from: options.from.map(nanos),
        to: options.to.map(nanos),
        domains: options.domains.chosen(),
        ..Conversion::default()
    };
    convert(
        conversion,
        &Targets::new(&options.outputs, std::process::id())?,
        &Origin::Report,
        &[],
    )
    .map(drop)
}

/// How a conversion of our own log went.
#[derive(Clone, Copy, PartialEq)]
enum Outcome {
    Done,
    /// The trace is too large, so the log is still needed.
    TooLarge,
    /// No process could record.
    NothingRecorded,
}

/// Ctrl-C leaves no half of a trace behind.
fn write_trace_with_progress(conversion: &Conversion, targets: &Targets<'_>) -> Result<Trace> {
    // Writing to a pipe may wait for ever, and leaves nothing to remove.
    let is_file = matches!(
        Destination::of(targets.trace.path()),
        Ok(Destination::File(_))
    );
    let interruptions = is_file.then(Interruptions::catch);
    let written = write_trace(conversion, &targets.trace, Older::Spare, |done, total| {
        show_status(format_args!("converting, {}%", done * 100 / total.max(1)));
        if interruptions.as_ref().is_some_and(Interruptions::has_come) {
            return Err(ErrorKind::Interrupted.into());
        }
        Ok(())
    });
    if let Some(interruptions) = interruptions {
        interruptions.pass_on();
    }
    Ok(written?)
}

/// Writes all the outputs. `unmet` are the triggers' ranges that never occurred.
fn convert(
    mut conversion: Conversion,
    targets: &Targets<'_>,
    origin: &Origin,
    unmet: &[String],
) -> Result<Outcome> {
    targets.refuse_if_in(&conversion.logs)?;
    targets.options.apply_to(&mut conversion);
    let Trace {
        mut converted,
        path,
        is_older_spared,
    } = write_trace_with_progress(&conversion, targets)?;

    let report = &converted.report;
    let conflict = match origin {
        Origin::Run {
            other_profiler: Some(other_profiler),
            ..
        } => other_profiler.explain(converted.has_files),
        _ => None,
    };
    let summary = summary_text(&converted, targets.options.tree);
    match origin {
        // That there were no events would be untrue.
        _ if conflict.is_some() && !converted.has_files => {}
        Origin::Report | Origin::Live { .. } if !targets.takes_standard_output() => print(summary)?,
        _ => tell(summary),
    }
    say_if_renamed(&targets.trace, &path);
    let path = path.display();
    if is_older_spared {
        warn(format_args!(
            "there is nothing to show, so the older {path} stays as it is"
        ));
    }
    conflict.iter().for_each(warn);
    for range in unmet {
        warn(never_occurred(range, report));
    }
    for field in &conversion.by_fields {
        if !report.is_split_by(field) {
            say(format_args!(
                "no event has a field called {field}, so it splits no row"
            ));
        }
    }
    if !report.is_empty() {
        say(format_args!(
            "wrote {path}; open it at https://ui.perfetto.dev"
        ));
    } else if conflict.is_none() && !converted.have_all_failed {
        tell(why_empty(&converted, origin));
    }
    let size_warning = size_warning(&conversion, &converted, TOO_LARGE);
    size_warning.iter().for_each(warn);

    converted.report.notes.extend(warnings());
    if let Some(json) = &targets.json {
        json.write(|output| converted.report.write_json(output))?;
    }
    if let Some(folded) = &targets.folded {
        folded.write(|mut output| converted.tree.write_folded(&mut output))?;
    }
    if let Some(stacks) = &targets.stacks {
        if !converted.tree.has_samples() {
            say(
                "there are no sampled stacks: those need Linux, and a recording without --no-sampling",
            );
        }
        stacks.write(|mut output| converted.tree.write_sampled(&mut output))?;
    }
    Ok(if converted.have_all_failed {
        Outcome::NothingRecorded
    } else if size_warning.is_some() {
        Outcome::TooLarge
    } else {
        Outcome::Done
    })
}

pub(crate) fn summary_text(Converted { report, tree, .. }: &Converted, with_tree: bool) -> String {
    if with_tree && !report.is_empty() {
        format!("{report}\n\n{tree}")
    } else {
        report.to_string()
    }
}

fn why_empty(converted: &Converted, origin: &Origin) -> String {
    match (origin, converted.whole_length) {
        (Origin::Report, Some(length)) => {
            format!(
                "There are none in the time and the domains that were asked for. All the events \
                 take {}.",
                time(length)
            )
        }
        (Origin::Live { stands }, _) => format!("{NONE_IN_WINDOW}\n{stands}").trim_end().into(),
        (
            Origin::Run {
                is_narrowed: true, ..
            },
            _,
        ) => format!("{NONE_IN_WINDOW}\n{WHAT_TO_CHECK}"),
        _ => WHAT_TO_CHECK.into(),
    }
}

/// Gives the command for the first part of the trace that has two fifths of the size which is too
/// large.
fn size_warning(conversion: &Conversion, converted: &Converted, too_large: u64) -> Option<String> {
    let bytes = Some(converted.size.bytes()).filter(|&bytes| bytes > too_large)?;
    let from = conversion.from.unwrap_or(0) / 1_000_000;
    let to = (converted.size.time_at(too_large / 5 * 2)? / 1_000_000).max(from + 1);
    let mut words: Vec<_> = conversion.logs.iter().map(quoted).collect();
    let options = [
        ("--domain", &conversion.domains.included),
        ("--exclude-domain", &conversion.domains.excluded),
    ];
    for (option, names) in options {
        words.extend(
            names
                .iter()
                .map(|name| format!("{option}={}", quoted(name))),
        );
    }
    Some(format!(
        "warning: at {} MB the trace may be too large for Perfetto's UI; cut it with: nvtx-record \
         report {} --from {from}ms --to {to}ms -o part.pftrace",
        bytes / 1_000_000,
        words.join(" ")
    ))
}

/// Puts samples in a log's folder, for its conversion to find.
pub(crate) fn save_samples(samples: &Samples, log: &LogFolder) {
    if let Err(error) = samples.save(log.path()) {
        let _ = std::fs::remove_file(log.path().join(nvtx_record_format::SAMPLES_FILE));
        warn(format_args!(
            "stacks and waits for a CPU are missing, because they could not be saved: {error}"
        ));
    }
}

/// Converts a log that this command made, and removes it unless it is to be kept or is still
/// needed. Says whether the recording and the conversion worked.
pub(crate) fn convert_own(
    log: LogFolder,
    targets: &Targets<'_>,
    origin: &Origin,
    unmet: &[String],
    keeps_log: bool,
) -> bool {
    let notes = warnings();
    let outcome = convert(Conversion::of(log.path()), targets, origin, unmet).map_err(say);
    if keeps_log || matches!(outcome, Err(()) | Ok(Outcome::TooLarge)) {
        let log = log.keep();
        if !notes.is_empty() {
            let file =
                nvtx_record_format::create_private(&log.join(nvtx_record_format::NOTES_FILE));
            let _ = file.and_then(|mut file| writeln!(file, "{}", notes.join("\n")));
        }
        say(format_args!(
            "kept the log; convert it with: nvtx-record report {}",
            quoted(log)
        ));
    }
    matches!(outcome, Ok(Outcome::Done | Outcome::TooLarge))
}

#[cfg(test)]
mod tests {
    use super::*;
    use nvtx_record::__private::Claim;

    #[test]
    fn a_large_trace_gets_the_command_that_cuts_it() {
        let log = concat!(
            env!("CARGO_MANIFEST_DIR"),
            "/../../tests/logs/format-1/telemetry.log"
        );
        let mut conversion = Conversion {
            logs: vec![log.into()],
            may_start_thread: true,
            ..Conversion::default()
        };
        conversion.domains.excluded.push("a b".into());
        let folder = tempfile::tempdir().unwrap();
        let claim = Claim::replacing(&folder.path().join("trace"));
        let written = write_trace(&conversion, &claim, Older::Replace, |_, _| Ok(()));
        let converted = written.unwrap().converted;
        let size = folder.path().join("trace").metadata().unwrap().len();
        assert_eq!(size_warning(&conversion, &converted, size), None);
        let warning = size_warning(&conversion, &converted, size - 1).unwrap();
        let command = format!(
            "nvtx-record report {} --exclude-domain={} --from 0ms --to ",
            quoted(log),
            quoted("a b")
        );
        assert!(warning.contains(&command), "{warning}");
    }
}
