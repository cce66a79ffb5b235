//! Converts a document to JSON or to a Rust type, with errors that point at the line at fault.

use serde::de::DeserializeOwned;
use serde_json::Value;
use serde_path_to_error::{Path, Segment};

use super::{Content, Document};
use crate::input::{InputError, closest};

/// What to do with a field whose value is null.
#[derive(Clone, Copy, PartialEq)]
enum Nulls {
    Keep,
    Drop,
}

impl Document {
    /// Returns the document as JSON. Null fields are left out, as the API server leaves them out.
    pub fn value(&self) -> Value {
        self.json(Nulls::Drop)
    }

    /// Returns the document as JSON with its null fields, which in a merge patch remove a field.
    pub fn value_with_nulls(&self) -> Value {
        self.json(Nulls::Keep)
    }

    fn json(&self, nulls: Nulls) -> Value {
        match &*self.content {
            Content::Scalar(value) => value.clone(),
            Content::List(items) => items.iter().map(|item| item.json(nulls)).collect(),
            Content::Map(entries) => entries
                .iter()
                .filter(|(_, child)| nulls == Nulls::Keep || !child.is_null())
                .map(|(key, child)| (key.clone(), child.json(nulls)))
                .collect(),
        }
    }

    /// Parses the value at a dotted path, if there is one.
    pub fn optional<T: DeserializeOwned>(&self, path: &str) -> Result<Option<T>, InputError> {
        self.get(path).map(Self::parse).transpose()
    }

    pub fn parse<T: DeserializeOwned>(&self) -> Result<T, InputError> {
        serde_path_to_error::deserialize(self.value()).map_err(|error| {
            let part = self.part_at(error.path());
            let message = error.inner().to_string();
            let error = part.error(reworded(&message));
            let is_a_scalar = !part.is_map() && !part.is_list();
            if is_a_scalar && message.ends_with(", expected a string") {
                error.with_fix("put it in quotes")
            } else {
                error
            }
        })
    }

    /// Follows the path of a serde error as far into the document as it leads.
    fn part_at(&self, path: &Path) -> &Self {
        let mut part = self;
        for segment in path {
            let child = match segment {
                Segment::Seq { index } => part.items().get(*index),
                Segment::Map { key } | Segment::Enum { variant: key } => part.child(key),
                Segment::Unknown => None,
            };
            part = child.unwrap_or(part);
        }
        part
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
