//! What a recording is to keep. The command hands this to the recorder as lines of text.

/// The environment variable that names the log's folder.
pub const LOG_VARIABLE: &str = "NVTX_RECORD_LOG";
/// The environment variable that limits each log, in bytes.
pub const MAX_BYTES_VARIABLE: &str = "NVTX_RECORD_MAX_BYTES";
/// The environment variable in which the command passes the other [`Settings`].
pub const SETTINGS_VARIABLE: &str = "NVTX_RECORD_SETTINGS";

/// Where in the log's file `nvtx-record attach` leaves the settings.
pub const OFFSET_IN_FILE: u64 = 4096;
/// The most bytes that they may have there.
pub const MAX_LEN_IN_FILE: usize = 4096;

/// The smallest log or ring that holds events.
pub const SMALLEST_SIZE: u64 = 128 << 10;

/// All that a recording can be told.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Settings {
    /// The size limit of a growing log, if one was chosen.
    pub max_bytes: Option<u64>,
    /// The size of the ring, if only the newest events are kept.
    pub ring: Option<u64>,
    /// Whether another process reads the log meanwhile. Without a ring it takes each full chunk
    /// away, and if it stops answering the recording ends.
    pub is_leased: bool,
    /// Whether `nvtx-record run` made the log's folder, and will convert it.
    pub has_command: bool,
    /// Whether the log is to have the program's whole command line.
    pub keeps_arguments: bool,
    /// Whether the program has been running unrecorded.
    pub is_late: bool,
    /// The window to record, on the monotonic clock.
    pub from: u64,
    /// The end of that window.
    pub until: Option<u64>,
    /// The domains to record.
    pub domains: Domains,
    /// Which `tracing` spans and events to record. Empty for the default.
    pub filter: String,
    /// The ranges whose slowness saves the ring.
    pub triggers: Vec<Trigger>,
}

/// Which domains to keep. The global one is called `default`, as in Nsight Systems.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Domains {
    /// With none, all are included.
    pub included: Vec<String>,
    /// These are left out even if they are included.
    pub excluded: Vec<String>,
}

/// A range to watch for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Trigger {
    /// `name`, in any domain, or `name@domain`. As in the summary, the name may follow a span's
    /// target and `::`, and may have `#` for a number.
    pub range: String,
    /// It fires when such a range has lasted longer than this.
    pub nanos: u64,
}

fn is_domain(given: &str, domain: &str) -> bool {
    given == domain || domain.is_empty() && given == "default"
}

impl Domains {
    /// Whether no domain is left out.
    pub fn keeps_all(&self) -> bool {
        self.included.is_empty() && self.excluded.is_empty()
    }

    /// Whether the domain with this name is kept. The global one's is empty.
    pub fn keeps(&self, domain: &str) -> bool {
        let is_among = |names: &[String]| names.iter().any(|name| is_domain(name, domain));
        (self.included.is_empty() || is_among(&self.included)) && !is_among(&self.excluded)
    }
}

impl Trigger {
    /// Whether it watches ranges of this name, target and domain. The target may be empty.
    pub fn watches(&self, name: &[u8], target: &[u8], domain: &str) -> bool {
        let matches = |wanted| match after_name(wanted, name) {
            Some([]) => true,
            Some([b'@', given @ ..]) => {
                str::from_utf8(given).is_ok_and(|given| is_domain(given, domain))
            }
            _ => false,
        };
        let wanted = self.range.as_bytes();
        matches(wanted)
            || matches!(wanted.strip_prefix(target), Some([b':', b':', rest @ ..]) if matches(rest))
    }
}

/// What is left of `wanted` if it begins with this name.
fn after_name<'a>(mut wanted: &'a [u8], mut name: &[u8]) -> Option<&'a [u8]> {
    while let Some(&first) = name.first() {
        let len = match *wanted.split_off_first()? {
            byte if byte == first => 1,
            b'#' => number_len(name)?,
            _ => return None,
        };
        name = &name[len..];
    }
    Some(wanted)
}

