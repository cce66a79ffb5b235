//! Suggests the word that a user probably meant, for messages about unknown names.

/// Returns the option that `word` is most likely a misspelling of.
pub fn closest<'a>(word: &str, options: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let similarity = |option: &str| {
        strsim::normalized_damerau_levenshtein(&word.to_lowercase(), &option.to_lowercase())
    };
    let scored = options.into_iter().map(|option| (similarity(option), option));
    let similar = scored.filter(|(score, _)| *score >= 0.6);
    similar.max_by(|(a, _), (b, _)| a.total_cmp(b)).map(|(_, option)| option)
}

/// Returns the message for a `word` that is none of the `options`, with a suggestion if there is
/// one.
pub fn unknown_name_message<'a>(
    what: &str,
    word: &str,
    options: impl IntoIterator<Item = &'a str> + Clone,
) -> String {
    let all = itertools::join(options.clone(), ", ");
    match closest(word, options) {
        Some(meant) => format!("unknown {what} `{word}`: did you mean `{meant}`?"),
        None if all.is_empty() => format!("unknown {what} `{word}`: there is none"),
        None => format!("unknown {what} `{word}`: expected one of {all}"),
    }
}
