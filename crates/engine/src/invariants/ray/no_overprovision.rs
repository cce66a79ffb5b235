//! `no-overprovision`: the autoscaler adds no more hosts than the pending requests can use.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use chipless_core::{
    observation::{Author, Change, GroupId, World},
    ray::{AllocationState, Bundles, RayCluster, WorkerGroup, raylet},
    units::{Name, Resources, Time, counted},
};
use foldhash::HashMap;

use super::demand;
use crate::invariants::{Breach, BuiltIn, Check, Context, Findings};

pub const INVARIANT: BuiltIn =
    BuiltIn { name: "no-overprovision", new: || Box::new(NoOverprovision::default()) };

/// From the autoscaler's reading the pods to its patch.
const DECIDING: Duration = Duration::from_secs(1);

#[derive(Default)]
struct NoOverprovision {
    /// When each cluster's requests stopped being pending. The autoscaler may not know yet.
    withdrawn: BTreeMap<Name, Vec<(Time, Arc<Resources>)>>,
    created: HashMap<Name, Time>,
    /// When a step last edited each cluster.
    last_edit: BTreeMap<Name, Time>,
    /// Held back for one lag, since the demand behind a raise may be reported after it.
    raises: Vec<Raise>,
}

struct Raise {
    at: Time,
    id: GroupId,
    group: WorkerGroup,
    /// The hosts that the group had or was about to get, and those of them not yet in Ray.
    had: usize,
    on_their_way: usize,
    requests: Bundles,
}

impl Check for NoOverprovision {
    fn observe(&mut self, context: &Context<'_>, change: &Change, findings: &mut Findings) {
        let &Context { world: before, now: at, lag, .. } = context;
        self.judge_raises(at, lag, findings);
        match change {
            Change::Pod(pod) => _ = self.created.entry(pod.name.clone()).or_insert(at),
            Change::PodGone(name) => _ = self.created.remove(name),
            Change::RayAllocation(allocation) if allocation.state == AllocationState::Pending => {
                self.note_late_requests(
                    &allocation.cluster,
                    std::slice::from_ref(&allocation.resources),
                )
            }
            Change::RequestedResources { cluster, bundles } => {
                self.note_late_requests(cluster, bundles);
                let withdrawn = unmet_bundles(before, cluster).map(|request| (at, request));
                self.withdrawn.entry(cluster.clone()).or_default().extend(withdrawn);
            }
            Change::RayAllocation(allocation)
                if before
                    .ray
                    .allocation(&allocation.name)
                    .is_some_and(|old| old.state == AllocationState::Pending) =>
            {
                self.withdrawn
                    .entry(allocation.cluster.clone())
                    .or_default()
                    .push((at, allocation.resources.clone()));
            }
            Change::RayCluster(cluster, Author::Step) => {
                _ = self.last_edit.insert(cluster.name.clone(), at)
            }
            Change::RayCluster(cluster, Author::Autoscaler) => {
                for group in &cluster.groups {
                    self.note_raise(context, cluster, group);
                }
                self.judge_raises(at, lag, findings);
            }
            _ => {}
        }
    }

    fn conclude(&mut self, findings: &mut Findings) {
        self.judge_raises(Time::MAX, Duration::ZERO, findings);
    }
}

impl NoOverprovision {
    fn judge_raises(&mut self, now: Time, lag: Duration, findings: &mut Findings) {
        for raise in self.raises.extract_if(.., |raise| raise.at + lag <= now) {
            findings.judge_at(raise.at, raise.excess());
        }
    }

    fn note_late_requests(&mut self, cluster: &Name, requests: &[Arc<Resources>]) {
        let raises = self.raises.iter_mut().filter(|raise| raise.id.cluster == *cluster);
        raises.for_each(|raise| raise.requests.extend_from_slice(requests));
    }

    fn note_raise(&mut self, context: &Context<'_>, cluster: &RayCluster, group: &WorkerGroup) {
        let &Context { world: before, now: at, lag, .. } = context;
        let id = cluster.id_of(group);
        let Some((_, old)) = before.ray.group(&id).filter(|(_, old)| group.replicas > old.replicas)
        else {
            return;
        };

        // A surplus that the operator kept is not new. The newest pods may be this raise's own.
        let live = || before.pods.in_group(&id).filter(|pod| pod.is_live());
        let is_known = |pod: &Name| {
            self.created.get(pod).is_some_and(|&created| created + lag + DECIDING <= at)
        };
        let kept = live().filter(|pod| {
            self.created.get(&pod.name) <= self.last_edit.get(&cluster.name) || is_known(&pod.name)
        });
        let had = old.pods_for(old.desired_replicas()).max(kept.count());
        let on_their_way = live()
            .filter(|pod| is_known(&pod.name) && before.ray.node(&pod.name).is_none())
            .count();

        let withdrawn = self.withdrawn.entry(cluster.name.clone()).or_default();
        withdrawn.retain(|&(then, _)| then + cluster.round_interval() + lag >= at);
        let requests = itertools::chain!(
            before
                .ray
                .pending_allocations(&cluster.name)
                .map(|allocation| allocation.resources.clone()),
            unmet_bundles(before, &cluster.name),
            withdrawn.iter().map(|(_, request)| request.clone()),
        )
        .collect();
        self.raises.push(Raise { at, id, group: group.clone(), had, on_their_way, requests });
    }
}

/// As many bundles of the floor as a cluster is short of.
fn unmet_bundles(world: &World, cluster: &Name) -> impl Iterator<Item = Arc<Resources>> {
    world
        .ray
        .requested_resources(cluster)
        .iter()
        .take(demand::unmet_requests(world, cluster))
        .cloned()
}

impl Raise {
    fn excess(&self) -> Option<Breach> {
        let Self { group, had, on_their_way, requests, .. } = self;
        // A slice has its head resource once, so each request for that may take a whole replica.
        let hosts =
            |request: &Resources| if raylet::asks_for_a_head(request) { group.hosts } else { 1 };
        let wanted: usize = requests.iter().map(|request| hosts(request) as usize).sum();
        let needed = had + wanted.saturating_sub(*on_their_way);
        let allowed = needed.next_multiple_of(group.hosts as usize).max(group.pods_for(group.min));
        let now = group.pods_for(group.replicas);
        (now > allowed).then(|| Breach {
            objects: vec![self.id.to_string().into()],
            expected: format!(
                "{} at most to be added for {}, with {} on the way",
                counted(allowed - had, "host"),
                counted(requests.len(), "pending request"),
                counted(*on_their_way, "host"),
            ),
            seen: format!(
                "the autoscaler set replicas to {}, which adds {}",
                group.replicas,
                counted(now - had, "host")
            ),
        })
    }
}
