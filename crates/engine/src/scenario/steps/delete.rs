//! The `delete` step deletes a Kubernetes object.

use chipless_core::{action::Action, input::Document, units::Name};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value};

use super::{ReadError, StepType};
use crate::scenario::{Instruction, reader::StepReader};

pub(super) const DELETE: StepType = StepType { verb: "delete", schema: Delete::json_schema, read };

/// Deletes any object, and the objects that it owns.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct Delete {
    /// The object's API version. A well-known kind, or one that was applied earlier, needs none.
    api_version: Option<Name>,
    /// The object's kind.
    kind: Name,
    /// The object's name.
    name: Name,
    // This field is parsed only so that the error can say where it belongs.
    #[schemars(skip)]
    merge: Option<Map<String, Value>>,
}

fn read(reader: &mut StepReader, body: &Document) -> Result<Instruction, ReadError> {
    let Delete { api_version, kind, name, merge } = body.parse()?;
    if merge.is_some() {
        return Err(body.get_or_ancestor("merge").error("`merge` belongs to `patch`").into());
    }
    let kind = reader.objects.resolve_kind(api_version, kind, body)?;
    reader.objects.delete(&kind, &name);
    Ok(Instruction::Act(Action::Delete { kind, name }))
}
