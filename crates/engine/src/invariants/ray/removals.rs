//! Works out why each Ray worker is removed, since only a removal for idleness is judged.

use std::time::Duration;

use chipless_core::{
    observation::{Author, Change, GroupId, Observation, Pod, PodGroup, Worker, World},
    ray::{RayNodeState, WorkerGroup},
    units::{Name, Time},
};
use foldhash::{HashMap, HashSet};

/// How long after one host its siblings may still go, and shift the blame.
pub const SIBLINGS_FOLLOW_WITHIN: Duration = Duration::from_secs(30);

#[derive(Default)]
pub struct Removals {
    /// Pods that still exist, but whose removal has begun.
    leaving: HashMap<GroupId, HashSet<Name>>,
    episodes: HashMap<PodGroup, Episode>,

    released: HashSet<GroupId>,
    /// Pods that a step deletes.
    excused: HashSet<Name>,
    /// Pods that were named for deletion while their group was over its maximum, which may have been raised since.
    evicted: HashSet<Name>,
    /// The pods that were there when a step edited a cluster that recreates its pods, and when.
    outdated: HashMap<Name, Time>,
}

/// The removal of a replica, or of some of it.
struct Episode {
    cause: Cause,
    began: Time,
    first_host: Name,
    took_a_busy_host: bool,
}

/// The removal of one host for idleness: its own, or that of another host of its replica.
pub struct IdleRemoval {
    pub pod: Name,
    pub replica: PodGroup,
    pub idle_timeout: Duration,
    /// Whether this host, or one of its replica that went before it, had work on it.
    pub took_a_busy_host: bool,
    first_host: Name,
}

