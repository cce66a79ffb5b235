//! Checks a workload against the ResourceQuotas of its namespace, as if nothing else ran there.

use chipless_core::{
    catalogue::keys,
    input::Document,
    manifest::{FoundTemplate, Manifest, PodSpec, ResourceRequirements, pod_templates_in},
    ray::WorkerGroup,
    units::{Quantity, Resources},
};
use itertools::Itertools;

use crate::{Code, Problem, Review, neighbours::Neighbours, rollout::Surge};

/// One entry of a quota's `hard`.
struct Bound<'a> {
    quota: &'a str,
    key: &'a str,
    /// This is `requests` or `limits`.
    side: &'a str,
    resource: &'a str,
    at: &'a Document,
}

pub fn check(manifest: &Manifest, neighbours: Neighbours<'_>, review: &mut Review) {
    for quota in neighbours.in_namespace("ResourceQuota") {
        let name = quota.text("metadata.name").unwrap_or_default();
        if quota.get("spec.scopes").or(quota.get("spec.scopeSelector")).is_some() {
            review.add_assumption(format!("the ResourceQuota {name}, which has scopes, admits it"));
            continue;
        }
        let templates = pod_templates_in(&manifest.document);
        for bound in
            quota.fields("spec.hard").iter().filter_map(|(key, at)| Bound::new(name, key, at))
        {
            let unstated = bound.unstated_in(&templates);
            if let Some(problem) = unstated.or_else(|| bound.excess_of(manifest, &templates)) {
                review.add_problem(problem);
            }
        }
    }
}

impl<'a> Bound<'a> {
    fn new(quota: &'a str, key: &'a str, at: &'a Document) -> Option<Self> {
        let (side, resource) = match key.split_once('.') {
            _ if key == "count/pods" => ("requests", keys::PODS),
            Some((side @ ("requests" | "limits"), resource)) => (side, resource),
            _ => ("requests", key),
        };
        // Kubernetes counts an extended resource only under `requests.`.
        let is_counted = !keys::is_extended(resource) || key.starts_with("requests.");
        is_counted.then_some(Self { quota, key, side, resource, at })
    }

    fn error(&self, at: &Document, cause: String) -> Problem {
        let fix = format!("change the pods, or the ResourceQuota ({})", self.at.place());
        Problem::error(Code::Quota, at, cause, fix)
    }

    /// A quota on CPU or memory makes each container state it. A limit is the default of a request.
    fn unstated_in(&self, templates: &[FoundTemplate<'_>]) -> Option<Problem> {
        let Self { quota, side, resource, .. } = *self;
        let is_compulsory = [keys::CPU, keys::MEMORY].contains(&resource);
        let paths = [side, "limits"].map(|side| format!("resources.{side}.{resource}"));
        let mut containers = templates.iter().flat_map(FoundTemplate::containers);
        let container = containers
            .find(|it| is_compulsory && paths.iter().all(|path| it.get(path).is_none()))?;
        let cause = format!(
            "the ResourceQuota {quota} refuses a container that states no {side}.{resource}"
        );
        Some(self.error(container, cause))
    }

    /// Finds too many pods: as they are declared, during a rollout, or at an autoscaler's maximum.
    fn excess_of(&self, manifest: &Manifest, templates: &[FoundTemplate<'_>]) -> Option<Problem> {
        let Self { quota, key, .. } = *self;
        let (object, most) = (&manifest.document, self.at.parse::<Quantity>().ok()?);
        let excess = |count: &dyn Fn(&FoundTemplate<'_>) -> u64| {
            let amounts =
                templates.iter().map(|it| self.of_one(manifest, it).times(count(it))).collect_vec();
            let total = amounts.iter().sum::<Resources>().get(self.resource);
            (total > most).then(|| {
                format!(
                    "its pods need {total} of {key}, and the ResourceQuota {quota} allows {most}"
                )
            })
        };
        let declared = |pods: &FoundTemplate<'_>| pods.pods().unwrap_or(1);
        let autoscaled = manifest.ray_cluster.as_ref().filter(|it| it.autoscaling.is_some());
        let largest = |pods: &FoundTemplate<'_>| {
            // A group without a maximum is meant to stop where the quota does.
            let group = autoscaled
                .and_then(|it| it.group(&pods.name))
                .filter(|it| it.max < WorkerGroup::NO_MAXIMUM);
            group.map_or(declared(pods), |it| it.pods_for(it.max) as u64)
        };
        let spec = object.get_or_ancestor("spec");
        if let Some(cause) = excess(&declared) {
            Some(self.error(spec, cause))
        } else if let Some(cause) = excess(&largest) {
            Some(self.error(spec, format!("at their maximum, {cause}")).fatal_if(false))
        } else {
            let surge = Surge::of(manifest)?;
            excess(&|pods| surge.pods_of(pods))?;
            Some(surge.warning(object, &format!("the ResourceQuota {quota}")))
        }
    }

    /// Returns what one pod counts for.
    fn of_one(&self, manifest: &Manifest, pods: &FoundTemplate<'_>) -> Resources {
        let Ok(Some(spec)) = pods.template.optional::<PodSpec>("spec") else {
            return Resources::default();
        };
        let mut amounts = match self.side {
            "limits" => spec.limits(),
            _ => spec.requests(),
        };
        // KubeRay adds the autoscaler to the head. By default, its limits are its requests.
        if let Some((cluster, ray)) = manifest
            .ray_spec()
            .filter(|(cluster, _)| cluster.autoscaling.is_some() && pods.is_a_ray_head())
        {
            amounts += &match ray.optional::<ResourceRequirements>("autoscalerOptions.resources") {
                Ok(Some(own)) if self.side == "limits" => own.limits,
                _ => cluster.head.requirements.requests.minus(&spec.requests()),
            };
        }
        amounts.set(keys::PODS, Quantity::whole(1));
        amounts
    }
}
