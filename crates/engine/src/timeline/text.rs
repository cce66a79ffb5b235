//! Puts events in words, for reports.

use std::{
    fmt,
    fmt::{Display, Formatter},
};

use chipless_core::{
    observation::{Author, VmState},
    ray::{AllocationState, DashboardChange, RayCluster, RayNodeState, WorkerGroup},
    units::{Name, clock, counted, one_line, short_list},
};
use itertools::Itertools;
use serde::{Serialize, Serializer};
use serde_json::json;

use super::{Event, NodeEvent, PodEvent, TimelineEntry, VmEvent};

impl Display for TimelineEntry {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "{:>7}  {}", clock(self.at), one_line(&self.event.to_string()))
    }
}

impl Serialize for TimelineEntry {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let seconds = self.at.as_millis() as f64 / 1000.0;
        json!({"at": seconds, "text": self.event.to_string()}).serialize(serializer)
    }
}

impl Display for Event {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Self::StepBegan(step) => write!(f, "step {}, {}", step.number, step.text),
            Self::StepPassedOver(why) => write!(f, "the step is passed over: {why}"),
            Self::Pool(pool) => match &pool.blocked {
                Some(why) => write!(f, "pool {} cannot grow: {why}", pool.name),
                None => write!(f, "pool {} is to have a size of {}", pool.name, pool.size),
            },
            Self::Node(name, events, platform) => {
                write!(f, "{} {name} {}", platform.node(), events.iter().format(", and "))
            }
            Self::Vm(vm, event) => match event {
                VmEvent::State(VmState::Creating) => {
                    write!(f, "Ray creates {vm}, as {}", vm.cloud_name)
                }
                VmEvent::State(VmState::Ready) => write!(f, "{vm} is ready"),
                VmEvent::State(VmState::Preempted) => write!(f, "{vm} is preempted"),
                VmEvent::State(VmState::Deleting) => write!(f, "{vm} is being deleted"),
                VmEvent::RayStatus => write!(f, "Ray labels {vm} {}", vm.ray_status),
                VmEvent::Listing if vm.is_unlisted => {
                    write!(f, "{vm} is on a page of the cloud's list that Ray does not fetch")
                }
                VmEvent::Listing => write!(f, "{vm} is back on the page that Ray fetches"),
                VmEvent::Gone => write!(f, "{vm} is gone"),
            },
            Self::ClusterFaults(events) => {
                write!(f, "the cluster {}", events.iter().format(", and "))
            }
            Self::Pod(name, event) => write!(f, "pod {name} {event}"),
            Self::ObjectCreated(object) => write!(f, "{} {} is created", object.kind, object.name),
            Self::ConditionsChanged(object) => {
                let conditions = object.conditions().join(", ");
                write!(f, "{} {} has the conditions [{conditions}]", object.kind, object.name)
            }
            Self::RayJobStatus(name, status) => write!(f, "RayJob {name} is {status}"),
            Self::ObjectGone(kind, name) => write!(f, "{kind} {name} is gone"),
            Self::RayClusterCreated(cluster) => write!(f, "{} is created", title(cluster)),
            Self::RayClusterEdited { old, new, author: Author::Step } => {
                write!(f, "the scenario edits {}", cluster_edits(old, new))
            }
            Self::RayClusterEdited { old, new, author: Author::Autoscaler } => {
                write!(f, "the autoscaler edits {}", cluster_edits(old, new))
            }
            Self::RayClusterDeleted(cluster) => write!(f, "{} is deleted", title(cluster)),
            Self::RayNode(name, state, platform) => match state {
                RayNodeState::Alive => write!(f, "{} {name} joins Ray", platform.pod()),
                RayNodeState::Stopped => write!(f, "Ray stops on {} {name}", platform.pod()),
                RayNodeState::Lost => write!(f, "Ray dies on {} {name}", platform.pod()),
            },
            Self::RayAllocation(allocation, platform) => match &allocation.state {
                AllocationState::Pending => {
                    write!(f, "{allocation} waits for {}", allocation.request)
                }
                AllocationState::Alive(name) => {
                    write!(f, "{allocation} runs on {} {name}", platform.pod())
                }
                AllocationState::Finished => write!(f, "{allocation} has finished"),
                AllocationState::Dead => write!(f, "{allocation} is dead"),
            },
            Self::Dashboard(cluster, change) => match &**change {
                DashboardChange::Job(job) => {
                    write!(f, "job {} of {cluster} is {}", job.id, job.status)
                }
                DashboardChange::JobGone(id) => write!(f, "job {id} of {cluster} is forgotten"),
                DashboardChange::Application(application) => {
                    write!(
                        f,
                        "application {} of {cluster} is {}",
                        application.name, application.status
                    )
                }
                DashboardChange::ApplicationGone(name) => {
                    write!(f, "application {name} of {cluster} is gone")
                }
            },
            Self::ResourcesRequested { cluster, bundles } => {
                write!(f, "{cluster} is asked to have room for {}", counted(*bundles, "bundle"))
            }
        }
    }
}

