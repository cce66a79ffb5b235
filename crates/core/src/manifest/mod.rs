//! Reads users' Kubernetes objects, and keeps the parts that decide placement and scaling.

mod kind;
mod names;
mod pod_set;
mod pod_spec;
mod pod_templates;
mod requirements;
mod schema;
mod template;
pub mod workload;
pub mod workload_kinds;

use std::sync::Arc;

pub use kind::Kind;
pub use names::{check_labels, check_name, is_dns_label, is_label_key, is_label_value};
pub use pod_set::PodSet;
pub use pod_spec::{Container, EnvVar, PodSpec, ResourceRequirements, containers_in};
pub use pod_templates::{FoundTemplate, GangSize, pod_specs_in, pod_templates_in};
pub use requirements::{
    LabelRequirement, Operator, PodRequirements, Taint, TaintEffect, Toleration, is_metered,
};
pub use schema::{Schema, SchemaError, SchemaErrorKind};
use serde_json::Value;
pub use template::{
    Annotations, ContainerBehaviour, RestartPolicy, SKIP_TPU_CHECK, ScriptedExit, Template,
    gke_refusal,
};
use workload::Workload;
use workload_kinds::{Model, WorkloadKind};

use crate::{
    input::{Document, InputError},
    ray::{RayCluster, rules},
    units::Name,
};

/// One object to apply.
#[derive(Clone, Debug)]
pub struct Manifest {
    pub kind: Kind,
    pub name: Name,
    pub document: Document,
    /// Itself, or the one inside it.
    pub ray_cluster: Option<Arc<RayCluster>>,
    /// Its spec, if sim models its controller.
    pub workload: Option<Workload>,
    /// The pods that it runs, if the table of workload kinds counts them.
    pub pod_sets: Vec<PodSet>,
}

impl Manifest {
    pub fn new(document: Document) -> Result<Self, InputError> {
        let text = |path: &str| -> Result<Name, InputError> {
            let missing =
                || document.near(path).error(format!("a Kubernetes object needs `{path}`"));
            document.get(path).ok_or_else(missing)?.parse()
        };
        let kind = Kind::new(text("apiVersion")?, text("kind")?);
        let name = text("metadata.name")?;
        // A field that is like no known one may be of a newer CRD, which is for each backend to say.
        let is_certain = |schema_error: &SchemaError| {
            matches!(schema_error.kind, SchemaErrorKind::Misspelt | SchemaErrorKind::WrongType)
        };
        if let Some(schema_error) =
            Schema::bundled().schema_errors(&document).into_iter().find(is_certain)
        {
            return Err(schema_error.error);
        }
        let ray_cluster = match ray_path(&kind) {
            Some(_) if !kind.is(&kind.name) => {
                let message =
                    format!("KubeRay serves {kind}s of `ray.io/v1` and `ray.io/v1alpha1`");
                return Err(document.near("apiVersion").error(message));
            }
            Some(path) => {
                rules::check_owner(&kind, &document)?;
                // A RayJob may pick a cluster that is there already.
                let is_its_own = document.fields("spec.clusterSelector").is_empty();
                is_its_own.then(|| RayCluster::read_at(&document, path)).transpose()?.map(Arc::new)
            }
            None => None,
        };
        let entry = WorkloadKind::of(&document);
        let workload = match entry.map(|entry| &entry.model) {
            Some(Model::Controller(read)) => Some(read(&document)?),
            Some(Model::RayCluster(_) | Model::None) | None => None,
        };
        if workload.is_some() {
            check_name(&document)?;
        }
        if workload.is_some() || ray_cluster.is_some() {
            check_containers(&document)?;
        }
        let pod_sets = match entry {
            Some(entry) => PodSet::all_in(entry, &document)?,
            None => Vec::new(),
        };
        Ok(Self { kind, name, document, ray_cluster, workload, pod_sets })
    }

    /// The namespace that it names, or the one that kubectl takes by default.
    pub fn namespace(&self) -> &str {
        self.document.text("metadata.namespace").unwrap_or("default")
    }

    /// Whether it is a RayJob or a RayService, with a cluster inside.
    pub fn wraps_a_cluster(&self) -> bool {
        self.ray_cluster.is_some() && !self.kind.is("RayCluster")
    }

    /// What Ray's autoscaler would raise an exception on, as it reads this cluster.
    pub fn autoscaler_refusal(&self) -> Option<InputError> {
        let (_, spec) = self.ray_spec().filter(|(cluster, _)| cluster.autoscaling.is_some())?;
        rules::check_as_the_autoscaler(spec).err()
    }

    /// Why it would not run, where only a newer CRD or another Ray could make it.
    pub fn rejection_by_pinned_releases(&self) -> Option<InputError> {
        let schema_error = Schema::bundled().schema_errors(&self.document).into_iter().next();
        schema_error.map(|schema_error| schema_error.error).or_else(|| self.autoscaler_refusal())
    }

    /// Its RayCluster, with the document of that one's spec.
    pub fn ray_spec(&self) -> Option<(&Arc<RayCluster>, &Document)> {
        Some((self.ray_cluster.as_ref()?, self.document.get(ray_path(&self.kind)?)?))
    }

    /// Every pod template that chipless reads in it.
    pub fn templates(&self) -> Vec<Arc<Template>> {
        let of_ray = self.ray_cluster.iter().flat_map(|cluster| cluster.templates()).cloned();
        of_ray.chain(self.pod_sets.iter().map(|set| set.template.clone())).collect()
    }

    /// This object after a JSON merge patch.
    pub fn patched(&self, patch: &Value) -> Result<Self, InputError> {
        Self::new(self.document.merged(patch))
    }
}

/// The templates of other kinds may leave these to their controllers.
fn check_containers(object: &Document) -> Result<(), InputError> {
    for spec in pod_specs_in(object) {
        for container in containers_in(spec) {
            if !container.text("name").is_some_and(is_dns_label) {
                let message = "a container needs a `name` of lower-case letters, digits and dashes";
                return Err(container.near("name").error(message));
            }
            container
                .get("image")
                .ok_or_else(|| container.error("a container needs an `image`"))?;
        }
    }
    Ok(())
}

fn ray_path(kind: &Kind) -> Option<&'static str> {
    match WorkloadKind::named(&kind.name)?.model {
        Model::RayCluster(path) => Some(path),
        Model::Controller(_) | Model::None => None,
    }
}

/// An annotation of an object or of a pod template.
pub fn annotation<'a>(object: &'a Document, key: &str) -> Option<&'a str> {
    object.get("metadata.annotations")?.child(key)?.as_str()
}

/// Whether an object is handed to Kueue.
pub fn is_queued(object: &Document) -> bool {
    object.get("metadata.labels").is_some_and(|it| it.child("kueue.x-k8s.io/queue-name").is_some())
}
