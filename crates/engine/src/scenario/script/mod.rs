//! Reads steps in order, so that each can be checked against those before it.

mod checks;
mod objects;
mod pods;
mod ray;

use std::collections::BTreeMap;

use chipless_core::{
    action::Action,
    fleet::Fleet,
    input::{Document, InputError, unknown},
    manifest::{Kind, Manifest},
    observation::GroupId,
    ray::RayCluster,
    units::{HumanDuration, Name},
};
use itertools::Itertools;
use serde::Deserialize;
use serde_json::Value;

use super::{
    Step, Verb,
    cloud::{Break, Complaint, Repair, Resize},
    variables::Variables,
};

pub const VERBS: &str = "apply patch delete scale script createActors killActors createPlacementGroup \
    removePlacementGroup requestResources deletePods resize fault repair expect hold wait settle";

#[derive(Default)]
pub struct Script<'a> {
    /// Absent until it has been derived, when the steps that name a part of it are read again.
    pub fleet: Option<&'a Fleet>,
    pub variables: Variables,
    /// Every state that the steps give an object.
    pub states: Vec<Manifest>,
    /// Whether a step went unchecked for want of the fleet.
    pub lacked_the_fleet: bool,
    objects: BTreeMap<(Kind, Name), Manifest>,
    /// The namespace that each object names, until it is deleted.
    namespaces: BTreeMap<(Kind, Name), Name>,
    /// The actors of each set, or the bundles of each placement group.
    sets: BTreeMap<Name, Vec<Name>>,
    /// Every actor and bundle, and whether it is yet to be ended.
    allocations: BTreeMap<Name, bool>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Settle {
    within: Option<HumanDuration>,
}

impl<'a> Script<'a> {
    pub fn new(fleet: Option<&'a Fleet>, variables: Variables) -> Self {
        Self { fleet, variables, ..Self::default() }
    }

    pub fn read(&mut self, step: &Document) -> Result<Step, InputError> {
        let (name, body) = match step.entries() {
            [(name, body)] => (name.as_str(), body),
            [] => {
                let verbs = VERBS.split_whitespace().format(", ");
                return Err(
                    step.error(format!("a step is a verb and a colon. The verbs are {verbs}"))
                );
            }
            [_, (_, second), ..] => {
                return Err(second.error("a step has one verb: indent this, or start a new step"));
            }
        };
        let verb = match name {
            "apply" => self.apply(body)?,
            "patch" => Verb::Act(self.patch(body)?),
            "delete" => Verb::Act(self.delete(body)?),
            "scale" => Verb::Act(self.scale(body)?),
            "script" => Verb::Act(pods::script(body)?),
            "createActors" => Verb::Act(Action::Ray(self.create_actors(body)?)),
            "killActors" => Verb::Act(Action::Ray(self.end(body, true)?)),
            "createPlacementGroup" => Verb::Act(Action::Ray(self.create_placement_group(body)?)),
            "removePlacementGroup" => Verb::Act(Action::Ray(self.end(body, false)?)),
            "requestResources" => Verb::Act(Action::Ray(self.request_resources(body)?)),
            "deletePods" => Verb::Deferred(self.delete_pods(body)?),
            "resize" => {
                let step: Resize = body.parse()?;
                self.on_fleet(body, |fleet| step.on(fleet).map(Action::Intervene).map(Verb::Act))?
            }
            "fault" => {
                let step: Break = body.parse()?;
                self.on_fleet(body, |fleet| step.on(fleet).map(Verb::Deferred))?
            }
            "repair" => {
                let step = body.parse::<Option<Repair>>()?.unwrap_or_default();
                self.on_fleet(body, |fleet| step.on(fleet).map(Verb::Deferred))?
            }
            "expect" | "hold" => self.check(name, body)?,
            "wait" => Verb::Wait(body.parse::<HumanDuration>()?.0),
            "settle" => Verb::Settle {
                within: body.parse::<Option<Settle>>()?.and_then(|step| Some(step.within?.0)),
            },
            _ => return Err(body.error(unknown("verb", name, VERBS.split_whitespace()))),
        };
        let detail = match &verb {
            Verb::Act(Action::Apply(inline)) if body.get("kind").is_some() => inline
                .iter()
                .map(|manifest| format!("{} {}", manifest.kind, manifest.name))
                .join(", "),
            _ => flow(&body.value()),
        };
        let is_optional = matches!(verb, Verb::Deferred(_) | Verb::Act(Action::Script(..)))
            && body.optional("optional")? == Some(true);
        Ok(Step {
            verb,
            text: format!("{name}: {detail}"),
            place: body.place().clone(),
            is_optional,
        })
    }

    fn on_fleet(
        &mut self,
        body: &Document,
        read: impl FnOnce(&Fleet) -> Result<Verb, Complaint>,
    ) -> Result<Verb, InputError> {
        self.lacked_the_fleet |= self.fleet.is_none();
        let read = self.fleet.map_or(Ok(Verb::Wait(std::time::Duration::ZERO)), read);
        read.map_err(|(field, why)| body.near(field).error(why))
    }

    fn clusters(&self) -> impl Iterator<Item = &RayCluster> {
        self.objects.values().filter_map(|manifest| manifest.ray_cluster.as_deref())
    }

    fn cluster(&self, name: Option<&Name>, body: &Document) -> Result<&RayCluster, InputError> {
        let options: BTreeMap<_, _> =
            self.clusters().map(|cluster| (&*cluster.name, cluster)).collect();
        if options.is_empty() {
            return Err(body.error("no earlier step applies a RayCluster"));
        }
        choose("cluster", name, options, body)
    }

    fn group(
        &self,
        cluster: Option<&Name>,
        name: Option<&Name>,
        body: &Document,
    ) -> Result<GroupId, InputError> {
        let owners =
            self.clusters().filter(|owner| name.is_some_and(|name| owner.group(name).is_some()));
        let cluster = match owners.exactly_one() {
            Ok(owner) if cluster.is_none() => owner,
            _ => self.cluster(cluster, body)?,
        };
        choose(
            "group",
            name,
            cluster.groups.iter().map(|group| (&*group.name, cluster.id_of(group))).collect(),
            body,
        )
    }
}

/// The option that `field` names. Where there is only one, it need not be named.
fn choose<T>(
    field: &str,
    name: Option<&Name>,
    mut options: BTreeMap<&str, T>,
    body: &Document,
) -> Result<T, InputError> {
    let names = options.keys().copied().collect_vec();
    let name = match (name, names.as_slice()) {
        (_, []) => return Err(body.error(format!("there is no {field} to act on"))),
        (Some(name), _) => &**name,
        (None, [only]) => only,
        (None, _) => return Err(body.error(format!("say which `{field}`: {}", names.join(", ")))),
    };
    options
        .remove(name)
        .ok_or_else(|| body.near(field).error(unknown(field, name, names.iter().copied())))
}

/// A value on one line, as YAML's flow style would have it.
fn flow(value: &Value) -> String {
    match value {
        Value::Null => "{}".into(),
        Value::String(text) => text.split_whitespace().join(" "),
        Value::Array(items) => format!("[{}]", items.iter().map(flow).format(", ")),
        Value::Object(map) => format!(
            "{{{}}}",
            map.iter().map(|(key, item)| format!("{key}: {}", flow(item))).format(", ")
        ),
        other => other.to_string(),
    }
}
