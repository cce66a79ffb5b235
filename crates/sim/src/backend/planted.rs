//! Plants defects in the model, so that tests can show that the fuzzer and the invariants catch
//! them.

use std::{sync::Arc, time::Duration};

use chipless_core::{
    fleet::{DrainReason, Node},
    observation::{Author, Change, Phase, Pod, Role},
    ray::{RayCluster, WorkerCounts, WorkerGroup},
    units::{Name, Resources},
};

use super::SimDriver;
use crate::model::operator::PodOperation;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum PlantedDefect {
    DeviceGivenTwice,
    NodeOverbooked,
    ReplicaScattered,
    WorkerIdsRepeat,
    WrongNodeReleased,
    WrongPodDeleted,
    EarlyTimeOut,
    NeededHostReleased,
    HostsWrittenAsReplicas,
    OneReplicaTooMany,
    WorkersCrash,
    NumOfHostsIgnored,
    SliceHalfDeleted,
    MinimumIgnored,
    LastHostNeverJoins,
    MaximumOffByOne,
    NeverIdle,
    StatusCountsNoMaximum,
    ReadyCountSticks,
}

use PlantedDefect::*;

impl SimDriver {
    pub(super) fn planted_view_of_the_operator(&self, cluster: &RayCluster) -> RayCluster {
        with_groups(cluster, |group| match self.sim.planted {
            Some(NumOfHostsIgnored) => group.hosts = 1,
            Some(MinimumIgnored) => group.min = 0,
            _ => {}
        })
    }

    pub(super) fn planted_view_of_the_autoscaler(&self, cluster: &RayCluster) -> RayCluster {
        with_groups(cluster, |group| match self.sim.planted {
            Some(EarlyTimeOut) => group.idle_timeout /= 2,
            Some(NeverIdle) => group.idle_timeout = Duration::from_hours(1000),
            Some(MaximumOffByOne) if group.max > group.min.max(group.replicas) => group.max -= 1,
            _ => {}
        })
    }

    /// Returns the hosts of each replica that is idle, whether or not any demand needs it.
    pub(super) fn planted_stops(&self, name: &Name) -> Vec<Name> {
        let is_planted = self.sim.planted == Some(NeededHostReleased);
        let Some((cluster, gcs)) = self.world.ray.cluster(name).zip(self.fakes.nodes.gcs(name))
        else {
            return Vec::new();
        };
        let mut stops = Vec::new();
        for group in cluster.groups.iter().filter(|group| is_planted && group.min == 0) {
            let is_idle = |pod: &&Arc<Pod>| {
                gcs.node(&pod.name).is_some_and(|node| node.idle_for(self.now) > group.idle_timeout)
            };
            let id = cluster.id_of(group);
            let replicas = self.world.pods.pod_groups(Some(&id));
            let idle = replicas.map(|(_, pods)| pods).filter(|pods| pods.iter().all(is_idle));
            stops.extend(idle.flatten().map(|pod| pod.name.clone()));
        }
        stops
    }

