//! Formats numbers, lists and untrusted text for messages.

/// Returns a count with its noun, such as "1 host" or "4 hosts".
pub fn counted(count: impl TryInto<u64>, noun: &str) -> String {
    match count.try_into().unwrap_or(u64::MAX) {
        1 => format!("1 {noun}"),
        count => format!("{count} {noun}s"),
    }
}

/// Joins the first few items, as in "a, b, c, d and 60 more".
pub fn short_list(items: impl IntoIterator<Item = impl std::fmt::Display>) -> String {
    let mut items = items.into_iter();
    let first = itertools::join(items.by_ref().take(4), ", ");
    match items.count() {
        0 => first,
        rest => format!("{first} and {rest} more"),
    }
}

/// Quotes text as one word of a command that someone may paste into a shell.
pub fn shell_word(text: &str) -> String {
    shlex::try_quote(text).map_or_else(|_| text.escape_default().to_string(), Into::into)
}

/// Escapes line breaks and control characters, so that text cannot control the terminal that shows
/// it.
pub fn one_line(text: &str) -> String {
    let mut line = String::with_capacity(text.len());
    for c in text.chars() {
        // These are Unicode's own line breaks, and its overrides of the direction of text.
        if (c.is_control() && c != '\t')
            || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
        {
            line.extend(c.escape_default());
        } else {
            line.push(c);
        }
    }
    line
}

/// Escapes each line as [`one_line`] does. Every line after the first is indented, so that none can
/// be mistaken for a verdict.
pub fn indented(text: &str, indent: usize) -> String {
    let mut lines = text.lines().map(one_line);
    let mut result = lines.next().unwrap_or_default();
    for line in lines {
        result += format!("\n{:indent$}{line}", "").trim_end_matches(' ');
    }
    result
}
