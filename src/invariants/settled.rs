//! The five invariants that hold once a cluster has settled.

use std::{sync::Arc, time::Duration};

use itertools::Itertools;

use super::{
    Findings, Invariant, findings::Breach, idleness::Idleness, removals::Removals, surplus::Surplus,
};
use crate::{
    fake::{Slot, lowest_free, raylet},
    manifest::{Group, GroupId, RayCluster},
    observation::{Demand, Phase, Pod, Strategy, WorkerCounts, World},
    units::{Name, Resources, Span, Time, counted, some_of},
};

/// "Well past" a time-out: a round to drain, one to delete, and as many again to spare.
/// Shorter rounds than the default do not make the rest of the cluster any faster.
const GRACE_ROUNDS: u32 = 4;

pub struct Past<'a> {
    pub idleness: &'a Idleness,
    pub removals: &'a Removals,
    pub surplus: &'a Surplus,
}

/// Whether an invariant applied, and if so how it is broken.
type Verdict = Option<Option<Breach>>;

pub fn judge(world: &World, past: &Past<'_>, findings: &mut Findings) {
    let now = findings.now;
    let mut passes = |invariant, verdict: Verdict| {
        verdict.is_none_or(|breach| findings.judge(invariant, breach))
    };
    for cluster in world.clusters() {
        let has_demand = cluster.autoscaling.is_some()
            && (world.claims().any(|claim| claim.cluster == cluster.name)
                || !world.floor(&cluster.name).is_empty());
        let mut is_served =
            passes(Invariant::DemandServed, has_demand.then(|| unplaced_demand(world, cluster)));
        for group in &cluster.groups {
            let view = GroupView { world, past, cluster, group, id: cluster.id_of(group) };
            // What is wrong with a group is blamed on the first invariant that it breaks.
            if passes(Invariant::PodsMatchReplicas, Some(view.miscount()))
                && passes(Invariant::WholeReplicas, view.broken_replica())
            {
                let unserved = (has_demand && is_served).then(|| view.unserved_demand());
                let is_served_here = passes(Invariant::DemandServed, unserved);
                is_served &= is_served_here;
                if is_served_here {
                    passes(Invariant::IdleReleased, view.unreleased_replica(now));
                }
            }
        }
        passes(Invariant::StatusMatches, Some(stale_status(world, cluster)));
    }
    for (job, pods) in world.teams_in(None) {
        passes(Invariant::WholeReplicas, broken_job(world, job, &pods));
    }
}

/// A Job that holds part of a slice, and waits for the rest though the fleet has room for it whole.
fn broken_job(world: &World, job: &Name, pods: &[&Arc<Pod>]) -> Verdict {
    let live =
        pods.iter().copied().filter(|pod| pod.is_live() && pod.needs.wants_tpus()).collect_vec();
    live.iter().find(|pod| world.node_of(pod).is_some_and(|node| node.host.has_siblings()))?;
    let waiting = live.iter().filter(|pod| pod.node.is_none()).map(|pod| &pod.name).collect_vec();
    let is_broken = !waiting.is_empty()
        && world.room_for_team(&live[0].needs, live.len() as u32, &live).is_some();
    Some(is_broken.then(|| Breach {
        objects: std::iter::once(job).chain(waiting.iter().copied()).cloned().collect(),
        expected: format!("Job {job} to have all of its {}", counted(live.len(), "host")),
        seen: format!("no node for {}", some_of(waiting)),
    }))
}

struct GroupView<'a> {
    world: &'a World,
    past: &'a Past<'a>,
    cluster: &'a RayCluster,
    group: &'a Group,
    id: GroupId,
}

