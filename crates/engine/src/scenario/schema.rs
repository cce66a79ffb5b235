//! A JSON Schema of scenario and fleet files, for editors. The readers check more than it can.

use chipless_core::{
    catalogue::{Generation, Machine},
    driver::BackendName,
    fleet::{API_VERSION, FaultKind},
    stack::AddOn,
};
use clap::ValueEnum;
use itertools::Itertools;
use serde::Serialize;
use serde_json::{Map, Value, json};

use super::condition::Count;
use crate::invariants::Invariant;

pub fn schema() -> Value {
    let heading = |kind: &str| json!({"apiVersion": {"const": API_VERSION}, "kind": {"const": kind}, "metadata": object(json!({"name": text(), "description": text()}), "")});
    let known = json!({"invariant": {"type": "string", "examples": Invariant::built_in().collect_vec()}, "reason": text(), "sideEffect": flag()});
    let rule = json!({"name": text(), "always": object(query(), "kind"), "settled": object(query(), "kind")});
    let scenario = json!({
        "backends": with(list(one_of(BackendName::ALL)), json!({"minItems": 1})),
        "stack": object(json!({"ray": text(), "featureGates": map(flag()), "addOns": list(one_of(AddOn::value_variants()))}), ""),
        "fleet": {"anyOf": [text(), object(with(heading("Fleet"), fleet()), "pools")]},
        "variables": variables(),
        "invariants": list(object(rule, "name")),
        "knownFailures": list(object(known, "invariant reason")),
        "steps": list(with(object(steps(), ""), json!({"minProperties": 1, "maxProperties": 1}))),
    });
    json!({
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "A chipless scenario or fleet",
        "if": {"properties": {"kind": {"const": "Fleet"}}, "required": ["kind"]},
        "then": object(with(heading("Fleet"), fleet()), "apiVersion kind pools"),
        "else": object(with(heading("Scenario"), scenario), "apiVersion kind steps"),
    })
}

fn fleet() -> Value {
    let taint = json!({"key": text(), "value": text(), "effect": one_of(["NoSchedule", "PreferNoSchedule", "NoExecute"])});
    let pool = json!({
        "name": text(),
        "tpu": one_of(Generation::ALL),
        "topology": {"type": "string", "examples": ["2x2x2", "4x4"]},
        "slices": count(),
        "machineType": one_of(Machine::all().iter().map(|machine| &machine.name).unique().collect_vec()),
        "nodes": count(),
        "gpus": count(),
        "labels": map(text()),
        "taints": list(object(taint, "key effect")),
        "spot": flag(),
        "autoscale": object(json!({"min": count(), "max": count()}), "max"),
        "provisioningDelay": span(),
        "deviceDelay": span(),
    });
    json!({"pools": list(object(pool, "name")), "quota": map(count())})
}

