use std::{fmt, path::PathBuf, sync::Arc};

use serde::de::DeserializeOwned;
use serde_json::Value;
use serde_path_to_error::Segment;

use super::{
    InputError, Place, closest,
    error::Source,
    parsed::{Content, Parsed},
};

/// A YAML document, or any part of one.
#[derive(Clone, Debug)]
pub struct Document {
    place: Place,
    content: Arc<Content<Document>>,
    /// Its key was written twice, and this is the later value.
    is_repeated: bool,
}

impl Document {
    /// `offset` is where in the source the parser began.
    pub(super) fn new(source: &Arc<Source>, offset: usize, parsed: Parsed) -> Self {
        let adopt = |child| Self::new(source, offset, child);
        let content = match parsed.content {
            Content::Scalar(value) => Content::Scalar(value),
            Content::List(items) => Content::List(items.into_iter().map(adopt).collect()),
            Content::Map(entries) => {
                Content::Map(entries.into_iter().map(|(key, child)| (key, adopt(child))).collect())
            }
        };
        Self {
            place: Place {
                source: source.clone(),
                bytes: offset + parsed.bytes.start..offset + parsed.bytes.end,
            },
            content: content.into(),
            is_repeated: parsed.is_repeated,
        }
    }

    /// A value that a program made, whose parts have no lines. `origin` stands for its path.
    pub fn unplaced(origin: &str, value: &Value) -> Self {
        Self::new(&Source::new(origin, String::new()), 0, value.into())
    }

    pub fn place(&self) -> &Place {
        &self.place
    }

    pub fn error(&self, message: impl fmt::Display) -> InputError {
        self.place.error(message)
    }

    pub fn is_null(&self) -> bool {
        matches!(*self.content, Content::Scalar(Value::Null))
    }

    pub fn is_true(&self) -> bool {
        matches!(*self.content, Content::Scalar(Value::Bool(true)))
    }

    pub fn is_map(&self) -> bool {
        matches!(*self.content, Content::Map(_))
    }

    pub fn is_list(&self) -> bool {
        matches!(*self.content, Content::List(_))
    }

    pub fn as_str(&self) -> Option<&str> {
        match &*self.content {
            Content::Scalar(value) => value.as_str(),
            _ => None,
        }
    }

    /// A string, as a path relative to the file that it is in.
    pub fn as_path(&self) -> Option<PathBuf> {
        Some(self.place.path().parent()?.join(self.as_str()?))
    }

    pub fn items(&self) -> &[Self] {
        match &*self.content {
            Content::List(items) => items,
            _ => &[],
        }
    }

    pub fn entries(&self) -> &[(String, Self)] {
        match &*self.content {
            Content::Map(entries) => entries,
            _ => &[],
        }
    }

    /// The value at a dotted path of keys, unless it is absent or null.
    pub fn get(&self, path: &str) -> Option<&Self> {
        path.split('.').try_fold(self, Self::child).filter(|found| !found.is_null())
    }

    /// The value at a dotted path, or as far along it as there is one: the place to blame.
    pub fn near(&self, path: &str) -> &Self {
        let mut found = self;
        for key in path.split('.') {
            match found.child(key) {
                Some(child) => found = child,
                None => break,
            }
        }
        found
    }

    /// The string at a dotted path.
    pub fn text(&self, path: &str) -> Option<&str> {
        self.get(path)?.as_str()
    }

    /// The entries of the map at a dotted path.
    pub fn fields(&self, path: &str) -> &[(String, Self)] {
        self.get(path).map_or(&[], Self::entries)
    }

    /// The items of the list at a dotted path.
    pub fn list(&self, path: &str) -> &[Self] {
        self.get(path).map_or(&[], Self::items)
    }

    /// Like [`Document::near`], for one key that may have dots in it.
    pub fn entry(&self, key: &str) -> &Self {
        self.child(key).unwrap_or(self)
    }

    pub fn child(&self, key: &str) -> Option<&Self> {
        self.entries().iter().find(|(name, _)| name == key).map(|(_, child)| child)
    }

    /// Whether any map in it has this key.
    pub fn has_key(&self, key: &str) -> bool {
        self.entries().iter().any(|(name, child)| name == key || child.has_key(key))
            || self.items().iter().any(|item| item.has_key(key))
    }

    /// Each key that some map in it has twice, with the value that counts.
    pub fn repeated_keys(&self) -> Vec<(&str, &Self)> {
        let here = self.entries().iter().filter(|(_, child)| child.is_repeated);
        let children = self.entries().iter().map(|(_, child)| child).chain(self.items());
        here.map(|(key, child)| (key.as_str(), child))
            .chain(children.flat_map(Self::repeated_keys))
            .collect()
    }

