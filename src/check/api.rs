//! What the API server would refuse, wherever its schema is known.

use super::{Finding, Review, pods::Pods};
use crate::{
    input::{Document, InputError},
    manifest::{Flaw, FlawKind, Schema},
};

/// An error is a slip of the pen, after which nothing else can be trusted.
pub fn check(object: &Document, review: &mut Review) -> Result<(), InputError> {
    let kind = object.near("kind");
    if kind.as_str().is_some_and(|it| it.contains(|c: char| !c.is_ascii_alphanumeric())) {
        return Err(kind.error("a kind is ASCII letters and digits"));
    }
    for Flaw { kind, error } in flaws(object) {
        match kind {
            FlawKind::Misspelt => return Err(error),
            FlawKind::WrongType | FlawKind::Misplaced => review.refused(&error),
            FlawKind::Newer => review.assume(format!("a recent cluster, for the {}", error.message())),
            FlawKind::Unknown => review.add(Finding::warning_of(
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
pub fn flaws(object: &Document) -> Vec<Flaw> {
    let schema = Schema::bundled();
    let mut flaws = schema.flaws(object);
    if !schema.knows(object) {
        let templates = Pods::all_in(object).into_iter().filter(Pods::is_called_a_template);
        let found = templates.flat_map(|pods| schema.flaws_of_pod_spec(pods.template.near("spec")));
        flaws
            .extend(found.filter(|flaw| !matches!(flaw.kind, FlawKind::Newer | FlawKind::Unknown)));
    }
    flaws
}
