//! What a scenario has in it, for the backends that must decide whether they can play it.

use std::collections::{BTreeMap, BTreeSet};

use chipless_core::{
    action::{Action, Intervention},
    fleet::Pool,
    manifest::{Kind, Manifest},
    ray::{RayAction, RayCluster},
    units::Resources,
};
use itertools::Itertools;

use super::{Condition, DeferredAction, Scenario, Step, Verb, deferred::Target};
use crate::query::Query;

impl Scenario {
    pub fn manifests(&self) -> impl Iterator<Item = &Manifest> {
        self.steps.iter().flat_map(Step::manifests)
    }

    pub fn ray_clusters(&self) -> impl Iterator<Item = &RayCluster> {
        self.manifests().filter_map(|manifest| manifest.ray_cluster.as_deref())
    }

    pub fn applies(&self, kind: &str) -> bool {
        self.manifests().any(|manifest| *manifest.kind.name == *kind)
    }

    pub fn queries(&self) -> impl Iterator<Item = &Query> {
        let asked = self.steps.iter().filter_map(|step| match &step.verb {
            Verb::Expect { condition: Condition::Objects(query), .. }
            | Verb::Hold { condition: Condition::Objects(query), .. } => Some(&**query),
            _ => None,
        });
        asked.chain(self.rules.iter().map(|rule| &rule.query))
    }

    /// The kinds whose objects a backend must report whole.
    pub fn queried_kinds(&self) -> BTreeSet<Kind> {
        self.queries().map(|query| query.kind.clone()).collect()
    }

    pub fn written_kinds(&self) -> BTreeSet<Kind> {
        let edited = self.steps.iter().filter_map(|step| match &step.verb {
            Verb::Act(Action::Patch { kind, .. } | Action::Delete { kind, .. }) => Some(kind),
            _ => None,
        });
        self.manifests().map(|manifest| &manifest.kind).chain(edited).cloned().collect()
    }

    pub fn names_a_ray_cluster(&self) -> bool {
        self.steps.iter().any(|step| match &step.verb {
            Verb::Act(action) => matches!(action, Action::Ray(_)),
            Verb::Deferred(DeferredAction::DeletePods { pick, .. }) => pick.group.is_some(),
            Verb::Expect { condition: Condition::Counts(counts), .. }
            | Verb::Hold { condition: Condition::Counts(counts), .. } => counts.group.is_some(),
            _ => false,
        })
    }

    /// What each step asks of Ray, for one host at a time.
    pub fn ray_requests(&self) -> impl Iterator<Item = (&Step, &Resources)> {
        self.steps.iter().flat_map(|step| {
            let requests = match &step.verb {
                Verb::Act(Action::Ray(RayAction::Create(set))) => set
                    .allocations
                    .iter()
                    .map(|allocation| &*allocation.resources)
                    .dedup()
                    .collect_vec(),
                Verb::Act(Action::Ray(RayAction::RequestResources { bundles, .. })) => {
                    bundles.iter().map(|bundle| &**bundle).dedup().collect_vec()
                }
                _ => Vec::new(),
            };
            requests.into_iter().map(move |request| (step, request))
        })
    }

    /// Whether it asserts anything beyond the built-in invariants.
    pub fn has_checks(&self) -> bool {
        let is_a_check = |step: &Step| matches!(step.verb, Verb::Expect { .. } | Verb::Hold { .. });
        !self.rules.is_empty() || self.steps.iter().any(is_a_check)
    }

    /// Whether it counts nodes, names a host, or asks which node a pod is on.
    pub fn looks_at_nodes(&self) -> bool {
        let is_of_nodes = |query: &Query| {
            query.kind.is("Node")
                || query.expressions().any(|it| it.fields.contains("spec.nodeName"))
        };
        self.queries().any(is_of_nodes)
            || self.steps.iter().any(|step| match &step.verb {
                Verb::Expect { condition: Condition::Counts(counts), .. }
                | Verb::Hold { condition: Condition::Counts(counts), .. } => {
                    counts.depend_on_the_fleet()
                }
                Verb::Deferred(DeferredAction::Break { target: Target::Host(_), .. }) => true,
                Verb::Deferred(DeferredAction::Apply { .. }) => true,
                _ => false,
            })
    }

    /// The most slices or nodes that a pool has at the start, or that a step gives it.
    pub fn largest_size_of(&self, pool: &Pool) -> u32 {
        let resizes = self.resizes().filter(|(name, _)| *name == pool.spec.name);
        resizes.map(|(_, size)| size).fold(pool.count(), u32::max)
    }

    /// The most hosts that the pools have at one time, autoscaling aside.
    pub fn most_hosts(&self) -> u64 {
        let pools = self.fleet.pools.iter();
        let mut hosts: BTreeMap<_, _> =
            pools.map(|pool| (&*pool.spec.name, (pool, pool.hosts()))).collect();
        let (mut now, mut most) = (self.fleet.size(), self.fleet.size());
        for (name, size) in self.resizes() {
            if let Some((pool, hosts)) = hosts.get_mut(name) {
                now = now - *hosts + pool.hosts_at(size);
                (*hosts, most) = (pool.hosts_at(size), most.max(now));
            }
        }
        most
    }

    fn resizes(&self) -> impl Iterator<Item = (&str, u32)> {
        self.steps.iter().filter_map(|step| match &step.verb {
            Verb::Act(Action::Intervene(Intervention::Resize { pool, size })) => {
                Some((&**pool, *size))
            }
            _ => None,
        })
    }
}
