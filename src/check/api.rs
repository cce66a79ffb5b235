//! What the API server would refuse, by the types of Kubernetes' own API, and what is misspelt.

use itertools::Itertools;
use k8s_openapi::api::core::v1::PodTemplateSpec;

use super::{WORKLOADS, pods::Pods};
use crate::{
    input::{Document, InputError},
    manifest::{is_label_key, is_label_value},
};

/// The fields whose loss would change the answer. Others may be newer than chipless, and are let be.
const FIELDS: &str = "containers initContainers nodeSelector affinity nodeAffinity tolerations resources limits requests \
    template restartPolicy replicas minReplicas maxReplicas numOfHosts groupName headGroupSpec workerGroupSpecs \
    rayStartParams enableInTreeAutoscaling autoscalerOptions idleTimeoutSeconds rayClusterSpec rayClusterConfig \
    parallelism completions completionMode replicatedJobs";
/// Real fields that are close to one of those.
const LOOKALIKES: &str = "resource request container templates restartPolicies nodeSelectorTerms";
/// Maps whose keys are the user's own words.
const FREE_FORM: &str = "labels annotations matchLabels selector nodeSelector limits requests rayStartParams \
    volumeAttributes status managedFields";
const QUANTITIES: &str = "limits requests overhead sizeLimit divisor";

pub fn check_spelling(object: &Document) -> Result<(), InputError> {
    let kind = object.near("kind");
    match kind.as_str().and_then(|kind| slip_of(kind, WORKLOADS)) {
        Some(meant) => Err(kind.error(format!("unknown kind: did you mean `{meant}`?"))),
        None if kind
            .as_str()
            .is_some_and(|it| it.contains(|c: char| !c.is_ascii_alphanumeric())) =>
        {
            Err(kind.error("a kind is ASCII letters and digits"))
        }
        None => check_fields(object),
    }
}

pub fn check_name(object: &Document) -> Result<(), InputError> {
    // The parts of a name may be longer than a label, and a template's expression may stay in it.
    let is_valid = |name: &str| {
        let is_a_part = |part: &str| {
            part.chars().all(|c| matches!(c, 'a'..='z' | '0'..='9' | '-'))
                && !part.is_empty()
                && part.trim_matches('-') == part
        };
        name.contains("{{") || (name.len() <= 253 && name.split('.').all(is_a_part))
    };
    match object.get("metadata.name").filter(|name| !name.as_str().is_some_and(is_valid)) {
        Some(name) => Err(name.error("a name is lower-case letters, digits, dashes and dots")),
        None => Ok(()),
    }
}

fn check_fields(node: &Document) -> Result<(), InputError> {
    for (key, value) in node.entries().iter().filter(|(key, _)| !lists(FREE_FORM, key)) {
        let is_a_lookalike =
            lists(LOOKALIKES, key) && value.entries().is_empty() && value.items().is_empty();
        if let Some(meant) = slip_of(key, FIELDS).filter(|_| !is_a_lookalike) {
            return Err(value.error(format!("unknown field `{key}`: did you mean `{meant}`?")));
        }
        check_fields(value)?;
    }
    node.items().iter().try_for_each(check_fields)
}

fn slip_of(word: &str, options: &'static str) -> Option<&'static str> {
    let is_close = |option: &&str| {
        let slips = strsim::damerau_levenshtein(&word.to_lowercase(), &option.to_lowercase());
        slips <= usize::from(option.len() > 6) + usize::from(option.len() > 16)
    };
    options.split_whitespace().find(is_close).filter(|_| !lists(options, word))
}

pub fn check_types(template: &Document) -> Result<(), InputError> {
    let parts = template
        .map(|key, part| ["metadata", "spec"].contains(&key).then(|| without_quantities(part)));
    parts.parse::<PodTemplateSpec>()?;
    for (key, value) in ["spec.nodeSelector", "metadata.labels"]
        .into_iter()
        .filter_map(|it| template.get(it))
        .flat_map(Document::entries)
    {
        if !is_label_key(key) || !value.as_str().is_none_or(is_label_value) {
            return Err(
                value.error("a label is letters, digits, dashes, dots and underscores, 63 at most")
            );
        }
    }
    let pods = Pods::all_in(template);
    let names =
        pods.iter().flat_map(Pods::containers).filter_map(|container| container.get("name"));
    match names.duplicates_by(|name| name.as_str()).next() {
        Some(twin) => Err(twin.error("another container has this name")),
        None => Ok(()),
    }
}

/// The API takes numbers for them, which its Rust types do not. chipless reads them itself.
fn without_quantities(node: &Document) -> Document {
    node.map(|key, child| (!lists(QUANTITIES, key)).then(|| without_quantities(child)))
}

fn lists(words: &str, word: &str) -> bool {
    words.split_whitespace().contains(&word)
}