    // Edits keep the places of what they leave alone, and put the rest at the nearest one.

    pub fn replaced(&self, value: &Value) -> Self {
        Self {
            place: self.place.clone(),
            ..Self::new(&self.place.source, self.place.bytes.start, value.into())
        }
    }

    /// With each child edited, or dropped. An item of a list has its index for a key.
    pub fn map(&self, mut edit: impl FnMut(&str, &Self) -> Option<Self>) -> Self {
        let content = match &*self.content {
            Content::Scalar(_) => return self.clone(),
            Content::List(items) => Content::List(
                items
                    .iter()
                    .enumerate()
                    .filter_map(|(index, it)| edit(&index.to_string(), it))
                    .collect(),
            ),
            Content::Map(entries) => Content::Map(
                entries
                    .iter()
                    .filter_map(|(key, it)| Some((key.clone(), edit(key, it)?)))
                    .collect(),
            ),
        };
        Self { content: content.into(), ..self.clone() }
    }

    pub fn with_part(&self, path: &[String], part: &Self) -> Self {
        let [first, rest @ ..] = path else { return part.clone() };
        self.map(|key, child| {
            Some(if key == first { child.with_part(rest, part) } else { child.clone() })
        })
    }

    /// After a JSON merge patch.
    pub fn merged(&self, patch: &Value) -> Self {
        let Value::Object(fields) = patch else { return self.replaced(patch) };
        let mut entries = self.entries().to_vec();
        for (key, patch) in fields {
            let old =
                entries.iter().position(|(name, _)| name == key).map(|at| entries.remove(at).1);
            let old = old.unwrap_or_else(|| self.replaced(&Value::Null));
            entries.extend((!patch.is_null()).then(|| (key.clone(), old.merged(patch))));
        }
        Self { content: Content::Map(entries).into(), ..self.clone() }
    }

    /// As JSON. A field that is null is left out, as the API server would leave it.
    pub fn value(&self) -> Value {
        self.json(false)
    }

    /// For a merge patch, in which null takes a field away.
    pub fn value_with_nulls(&self) -> Value {
        self.json(true)
    }

    fn json(&self, keeps_nulls: bool) -> Value {
        match &*self.content {
            Content::Scalar(value) => value.clone(),
            Content::List(items) => items.iter().map(|item| item.json(keeps_nulls)).collect(),
            Content::Map(entries) => entries
                .iter()
                .filter(|(_, child)| keeps_nulls || !child.is_null())
                .map(|(key, child)| (key.clone(), child.json(keeps_nulls)))
                .collect(),
        }
    }

    /// What is at a dotted path, if anything is.
    pub fn optional<T: DeserializeOwned>(&self, path: &str) -> Result<Option<T>, InputError> {
        self.get(path).map(Self::parse).transpose()
    }

    pub fn parse<T: DeserializeOwned>(&self) -> Result<T, InputError> {
        serde_path_to_error::deserialize(self.value()).map_err(|error| {
            let culprit = error.path().iter().fold(self, |parent, segment| {
                match segment {
                    Segment::Seq { index } => parent.items().get(*index),
                    Segment::Map { key } | Segment::Enum { variant: key } => parent.child(key),
                    Segment::Unknown => None,
                }
                .unwrap_or(parent)
            });
            let message = error.inner().to_string();
            let error = culprit.error(reworded(&message));
            let is_a_scalar = !culprit.is_map() && !culprit.is_list();
            if is_a_scalar && message.ends_with(", expected a string") {
                error.with_fix("put it in quotes")
            } else {
                error
            }
        })
    }
}

/// Rewords serde's message for someone who writes YAML. serde keeps only the text of an error.
fn reworded(message: &str) -> String {
    let mut quoted = message.split('`').skip(1).step_by(2);
    if message.starts_with("unknown ")
        && let Some(word) = quoted.next()
        && let Some(meant) = closest(word, quoted)
    {
        let what = if message.starts_with("unknown field") { "field" } else { "value" };
        return format!("unknown {what} `{word}`: did you mean `{meant}`?");
    }
    match message.rsplit_once(", expected ") {
        Some((found, "u32")) => format!("{found}, expected a whole number, 0 or more"),
        Some((found, "u8")) => format!("{found}, expected a whole number from 0 to 255"),
        Some((found, "a nonzero u32")) => format!("{found}, expected a whole number, 1 or more"),
        Some((found, "i32" | "i64")) => format!("{found}, expected a whole number"),
        Some((found, expected)) if expected.starts_with("struct ") => {
            format!("{found}, expected a map")
        }

        Some((found, "a sequence")) => format!("{found}, expected a list"),
        _ => message.replace("unknown variant", "unknown value"),
    }
}
