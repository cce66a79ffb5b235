//! Reads steps in order, so that each can be checked against those before it.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use itertools::Itertools;
use serde::Deserialize;
use serde_json::Value;

use super::{Action, ActorSet, Condition, Step, Verb, condition::Count};
use crate::{
    catalogue::keys,
    input::{self, Document, InputError, closest},
    manifest::{GroupId, Manifest, RayCluster, Scale, ray},
    units::{Name, Resources, Span},
};

const VERBS: [&str; 8] =
    ["apply", "createActors", "killActors", "scale", "expect", "hold", "wait", "settle"];
const MAX_ACTORS: usize = 200_000;

#[derive(Default)]
pub struct Script {
    /// Every spec that the steps give a cluster, and where.
    pub specs: Vec<(Arc<RayCluster>, Document)>,
    clusters: BTreeMap<Name, Arc<RayCluster>>,
    sets: BTreeMap<Name, Vec<Name>>,
    /// Every actor, and whether it is yet to be killed.
    actors: BTreeMap<Name, bool>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct CreateActors {
    name: Name,
    count: Option<u32>,
    resources: Resources,
    #[serde(default)]
    max_restarts: i32,
    cluster: Option<Name>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct ScaleGroup {
    group: Option<Name>,
    cluster: Option<Name>,
    replicas: Option<u32>,
    min_replicas: Option<u32>,
    max_replicas: Option<u32>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct Check {
    group: Option<Name>,
    cluster: Option<Name>,
    actors: Option<Name>,
    replicas: Option<u32>,
    pods: Option<u32>,
    ready_pods: Option<u32>,
    alive_actors: Option<u32>,
    pending_actors: Option<u32>,
    within: Option<Span>,
    #[serde(rename = "for")]
    duration: Option<Span>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Settle {
    within: Option<Span>,
}

impl Script {
    pub fn read(&mut self, step: &Document) -> Result<Step, InputError> {
        let (name, body) = match step.entries() {
            [(name, body)] => (name.as_str(), body),
            [] => {
                return Err(step.error(format!(
                    "a step is a verb and a colon. The verbs are {}",
                    VERBS.join(", ")
                )));
            }
            [_, (_, second), ..] => {
                return Err(second.error("a step has one verb: indent this, or start a new step"));
            }
        };
        let verb = match name {
            "apply" => Verb::Act(self.apply(body)?),
            "createActors" => Verb::Act(self.create_actors(body)?),
            "killActors" => Verb::Act(self.kill_actors(body)?),
            "scale" => Verb::Act(self.scale(body)?),
            "expect" | "hold" => self.check(name, body)?,
            "wait" => Verb::Wait(body.parse::<Span>()?.0),
            "settle" => Verb::Settle {
                within: body.parse::<Option<Settle>>()?.and_then(|step| Some(step.within?.0)),
            },
            _ => return Err(body.error(unknown("verb", name, VERBS))),
        };
        let detail = match &verb {
            Verb::Act(Action::Apply(inline)) if body.as_str().is_none() => inline
                .iter()
                .map(|manifest| format!("{} {}", manifest.kind, manifest.name))
                .join(", "),
            _ => flow(&body.value()),
        };
        Ok(Step { verb, text: format!("{name}: {detail}"), place: body.place().clone() })
    }

    fn apply(&mut self, body: &Document) -> Result<Action, InputError> {
        let documents = match body.as_path() {
            Some(path) => input::read(&path).map_err(|error| error.or_at(body.place()))?,
            None => vec![body.clone()],
        };
        if documents.is_empty() {
            return Err(body.error("this file holds no objects"));
        }
        let manifests: Vec<_> = documents.into_iter().map(Manifest::new).try_collect()?;
        for manifest in &manifests {
            if let Some(cluster) = &manifest.ray_cluster {
                self.update(cluster.clone(), &manifest.document);
            }
        }
        Ok(Action::Apply(manifests))
    }

    fn create_actors(&mut self, body: &Document) -> Result<Action, InputError> {
        let step: CreateActors = body.parse()?;
        let cluster = self.cluster(step.cluster.as_ref(), body)?.name.clone();
        check_actor_resources(&step.resources, body.near("resources"))?;
        let count = step.count.unwrap_or(1) as usize;
        if count == 0 || self.actors.len() + count > MAX_ACTORS {
            return Err(body
                .near("count")
                .error(format!("`count` is 1 or more, and {MAX_ACTORS} at most in a scenario")));
        }
        if step.max_restarts < -1 {
            return Err(body
                .near("maxRestarts")
                .error("`maxRestarts` is 0 or more, or -1 for no limit"));
        }
        let names = (0..count).map(|n| Name::from(format!("{}-{n}", step.name))).collect_vec();
        let is_in_use =
            self.sets.get(&step.name).into_iter().flatten().any(|name| self.actors[name]);
        if is_in_use
            || self.actors.contains_key(&step.name)
            || names.iter().any(|name| self.sets.contains_key(name))
        {
            return Err(body.near("name").error("an earlier step's actors still have this name"));
        }
        self.actors.extend(names.iter().map(|name| (name.clone(), true)));
        self.sets.insert(step.name, names.clone());
        let (resources, max_restarts) = (step.resources.into(), step.max_restarts);
        Ok(Action::CreateActors(ActorSet { cluster, names, resources, max_restarts }))
    }

    fn kill_actors(&mut self, body: &Document) -> Result<Action, InputError> {
        let items = if body.items().is_empty() { std::slice::from_ref(body) } else { body.items() };
        let mut names = BTreeSet::new();
        for item in items {
            let name = item
                .as_str()
                .ok_or_else(|| item.error("name a set or an actor, or give a list of those"))?;
            names.extend(self.actors_named(&name.into(), item)?);
        }
        self.actors.extend(names.iter().map(|name| (name.clone(), false)));
        Ok(Action::KillActors(names.into_iter().collect()))
    }

    fn scale(&mut self, body: &Document) -> Result<Action, InputError> {
        let ScaleGroup { group, cluster, replicas, min_replicas, max_replicas } = body.parse()?;
        let id = self.group(cluster.as_ref(), group.as_ref(), body)?;
        let scale = Scale { replicas, min_replicas, max_replicas };
        if scale == Scale::default() {
            return Err(body.error("give `replicas`, `minReplicas` or `maxReplicas`"));
        }
        let scaled = self.clusters[&id.cluster].scaled(&id.group, scale);
        if let Some(group) = scaled.group(&id.group).filter(|group| group.min > group.max) {
            return Err(body.error(format!(
                "this leaves minReplicas at {} and maxReplicas at {}",
                group.min, group.max
            )));
        }
        self.update(scaled.into(), body);
        Ok(Action::Scale(id, scale))
    }

    fn check(&self, verb: &str, body: &Document) -> Result<Verb, InputError> {
        let step: Check = body.parse()?;
        let counts = [
            (Count::Replicas, step.replicas),
            (Count::Pods, step.pods),
            (Count::ReadyPods, step.ready_pods),
            (Count::AliveActors, step.alive_actors),
            (Count::PendingActors, step.pending_actors),
        ];
        let counts = counts
            .into_iter()
            .filter_map(|(count, wanted)| Some((count, wanted? as usize)))
            .collect_vec();
        if counts.is_empty() {
            return Err(body.error(
                "nothing to check: give replicas, pods, readyPods, aliveActors or pendingActors",
            ));
        }
        let needs_group =
            step.group.is_some() || counts.iter().any(|(count, _)| count.is_of_a_group());
        let cluster =
            step.cluster.as_ref().map(|name| self.cluster(Some(name), body)).transpose()?;
        let condition = Condition {
            cluster: cluster.map(|cluster| cluster.name.clone()),
            group: needs_group
                .then(|| self.group(step.cluster.as_ref(), step.group.as_ref(), body))
                .transpose()?,
            actors: step
                .actors
                .map(|name| self.actors_named(&name, body.near("actors")))
                .transpose()?,
            counts,
        };
        match (verb, step.within, step.duration) {
            ("expect", within, None) => {
                Ok(Verb::Expect { condition, within: within.map(|span| span.0) })
            }
            ("expect", ..) => {
                Err(body.near("for").error("`expect` takes `within`; `for` belongs to `hold`"))
            }
            (_, None, Some(Span(duration))) => Ok(Verb::Hold { condition, duration }),
            _ => Err(body.near("within").error("`hold` needs `for`, and takes no `within`")),
        }
    }

    fn update(&mut self, cluster: Arc<RayCluster>, source: &Document) {
        self.clusters.insert(cluster.name.clone(), cluster.clone());
        self.specs.push((cluster, source.clone()));
    }

    fn cluster(&self, name: Option<&Name>, body: &Document) -> Result<&RayCluster, InputError> {
        if self.clusters.is_empty() {
            return Err(body.error("no earlier step applies a RayCluster"));
        }
        let options = self.clusters.iter().map(|(name, cluster)| (&**name, &**cluster));
        choose("cluster", name, options.collect(), body)
    }

    fn group(
        &self,
        cluster: Option<&Name>,
        name: Option<&Name>,
        body: &Document,
    ) -> Result<GroupId, InputError> {
        let owners = self
            .clusters
            .values()
            .filter(|owner| name.is_some_and(|name| owner.group(name).is_some()));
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

    /// A whole set, or one actor.
    fn actors_named(&self, name: &Name, at: &Document) -> Result<Vec<Name>, InputError> {
        match self.sets.get(name) {
            Some(names) => Ok(names.clone()),
            None if self.actors.contains_key(name) => Ok(vec![name.clone()]),
            None => {
                let sets = self
                    .sets
                    .iter()
                    .map(|(set, names)| format!("{set} ({set}-0 to {set}-{})", names.len() - 1));
                let made = if self.sets.is_empty() {
                    "none".into()
                } else {
                    sets.format(", ").to_string()
                };
                Err(at
                    .error(format!("no actor or set is named `{name}`: earlier steps made {made}")))
            }
        }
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

fn unknown<'a>(
    what: &str,
    word: &str,
    options: impl IntoIterator<Item = &'a str> + Clone,
) -> String {
    match closest(word, options.clone()) {
        Some(meant) => format!("unknown {what} `{word}`: did you mean `{meant}`?"),
        None => {
            format!("unknown {what} `{word}`: expected one of {}", options.into_iter().join(", "))
        }
    }
}

/// Refuses what Ray would refuse, and Kubernetes' names, which Ray would take for custom resources.
fn check_actor_resources(resources: &Resources, document: &Document) -> Result<(), InputError> {
    if resources.is_empty() {
        return Err(document.error("actors must ask for something, such as {CPU: 1}"));
    }
    for (name, amount) in resources.iter() {
        let message = match (&**name, amount.milli()) {
            (keys::CPU, _) => format!("Ray calls this resource `{}`", ray::CPU),
            (keys::GPU | "gpu", _) => format!("Ray calls this resource `{}`", ray::GPU),
            (keys::TPU | "tpu", _) => format!("Ray calls this resource `{}`", ray::TPU),
            (ray::TPU, 1000 | 2000 | 4000 | 8000) => continue,
            (ray::TPU, _) => "Ray gives an actor 1, 2, 4 or 8 TPUs".into(),
            (ray::GPU, milli) if milli > 1000 && milli % 1000 != 0 => {
                "Ray gives an actor whole GPUs, or a share of one".into()
            }
            _ => continue,
        };
        return Err(document.near(name).error(message));
    }
    Ok(())
}

/// A value on one line, as YAML's flow style would have it.
fn flow(value: &Value) -> String {
    match value {
        Value::Null => "{}".into(),
        Value::String(text) => text.clone(),
        Value::Array(items) => format!("[{}]", items.iter().map(flow).format(", ")),
        Value::Object(map) => format!(
            "{{{}}}",
            map.iter().map(|(key, item)| format!("{key}: {}", flow(item))).format(", ")
        ),
        other => other.to_string(),
    }
}
