use std::{
    fs::{self, File},
    io::{self, Read},
    path::{Path, PathBuf},
    sync::Arc,
};

use super::{
    Document, InputError, Place,
    document::{Parsed, bytes_of},
    error::Source,
};

const MAX_MEBIBYTES: u64 = 16;

/// The documents of a YAML or JSON file. Empty ones are dropped, and a `List` is opened.
pub fn read(path: &Path) -> Result<Vec<Document>, InputError> {
    parse(path, read_text(path)?)
}

pub fn read_text(path: &Path) -> Result<String, InputError> {
    decode(path).map_err(|error| unreadable(path, &error))
}

/// A value from elsewhere than a file, to be read as a file's would be. `origin` stands for its path.
pub fn from_value(origin: &str, value: &serde_json::Value) -> Result<Document, InputError> {
    let path = Path::new(origin);
    only(path, &parse(path, format!("{value:#}"))?).cloned()
}

/// Like [`read`], for text that is already in memory.
pub fn parse(path: &Path, text: String) -> Result<Vec<Document>, InputError> {
    let source = Arc::new(Source { path: path.into(), text });
    let parsed: Vec<Parsed> = serde_saphyr::from_multiple(&source.text).map_err(|error| {
        let bytes = error.location().map_or(0..0, bytes_of);
        let message =
            error.without_snippet().render_with_formatter(&serde_saphyr::UserMessageFormatter);
        Place { source: source.clone(), bytes }.error(message)
    })?;
    let documents = parsed.into_iter().map(|parsed| Document::new(&source, parsed));
    let opened =
        documents.flat_map(|document| match document.get("kind").and_then(Document::as_str) {
            Some("List") => document.list("items").to_vec(),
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

/// The YAML files in a folder and below it, in order.
pub fn yaml_files(folder: &Path) -> Result<Vec<PathBuf>, InputError> {
    let entries = fs::read_dir(folder).and_then(Iterator::collect::<io::Result<Vec<_>>>);
    let mut files = Vec::new();
    for entry in entries.map_err(|error| unreadable(folder, &error))? {
        let path = entry.path();
        if entry.file_name().as_encoded_bytes().starts_with(b".") {
            continue;
        } else if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
            files.extend(yaml_files(&path)?);
        } else if path
            .extension()
            .is_some_and(|extension| extension == "yaml" || extension == "yml")
        {
            files.push(path);
        }
    }
    files.sort();
    Ok(files)
}

fn unreadable(path: &Path, error: &io::Error) -> InputError {
    InputError::new(format!("cannot read {}: {error}", path.display()))
}

fn decode(path: &Path) -> io::Result<String> {
    let mut bytes = Vec::new();
    File::open(path)?.take((MAX_MEBIBYTES << 20) + 1).read_to_end(&mut bytes)?;
    if bytes.len() as u64 > MAX_MEBIBYTES << 20 {
        return Err(io::Error::other(format!("it is over the limit of {MAX_MEBIBYTES} MiB")));
    }
    match encoding_rs::UTF_8.decode(&bytes) {
        (text, _, false) if !text.contains('\0') => Ok(text.into_owned()),
        _ => Err(io::Error::other("it is neither UTF-8 nor UTF-16 with a byte order mark")),
    }
}