impl GroupView<'_> {
    fn miscount(&self) -> Option<Breach> {
        let (group, pods) = (self.group, self.world.pods_in(&self.id));
        let (count, desired) = (pods.len(), self.cluster.desired_pods(group));
        let excused = self.past.surplus.excuses(&self.id).min(group.pods_for(group.max));
        let formula = match self.cluster.suspended || group.suspended {
            true => "it is suspended".into(),
            false => format!(
                "{} x {}",
                counted(group.desired_replicas(), "replica"),
                counted(group.hosts, "host")
            ),
        };
        (count < desired || count > desired.max(excused)).then(|| Breach {
            objects: self.with_pods(pods),
            expected: format!("{} to have {} ({formula})", self.id, counted(desired, "pod")),
            seen: counted(count, "pod"),
        })
    }

    fn broken_replica(&self) -> Verdict {
        let world = self.world;
        let mut applied = false;
        for (replica, pods) in world.teams_in(Some(&self.id)) {
            let hosts = if is_numbered(&pods) { self.group.hosts } else { 1 };
            let without_ray = pods.iter().filter(|pod| !world.runs_ray(&pod.name)).collect_vec();
            if pods.len() == hosts as usize && without_ray.is_empty() {
                applied = true;
            } else if world.room_for_team(&self.group.template.needs, hosts, &pods).is_some() {
                let detail = match without_ray.as_slice() {
                    [] => String::new(),
                    pods => format!(
                        ", with no Ray node on {}",
                        some_of(pods.iter().map(|pod| &pod.name))
                    ),
                };
                return Some(Some(Breach {
                    objects: self.with_pods(pods.iter().copied()),
                    expected: format!(
                        "replica {replica} to have {}, each with a live Ray node",
                        counted(hosts, "host")
                    ),
                    seen: format!("{}{detail}", counted(pods.len(), "host")),
                }));
            }
        }
        applied.then_some(None)
    }

    fn unserved_demand(&self) -> Option<Breach> {
        let (world, group) = (self.world, self.group);
        let pods = world.pods_in(&self.id).len().max(self.cluster.desired_pods(group));
        let demands = world.demands(&self.cluster.name);
        if demands.is_empty()
            || self.cluster.suspended
            || pods + group.hosts as usize > group.pods_for(group.max)
        {
            return None;
        }
        let node = world.room_for_team(&group.template.needs, group.hosts, &[])?;
        let taken = world.pods_in(&self.id).filter_map(|pod| pod.worker()?.replica_index);
        let replica = lowest_free(taken);
        let offer = |host| {
            raylet::resources(&group.template, &node.host, &group.name, Slot { replica, host })
        };
        let offers = (0..group.hosts).map(offer).collect_vec();
        let demand =
            demands.iter().find(|demand| world.would_serve(&self.cluster.name, demand, &offers))?;
        let room = format!(
            "{} is at {} of {} replicas, and the fleet has room for another",
            self.id,
            group.desired_replicas(),
            group.max
        );
        Some(starved(demand, self.id.to_string().into(), &room))
    }

    fn unreleased_replica(&self, now: Time) -> Verdict {
        let (world, group) = (self.world, self.group);
        self.cluster.autoscaling.as_ref()?;
        let limit = group.idle_timeout
            + GRACE_ROUNDS * self.cluster.round_interval().max(Duration::from_secs(5));
        let demands = world.demands(&self.cluster.name);
        let pending = demands.iter().flat_map(Demand::shapes).collect_vec();
        let idle_for = |pod: &Arc<Pod>| {
            let offer = &world.ray_node(&pod.name)?.resources;
            let is_wanted = world.claims_on(&pod.name).len() > 0
                || pending.iter().any(|request| request.fits_in(offer));
            (!is_wanted).then(|| self.past.idleness.at_least(&pod.name, now))
        };
        let overdue = world.teams_in(Some(&self.id)).filter_map(|(_, pods)| {
            let idle = pods.iter().map(|pod| idle_for(pod)).min().flatten()?;
            (idle > limit).then_some(pods)
        });
        // Where nothing says which hosts belong together, any will do for a replica.
        let (numbered, loose): (Vec<_>, Vec<_>) = overdue.partition(|pods| is_numbered(pods));
        let loose = loose.concat();
        let overdue = numbered
            .iter()
            .map(Vec::as_slice)
            .chain(loose.chunks_exact(group.hosts as usize))
            .collect_vec();

        // Ray is free to choose the hosts that hold up its floor, and may choose idle ones.
        let holds_up_the_floor = |pods: &[&Arc<Pod>]| {
            let short = |hosts: &mut dyn Iterator<Item = &&Arc<Pod>>| {
                let rooms = hosts.filter_map(|pod| {
                    Some(Resources::clone(&world.ray_node(&pod.name)?.resources))
                });
                Strategy::Pack.unplaced(world.floor(&self.cluster.name), rooms.collect())
            };
            let others = overdue.iter().filter(|other| other[0].name != pods[0].name);
            !world.floor(&self.cluster.name).is_empty()
                && short(&mut others.copied().flatten())
                    > short(&mut overdue.iter().copied().flatten())
        };
        let Some(&pods) = overdue.iter().find(|pods| !holds_up_the_floor(pods)) else {
            return self.past.removals.has_released(&self.id).then_some(None);
        };
        let is_above_minimum =
            world.pods_in(&self.id).len() - pods.len() >= group.pods_for(group.min);
        Some(is_above_minimum.then(|| Breach {
            objects: self.with_pods(pods.iter().copied()),
            expected: format!(
                "a replica above the minimum to go after {} of idleness",
                Span(group.idle_timeout)
            ),
            seen: format!(
                "{} has been idle for {}",
                some_of(pods.iter().filter_map(|pod| Some(&pod.worker()?.replica)).dedup()),
                Span(pods.iter().filter_map(|pod| idle_for(pod)).min().unwrap_or_default())
            ),
        }))
    }

    fn with_pods<'a>(&self, pods: impl IntoIterator<Item = &'a Arc<Pod>>) -> Vec<Name> {
        std::iter::once(self.id.to_string().into())
            .chain(pods.into_iter().map(|pod| pod.name.clone()))
            .collect()
    }
}

