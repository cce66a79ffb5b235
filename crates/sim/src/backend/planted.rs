//! Defects that tests plant in the model, to show that the fuzzer and the invariants can catch them.

use std::time::Duration;

use chipless_core::{
    fleet::{DrainReason, Node},
    observation::{Author, Change, Phase, Pod, Role},
    ray::{RayCluster, WorkerCounts, WorkerGroup},
    units::Resources,
};

use super::Simulation;
use crate::model::operator::Order;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Plant {
    DeviceGivenTwice,
    NodeOverbooked,
    ReplicaScattered,
    WorkerIdsRepeat,
    WrongNodeReleased,
    WrongPodDeleted,
    EarlyTimeOut,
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

use Plant::*;

impl Simulation {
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

    pub(super) fn planted_orders<'a>(&self, orders: Vec<Order<'a>>) -> Vec<Order<'a>> {
        let twist = |order| {
            let Order::Delete(name) = &order else { return Some(order) };
            let Some(worker) = self.world.pods.get(name)?.worker() else { return Some(order) };
            match self.sim.planted {
                Some(SliceHalfDeleted) if worker.worker_id == Some(1) => None,
                Some(WrongPodDeleted) => {
                    let mut pods = self.world.pods.in_group(&worker.group);
                    let busy = pods.find(|pod| self.world.ray.allocations_on(&pod.name).len() > 0);
                    Some(busy.map_or(order, |pod| Order::Delete(pod.name.clone())))
                }
                _ => Some(order),
            }
        };
        orders.into_iter().filter_map(twist).collect()
    }

    pub(super) fn planted_change(&self, change: Change) -> Option<Change> {
        let (Some(plant), world) = (self.sim.planted, &self.world) else { return Some(change) };
        Some(match (plant, change) {
            (DeviceGivenTwice, Change::Devices { pod, ids }) => {
                let mut neighbours = world.pods.on_node(world.pods.get(&pod)?.node.as_ref()?);
                let theirs =
                    neighbours.find_map(|it| world.pods.devices(&it.name).first().cloned());
                Change::Devices { pod, ids: theirs.into_iter().chain(ids).collect() }
            }
            (_, Change::Pod(pod)) => Change::Pod(self.planted_pod(plant, Pod::clone(&pod)).into()),
            (WrongNodeReleased, Change::Node(node))
                if node.disruptions.drain_reason == Some(DrainReason::Unneeded) =>
            {
                let busy = world
                    .pods
                    .iter()
                    .filter_map(|pod| world.node_of(pod))
                    .find(|it| it.host.pool == node.host.pool);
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
                    match plant {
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

    fn planted_pod(&self, plant: Plant, mut pod: Pod) -> Pod {
        let is_new_here = self.world.pods.get(&pod.name).is_some_and(|old| old.node.is_none());
        let fitting = |used: &dyn Fn(&Node) -> Resources| {
            let nodes =
                self.world.nodes.iter().filter(|node| {
                    node.unschedulable_reason(&pod.requirements, &used(node)).is_none()
                });
            nodes.map(|node| node.name.clone()).collect::<Vec<_>>()
        };
        match plant {
            NodeOverbooked
                if is_new_here
                    && pod.node.is_some()
                    && !pod.requirements.wants_tpus()
                    && pod.worker().is_some() =>
            {
                pod.node = fitting(&|_| Resources::default()).first().cloned()
            }
            ReplicaScattered if is_new_here && pod.node.is_some() && pod.rank() == Some(1) => {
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
    cluster.groups.iter_mut().for_each(edit);
    cluster
}
