//! This module reads a scenario file, with the manifests and the fleet that it names.

use std::path::Path;

use chipless_core::{
    driver::BackendName,
    fleet,
    fleet::{API_VERSION, Fleet, FleetFile, MAX_HOSTS, Metadata, expect_kind},
    input,
    input::{Document, InputError, Place},
    manifest::Manifest,
    stack::{AddOn, Stack},
};
use itertools::Itertools;
use schemars::JsonSchema;
use serde::{Deserialize, de::IgnoredAny};

use super::{
    DeferredAction, Instruction, KnownFailure, Scenario, Step, custom_invariants,
    custom_invariants::OwnInvariant, reader::StepReader, steps, variables::Variables,
};

/// A scenario: what happens to a cluster, and what is expected of it.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
#[expect(dead_code, reason = "the ignored fields are read apart, so that errors can point at them")]
pub(super) struct ScenarioFile {
    #[schemars(with = "String")]
    api_version: IgnoredAny,
    #[schemars(with = "String", extend("const" = "Scenario"))]
    kind: IgnoredAny,
    /// A name for reports, and a description. The default name is the file's.
    #[serde(default)]
    metadata: Metadata,
    /// The backends that the scenario is for. It is skipped on the others. The default is all.
    #[schemars(length(min = 1))]
    backends: Option<Vec<BackendName>>,
    /// The software under test: the release of Ray, KubeRay's feature gates, and other controllers.
    #[serde(default)]
    stack: Stack,
    /// The pools, or the path of a fleet file. By default it is derived from the manifests.
    #[schemars(with = "Option<FleetField>")]
    fleet: Option<IgnoredAny>,
    /// Values to put into the manifests.
    #[schemars(with = "Option<Variables>")]
    variables: Option<IgnoredAny>,
    /// Invariants of your own, which are checked beside the built-in ones.
    #[serde(default)]
    #[schemars(with = "Vec<OwnInvariant>")]
    invariants: Vec<IgnoredAny>,
    /// The invariants that you expect to break.
    #[serde(default)]
    known_failures: Vec<KnownFailure>,
    /// What happens, in order.
    #[schemars(schema_with = "steps::schema")]
    steps: Vec<IgnoredAny>,
}

#[derive(JsonSchema)]
#[serde(untagged)]
#[expect(dead_code, reason = "`fleet_document` tells the forms apart, to give exact errors")]
enum FleetField {
    Path(String),
    Inline(FleetFile),
}

impl Scenario {
    /// Reads a scenario file.
    ///
    /// # Errors
    /// Fails if the file, or a file that it names, is unreadable or asks for something impossible.
    pub fn load(path: impl AsRef<Path>) -> Result<Self, InputError> {
        let path = path.as_ref();
        Self::read(input::single_document(path, &input::read(path)?)?)
    }

    pub fn read(document: &Document) -> Result<Self, InputError> {
        let file = ScenarioFile::read(document)?;
        let written_fleet = document.get("fleet").map(fleet_document).transpose()?;
        let fleet = written_fleet.as_ref().map(Fleet::read).transpose()?;
        let mut reader = StepReader::new(document, fleet)?;
        let mut steps = reader.read_all(document.list("steps"))?;
        let custom_invariants = custom_invariants::read_all(document, &reader.objects)?;
        custom_invariants::check_names(document, &custom_invariants, &file.known_failures)?;
        check_platform(document, written_fleet.as_ref(), reader.objects.history())?;
        let needs_another_pass = reader.needs_derived_fleet();
        let (fleet, assumptions) = match reader.fleet() {
            Some(fleet) => (fleet.clone(), Vec::new()),
            None => fleet::derive(reader.objects.history())?,
        };
        if needs_another_pass {
            let mut reader = StepReader::new(document, Some(fleet.clone()))?;
            steps = reader.read_all(document.list("steps"))?;
        }
        add_final_steps(&mut steps, document.get_or_ancestor("steps").place());

        let path = document.place().path();
        let file_name = || path.file_stem().unwrap_or_default().to_string_lossy().into();
        let mut scenario = Self {
            name: file.metadata.name.unwrap_or_else(file_name),
            path: path.into(),
            backends: file.backends.unwrap_or(BackendName::ALL.into()),
            stack: file.stack,
            fleet,
            known_failures: file.known_failures,
            custom_invariants,
            steps,
            assumptions,
            has_derived_fleet: written_fleet.is_none(),
        };
        if scenario.most_hosts() > MAX_HOSTS {
            let message = format!("these steps take the fleet past the limit of {MAX_HOSTS} hosts");
            return Err(document.get_or_ancestor("steps").error(message));
        }
        let add_ons =
            scenario.named_kinds().filter_map(|kind| AddOn::serving(kind.group())).collect_vec();
        scenario.stack.add(add_ons);
        scenario.stack.resolve_controllers(document.list("stack.controllers"))?;
        // A controller of the user's may make RayClusters, so naming a release asks for KubeRay
        // too.
        scenario.stack.omits_kuberay = !scenario.uses_ray() && document.get("stack.ray").is_none();
        Ok(scenario)
    }
}