    pub(super) fn planted_operations<'a>(
        &self,
        operations: Vec<PodOperation<'a>>,
    ) -> Vec<PodOperation<'a>> {
        let corrupt = |operation| {
            let PodOperation::Delete(name) = &operation else { return Some(operation) };
            let Some(worker) = self.world.pods.get(name)?.worker() else { return Some(operation) };
            match self.sim.planted {
                Some(SliceHalfDeleted) if worker.worker_id == Some(1) => None,
                Some(WrongPodDeleted) => {
                    let mut pods = self.world.pods.in_group(&worker.group);
                    let busy = pods.find(|pod| self.world.ray.allocations_on(&pod.name).len() > 0);
                    Some(busy.map_or(operation, |pod| PodOperation::Delete(pod.name.clone())))
                }
                _ => Some(operation),
            }
        };
        operations.into_iter().filter_map(corrupt).collect()
    }

    pub(super) fn planted_change(&self, change: Change) -> Option<Change> {
        let (Some(defect), world) = (self.sim.planted, &self.world) else { return Some(change) };
        Some(match (defect, change) {
            (DeviceGivenTwice, Change::Devices { pod, ids }) => {
                let mut neighbours = world.pods.on_node(world.pods.get(&pod)?.node.as_ref()?);
                let shared_device =
                    neighbours.find_map(|other| world.pods.devices(&other.name).first().cloned());
                Change::Devices { pod, ids: shared_device.into_iter().chain(ids).collect() }
            }
            (_, Change::Pod(pod)) => Change::Pod(self.planted_pod(defect, Pod::clone(&pod)).into()),
            (WrongNodeReleased, Change::Node(node))
                if node.disruptions.drain_reason == Some(DrainReason::Unneeded) =>
            {
                let busy = world
                    .pods
                    .iter()
                    .filter_map(|pod| world.node_of(pod))
                    .find(|other| other.host.pool == node.host.pool);
                Change::Node(
                    Node {
                        disruptions: node.disruptions.clone(),
                        ..Node::clone(busy.unwrap_or(&node))
                    }
                    .into(),
                )
            }
            (_, Change::RayCluster(patched, Author::Autoscaler)) => {
                let live = world.ray.cluster(&patched.name)?;
                let patched = with_groups(&live.with_counts_of(&patched), |group| {
                    let is_raised =
                        live.group(&group.name).is_some_and(|old| group.replicas > old.replicas);
                    match defect {
                        HostsWrittenAsReplicas if is_raised => {
                            group.replicas = group.max.min(group.replicas * group.hosts)
                        }
                        OneReplicaTooMany if is_raised => {
                            group.replicas = group.max.min(group.replicas + 1)
                        }
                        _ => {}
                    }
                });
                Change::RayCluster(patched.into(), Author::Autoscaler)
            }
            (LastHostNeverJoins, Change::RayNode(node))
                if world.pods.get(&node.pod).is_some_and(|pod| pod.rank() == Some(1)) =>
            {
                return None;
            }
            (StatusCountsNoMaximum, Change::RayClusterStatus { cluster, counts }) => {
                Change::RayClusterStatus { cluster, counts: WorkerCounts { max: 0, ..counts } }
            }
            (ReadyCountSticks, Change::RayClusterStatus { cluster, counts }) => {
                let ready = counts.ready.max(world.ray.status(&cluster).unwrap_or_default().ready);
                Change::RayClusterStatus { cluster, counts: WorkerCounts { ready, ..counts } }
            }
            (_, change) => change,
        })
    }

    fn planted_pod(&self, defect: PlantedDefect, mut pod: Pod) -> Pod {
        let was_unbound = self.world.pods.get(&pod.name).is_some_and(|old| old.node.is_none());
        let fitting = |used: &dyn Fn(&Node) -> Resources| {
            let nodes =
                self.world.nodes.iter().filter(|node| {
                    node.unschedulable_reason(&pod.requirements, &used(node)).is_none()
                });
            nodes.map(|node| node.name.clone()).collect::<Vec<_>>()
        };
        match defect {
            NodeOverbooked
                if was_unbound
                    && pod.node.is_some()
                    && !pod.requirements.wants_tpus()
                    && pod.worker().is_some() =>
            {
                pod.node = fitting(&|_| Resources::default()).first().cloned()
            }
            ReplicaScattered if was_unbound && pod.node.is_some() && pod.rank() == Some(1) => {
                pod.node = fitting(&|node| self.world.pods.requests_on(&node.name).clone()).pop()
            }
            WorkersCrash if pod.worker().is_some() && pod.phase == Phase::Running => {
                pod.phase = Phase::Failed
            }
            WorkerIdsRepeat => {
                if let Role::Worker(worker) = &mut pod.role {
                    worker.worker_id = worker.worker_id.map(|id| id / 2);
                }
            }
            _ => {}
        }
        pod
    }
}

fn with_groups(cluster: &RayCluster, edit: impl Fn(&mut WorkerGroup)) -> RayCluster {
    let mut cluster = cluster.clone();
    for group in &mut cluster.groups {
        edit(group);
    }
    cluster
}
