//! Scenario files: what happens to a cluster, and what is expected of it.

pub mod cloud;
mod condition;
mod contents;
mod deferred;
mod files;
mod schema;
mod script;

mod starter;
mod step;
mod variables;

use std::path::{Path, PathBuf};

use chipless_core::{
    driver::BackendName,
    fleet,
    fleet::{API_VERSION, Fleet, MAX_HOSTS, Metadata, expect_kind},
    input,
    input::{Document, InputError, unknown},
    manifest::is_metered,
    stack::{AddOn, Stack},
};
pub use condition::Condition;
pub use deferred::DeferredAction;
use itertools::Itertools;
pub use schema::schema;
use script::Script;
use serde::{Deserialize, de::IgnoredAny};
pub use starter::starter;
pub use step::{Step, Verb};
use variables::Variables;

use crate::invariants::{Invariant, Rule};

/// A scenario, with the manifests and the fleet that it names read and checked.
#[derive(Clone, Debug)]
pub struct Scenario {
    pub name: String,
    pub path: PathBuf,
    /// Those that it is meant for. It is skipped on the others, and that is no failure.
    pub backends: Vec<BackendName>,
    pub stack: Stack,
    pub fleet: Fleet,
    pub known_failures: Vec<KnownFailure>,
    pub rules: Vec<Rule>,
    pub steps: Vec<Step>,
    /// What was assumed in deriving the fleet.
    pub assumptions: Vec<String>,
    pub has_derived_fleet: bool,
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
    backends: Option<Vec<BackendName>>,
    #[serde(default)]
    stack: Stack,
    fleet: Option<IgnoredAny>,
    variables: Option<IgnoredAny>,
    #[serde(default)]
    invariants: Vec<IgnoredAny>,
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

    pub fn read(document: &Document) -> Result<Self, InputError> {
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
        if outline.backends.as_ref().is_some_and(Vec::is_empty) {
            return Err(document
                .near("backends")
                .error("list one backend at least, or leave this out"));
        }
        let written = document.get("fleet").map(|fleet| match fleet.as_path() {
            Some(path) => Fleet::load(&path).map_err(|error| error.or_at(fleet.place())),
            None => Fleet::read(fleet),
        });
        let written = written.transpose()?;
        let (script, mut steps) = read_steps(document, written.as_ref())?;
        let rules: Vec<Rule> =
            document.list("invariants").iter().map(|rule| script.rule(rule)).try_collect()?;
        check_names(document, &outline.known_failures, &rules)?;
        let (fleet, assumptions) = match &written {
            Some(fleet) => (fleet.clone(), Vec::new()),
            None => fleet::derive(&script.states)?,
        };
        if script.lacked_the_fleet {
            steps = read_steps(document, Some(&fleet))?.1;
        }
        let path = document.place().path();
        let file_name = || path.file_stem().unwrap_or_default().to_string_lossy().into();
        let mut scenario = Self {
            name: outline.metadata.name.unwrap_or_else(file_name),
            path: path.into(),
            backends: outline.backends.unwrap_or(BackendName::ALL.into()),
            stack: outline.stack,
            fleet,
            known_failures: outline.known_failures,
            rules,
            steps,
            assumptions,
            has_derived_fleet: written.is_none(),
        };
        if scenario.most_hosts() > MAX_HOSTS {
            let message = format!("these steps take the fleet past the limit of {MAX_HOSTS} hosts");
            return Err(document.near("steps").error(message));
        }
        let kinds = scenario.written_kinds().into_iter().chain(scenario.queried_kinds());
        let add_ons = kinds.filter_map(|kind| AddOn::serving(kind.group())).collect_vec();
        scenario.stack.add(add_ons);
        Ok(scenario)
    }

    /// The worker groups that GKE's Ray add-on would refuse. They are played, to show what goes wrong.
    pub fn refusals(&self) -> impl Iterator<Item = String> {
        self.ray_clusters().flat_map(|cluster| {
            cluster.groups.iter().filter_map(|group| {
                Some(format!(
                    "GKE would refuse {}: {}",
                    cluster.id_of(group),
                    group.slice_mismatch()?
                ))
            })
        })
    }

    /// What was assumed, and where the run departs from what the files say.
    pub fn notes(&self) -> Vec<String> {
        let mut notes = self.assumptions.clone();
        for cluster in self.ray_clusters() {
            let (name, tested) = (&cluster.name, &self.stack.ray);
            if let Some(written) =
                cluster.ray_version.as_ref().filter(|written| ***written != *tested.as_str())
            {
                notes.push(format!(
                    "RayCluster {name} says Ray {written}, and Ray {tested} is under test"
                ));
            }
            let unmetered = cluster
                .templates()
                .flat_map(|template| template.requests.iter())
                .filter(|(name, _)| !is_metered(name));
            notes.extend(
                unmetered
                    .map(|(resource, _)| format!("assumed that every node has enough {resource}")),
            );
        }
        notes.extend(self.refusals());
        for set in self.manifests().flat_map(|manifest| &manifest.pod_sets) {
            let refusal = set.template.refusal.iter();
            notes.extend(refusal.map(|why| {
                format!("GKE would refuse the pods of {} as they are: {why}", set.name)
            }));
        }
        notes.into_iter().unique().collect()
    }
}

/// The steps as they are written, and then those that every scenario ends with.
fn read_steps<'a>(
    document: &Document,
    fleet: Option<&'a Fleet>,
) -> Result<(Script<'a>, Vec<Step>), InputError> {
    let mut script = Script::new(fleet, Variables::default().with(document.get("variables"))?);
    let mut steps: Vec<_> =
        document.list("steps").iter().map(|step| script.read(step)).try_collect()?;
    let place = document.near("steps").place();
    let may_last = |step: &Step| matches!(&step.verb, Verb::Deferred(DeferredAction::Break { fault, .. }) if !fault.kind.is_transient());
    if steps.iter().any(may_last) {
        let repair = Verb::Deferred(DeferredAction::Repair { kind: None, host: None });
        steps.push(Step::implied(repair, "repair what is still broken", place));
    }
    if !steps.last().is_some_and(|step| matches!(step.verb, Verb::Settle { .. })) {
        steps.push(Step::implied(Verb::Settle { within: None }, "settle", place));
    }
    Ok((script, steps))
}

/// Each invariant has one definition, and each known failure is of one that has.
fn check_names(
    document: &Document,
    known: &[KnownFailure],
    rules: &[Rule],
) -> Result<(), InputError> {
    let mut names = Invariant::built_in().map(|invariant| invariant.to_string()).collect_vec();
    for (rule, at) in rules.iter().zip(document.list("invariants")) {
        if names.contains(&rule.invariant.to_string()) {
            return Err(at.near("name").error("another invariant has this name"));
        }
        names.push(rule.invariant.to_string());
    }
    for (entry, at) in known.iter().zip(document.list("knownFailures")) {
        let name = entry.invariant.to_string();
        if !names.contains(&name) {
            return Err(at.near("invariant").error(unknown(
                "invariant",
                &name,
                names.iter().map(String::as_str),
            )));
        }
    }
    Ok(())
}
