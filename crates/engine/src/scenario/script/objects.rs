//! The steps that write Kubernetes objects.

use chipless_core::{
    action::Action,
    fleet::Host,
    input::{Document, InputError, closest},
    manifest::{Kind, Manifest, is_queued, workload::Workload},
    ray::Scale,
    units::Name,
};
use itertools::Itertools;
use serde::{Deserialize, de::IgnoredAny};
use serde_json::{Map, Value};

use super::Script;
use crate::scenario::{DeferredAction, Verb, variables::Form};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
#[expect(dead_code, reason = "the fields are read one by one, for their places")]
struct File {
    file: String,
    variables: Option<IgnoredAny>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct Edit {
    api_version: Option<Name>,
    kind: Name,
    name: Name,
    merge: Option<Map<String, Value>>,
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

impl Script<'_> {
    pub(super) fn apply(&mut self, body: &Document) -> Result<Verb, InputError> {
        body.get("file").map(|_| body.parse::<File>()).transpose()?;
        let Some(path) = body.near("file").as_path() else {
            let manifests = vec![Manifest::new(body.clone())?];
            return self.keep(&manifests, body).map(|()| Verb::Act(Action::Apply(manifests)));
        };
        let form = Form::read(path, self.variables.with(body.get("variables"))?);
        let form = form.map_err(|error| error.or_at(body.place()))?;
        if !form.needs_facts() {
            let manifests = form.fill(&[])?;
            return self.keep(&manifests, body).map(|()| Verb::Act(Action::Apply(manifests)));
        }
        let fleet = self.fleet.ok_or_else(|| body.error("facts about the nodes need a `fleet`"))?;
        // A pool that begins empty will have grown by the time that its facts are read.
        let nodes = fleet
            .pools
            .iter()
            .flat_map(|pool| Host::of_unit(pool.clone(), 0).next())
            .map(|host| host.node());
        let nodes = nodes.collect_vec();
        let sample = form
            .fill(&nodes.iter().map(|node| (node, node.host.pool.hosts().max(1))).collect_vec())?;
        self.keep(&sample, body).map(|()| Verb::Deferred(DeferredAction::Apply { form, sample }))
    }

    pub(super) fn patch(&mut self, body: &Document) -> Result<Action, InputError> {
        let Edit { api_version, kind, name, merge } = body.parse()?;
        merge.ok_or_else(|| body.error("give the fields to change, under `merge`"))?;
        let (kind, patch) =
            (self.kind(api_version, kind, body)?, body.near("merge").value_with_nulls());
        let applied = self.objects.get(&(kind.clone(), name.clone()));
        let outcome = applied.map(|manifest| manifest.patched(&patch)).transpose();
        let outcome = outcome.map_err(|error| body.near("merge").error(error.message()))?;
        outcome.iter().for_each(|manifest| self.update(manifest.clone()));
        Ok(Action::Patch { kind, name, patch, outcome: outcome.map(Box::new) })
    }

    pub(super) fn delete(&mut self, body: &Document) -> Result<Action, InputError> {
        let Edit { api_version, kind, name, merge } = body.parse()?;
        if merge.is_some() {
            return Err(body.near("merge").error("`merge` belongs to `patch`"));
        }
        let kind = self.kind(api_version, kind, body)?;
        self.namespaces.remove(&(kind.clone(), name.clone()));
        Ok(Action::Delete { kind, name })
    }

    pub(super) fn scale(&mut self, body: &Document) -> Result<Action, InputError> {
        let ScaleGroup { group, cluster, replicas, min_replicas, max_replicas } = body.parse()?;
        let id = self.group(cluster.as_ref(), group.as_ref(), body)?;
        let scale = Scale { replicas, min_replicas, max_replicas };
        if scale == Scale::default() {
            return Err(body.error("give `replicas`, `minReplicas` or `maxReplicas`"));
        }
        let scaled = self.cluster(Some(&id.cluster), body)?.scaled(&id.group, scale);
        if let Some(group) = scaled.group(&id.group).filter(|group| group.min > group.max) {
            return Err(body.error(format!(
                "this leaves minReplicas at {} and maxReplicas at {}",
                group.min, group.max
            )));
        }
        let manifest = self.objects.get(&(Kind::named("RayCluster"), id.cluster.clone()));
        let manifest = manifest.ok_or_else(|| {
            body.error("only a RayCluster can be scaled, and not one inside another object")
        })?;
        self.update(Manifest { ray_cluster: Some(scaled.into()), ..manifest.clone() });
        Ok(Action::Scale(id, scale))
    }

    /// A kind that is well known, or that an earlier step applied, needs no `apiVersion`.
    pub(super) fn kind(
        &self,
        api_version: Option<Name>,
        name: Name,
        body: &Document,
    ) -> Result<Kind, InputError> {
        if let Some(api_version) = api_version {
            return Ok(Kind::new(api_version, name));
        }
        let known = self
            .objects
            .keys()
            .map(|(kind, _)| kind.clone())
            .chain(Kind::well_known())
            .collect_vec();
        known.iter().find(|kind| kind.name == name).cloned().ok_or_else(|| {
            let advice = match closest(&name, known.iter().map(|kind| &*kind.name)) {
                Some(meant) => format!("did you mean `{meant}`? If not, give its `apiVersion`"),
                None => "give its `apiVersion`".into(),
            };
            body.near("kind").error(format!("unknown kind `{name}`: {advice}"))
        })
    }

    fn keep(&mut self, manifests: &[Manifest], body: &Document) -> Result<(), InputError> {
        if manifests.is_empty() {
            return Err(body.error("this file holds no objects"));
        }
        for manifest in manifests {
            let (kind, name, namespace) = (&manifest.kind, &manifest.name, manifest.namespace());
            if let Some(other) =
                self.namespaces.insert((kind.clone(), name.clone()), namespace.into())
                && other != namespace
            {
                return Err(manifest.document.near("metadata.namespace").error(format!(
                    "there is a {kind} {name} in the namespaces `{other}` and `{namespace}`. A scenario \
                     plays in one namespace, where they would become one: rename one of them"
                )));
            }
            // GKE checks Jobs as well as pods. A queue may yet give a Job its selectors.
            let template = match &manifest.workload {
                Some(Workload::Pod(template)) => Some(template),
                Some(Workload::Job(job)) if !is_queued(&manifest.document) => Some(&job.template),
                _ => None,
            };
            if let Some(why) = template.and_then(|template| template.refusal.as_ref()) {
                return Err(manifest
                    .document
                    .near("spec")
                    .error(format!("GKE would refuse this: {why}")));
            }
            self.update(manifest.clone());
        }
        Ok(())
    }

    fn update(&mut self, manifest: Manifest) {
        self.objects.insert((manifest.kind.clone(), manifest.name.clone()), manifest.clone());
        self.states.push(manifest);
    }
}
