//! These methods say what a scenario contains, so that a backend can decide how to play it.

use std::collections::{BTreeMap, BTreeSet};

use chipless_core::{
    action::{Action, Intervention},
    fleet::{FaultKind, Pool},
    manifest::{DeviceClaims, Kind, Manifest},
    ray::{RayAction, RayCluster, Request, owners::OWNER_KINDS},
    stack::KUBERAY,
};
use itertools::Itertools;

use super::{
    Condition, DeferredAction, Instruction, Scenario, Step, counts::ExpectedCounts,
    deferred::FaultTarget,
};
use crate::query::Query;

impl Scenario {
    pub fn manifests(&self) -> impl Iterator<Item = &Manifest> {
        self.steps.iter().flat_map(Step::manifests)
    }

    pub fn ray_clusters(&self) -> impl Iterator<Item = &RayCluster> {
        self.manifests().filter_map(|manifest| manifest.ray_cluster.as_deref())
    }

    /// Returns whether the scenario applies a launcher file, and so runs on VMs.
    pub fn uses_the_launcher(&self) -> bool {
        self.manifests().any(|manifest| manifest.launcher().is_some())
    }

    pub(crate) fn applies(&self, kind: &str) -> bool {
        self.manifests().any(|manifest| *manifest.kind.name == *kind)
    }

    /// Returns the queries of the steps, and then those of the scenario's own invariants.
    pub fn queries(&self) -> impl Iterator<Item = &Query> {
        let in_steps = self.conditions().filter_map(|condition| match condition {
            Condition::Objects(query) => Some(&**query),
            Condition::Counts(_) => None,
        });
        in_steps.chain(self.custom_invariants.iter().map(|it| &it.query))
    }

    /// Returns the kinds whose objects a backend must report in full.
    pub fn reported_kinds(&self) -> BTreeSet<Kind> {
        let owners = self.may_have_cluster_owners().then(|| OWNER_KINDS.map(Kind::named));
        self.queried_kinds().into_iter().chain(owners.into_iter().flatten()).collect()
    }

    pub fn queried_kinds(&self) -> BTreeSet<Kind> {
        self.queries().map(|query| query.kind.clone()).collect()
    }

    /// Returns the kinds that the scenario writes, and then those that it queries.
    pub fn named_kinds(&self) -> impl Iterator<Item = Kind> {
        self.written_kinds().into_iter().chain(self.queried_kinds())
    }

    /// Returns the kinds that the steps apply, patch or delete.
    pub fn written_kinds(&self) -> BTreeSet<Kind> {
        let edited = self.steps.iter().filter_map(|step| match &step.instruction {
            Instruction::Act(Action::Patch { kind, .. } | Action::Delete { kind, .. }) => {
                Some(kind)
            }
            _ => None,
        });
        self.manifests().map(|manifest| &manifest.kind).chain(edited).cloned().collect()
    }

    /// Returns whether the scenario names one of KubeRay's kinds, or pauses its operator.
    pub(crate) fn uses_ray(&self) -> bool {
        let mut faults = self.steps.iter().filter_map(Step::fault);
        self.named_kinds().any(|kind| KUBERAY.serves(kind.group()))
            || faults.any(|fault| fault.kind == FaultKind::OperatorPaused)
    }

    /// Returns whether a RayJob or a RayService may appear. A controller of the user's may make one.
    fn may_have_cluster_owners(&self) -> bool {
        self.named_kinds().any(|kind| KUBERAY.serves(kind.group()) && !kind.is("RayCluster"))
            || (self.uses_ray() && !self.stack.controllers.is_empty())
    }

    /// Returns whether a step deletes a RayCluster, or there is an owner that may.
    pub(crate) fn deletes_a_ray_cluster(&self) -> bool {
        let deletes = |step: &Step| matches!(&step.instruction, Instruction::Act(Action::Delete { kind, .. }) if kind.is("RayCluster"));
        self.may_have_cluster_owners() || self.steps.iter().any(deletes)
    }