impl IdleRemoval {
    /// Completes a sentence that begins with the pod's name.
    pub fn how(&self) -> String {
        if self.first_host == self.pod {
            "was removed as idle".into()
        } else {
            format!("was removed along with the idle {}", self.first_host)
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Cause {
    /// Or a fault.
    Step,
    OverMaximum,
    Unhealthy,
    Idleness,
}

/// The first that was seen of a removal.
#[derive(Clone, Copy, PartialEq)]
enum Sign {
    Died,
    RayStopped,
    PodDeleted,
}

impl Removals {
    pub fn excuse(&mut self, pods: &[Name]) {
        self.excused.extend(pods.iter().cloned());
    }

    /// Whether any host of the group has been removed for idleness.
    pub fn has_released(&self, group: &GroupId) -> bool {
        self.released.contains(group)
    }

    /// Returns the removal for idleness that this change begins, if it begins one.
    pub fn observe(&mut self, before: &World, observation: &Observation) -> Option<IdleRemoval> {
        let (name, sign) = match &observation.change {
            Change::Pod(pod) if before.pods.get(&pod.name).is_none() => {
                // A replica that gets a new host starts afresh.
                pod.worker().map(|worker| self.episodes.remove(&worker.pod_group()));
                return None;
            }
            Change::RayCluster(cluster, Author::Step) if cluster.recreates_pods => {
                let pods = before.pods.iter().filter(|pod| pod.cluster() == Some(&cluster.name));
                self.outdated = pods.map(|pod| (pod.name.clone(), observation.at)).collect();
                return None;
            }
            Change::RayCluster(cluster, Author::Autoscaler) => {
                for group in &cluster.groups {
                    if self.is_over_maximum(before, &cluster.id_of(group), group) {
                        self.evicted.extend(group.workers_to_delete.iter().cloned());
                    }
                }
                return None;
            }
            Change::Pod(pod) if pod.terminating => (&pod.name, Sign::PodDeleted),
            Change::Pod(pod) if pod.has_ended() => (&pod.name, Sign::Died),
            Change::PodGone(name) => (name, Sign::PodDeleted),
            Change::RayNode(node) if node.state == RayNodeState::Stopped => {
                (&node.pod, Sign::RayStopped)
            }
            Change::RayNode(node) if node.state == RayNodeState::Lost => (&node.pod, Sign::Died),
            Change::RayNode(node) => {
                // Its container has restarted, so a host that is not being deleted is back.
                if let Some(worker) = before
                    .pods
                    .get(&node.pod)
                    .filter(|pod| pod.is_live())
                    .and_then(|pod| pod.worker())
                    && self.leaving.entry(worker.group.clone()).or_default().remove(&node.pod)
                {
                    self.episodes.remove(&worker.pod_group());
                }
                return None;
            }
            _ => return None,
        };
        let pod = before.pods.get(name)?;
        let worker = pod.worker()?;
        let mut removal = None;
        if !self.leaving.get(&worker.group).is_some_and(|leaving| leaving.contains(name)) {
            let cause = self.cause(before, pod, worker, sign, observation.at);
            self.leaving.entry(worker.group.clone()).or_default().insert(name.clone());
            let episode = Episode {
                cause,
                began: observation.at,
                first_host: name.clone(),
                took_a_busy_host: false,
            };
            let episode = self.episodes.entry(worker.pod_group()).or_insert(episode);
            if cause == Cause::Idleness
                && let Some((_, group)) = before.ray.group(&worker.group)
            {
                self.released.insert(worker.group.clone());
                episode.took_a_busy_host |= before.ray.allocations_on(name).len() > 0;
                removal = Some(IdleRemoval {
                    pod: name.clone(),
                    replica: worker.pod_group(),
                    idle_timeout: group.idle_timeout,
                    took_a_busy_host: episode.took_a_busy_host,
                    first_host: episode.first_host.clone(),
                });
            }
        }
        if matches!(observation.change, Change::PodGone(_)) {
            self.leaving.entry(worker.group.clone()).or_default().remove(name);
            if before.pods.in_pod_group(&worker.pod_group()).len() == 1 {
                self.episodes.remove(&worker.pod_group());
            }
        }
        removal
    }

    fn cause(&self, world: &World, pod: &Pod, worker: &Worker, sign: Sign, now: Time) -> Cause {
        let Some((cluster, group)) = world.ray.group(&worker.group) else { return Cause::Step };
        let is_incomplete = || {
            let joined = world
                .pods
                .in_pod_group(&worker.pod_group())
                .filter(|pod| world.ray.node(&pod.name).is_some())
                .count();
            joined < if worker.replica_index.is_some() { group.hosts as usize } else { 1 }
        };
        let is_recent = |then: Time| now <= then + SIBLINGS_FOLLOW_WITHIN;
        // A host that Ray stops long after its sibling went is picked for a reason of its own.
        let episode = self.episodes.get(&worker.pod_group());
        match episode.filter(|episode| sign == Sign::PodDeleted || is_recent(episode.began)) {
            _ if cluster.suspended || self.excused.contains(&pod.name) => Cause::Step,
            _ if world.node_of(pod).is_some_and(|node| !node.is_in_service()) => Cause::Step,
            Some(episode) => episode.cause,
            None if sign == Sign::Died => Cause::Unhealthy,
            None if cluster.autoscaling.is_none() => Cause::Step,
            None if self.outdated.get(&pod.name).is_some_and(|&edited| is_recent(edited)) => {
                Cause::Step
            }
            None if self.evicted.contains(&pod.name) => Cause::OverMaximum,
            None if self.is_over_maximum(world, &worker.group, group) => Cause::OverMaximum,
            None if sign == Sign::PodDeleted && is_incomplete() => Cause::Unhealthy,
            None => Cause::Idleness,
        }
    }

    fn is_over_maximum(&self, world: &World, id: &GroupId, group: &WorkerGroup) -> bool {
        let leaving = self.leaving.get(id).map_or(0, HashSet::len);
        world.pods.in_group(id).len() - leaving > group.pods_for(group.max)
    }
}

/// A pod whose deletion begins with `change`, and that neither Ray nor a failure accounts for.
pub fn deleted_by_others<'a>(before: &'a World, change: &Change) -> Option<&'a Name> {
    let pod = match change {
        Change::Pod(pod) if pod.terminating => before.pods.get(&pod.name)?,
        Change::PodGone(name) => before.pods.get(name)?,
        _ => return None,
    };
    let is_accounted_for = |worker: &Worker| {
        let named = before.ray.group(&worker.group).map(|(_, group)| &group.workers_to_delete);
        before.pods.in_pod_group(&worker.pod_group()).any(|host| {
            let has_left_ray =
                before.ray.node(&host.name).is_some() && !before.ray.is_alive_on(&host.name);
            !host.is_live() || has_left_ray || named.is_some_and(|it| it.contains(&host.name))
        })
    };
    (pod.is_live() && pod.cluster().is_some() && !pod.worker().is_some_and(is_accounted_for))
        .then_some(&pod.name)
}
