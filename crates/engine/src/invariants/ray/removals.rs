//! Works out why each Ray worker is removed, since only a removal for idleness is judged.

use std::time::Duration;

use chipless_core::{
    observation::{Author, Change, GroupId, Observation, Platform, Pod, PodGroup, Worker, World},
    ray::{RayCluster, RayNodeState, WorkerGroup},
    units::{Name, Time},
};
use foldhash::{HashMap, HashSet};

/// The other hosts of a replica may follow the first within this time, and so shift the blame.
pub const SIBLINGS_FOLLOW_WITHIN: Duration = Duration::from_secs(30);

#[derive(Default)]
pub struct Removals {
    /// These pods still exist, but their removal has begun.
    leaving: HashMap<GroupId, HashSet<Name>>,
    replica_removals: HashMap<PodGroup, ReplicaRemoval>,
    /// These groups have lost a host for idleness.
    released: HashSet<GroupId>,
    /// A step, or someone else, deletes these pods.
    deleted_on_purpose: HashSet<Name>,
    /// These pods were named for deletion while their group was over its maximum. The maximum may
    /// have been raised since.
    over_maximum: HashSet<Name>,
    /// These pods were named for deletion before they joined Ray, so not for being idle.
    given_up: HashSet<Name>,
    /// These pods existed when a step edited a cluster that recreates its pods. Each maps to the
    /// time of the edit.
    outdated: HashMap<Name, Time>,
}

/// The removal of a replica, or of some of it.
struct ReplicaRemoval {
    cause: RemovalCause,
    began: Time,
    first_host: Name,
    took_a_busy_host: bool,
}

/// The removal of one host for idleness: its own, or that of another host of its replica.
pub struct IdleRemoval {
    pub pod: Name,
    pub replica: PodGroup,
    pub idle_timeout: Duration,
    /// When the removal of the replica's first host began.
    pub began: Time,
    /// This is true if this host, or an earlier one of its replica, had work on it.
    pub took_a_busy_host: bool,
    first_host: Name,
    platform: Platform,
}

