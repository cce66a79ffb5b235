use std::{fmt, ops::Range, path::PathBuf, sync::Arc};

use annotate_snippets::{AnnotationKind, Level, Renderer, Snippet};

#[derive(Debug)]
pub(super) struct Source {
    pub path: PathBuf,
    pub text: String,
    newlines: Vec<usize>,
}

impl Source {
    pub fn new(path: impl Into<PathBuf>, text: String) -> Arc<Self> {
        let newlines = text.match_indices('\n').map(|(at, _)| at).collect();
        Arc::new(Self { path: path.into(), text, newlines })
    }
}

/// A stretch of a file.
#[derive(Clone, Debug)]
pub struct Place {
    pub(super) source: Arc<Source>,
    pub(super) bytes: Range<usize>,
}

impl Place {
    pub fn path(&self) -> &std::path::Path {
        &self.source.path
    }

    pub fn line(&self) -> usize {
        self.source.newlines.partition_point(|&at| at < self.bytes.start) + 1
    }

    pub fn error(&self, message: impl fmt::Display) -> InputError {
        InputError::new(message).or_at(self)
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.path().display(), self.line())
    }
}

/// A file that cannot be read, or that asks for something impossible. It prints with the line at
/// fault.
#[derive(Clone, Debug)]
pub struct InputError {
    cause: String,
    /// What to do about it, where that is known.
    fix: Option<&'static str>,
    place: Option<Place>,
}

impl InputError {
    pub fn new(message: impl fmt::Display) -> Self {
        Self { cause: message.to_string(), fix: None, place: None }
    }

    pub fn with_fix(self, fix: &'static str) -> Self {
        Self { fix: Some(fix), ..self }
    }

    pub fn cause(&self) -> &str {
        &self.cause
    }

    pub fn fix(&self) -> Option<&'static str> {
        self.fix
    }

    /// Returns the cause and the fix, without the line of the file.
    pub fn message(&self) -> String {
        match self.fix {
            Some(fix) => format!("{}: {fix}", self.cause),
            None => self.cause.clone(),
        }
    }

    pub fn place(&self) -> Option<&Place> {
        self.place.as_ref()
    }

    /// Blames `place`, unless a more exact one is known.
    pub fn or_at(mut self, place: &Place) -> Self {
        self.place.get_or_insert_with(|| place.clone());
        self
    }
}

impl std::error::Error for InputError {}

impl fmt::Display for InputError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Some(place @ Place { source, bytes }) = &self.place else {
            return f.write_str(&self.message());
        };
        let text = &source.text;
        let start = text.floor_char_boundary(bytes.start);
        let line_end = text[start..].find('\n').map_or(text.len(), |length| start + length);
        let end = text.floor_char_boundary(bytes.end).clamp(start, line_end);
        let line_start = text[..start].rfind('\n').map_or(0, |newline| newline + 1);
        let snippet = Snippet::source(&text[line_start..line_end])
            .line_start(place.line())
            .path(source.path.to_string_lossy())
            .annotation(AnnotationKind::Primary.span(start - line_start..end - line_start));
        let report = Level::ERROR.no_name().primary_title(self.message()).element(snippet);
        f.write_str(&Renderer::plain().render(&[report]))
    }
}

/// The option that `word` is most likely a misspelling of.
pub fn closest<'a>(word: &str, options: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let likeness = |option: &str| {
        strsim::normalized_damerau_levenshtein(&word.to_lowercase(), &option.to_lowercase())
    };
    let scored = options.into_iter().map(|option| (likeness(option), option));
    scored.filter(|(score, _)| *score >= 0.6).max_by(|a, b| a.0.total_cmp(&b.0)).map(|best| best.1)
}

/// Says that `word` is none of the `options`, and which it may be meant as.
pub fn unknown<'a>(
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
