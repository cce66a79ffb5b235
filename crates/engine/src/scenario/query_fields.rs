//! This module reads a query, which an `expect`, a `hold` or a scenario's own invariant can have.

use chipless_core::{
    input::{Document, InputError},
    manifest::{Schema, SchemaError, SchemaErrorKind},
    units::Name,
};
use schemars::JsonSchema;
use serde::Deserialize;
use wildmatch::WildMatch;

use super::{fields::parse_fields, reader::AppliedObjects};
use crate::query::{Expression, Query};

/// A question about the objects of one kind.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(deny_unknown_fields)]
pub struct QueryFields {
    /// The objects' API version. A well-known kind, or one that was applied earlier, needs none.
    api_version: Option<Name>,
    /// The kind of the objects to select.
    kind: Option<Name>,
    /// Selects the objects with such a name. `*` matches anything.
    name: Option<String>,
    /// Selects the objects for which this CEL expression about `self` is true.
    #[serde(rename = "where")]
    filter: Option<String>,
    /// The exact number of objects that must be selected.
    count: Option<u32>,
    /// A status condition, such as Ready, that must be True on each selected object.
    condition: Option<Name>,
    /// A CEL expression about `self` that must be true of each selected object.
    each: Option<String>,
    /// A CEL expression that must be true of `objects`, the list of selected objects.
    that: Option<String>,
}

impl QueryFields {
    /// Reads the query in a `body`. The caller must refuse unknown fields.
    pub fn read(objects: &AppliedObjects, body: &Document) -> Result<Query, InputError> {
        let fields: Self = parse_fields(body)?;
        let compile = |field, text: Option<String>, variable| {
            let compiled = text.map(|text| Expression::compile(&text, variable)).transpose();
            compiled.map_err(|why| body.get_or_ancestor(field).error(why))
        };
        let kind = fields.kind.ok_or_else(|| body.error("say which `kind` of object"))?;
        let query = Query {
            kind: objects.resolve_kind(fields.api_version, kind, body)?,
            name: fields.name.as_deref().map(WildMatch::new),
            filter: compile("where", fields.filter, "self")?,
            count: fields.count.map(|count| count as usize),
            condition: fields.condition,
            each: compile("each", fields.each, "self")?,
            that: compile("that", fields.that, "objects")?,
            place: body.place().clone(),
        };
        match query.schema_error_under(Schema::bundled()) {
            Some(SchemaError { kind: SchemaErrorKind::Misspelt, error }) => Err(error),
            _ => Ok(query),
        }
    }
}
