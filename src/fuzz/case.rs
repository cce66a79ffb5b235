use std::{fmt, sync::Arc};

use proptest::{
    prelude::*,
    strategy::ValueTree,
    test_runner::{Config, RngAlgorithm, TestRng, TestRunner},
};
use serde_json::Value;
use sha2::{Digest, Sha256};

use super::{
    Fleet, Stage, Timers,
    draft::draft,
    fleets,
    moves::{Move, moves},
    rig::rigs,
};
use crate::{
    input::{self, Document},
    scenario::Scenario,
};

/// A generated scenario. It prints as a scenario file, which `chipless run` plays.
#[derive(Clone)]
pub struct Case {
    stage: Arc<Stage>,
    pub(super) moves: Vec<Move>,
    pub(super) seed: u64,
}

/// Fleets, RayClusters on them, and sequences of actors, placement groups, edits, faults and waits.
pub fn cases() -> impl Strategy<Value = Case> {
    Source { stage: None, timers: Timers::All, seed: 0 }.strategy()
}

/// The same, on one fleet.
pub fn cases_on(fleet: Fleet) -> impl Strategy<Value = Case> {
    staged(rigs().prop_map(move |rig| Stage::of(fleet.0.clone(), &rig).into()), Timers::All)
}

fn staged(
    stages: impl Strategy<Value = Arc<Stage>>,
    timers: Timers,
) -> impl Strategy<Value = Case> {
    (moves(timers), stages, (0..1000u64).no_shrink()).prop_map(|(moves, stage, seed)| Case {
        stage,
        moves,
        seed,
    })
}

/// An endless row of cases, any of which can be made without the others.
pub struct Source {
    /// The user's, if it is not to be generated too.
    pub stage: Option<Arc<Stage>>,
    pub timers: Timers,
    pub seed: u64,
}

impl Source {
    pub(super) fn strategy(&self) -> BoxedStrategy<Case> {
        let drawn = (fleets(), rigs()).prop_map(|(fleet, rig)| Stage::of(fleet.0, &rig).into());
        match self.stage.clone() {
            Some(stage) => staged(Just(stage), self.timers).boxed(),
            None => staged(drawn, self.timers).boxed(),
        }
    }

    pub(super) fn tree(
        &self,
        strategy: &BoxedStrategy<Case>,
        index: u64,
    ) -> Box<dyn ValueTree<Value = Case>> {
        let entropy = Sha256::digest([self.seed, index].map(u64::to_le_bytes).concat());
        let rng = TestRng::from_seed(RngAlgorithm::ChaCha, &entropy);
        let mut runner = TestRunner::new_with_rng(Config::default(), rng);
        strategy.new_tree(&mut runner).expect("no strategy here rejects a value")
    }
}

impl Case {
    /// What it prints as, ready to be played.
    pub fn scenario(&self) -> Scenario {
        Scenario::read(&Document::unplaced("generated", &self.file())).expect("every case is valid")
    }

    /// A seed to play it with.
    pub fn seed(&self) -> u64 {
        self.seed
    }

    pub(super) fn file(&self) -> Value {
        draft(&self.stage, &self.moves)
    }

    /// The verb of each step that is written, and the kind of each fault in place of its verb.
    pub(super) fn verbs(&self) -> Vec<String> {
        let file = self.file();
        let steps =
            file["steps"].as_array().into_iter().flatten().filter_map(Value::as_object).flatten();
        let name = |(verb, body): (&String, &Value)| match body["kind"].as_str() {
            Some(kind) if verb == "fault" => kind.into(),
            _ => verb.clone(),
        };
        steps.map(name).collect()
    }
}

impl fmt::Display for Case {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&input::to_yaml(&self.file()))
    }
}

impl fmt::Debug for Case {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "\n# With --seed {}\n{self}", self.seed)
    }
}
