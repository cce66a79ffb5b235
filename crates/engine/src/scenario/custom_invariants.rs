//! This module reads the invariants that a scenario defines, and checks the names that it uses.

use chipless_core::{
    input::{Document, InputError, unknown_name_message},
    manifest::is_dns_label,
    units::Name,
};
use itertools::Itertools;
use schemars::JsonSchema;
use serde::{Deserialize, de::IgnoredAny};

use super::{
    KnownFailure,
    fields::{field_names, refuse_unknown_fields},
    query_fields::QueryFields,
    reader::AppliedObjects,
};
use crate::invariants::{CustomInvariant, Invariant};

/// An invariant of your own. Give either `always` or `settled`.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct OwnInvariant {
    /// Its name in reports: lower-case letters, digits and dashes.
    name: Name,
    /// A query that must be true at all times.
    #[schemars(with = "Option<QueryFields>", extend("required" = ["kind"]))]
    always: Option<IgnoredAny>,
    /// A query that must be true whenever the cluster has settled.
    #[schemars(with = "Option<QueryFields>", extend("required" = ["kind"]))]
    settled: Option<IgnoredAny>,
}

/// Reads the `invariants` of a scenario.
pub fn read_all(
    scenario: &Document,
    objects: &AppliedObjects,
) -> Result<Vec<CustomInvariant>, InputError> {
    scenario.list("invariants").iter().map(|document| read(document, objects)).collect()
}

fn read(document: &Document, objects: &AppliedObjects) -> Result<CustomInvariant, InputError> {
    let OwnInvariant { name, always, settled } = document.parse()?;
    if !is_dns_label(&name) || Invariant::named(&name).is_built_in() {
        let message = "give it a name of its own, of lower-case letters, digits and dashes";
        return Err(document.get_or_ancestor("name").error(message));
    }
    if always.is_some() == settled.is_some() {
        return Err(document.error("an invariant holds either `always` or when `settled`"));
    }
    let body = document.get_or_ancestor(if always.is_some() { "always" } else { "settled" });
    refuse_unknown_fields(body, field_names::<QueryFields>())?;
    let query = QueryFields::read(objects, body)?;
    if query.count.is_none()
        && query.condition.is_none()
        && query.each.is_none()
        && query.that.is_none()
    {
        return Err(body.error("nothing to check: give `count`, `condition`, `each` or `that`"));
    }
    Ok(CustomInvariant { invariant: Invariant::Custom(name), is_always: always.is_some(), query })
}

/// Checks that no two invariants share a name, and that each known failure names an invariant.
pub fn check_names(
    scenario: &Document,
    custom: &[CustomInvariant],
    known_failures: &[KnownFailure],
) -> Result<(), InputError> {
    let mut defined = Invariant::built_in().collect_vec();
    for (own, document) in custom.iter().zip(scenario.list("invariants")) {
        if defined.contains(&own.invariant) {
            return Err(document.get_or_ancestor("name").error("another invariant has this name"));
        }
        defined.push(own.invariant.clone());
    }
    for (failure, document) in known_failures.iter().zip(scenario.list("knownFailures")) {
        if !defined.contains(&failure.invariant) {
            let names = defined.iter().map(Invariant::name);
            let message = unknown_name_message("invariant", failure.invariant.name(), names);
            return Err(document.get_or_ancestor("invariant").error(message));
        }
    }
    Ok(())
}
