//! Numbers and lists as they go in a sentence.

/// "1 host", "4 hosts".
pub fn counted(count: impl TryInto<u64>, noun: &str) -> String {
    match count.try_into().unwrap_or(u64::MAX) {
        1 => format!("1 {noun}"),
        count => format!("{count} {noun}s"),
    }
}

/// A list that stays short: "a, b, c, d and 60 more".
pub fn short_list(items: impl IntoIterator<Item = impl std::fmt::Display>) -> String {
    let mut items = items.into_iter();
    let first = itertools::join(items.by_ref().take(4), ", ");
    match items.count() {
        0 => first,
        rest => format!("{first} and {rest} more"),
    }
}

/// Text as one word of a command that someone may paste into a shell.
pub fn shell_word(text: &str) -> String {
    shlex::try_quote(text).map_or_else(|_| text.escape_default().to_string(), Into::into)
}

/// Text for one line of a terminal, with whatever would steer that terminal spelt out.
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

/// The same for several lines. Those after the first are indented, so that none can pass for a verdict.
pub fn indented(text: &str, indent: usize) -> String {
    let mut lines = text.lines().map(one_line);
    let first = lines.next().unwrap_or_default();
    lines.fold(first, |all, line| all + format!("\n{:indent$}{line}", "").trim_end_matches(' '))
}
