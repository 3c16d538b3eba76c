//! Names and times as a terminal may show them.

const NAME_WIDTH: usize = 48;

/// Controls, line separators, and the marks that reverse the direction of text.
pub(super) fn acts_on_terminals(c: char) -> bool {
    c.is_control()
        || matches!(
            c,
            '\u{61C}' | '\u{200E}' | '\u{200F}' | '\u{2028}'..='\u{202E}' | '\u{2066}'..='\u{2069}'
        )
}

pub(super) fn escape(text: &str, replacement: impl Fn(char) -> Option<String>) -> String {
    text.chars().fold(String::new(), |mut escaped, c| {
        match replacement(c) {
            Some(replacement) => escaped.push_str(&replacement),
            None => escaped.push(c),
        }
        escaped
    })
}

/// The text with anything escaped that could act on a terminal.
pub fn printable(text: &str) -> String {
    escape(text, |c| {
        acts_on_terminals(c).then(|| c.escape_default().to_string())
    })
}

/// As Nsight Systems writes it: `name@domain`.
pub fn title(name: &str, domain: &str) -> String {
    if domain.is_empty() {
        shortened(name)
    } else {
        format!("{}@{}", shortened(name), shortened(domain))
    }
}

pub(crate) fn shortened(text: &str) -> String {
    shortened_to(text, NAME_WIDTH)
}

pub(crate) fn shortened_to(text: &str, width: usize) -> String {
    let mut text = printable(text);
    if let Some((cut, _)) = text.char_indices().nth(width) {
        text.replace_range(cut.., "…");
    }
    text
}

/// With a unit of two characters, so that columns line up.
pub fn duration(nanos: u64) -> String {
    let (scale, unit) = match nanos {
        0..1_000 => return format!("{nanos} ns"),
        1_000..1_000_000 => (1e3, "us"),
        1_000_000..1_000_000_000 => (1e6, "ms"),
        1_000_000_000..9_000_000_000_000 => (1e9, "s "),
        9_000_000_000_000..10_000_000_000_000_000 => (3600e9, "h "),
        _ => return format!("{} d ", nanos / 86_400_000_000_000),
    };
    format!("{:.1} {unit}", nanos as f64 / scale)
}

/// A duration inside a sentence.
pub fn time(nanos: u64) -> String {
    duration(nanos).trim_end().into()
}

/// Such as `id=7 uri="/embed"`. One long value does not crowd out the others.
pub fn fields<'a>(fields: impl IntoIterator<Item = (&'a String, &'a serde_json::Value)>) -> String {
    let field = |(name, value): (&String, &serde_json::Value)| match value.as_str() {
        Some(text) => format!("{}=\"{}\"", printable(name), shortened(text)),
        None => format!("{}={value}", printable(name)),
    };
    fields.into_iter().map(field).collect::<Vec<_>>().join(" ")
}
