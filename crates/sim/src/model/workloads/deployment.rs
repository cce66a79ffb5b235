//! Models the Deployment controller and its ReplicaSets. It keeps the number of pods right, and
//! replaces them when the template changes.

use std::{collections::BTreeMap, sync::Arc};

use chipless_core::{
    manifest::{
        PodTemplate,
        workload::{Deployment, RollingUpdate},
    },
    observation::{Object, Pod, Role},
    units::Name,
};
use foldhash::HashMap;
use itertools::Itertools;
use serde_json::json;

use super::ReconcileContext;
use crate::model::fields::{condition, object, unless_zero};

pub struct DeploymentRun {
    pub spec: Deployment,
    name: Name,
    /// The oldest comes first. Once the controller has run, the last is for the current template.
    sets: Vec<ReplicaSet>,
}

struct ReplicaSet {
    revision: Name,
    template: Arc<PodTemplate>,
    replicas: usize,
    /// Each pod that has not ended. One that is terminating has no rank.
    pods: HashMap<Name, Option<Rank>>,
    live: BTreeMap<Rank, Name>,
    ready: usize,
    created: usize,
}

/// The pods that sort last are deleted first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Rank {
    is_not_ready: bool,
    has_no_node: bool,
    number: usize,
}

impl DeploymentRun {
    pub(super) fn new(name: Name, spec: Deployment) -> Self {
        Self { spec, name, sets: Vec::new() }
    }

    pub(super) fn into_pods(self) -> impl Iterator<Item = Name> {
        self.sets.into_iter().flat_map(|set| set.live.into_values())
    }

    pub(super) fn observe_pod(&mut self, pod: &Pod, is_gone: bool) {
        for set in &mut self.sets {
            set.observe_pod(pod, is_gone);
        }
    }

    pub(super) fn reconcile(&mut self, context: &mut ReconcileContext<'_>) {
        let mut new = match self.sets.iter().position(|it| it.revision == self.spec.revision) {
            Some(index) => self.sets.remove(index),
            None => ReplicaSet::new(&self.spec),
        };
        self.sets.retain(|old| old.replicas > 0 || !old.pods.is_empty());
        match self.spec.rolling_update {
            Some(bounds) => self.roll(&mut new, bounds),
            None => self.recreate(&mut new),
        }
        self.sets.push(new);
        for set in &mut self.sets {
            set.reconcile(&self.name, context);
        }
    }

    /// Starts the new pods only once all the old ones are gone.
    fn recreate(&mut self, new: &mut ReplicaSet) {
        for old in &mut self.sets {
            old.replicas = 0;
        }
        if self.sets.iter().all(|old| old.pods.is_empty()) {
            new.replicas = self.spec.replicas as usize;
        }
    }

    /// Shrinks the old sets as far as availability allows, and grows the new one into the surge.
    fn roll(&mut self, new: &mut ReplicaSet, bounds: RollingUpdate) {
        let wanted = self.spec.replicas as usize;
        let must_stay = wanted.saturating_sub(bounds.max_unavailable as usize);
        new.replicas = new.replicas.min(wanted);
        let of_old = |sets: &[ReplicaSet]| sets.iter().map(|old| old.replicas).sum::<usize>();
        let mut spare = (of_old(&self.sets) + new.available()).saturating_sub(must_stay);
        // The pods that are not available go first, because losing them costs nothing.
        for only_unavailable in [true, false] {
            for old in &mut self.sets {
                let kept = if only_unavailable { old.available() } else { 0 };
                let removed = spare.min(old.replicas - kept);
                old.replicas -= removed;
                spare -= removed;
            }
        }
        let room = (wanted + bounds.max_surge as usize).saturating_sub(of_old(&self.sets));
        new.replicas = new.replicas.max(room.min(wanted));
    }

    pub(super) fn object(&self) -> Object {
        let replicas = self.spec.replicas;
        let ready: usize = self.sets.iter().map(|set| set.available()).sum();
        let may_be_missing = self.spec.rolling_update.map_or(0, |bounds| bounds.max_unavailable);
        let is_available = ready >= replicas.saturating_sub(may_be_missing) as usize;
        let mut status = unless_zero([
            ("replicas", self.sets.iter().map(|set| set.live.len()).sum()),
            ("updatedReplicas", self.sets.last().map_or(0, |set| set.live.len())),
            ("readyReplicas", ready),
            ("availableReplicas", ready),
        ]);
        status["conditions"] = json!([condition("Available", is_available)]);
        object("Deployment", &self.name, json!({"replicas": replicas}), status)
    }
}

impl ReplicaSet {
    fn new(spec: &Deployment) -> Self {
        let (revision, template) = (spec.revision.clone(), spec.template.clone());
        let (pods, live) = Default::default();
        Self { revision, template, replicas: 0, pods, live, ready: 0, created: 0 }
    }

    fn available(&self) -> usize {
        self.ready.min(self.replicas)
    }

    fn observe_pod(&mut self, pod: &Pod, is_gone: bool) {
        let Some(old) = self.pods.remove(&pod.name) else { return };
        if let Some(old) = old {
            self.live.remove(&old);
            self.ready -= usize::from(!old.is_not_ready);
        }
        if !is_gone && !pod.has_ended() {
            let rank =
                |old| Rank { is_not_ready: !pod.ready, has_no_node: pod.node.is_none(), ..old };
            self.add(pod.name.clone(), old.filter(|_| pod.is_live()).map(rank));
        }
    }

    fn add(&mut self, pod: Name, rank: Option<Rank>) {
        if let Some(rank) = rank {
            self.live.insert(rank, pod.clone());
            self.ready += usize::from(!rank.is_not_ready);
        }
        self.pods.insert(pod, rank);
    }

    fn reconcile(&mut self, deployment: &str, context: &mut ReconcileContext<'_>) {
        let surplus = self.live.values().rev().take(self.live.len().saturating_sub(self.replicas));
        context.decisions.delete.extend(surplus.cloned().collect_vec().into_iter().rev());
        for _ in self.live.len()..self.replicas {
            let Some(pod) = context.create(deployment, Role::Other, &self.template) else {
                return;
            };
            self.created += 1;
            self.add(
                pod,
                Some(Rank { is_not_ready: true, has_no_node: true, number: self.created }),
            );
        }
    }
}
