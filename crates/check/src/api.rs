//! What the API server would refuse, wherever its schema is known.

use chipless_core::{
    input::{Document, InputError},
    manifest::{FoundTemplate, Schema, SchemaError, SchemaErrorKind, pod_templates_in},
};

use crate::{Finding, Review};

/// An error is a slip of the pen, after which nothing else can be trusted.
pub fn check(object: &Document, review: &mut Review) -> Result<(), InputError> {
    let kind = object.near("kind");
    if kind.as_str().is_some_and(|it| it.contains(|c: char| !c.is_ascii_alphanumeric())) {
        return Err(kind.error("a kind is ASCII letters and digits"));
    }
    for SchemaError { kind, error } in schema_errors(object) {
        match kind {
            SchemaErrorKind::Misspelt => return Err(error),
            SchemaErrorKind::WrongType | SchemaErrorKind::Misplaced => review.refused(&error),
            SchemaErrorKind::Newer => review.assume(format!("a recent cluster, for the {}", error.message())),
            SchemaErrorKind::Unknown => review.add(Finding::warning_of(
                &error,
                object,
                match object.text("apiVersion") {
                    Some("ray.io/v1alpha1") => "write ray.io/v1: kubectl refuses a field that this version lacks",
                    _ => "correct it, unless your cluster is newer than those that chipless knows: kubectl refuses it",
                },
            )),
        }
    }
    Ok(())
}

/// Of an object of any other kind, only the pod templates are known. Their controller may add
/// fields of its own to those.
pub fn schema_errors(object: &Document) -> Vec<SchemaError> {
    let schema = Schema::bundled();
    let mut schema_errors = schema.schema_errors(object);
    if !schema.knows(object) {
        let templates =
            pod_templates_in(object).into_iter().filter(FoundTemplate::is_called_a_template);
        let found =
            templates.flat_map(|pods| schema.errors_in_pod_spec(pods.template.near("spec")));
        schema_errors.extend(found.filter(|schema_error| {
            !matches!(schema_error.kind, SchemaErrorKind::Newer | SchemaErrorKind::Unknown)
        }));
    }
    schema_errors
}
