//! `no-overprovision`: the autoscaler adds no more hosts than the pending requests can use.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use chipless_core::{
    observation::{Author, Change, GroupId, World},
    ray::{Bundles, RayAllocation, RayCluster, WorkerGroup, raylet},
    units::{Name, Resources, Time, counted},
};
use foldhash::HashMap;

use super::demand;
use crate::invariants::{Breach, BuiltIn, Check, Context, Judgements};

pub const INVARIANT: BuiltIn =
    BuiltIn { name: "no-overprovision", new: || Box::new(NoOverprovision::default()) };

/// The autoscaler may take this long between reading the pods and sending its patch.
const DECISION_TIME: Duration = Duration::from_secs(1);
/// A launch that a round decides on reaches the cloud within this many rounds, unless it is held up.
const ROUNDS_TO_EMPTY_THE_QUEUE: u32 = 3;

#[derive(Default)]
struct NoOverprovision {
    /// Each of these requests stopped being pending at its time. The autoscaler may not know yet.
    withdrawn: BTreeMap<Name, Vec<(Time, Arc<Resources>)>>,
    /// Each pod maps to the time when it was first seen.
    created: HashMap<Name, Time>,
    /// Each cluster maps to the time when a step last edited it.
    last_edit: BTreeMap<Name, Time>,
    /// A scale-up is held back for one lag, because the demand behind it may be reported later.
    scale_ups: Vec<ScaleUp>,
    /// A launcher's autoscaler queues its launches for minutes. So each group maps to the round
    /// whose demand allowed it the most hosts, since the cloud was last at rest.
    queued: BTreeMap<GroupId, ScaleUp>,
    last_round: Time,
    rounds_at_rest: u32,
}

/// An edit in which the autoscaler raises one group's `replicas`.
#[derive(Clone)]
struct ScaleUp {
    at: Time,
    id: GroupId,
    group: WorkerGroup,
    /// The group had, or was about to get, this many hosts.
    hosts_before: usize,
    /// This many of them had not joined Ray yet.
    hosts_starting: usize,
    /// This many of those are the first hosts of their slices.
    heads_starting: usize,
    requests: Bundles,
}

impl Check for NoOverprovision {
    fn observe(&mut self, context: &Context<'_>, change: &Change, judgements: &mut Judgements) {
        let &Context { world: before, now: at, lag, .. } = context;
        self.judge_scale_ups(at, lag, judgements);
        match change {
            Change::Pod(pod) => {
                self.created.entry(pod.name.clone()).or_insert(at);
            }
            Change::PodGone(name) => {
                self.created.remove(name);
            }
            Change::RayAllocation(allocation) if allocation.is_demand() => self.note_late_requests(
                &allocation.cluster,
                std::slice::from_ref(&allocation.request.resources),
            ),
            Change::RequestedResources { cluster, bundles } => {
                self.note_late_requests(cluster, bundles);
                let withdrawn = unmet_bundles(before, cluster).map(|request| (at, request));
                self.withdrawn.entry(cluster.clone()).or_default().extend(withdrawn);
            }
            Change::RayAllocation(allocation)
                if before
                    .ray
                    .allocation(&allocation.name)
                    .is_some_and(RayAllocation::is_demand) =>
            {
                self.withdrawn
                    .entry(allocation.cluster.clone())
                    .or_default()
                    .push((at, allocation.request.resources.clone()));
            }
            Change::RayCluster(cluster, Author::Step) => {
                self.last_edit.insert(cluster.name.clone(), at);
            }
            Change::RayCluster(cluster, Author::Autoscaler) if sees_demand(before, cluster) => {
                for group in &cluster.groups {
                    self.note_scale_up(context, cluster, group);
                }
                self.judge_scale_ups(at, lag, judgements);
            }
            Change::AutoscalerRound(name) => {
                if let Some(cluster) = before.ray.cluster(name).filter(|it| it.launcher.is_some()) {
                    self.note_round(context, cluster);
                }
            }
            _ => {}
        }
    }

    fn conclude(&mut self, judgements: &mut Judgements) {
        self.judge_scale_ups(Time::MAX, Duration::ZERO, judgements);
    }
}

impl NoOverprovision {
    fn judge_scale_ups(&mut self, now: Time, lag: Duration, judgements: &mut Judgements) {
        for scale_up in self.scale_ups.extract_if(.., |scale_up| scale_up.at + lag <= now) {
            judgements.judge_at(scale_up.at, scale_up.excess());
        }
    }

    fn note_late_requests(&mut self, cluster: &Name, requests: &[Arc<Resources>]) {
        for scale_up in &mut self.scale_ups {
            if scale_up.id.cluster == *cluster {
                scale_up.requests.extend_from_slice(requests);
            }
        }
    }

    fn note_round(&mut self, context: &Context<'_>, cluster: &RayCluster) {
        let world = context.world;
        let is_at_rest = world.nodes.pools().all(|pool| pool.blocked.is_none())
            && world.pods.iter().all(|pod| world.ray.node(&pod.name).is_some() && !pod.terminating);
        self.rounds_at_rest = if is_at_rest { self.rounds_at_rest + 1 } else { 0 };
        if self.rounds_at_rest >= ROUNDS_TO_EMPTY_THE_QUEUE {
            self.queued.clear();
        }
        for group in &cluster.groups {
            let possible = self.scale_up(context, cluster, group, group);
            self.queued.insert(possible.id.clone(), self.or_queued(possible));
        }
        self.last_round = context.now;
    }

