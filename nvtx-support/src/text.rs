//! Cutting text, which every crate does in the same way.

/// The longest start of `text` that has at most `limit` bytes and whole characters.
#[inline]
pub fn cut_text(text: &str, limit: usize) -> &str {
    if text.len() <= limit {
        return text;
    }
    &text[..(0..=limit)
        .rfind(|&len| text.is_char_boundary(len))
        .unwrap_or(0)]
}
