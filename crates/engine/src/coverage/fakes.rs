//! These are the gaps of the fake kubelets and the fake Ray, which sim and hollow share.

use chipless_core::{
    action::Action,
    input::Document,
    manifest::{Manifest, containers_in, pod_specs_in},
    ray,
    ray::{RayAction, is_fault_tolerant},
    units::{Quantity, Resources},
};
use itertools::Itertools;

use super::Gaps;
use crate::scenario::{DeferredAction, Instruction, Scenario, Step};

/// These environment variables change what a Ray node reports about itself.
const NODE_VARIABLES: [&str; 4] =
    ["TPU_NAME", "TPU_WORKER_ID", "TPU_ACCELERATOR_TYPE", "RAY_OVERRIDE_RESOURCES"];

pub(super) fn find(scenario: &Scenario, gaps: &mut Gaps) {
    for manifest in scenario.manifests() {
        in_manifest(manifest, gaps);
        if let Some((_, spec)) = manifest.ray_spec()
            && is_fault_tolerant(&manifest.document, spec)
            && may_lose_a_head(scenario)
        {
            gaps.add(spec.place(), "the loss of a head under GCS fault tolerance");
        }
    }
    for (step, request) in scenario.ray_requests() {
        for (name, _) in request.iter() {
            if name.starts_with("node:") || name == "object_store_memory" {
                gaps.add(&step.place, format!("Ray's own resource {name}"));
            }
        }
    }
    in_gpu_shares(scenario, gaps);
}

pub(super) fn in_manifest(manifest: &Manifest, gaps: &mut Gaps) {
    for pod in pod_specs_in(&manifest.document) {
        gaps.add_field_if_set(pod, "readinessGates");
        for container in pod.list("containers") {
            gaps.add_field_if_set(container, "restartPolicyRules");
        }
    }
    let Some((_, spec)) = manifest.ray_spec() else { return };
    for field in ["command", "args", "envFrom"] {
        gaps.add_field_if_set(spec, &format!("autoscalerOptions.{field}"));
    }
    for variable in spec.list("autoscalerOptions.env") {
        if variable.text("name").is_some_and(|name| name.contains("AUTOSCALER")) {
            gaps.add_field_if_set(variable, "valueFrom");
        }
    }
    for group in spec.list("workerGroupSpecs").iter().chain(spec.get("headGroupSpec")) {
        in_ray_group(group, gaps);
    }
}

fn in_ray_group(group: &Document, gaps: &mut Gaps) {
    for (flag, value) in group.fields("rayStartParams") {
        // These flags are misspelt, so the real Ray would not start.
        if flag.contains('_') || flag.starts_with('-') || ["num-cpu", "num-gpu"].contains(&&**flag)
        {
            gaps.add(value.place(), format!("the flag `{flag}`"));
        }
    }
    let containers = group.get("template.spec").into_iter().flat_map(containers_in);
    for variable in containers.flat_map(|container| container.list("env")) {
        if let Some(name) = variable.text("name").filter(|name| NODE_VARIABLES.contains(name)) {
            gaps.add(variable.place(), format!("a container's own {name}"));
        }
    }
    if let Some(container) = group.list("template.spec.containers").first() {
        let words = container.list("command").iter().chain(container.list("args"));
        if words.filter_map(Document::as_str).join(" ").contains("ray start") {
            gaps.add(container.place(), "a container's own `ray start`");
        }
    }
}

/// The fake GCS adds up a node's GPUs, but Ray fills them one by one. The results agree only if
/// each node has one GPU, or if all requests are for the same share and it divides a GPU evenly.
fn in_gpu_shares(scenario: &Scenario, gaps: &mut Gaps) {
    let mut templates = scenario.manifests().flat_map(Manifest::templates);
    if !templates.any(|template| template.ray_resources.get(ray::GPU) > Some(&Quantity::whole(1))) {
        return;
    }
    let requests = || {
        scenario
            .ray_requests()
            .filter(|(step, request)| holds_resources(step) && request.has(ray::GPU))
    };
    let are_alike = requests().map(|(_, request)| request.get(ray::GPU)).all_equal();
    let is_a_share = |request: &Resources| request.get(ray::GPU).milli() % 1000 != 0;
    for (step, request) in requests().filter(|(_, request)| is_a_share(request)) {
        if ray::footprint(request) != *request {
            gaps.add(&step.place, "a share of a GPU that does not divide it evenly");
        } else if !are_alike {
            gaps.add(&step.place, "a share of a GPU beside requests of another size");
        }
    }
}

/// Returns whether a step's requests take resources on a node, and do not only ask for capacity.
fn holds_resources(step: &Step) -> bool {
    match step.ray_action() {
        Some(RayAction::Create(_)) => true,
        Some(RayAction::RequestResources { .. } | RayAction::End(_)) | None => false,
    }
}

fn may_lose_a_head(scenario: &Scenario) -> bool {
    let clusters = || scenario.ray_clusters();
    let is_edited = !clusters().map(|cluster| &cluster.name).all_unique();
    (is_edited && clusters().any(|cluster| cluster.suspended || cluster.recreates_pods))
        || clusters().any(|cluster| cluster.head.behaviour.exit.is_some())
        || scenario.steps.iter().any(may_end_a_head_pod)
}

fn may_end_a_head_pod(step: &Step) -> bool {
    match &step.instruction {
        Instruction::Act(action) => match action {
            Action::Delete { kind, .. } => kind.is("Pod"),
            Action::Script(..) | Action::Intervene(_) => true,
            Action::Apply(_) | Action::Patch { .. } | Action::Scale(..) | Action::Ray(_) => false,
        },
        Instruction::Deferred(action) => match action {
            DeferredAction::DeletePods { pods, .. } => pods.group.is_none(),
            DeferredAction::InjectFault { fault, .. } => !fault.kind.is_cluster_wide(),
            DeferredAction::Apply { .. } | DeferredAction::Repair { .. } => false,
        },
        Instruction::Expect { .. }
        | Instruction::Hold { .. }
        | Instruction::Wait(_)
        | Instruction::Settle { .. } => false,
    }
}
