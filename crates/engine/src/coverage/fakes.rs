//! What the fake kubelets and the fake Ray get wrong, on sim and on hollow.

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
use crate::scenario::{DeferredAction, Scenario, Verb};

/// Variables that change how a Ray node presents itself.
const NODE_VARIABLES: [&str; 4] =
    ["TPU_NAME", "TPU_WORKER_ID", "TPU_ACCELERATOR_TYPE", "RAY_OVERRIDE_RESOURCES"];

pub fn find(scenario: &Scenario, gaps: &mut Gaps) {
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
        let names = request.iter().map(|(name, _)| name);
        for name in names.filter(|name| name.starts_with("node:") || *name == "object_store_memory")
        {
            gaps.add(&step.place, format!("Ray's own resource {name}"));
        }
    }
    in_gpu_shares(scenario, gaps);
}

pub fn in_manifest(manifest: &Manifest, gaps: &mut Gaps) {
    for pod in pod_specs_in(&manifest.document) {
        gaps.field(pod, "activeDeadlineSeconds");
        gaps.field(pod, "readinessGates");
        for container in pod.list("containers") {
            gaps.field(container, "restartPolicyRules");
        }
    }
    let Some((_, spec)) = manifest.ray_spec() else { return };
    for field in ["command", "args", "envFrom"] {
        gaps.field(spec, &format!("autoscalerOptions.{field}"));
    }
    for variable in spec.list("autoscalerOptions.env") {
        if variable.text("name").is_some_and(|name| name.contains("AUTOSCALER")) {
            gaps.field(variable, "valueFrom");
        }
    }
    for group in spec.list("workerGroupSpecs").iter().chain(spec.get("headGroupSpec")) {
        in_ray_group(group, gaps);
    }
}

fn in_ray_group(group: &Document, gaps: &mut Gaps) {
    for (flag, value) in group.fields("rayStartParams") {
        // Misspelt, so that Ray would not start.
        if flag.contains('_') || flag.starts_with('-') || ["num-cpu", "num-gpu"].contains(&&**flag)
        {
            gaps.add(value.place(), format!("the flag `{flag}`"));
        }
    }
    let containers = group.get("template.spec").into_iter().flat_map(containers_in);
    for variable in containers.flat_map(|it| it.list("env")) {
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

/// The fake GCS adds up a node's GPUs, where Ray fills them one by one. That is the same only
/// with one GPU to a node, or if all requests are one share that divides a GPU evenly.
fn in_gpu_shares(scenario: &Scenario, gaps: &mut Gaps) {
    let mut templates = scenario.manifests().flat_map(Manifest::templates);
    if !templates.any(|it| it.ray_resources.get(ray::GPU) > Some(&Quantity::whole(1))) {
        return;
    }
    let is_placed = |verb: &Verb| matches!(verb, Verb::Act(Action::Ray(RayAction::Create(_))));
    let requests =
        || scenario.ray_requests().filter(|(step, it)| is_placed(&step.verb) && it.has(ray::GPU));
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

fn may_lose_a_head(scenario: &Scenario) -> bool {
    let is_edited = !scenario.ray_clusters().map(|cluster| &cluster.name).all_unique();
    let ends_by_itself =
        scenario.ray_clusters().any(|cluster| cluster.head.behaviour.exit.is_some());
    (is_edited && scenario.ray_clusters().any(|it| it.suspended || it.recreates_pods))
        || ends_by_itself
        || scenario.steps.iter().any(|step| match &step.verb {
            Verb::Deferred(DeferredAction::DeletePods { pick, .. }) => pick.group.is_none(),
            Verb::Deferred(DeferredAction::Break { fault, .. }) => !fault.kind.is_cluster_wide(),
            Verb::Act(Action::Delete { kind, .. }) => kind.is("Pod"),
            Verb::Act(Action::Script(..) | Action::Intervene(_)) => true,
            _ => false,
        })
}
