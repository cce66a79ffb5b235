//! `busy-hosts-kept` and `no-early-scale-down`, and the causes of removals that they rest on.

use std::time::Duration;

use foldhash::{HashMap, HashSet};

use super::{Findings, Invariant, Violation, findings::Breach, idleness::Idleness};
use crate::{
    manifest::{Group, GroupId},
    observation::{Author, Change, Observation, Pod, RayNodeState, Team, Worker, World},
    units::{Name, Span, Time, some_of},
};

/// How long after one host its siblings may still go, and shift the blame.
const SIBLINGS_FOLLOW_WITHIN: Duration = Duration::from_secs(30);

#[derive(Default)]
pub struct Removals {
    lag: Duration,
    /// Pods that still exist, but whose removal has begun.
    leaving: HashMap<GroupId, HashSet<Name>>,
    episodes: HashMap<Team, Episode>,
    /// Early scale-downs, held back in case the same event turns out to take a busy host.
    suspects: Vec<(Team, Violation)>,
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
    blamed_on: Option<Invariant>,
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
    pub fn new(lag: Duration) -> Self {
        Self { lag, ..Self::default() }
    }

    pub fn excuse(&mut self, pods: &[Name]) {
        self.excused.extend(pods.iter().cloned());
    }

    /// Whether any host of the group has been removed for idleness.
    pub fn has_released(&self, group: &GroupId) -> bool {
        self.released.contains(group)
    }

    pub fn observe(
        &mut self,
        before: &World,
        observation: &Observation,
        idleness: &Idleness,
        findings: &mut Findings,
    ) {
        self.blame_suspects(observation.at, findings);
        let (name, sign) = match &observation.change {
            Change::Pod(pod) if before.pod(&pod.name).is_none() => {
                // A replica that gets a new host starts afresh.
                pod.worker().map(|worker| self.episodes.remove(&worker.team()));
                return;
            }
            Change::Cluster(cluster, Author::Step) if cluster.recreates_pods => {
                let pods = before.pods().filter(|pod| pod.cluster() == Some(&cluster.name));
                self.outdated = pods.map(|pod| (pod.name.clone(), observation.at)).collect();
                return;
            }
            Change::Cluster(cluster, Author::Autoscaler) => {
                for group in &cluster.groups {
                    if self.is_over_maximum(before, &cluster.id_of(group), group) {
                        self.evicted.extend(group.workers_to_delete.iter().cloned());
                    }
                }
                return;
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
                if let Some(worker) =
                    before.pod(&node.pod).filter(|pod| pod.is_live()).and_then(|pod| pod.worker())
                    && self.leaving.entry(worker.group.clone()).or_default().remove(&node.pod)
                {
                    self.episodes.remove(&worker.team());
                }
                return;
            }
            _ => return,
        };
        let Some((pod, worker)) = before.pod(name).and_then(|pod| Some((pod, pod.worker()?)))
        else {
            return;
        };

        if !self.leaving.get(&worker.group).is_some_and(|leaving| leaving.contains(name)) {
            let cause = self.cause(before, pod, worker, sign, observation.at);
            self.leaving.entry(worker.group.clone()).or_default().insert(name.clone());
            let episode =
                Episode { cause, began: observation.at, first_host: name.clone(), blamed_on: None };
            self.episodes.entry(worker.team()).or_insert(episode);
            if let (Cause::Idleness, Some((_, group))) = (cause, before.group(&worker.group)) {
                self.released.insert(worker.group.clone());
                self.judge_idle_removal(before, pod, worker, group, idleness, findings);
            }
        }
        if matches!(observation.change, Change::PodGone(_)) {
            self.leaving.entry(worker.group.clone()).or_default().remove(name);
            if before.team(&worker.team()).len() == 1 {
                self.episodes.remove(&worker.team());
            }
        }
    }

