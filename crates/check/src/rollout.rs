//! Warns of a workload that fits on the given fleet, but whose next version could never replace it.

use chipless_core::{
    input::Document,
    manifest::{
        FoundTemplate, Manifest,
        workload::{RollingUpdate, Workload},
    },
};

use crate::{
    Code, Problem, Review, given_fleet::GivenFleet, placement, placement::Placement, workload::Pods,
};

/// A way to replace a workload that starts new pods before it stops any old one.
pub struct Surge {
    /// The path of the strategy.
    field: &'static str,
    /// What is started first.
    what: &'static str,
    fix: &'static str,
    /// Whether all the pods are started anew, and not only one gang.
    doubles_the_pods: bool,
}

impl Surge {
    pub fn of(manifest: &Manifest) -> Option<Self> {
        let (field, what, fix) = match &manifest.workload {
            Some(Workload::Deployment(deployment))
                if deployment.rolling_update.is_some_and(must_surge) =>
            {
                ("spec.strategy", "pod", "set maxUnavailable to 1, or leave room for one more pod")
            }
            None if manifest.kind.is("LeaderWorkerSet")
                && update_of_groups(manifest).is_some_and(must_surge) =>
            {
                let fix = "set maxUnavailable to 1, or leave room for one more group";
                ("spec.rolloutStrategy", "group", fix)
            }
            None if manifest.kind.is("RayService") && starts_a_second_cluster(manifest) => {
                let fix = "leave room for a second cluster, or set upgradeStrategy.type to None";
                ("spec.upgradeStrategy", "cluster", fix)
            }
            _ => return None,
        };
        Some(Self { field, what, fix, doubles_the_pods: manifest.kind.is("RayService") })
    }

    /// Returns how many pods of a template there must be at once.
    pub fn pods_of(&self, pods: &FoundTemplate<'_>) -> u64 {
        let count = pods.pods().unwrap_or(0);
        let is_doubled = self.doubles_the_pods || count == 0;
        count.saturating_add(if is_doubled { count } else { pods.pods_in_a_gang() })
    }

    /// Says that `limit`, such as the fleet, has no room for the new pods.
    fn cause(&self, limit: &str) -> String {
        let new = self.what;
        format!(
            "a rollout starts a new {new} before it stops an old one, and {limit} has no room for it"
        )
    }

    pub fn warning(&self, object: &Document, limit: &str) -> Problem {
        let at = object.get_or_ancestor(self.field);
        Problem::warning(Code::Rollout, at, self.cause(limit), self.fix)
    }
}

pub fn check(manifest: &Manifest, all_pods: &[Pods<'_>], fleet: &GivenFleet, review: &mut Review) {
    let Some(surge) = Surge::of(manifest) else { return };
    let demands: Vec<_> =
        all_pods.iter().map(|pods| (&*pods.requirements, surge.pods_of(&pods.found))).collect();
    if placement::place(&demands, &fleet.nodes) == Placement::Found {
        return;
    }
    let object = &manifest.document;
    // A list of Nodes is a snapshot. It does not say whether an autoscaler would add one.
    if fleet.is_a_node_list() && manifest.workload.is_some() && object.get(surge.field).is_none() {
        review.add_assumption(format!("the cluster can add a node: {}", surge.cause("the fleet")));
    } else {
        review.add_problem(surge.warning(object, "the fleet"));
    }
}

fn must_surge(update: RollingUpdate) -> bool {
    update.max_unavailable == 0
}

fn update_of_groups(set: &Manifest) -> Option<RollingUpdate> {
    let settings = set.document.get("spec.rolloutStrategy.rollingUpdateConfiguration");
    let replicas = set.document.count("spec.replicas").unwrap_or(1).try_into().ok()?;
    RollingUpdate::read(settings, replicas, ["0", "1"]).ok()
}

fn starts_a_second_cluster(service: &Manifest) -> bool {
    service.document.text("spec.upgradeStrategy.type").is_none_or(|kind| kind == "NewCluster")
}
