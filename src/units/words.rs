//! Numbers and lists as they go in a sentence.

/// "1 host", "4 hosts".
pub fn counted(count: impl TryInto<u64>, noun: &str) -> String {
    match count.try_into().unwrap_or(u64::MAX) {
        1 => format!("1 {noun}"),
        count => format!("{count} {noun}s"),
    }
}

/// A list that stays short: "a, b, c, d and 60 more".
pub fn some_of(items: impl IntoIterator<Item = impl std::fmt::Display>) -> String {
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
