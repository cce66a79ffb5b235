//! The timeline lists the events that matter to a person, such as a pod that starts or a node that
//! fails.
//!
//! A cluster has settled only once there are no more such events. `text.rs` puts them in words.

mod text;

use std::sync::Arc;

use chipless_core::{
    catalogue::keys,
    fleet::{ClusterFaults, DrainReason, Fault, Node},
    manifest::{Kind, Taint},
    observation::{Author, Change, Object, Phase, Platform, Pod, PoolStatus, Vm, VmState, World},
    ray::{DashboardChange, RayAllocation, RayCluster, RayNodeState},
    units::{Name, Quantity, Time},
};
use itertools::Itertools;

use crate::report::StepRef;

/// An event, and when it happened.
#[derive(Clone, Debug)]
pub struct TimelineEntry {
    pub at: Time,
    pub event: Event,
}

#[derive(Clone, Debug)]
pub enum Event {
    StepBegan(StepRef),
    /// An optional step found nothing to act on, for this reason.
    StepPassedOver(String),
    Pool(Box<PoolStatus>),
    Node(Name, Vec<NodeEvent>, Platform),
    Vm(Arc<Vm>, VmEvent),
    ClusterFaults(Vec<NodeEvent>),
    Pod(Name, PodEvent),
    ObjectCreated(Arc<Object>),
    ConditionsChanged(Arc<Object>),
    /// A RayJob has this `jobDeploymentStatus` now.
    RayJobStatus(Name, Name),
    /// Holds the name of the kind, and then that of the object.
    ObjectGone(Name, Name),
    RayClusterCreated(Arc<RayCluster>),
    RayClusterEdited {
        old: Arc<RayCluster>,
        new: Arc<RayCluster>,
        author: Author,
    },
    RayClusterDeleted(Arc<RayCluster>),
    RayNode(Name, RayNodeState, Platform),
    RayAllocation(Arc<RayAllocation>, Platform),
    Dashboard(Name, Box<DashboardChange>),
    ResourcesRequested {
        cluster: Name,
        bundles: usize,
    },
}

#[derive(Clone, Debug)]
pub enum NodeEvent {
    Registered,
    FaultBegan(Fault),
    FaultEnded(Fault),
    Drained(DrainReason),
    BackInService,
    Ready,
    NotReady,
    Allocatable(Name, Quantity),
    Taints(Vec<Taint>),
    Gone,
}

/// The part of a VM that has changed.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum VmEvent {
    State(VmState),
    RayStatus,
    Listing,
    Gone,
}

/// The names in `Failed`, `Restarted` and `Error` are Kubernetes' own words for the cause.
#[derive(Clone, Debug)]
pub enum PodEvent {
    Created,
    Unschedulable,
    Bound(Name),
    Ready,
    NotReady,
    Error(Name),
    Restarted(Option<Name>),
    Succeeded,
    Failed(Option<Name>),
    Terminating,
    Gone,
}

impl Event {
    /// Returns the event that `change` amounts to in the world `before` it, if there is one.
    pub fn of(before: &World, change: &Change) -> Option<Self> {
        let platform = before.platform();
        if platform == Platform::Vms && is_told_by_a_vm(before, change) {
            return None;
        }
        Some(match change {
            Change::Vm(vm) => Self::Vm(vm.clone(), vm_event(before, vm)),
            Change::VmGone(name) => Self::Vm(before.vms.get(name)?.clone(), VmEvent::Gone),
            Change::Pool(pool) => match before.nodes.pool(&pool.name) {
                Some(old) if old.size == pool.size && old.blocked == pool.blocked => return None,
                _ => Self::Pool(pool.clone().into()),
            },
            Change::Node(node) => {
                let mut events = node_events(before, node);
                if platform == Platform::Vms {
                    events.retain(|it| {
                        matches!(it, NodeEvent::FaultBegan(_) | NodeEvent::FaultEnded(_))
                    });
                }
                if events.is_empty() {
                    return None;
                }
                Self::Node(node.name.clone(), events, platform)
            }
            Change::NodeGone(name) => Self::Node(name.clone(), vec![NodeEvent::Gone], platform),
            Change::ClusterFaults(faults) => {
                Self::ClusterFaults(fault_events(&before.cluster_faults, faults))
            }
            Change::Pod(pod) if !pod.is_workload() => return None,
            Change::Pod(pod) => Self::Pod(pod.name.clone(), pod_event(before, pod)?),
            Change::PodGone(name) if !before.pods.get(name)?.is_workload() => return None,
            Change::PodGone(name) => Self::Pod(name.clone(), PodEvent::Gone),
            Change::Object(object) if !has_events(&object.kind) => return None,
            Change::Object(object) => match before.objects.get(&object.kind, &object.name) {
                None => Self::ObjectCreated(object.clone()),
                Some(old) if ray_job_status(old) != ray_job_status(object) => Self::RayJobStatus(
                    object.name.clone(),
                    ray_job_status(object).unwrap_or("New").into(),
                ),
                Some(old) if old.conditions().eq(object.conditions()) => return None,
                Some(_) => Self::ConditionsChanged(object.clone()),
            },
            Change::ObjectGone(kind, _) if !has_events(kind) => return None,
            Change::ObjectGone(kind, name) => Self::ObjectGone(kind.name.clone(), name.clone()),
            Change::RayCluster(new, author) => match before.ray.cluster(&new.name) {
                None => Self::RayClusterCreated(new.clone()),
                Some(old) => {
                    Self::RayClusterEdited { old: old.clone(), new: new.clone(), author: *author }
                }
            },
            Change::RayClusterGone(name) => {
                Self::RayClusterDeleted(before.ray.cluster(name)?.clone())
            }
            Change::RayNode(node) => Self::RayNode(node.pod.clone(), node.state, platform),
            Change::RayAllocation(allocation) => Self::RayAllocation(allocation.clone(), platform),
            Change::RequestedResources { cluster, bundles } => {
                Self::ResourcesRequested { cluster: cluster.clone(), bundles: bundles.len() }
            }
            Change::Dashboard { cluster, change } => {
                Self::Dashboard(cluster.clone(), change.clone().into())
            }
            Change::RayClusterStatus { .. }
            | Change::DashboardCall { .. }
            | Change::QuotaRefusal { .. }
            | Change::Devices { .. }
            | Change::AutoscalerRound(_) => return None,
        })
    }
}