impl Display for NodeEvent {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Self::Registered => write!(f, "registers"),
            Self::FaultBegan(fault) => write!(f, "has the fault {fault}"),
            Self::FaultEnded(fault) => write!(f, "is over the fault {fault}"),
            Self::Drained(why) => write!(f, "is drained for {why}"),
            Self::BackInService => write!(f, "is back in service"),
            Self::Ready => write!(f, "is Ready"),
            Self::NotReady => write!(f, "is not Ready"),
            Self::Allocatable(resource, amount) => write!(f, "offers {amount} {resource}"),
            Self::Taints(taints) => write!(f, "has the taints [{}]", taints.iter().format(", ")),
            Self::Gone => write!(f, "is gone"),
        }
    }
}

impl Display for PodEvent {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let because = |cause: &Option<Name>| {
            cause.as_ref().map_or(String::new(), |cause| format!(": {cause}"))
        };
        match self {
            Self::Created => write!(f, "is created"),
            Self::Unschedulable => write!(f, "fits on no node"),
            Self::Bound(node) => write!(f, "is bound to node {node}"),
            Self::Ready => write!(f, "is ready"),
            Self::NotReady => write!(f, "is no longer ready"),
            Self::Error(cause) => write!(f, "is in trouble: {cause}"),
            Self::Restarted(cause) => write!(f, "restarts its container{}", because(cause)),
            Self::Succeeded => write!(f, "has succeeded"),
            Self::Failed(cause) => write!(f, "has failed{}", because(cause)),
            Self::Terminating => write!(f, "is being deleted"),
            Self::Gone => write!(f, "is gone"),
        }
    }
}

fn title(cluster: &RayCluster) -> String {
    let kind = if cluster.launcher.is_some() { "cluster" } else { "RayCluster" };
    format!("{kind} {}", cluster.name)
}

fn cluster_edits(old: &RayCluster, new: &RayCluster) -> String {
    let mut edits = Vec::new();
    for group in &new.groups {
        let Some(old) = old.group(&group.name) else { continue };
        let fields = group_edits(old, group);
        if !fields.is_empty() {
            edits.push(format!("{}: {}", new.id_of(group), fields.join(", ")));
        }
    }
    if edits.is_empty() { title(new) } else { edits.join("; ") }
}

fn group_edits(old: &WorkerGroup, new: &WorkerGroup) -> Vec<String> {
    let counts = [
        ("replicas", old.replicas, new.replicas),
        ("minReplicas", old.min, new.min),
        ("maxReplicas", old.max, new.max),
    ];
    let changed = counts.into_iter().filter(|(_, old, new)| old != new);
    let mut edits =
        changed.map(|(field, old, new)| format!("{field} {old} -> {new}")).collect_vec();
    if old.workers_to_delete != new.workers_to_delete {
        edits.push(format!("workersToDelete [{}]", short_list(&new.workers_to_delete)));
    }
    edits
}
