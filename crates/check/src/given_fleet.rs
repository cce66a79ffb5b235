//! Checks a workload against the fleet that `--fleet` gives, without playing it. No other hardware
//! exists then.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use chipless_core::{
    catalogue::{Provider, keys},
    fleet::{Fleet, Host, Node, REPLICA_CAP, UnschedulableReason},
    manifest::{FoundTemplate, Manifest, PodRequirements},
    ray::WorkerGroup,
    units::{Name, Resources, counted},
};
use itertools::Itertools;

use crate::{Code, Problem, Review, fit, placement, workload::Pods};

pub const FIX_THE_FLEET: &str = "give the fleet such a pool, or make the one it has larger";

pub struct GivenFleet {
    pub fleet: Fleet,
    /// The nodes when every pool is at its largest. Each is asked, because a pod may select single
    /// hosts or slices of a pool.
    pub nodes: Vec<Node>,
    /// The values that the nodes have for each label.
    labels: BTreeMap<Name, BTreeSet<Name>>,
    is_beside_daemons: bool,
}

impl GivenFleet {
    pub fn new(fleet: Fleet) -> Self {
        let pools = fleet.all_pools().filter(|pool| !fleet.only_pools || !pool.is_system());
        let hosts = pools.flat_map(|pool| {
            (0..pool.largest_count()).flat_map(move |unit| Host::of_unit(pool.clone(), unit))
        });
        let nodes = hosts.map(|host| host.node()).collect_vec();
        let mut labels = BTreeMap::<_, BTreeSet<_>>::new();
        for (key, value) in nodes.iter().flat_map(|node| node.labels.all()) {
            labels.entry(key.clone()).or_default().insert(value.clone());
        }
        Self { fleet, nodes, labels, is_beside_daemons: false }
    }

    /// Returns the fleet without the room that the pods of some DaemonSets take.
    pub fn beside(&self, daemons: &[PodRequirements]) -> Self {
        let mut nodes = self.nodes.clone();
        // The nodes of a pool are all alike on sim, so there they lose the least that any does.
        let mut largest = BTreeMap::<Name, Resources>::new();
        for node in &mut nodes {
            node.allocatable = node.allocatable.minus(&node.used_by(daemons));
            largest
                .entry(node.host.pool.spec.name.clone())
                .or_default()
                .raise_to(&node.allocatable);
        }
        let mut fleet = self.fleet.clone();
        for pool in &mut fleet.pools {
            if let Some(allocatable) = largest.remove(&pool.spec.name) {
                Arc::make_mut(pool).allocatable = allocatable;
            }
        }
        Self { fleet, nodes, labels: self.labels.clone(), is_beside_daemons: true }
    }

    /// Returns whether the fleet was read from a list of Nodes, which shows neither the devices
    /// that DRA offers nor whether a pool can grow.
    pub fn is_a_node_list(&self) -> bool {
        self.fleet.pools.iter().any(|pool| pool.spec.hosts.is_some())
    }

    pub fn has_tpus_of_no_known_slice(&self) -> bool {
        self.fleet
            .pools
            .iter()
            .any(|it| it.hardware.shape.is_none() && it.allocatable.has(keys::TPU))
    }

    pub fn has_resource(&self, name: &str) -> bool {
        self.fleet.pools.iter().any(|pool| pool.allocatable.has(name))
    }

    pub fn label_keys(&self) -> impl Iterator<Item = &str> {
        self.labels.keys().map(Name::as_str)
    }