/// Returns whether a change only follows from one to a VM or a slice, which has its own event.
fn is_told_by_a_vm(before: &World, change: &Change) -> bool {
    match change {
        Change::Pod(_) | Change::PodGone(_) | Change::NodeGone(_) => true,
        Change::Pool(pool) => {
            let was_blocked = before.nodes.pool(&pool.name).is_some_and(|it| it.blocked.is_some());
            pool.blocked.is_none() || was_blocked
        }
        Change::RayCluster(new, _) => {
            before.ray.cluster(&new.name).is_some_and(|old| new.with_counts_of(old) == **old)
        }
        _ => false,
    }
}

fn vm_event(before: &World, new: &Vm) -> VmEvent {
    match before.vms.get(&new.name).filter(|old| old.state == new.state) {
        None => VmEvent::State(new.state),
        Some(old) if old.is_unlisted != new.is_unlisted => VmEvent::Listing,
        Some(_) => VmEvent::RayStatus,
    }
}

/// Pods, nodes and RayClusters have changes of their own, and a Kubernetes Event changes nothing.
fn has_events(kind: &Kind) -> bool {
    !["Pod", "Node", "RayCluster", "Event"].contains(&kind.name.as_str())
}

fn ray_job_status(object: &Object) -> Option<&str> {
    object.json["status"]["jobDeploymentStatus"].as_str().filter(|status| !status.is_empty())
}

fn fault_events(old: &ClusterFaults, new: &ClusterFaults) -> Vec<NodeEvent> {
    let began = new.difference(old).cloned().map(NodeEvent::FaultBegan);
    let ended = old.difference(new).cloned().map(NodeEvent::FaultEnded);
    began.chain(ended).collect()
}

fn node_events(before: &World, new: &Node) -> Vec<NodeEvent> {
    let Some(old) = before.nodes.get(&new.name) else {
        // A node that is fully up when it is first seen was there from the start.
        return if new.is_fully_up() { Vec::new() } else { vec![NodeEvent::Registered] };
    };
    let mut events = fault_events(&old.disruptions.faults, &new.disruptions.faults);
    if old.disruptions.drain_reason != new.disruptions.drain_reason {
        events.push(
            new.disruptions.drain_reason.map_or(NodeEvent::BackInService, NodeEvent::Drained),
        );
    }
    if old.ready != new.ready {
        events.push(if new.ready { NodeEvent::Ready } else { NodeEvent::NotReady });
    }
    for (resource, _) in new.host.pool.allocatable.iter().filter(|(it, _)| keys::is_extended(it)) {
        if old.allocatable.get(resource) != new.allocatable.get(resource) {
            events.push(NodeEvent::Allocatable(resource.clone(), new.allocatable.get(resource)));
        }
    }
    let own_taints = |node: &Node| {
        node.taints.iter().filter(|taint| !taint.follows_a_condition()).cloned().collect_vec()
    };
    if own_taints(old) != own_taints(new) {
        events.push(NodeEvent::Taints(own_taints(new)));
    }
    events
}

fn pod_event(before: &World, new: &Pod) -> Option<PodEvent> {
    let Some(old) = before.pods.get(&new.name) else { return Some(PodEvent::Created) };
    if new.terminating {
        (!old.terminating).then_some(PodEvent::Terminating)
    } else if new.phase == Phase::Succeeded && !old.has_ended() {
        Some(PodEvent::Succeeded)
    } else if new.phase == Phase::Failed && !old.has_ended() {
        Some(PodEvent::Failed(new.error_message.clone()))
    } else if new.restarts > old.restarts {
        Some(PodEvent::Restarted(new.error_message.clone()))
    } else if new.phase == Phase::Unschedulable && old.phase != Phase::Unschedulable {
        Some(PodEvent::Unschedulable)
    } else if let (None, Some(node)) = (&old.node, &new.node) {
        Some(PodEvent::Bound(node.clone()))
    } else if new.ready != old.ready {
        Some(if new.ready { PodEvent::Ready } else { PodEvent::NotReady })
    } else if new.node.is_some() && new.error_message != old.error_message {
        new.error_message.clone().map(PodEvent::Error)
    } else {
        None
    }
}
