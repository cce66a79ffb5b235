//! What hollow and kind lack, though their controllers are real.

use chipless_core::{
    action::{Action, Intervention},
    driver::BackendName,
    fleet::FaultKind,
    input::Document,
    manifest::{Kind, Manifest, pod_specs_in},
    stack::AddOn,
};
use itertools::Itertools;

use super::Gaps;
use crate::scenario::{DeferredAction, Scenario, Verb};

pub fn find_on_hollow(scenario: &Scenario, gaps: &mut Gaps) {
    let has_volumes = scenario.applies("PersistentVolume");
    for manifest in scenario.manifests() {
        let object = &manifest.document;
        if manifest.kind.group() == "ray.io" && !manifest.kind.is("RayCluster") {
            let what = format!("Ray's dashboard, which {} {} needs", manifest.kind, manifest.name);
            gaps.add(object.place(), what);
        }
        let is_ephemeral =
            |pod: &&Document| pod.list("volumes").iter().any(|it| it.get("ephemeral").is_some());
        let makes_claims = &*manifest.kind.name == "PersistentVolumeClaim"
            || !object.list("spec.volumeClaimTemplates").is_empty()
            || pod_specs_in(object).iter().any(is_ephemeral);
        if makes_claims && !has_volumes {
            gaps.add(object.place(), "a provisioner of volumes");
        }
    }
    on_any_cluster(BackendName::Hollow, scenario, gaps);
}

pub fn find_on_kind(scenario: &Scenario, gaps: &mut Gaps) {
    for pool in scenario.fleet.pools.iter().map(|pool| &pool.spec) {
        if pool.autoscale.is_some() || pool.provisioning_delay.or(pool.device_delay).is_some() {
            gaps.add_unplaced(format!("nodes that come and go, as in pool {}", pool.name));
        }
    }
    for step in &scenario.steps {
        match &step.verb {
            Verb::Act(Action::Script(..)) => gaps.add(&step.place, "scripted containers"),
            Verb::Act(Action::Intervene(Intervention::Resize { .. })) => {
                gaps.add(&step.place, "a pool's resizing")
            }
            Verb::Deferred(DeferredAction::Break { fault, .. })
                if fault.kind == FaultKind::StockOut =>
            {
                gaps.add(&step.place, "a stock-out")
            }
            _ => {}
        }
    }
    for manifest in
        scenario.manifests().filter(|it| it.wraps_a_cluster() && scenario.names_a_ray_cluster())
    {
        let Manifest { kind, name, document, .. } = manifest;
        gaps.add(
            document.place(),
            format!("steps for the cluster of {kind} {name}, whose name KubeRay makes up"),
        );
    }
    on_any_cluster(BackendName::Kind, scenario, gaps);
}

/// A kind that neither Kubernetes, KubeRay, an add-on nor the scenario itself defines.
pub fn kind_of_no_known_api(scenario: &Scenario) -> Option<Kind> {
    let mut kinds = scenario.written_kinds().into_iter().chain(scenario.queried_kinds());
    kinds.find(|kind| {
        let group = kind.group();
        let is_built_in =
            !group.contains('.') || (group.ends_with(".k8s.io") && !group.starts_with("gateway."));
        let is_defined =
            || scenario.manifests().any(|it| it.document.text("spec.group") == Some(group));
        !is_built_in && group != "ray.io" && AddOn::serving(group).is_none() && !is_defined()
    })
}

fn on_any_cluster(backend: BackendName, scenario: &Scenario, gaps: &mut Gaps) {
    let (hosts, limit) = (scenario.most_hosts(), backend.max_hosts());
    if hosts > limit {
        gaps.add_unplaced(format!("a fleet of {hosts} hosts ({limit} at most)"));
    }
    let mut named =
        scenario.manifests().filter_map(|manifest| manifest.document.text("metadata.namespace"));
    let spans_namespaces = !named.all_equal();
    for Manifest { kind, document, .. } in scenario.manifests() {
        // Admission moves a pod's CPU and memory to resources of chipless's own.
        let is_moved = |name: &str| {
            let name = name.trim_start_matches("requests.").trim_start_matches("limits.");
            ["cpu", "memory", "ephemeral-storage"].contains(&name)
        };
        let what = match &*kind.name {
            "ResourceQuota" if spans_namespaces => {
                "a ResourceQuota among objects of several namespaces"
            }
            "ResourceQuota"
                if document.fields("spec.hard").iter().any(|(name, _)| is_moved(name)) =>
            {
                "a ResourceQuota on CPU, memory or disk"
            }
            "LimitRange" => "a LimitRange",
            "HorizontalPodAutoscaler" => "the metrics that a HorizontalPodAutoscaler needs",
            _ => continue,
        };
        gaps.add(document.place(), what);
    }
}
