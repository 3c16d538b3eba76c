//! Converts logs and tells the user about it.

use crate::Result;
use crate::arguments::{self, Report};
use crate::other_profiler::OtherProfiler;
use crate::targets::{Targets, say_if_renamed};
use crate::terminal::{Progress, print, quoted, say, tell};
use nvtx_record::__private::{Conversion, Converted, duration};
use std::path::Path;

const WHAT_TO_CHECK: &str = "\
Check that:
  - the program reaches an NVTX call, and was not built with NVTX off \
    (--cfg nvtx_disable, -DNVTX_DISABLE);
  - NVTX_DISABLE is not set, and nothing on the way clears the environment \
    (sudo, env -i, a container);
  - it has this command's architecture, and is neither statically linked nor set-user-ID;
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
    Live,
}

/// `nvtx-record report`.
pub(crate) fn report(options: &Report) -> Result<()> {
    let nanos = |time: std::time::Duration| time.as_nanos() as u64;
    let conversion = Conversion {
        logs: options.logs.clone(),
        from: options.from.map(nanos),
        to: options.to.map(nanos),
        domains: options.domains.chosen(),
        ..Conversion::default()
    };
    convert(
        conversion,
        &Targets::new(&options.outputs, std::process::id())?,
        &Origin::Report,
    )
    .map(drop)
}

/// Writes all the outputs. Says whether the trace is too large, so that the logs are still needed.
fn convert(mut conversion: Conversion, targets: &Targets<'_>, origin: &Origin) -> Result<bool> {
    targets.refuse_if_in(&conversion.logs)?;
    conversion.split = targets.options.by.map(arguments::By::split);
    conversion.wants_tree = targets.options.tree || targets.folded.is_some();
    conversion.spares_older_trace = true;
    let mut progress = Progress::new();
    let converted = conversion.run(&targets.trace, |done, total| progress.show(done, total));
    drop(progress);
    let converted = converted?;

    let Converted {
        report,
        tree,
        trace,
        ..
    } = &converted;
    let conflict = match origin {
        Origin::Run {
            other_profiler: Some(other_profiler),
            ..
        } => other_profiler.explain(converted.has_files),
        _ => None,
    };
    let summary = if targets.options.tree && !report.is_empty() {
        format!("{report}\n\n{tree}")
    } else {
        report.to_string()
    };
    match origin {
        // That there were no events would be untrue.
        _ if conflict.is_some() && !converted.has_files => {}
        Origin::Report | Origin::Live if !targets.takes_standard_output() => print(summary)?,
        _ => tell(summary),
    }
    say_if_renamed(&targets.trace, trace);
    if converted.is_older_spared {
        say(format_args!(
            "there is nothing to show, so the older {} stays as it is",
            trace.display()
        ));
    }
    if let Some(json) = &targets.json {
        json.write(|output| output.write_all(report.to_json().as_bytes()))?;
    }
    if let Some(folded) = &targets.folded {
        folded.write(|mut output| tree.write_folded(&mut output))?;
    }
    conflict.iter().for_each(say);
    if !report.is_empty() {
        say(format_args!(
            "wrote {}; open it at https://ui.perfetto.dev",
            trace.display()
        ));
    } else if conflict.is_none() {
        tell(why_empty(&converted, origin));
    }
    let warning = size_warning(&conversion, &converted, TOO_LARGE);
    if let Some(warning) = &warning {
        say(warning);
    }
    Ok(warning.is_some())
}

fn why_empty(converted: &Converted, origin: &Origin) -> String {
    match (origin, converted.whole_length) {
        (Origin::Report, Some(length)) => {
            let length = duration(length);
            format!(
                "There are none in the time and the domains that were asked for. All the events \
                 take {}.",
                length.trim_end()
            )
        }
        (Origin::Live, _) => NONE_IN_WINDOW.into(),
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

/// Converts a log that this command made, and removes it unless it is to be kept or is still
/// needed. Says whether the conversion worked.
pub(crate) fn convert_own(
    log: &Path,
    targets: &Targets<'_>,
    origin: &Origin,
    keeps_log: bool,
) -> bool {
    let conversion = Conversion {
        logs: vec![log.into()],
        ..Conversion::default()
    };
    let is_too_large = convert(conversion, targets, origin).map_err(say);
    if is_too_large == Ok(false) && !keeps_log {
        let _ = std::fs::remove_dir_all(log);
    } else {
        say(format_args!(
            "kept the log; convert it with: nvtx-record report {}",
            quoted(log)
        ));
    }
    is_too_large.is_ok()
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
            ..Conversion::default()
        };
        conversion.domains.excluded.push("a b".into());
        let folder = tempfile::tempdir().unwrap();
        let converted = conversion
            .run(&Claim::replacing(&folder.path().join("trace")), |_, _| ())
            .unwrap();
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
