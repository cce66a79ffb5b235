//! Makes edited copies of a document.
//!
//! The parts that an edit leaves alone keep their places in the file. A new part takes the nearest
//! place, so that an error in it still points at a line.

use serde_json::Value;

use super::{Content, Document};

impl Document {
    /// Returns another value at the same place.
    pub fn replaced(&self, value: &Value) -> Self {
        Self {
            place: self.place.clone(),
            ..Self::new(&self.place.source, self.place.bytes.start, value.into())
        }
    }

    /// Returns a copy with each child replaced by the result of `edit`, or dropped for `None`. The
    /// key of a list item is its index.
    pub fn map(&self, mut edit: impl FnMut(&str, &Self) -> Option<Self>) -> Self {
        let content = match &*self.content {
            Content::Scalar(_) => return self.clone(),
            Content::List(items) => {
                let edit_item = |(index, item): (usize, &Self)| edit(&index.to_string(), item);
                Content::List(items.iter().enumerate().filter_map(edit_item).collect())
            }
            Content::Map(entries) => {
                let edit_entry =
                    |(key, child): &(String, Self)| Some((key.clone(), edit(key, child)?));
                Content::Map(entries.iter().filter_map(edit_entry).collect())
            }
        };
        Self { content: content.into(), ..self.clone() }
    }

    /// Returns a copy with the value at `path` replaced by `part`.
    pub fn with_part(&self, path: &[String], part: &Self) -> Self {
        let [first, rest @ ..] = path else { return part.clone() };
        self.map(|key, child| {
            Some(if key == first { child.with_part(rest, part) } else { child.clone() })
        })
    }

    /// Returns a copy with a JSON merge patch applied.
    pub fn merged(&self, patch: &Value) -> Self {
        let Value::Object(fields) = patch else { return self.replaced(patch) };
        let mut entries = self.entries().to_vec();
        for (key, patch) in fields {
            let old = match entries.iter().position(|(name, _)| name == key) {
                Some(index) => entries.remove(index).1,
                None => self.replaced(&Value::Null),
            };
            if !patch.is_null() {
                entries.push((key.clone(), old.merged(patch)));
            }
        }
        Self { content: Content::Map(entries).into(), ..self.clone() }
    }
}
