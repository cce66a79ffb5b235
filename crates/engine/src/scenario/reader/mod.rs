//! The step reader reads steps in order, so that each can be checked against those before it.

mod allocations;
mod objects;

use allocations::CreatedAllocations;
pub use allocations::NameOrNames;
use chipless_core::{
    action::Action,
    fleet::Fleet,
    input::{Document, InputError, unknown_name_message},
    manifest::Manifest,
    ray,
};
use itertools::Itertools;
pub use objects::AppliedObjects;
use serde_json::Value;

use super::{
    Instruction, Step,
    cloud::FieldError,
    steps::{ReadError, STEP_TYPES, verbs},
    variables::Variables,
};

/// Reads the steps of one scenario, and remembers what they have made so far.
#[derive(Default)]
pub struct StepReader {
    pub variables: Variables,
    pub objects: AppliedObjects,
    pub allocations: CreatedAllocations,
    /// A scenario without a `fleet` has none until one is derived from its steps.
    fleet: Option<Fleet>,
    needs_derived_fleet: bool,
}

impl StepReader {
    pub fn new(scenario: &Document, fleet: Option<Fleet>) -> Result<Self, InputError> {
        let variables = Variables::default().overridden_by(scenario.get("variables"))?;
        Ok(Self { fleet, variables, ..Self::default() })
    }

    /// Reads a list of steps. The result is incomplete if [`Self::needs_derived_fleet`] is then
    /// true.
    pub fn read_all(&mut self, documents: &[Document]) -> Result<Vec<Step>, InputError> {
        let mut steps = Vec::new();
        for document in documents {
            match self.read(document) {
                Ok(step) => {
                    self.add_pools_of(&step);
                    steps.push(step);
                }
                Err(ReadError::NeedsFleet) => {}
                Err(ReadError::Invalid(error)) => return Err(error),
            }
        }
        Ok(steps)
    }

    fn read(&mut self, step: &Document) -> Result<Step, ReadError> {
        let (name, body) = verb_and_body(step)?;
        let Some(step_type) = STEP_TYPES.iter().find(|step_type| step_type.verb == name) else {
            return Err(body.error(unknown_name_message("verb", name, verbs())).into());
        };
        let instruction = (step_type.read)(self, body)?;
        let may_find_nothing = matches!(instruction, Instruction::Deferred(_));
        let is_for_ray = matches!(instruction, Instruction::Act(Action::Ray(_)));
        Ok(Step {
            text: format!("{name}: {}", summary(&instruction, body)),
            place: body.place().clone(),
            is_optional: may_find_nothing && body.optional("optional")? == Some(true),
            is_rounded: is_for_ray && ray::has_a_rounded_amount(&body.value()),
            instruction,
        })
    }

    /// Returns whether a step asked for the fleet before there was one. If so, the steps must be
    /// read again with the derived fleet.
    pub fn needs_derived_fleet(&self) -> bool {
        self.needs_derived_fleet
    }

    /// Returns the fleet. If there is none yet, records that a step needs it.
    pub fn fleet(&mut self) -> Option<&Fleet> {
        self.needs_derived_fleet |= self.fleet.is_none();
        self.fleet.as_ref()
    }

    /// Gives the fleet a pool for each node type of a launcher file that the step has written.
    fn add_pools_of(&mut self, step: &Step) {
        for launcher in step.manifests().iter().filter_map(Manifest::launcher) {
            self.fleet.get_or_insert_default().add_node_types(launcher);
        }
    }

    /// Runs a check that needs the fleet, and points its error at the right field of the `body`.
    pub fn check_against_fleet<T>(
        &mut self,
        body: &Document,
        check: impl FnOnce(&Fleet) -> Result<T, FieldError>,
    ) -> Result<T, ReadError> {
        let fleet = self.fleet().ok_or(ReadError::NeedsFleet)?;
        check(fleet).map_err(|FieldError { field, message }| {
            body.get_or_ancestor(field).error(message).into()
        })
    }
}

fn verb_and_body(step: &Document) -> Result<(&str, &Document), InputError> {
    match step.entries() {
        [(verb, body)] => Ok((verb, body)),
        [] => {
            let verbs = verbs().join(", ");
            Err(step.error(format!("a step is a verb and a colon. The verbs are {verbs}")))
        }
        [_, (_, second), ..] => {
            Err(second.error("a step has one verb: indent this, or start a new step"))
        }
    }
}

/// Returns a step's body on one line. An inline object is too long, so it is only named.
fn summary(instruction: &Instruction, body: &Document) -> String {
    if let Instruction::Act(Action::Apply(manifests)) = instruction
        && (body.get("kind").is_some() || body.get("provider").is_some())
    {
        let title = |manifest: &Manifest| match manifest.launcher() {
            Some(_) => format!("the launcher file of {}", manifest.name),
            None => format!("{} {}", manifest.kind, manifest.name),
        };
        manifests.iter().map(title).join(", ")
    } else {
        flow_style(&body.value())
    }
}

/// Writes a value on one line, in YAML's flow style.
fn flow_style(value: &Value) -> String {
    match value {
        Value::Null => "{}".into(),
        Value::String(text) => text.split_whitespace().join(" "),
        Value::Array(items) => format!("[{}]", items.iter().map(flow_style).format(", ")),
        Value::Object(map) => {
            let entries = map.iter().map(|(key, item)| format!("{key}: {}", flow_style(item)));
            format!("{{{}}}", entries.format(", "))
        }
        Value::Bool(_) | Value::Number(_) => value.to_string(),
    }
}
