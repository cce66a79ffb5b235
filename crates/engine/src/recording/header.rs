//! The header is the first line of a recording. It says which scenario and backend were recorded.

use std::{collections::BTreeSet, io, path::Path};

use chipless_core::{driver::DriverInfo, manifest::Kind, output::origin};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use sha2::{Digest, Sha256};

use crate::scenario::Scenario;

const VERSION: u32 = 1;

/// A part of a scenario that a recording depends on.
#[derive(Clone, Copy)]
pub enum ScenarioInput {
    Steps,
    Manifests,
    Fleet,
    Stack,
    Invariants,
}

#[derive(Serialize, Deserialize)]
pub struct Header {
    /// The version of the format.
    recording: u32,
    pub backend: String,
    steps: Vec<String>,
    /// The path of the scenario from the recording's folder. The first release wrote neither this
    /// nor `inputs`.
    pub scenario: Option<String>,
    inputs: Option<Inputs>,
    #[serde(rename = "traits")]
    pub info: DriverInfo,
}

/// The inputs that decide a run, other than its steps. `manifests` and `fleet` are digests.
#[derive(Serialize, Deserialize)]
struct Inputs {
    manifests: String,
    fleet: String,
    stack: String,
    /// The kinds whose objects were kept whole.
    kinds: BTreeSet<Kind>,
}

impl Header {
    pub fn new(backend: &str, scenario: &Scenario, folder: &Path) -> io::Result<Self> {
        Ok(Self {
            recording: VERSION,
            backend: backend.into(),
            steps: steps_of(scenario),
            scenario: Some(origin(folder, &scenario.path)?),
            inputs: Some(Inputs::of(scenario)),
            info: DriverInfo::default(),
        })
    }

    pub fn parse(line: &str) -> Result<Self, String> {
        let header: Value = serde_json::from_str(line.trim_start_matches('\u{feff}'))
            .map_err(|_| "this is no recording")?;
        if header["recording"] != VERSION {
            return Err(format!(
                "this release of chipless reads recordings of version {VERSION} only"
            ));
        }
        Self::deserialize(header).map_err(|error| error.to_string())
    }

    pub fn names_its_inputs(&self) -> bool {
        self.inputs.is_some()
    }

    pub fn has_same_scenario_as(&self, newer: &Self) -> bool {
        if self.scenario.is_some() {
            self.scenario == newer.scenario
        } else {
            self.steps == newer.steps
        }
    }

    /// Returns the first input of `scenario` that differs from the recorded one.
    pub fn changed_input(&self, scenario: &Scenario) -> Option<ScenarioInput> {
        if self.steps != steps_of(scenario) {
            return Some(ScenarioInput::Steps);
        }
        let recorded = self.inputs.as_ref()?;
        let current = Inputs::of(scenario);
        if recorded.manifests != current.manifests {
            Some(ScenarioInput::Manifests)
        } else if recorded.fleet != current.fleet {
            Some(ScenarioInput::Fleet)
        } else if recorded.stack != current.stack {
            Some(ScenarioInput::Stack)
        } else if !recorded.kinds.is_superset(&current.kinds) {
            Some(ScenarioInput::Invariants)
        } else {
            None
        }
    }
}

impl Inputs {
    fn of(scenario: &Scenario) -> Self {
        Self {
            manifests: digest(
                scenario.manifests().map(|manifest| manifest.document.value()).collect(),
            ),
            fleet: digest(scenario.fleet.to_inline_value()),
            stack: scenario.stack.to_string(),
            kinds: scenario.queried_kinds(),
        }
    }
}

pub fn is_blank(line: &str) -> bool {
    line.trim_start_matches('\u{feff}').trim().is_empty()
}

/// Returns a hash that ignores comments, layout and the order of keys.
fn digest(mut value: Value) -> String {
    value.sort_all_objects();
    format!("{:x}", Sha256::digest(value.to_string()))
}

fn steps_of(scenario: &Scenario) -> Vec<String> {
    scenario.steps.iter().map(|step| step.text.clone()).collect()
}