    /// Returns what each step asks Ray to find on one host.
    pub(crate) fn ray_requests(&self) -> impl Iterator<Item = (&Step, Request)> {
        self.steps.iter().flat_map(|step| {
            let requests = match step.ray_action() {
                Some(RayAction::Create(set)) => {
                    set.allocations.iter().map(|it| &it.request).dedup().cloned().collect_vec()
                }
                Some(RayAction::ReserveSlices(call)) => vec![call.head_request()],
                Some(RayAction::RequestResources { bundles, .. }) => {
                    bundles.iter().dedup().cloned().map(Request::from).collect_vec()
                }
                Some(RayAction::End(_)) | None => Vec::new(),
            };
            requests.into_iter().map(move |request| (step, request))
        })
    }

    /// Returns whether a step scripts or breaks anything.
    pub(crate) fn is_disturbed(&self) -> bool {
        self.steps.iter().any(|step| match &step.instruction {
            Instruction::Act(Action::Delete { kind, .. }) => kind.is("Pod"),
            Instruction::Act(Action::Script(_) | Action::Intervene(_))
            | Instruction::Deferred(
                DeferredAction::DeletePods { .. } | DeferredAction::InjectFault { .. },
            ) => true,
            _ => false,
        })
    }

    /// Returns whether the scenario checks anything beyond the built-in invariants.
    pub(crate) fn has_checks(&self) -> bool {
        !self.custom_invariants.is_empty() || self.conditions().next().is_some()
    }

    /// Returns whether the scenario counts nodes, names a host, or asks which node a pod is on.
    pub fn looks_at_nodes(&self) -> bool {
        let asks_about_nodes = |query: &Query| {
            query.kind.is("Node")
                || query.expressions().any(|expression| expression.fields.contains("spec.nodeName"))
        };
        let depends_on_nodes = |step: &Step| {
            let Instruction::Deferred(action) = &step.instruction else { return false };
            match action {
                DeferredAction::Apply { .. } => true,
                DeferredAction::InjectFault { target, .. } => {
                    matches!(target, FaultTarget::Host(_))
                }
                DeferredAction::DeletePods { .. } | DeferredAction::Repair { .. } => false,
            }
        };
        self.queries().any(asks_about_nodes)
            || self.counts().any(ExpectedCounts::depend_on_the_fleet)
            || self.steps.iter().any(depends_on_nodes)
    }

    /// Returns whether every pool says how much of a resource its nodes have.
    pub(crate) fn knows_amount_of(&self, resource: &str) -> bool {
        !self.fleet.pools.is_empty()
            && self.fleet.pools.iter().all(|pool| pool.hardware.machine.knows_amount_of(resource))
    }

    /// Returns the ResourceClaims and the templates for them that the steps apply.
    pub fn device_claims(&self) -> DeviceClaims {
        let mut claims = DeviceClaims::default();
        for manifest in self.manifests() {
            claims.add(&manifest.document);
        }
        claims
    }

    /// Returns the most slices or nodes that a pool has at the start, or that a step gives it.
    pub(crate) fn largest_size_of(&self, pool: &Pool) -> u32 {
        let resizes = self.resizes().filter(|(name, _)| *name == pool.spec.name);
        resizes.map(|(_, size)| size).fold(pool.initial_size(), u32::max)
    }

    /// Returns the most hosts that the pools have at one time, without autoscaling.
    pub fn most_hosts(&self) -> u64 {
        let pools = self.fleet.pools.iter();
        let mut hosts_by_pool: BTreeMap<_, _> =
            pools.map(|pool| (&*pool.spec.name, (pool, pool.hosts()))).collect();
        let mut total = self.fleet.initial_host_count();
        let mut most = total;
        for (name, size) in self.resizes() {
            if let Some((pool, hosts)) = hosts_by_pool.get_mut(name) {
                total = total - *hosts + pool.hosts_at(size);
                *hosts = pool.hosts_at(size);
                most = most.max(total);
            }
        }
        most
    }

    fn conditions(&self) -> impl Iterator<Item = &Condition> {
        self.steps.iter().filter_map(Step::condition)
    }

    fn counts(&self) -> impl Iterator<Item = &ExpectedCounts> {
        self.conditions().filter_map(|condition| match condition {
            Condition::Counts(counts) => Some(counts),
            Condition::Objects(_) => None,
        })
    }

    fn resizes(&self) -> impl Iterator<Item = (&str, u32)> {
        self.steps.iter().filter_map(|step| match &step.instruction {
            Instruction::Act(Action::Intervene(Intervention::Resize { pool, size })) => {
                Some((&**pool, *size))
            }
            _ => None,
        })
    }
}
