//! `no-overprovision`.

use std::{collections::BTreeMap, time::Duration};

use super::{Findings, Invariant, findings::Breach};
use crate::{
    manifest::{Group, GroupId, RayCluster},
    observation::{ActorState, Author, Change, Observation, World},
    units::{Name, Time, counted},
};

pub struct Growth {
    lag: Duration,
    /// When each cluster's requests stopped being pending. The autoscaler may not know yet.
    withdrawn: BTreeMap<Name, Vec<Time>>,
    /// Each group's live pods when its cluster's spec last changed.
    pods_at_last_edit: BTreeMap<GroupId, usize>,
}

impl Growth {
    pub fn new(lag: Duration) -> Self {
        Self { lag, withdrawn: BTreeMap::new(), pods_at_last_edit: BTreeMap::new() }
    }

    pub fn observe(
        &mut self,
        before: &World,
        &Observation { at, ref change }: &Observation,
        findings: &mut Findings,
    ) {
        match change {
            Change::Actor(actor)
                if before
                    .actor(&actor.name)
                    .is_some_and(|old| old.state == ActorState::Pending) =>
            {
                self.withdrawn.entry(actor.cluster.clone()).or_default().push(at);
            }
            Change::Cluster(cluster, author) => {
                for group in &cluster.groups {
                    let id = cluster.id_of(group);
                    let live = before.pods_in(&id).filter(|pod| pod.is_live()).count();
                    // A surplus that the operator kept is not new, but pods may be seen before their cause.
                    let kept =
                        self.pods_at_last_edit.insert(id.clone(), live).unwrap_or(0).min(live);
                    if let (Author::Autoscaler, Some((_, old))) = (author, before.group(&id))
                        && group.replicas > old.replicas
                    {
                        let had = old.pods_for(old.desired_replicas()).max(kept);
                        let requests = self.recent_requests(before, cluster, at);
                        findings
                            .judge(Invariant::NoOverprovision, excess(&id, group, had, requests));
                    }
                }
            }
            _ => {}
        }
    }

    /// The most that the autoscaler can have read in the round that led to a change at `now`.
    fn recent_requests(&mut self, world: &World, cluster: &RayCluster, now: Time) -> usize {
        let withdrawn = self.withdrawn.entry(cluster.name.clone()).or_default();
        withdrawn.retain(|&at| at + cluster.round_interval() + self.lag >= now);
        world.pending_actors(&cluster.name).len() + withdrawn.len()
    }
}

fn excess(id: &GroupId, group: &Group, had: usize, requests: usize) -> Option<Breach> {
    let allowed =
        (had + requests).next_multiple_of(group.hosts as usize).max(group.pods_for(group.min));
    let now = group.pods_for(group.replicas);
    (now > allowed).then(|| Breach {
        objects: vec![id.to_string().into()],
        expected: format!(
            "{} at most to be added for {}",
            counted(allowed - had, "host"),
            counted(requests, "pending request")
        ),
        seen: format!(
            "the autoscaler set replicas to {}, which adds {}",
            group.replicas,
            counted(now - had, "host")
        ),
    })
}
