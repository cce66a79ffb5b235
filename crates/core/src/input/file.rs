use std::{fs::File, io, io::Read, ops::Range, path::Path, sync::Arc};

use itertools::Itertools;

use super::{
    Document, InputError, Place,
    error::Source,
    kubectl::{BadMerge, Reader},
    limits::{Allowance, DOCUMENTS, MEBIBYTES},
    parsed::Parsed,
};

/// The documents of a YAML or JSON file. Empty ones are dropped, and a `List` is opened.
pub fn read(path: &Path) -> Result<Vec<Document>, InputError> {
    parse(path, read_text(path)?)
}

pub fn read_text(path: &Path) -> Result<String, InputError> {
    File::open(path).and_then(decode).map_err(|error| unreadable(path, &error))
}

/// A value from elsewhere than a file, to be read as a file's would be. `origin` stands for its path.
pub fn from_value(origin: &str, value: &serde_json::Value) -> Result<Document, InputError> {
    let path = Path::new(origin);
    only(path, &parse(path, format!("{value:#}"))?).cloned()
}

pub fn read_stdin() -> Result<String, InputError> {
    decode(io::stdin()).map_err(|error| unreadable(Path::new("standard input"), &error))
}

/// Like [`read`], for text that is already in memory.
pub fn parse(path: &Path, text: String) -> Result<Vec<Document>, InputError> {
    let documents: Vec<_> = parse_each(path, text).into_iter().try_collect()?;
    let repeated = documents.iter().flat_map(Document::repeated_keys).next();
    match repeated.map(|(key, at)| at.error(format!("duplicate key `{key}`: keep one of the two")))
    {
        Some(error) => Err(error),
        None => Ok(documents),
    }
}

/// The same, where a document that is wrong does not take the others with it, and a key may be
/// written twice.
pub fn parse_each(path: &Path, text: String) -> Vec<Result<Document, InputError>> {
    let source = Source::new(path, text);
    let text = &source.text;
    // No scalar can hold such a line, so it always begins a document.
    let is_a_marker =
        |&start: &usize| text[start + 3..].chars().next().is_none_or(char::is_whitespace);
    let starts = text.match_indices("\n---").map(|(newline, _)| newline + 1).filter(is_a_marker);
    let starts = starts.filter(|&start| {
        !text[..start].trim_end().rsplit('\n').next().is_some_and(|it| it.starts_with('%'))
    });
    let bounds = itertools::chain!([0], starts, [text.len()]).collect_vec();
    if let Some(&start) = bounds.get(DOCUMENTS).filter(|&&start| start < text.len()) {
        let place = Place { source: source.clone(), bytes: start..start + 3 };
        return vec![Err(
            place.error(format!("this file is over the limit of {DOCUMENTS} documents"))
        )];
    }
    let allowance = Allowance::new();
    let parts = bounds.into_iter().tuple_windows().take_while(|_| allowance.breach().is_none());
    parts.map(|(start, end)| parse_part(&source, start..end, &allowance)).flatten_ok().collect()
}

fn parse_part(
    source: &Arc<Source>,
    part: Range<usize>,
    allowance: &Allowance,
) -> Result<Vec<Document>, InputError> {
    let text = &source.text[part.clone()];
    let parsed = serde_saphyr::from_multiple_with_options::<Parsed>(text, allowance.options());
    // An error of syntax knows its place only in characters.
    let span = parsed.as_ref().err().and_then(serde_saphyr::Error::location).map(|it| it.span());
    let characters = span.map_or([0, 0], |span| [span.offset(), span.offset() + span.len()]);
    let [start, end] = characters.map(|count| {
        part.start + text.chars().take(count as usize).map(char::len_utf8).sum::<usize>()
    });
    let place = Place { source: source.clone(), bytes: start..end };
    if let Some(breach) = allowance.breach() {
        return Err(place.error(breach));
    }
    let parsed = parsed.map_err(|error| {
        let message =
            error.without_snippet().render_with_formatter(&serde_saphyr::UserMessageFormatter);
        // Its own line numbers count from the start of the document.
        place.error(message.rsplit_once(" at line ").map_or(&*message, |(what, _)| what))
    })?;
    let read = |parsed| match Reader::read(text, parsed) {
        Ok(parsed) => Ok(Document::new(source, part.start, parsed)),
        Err(BadMerge(bytes)) => {
            let bytes = part.start + bytes.start..part.start + bytes.end;
            Err(Place { source: source.clone(), bytes }
                .error("`<<` takes a map, or a list of maps"))
        }
    };
    let documents: Vec<_> = parsed.into_iter().map(read).try_collect()?;
    let opened = documents.into_iter().flat_map(|document| match document.text("kind") {
        Some(kind)
            if kind == "List" || (kind.ends_with("List") && document.get("items").is_some()) =>
        {
            document.list("items").to_vec()
        }
        _ => vec![document],
    });
    Ok(opened.filter(|document| !document.is_null()).collect())
}

/// The one document of a file that may hold no more.
pub fn only<'a>(path: &Path, documents: &'a [Document]) -> Result<&'a Document, InputError> {
    match documents {
        [] => Err(InputError::new(format!("{} is empty", path.display()))),
        [document] => Ok(document),
        [_, second, ..] => {
            Err(second.error("a scenario or fleet file holds one document, and this is a second"))
        }
    }
}

pub(super) fn unreadable(path: &Path, error: &io::Error) -> InputError {
    InputError::new(format!("cannot read {}: {error}", path.display()))
}

fn decode(file: impl Read) -> io::Result<String> {
    let mut bytes = Vec::new();
    file.take((MEBIBYTES << 20) as u64 + 1).read_to_end(&mut bytes)?;
    if bytes.len() > MEBIBYTES << 20 {
        return Err(io::Error::other(format!("it is over the limit of {MEBIBYTES} MiB")));
    }
    match encoding_rs::UTF_8.decode(&bytes) {
        (text, _, false) if !text.contains('\0') => {
            Ok(text.replace("\r\n", "\n").replace('\r', "\n"))
        }
        _ => Err(io::Error::other("it is neither UTF-8 nor UTF-16 with a byte order mark")),
    }
}