impl ScenarioFile {
    fn read(document: &Document) -> Result<Self, InputError> {
        if document.get("spec").is_some() && !Scenario::is_intended_as_scenario(document) {
            return Err(document.get_or_ancestor("kind").error(format!(
                "this is a manifest. A scenario that plays it needs only three lines: \
                 `apiVersion: {API_VERSION}`, `kind: Scenario` and `steps: [apply: PATH]`"
            )));
        }
        expect_kind(document, "Scenario")?;
        let file: Self = document.parse()?;
        if file.steps.is_empty() {
            return Err(document
                .get_or_ancestor("steps")
                .error("a scenario needs at least one step"));
        }
        if file.backends.as_ref().is_some_and(Vec::is_empty) {
            let message = "list one backend at least, or leave this out";
            return Err(document.get_or_ancestor("backends").error(message));
        }
        Ok(file)
    }
}

fn fleet_document(field: &Document) -> Result<Document, InputError> {
    let Some(path) = field.as_path() else { return Ok(field.clone()) };
    let document = input::read(&path).and_then(|documents| Fleet::document_in(&path, &documents));
    document.map_err(|error| error.or_at(field.place()))
}

/// Checks that the fleet and the stack suit what the steps apply: VMs, or Kubernetes.
fn check_platform(
    scenario: &Document,
    fleet: Option<&Document>,
    manifests: &[Manifest],
) -> Result<(), InputError> {
    let launchers = manifests.iter().filter_map(Manifest::launcher);
    let pools = launchers.flat_map(|launcher| launcher.pools.values().cloned()).collect_vec();
    if !pools.is_empty() {
        return fleet.map_or(Ok(()), |fleet| Fleet::check_for_node_types(fleet, pools));
    }
    if let Some(version) = scenario.get("stack.autoscaler") {
        let message = "this is for a launcher file. A RayCluster has `autoscalerOptions.version`";
        return Err(version.error(message));
    }
    fleet.map_or(Ok(()), Fleet::check_for_kubernetes)
}

/// Adds the steps that every scenario ends with: it repairs any lasting faults, and then settles.
fn add_final_steps(steps: &mut Vec<Step>, place: &Place) {
    let final_step = |instruction, text: &str| Step {
        instruction,
        text: format!("{text}, as every scenario ends"),
        place: place.clone(),
        is_optional: false,
        is_rounded: false,
    };
    if steps.iter().filter_map(Step::fault).any(|fault| !fault.kind.is_transient()) {
        let repair = Instruction::Deferred(DeferredAction::Repair { kind: None, host: None });
        steps.push(final_step(repair, "repair what is still broken"));
    }
    if !steps.last().is_some_and(|step| matches!(step.instruction, Instruction::Settle { .. })) {
        steps.push(final_step(Instruction::Settle { within: None }, "settle"));
    }
}
