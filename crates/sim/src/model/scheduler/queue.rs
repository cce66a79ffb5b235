//! Orders the pods that have no node. Of the unschedulable pods that are alike, a cycle tries only
//! the first, and the next only if that one has found a node.

use std::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    sync::Arc,
};

use chipless_core::{
    fleet::Node,
    observation::{Phase, Pod},
    units::Name,
};
use foldhash::{HashMap, HashSet};
use rand::{RngExt, rngs::ChaCha8Rng};

use super::nodes::{PodKind, node_pool};

pub struct SchedulingQueue {
    new: VecDeque<Name>,
    /// The pods that this cycle is yet to try again, each with the class that it waited in.
    retries: BTreeMap<(Turn, Name), Option<PodClass>>,
    /// The pods that wait, by their own node pool and their kind.
    unschedulable: HashMap<Option<Name>, HashMap<PodKind, Line>>,
    /// The node pools with pods that wait for them, and that have changed since the last cycle.
    changed_pools: HashSet<Name>,
    failed_in_this_cycle: HashSet<PodClass>,
    turns_given: Turn,
    rng: ChaCha8Rng,
    /// The real scheduler retries pods in the order of their last attempt, which soon has little to
    /// do with their age. So the pods that fail in some cycles get their turns at random.
    shuffles: bool,
}

/// A pod's place among the retries.
type Turn = u32;

/// The pods of one class that wait.
type Line = BTreeSet<(Turn, Name)>;

/// If one pod of a class is unschedulable, so are the others.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct PodClass {
    pub kind: PodKind,
    /// The node pool that the pod's group has to itself already.
    pub own_pool: Option<Name>,
}

pub struct Attempt {
    pub pod: Name,
    turn: Option<Turn>,
    waited_in: Option<PodClass>,
}

impl SchedulingQueue {
    pub fn new(rng: ChaCha8Rng) -> Self {
        Self {
            new: VecDeque::new(),
            retries: BTreeMap::new(),
            unschedulable: HashMap::default(),
            changed_pools: HashSet::default(),
            failed_in_this_cycle: HashSet::default(),
            turns_given: 0,
            rng,
            shuffles: false,
        }
    }

    pub fn add(&mut self, pod: Name) {
        self.new.push_back(pod);
    }

    /// Makes the next cycle try the pods that can go only in a node's pool.
    pub fn retry_in_pool_of(&mut self, node: &Node) {
        if !self.unschedulable.is_empty() {
            self.changed_pools.extend(node_pool(node).cloned());
        }
    }

    /// Tries the rest of a pod group right after the pod that has won it a node pool.
    pub fn retry_next<'a>(&mut self, first: &Attempt, group: impl Iterator<Item = &'a Arc<Pod>>) {
        for pod in group.filter(|pod| pod.phase == Phase::Unschedulable && pod.name != first.pod) {
            self.retries.entry((first.turn.unwrap_or(0), pod.name.clone())).or_default();
        }
    }

    pub fn begin_cycle(&mut self) {
        self.shuffles = self.rng.random();
        self.failed_in_this_cycle.clear();
        let pools = std::mem::take(&mut self.changed_pools).into_iter().map(Some).chain([None]);
        for own_pool in pools {
            let kinds = self.unschedulable.get(&own_pool).into_iter().flat_map(HashMap::keys);
            for kind in Vec::from_iter(kinds.cloned()) {
                self.retry_first_of(PodClass { kind, own_pool: own_pool.clone() });
            }
        }
    }

    pub fn pop(&mut self) -> Option<Attempt> {
        match self.retries.pop_first() {
            Some(((turn, pod), waited_in)) => Some(Attempt { pod, turn: Some(turn), waited_in }),
            None => Some(Attempt { pod: self.new.pop_front()?, turn: None, waited_in: None }),
        }
    }

    pub fn has_failed(&self, class: &PodClass) -> bool {
        self.failed_in_this_cycle.contains(class)
    }

    /// Ends an attempt. A pod that is still unschedulable `waits_in` its class.
    pub fn finish(&mut self, attempt: Attempt, waits_in: Option<PodClass>) {
        if let Some(left) = attempt.waited_in.filter(|class| Some(class) != waits_in.as_ref()) {
            self.retry_first_of(left);
        }
        let Some(class) = waits_in else { return };
        self.failed_in_this_cycle.insert(class.clone());
        let turn = attempt.turn.unwrap_or_else(|| {
            self.turns_given += 1;
            if self.shuffles { self.rng.random() } else { self.turns_given }
        });
        let kinds = self.unschedulable.entry(class.own_pool).or_default();
        kinds.entry(class.kind).or_default().insert((turn, attempt.pod));
    }

    fn retry_first_of(&mut self, class: PodClass) {
        let Some(kinds) = self.unschedulable.get_mut(&class.own_pool) else { return };
        match kinds.get_mut(&class.kind).and_then(BTreeSet::pop_first) {
            Some(first) => _ = self.retries.insert(first, Some(class)),
            None => _ = kinds.remove(&class.kind),
        }
    }
}