    pub fn values_of(&self, label: &str) -> impl Iterator<Item = &str> + use<'_> {
        self.labels.get(label).into_iter().flatten().map(Name::as_str)
    }

    /// Returns whether all the nodes that a pod could use say how much of a resource they have.
    pub fn knows_amount_of(&self, resource: &str, requirements: &PodRequirements) -> bool {
        self.nodes_for(requirements).all(|node| node.knows_amount_of(resource))
    }

    pub fn nodes_for<'a>(
        &'a self,
        requirements: &'a PodRequirements,
    ) -> impl Iterator<Item = &'a Node> {
        self.nodes
            .iter()
            .filter(|node| node.unschedulable_reason(requirements, Resources::NONE).is_none())
    }

    pub fn check_one_pod(
        &self,
        pods: &FoundTemplate<'_>,
        requirements: &PodRequirements,
        review: &mut Review,
    ) {
        let usable = self
            .nodes_for(requirements)
            .dedup_by(|a, b| a.host.pool.spec.name == b.host.pool.spec.name);
        let usable = usable.collect_vec();
        let Some(first) = usable.first() else {
            return review.add_problem(self.why_no_pool(pods, requirements));
        };
        for refusal in usable.iter().filter_map(|node| fit::refusal_by(node, pods, requirements)) {
            review.add_problem(refusal);
        }
        let is_written = |key: &str| {
            pods.template
                .list("spec.tolerations")
                .iter()
                .any(|it| it.text("key").is_none_or(|it| it == key))
        };
        let implied = first
            .taints
            .iter()
            .find(|it| requirements.requests.has(&it.key) && !is_written(&it.key));
        let is_on_gke = first.host.pool.hardware.machine.provider == Provider::Gke
            || first.labels.get(keys::NODE_POOL).is_some();
        if let Some(taint) = implied.filter(|_| !is_on_gke) {
            review.add_assumption(format!(
                "the cluster runs ExtendedResourceToleration, since {} does not tolerate {taint} itself",
                pods.name
            ));
        }
    }

    fn why_no_pool(&self, pods: &FoundTemplate<'_>, requirements: &PodRequirements) -> Problem {
        // The system pool is the least likely to be meant, so it comes last.
        let system = self.nodes.first().filter(|node| node.host.pool.is_system());
        let of_pools = self.fleet.pools.iter().map(|pool| pool.first_node()).chain(system.cloned());
        let reasons = of_pools.map(|node| {
            let reason = node.unschedulable_reason(requirements, Resources::NONE);
            let is_short = match &reason {
                Some(UnschedulableReason::TooSmall { has, .. }) => has.milli() > 0,
                _ => false,
            };
            let beside =
                if is_short && self.is_beside_daemons { " beside its DaemonSets" } else { "" };
            let reason = reason.map_or("it has no nodes".into(), |reason| reason.to_string());
            format!("\n  pool {}: {reason}{beside}", node.host.pool.spec.name)
        });
        let cause = format!(
            "no pool of the fleet can hold the pods of {}{}",
            pods.name,
            reasons.format("")
        );
        let fix = "give the fleet such a pool, or change what they ask for";
        Problem::error(Code::NoMachine, pods.template, cause, fix)
    }

    /// Compares the number of each template's pods with the room that they would have on their own.
    pub fn check_counts(&self, manifest: &Manifest, all_pods: &[Pods<'_>], review: &mut Review) {
        for Pods { found, requirements, .. } in all_pods {
            let Some((_, parent)) = found.layout else { continue };
            let rooms = self.nodes.iter().map(|it| it.capacity_for(requirements, Resources::NONE));
            let room = rooms.fold(0, u64::saturating_add);
            let shortage = |pods: u64| {
                let runs = counted(pods, "pod");
                (pods > room).then(|| {
                    format!("{} runs {runs}, and the fleet has room for {room}", found.name)
                })
            };
            let autoscaled = manifest.ray_cluster.as_ref().filter(|it| it.autoscaling.is_some());
            // The dry run grows a small group to its maximum, but misses a daemon of single hosts.
            let is_unplayed = |max| {
                max < WorkerGroup::NO_MAXIMUM && (max > REPLICA_CAP || self.is_beside_daemons)
            };
            let group =
                autoscaled.and_then(|it| it.group(&found.name)).filter(|it| is_unplayed(it.max));
            if let Some(cause) = found.pods().and_then(shortage) {
                let at = parent.get_or_ancestor("replicas");
                review.add_problem(Problem::error(Code::NoRoom, at, cause, FIX_THE_FLEET));
            } else if let Some(cause) = group.and_then(|it| shortage(it.pods_for(it.max) as u64)) {
                let (at, cause) =
                    (parent.get_or_ancestor("maxReplicas"), format!("at its maximum, {cause}"));
                let fix = "lower maxReplicas, or make the pool larger";
                review.add_problem(Problem::warning(Code::NoRoom, at, cause, fix));
            }
        }
        if !review.has_errors() {
            placement::check_totals(manifest, all_pods, self, review);
        }
    }
}
