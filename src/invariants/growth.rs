//! `no-overprovision`.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use foldhash::HashMap;

use super::{Findings, Invariant, findings::Breach};
use crate::{
    fake::raylet,
    manifest::{Group, GroupId, RayCluster},
    observation::{Author, Bundles, Change, ClaimState, Observation, World},
    units::{Name, Resources, Time, counted},
};

/// From the autoscaler's reading the pods to its patch.
const DECIDING: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct Growth {
    lag: Duration,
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
    group: Group,
    /// The hosts that the group had or was about to get, and those of them not yet in Ray.
    had: usize,
    on_their_way: usize,
    requests: Bundles,
}

impl Growth {
    pub fn new(lag: Duration) -> Self {
        Self { lag, ..Self::default() }
    }

    pub fn observe(
        &mut self,
        before: &World,
        &Observation { at, ref change }: &Observation,
        findings: &mut Findings,
    ) {
        self.judge_raises(at, findings);
        match change {
            Change::Pod(pod) => _ = self.created.entry(pod.name.clone()).or_insert(at),
            Change::PodGone(name) => _ = self.created.remove(name),
            Change::Claim(claim) if claim.state == ClaimState::Pending => {
                self.note_late_requests(&claim.cluster, std::slice::from_ref(&claim.resources))
            }
            Change::Floor { cluster, bundles } => {
                self.note_late_requests(cluster, bundles);
                let withdrawn = unmet_floor(before, cluster).map(|request| (at, request));
                self.withdrawn.entry(cluster.clone()).or_default().extend(withdrawn);
            }
            Change::Claim(claim)
                if before
                    .claim(&claim.name)
                    .is_some_and(|old| old.state == ClaimState::Pending) =>
            {
                self.withdrawn
                    .entry(claim.cluster.clone())
                    .or_default()
                    .push((at, claim.resources.clone()));
            }
            Change::Cluster(cluster, Author::Step) => {
                _ = self.last_edit.insert(cluster.name.clone(), at)
            }
            Change::Cluster(cluster, Author::Autoscaler) => {
                cluster.groups.iter().for_each(|group| self.note_raise(before, cluster, group, at));
                self.judge_raises(at, findings);
            }
            _ => {}
        }
    }

    pub fn judge_raises(&mut self, now: Time, findings: &mut Findings) {
        for raise in self.raises.extract_if(.., |raise| raise.at + self.lag <= now) {
            findings.judged.insert(Invariant::NoOverprovision);
            findings.violations.extend(
                raise.excess().map(|breach| breach.of(Invariant::NoOverprovision, raise.at)),
            );
        }
    }

    fn note_late_requests(&mut self, cluster: &Name, requests: &[Arc<Resources>]) {
        let raises = self.raises.iter_mut().filter(|raise| raise.id.cluster == *cluster);
        raises.for_each(|raise| raise.requests.extend_from_slice(requests));
    }

    fn note_raise(&mut self, before: &World, cluster: &RayCluster, group: &Group, at: Time) {
        let id = cluster.id_of(group);
        let Some((_, old)) = before.group(&id).filter(|(_, old)| group.replicas > old.replicas)
        else {
            return;
        };

        // A surplus that the operator kept is not new. The newest pods may be this raise's own.
        let live = || before.pods_in(&id).filter(|pod| pod.is_live());
        let is_known = |pod: &Name| {
            self.created.get(pod).is_some_and(|&created| created + self.lag + DECIDING <= at)
        };
        let kept = live().filter(|pod| {
            self.created.get(&pod.name) <= self.last_edit.get(&cluster.name) || is_known(&pod.name)
        });
        let had = old.pods_for(old.desired_replicas()).max(kept.count());
        let on_their_way = live()
            .filter(|pod| is_known(&pod.name) && before.ray_node(&pod.name).is_none())
            .count();

        let withdrawn = self.withdrawn.entry(cluster.name.clone()).or_default();
        withdrawn.retain(|&(then, _)| then + cluster.round_interval() + self.lag >= at);
        let requests = itertools::chain!(
            before.pending_claims(&cluster.name).map(|claim| claim.resources.clone()),
            unmet_floor(before, &cluster.name),
            withdrawn.iter().map(|(_, request)| request.clone()),
        )
        .collect();
        self.raises.push(Raise { at, id, group: group.clone(), had, on_their_way, requests });
    }
}

/// As many bundles of the floor as a cluster is short of.
fn unmet_floor(world: &World, cluster: &Name) -> impl Iterator<Item = Arc<Resources>> {
    world.floor(cluster).iter().take(world.short_of_floor(cluster, &[])).cloned()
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
