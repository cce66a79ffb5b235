//! The clouds have more machines and devices than the catalogue. This module sets aside what a pod
//! asks of those, so that the rest can still be checked.

use chipless_core::{
    catalogue::{Hardware, Machine, keys},
    fleet::{Host, Pool},
    input::Document,
    manifest::{FoundTemplate, LabelRequirement, Operator, PodRequirements},
};
use itertools::Itertools;
use serde_json::json;

use crate::Review;

const REQUIRED_AFFINITY: &str = "requiredDuringSchedulingIgnoredDuringExecution";

/// Returns the template without the labels and resources that the catalogue lacks.
pub fn set_aside(
    pods: &FoundTemplate<'_>,
    template: &Document,
    requirements: &PodRequirements,
    review: &mut Review,
) -> Document {
    let hardware = Machine::all().iter().map(|machine| Hardware {
        machine,
        shape: requirements.shape().filter(|shape| shape.machine == machine),
    });
    let node_labels = hardware
        .flat_map(|hardware| Host::of_unit(Pool::of("any".into(), hardware, 1).into(), 0).next())
        .map(|host| host.labels())
        .collect_vec();
    let is_of_a_slice = |key: &str| {
        requirements.wants_tpus() && [keys::TPU_ACCELERATOR, keys::TPU_TOPOLOGY].contains(&key)
    };
    let is_unknown = |wanted: &LabelRequirement| {
        if keys::describes_hardware(&wanted.key) {
            !is_of_a_slice(&wanted.key)
                && !node_labels.iter().any(|labels| wanted.is_met_by(labels))
        } else {
            matches!(wanted.operator, Operator::Gt | Operator::Lt) || &*wanted.key == keys::HOSTNAME
        }
    };
    let (unknown, known): (Vec<_>, Vec<_>) =
        requirements.node_requirements().partition(|wanted| is_unknown(wanted));
    let (of_hardware, of_nodes): (Vec<&LabelRequirement>, Vec<_>) =
        known.into_iter().partition(|wanted| keys::describes_hardware(&wanted.key));
    for wanted in of_nodes {
        if wanted.operator == Operator::In && !keys::SET_BY_KUBELET.contains(&&*wanted.key) {
            review.add_assumption(format!("the nodes of {} have {wanted}", pods.name));
        }
    }
    let requested = requirements.requests.iter().map(|(name, _)| name.as_str());
    let mut resources =
        requested.filter(|name| name.contains('/') && !keys::DEVICES.contains(name)).collect_vec();
    if unknown.is_empty() && resources.is_empty() {
        return template.clone();
    }
    let all = unknown
        .iter()
        .map(ToString::to_string)
        .chain(resources.iter().map(ToString::to_string))
        .join(", ");
    review.mark_unchecked_if_accelerated(format!(
        "the pods of {} need a machine with {all}, and the catalogue has none",
        pods.name
    ));

    // A machine that is not in the catalogue may have more CPU, memory and EFA than any that is.
    if of_hardware.is_empty() && unknown.iter().any(|wanted| keys::describes_hardware(&wanted.key))
    {
        resources.extend([keys::CPU, keys::MEMORY, keys::EFA]);
    }
    let mut template = without_resources(template, &resources);
    for wanted in requirements.selector.iter().filter(|wanted| is_unknown(wanted)) {
        template = template.merged(&json!({"spec": {"nodeSelector": {&*wanted.key: null}}}));
    }
    let terms = requirements
        .affinity
        .iter()
        .map(|term| term.iter().filter(|wanted| !is_unknown(wanted)).collect_vec());
    let terms = terms.map(|term| json!({"matchExpressions": term})).collect_vec();
    if terms.is_empty() {
        return template;
    }
    let node_affinity = json!({REQUIRED_AFFINITY: {"nodeSelectorTerms": terms}});
    template.merged(&json!({"spec": {"affinity": {"nodeAffinity": node_affinity}}}))
}

fn without_resources(node: &Document, names: &[&str]) -> Document {
    node.map(|key, child| {
        Some(match key {
            "limits" | "requests" => {
                child.map(|name, amount| (!names.contains(&name)).then(|| amount.clone()))
            }
            _ => without_resources(child, names),
        })
    })
}
