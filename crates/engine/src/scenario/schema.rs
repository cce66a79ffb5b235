//! Editors check scenario and fleet files against one JSON Schema. It is derived from the types
//! that the readers parse, but the readers check more than a schema can.

use std::borrow::Cow;

use chipless_core::fleet::{API_VERSION, FleetFile};
use schemars::{
    JsonSchema, Schema, SchemaGenerator, generate::SchemaSettings, json_schema,
    transform::RestrictFormats,
};
use serde_json::Value;

use super::file::ScenarioFile;

/// Returns the schema, in draft 7 of JSON Schema.
pub fn schema() -> Value {
    let settings = SchemaSettings::draft07()
        .with(|settings| settings.inline_subschemas = true)
        // Strict validators refuse formats such as `uint32`, which are not in the standard.
        .with_transform(RestrictFormats::default());
    settings.into_generator().into_root_schema_for::<AnyFile>().into()
}

struct AnyFile;

impl JsonSchema for AnyFile {
    fn schema_name() -> Cow<'static, str> {
        "A chipless scenario or fleet".into()
    }

    // With `anyOf` in place of `if`, an editor would report the errors of both kinds of file.
    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        json_schema!({
            "properties": {"apiVersion": {"const": API_VERSION}},
            "required": ["apiVersion", "kind"],
            "if": {"properties": {"kind": {"const": "Fleet"}}, "required": ["kind"]},
            "then": generator.subschema_for::<FleetFile>(),
            "else": generator.subschema_for::<ScenarioFile>(),
        })
    }
}
