//! Finds and fills the placeholders in a file's text.
//!
//! A placeholder is `$NAME`, `${NAME}`, `{{NAME}}` or `{{ .NAME }}`. In the last form, the name may
//! contain dots.

use std::ops::Range;

/// Returns the position and the name of each placeholder.
pub fn find(text: &str) -> impl Iterator<Item = (Range<usize>, &str)> {
    text.match_indices(['$', '{']).filter_map(|(start, _)| {
        let (name, rest) = read_one(&text[start..])?;
        Some((start..text.len() - rest.len(), name))
    })
}

/// Replaces each placeholder with its value. One without a value is left as it is written.
pub fn fill(text: &str, value_of: impl Fn(&str) -> Option<String>) -> String {
    let mut filled = String::new();
    let mut copied_up_to = 0;
    for (position, name) in find(text) {
        if let Some(value) = value_of(name) {
            filled += &text[copied_up_to..position.start];
            filled += &value;
            copied_up_to = position.end;
        }
    }
    filled + &text[copied_up_to..]
}

pub fn is_name_character(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_'
}

/// If `text` starts with a placeholder, returns its name and the text after it.
fn read_one(text: &str) -> Option<(&str, &str)> {
    let forms = [("{{", "}}"), ("${", "}"), ("$", "")];
    let (inside, closer) = forms
        .into_iter()
        .find_map(|(opener, closer)| Some((text.strip_prefix(opener)?, closer)))?;
    let is_go_template = closer == "}}";
    let inside = inside.trim_start_matches(|c| is_go_template && " .".contains(c));
    let length = inside.find(|c| !(is_name_character(c) || (is_go_template && c == '.')));
    let (name, rest) = inside.split_at(length.unwrap_or(inside.len()));
    let rest = rest.trim_start_matches(|c| is_go_template && c == ' ').strip_prefix(closer)?;
    (!name.is_empty()).then_some((name, rest))
}
