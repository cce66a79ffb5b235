//! Reads users' Kubernetes objects, and keeps the parts that decide placement and scaling.

mod api_rules;
mod behaviour;
mod claims;
mod gke_admission;
mod gpu_utilization;
mod kind;
mod label_requirement;
mod names;
mod pod_set;
mod pod_spec;
mod pod_templates;
mod requirements;
mod schema;
mod taint;
mod template;
pub mod workload;
pub mod workload_kinds;

use std::sync::Arc;

pub use api_rules::Refusals;
pub use behaviour::{ContainerBehaviour, EXIT_CODE, RUN_FOR, RestartPolicy, ScriptedExit};
pub use claims::{
    DeviceClaims, DeviceRequest, PodClaim, attribute_left_out, choices_among_devices,
};
pub use gke_admission::{SKIP_TPU_CHECK, gke_refusal};
pub use gpu_utilization::gpu_utilization;
pub use kind::Kind;
pub use label_requirement::{LabelRequirement, Operator};
pub use names::{check_labels, check_name, is_dns_label};
pub(crate) use names::{is_label_key, is_label_value};
pub use pod_set::PodSet;
pub use pod_spec::{
    AFFINITY_TERMS, Container, EnvVar, PodSpec, ResourceRequirements, containers_in,
};
pub use pod_templates::{FoundTemplate, GangSize, pod_specs_in, pod_templates_in};
pub use requirements::PodRequirements;
pub use schema::{Schema, SchemaError, SchemaErrorKind};
use serde_json::Value;
pub use taint::{Taint, TaintEffect, Toleration};
pub use template::{Annotations, PodTemplate};
use workload::Workload;
use workload_kinds::{Model, WorkloadKind};

use crate::{
    input::{Document, InputError},
    ray::{
        RayCluster, RayJob,
        launcher::{Launcher, LauncherFile},
        rules,
    },
    units::Name,
};

/// One object to apply. A file of Ray's cluster launcher counts as a RayCluster.
#[derive(Clone, Debug)]
pub struct Manifest {
    pub kind: Kind,
    pub name: Name,
    pub document: Document,
    /// The RayCluster that the object is, or that it contains.
    pub ray_cluster: Option<Arc<RayCluster>>,
    /// The object's spec, if sim models its controller.
    pub workload: Option<Workload>,
    /// The pods that the object runs, if its kind is in the table and holds no RayCluster.
    pub pod_sets: Vec<PodSet>,
}

