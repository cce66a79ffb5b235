//! The `patch` step changes some fields of a Kubernetes object.

use chipless_core::{action::Action, input::Document, units::Name};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value};

use super::{ReadError, StepType};
use crate::scenario::{Instruction, reader::StepReader};

pub(super) const PATCH: StepType = StepType { verb: "patch", schema: Patch::json_schema, read };

/// Applies a JSON merge patch to any object.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct Patch {
    /// The object's API version. A well-known kind, or one that was applied earlier, needs none.
    api_version: Option<Name>,
    /// The object's kind.
    kind: Name,
    /// The object's name.
    name: Name,
    /// The fields to change. A null removes a field.
    #[schemars(required)]
    merge: Option<Map<String, Value>>,
}

fn read(reader: &mut StepReader, body: &Document) -> Result<Instruction, ReadError> {
    let Patch { api_version, kind, name, merge } = body.parse()?;
    if merge.is_none() {
        return Err(body.error("give the fields to change, under `merge`").into());
    }
    let kind = reader.objects.resolve_kind(api_version, kind, body)?;
    let patch = body.get_or_ancestor("merge").value_with_nulls();
    let mut patched_manifest = None;
    if let Some(applied) = reader.objects.get(&kind, &name) {
        let mut patched = applied
            .patched(&patch)
            .and_then(|patched| patched.with_claims(&reader.objects.claims))
            .map_err(|error| body.get_or_ancestor("merge").error(error.message()))?;
        // A `scale` step leaves the document as it was.
        if let Some((new, old)) = patched.ray_cluster.as_mut().zip(applied.ray_cluster.as_ref())
            && kind.is("RayCluster")
            && old.launcher.is_none()
        {
            *new = new.patched_over(old, &patch).into();
        }
        reader.objects.update(patched.clone());
        patched_manifest = Some(Box::new(patched));
    }
    Ok(Instruction::Act(Action::Patch { kind, name, patch, patched_manifest }))
}
