//! The fields at the top of chipless's own files: `apiVersion`, `kind` and `metadata`.

use schemars::JsonSchema;
use serde::Deserialize;

use crate::input::{Document, InputError};

/// The `apiVersion` of chipless's own files.
pub const API_VERSION: &str = "chipless.test/v1";

#[derive(Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Metadata {
    pub name: Option<String>,
    #[expect(dead_code, reason = "for people to read in the file")]
    description: Option<String>,
}

/// Checks the `apiVersion` and `kind` of one of chipless's own documents.
pub fn expect_kind(document: &Document, kind: &str) -> Result<(), InputError> {
    for (field, wanted) in [("kind", kind), ("apiVersion", API_VERSION)] {
        if document.text(field) != Some(wanted) {
            return Err(document
                .get_or_ancestor(field)
                .error(format!("expected `{field}: {wanted}`")));
        }
    }
    Ok(())
}