impl Manifest {
    pub fn new(document: Document) -> Result<Self, InputError> {
        if let Some(provider) = LauncherFile::provider_of(&document) {
            if provider.as_str() != Some("gcp") {
                return Err(provider.error("of Ray's cluster launcher, only `gcp` can be played"));
            }
            return Self::of_launcher_file(document);
        }
        let text = |path: &str| -> Result<Name, InputError> {
            let missing = || {
                document.get_or_ancestor(path).error(format!("a Kubernetes object needs `{path}`"))
            };
            document.get(path).ok_or_else(missing)?.parse()
        };
        let kind = Kind::new(text("apiVersion")?, text("kind")?);
        let name = text("metadata.name")?;
        // A field that resembles no known one may belong to a newer CRD, so each backend decides.
        let is_certain = |schema_error: &SchemaError| {
            matches!(schema_error.kind, SchemaErrorKind::Misspelt | SchemaErrorKind::WrongType)
        };
        if let Some(schema_error) =
            Schema::bundled().schema_errors(&document).into_iter().find(is_certain)
        {
            return Err(schema_error.error);
        }
        let ray_cluster = read_ray_cluster(&kind, &document)?;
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
            Some(WorkloadKind { model: Model::RayCluster(_), .. }) | None => Vec::new(),
            Some(_) => PodSet::all_in(&document)?,
        };
        Ok(Self { kind, name, document, ray_cluster, workload, pod_sets })
    }

    /// Reads objects that are applied together, so that each pod knows the devices that it claims.
    pub fn read_all(documents: Vec<Document>) -> Result<Vec<Self>, InputError> {
        let mut claims = DeviceClaims::default();
        for document in &documents {
            claims.add(document);
        }
        documents.into_iter().map(|document| Self::new(document)?.with_claims(&claims)).collect()
    }

    /// Returns the manifest with the devices that its pods claim among their requests.
    pub fn with_claims(self, claims: &DeviceClaims) -> Result<Self, InputError> {
        if !self.document.has_key_at_any_depth("resourceClaims") {
            return Ok(self);
        }
        let counted = Self::new(claims.counted_in(&self.document))?;
        Ok(Self { document: self.document, ..counted })
    }

    fn of_launcher_file(document: Document) -> Result<Self, InputError> {
        let cluster = LauncherFile::read(&document)?.cluster()?;
        Ok(Self {
            kind: Kind::named("RayCluster"),
            name: cluster.name.clone(),
            document,
            ray_cluster: Some(cluster.into()),
            workload: None,
            pod_sets: Vec::new(),
        })
    }

    /// Returns what a launcher file says of its cluster, if this is such a file.
    pub fn launcher(&self) -> Option<&Launcher> {
        self.ray_cluster.as_ref()?.launcher.as_ref()
    }

    /// Returns the object's namespace, or the one that kubectl uses by default.
    pub fn namespace(&self) -> &str {
        self.document.text("metadata.namespace").unwrap_or("default")
    }

    /// Returns whether the object is a RayJob or a RayService with its own cluster.
    pub fn wraps_a_cluster(&self) -> bool {
        self.ray_cluster.is_some() && !self.kind.is("RayCluster")
    }

    /// Returns the reason why Ray's autoscaler would raise an exception on this cluster.
    pub fn autoscaler_refusal(&self) -> Option<InputError> {
        let (_, spec) = self.ray_spec().filter(|(cluster, _)| cluster.autoscaling.is_some())?;
        rules::check_autoscaler_can_read(spec).err()
    }

    /// Returns the reason why the object would not run on the pinned releases. A newer CRD or
    /// another release of Ray might accept it.
    pub fn rejection_by_pinned_releases(&self) -> Option<InputError> {
        if let Some(first) = Schema::bundled().schema_errors(&self.document).into_iter().next() {
            return Some(first.error);
        }
        let Refusals { of_empty_fields, others } = Refusals::of(&self.document);
        of_empty_fields.into_iter().chain(others).next().or_else(|| self.autoscaler_refusal())
    }

    /// Returns the object's RayCluster, with the document of that cluster's spec.
    pub fn ray_spec(&self) -> Option<(&Arc<RayCluster>, &Document)> {
        Some((self.ray_cluster.as_ref()?, self.document.get(ray_spec_path(&self.kind.name)?)?))
    }

    /// Returns every pod template that chipless reads in the object.
    pub fn templates(&self) -> Vec<Arc<PodTemplate>> {
        let of_ray = self.ray_cluster.iter().flat_map(|cluster| cluster.templates()).cloned();
        of_ray.chain(self.pod_sets.iter().map(|set| set.template.clone())).collect()
    }

    /// Returns the object after a JSON merge patch.
    pub fn patched(&self, patch: &Value) -> Result<Self, InputError> {
        Self::new(self.document.merged(patch))
    }
}

/// Reads the RayCluster that an object is or contains, if it has one.
fn read_ray_cluster(kind: &Kind, object: &Document) -> Result<Option<Arc<RayCluster>>, InputError> {
    let Some(path) = ray_spec_path(&kind.name) else { return Ok(None) };
    if !kind.has_well_known_api_version() {
        let message = format!("KubeRay serves {kind}s of `ray.io/v1` and `ray.io/v1alpha1`");
        return Err(object.get_or_ancestor("apiVersion").error(message));
    }
    rules::check_owner(kind, object)?;
    if kind.is("RayJob") {
        RayJob::read(object)?;
    }
    // A RayJob may select an existing cluster instead of having its own.
    if !object.fields("spec.clusterSelector").is_empty() {
        return Ok(None);
    }
    Ok(Some(Arc::new(RayCluster::read_at(object, path)?)))
}

/// Checks that each container has a name and an image. This is not done for other kinds, whose
/// controllers may fill these in.
fn check_containers(object: &Document) -> Result<(), InputError> {
    for spec in pod_specs_in(object) {
        for container in containers_in(spec) {
            if !container.text("name").is_some_and(is_dns_label) {
                let message = "a container needs a `name` of lower-case letters, digits and dashes";
                return Err(container.get_or_ancestor("name").error(message));
            }
            if container.get("image").is_none() {
                return Err(container.error("a container needs an `image`"));
            }
        }
    }
    Ok(())
}

/// Returns the path to the spec of the RayCluster that an object of this kind is or contains.
pub fn ray_spec_path(kind: &str) -> Option<&'static str> {
    match WorkloadKind::named(kind)?.model {
        Model::RayCluster(path) => Some(path),
        Model::Controller(_) | Model::None => None,
    }
}

/// Returns an annotation of an object or of a pod template.
pub fn annotation<'a>(object: &'a Document, key: &str) -> Option<&'a str> {
    object.get("metadata.annotations")?.child(key)?.as_str()
}

/// Returns the Kueue queue that an object or a pod template names.
pub fn queue_of(object: &Document) -> Option<&Document> {
    object.get("metadata.labels")?.child("kueue.x-k8s.io/queue-name")
}

pub fn is_queued(object: &Document) -> bool {
    queue_of(object).is_some()
}