fn is_numbered(pods: &[&Arc<Pod>]) -> bool {
    pods.iter().any(|pod| pod.worker().is_some_and(|worker| worker.replica_index.is_some()))
}

fn unplaced_demand(world: &World, cluster: &RayCluster) -> Option<Breach> {
    let demand = world.placeable(&cluster.name)?;
    Some(starved(&demand, cluster.name.clone(), "its hosts have room"))
}

fn starved(demand: &Demand<'_>, remedy: Name, though: &str) -> Breach {
    let names = demand.claims().iter().map(|claim| claim.name.clone());
    Breach {
        expected: "no request to stay pending that a free host or one more replica would serve"
            .into(),
        seen: format!("{demand}, though {though}"),
        objects: std::iter::once(remedy).chain(names).collect(),
    }
}

fn stale_status(world: &World, cluster: &RayCluster) -> Option<Breach> {
    let total = |replicas: fn(&Group) -> u32| {
        let active = cluster.groups.iter().filter(|group| !group.suspended);
        active
            .map(|group| group.pods_for(replicas(group)))
            .fold(0, usize::saturating_add)
            .min(i32::MAX as usize)
    };
    let workers =
        world.pods().filter(|pod| pod.worker().is_some() && pod.cluster() == Some(&cluster.name));
    let running = workers.filter(|pod| pod.phase == Phase::Running).collect_vec();
    let expected = WorkerCounts {
        desired: total(Group::desired_replicas),
        min: total(|group| group.min),
        max: total(|group| group.max),
        available: running.len(),
        ready: running.iter().filter(|pod| pod.ready).count(),
    };
    let describe = |WorkerCounts { desired, min, max, available, ready }| {
        format!(
            "{desired} desired, {min} min, {max} max, {available} available and {ready} ready workers"
        )
    };
    let status = world.status(&cluster.name);
    (status != Some(expected)).then(|| Breach {
        objects: vec![cluster.name.clone()],
        expected: format!("a status of {}", describe(expected)),
        seen: status.map_or("no status".into(), describe),
    })
}
