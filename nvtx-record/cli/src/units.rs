//! Sizes, durations and triggers, as people type them.

use nvtx_record_format::settings::{SMALLEST_SIZE, Trigger};
use std::time::Duration;

/// Bytes, or K, M, G or T of 1024 each, with or without `i` and `B`.
pub(crate) fn size(text: &str) -> Result<u64, String> {
    match parse_size::Config::new()
        .with_binary()
        .parse_size(text.trim())
    {
        Ok(size @ SMALLEST_SIZE..) => Ok(size),
        Ok(_) => Err(
            "the smallest log that holds events is 128K; write a size with its unit, \
                      such as 64M"
                .into(),
        ),
        Err(_) => Err("expected a number with K, M, G or T, such as 500M or 1.5G".into()),
    }
}

/// One or more numbers, each with its unit, as in `1m30s`. Only 0 needs no unit.
pub(crate) fn duration(text: &str) -> Result<Duration, String> {
    /// Ten years. Adding any two to a time cannot overflow.
    const LONGEST: Duration = Duration::from_secs(3650 * 86_400);
    // The library takes a capital M for months.
    match humantime::parse_duration(&text.trim().to_lowercase()) {
        Ok(duration) if duration <= LONGEST => Ok(duration),
        _ => Err("expected a number with a unit, such as 250ms, 1.5s or 2m".into()),
    }
}

pub(crate) fn nonzero_duration(text: &str) -> Result<Duration, String> {
    match duration(text)? {
        Duration::ZERO => Err("it must be longer than 0, such as 5s".into()),
        duration => Ok(duration),
    }
}

/// A share such as `20%`, as a fraction. A bare number is a percentage too.
pub(crate) fn percentage(text: &str) -> Result<f64, String> {
    match text.trim().trim_end_matches('%').trim_end().parse::<f64>() {
        Ok(percent @ 0.0..f64::INFINITY) => Ok(percent / 100.0),
        _ => Err("expected a percentage, such as 20%".into()),
    }
}

/// `name>duration` or `name@domain>duration`. The name may have any characters.
pub(crate) fn trigger(text: &str) -> Result<Trigger, String> {
    const EXAMPLE: &str = "write it like 'request>200ms' or 'request@server>200ms', in quotes so \
                           that the shell leaves the > alone";
    let (range, limit) = text
        .rsplit_once('>')
        .filter(|(range, _)| !range.trim().is_empty())
        .ok_or(EXAMPLE)?;
    let limit = duration(limit.strip_prefix('=').unwrap_or(limit))
        .map_err(|error| format!("after the >, {error}"))?;
    Ok(Trigger {
        range: range.trim().into(),
        nanos: limit.as_nanos() as u64,
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    #[test]
    fn sizes_are_read_as_people_write_them() {
        for text in [
            "2097152", "2048k", "2M", "2MB", "2 MiB", " 2mb ", "2Mi", "2.0M", "2.M",
        ] {
            assert_eq!(size(text), Ok(2 << 20), "{text}");
        }
        assert_eq!(
            [size("1.5G"), size("0.5G"), size("500Mi")],
            [Ok(3 << 29), Ok(1 << 29), Ok(500 << 20)]
        );
        for text in [
            "",
            "M",
            ".M",
            "1,5G",
            "1.2.3G",
            "-1",
            "2X",
            "2iB",
            "99999999999T",
            "100",
        ] {
            assert!(size(text).unwrap_err().contains("such as"), "{text}");
        }
    }

    #[test]
    fn durations_are_read_as_people_write_them() {
        for text in [
            "90s",
            "1.5m",
            "1m30s",
            "1 min 30 sec",
            "90000ms",
            "90000000µs",
            "0.025H",
            " 90 S ",
        ] {
            assert_eq!(duration(text), Ok(Duration::from_secs(90)), "{text}");
        }
        assert_eq!(
            [duration("0"), duration("250ms")],
            [Ok(Duration::ZERO), Ok(Duration::from_millis(250))]
        );
        for text in [
            "",
            "5",
            "s",
            "1,5s",
            "-1s",
            "1m30",
            "5 parsecs",
            "1e3s",
            "99999999999999999999999999999999999999d",
        ] {
            assert!(duration(text).unwrap_err().contains("such as"), "{text}");
        }
    }

    #[test]
    fn percentages_are_read_as_people_write_them() {
        assert_eq!(
            ["20%", " 20 % ", "20", "+20.0%"].map(percentage),
            [const { Ok(0.2) }; 4]
        );
        assert_eq!(
            ["", "%", "-5%", "20x", "NaN"].map(|text| percentage(text).is_err()),
            [true; 5]
        );
    }

    #[test]
    fn a_trigger_is_split_at_its_last_sign() {
        let read = trigger("Vec<T>::push@a@b > 1.5s").unwrap();
        assert_eq!(
            (&*read.range, read.nanos),
            ("Vec<T>::push@a@b", 1_500_000_000)
        );
        for text in ["request", ">1s", "request>", "request>200"] {
            assert!(trigger(text).is_err(), "{text} was accepted");
        }
    }

    proptest! {
        #![proptest_config(nvtx_tests::seeded(512))]

        #[test]
        fn a_written_duration_reads_back_and_no_text_panics(
            millis in 0..10_000_000_u64,
            text in "[0-9.a-zA-Zµ >@-]{0,45}",
        ) {
            let written = format!("{}.{:03}s", millis / 1000, millis % 1000);
            prop_assert_eq!(duration(&written), Ok(Duration::from_millis(millis)));
            let _ = (size(&text), duration(&text), trigger(&text));
        }
    }
}
