//! Defines a generated case, and the proptest strategies that generate cases.

use std::{fmt, sync::Arc};

use chipless_core::{input, input::Document, units::Name};
use chipless_engine::scenario::Scenario;
use proptest::{
    prelude::*,
    strategy::ValueTree,
    test_runner::{Config, RngAlgorithm, TestRng, TestRunner},
};
use serde_json::Value;
use sha2::{Digest, Sha256};

use super::{
    CaseLength, Fixture, Fleet, fleets,
    moves::{Move, moves},
    params::cluster_params,
    steps::scenario_file,
};

/// A generated scenario. It prints as a scenario file, which `chipless run` plays.
#[derive(Clone)]
pub struct Case {
    fixture: Arc<Fixture>,
    pub(super) moves: Vec<Move>,
    pub(super) seed: u64,
}

/// Generates fleets, RayClusters on them, and sequences of actors, tasks, placement groups, RayJobs,
/// upgrades, edits, faults and waits.
pub fn cases() -> impl Strategy<Value = Case> {
    CaseGenerator { fixture: None, length: CaseLength::Long, seed: 0 }.strategy()
}

/// Generates cases as [`cases`] does, all on one fleet.
pub fn cases_on(fleet: Fleet) -> impl Strategy<Value = Case> {
    with_fixtures(
        cluster_params().prop_map(move |params| Fixture::of(fleet.0.clone(), &params).into()),
        CaseLength::Long,
    )
}

fn with_fixtures(
    fixtures: impl Strategy<Value = Arc<Fixture>>,
    length: CaseLength,
) -> impl Strategy<Value = Case> {
    (moves(length), fixtures, (0..1000u64).no_shrink()).prop_map(|(moves, fixture, seed)| Case {
        fixture,
        moves,
        seed,
    })
}

/// An endless sequence of cases. Each can be generated from its index alone.
pub struct CaseGenerator {
    /// The user's fleet and RayCluster. Without them, each case generates its own.
    pub fixture: Option<Arc<Fixture>>,
    pub length: CaseLength,
    pub seed: u64,
}

impl CaseGenerator {
    pub(super) fn strategy(&self) -> BoxedStrategy<Case> {
        let drawn = (fleets(), cluster_params())
            .prop_map(|(fleet, params)| Fixture::of(fleet.0, &params).into());
        match self.fixture.clone() {
            Some(fixture) => with_fixtures(Just(fixture), self.length).boxed(),
            None => with_fixtures(drawn, self.length).boxed(),
        }
    }

    pub(super) fn case(&self, index: u64) -> Case {
        self.tree(&self.strategy(), index).current()
    }

    /// Returns a case as a tree that proptest can shrink. `strategy` is from [`Self::strategy`],
    /// and is passed in so that it can be reused.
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
    /// Returns the scenario that the case prints as, ready to be played.
    pub fn scenario(&self) -> Scenario {
        scenario_in(&self.file())
    }

    /// Returns the seed to play the case with.
    pub fn seed(&self) -> u64 {
        self.seed
    }

    pub(super) fn file(&self) -> Value {
        scenario_file(&self.fixture, &self.moves)
    }

    pub(super) fn verbs(&self) -> Vec<Name> {
        verbs_in(&self.file())
    }
}

pub(super) fn scenario_in(file: &Value) -> Scenario {
    Scenario::read(&Document::unplaced("generated", file)).expect("every case is valid")
}

/// Returns the verb of each step. For a fault, it returns the kind of fault, and for a RayJob or a
/// RayService, that kind.
pub(super) fn verbs_in(file: &Value) -> Vec<Name> {
    let steps =
        file["steps"].as_array().into_iter().flatten().filter_map(Value::as_object).flatten();
    let name = |(verb, body): (&String, &Value)| match body["kind"].as_str() {
        Some(kind) if verb == "fault" || (verb == "apply" && kind != "RayCluster") => kind.into(),
        _ => verb.into(),
    };
    steps.map(name).collect()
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
