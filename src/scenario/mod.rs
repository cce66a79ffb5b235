//! Scenario files: what happens to a cluster, and what is expected of it.

pub mod cloud;
mod condition;
mod intent;
mod schema;
mod script;
mod stack;
mod starter;
mod step;
mod variables;

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
};

pub use condition::Condition;
pub use intent::Intent;
use itertools::Itertools;
pub use schema::schema;
use script::Script;
use serde::{Deserialize, de::IgnoredAny};
pub use stack::{AddOn, Gate, RayVersion, Stack};
pub use starter::starter;
pub use step::{Action, ClaimSet, Intervention, RayAction, Step, Verb};
use variables::Variables;

use crate::{
    fleet::{self, API_VERSION, FaultKind, Fleet, Metadata, expect_kind},
    input::{self, Document, InputError, unknown},
    invariants::{Invariant, Rule},
    manifest::{Kind, Manifest, is_metered},
    observation::Query,
};

/// A scenario, with the manifests and the fleet that it names read and checked.
#[derive(Clone, Debug)]
pub struct Scenario {
    pub(crate) name: String,
    pub(crate) path: PathBuf,
    pub(crate) stack: Stack,
    pub(crate) fleet: Fleet,
    pub(crate) known_failures: Vec<KnownFailure>,
    pub(crate) rules: Vec<Rule>,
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

    /// The name in its metadata, or else that of its file.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Its name, with nothing in it that means something in a path.
    pub(crate) fn file_stem(&self) -> String {
        self.name.replace(|c: char| !c.is_alphanumeric() && c != '-', "_")
    }

    /// The scenario files in a folder. One that cannot be read might be meant as one, unlike
    /// a manifest that is no YAML until its variables are filled in.
    pub(crate) fn files_in(folder: &Path) -> Result<Vec<PathBuf>, InputError> {
        let mut files = input::files_in(folder, &["yaml", "yml"])?;
        files.retain(|file| {
            let Ok(text) = input::read_text(file) else { return true };
            let looks_like_one = text.contains("Scenario") || text.contains("steps:");
            input::parse(file, text)
                .map_or(looks_like_one, |documents| documents.iter().any(Self::is_meant))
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
            stack: outline.stack,
            fleet,
            known_failures: outline.known_failures,
            rules,
            steps,
            assumptions,
        };
        let kinds = scenario.written_kinds().into_iter().chain(scenario.queried_kinds());
        let add_ons = kinds.filter_map(|kind| AddOn::serving(kind.group())).collect_vec();
        scenario.stack.add(add_ons);
        Ok(scenario)
    }

    pub(crate) fn manifests(&self) -> impl Iterator<Item = &Manifest> {
        self.steps.iter().flat_map(Step::manifests)
    }

    pub(crate) fn queries(&self) -> impl Iterator<Item = &Query> {
        let asked = self.steps.iter().filter_map(|step| match &step.verb {
            Verb::Expect { condition: Condition::Objects(query), .. }
            | Verb::Hold { condition: Condition::Objects(query), .. } => Some(&**query),
            _ => None,
        });
        asked.chain(self.rules.iter().map(|rule| &rule.query))
    }

    /// The kinds whose objects a backend must report whole.
    pub(crate) fn queried_kinds(&self) -> BTreeSet<Kind> {
        self.queries().map(|query| query.kind.clone()).collect()
    }

    pub(crate) fn written_kinds(&self) -> BTreeSet<Kind> {
        let edited = self.steps.iter().filter_map(|step| match &step.verb {
            Verb::Act(Action::Patch { kind, .. } | Action::Delete { kind, .. }) => Some(kind),
            _ => None,
        });
        self.manifests().map(|manifest| &manifest.kind).chain(edited).cloned().collect()
    }

    pub(crate) fn names_a_ray_cluster(&self) -> bool {
        self.steps.iter().any(|step| match &step.verb {
            Verb::Act(action) => matches!(action, Action::Ray(_)),
            Verb::Aim(Intent::DeletePods { pick, .. }) => pick.group.is_some(),
            Verb::Expect { condition: Condition::Counts(counts), .. }
            | Verb::Hold { condition: Condition::Counts(counts), .. } => counts.group.is_some(),
            _ => false,
        })
    }

    /// The first thing in it that real machines with real containers cannot do.
    pub(crate) fn need_of_fake_nodes(&self) -> Option<String> {
        let changing = self.fleet.pools.iter().map(|pool| &pool.spec).find(|pool| {
            pool.autoscale.is_some() || pool.provisioning_delay.or(pool.device_delay).is_some()
        });
        let of_steps = self.steps.iter().find_map(|step| {
            let what = match &step.verb {
                Verb::Act(Action::Script(..)) => "scripted containers",
                Verb::Act(Action::Intervene(Intervention::Resize { .. })) => "a pool's resizing",
                Verb::Aim(Intent::Break { fault, .. }) if fault.kind == FaultKind::StockOut => {
                    "a stock-out"
                }
                _ => return None,
            };
            Some(format!("{what} ({})", step.place))
        });
        changing
            .map(|pool| format!("nodes that come and go, as in pool {}", pool.name))
            .or(of_steps)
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
        for set in self.manifests().flat_map(Manifest::pod_sets) {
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
    let may_last = |step: &Step| matches!(&step.verb, Verb::Aim(Intent::Break { fault, .. }) if !fault.kind.passes_by_itself());
    if steps.iter().any(may_last) {
        let repair = Verb::Aim(Intent::Repair { kind: None, host: None });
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
    let mut names = Invariant::BUILT_IN.iter().map(Invariant::to_string).collect_vec();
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
