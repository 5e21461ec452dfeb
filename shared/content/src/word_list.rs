//! Lists of words in one text.

/// In any case, among words that white space parts, as it does in `rel` and `class`.
pub(crate) fn has_word(words: &str, wanted: &str) -> bool {
    words.split_ascii_whitespace().any(|word| word.eq_ignore_ascii_case(wanted))
}
