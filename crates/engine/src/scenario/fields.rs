//! These helpers parse one map into several types, which serde's `deny_unknown_fields` cannot do.

use chipless_core::input::{Document, InputError, unknown_name_message};
use schemars::{JsonSchema, SchemaGenerator};
use serde::de::DeserializeOwned;
use serde_json::Value;

/// Returns the names of a struct's fields, as a file spells them. It is slow, so keep the result.
pub fn field_names<T: JsonSchema>() -> Vec<String> {
    let schema = T::json_schema(&mut SchemaGenerator::default());
    let properties = schema.get("properties").and_then(Value::as_object);
    properties.into_iter().flat_map(|properties| properties.keys().cloned()).collect()
}

pub fn refuse_unknown_fields<'a>(
    body: &Document,
    known: impl Iterator<Item = &'a str> + Clone,
) -> Result<(), InputError> {
    for (field, value) in body.entries() {
        if !known.clone().any(|name| name == field) {
            return Err(value.error(unknown_name_message("field", field, known)));
        }
    }
    Ok(())
}

/// Parses a map. Any other value has no fields, so that the caller can say which ones are missing.
pub fn parse_fields<T: Default + DeserializeOwned>(body: &Document) -> Result<T, InputError> {
    if body.is_map() { body.parse() } else { Ok(T::default()) }
}
