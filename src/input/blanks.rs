//! The blanks in a template's text.

use std::ops::Range;

/// Each `$NAME`, `${NAME}`, `{{NAME}}` and `{{ .NAME }}`, with its name. The last may be dotted.
pub fn blanks(text: &str) -> impl Iterator<Item = (Range<usize>, &str)> {
    text.match_indices(['$', '{']).filter_map(|(start, _)| {
        let forms = [("{{", "}}"), ("${", "}"), ("$", "")];
        let (inside, closer) = forms
            .into_iter()
            .find_map(|(opener, closer)| Some((text[start..].strip_prefix(opener)?, closer)))?;
        let is_go = closer == "}}";
        let inside = inside.trim_start_matches(|c| is_go && " .".contains(c));
        let length = inside.find(|c| !(is_in_a_name(c) || (is_go && c == '.')));
        let (name, after) = inside.split_at(length.unwrap_or(inside.len()));
        let after = after.trim_start_matches(|c| is_go && c == ' ').strip_prefix(closer)?;
        (!name.is_empty()).then(|| (start..text.len() - after.len(), name))
    })
}

pub fn is_in_a_name(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_'
}
