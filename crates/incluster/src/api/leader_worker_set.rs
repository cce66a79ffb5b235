//! This module reads which group of a LeaderWorkerSet a pod is in.

use chipless_core::{
    catalogue::keys,
    observation::{JobPod, PodGroupKind},
    units::Name,
};
use kube::ResourceExt;

use super::objects::{PodObject, worker_id};

const PREFIX: &str = "leaderworkerset.sigs.k8s.io";

/// `qualified` gives the name that an object of the pod's namespace has in observations.
pub fn membership(pod: &PodObject, qualified: impl Fn(&str) -> Name) -> Option<JobPod> {
    let label = |key: &str| pod.labels().get(&format!("{PREFIX}/{key}"));
    let group = format!("{}-{}", label("name")?, label("group-index")?);
    // If a group is divided, each subgroup has a slice of its own.
    let (name, exclusive_topology) = match label("subgroup-index") {
        Some(index) => (format!("{group}, subgroup {index}"), "subgroup-exclusive-topology"),
        None => (group, "exclusive-topology"),
    };
    let topology = pod.annotations().get(&format!("{PREFIX}/{exclusive_topology}"));
    Some(JobPod {
        job: qualified(&name),
        index: worker_id(&pod.spec),
        exclusive: topology.is_some_and(|label| label == keys::NODE_POOL),
        kind: PodGroupKind::LeaderAndWorkers,
        clears_redis: false,
    })
}
