//! Escapes, truncates and formats user-supplied text for messages, and compares names for likely typos.

use std::fmt::Display;

/// Escapes the control and invisible characters in `text`, so that it can't move a terminal's cursor or forge a log
/// line.
pub fn escape_text(text: &str) -> String {
    let mut escaped = String::with_capacity(text.len());
    for character in text.chars() {
        if matches!(character, '"' | '\'' | '\\') {
            escaped.push(character)
        } else {
            escaped.extend(character.escape_debug())
        }
    }
    escaped
}

/// Formats `bytes` as one terminal-safe line of at most `max_bytes` bytes. Invalid UTF-8 is escaped.
pub fn escape_bytes(bytes: &[u8], max_bytes: usize) -> String {
    let chunks = bytes[..bytes.len().min(max_bytes.saturating_add(4))].utf8_chunks();
    truncate_text(
        &chunks
            .map(|chunk| escape_text(chunk.valid()) + &chunk.invalid().escape_ascii().to_string())
            .collect::<String>(),
        max_bytes,
    )
}

/// Wraps `value` in backticks, truncated to 120 bytes.
pub fn quote_value(value: impl Display) -> String {
    format!("`{}`", truncate_text(&value.to_string(), 120))
}

/// Truncates `text` to at most `max_bytes` bytes. Truncated text ends with `...`.
pub fn truncate_text(text: &str, max_bytes: usize) -> String {
    if text.len() <= max_bytes {
        return text.to_owned();
    }
    format!("{}...", &text[..text.floor_char_boundary(max_bytes.saturating_sub(3))])
}

/// Joins the first `max_items` of `items` with `separator`, and appends the count of the omitted ones.
pub fn join_limited<T: Display>(items: impl IntoIterator<Item = T>, max_items: usize, separator: &str) -> String {
    let mut items = items.into_iter();
    let mut parts: Vec<String> = items.by_ref().take(max_items).map(|item| item.to_string()).collect();
    let omitted_count = items.count();
    if omitted_count > 0 {
        parts.push(format!("and {omitted_count} more"));
    }
    parts.join(separator)
}

/// Formats `number` with the singular or plural of `noun`: `1 topic`, `2 topics`.
pub fn format_count(number: impl Display, noun: &str) -> String {
    let number = number.to_string();
    format!("{number} {noun}{}", if number == "1" { "" } else { "s" })
}

/// Returns the candidate that is most similar to `word`, if its similarity is at least 0.6.
pub fn find_closest_match<'a>(word: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let word = truncate_text(word, 100).to_lowercase();
    candidates
        .into_iter()
        .map(|candidate| (strsim::normalized_damerau_levenshtein(&word, &candidate.to_lowercase()), candidate))
        .filter(|(similarity, _)| *similarity >= 0.6)
        .max_by(|left, right| left.0.total_cmp(&right.0))
        .map(|(_, candidate)| candidate)
}

/// Whether `typed` differs from `intended` only in case, in punctuation, and by at most one wrong, missing, extra or
/// transposed character. Runs in linear time.
pub fn is_misspelling(typed: &str, intended: &str) -> bool {
    // Names shorter than this that differ in one character are likely to be distinct names.
    const MIN_LENGTH: usize = 5;
    let [typed, intended] = [typed, intended].map(|text| {
        Vec::from_iter(text.chars().filter(|character| character.is_alphanumeric()).flat_map(char::to_lowercase))
    });
    let prefix_length = typed.iter().zip(&intended).take_while(|(left, right)| left == right).count();
    let remainders = [&typed[prefix_length..], &intended[prefix_length..]];
    let suffix_length =
        remainders[0].iter().rev().zip(remainders[1].iter().rev()).take_while(|(left, right)| left == right).count();
    match remainders.map(|remainder| &remainder[..remainder.len() - suffix_length]) {
        [[], []] => !intended.is_empty(),
        [[] | [_], [] | [_]] => intended.len() >= MIN_LENGTH,
        [[typed_first, typed_second], [intended_first, intended_second]] => {
            intended.len() >= MIN_LENGTH && (typed_first, typed_second) == (intended_second, intended_first)
        }
        _ => false,
    }
}

/// Splits `name` into lowercase words. Accepts any case style: `orderId`, `order_id`, `order-id` or `OrderID`.
pub fn split_words(name: &str) -> Vec<String> {
    use heck::ToSnakeCase;
    name.to_snake_case().split('_').filter(|word| !word.is_empty()).map(str::to_owned).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escapes_control_and_bidi_characters_but_not_letters() {
        assert_eq!(escape_text("a\u{1b}[2J\nb\u{202e}\"ü\""), "a\\u{1b}[2J\\nb\\u{202e}\"ü\"");
    }

    #[test]
    fn truncates_text_at_char_boundary_and_lists_at_limit() {
        assert_eq!(truncate_text("ääää", 6), "ä...");
        assert_eq!(join_limited(1..=5, 2, ", "), "1, 2, and 3 more");
    }
}
