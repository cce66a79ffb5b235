//! Scenario files: what happens to a cluster, and what is expected of it.

mod condition;
mod script;
mod stack;
mod step;

use std::path::{Path, PathBuf};

pub use condition::Condition;
use itertools::Itertools;
use script::Script;
use serde::{Deserialize, de::IgnoredAny};
pub use stack::{RayVersion, Stack};
pub use step::{Action, ActorSet, Step, Verb};

use crate::{
    fleet::{self, API_VERSION, Fleet, Metadata, expect_kind},
    input::{self, Document, InputError},
    invariants::Invariant,
    manifest::{Manifest, is_metered},
};

/// A scenario, with the manifests and the fleet that it names read and checked.
#[derive(Clone, Debug)]
pub struct Scenario {
    pub(crate) name: String,
    pub(crate) path: PathBuf,
    pub(crate) stack: Stack,
    pub(crate) fleet: Fleet,
    pub(crate) known_failures: Vec<KnownFailure>,
    pub(crate) steps: Vec<Step>,
    /// What was assumed in deriving the fleet.
    pub(crate) assumptions: Vec<String>,
}

/// A defect of the software under test, which the scenario is meant to show.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct KnownFailure {
    pub invariant: Invariant,
    pub reason: String,
    /// It may be broken, but need not be.
    #[serde(default)]
    pub side_effect: bool,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
#[expect(dead_code, reason = "the ignored fields are read one by one, for their places")]
struct Outline {
    api_version: IgnoredAny,
    kind: IgnoredAny,
    #[serde(default)]
    metadata: Metadata,
    #[serde(default)]
    stack: Stack,
    fleet: Option<IgnoredAny>,
    #[serde(default)]
    known_failures: Vec<KnownFailure>,
    steps: Vec<IgnoredAny>,
}

impl Scenario {
    /// Reads a scenario file.
    ///
    /// # Errors
    /// If it, or a file that it names, is unreadable or asks for something impossible.
    pub fn load(path: impl AsRef<Path>) -> Result<Self, InputError> {
        let path = path.as_ref();
        Self::read(input::only(path, &input::read(path)?)?)
    }

    /// The name in its metadata, or else that of its file.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The scenario files in a folder. One that is not valid YAML might be meant as one.
    pub(crate) fn files_in(folder: &Path) -> Result<Vec<PathBuf>, InputError> {
        let mut files = input::yaml_files(folder)?;
        files.retain(|file| {
            input::read(file).map_or(true, |documents| documents.iter().any(Self::is_meant))
        });
        Ok(files)
    }

    /// Whether a document sets out to be a scenario, even one with a misspelt heading.
    pub(crate) fn is_meant(document: &Document) -> bool {
        let field = |name| document.get(name).and_then(Document::as_str).unwrap_or_default();
        field("kind") == "Scenario"
            || (field("apiVersion").starts_with("chipless") && document.get("pools").is_none())
    }

    pub(crate) fn read(document: &Document) -> Result<Self, InputError> {
        if document.get("spec").is_some() && !Self::is_meant(document) {
            return Err(document.near("kind").error(format!(
                "this is a manifest. A scenario that plays it needs only three lines: \
                 `apiVersion: {API_VERSION}`, `kind: Scenario` and `steps: [apply: PATH]`"
            )));
        }
        expect_kind(document, "Scenario")?;
        let outline: Outline = document.parse()?;
        if outline.steps.is_empty() {
            return Err(document.near("steps").error("a scenario needs at least one step"));
        }
        let mut script = Script::default();
        let mut steps: Vec<_> =
            document.list("steps").iter().map(|step| script.read(step)).try_collect()?;
        if !steps.last().is_some_and(|step| matches!(step.verb, Verb::Settle { .. })) {
            steps.push(Step::final_settle(document.near("steps").place()));
        }
        let (fleet, assumptions) = match document.get("fleet") {
            None => fleet::derive(&script.specs)?,
            Some(fleet) => match fleet.as_path() {
                Some(path) => {
                    (Fleet::load(&path).map_err(|error| error.or_at(fleet.place()))?, Vec::new())
                }
                None => (Fleet::read(fleet)?, Vec::new()),
            },
        };
        let path = document.place().path();
        let file_name = || path.file_stem().unwrap_or_default().to_string_lossy().into();
        Ok(Self {
            name: outline.metadata.name.unwrap_or_else(file_name),
            path: path.into(),
            stack: outline.stack,
            fleet,
            known_failures: outline.known_failures,
            steps,
            assumptions,
        })
    }

    pub(crate) fn manifests(&self) -> impl Iterator<Item = &Manifest> {
        self.steps.iter().flat_map(|step| match &step.verb {
            Verb::Act(Action::Apply(manifests)) => manifests.as_slice(),
            _ => &[],
        })
    }

    pub(crate) fn has_derived_fleet(&self) -> bool {
        !self.assumptions.is_empty()
    }

    /// What was assumed, and where the run departs from what the files say.
    pub(crate) fn notes(&self) -> Vec<String> {
        let mut notes = self.assumptions.clone();
        for cluster in self.manifests().filter_map(|manifest| manifest.ray_cluster.as_ref()) {
            let (name, tested) = (&cluster.name, &self.stack.ray);
            if let Some(written) =
                cluster.ray_version.as_ref().filter(|written| ***written != *tested.as_str())
            {
                notes.push(format!(
                    "RayCluster {name} says Ray {written}, and Ray {tested} is under test"
                ));
            }
            notes.extend(cluster.groups.iter().filter_map(|group| {
                Some(format!(
                    "GKE would refuse {}: {}",
                    cluster.id_of(group),
                    group.slice_mismatch()?
                ))
            }));
            let unmetered = cluster
                .templates()
                .flat_map(|template| template.requests.iter())
                .filter(|(name, _)| !is_metered(name));
            notes.extend(
                unmetered
                    .map(|(resource, _)| format!("assumed that every node has enough {resource}")),
            );
        }
        notes.into_iter().unique().collect()
    }
}
