//! Steps that must look at the cluster to know what to act on.

use std::{sync::Arc, time::Duration};

use chipless_core::{
    action::{Action, Intervention},
    catalogue::keys,
    fleet::{Fault, FaultKind, Host, Node},
    manifest::Manifest,
    observation::{GroupId, Pod, World},
    units::{Name, counted},
};
use itertools::Itertools;
use wildmatch::WildMatch;

use super::variables::Form;

#[derive(Clone, Debug)]
pub enum DeferredAction {
    /// A file that needs facts about the nodes. The `sample` has those that the fleet promises.
    Apply {
        form: Form,
        sample: Vec<Manifest>,
    },
    DeletePods {
        pick: Pick,
        force: bool,
    },
    Break {
        target: Target,
        fault: Fault,
        duration: Option<Duration>,
    },
    /// Every lasting fault that matches.
    Repair {
        kind: Option<FaultKind>,
        host: Option<Name>,
    },
}

/// Live pods, in the order of their names. Without a `count`, all that match.
#[derive(Clone, Debug, Default)]
pub struct Pick {
    pub group: Option<GroupId>,
    pub name: Option<WildMatch>,
    pub count: Option<usize>,
}

#[derive(Clone, Debug)]
pub enum Target {
    Cluster,
    Host(Name),
    /// The host of the first such pod that has one.
    Under(WildMatch),
}

impl DeferredAction {
    /// The error is what was seen in place of something to act on.
    pub fn resolve(&self, world: &World) -> Result<Vec<Action>, String> {
        let interventions = match self {
            Self::Apply { form, .. } => {
                let nodes =
                    world.nodes.iter().filter(|node| node.is_in_service()).map(|node| (&**node, 1));
                let manifests = form.fill(&nodes.collect_vec());
                return Ok(vec![Action::Apply(
                    manifests.map_err(|error| error.message().to_owned())?,
                )]);
            }
            Self::DeletePods { pick, force } => {
                vec![Intervention::DeletePods { names: pick.among(world)?, force: *force }]
            }
            Self::Break { target, fault, duration } => {
                let node = target.node_in(world)?;
                if let Some(node) = node {
                    check_fit(fault.kind, &node.host)?;
                }
                vec![Intervention::Break {
                    node: node.map(|node| node.name.clone()),
                    fault: fault.clone(),
                    duration: *duration,
                }]
            }
            Self::Repair { kind, host } => {
                let of_nodes =
                    world.nodes.faults().map(|(fault, node)| (fault, world.nodes.get(node)));
                let cluster_wide = world.cluster_faults.iter().map(|fault| (fault, None));
                let mut repairs = Vec::new();
                for (fault, node) in of_nodes.chain(cluster_wide) {
                    // In a step, the host `system` stands for the rest of the cluster.
                    let its_host = node.map_or(keys::SYSTEM, |node| &node.host.name);
                    if kind.is_none_or(|kind| kind == fault.kind)
                        && host.as_ref().is_none_or(|host| host == its_host)
                    {
                        repairs.push(Intervention::Repair {
                            node: node.map(|node| node.name.clone()),
                            fault: fault.clone(),
                        });
                    }
                }
                repairs
            }
        };
        Ok(interventions.into_iter().map(Action::Intervene).collect())
    }
}

impl Pick {
    fn among(&self, world: &World) -> Result<Vec<Name>, String> {
        let is_meant = |pod: &&Arc<Pod>| {
            pod.is_live()
                && pod.is_workload()
                && self.name.iter().all(|name| name.matches(&pod.name))
                && self.group.iter().all(|id| pod.worker().is_some_and(|it| it.group == *id))
        };
        let names = world.pods.iter().filter(is_meant).map(|pod| pod.name.clone());
        let names = names.take(self.count.unwrap_or(usize::MAX)).collect_vec();
        match names.len() < self.count.unwrap_or(1) {
            true => Err(format!("{} of that description", counted(names.len(), "live pod"))),
            false => Ok(names),
        }
    }
}

impl Target {
    fn node_in<'a>(&self, world: &'a World) -> Result<Option<&'a Arc<Node>>, String> {
        let node = match self {
            Self::Cluster => return Ok(None),
            Self::Host(host) => world
                .nodes
                .iter()
                .find(|node| node.host.name == *host)
                .ok_or(format!("no node plays the host {host}")),
            Self::Under(name) => {
                let mut pods =
                    world.pods.iter().filter(|pod| pod.is_live() && name.matches(&pod.name));
                pods.find_map(|pod| world.node_of(pod))
                    .ok_or(format!("no pod named {name} is on a node"))
            }
        };
        node.map(Some)
    }
}

/// Whether such a fault can befall this host.
pub(super) fn check_fit(kind: FaultKind, host: &Host) -> Result<(), String> {
    let lack = match kind {
        _ if &*host.name == keys::SYSTEM => "stands for the rest of the cluster",
        FaultKind::Preemption if !host.pool.spec.spot => "is not in a pool with `spot: true`",
        _ if kind.affects_devices() && host.devices().is_empty() => "has no devices",
        _ => return Ok(()),
    };
    Err(format!("{kind} cannot befall the host {}, which {lack}", host.name))
}
