//! Finds what the API server would refuse: by the schema of an object, and by asking a real
//! `server`.

pub mod server;

use chipless_core::{
    input::{Document, InputError},
    manifest::{FoundTemplate, Schema, SchemaError, SchemaErrorKind, pod_templates_in},
};

use crate::{Code, Problem, Review};

/// Returns an error for a typo, because nothing else in the object can be trusted after one.
pub fn check(object: &Document, review: &mut Review) -> Result<(), InputError> {
    let kind = object.get_or_ancestor("kind");
    if kind.as_str().is_some_and(|kind| kind.contains(|c: char| !c.is_ascii_alphanumeric())) {
        return Err(kind.error("a kind is ASCII letters and digits"));
    }
    for SchemaError { kind, error } in schema_errors(object) {
        match kind {
            SchemaErrorKind::Misspelt => return Err(error),
            SchemaErrorKind::WrongType | SchemaErrorKind::Misplaced => review.add_refusal(&error),
            SchemaErrorKind::Newer => {
                review.add_assumption(format!("a recent cluster, for the {}", error.message()))
            }
            SchemaErrorKind::Unknown => {
                let fix = if object.text("apiVersion") == Some("ray.io/v1alpha1") {
                    "write ray.io/v1: kubectl refuses a field that this version lacks"
                } else {
                    "correct it, unless your cluster is newer than those that chipless knows: \
                     kubectl refuses it"
                };
                review.add_problem(Problem::warning_from(Code::UnknownField, &error, fix));
            }
        }
    }
    Ok(())
}

/// Returns the object's schema errors. For a kind with no known schema, only the pod templates are
/// checked, and extra fields are allowed there because its controller may define them.
pub fn schema_errors(object: &Document) -> Vec<SchemaError> {
    let schema = Schema::bundled();
    let mut schema_errors = schema.schema_errors(object);
    if !schema.knows(object) {
        let templates =
            pod_templates_in(object).into_iter().filter(FoundTemplate::is_called_a_template);
        let found = templates
            .flat_map(|pods| schema.errors_in_pod_spec(pods.template.get_or_ancestor("spec")));
        schema_errors.extend(found.filter(|schema_error| {
            !matches!(schema_error.kind, SchemaErrorKind::Newer | SchemaErrorKind::Unknown)
        }));
    }
    schema_errors
}
