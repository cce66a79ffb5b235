use std::{fmt, ops::Range, path::PathBuf, sync::Arc};

use serde::de::{self, Deserialize, DeserializeOwned, Deserializer, MapAccess, SeqAccess};
use serde_json::Value;
use serde_path_to_error::Segment;
use serde_saphyr::{Location, Spanned};

use super::{InputError, Place, closest, error::Source};

/// A YAML document, or any part of one.
#[derive(Clone, Debug)]
pub struct Document {
    place: Place,
    content: Arc<Content<Document>>,
}

#[derive(Debug)]
enum Content<T> {
    Scalar(Value),
    List(Vec<T>),
    Map(Vec<(String, T)>),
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
        Self { place: self.place.clone(), content: content.into() }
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
        Self { place: self.place.clone(), content: Content::Map(entries).into() }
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
            culprit.error(reworded(&error.inner().to_string()))
        })
    }
}

/// serde's message, in the words of someone who writes YAML and not Rust.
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
        Some((found, "a string")) if !found.ends_with("map") && !found.ends_with("sequence") => {
            format!("{found}, expected a string: put it in quotes")
        }
        _ => message.replace("unknown variant", "unknown value"),
    }
}

/// A document straight from the parser, which does not know its file yet.
pub(super) struct Parsed {
    bytes: Range<usize>,
    content: Content<Parsed>,
}

impl From<&Value> for Parsed {
    fn from(value: &Value) -> Self {
        let content = match value {
            Value::Array(items) => Content::List(items.iter().map(Self::from).collect()),
            Value::Object(map) => {
                Content::Map(map.iter().map(|(key, it)| (key.clone(), it.into())).collect())
            }
            scalar => Content::Scalar(scalar.clone()),
        };
        Self { bytes: 0..0, content }
    }
}

fn bytes_of(location: Location) -> Range<usize> {
    let start = location.span().byte_offset().unwrap_or(0) as usize;
    start..start + location.span().byte_len().unwrap_or(0) as usize
}

impl<'de> Deserialize<'de> for Parsed {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let Spanned { value, referenced, .. } = Spanned::deserialize(deserializer)?;
        Ok(Self { bytes: bytes_of(referenced), content: value })
    }
}

impl<'de> Deserialize<'de> for Content<Parsed> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(ContentVisitor)
    }
}

struct ContentVisitor;

macro_rules! visit_scalars {
    ($($method:ident: $type:ty),*) => {$(
        fn $method<E>(self, value: $type) -> Result<Self::Value, E> {
            Ok(Content::Scalar(value.into()))
        }
    )*};
}

impl<'de> de::Visitor<'de> for ContentVisitor {
    type Value = Content<Parsed>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a value that JSON can hold")
    }

    visit_scalars!(visit_bool: bool, visit_i64: i64, visit_u64: u64, visit_f64: f64, visit_str: &str);

    fn visit_unit<E>(self) -> Result<Self::Value, E> {
        Ok(Content::Scalar(Value::Null))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<Self::Value, A::Error> {
        std::iter::from_fn(|| list.next_element().transpose())
            .collect::<Result<_, _>>()
            .map(Content::List)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
        let mut entries = Vec::new();
        while let Some((key, mut child)) = map.next_entry::<Spanned<String>, Parsed>()? {
            // An entry is pointed at by its key, and by its value too if that is short.
            let key_bytes = bytes_of(key.referenced);
            let is_scalar = matches!(child.content, Content::Scalar(_));
            let end = if is_scalar { child.bytes.end.max(key_bytes.end) } else { key_bytes.end };
            child.bytes = key_bytes.start..end;
            entries.push((key.value, child));
        }
        Ok(Content::Map(entries))
    }
}