    pub fn blame_suspects(&mut self, now: Time, findings: &mut Findings) {
        let due = self
            .suspects
            .extract_if(.., |(_, violation)| violation.at + SIBLINGS_FOLLOW_WITHIN <= now);
        findings.violations.extend(due.map(|(_, violation)| violation));
    }

    fn cause(&self, world: &World, pod: &Pod, worker: &Worker, sign: Sign, now: Time) -> Cause {
        let Some((cluster, group)) = world.group(&worker.group) else { return Cause::Step };
        let is_incomplete = || {
            let joined = world
                .team(&worker.team())
                .filter(|pod| world.ray_node(&pod.name).is_some())
                .count();
            joined < if worker.replica_index.is_some() { group.hosts as usize } else { 1 }
        };
        let is_recent = |then: Time| now <= then + SIBLINGS_FOLLOW_WITHIN;
        // A host that Ray stops long after its sibling went is picked for a reason of its own.
        let episode = self.episodes.get(&worker.team());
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

    fn is_over_maximum(&self, world: &World, id: &GroupId, group: &Group) -> bool {
        let leaving = self.leaving.get(id).map_or(0, HashSet::len);
        world.pods_in(id).len() - leaving > group.pods_for(group.max)
    }

    fn judge_idle_removal(
        &mut self,
        world: &World,
        pod: &Pod,
        worker: &Worker,
        group: &Group,
        idleness: &Idleness,
        findings: &mut Findings,
    ) {
        findings.judged.extend([Invariant::BusyHostsKept, Invariant::NoEarlyScaleDown]);
        let id = worker.team();
        let Some(episode) = self.episodes.get_mut(&id) else { return };
        let how = match &episode.first_host {
            first if *first == pod.name => "was removed as idle".into(),
            first => format!("was removed along with the idle {first}"),
        };
        let claims = world.claims_on(&pod.name).map(|claim| claim.name.clone()).collect::<Vec<_>>();
        let objects = std::iter::once(pod.name.clone()).chain(claims.iter().cloned()).collect();

        if !claims.is_empty() && episode.blamed_on != Some(Invariant::BusyHostsKept) {
            episode.blamed_on = Some(Invariant::BusyHostsKept);
            self.suspects.retain(|(suspect, _)| *suspect != id);
            let expected = "no host with a live actor to be removed for idleness".into();
            let seen = format!("{}, which runs {}, {how}", pod.name, some_of(&claims));
            findings.judge(Invariant::BusyHostsKept, Some(Breach { objects, expected, seen }));
        } else if episode.blamed_on.is_none()
            && world.ray_node(&pod.name).is_some()
            && let Some(idle) = idleness.at_most(&pod.name, findings.now)
            && idle + self.lag < group.idle_timeout
        {
            episode.blamed_on = Some(Invariant::NoEarlyScaleDown);
            let expected =
                format!("a host to be idle for {} before it is removed", Span(group.idle_timeout));
            let seen = format!("after {} of idleness, {} {how}", Span(idle), pod.name);
            self.suspects.push((
                id,
                Breach { objects, expected, seen }.of(Invariant::NoEarlyScaleDown, findings.now),
            ));
        }
    }
}

/// A pod whose deletion begins with `change`, and that neither Ray nor a failure accounts for.
pub fn deleted_by_others<'a>(before: &'a World, change: &Change) -> Option<&'a Name> {
    let pod = match change {
        Change::Pod(pod) if pod.terminating => before.pod(&pod.name)?,
        Change::PodGone(name) => before.pod(name)?,
        _ => return None,
    };
    let is_accounted_for = |worker: &Worker| {
        let named = before.group(&worker.group).map(|(_, group)| &group.workers_to_delete);
        before.team(&worker.team()).any(|host| {
            let has_left_ray =
                before.ray_node(&host.name).is_some() && !before.runs_ray(&host.name);
            !host.is_live() || has_left_ray || named.is_some_and(|it| it.contains(&host.name))
        })
    };
    (pod.is_live() && pod.cluster().is_some() && !pod.worker().is_some_and(is_accounted_for))
        .then_some(&pod.name)
}
