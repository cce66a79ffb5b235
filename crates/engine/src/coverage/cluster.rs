//! These are the gaps of hollow and kind, whose controllers are real.

use std::sync::Arc;

use chipless_core::{
    action::{Action, Intervention},
    catalogue::keys,
    driver::BackendName,
    fleet::{Fault, FaultKind, Pool},
    input::Document,
    manifest::{Kind, Manifest, containers_in, pod_specs_in},
    stack::AddOn,
};
use itertools::Itertools;

use super::Gaps;
use crate::scenario::{DeferredAction, Instruction, Scenario};

pub(super) fn find_on_hollow(scenario: &Scenario, gaps: &mut Gaps) {
    let has_volumes = scenario.applies("PersistentVolume");
    for manifest in scenario.manifests() {
        let object = &manifest.document;
        if manifest.wraps_a_cluster()
            && let Some((_, spec)) = manifest.ray_spec()
        {
            // The fake dashboard finds a cluster by the usual name of its Service.
            gaps.add_field_if_set(spec, "headGroupSpec.headService.metadata.name");
        }
        if let Some((_, spec)) = manifest.ray_spec() {
            // The fake GCS lists no drivers, so Ray would never find the cluster idle.
            gaps.add_field_if_set(spec, "idleTerminationOptions");
        }
        let has_ephemeral_volume = |pod: &&Document| {
            pod.list("volumes").iter().any(|volume| volume.get("ephemeral").is_some())
        };
        let needs_a_volume = &*manifest.kind.name == "PersistentVolumeClaim"
            || !object.list("spec.volumeClaimTemplates").is_empty()
            || pod_specs_in(object).iter().any(has_ephemeral_volume);
        if needs_a_volume && !has_volumes {
            gaps.add(object.place(), "a provisioner of volumes");
        }
    }
    for controller in scenario.stack.controllers.iter().filter(|own| own.program.is_none()) {
        gaps.add_unplaced(format!("your controller {}, which has no `program`", controller.name));
    }
    find_on_any_cluster(BackendName::Hollow, scenario, gaps);
}

pub(super) fn find_on_kind(scenario: &Scenario, gaps: &mut Gaps) {
    for pool in scenario.fleet.pools.iter().map(|pool| &pool.spec) {
        if pool.autoscale.is_some() || pool.provisioning_delay.or(pool.device_delay).is_some() {
            gaps.add_unplaced(format!("nodes that come and go, as in pool {}", pool.name));
        }
    }
    for step in &scenario.steps {
        if let Some(what) = unplayable_on_kind(&step.instruction) {
            gaps.add(&step.place, what);
        }
    }
    for manifest in scenario.manifests() {
        if let Some(what) = lost_by_shrinking(manifest) {
            gaps.add(manifest.document.place(), what);
        }
        // Admission removes these requests, because a real node has only the laptop's disk.
        let containers = pod_specs_in(&manifest.document).into_iter().flat_map(containers_in);
        let sides = containers.flat_map(|container| container.fields("resources"));
        for (name, amount) in sides.flat_map(|(_, amounts)| amounts.entries()) {
            let is_stated = |pool: &Arc<Pool>| pool.hardware.machine.knows_amount_of(name);
            if keys::is_storage(name) && scenario.fleet.pools.iter().any(is_stated) {
                gaps.add(amount.place(), format!("a pool's limit on {name}"));
            }
        }
    }
    find_on_any_cluster(BackendName::Kind, scenario, gaps);
}

/// Describes the part of a step that the kind backend cannot play.
fn unplayable_on_kind(instruction: &Instruction) -> Option<&'static str> {
    let unplayable_fault =
        |fault: &Fault| (fault.kind == FaultKind::StockOut).then_some("a stock-out");
    match instruction {
        Instruction::Act(action) => match action {
            Action::Script(..) => Some("scripted containers"),
            Action::Intervene(Intervention::Resize { .. }) => Some("a pool's resizing"),
            Action::Intervene(Intervention::InjectFault { fault, .. }) => unplayable_fault(fault),
            Action::Intervene(Intervention::DeletePods { .. } | Intervention::Repair { .. })
            | Action::Apply(_)
            | Action::Patch { .. }
            | Action::Delete { .. }
            | Action::Scale(..)
            | Action::Ray(_) => None,
        },
        Instruction::Deferred(action) => match action {
            DeferredAction::InjectFault { fault, .. } => unplayable_fault(fault),
            DeferredAction::Apply { .. }
            | DeferredAction::DeletePods { .. }
            | DeferredAction::Repair { .. } => None,
        },
        Instruction::Expect { .. }
        | Instruction::Hold { .. }
        | Instruction::Wait(_)
        | Instruction::Settle { .. } => None,
    }
}

/// Returns a kind that neither Kubernetes, KubeRay, an add-on nor the scenario itself defines.
pub(super) fn undefined_kind(scenario: &Scenario) -> Option<Kind> {
    if scenario.stack.controllers.iter().any(|controller| controller.crds.is_some()) {
        return None;
    }
    scenario.named_kinds().find(|kind| {
        let group = kind.group();
        let is_built_in =
            !group.contains('.') || (group.ends_with(".k8s.io") && !group.starts_with("gateway."));
        let is_defined =
            || scenario.manifests().any(|crd| crd.document.text("spec.group") == Some(group));
        !is_built_in && group != "ray.io" && AddOn::serving(group).is_none() && !is_defined()
    })
}

fn find_on_any_cluster(backend: BackendName, scenario: &Scenario, gaps: &mut Gaps) {
    let hosts = scenario.most_hosts();
    let limit = backend.max_hosts();
    if hosts > limit {
        gaps.add_unplaced(format!("a fleet of {hosts} hosts ({limit} at most)"));
    }
    let mut namespaces =
        scenario.manifests().filter_map(|manifest| manifest.document.text("metadata.namespace"));
    let spans_namespaces = !namespaces.all_equal();
    for Manifest { kind, document, .. } in scenario.manifests() {
        let what = match &*kind.name {
            "ResourceQuota" if spans_namespaces => {
                "a ResourceQuota among objects of several namespaces"
            }
            "HorizontalPodAutoscaler" => "the metrics that a HorizontalPodAutoscaler needs",
            _ => continue,
        };
        gaps.add(document.place(), what);
    }
}

/// Describes a bound that would miss a pod on kind. Admission removes a pod's disk and huge pages,
/// and leaves it in the class BestEffort.
fn lost_by_shrinking(Manifest { kind, document, .. }: &Manifest) -> Option<String> {
    let bounds = match &*kind.name {
        "ResourceQuota" => {
            let listed = document.list("spec.scopes").iter().filter_map(Document::as_str);
            let selector = document.list("spec.scopeSelector.matchExpressions");
            let mut scopes =
                listed.chain(selector.iter().filter_map(|term| term.text("scopeName")));
            if let Some(scope) = scopes.find(|scope| scope.ends_with("BestEffort")) {
                return Some(format!("a {kind} with the scope {scope}"));
            }
            document.fields("spec.hard").iter().collect_vec()
        }
        "LimitRange" => {
            let fields = document.list("spec.limits").iter().flat_map(Document::entries);
            fields.flat_map(|(_, amounts)| amounts.entries()).collect_vec()
        }
        _ => return None,
    };
    let mut resources = bounds
        .iter()
        .map(|(key, _)| key.trim_start_matches("requests.").trim_start_matches("limits."));
    let resource = resources.find(|resource| keys::is_storage(resource))?;
    Some(format!("a {kind} on {resource}"))
}
