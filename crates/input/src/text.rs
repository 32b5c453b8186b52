//! Makes text from outside safe to show.

use std::borrow::Cow;

/// The text with U+FFFD for each character that could move a terminal's cursor, break a line or reorder what follows.
///
/// Every output that quotes a cloud, a Node or a file passes through here: errors, logs, Events and tables.
pub fn printable(text: &str) -> Cow<'_, str> {
    if text.chars().all(is_printable) { text.into() } else { text.replace(|c| !is_printable(c), "\u{fffd}").into() }
}

/// Whether [`printable`] keeps this character.
pub fn is_printable(c: char) -> bool {
    let separates_lines = matches!(c, '\u{2028}' | '\u{2029}');
    let sets_direction =
        matches!(c, '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    !c.is_control() && !separates_lines && !sets_direction
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escapes_line_breaks_and_changes_of_direction_are_replaced() {
        for c in ['\x1b', '\n', '\r', '\0', '\u{85}', '\u{9b}', '\u{2028}', '\u{2029}', '\u{202e}', '\u{2067}'] {
            assert_eq!(printable(&format!("a{c}b")), "a\u{fffd}b", "{c:?}");
        }
        assert_eq!(printable("café 東京 (prod)"), "café 東京 (prod)");
    }
}
