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
}

/// An edit in which the autoscaler raises one group's `replicas`.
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

    fn note_scale_up(&mut self, context: &Context<'_>, cluster: &RayCluster, group: &WorkerGroup) {
        let &Context { world: before, now: at, lag, .. } = context;
        let id = cluster.id_of(group);
        let Some((_, old)) = before.ray.group(&id).filter(|(_, old)| group.replicas > old.replicas)
        else {
            return;
        };

        // Pods that the operator kept as a surplus, or has yet to clear away, are not new. The
        // newest pods may come from this scale-up itself.
        let pods = || before.pods.in_group(&id).filter(|pod| !pod.terminating);
        let is_known = |pod: &Name| {
            self.created.get(pod).is_some_and(|&created| created + lag + DECISION_TIME <= at)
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
        withdrawn.retain(|&(then, _)| then + cluster.round_interval() + lag >= at);
        let requests = itertools::chain!(
            before
                .ray
                .pending_allocations(&cluster.name)
                .map(|allocation| allocation.request.resources.clone()),
            unmet_bundles(before, &cluster.name),
            withdrawn.iter().map(|(_, request)| request.clone()),
        )
        .collect();
        self.scale_ups.push(ScaleUp {
            at,
            id,
            group: group.clone(),
            hosts_before,
            hosts_starting,
            heads_starting,
            requests,
        });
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
    fn excess(&self) -> Option<Breach> {
        let Self { group, hosts_before, hosts_starting, heads_starting, requests, .. } = self;
        // A slice has its head resource once, so each request for that may take a whole replica.
        let heads = requests.iter().filter(|request| raylet::asks_for_a_head(request)).count();
        let for_all = requests.len() - heads + heads * group.hosts as usize;
        let for_heads = heads.saturating_sub(*heads_starting) * group.hosts as usize;
        let needed = hosts_before + for_all.saturating_sub(*hosts_starting).max(for_heads);
        let allowed = needed.next_multiple_of(group.hosts as usize).max(group.pods_for(group.min));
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
