//! Numbers a TPU worker as GKE's Ray add-on does, where KubeRay has not numbered it.

use chipless_core::{observation::Pod, ray::ReplicaHostIndex, units::lowest_free};
use itertools::Itertools;

/// How GKE's Ray add-on numbers a pod that KubeRay has not: it completes a replica before it
/// begins another.
pub fn next_index<'a>(group: impl IntoIterator<Item = &'a Pod>, hosts: u32) -> ReplicaHostIndex {
    let live = group.into_iter().filter(|pod| pod.is_live());
    first_free(live.filter_map(|pod| ReplicaHostIndex::of(pod.worker()?)), hosts)
}

pub(crate) fn first_free(
    taken: impl IntoIterator<Item = ReplicaHostIndex>,
    hosts: u32,
) -> ReplicaHostIndex {
    let in_range = taken.into_iter().filter(|host_index| host_index.host < hosts);
    let replicas =
        in_range.map(|host_index| (host_index.replica, host_index.host)).into_group_map();
    let next = |(&replica, taken): (&u32, &Vec<u32>)| ReplicaHostIndex {
        replica,
        host: lowest_free(taken.iter().copied()),
    };
    let gap = replicas.iter().map(next).filter(|host_index| host_index.host < hosts).min();
    gap.unwrap_or_else(|| ReplicaHostIndex { replica: lowest_free(replicas.into_keys()), host: 0 })
}

#[test]
fn a_replica_is_completed_before_a_lower_number_is_used_again() {
    let next = |taken: &[(u32, u32)]| {
        first_free(taken.iter().map(|&(replica, host)| ReplicaHostIndex { replica, host }), 2)
    };
    assert_eq!(next(&[(1, 1)]), ReplicaHostIndex { replica: 1, host: 0 });
    assert_eq!(next(&[(1, 0), (1, 1)]), ReplicaHostIndex { replica: 0, host: 0 });
}