fn steps() -> Value {
    let resources = || map(json!({"type": ["number", "string"]}));
    let requests = || json!({"count": count(), "resources": resources(), "cluster": text()});
    let bundles = || with(requests(), json!({"bundles": list(resources())}));
    let names = || json!({"anyOf": [text(), list(text())]});
    let named = || texts("apiVersion kind name");
    let or_nothing = |body| json!({"anyOf": [body, {"type": "null"}]});
    let counts: Map<_, _> =
        Count::FIELDS.into_iter().map(|(field, _)| (field.into(), count())).collect();
    let check = || {
        with(
            with(query(), counts.clone().into()),
            texts("group cluster actors placementGroup pool"),
        )
    };
    let faults = || one_of(FaultKind::value_variants());
    let strategy = one_of(["PACK", "SPREAD", "STRICT_PACK", "STRICT_SPREAD"]);
    let verbs = [
        (
            "apply",
            "Create or update the objects in a file, or one written here",
            json!({"anyOf": [text(), object(json!({"file": text(), "variables": variables()}), "file"), {"type": "object", "required": ["apiVersion", "kind"]}]}),
        ),
        (
            "patch",
            "Apply a JSON merge patch",
            object(with(named(), json!({"merge": {"type": "object"}})), "kind name merge"),
        ),
        ("delete", "Delete an object", object(named(), "kind name")),
        (
            "scale",
            "Edit a worker group",
            object(
                with(
                    texts("group cluster"),
                    json!({"replicas": count(), "minReplicas": count(), "maxReplicas": count()}),
                ),
                "",
            ),
        ),
        (
            "script",
            "Say how the containers of some pods end",
            object(
                json!({"pods": text(), "runFor": span(), "exitCode": count(), "optional": flag()}),
                "pods",
            ),
        ),
        (
            "createActors",
            "Make detached actors",
            object(
                with(
                    requests(),
                    json!({"name": text(), "maxRestarts": {"type": "integer", "minimum": -1}, "lifetime": span()}),
                ),
                "name resources",
            ),
        ),
        ("killActors", "Kill sets of actors, or single ones", names()),
        (
            "createPlacementGroup",
            "Make a detached placement group",
            object(with(bundles(), json!({"name": text(), "strategy": strategy})), "name"),
        ),
        ("removePlacementGroup", "Remove placement groups", names()),
        (
            "requestResources",
            "Call request_resources, or with {} withdraw it",
            object(bundles(), ""),
        ),
        (
            "deletePods",
            "Delete the pods of a group, or with some name",
            object(
                with(texts("group cluster name"), json!({"count": count(), "optional": flag()})),
                "",
            ),
        ),
        (
            "resize",
            "Give a pool another size",
            object(json!({"pool": text(), "nodes": count(), "slices": count()}), "pool"),
        ),
        (
            "fault",
            "Break something",
            object(
                with(
                    texts("host pod pool"),
                    json!({"kind": faults(), "by": span(), "for": span(), "optional": flag()}),
                ),
                "kind",
            ),
        ),
        (
            "repair",
            "End lasting faults",
            or_nothing(object(json!({"kind": faults(), "host": text()}), "")),
        ),
        ("expect", "This comes true in time", object(with(check(), json!({"within": span()})), "")),
        (
            "hold",
            "This is true now, and stays so",
            object(with(check(), json!({"for": span()})), "for"),
        ),
        ("wait", "Let time pass", span()),
        (
            "settle",
            "Wait until the cluster has settled, and judge it",
            or_nothing(object(json!({"within": span()}), "")),
        ),
    ];
    verbs
        .into_iter()
        .map(|(verb, meaning, body)| (verb, with(json!({"description": meaning}), body)))
        .collect()
}

fn query() -> Value {
    with(texts("apiVersion kind name where condition each that"), json!({"count": count()}))
}

fn variables() -> Value {
    let fact = json!({"nodes": one_of(["count", "gpus", "gpusPerNode", "tpusPerNode", "efaPerNode"]), "instanceType": text()});
    map(json!({"anyOf": [{"type": ["string", "number", "boolean"]}, object(fact, "nodes")]}))
}

fn object(properties: Value, required: &str) -> Value {
    json!({"type": "object", "properties": properties, "required": required.split_whitespace().collect_vec(), "additionalProperties": false})
}

fn with(mut fields: Value, more: Value) -> Value {
    json_patch::merge(&mut fields, &more);
    fields
}

fn texts(fields: &str) -> Value {
    fields.split(' ').map(|field| (field, text())).collect()
}

fn one_of(values: impl Serialize) -> Value {
    json!({"enum": values})
}

fn list(items: Value) -> Value {
    json!({"type": "array", "items": items})
}

fn map(values: Value) -> Value {
    json!({"type": "object", "additionalProperties": values})
}

fn text() -> Value {
    json!({"type": "string"})
}

fn flag() -> Value {
    json!({"type": "boolean"})
}

fn count() -> Value {
    json!({"type": "integer", "minimum": 0})
}

fn span() -> Value {
    json!({"type": "string", "pattern": "^[0-9]", "examples": ["90s", "5m"]})
}
