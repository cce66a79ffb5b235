//! Lists the sets of pods that a derived fleet must have room for.

use std::sync::Arc;

use itertools::Itertools;

use super::REPLICA_CAP;
use crate::{
    fleet::Node,
    input::{Document, Place},
    manifest::{Manifest, PodRequirements, PodSet, PodTemplate},
    units::{Name, Resources},
};

/// The most pools that are made for one set of exclusive Jobs.
const POOL_CAP: u32 = 64;

/// Equal pods that get one pool: a Ray head, a worker group, or one part of another workload.
pub(super) struct PodsToPlace {
    pub name: String,
    pub requirements: Arc<PodRequirements>,
    /// The number of pods in each replica.
    pub hosts: u32,
    /// The field that gives `hosts`, if each replica must fill one TPU slice.
    pub hosts_field: Option<&'static str>,
    pub replicas: u32,
    /// Whether [`REPLICA_CAP`] has lowered `replicas`.
    pub is_capped: bool,
    /// Whether the pods need a node pool to themselves, and so cannot use the system pool.
    pub is_exclusive: bool,
    pub place: Place,
}

impl PodsToPlace {
    /// Lists the sets in all the manifests. If several versions of an object have the same set, the
    /// one with the most replicas is kept.
    pub fn all_in(manifests: &[Manifest]) -> Vec<Self> {
        let mut all: Vec<(&Name, Self)> = Vec::new();
        for manifest in manifests {
            let others = manifest.pod_sets.iter().flat_map(Self::from_pod_set);
            for mut pods in Self::from_ray_cluster(manifest).into_iter().chain(others) {
                if is_upgraded(manifest, manifests) {
                    pods.replicas = pods.replicas.saturating_mul(2);
                }
                let earlier = all
                    .iter_mut()
                    .find(|(owner, other)| **owner == manifest.name && other.is_same_set(&pods));
                match earlier {
                    Some((_, earlier)) if earlier.replicas < pods.replicas => *earlier = pods,
                    Some(_) => {}
                    None => all.push((&manifest.name, pods)),
                }
            }
        }
        all.into_iter().map(|(_, pods)| pods).collect()
    }

    /// Returns one set, or one for each replica if the replicas are exclusive Jobs that need a pool
    /// each. Jobs on multi-host slices do not, because each slice is already a node pool.
    pub fn from_pod_set(set: &PodSet) -> Vec<Self> {
        let requirements = &set.template.requirements;
        let spans_a_slice =
            set.size > 1 && requirements.slice_hosts().is_some_and(|hosts| hosts > 1);
        let pods = |name, replicas| Self {
            name,
            requirements: requirements.clone(),
            hosts: set.size,
            hosts_field: if spans_a_slice { set.size_field } else { None },
            replicas,
            is_capped: false,
            is_exclusive: set.is_exclusive,
            place: set.place.clone(),
        };
        if !set.is_exclusive || spans_a_slice {
            return vec![pods(set.name.to_string(), set.replicas)];
        }
        let jobs = 0..set.replicas.min(POOL_CAP);
        jobs.map(|job| pods(format!("job{job}-{}", set.name), 1)).collect()
    }

    /// Returns whether one of the pods can be scheduled on an empty `node`.
    pub fn fit_on(&self, node: &Node) -> bool {
        node.unschedulable_reason(&self.requirements, Resources::NONE).is_none()
    }

    /// Returns the head and each worker group, or nothing if the manifest has no RayCluster.
    fn from_ray_cluster(manifest: &Manifest) -> Vec<Self> {
        let Some((cluster, spec)) = manifest.ray_spec() else { return Vec::new() };
        let single_pod = |name: &str, template: &PodTemplate, document: &Document| Self {
            name: name.into(),
            requirements: template.requirements.clone(),
            hosts: 1,
            hosts_field: Some("numOfHosts"),
            replicas: 1,
            is_capped: false,
            is_exclusive: false,
            place: document.place().clone(),
        };
        let mut sets =
            vec![single_pod("head", &cluster.head, spec.get_or_ancestor("headGroupSpec"))];
        for (group, document) in cluster.groups.iter().zip(spec.list("workerGroupSpecs")) {
            let replicas = group.max.min(REPLICA_CAP.max(group.desired_replicas()));
            sets.push(Self {
                hosts: group.hosts,
                replicas,
                is_capped: replicas < group.max,
                ..single_pod(&group.name, &group.template, document)
            });
        }
        sets
    }

    fn is_same_set(&self, other: &Self) -> bool {
        self.name == other.name
            && self.requirements == other.requirements
            && self.hosts == other.hosts
    }
}

/// Returns whether a RayService has versions with different clusters, which run side by side.
fn is_upgraded(manifest: &Manifest, all: &[Manifest]) -> bool {
    let versions = all.iter().filter(|it| it.kind == manifest.kind && it.name == manifest.name);
    manifest.kind.is("RayService")
        && !versions.filter_map(|it| Some(it.ray_spec()?.1.value())).all_equal()
}
