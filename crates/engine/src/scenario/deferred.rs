//! A deferred action looks at the cluster, when its step is played, to know what to act on.

use std::{sync::Arc, time::Duration};

use chipless_core::{
    action::{Action, Intervention},
    catalogue::keys,
    fleet::{Fault, FaultKind, Host, Node},
    manifest::Manifest,
    observation::{GroupId, Platform, Pod, World},
    units::{Name, counted, short_list},
};
use itertools::Itertools;
use wildmatch::WildMatch;

use super::variables::ManifestText;

#[derive(Clone, Debug)]
pub enum DeferredAction {
    /// Applies a file that needs facts about the nodes.
    Apply {
        text: ManifestText,
        /// The objects as they are if the nodes are as the fleet describes them.
        sample: Vec<Manifest>,
    },
    DeletePods {
        pods: PodSelector,
        force: bool,
    },
    /// Injects a fault. With a `duration`, the fault ends by itself.
    InjectFault {
        target: FaultTarget,
        fault: Fault,
        duration: Option<Duration>,
    },
    /// Ends every lasting fault that matches.
    Repair {
        kind: Option<FaultKind>,
        host: Option<Name>,
    },
}

/// Selects live pods, in the order of their names. Without a `count`, it selects all that match.
#[derive(Clone, Debug)]
pub struct PodSelector {
    pub group: Option<GroupId>,
    pub name: Option<WildMatch>,
    pub count: Option<usize>,
}

#[derive(Clone, Debug)]
pub enum FaultTarget {
    Cluster,
    Host(Name),
    /// The host of the first pod that has such a name and is on a node.
    HostOfPod(WildMatch),
}

impl DeferredAction {
    /// Returns the actions to take now. If there is nothing to act on, the error says what was
    /// seen instead.
    pub fn resolve(&self, world: &World) -> Result<Vec<Action>, String> {
        match self {
            Self::Apply { text, .. } => {
                let nodes = world.nodes.iter().filter(|node| node.is_in_service());
                let nodes = nodes.map(|node| (&**node, 1)).collect_vec();
                let manifests = text.fill(&nodes).map_err(|error| error.message())?;
                Ok(vec![Action::Apply(manifests)])
            }
            Self::DeletePods { pods, force } => {
                let names = pods.select(world)?;
                Ok(vec![Action::Intervene(Intervention::DeletePods { names, force: *force })])
            }
            Self::InjectFault { target, fault, duration } => {
                let node = target.node_in(world)?;
                if let Some(node) = node {
                    check_fault_is_possible(fault.kind, &node.host)?;
                }
                Ok(vec![Action::Intervene(Intervention::InjectFault {
                    node: node.map(|node| node.name.clone()),
                    fault: fault.clone(),
                    duration: *duration,
                })])
            }
            Self::Repair { kind, host } => Ok(repairs(*kind, host.as_ref(), world)),
        }
    }
}

fn repairs(kind: Option<FaultKind>, host: Option<&Name>, world: &World) -> Vec<Action> {
    let node_faults = world.nodes.faults().map(|(fault, node)| (fault, world.nodes.get(node)));
    let cluster_faults = world.cluster_faults.iter().map(|fault| (fault, None));
    let mut repairs = Vec::new();
    for (fault, node) in node_faults.chain(cluster_faults) {
        // In a step, the host `system` stands for the rest of the cluster.
        let faulty_host = node.map_or(keys::SYSTEM, |node| &node.host.name);
        if kind.is_none_or(|kind| kind == fault.kind) && host.is_none_or(|host| host == faulty_host)
        {
            let node = node.map(|node| node.name.clone());
            repairs.push(Action::Intervene(Intervention::Repair { node, fault: fault.clone() }));
        }
    }
    repairs
}

impl PodSelector {
    fn select(&self, world: &World) -> Result<Vec<Name>, String> {
        let group = self.group.as_ref().map(|id| world.ray_group_named(id));
        let pods = world.pods.iter().filter(|pod| self.matches(pod, group.as_ref()));
        let names =
            pods.take(self.count.unwrap_or(usize::MAX)).map(|pod| pod.name.clone()).collect_vec();
        if names.len() < self.count.unwrap_or(1) {
            let noun = format!("live {}", world.platform().pod());
            return Err(format!("{} of that description", counted(names.len(), &noun)));
        }
        Ok(names)
    }

    fn matches(&self, pod: &Pod, group: Option<&GroupId>) -> bool {
        let is_in_group = |id: &GroupId| pod.worker().is_some_and(|worker| worker.group == *id);
        pod.is_live()
            && pod.is_workload()
            && self.name.as_ref().is_none_or(|name| name.matches(&pod.name))
            && group.is_none_or(is_in_group)
    }
}

impl FaultTarget {
    /// Returns the node to break, or `None` if the target is the whole cluster.
    fn node_in<'a>(&self, world: &'a World) -> Result<Option<&'a Arc<Node>>, String> {
        match self {
            Self::Cluster => Ok(None),
            Self::Host(host) => {
                // Only a real node has a name of its own.
                let plays_it = |node: &&Arc<Node>| node.host.name == *host;
                let node = world.nodes.get(host).filter(plays_it);
                let node = node.or_else(|| world.nodes.iter().find(plays_it));
                node.map(Some).ok_or_else(|| match world.platform() {
                    Platform::Kubernetes => format!("no node plays the host {host}"),
                    Platform::Vms => format!(
                        "no VM {host} is up, only [{}]",
                        short_list(world.nodes.iter().map(|node| &node.name))
                    ),
                })
            }
            Self::HostOfPod(name) => {
                let mut pods =
                    world.pods.iter().filter(|pod| pod.is_live() && name.matches(&pod.name));
                let node = pods.find_map(|pod| world.node_of(pod));
                node.map(Some).ok_or_else(|| match world.platform() {
                    Platform::Kubernetes => format!("no pod named {name} is on a node"),
                    Platform::Vms => format!("no VM named {name} is up"),
                })
            }
        }
    }
}

/// Checks that this host can have a fault of this kind.
pub(super) fn check_fault_is_possible(kind: FaultKind, host: &Host) -> Result<(), String> {
    let reason = if host.name == keys::SYSTEM {
        "stands for the rest of the cluster"
    } else if kind == FaultKind::Preemption && !host.pool.spec.spot {
        "is not in a pool with `spot: true`, or of a preemptible node type"
    } else if kind.affects_devices() && host.devices().is_empty() {
        "has no devices"
    } else {
        return Ok(());
    };
    Err(format!("{kind} cannot be injected into the host {}, which {reason}", host.name))
}