impl IdleRemoval {
    /// Completes a sentence that begins with the pod's name.
    pub fn how(&self) -> String {
        // On VMs, the autoscaler also removes hosts for a maximum that it has miscounted.
        match (self.platform, self.first_host == self.pod) {
            (Platform::Kubernetes, true) => "was removed as idle".into(),
            (Platform::Kubernetes, false) => {
                format!("was removed along with the idle {}", self.first_host)
            }
            (Platform::Vms, true) => "was stopped by the autoscaler".into(),
            (Platform::Vms, false) => format!("was stopped along with {}", self.first_host),
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
enum RemovalCause {
    StepOrFault,
    OverMaximum,
    Unhealthy,
    Idleness,
}

/// The first change that shows that a pod is being removed.
#[derive(Clone, Copy, PartialEq)]
enum RemovalSign {
    Died,
    RayStopped,
    PodDeleted,
}

impl Removals {
    pub fn note_deleted_on_purpose(&mut self, pods: &[Name]) {
        self.deleted_on_purpose.extend(pods.iter().cloned());
    }

    /// Returns whether any host of the group has been removed for idleness.
    pub fn has_released(&self, group: &GroupId) -> bool {
        self.released.contains(group)
    }

    /// Returns the removal for idleness that this change begins, if it begins one.
    pub fn observe(&mut self, before: &World, observation: &Observation) -> Option<IdleRemoval> {
        let (name, sign) = match &observation.change {
            Change::Pod(pod) if before.pods.get(&pod.name).is_none() => {
                // A replica that gets a new host starts afresh.
                if let Some(worker) = pod.worker() {
                    self.replica_removals.remove(&worker.pod_group());
                }
                return None;
            }
            Change::RayCluster(cluster, Author::Step) if cluster.recreates_pods => {
                let pods = before.pods.in_cluster(&cluster.name);
                self.outdated = pods.map(|pod| (pod.name.clone(), observation.at)).collect();
                return None;
            }
            Change::RayCluster(cluster, Author::Autoscaler) => {
                for group in &cluster.groups {
                    if self.is_over_maximum(before, &cluster.id_of(group), group) {
                        self.over_maximum.extend(group.workers_to_delete.iter().cloned());
                    }
                    let named = group.workers_to_delete.iter();
                    self.given_up
                        .extend(named.filter(|pod| before.ray.node(pod).is_none()).cloned());
                }
                return None;
            }
            Change::Pod(pod) if pod.terminating => (&pod.name, RemovalSign::PodDeleted),
            Change::Pod(pod) if pod.has_ended() => (&pod.name, RemovalSign::Died),
            Change::PodGone(name) => (name, RemovalSign::PodDeleted),
            Change::RayNode(node) if node.state == RayNodeState::Stopped => {
                (&node.pod, RemovalSign::RayStopped)
            }
            Change::RayNode(node) if node.state == RayNodeState::Lost => {
                (&node.pod, RemovalSign::Died)
            }
            Change::RayNode(node) => {
                // Its container has restarted, so a host that is not being deleted is back.
                if let Some(worker) = before
                    .pods
                    .get(&node.pod)
                    .filter(|pod| pod.is_live())
                    .and_then(|pod| pod.worker())
                    && self.leaving.entry(worker.group.clone()).or_default().remove(&node.pod)
                {
                    self.replica_removals.remove(&worker.pod_group());
                }
                return None;
            }
            _ => return None,
        };
        let pod = before.pods.get(name)?;
        let worker = pod.worker()?;
        let is_leaving = self.leaving.get(&worker.group).is_some_and(|pods| pods.contains(name));
        let removal = if is_leaving {
            None
        } else {
            self.begin_removal(before, pod, worker, sign, observation.at)
        };
        if matches!(observation.change, Change::PodGone(_)) {
            self.leaving.entry(worker.group.clone()).or_default().remove(name);
            if before.pods.in_pod_group(&worker.pod_group()).len() == 1 {
                self.replica_removals.remove(&worker.pod_group());
            }
        }
        removal
    }

    /// Notes that a pod begins to leave, and returns the removal if its cause is idleness.
    fn begin_removal(
        &mut self,
        before: &World,
        pod: &Pod,
        worker: &Worker,
        sign: RemovalSign,
        now: Time,
    ) -> Option<IdleRemoval> {
        let cause = self.cause(before, pod, worker, sign, now);
        self.leaving.entry(worker.group.clone()).or_default().insert(pod.name.clone());
        let replica_removal =
            self.replica_removals.entry(worker.pod_group()).or_insert(ReplicaRemoval {
                cause,
                began: now,
                first_host: pod.name.clone(),
                took_a_busy_host: false,
            });
        if cause != RemovalCause::Idleness {
            return None;
        }
        let (_, group) = before.ray.group(&worker.group)?;
        self.released.insert(worker.group.clone());
        replica_removal.took_a_busy_host |= before.ray.allocations_on(&pod.name).len() > 0;
        Some(IdleRemoval {
            pod: pod.name.clone(),
            replica: worker.pod_group(),
            idle_timeout: group.idle_timeout,
            began: replica_removal.began,
            took_a_busy_host: replica_removal.took_a_busy_host,
            first_host: replica_removal.first_host.clone(),
            platform: before.platform(),
        })
    }

    fn cause(
        &self,
        world: &World,
        pod: &Pod,
        worker: &Worker,
        sign: RemovalSign,
        now: Time,
    ) -> RemovalCause {
        let Some((cluster, group)) = world.ray.group(&worker.group) else {
            return RemovalCause::StepOrFault;
        };
        if cluster.suspended
            || self.deleted_on_purpose.contains(&pod.name)
            || world.node_of(pod).is_some_and(|node| !node.is_in_service())
        {
            return RemovalCause::StepOrFault;
        }
        let is_recent = |then: Time| now <= then + SIBLINGS_FOLLOW_WITHIN;
        // A host that Ray stops long after its sibling went is picked for a reason of its own.
        if let Some(removal) = self.replica_removals.get(&worker.pod_group())
            && (sign == RemovalSign::PodDeleted || is_recent(removal.began))
        {
            return removal.cause;
        }
        let is_incomplete = || {
            let joined = world
                .pods
                .in_pod_group(&worker.pod_group())
                .filter(|pod| world.ray.node(&pod.name).is_some())
                .filter(|pod| !self.given_up.contains(&pod.name))
                .count();
            joined < if worker.replica_index.is_some() { group.hosts as usize } else { 1 }
        };
        let is_outdated = self.outdated.get(&pod.name).is_some_and(|&edited| is_recent(edited));
        if sign == RemovalSign::Died {
            RemovalCause::Unhealthy
        } else if cluster.autoscaling.is_none() || is_outdated {
            RemovalCause::StepOrFault
        } else if self.over_maximum.contains(&pod.name)
            || self.is_over_maximum(world, &worker.group, group)
            || self.is_overfull(world, cluster)
        {
            RemovalCause::OverMaximum
        } else if sign == RemovalSign::PodDeleted && is_incomplete() {
            RemovalCause::Unhealthy
        } else {
            RemovalCause::Idleness
        }
    }

    /// Returns whether more replicas are staying than a launcher's `max_workers` allows in all.
    fn is_overfull(&self, world: &World, cluster: &RayCluster) -> bool {
        let Some(launcher) = &cluster.launcher else { return false };
        let staying = |group: &WorkerGroup| {
            self.hosts_staying(world, &cluster.id_of(group)).div_ceil(group.hosts as usize)
        };
        cluster.groups.iter().map(staying).sum::<usize>() > launcher.max_workers as usize
    }

    fn is_over_maximum(&self, world: &World, id: &GroupId, group: &WorkerGroup) -> bool {
        self.hosts_staying(world, id) > group.pods_for(group.max)
    }

    fn hosts_staying(&self, world: &World, id: &GroupId) -> usize {
        world.pods.in_group(id).len() - self.leaving.get(id).map_or(0, HashSet::len)
    }
}

/// Returns the pod whose deletion begins with `change`, unless Ray or a failure explains it.
pub fn deleted_by_others<'a>(before: &'a World, change: &Change) -> Option<&'a Name> {
    let pod = match change {
        Change::Pod(pod) if pod.terminating => before.pods.get(&pod.name)?,
        Change::PodGone(name) => before.pods.get(name)?,
        _ => return None,
    };
    let is_accounted_for = |worker: &Worker| {
        let named = before.ray.group(&worker.group).map(|(_, group)| &group.workers_to_delete);
        before.pods.in_pod_group(&worker.pod_group()).any(|host| {
            !host.is_live()
                || before.ray.has_left(&host.name)
                || named.is_some_and(|pods| pods.contains(&host.name))
        })
    };
    (pod.is_live() && pod.cluster().is_some() && !pod.worker().is_some_and(is_accounted_for))
        .then_some(&pod.name)
}
