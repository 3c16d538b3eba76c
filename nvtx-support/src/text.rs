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

/// Whether any of the word's bytes is 0.
#[inline(always)]
pub fn has_nul(word: u64) -> bool {
    const ONES: u64 = u64::from_ne_bytes([1; 8]);
    // Subtracting 1 sets the top bit of a byte that lacked it only if that byte, or a lower one, is 0.
    word.wrapping_sub(ONES) & !word & (ONES << 7) != 0
}