/// The length of the decimal or hexadecimal number that the text begins with.
fn number_len(text: &[u8]) -> Option<usize> {
    let mut len = usize::from(text.starts_with(b"-")) + 2 * usize::from(text.starts_with(b"0x"));
    let start = len;
    while let [b'0'..=b'9' | b'a'..=b'f' | b'A'..=b'F', ..] | [b'.', b'0'..=b'9', ..] = text[len..]
    {
        len += 1;
    }
    (len > start).then_some(len)
}

impl Settings {
    /// The size limit of a growing log.
    pub fn size_limit(&self) -> u64 {
        self.max_bytes.unwrap_or(8 << 30)
    }

    /// The settings of this process's environment.
    ///
    /// # Errors
    /// If a variable makes no sense.
    pub fn from_env() -> Result<Self, String> {
        let variable = |name| std::env::var_os(name).filter(|value| !value.is_empty());
        let text = variable(SETTINGS_VARIABLE).unwrap_or_default();
        let mut settings = text
            .to_str()
            .and_then(Self::parse)
            .ok_or_else(|| format!("{SETTINGS_VARIABLE} is not valid"))?;
        if let Some(limit) = variable(MAX_BYTES_VARIABLE) {
            let number = limit.to_str().and_then(|limit| limit.trim().parse().ok());
            settings.max_bytes = Some(number.ok_or_else(|| {
                format!("{MAX_BYTES_VARIABLE} must be a number of bytes, not {limit:?}")
            })?);
        }
        Ok(settings)
    }

    /// A line with an unknown key is passed over, since the recorder may be older than the command.
    pub fn parse(text: &str) -> Option<Self> {
        let mut settings = Self::default();
        for line in text.split('\n').filter(|line| !line.is_empty()) {
            let (key, value) = line.split_once('=')?;
            // A name's line breaks travel as U+FFFF, which is no character.
            let name = |text: &str| text.replace('\u{FFFF}', "\n");
            match key {
                "max" => settings.max_bytes = Some(value.parse().ok()?),
                "ring" => settings.ring = Some(value.parse().ok()?),
                "leased" => settings.is_leased = value.parse().ok()?,
                "command" => settings.has_command = value.parse().ok()?,
                "arguments" => settings.keeps_arguments = value.parse().ok()?,
                "late" => settings.is_late = value.parse().ok()?,
                "from" => settings.from = value.parse().ok()?,
                "until" => settings.until = Some(value.parse().ok()?),
                "include" => settings.domains.included.push(name(value)),
                "exclude" => settings.domains.excluded.push(name(value)),
                "filter" => settings.filter = name(value),
                "trigger" => {
                    let (nanos, range) = value.split_once(' ')?;
                    settings.triggers.push(Trigger {
                        range: name(range),
                        nanos: nanos.parse().ok()?,
                    });
                }
                _ => {}
            }
        }
        Some(settings)
    }

    /// What [`parse`](Self::parse) reads.
    pub fn to_text(&self) -> String {
        let Self {
            max_bytes,
            ring,
            is_leased,
            has_command,
            keeps_arguments,
            is_late,
            from,
            until,
            domains,
            filter,
            triggers,
        } = self;
        let mut lines = vec![
            format!("leased={is_leased}"),
            format!("late={is_late}"),
            format!("command={has_command}"),
            format!("arguments={keeps_arguments}"),
        ];
        lines.push(format!("from={from}"));
        lines.extend(max_bytes.map(|bytes| format!("max={bytes}")));
        lines.push(format!("filter={filter}"));
        lines.extend(until.map(|until| format!("until={until}")));
        lines.extend(ring.map(|ring| format!("ring={ring}")));
        lines.extend(
            domains
                .included
                .iter()
                .map(|name| format!("include={name}")),
        );
        lines.extend(
            domains
                .excluded
                .iter()
                .map(|name| format!("exclude={name}")),
        );
        lines.extend(
            triggers
                .iter()
                .map(|Trigger { range, nanos }| format!("trigger={nanos} {range}")),
        );
        lines
            .iter()
            .map(|line| line.replace('\n', "\u{FFFF}") + "\n")
            .collect()
    }
}