    /// Returns `scale_up` with the demand that it may have been queued for, if that allows more.
    fn or_queued(&self, scale_up: ScaleUp) -> ScaleUp {
        match self.queued.get(&scale_up.id) {
            Some(queued) if queued.allowed_hosts() > scale_up.allowed_hosts() => {
                ScaleUp { at: scale_up.at, group: scale_up.group, ..queued.clone() }
            }
            _ => scale_up,
        }
    }

    fn note_scale_up(&mut self, context: &Context<'_>, cluster: &RayCluster, group: &WorkerGroup) {
        let old = context.world.ray.group(&cluster.id_of(group));
        if let Some((_, old)) = old.filter(|(_, old)| group.replicas > old.replicas) {
            let scale_up = self.scale_up(context, cluster, old, group);
            self.scale_ups.push(self.or_queued(scale_up));
        }
    }

    fn scale_up(
        &mut self,
        context: &Context<'_>,
        cluster: &RayCluster,
        old: &WorkerGroup,
        group: &WorkerGroup,
    ) -> ScaleUp {
        let &Context { world: before, now: at, lag, .. } = context;
        let id = cluster.id_of(group);

        // Pods that the operator kept as a surplus, or has yet to clear away, are not new. The
        // newest pods may come from this scale-up itself, except on VMs, which come one at a time.
        let pods = || before.pods.in_group(&id).filter(|pod| !pod.terminating);
        let is_known = |pod: &Name| {
            cluster.launcher.is_some()
                || self.created.get(pod).is_some_and(|&created| created + lag + DECISION_TIME <= at)
        };
        let kept = pods().filter(|pod| {
            self.created.get(&pod.name) <= self.last_edit.get(&cluster.name) || is_known(&pod.name)
        });
        let hosts_before = old.pods_for(old.desired_replicas()).max(kept.count());
        let starting = || {
            pods().filter(|pod| {
                pod.is_live() && is_known(&pod.name) && before.ray.node(&pod.name).is_none()
            })
        };
        let hosts_starting = starting().count();
        let heads_starting = starting().filter(|pod| pod.rank().unwrap_or(0) == 0).count();

        let withdrawn = self.withdrawn.entry(cluster.name.clone()).or_default();
        // A launcher's round reads the demand, and may then wait a long time for the cloud.
        let read_at = if cluster.launcher.is_some() { self.last_round } else { at };
        withdrawn.retain(|&(then, _)| then + cluster.round_interval() + lag >= read_at);
        let requests = itertools::chain!(
            before
                .ray
                .pending_allocations(&cluster.name)
                .map(|allocation| allocation.request.resources.clone()),
            unmet_bundles(before, &cluster.name),
            withdrawn.iter().map(|(_, request)| request.clone()),
        )
        .collect();
        ScaleUp {
            at,
            id,
            group: group.clone(),
            hosts_before,
            hosts_starting,
            heads_starting,
            requests,
        }
    }
}

/// On kind, demand is seen only once the head has started. A sidecar submits its job before that.
fn sees_demand(world: &World, cluster: &RayCluster) -> bool {
    world.pods.ray_head(&cluster.name).is_none_or(|head| world.ray.node(&head.name).is_some())
}

/// Returns as many bundles of `request_resources` as the cluster is too small for.
fn unmet_bundles(world: &World, cluster: &Name) -> impl Iterator<Item = Arc<Resources>> {
    world
        .ray
        .requested_resources(cluster)
        .iter()
        .take(demand::unmet_requests(world, cluster))
        .cloned()
}

impl ScaleUp {
    fn allowed_hosts(&self) -> usize {
        let Self { group, hosts_before, hosts_starting, heads_starting, requests, .. } = self;
        // A slice has its head resource once, so each request for that may take a whole replica.
        let heads = requests.iter().filter(|request| raylet::asks_for_a_head(request)).count();
        let for_all = requests.len() - heads + heads * group.hosts as usize;
        let for_heads = heads.saturating_sub(*heads_starting) * group.hosts as usize;
        let needed = hosts_before + for_all.saturating_sub(*hosts_starting).max(for_heads);
        needed.next_multiple_of(group.hosts as usize).max(group.pods_for(group.min))
    }

    fn excess(&self) -> Option<Breach> {
        let Self { group, hosts_before, hosts_starting, requests, .. } = self;
        let allowed = self.allowed_hosts();
        let hosts_after = group.pods_for(group.replicas);
        (hosts_after > allowed).then(|| Breach {
            objects: vec![self.id.to_string().into()],
            expected: format!(
                "{} at most to be added for {}, with {} on the way",
                counted(allowed - hosts_before, "host"),
                counted(requests.len(), "pending request"),
                counted(*hosts_starting, "host"),
            ),
            seen: format!(
                "the autoscaler set replicas to {}, which adds {}",
                group.replicas,
                counted(hosts_after - hosts_before, "host")
            ),
        })
    }
}
