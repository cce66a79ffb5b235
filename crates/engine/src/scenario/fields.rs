//! These helpers parse one map into several types, which serde's `deny_unknown_fields` cannot do.

use chipless_core::input::{Document, InputError, unknown_name_message};
use serde::de::DeserializeOwned;
use serde_aux::serde_introspection::serde_introspect;

/// Returns the names of a struct's fields, as a file spells them.
pub fn field_names<T: DeserializeOwned>() -> impl Iterator<Item = &'static str> + Clone {
    serde_introspect::<T>().iter().copied()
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
