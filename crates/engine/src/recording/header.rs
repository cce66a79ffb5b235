//! The first line of a recording, which says what it is a recording of.

use std::{
    collections::BTreeSet,
    fs::File,
    io,
    io::{BufRead, BufReader},
    path::{Path, PathBuf},
};

use chipless_core::{
    driver::DriverInfo,
    manifest::Kind,
    output::{numbered, origin},
};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use sha2::{Digest, Sha256};

use crate::scenario::Scenario;

const VERSION: u32 = 1;
pub const MANIFESTS: &str = "manifests have";

#[derive(Serialize, Deserialize)]
pub struct Header {
    /// The version of the format.
    recording: u32,
    pub backend: String,
    steps: Vec<String>,
    /// The path of the scenario from the recording's folder. The first release wrote neither this
    /// nor `inputs`.
    scenario: Option<String>,
    inputs: Option<Inputs>,
    #[serde(rename = "traits")]
    pub info: DriverInfo,
}

/// What decides a run, beside its steps.
#[derive(Serialize, Deserialize)]
struct Inputs {
    /// These two are digests.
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

    /// The first of its name that is free, or is an earlier recording of the same scenario.
    pub fn file_to_write(&self, scenario: &Scenario, folder: &Path) -> PathBuf {
        let is_of_the_same = |old: Self| match old.scenario {
            Some(_) => old.scenario == self.scenario,
            None => old.steps == self.steps,
        };
        let stem = scenario.file_stem();
        let mut files = numbered(folder, &stem, ".jsonl");
        let file =
            files.find(|file| !file.exists() || Self::of_file(file).is_some_and(is_of_the_same));
        file.expect("there is no last number")
    }

    /// Of those of its name, one that is up to date, or else the one that was made from its file.
    pub fn file_to_read(scenario: &Scenario, folder: &Path) -> Option<PathBuf> {
        let (stem, path) = (scenario.file_stem(), origin(folder, &scenario.path).ok());
        let mut files = numbered(folder, &stem, ".jsonl");
        let first = files.next().filter(|file| file.exists());
        let likeness = |file: &PathBuf| {
            Self::of_file(file).map(|it| (it.change_to(scenario).is_none(), it.scenario == path))
        };
        first.into_iter().chain(files.take_while(|file| file.exists())).max_by_key(likeness)
    }

    pub fn names_its_inputs(&self) -> bool {
        self.inputs.is_some()
    }

    /// The input that differs from what it names, if one does.
    pub fn change_to(&self, scenario: &Scenario) -> Option<&'static str> {
        if self.steps != steps_of(scenario) {
            return Some("steps have");
        }
        let (then, now) = (self.inputs.as_ref()?, Inputs::of(scenario));
        let changes = [
            (then.manifests != now.manifests, MANIFESTS),
            (then.fleet != now.fleet, "fleet has"),
            (then.stack != now.stack, "stack has"),
            (!then.kinds.is_superset(&now.kinds), "invariants have"),
        ];
        changes.into_iter().find_map(|(has_changed, what)| has_changed.then_some(what))
    }

    fn of_file(file: &Path) -> Option<Self> {
        let mut lines = BufReader::new(File::open(file).ok()?).lines().map_while(Result::ok);
        Self::parse(&lines.find(|line| !is_blank(line))?).ok()
    }
}

impl Inputs {
    fn of(scenario: &Scenario) -> Self {
        Self {
            manifests: digest(scenario.manifests().map(|it| it.document.value()).collect()),
            fleet: digest(scenario.fleet.to_inline_value()),
            stack: scenario.stack.to_string(),
            kinds: scenario.queried_kinds(),
        }
    }
}

pub fn is_blank(line: &str) -> bool {
    line.trim_start_matches('\u{feff}').trim().is_empty()
}

/// Neither comments, layout nor the order of keys count.
fn digest(mut value: Value) -> String {
    value.sort_all_objects();
    format!("{:x}", Sha256::digest(value.to_string()))
}

fn steps_of(scenario: &Scenario) -> Vec<String> {
    scenario.steps.iter().map(|step| step.text.clone()).collect()
}
