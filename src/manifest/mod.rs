//! Users' Kubernetes objects, boiled down to what decides placement and scaling.

mod kind;
pub mod kuberay;
mod needs;
mod pod_spec;
mod ray_cluster;
mod ray_resources;
mod ray_spec;
mod template;
pub mod workload;

use std::sync::Arc;

pub use kind::Kind;
pub use needs::{Effect, Needs, Operator, Requirement, Taint, Toleration, is_metered};
pub use pod_spec::{Container, PodSpec};
pub use ray_cluster::{Autoscaling, Group, GroupId, RayCluster, Scale};
pub use ray_resources::names as ray;
pub use ray_spec::Version as AutoscalerVersion;
use serde_json::Value;
pub use template::{
    Annotations, Ending, Program, RestartPolicy, SKIP_TPU_CHECK, Template, gke_refusal,
};
use workload::{PodSet, Workload};

use crate::{
    input::{Document, InputError},
    units::Name,
};

/// The kinds that hold the spec of a RayCluster, and where.
const RAY_KINDS: [(&str, &str); 3] = [
    ("RayCluster", "spec"),
    ("RayJob", "spec.rayClusterSpec"),
    ("RayService", "spec.rayClusterConfig"),
];

/// One object to apply.
#[derive(Clone, Debug)]
pub struct Manifest {
    pub kind: Kind,
    pub name: Name,
    pub document: Document,
    /// Itself, or the one inside it.
    pub ray_cluster: Option<Arc<RayCluster>>,
    pub workload: Option<Workload>,
}

impl Manifest {
    pub fn new(document: Document) -> Result<Self, InputError> {
        let text = |path: &str| -> Result<Name, InputError> {
            let missing =
                || document.near(path).error(format!("a Kubernetes object needs `{path}`"));
            document.get(path).ok_or_else(missing)?.parse()
        };
        let kind = Kind { api_version: text("apiVersion")?, name: text("kind")? };
        let name = text("metadata.name")?;
        let ray_cluster = match ray_path(&kind) {
            Some(_) if !kind.is(&kind.name) => {
                let message = format!("chipless reads {kind}s of `ray.io/v1` only");
                return Err(document.near("apiVersion").error(message));
            }
            // A RayJob may pick a cluster that is there already.
            Some(_) if document.get("spec.clusterSelector").is_some() => None,
            Some(path) => {
                let mut cluster = RayCluster::read_at(&document, path)?;
                cluster.suspended |=
                    document.get("spec.suspend").is_some_and(|it| it.value() == true);
                Some(cluster.into())
            }
            None => None,
        };
        let workload = Workload::read(&kind.api_version, &kind.name, &document)?;
        Ok(Self { kind, name, document, ray_cluster, workload })
    }

    /// Its RayCluster, with the document of that one's spec.
    pub fn ray_spec(&self) -> Option<(&Arc<RayCluster>, &Document)> {
        Some((self.ray_cluster.as_ref()?, self.document.get(ray_path(&self.kind)?)?))
    }

    pub fn pod_sets(&self) -> Vec<PodSet> {
        self.workload.iter().flat_map(|it| it.pod_sets(&self.name, &self.document)).collect()
    }

    /// This object after a JSON merge patch.
    pub fn patched(&self, patch: &Value) -> Result<Self, InputError> {
        Self::new(self.document.merged(patch))
    }
}

fn ray_path(kind: &Kind) -> Option<&'static str> {
    RAY_KINDS.into_iter().find(|(name, _)| **name == *kind.name).map(|(_, path)| path)
}

/// Whether an object is handed to Kueue.
pub fn is_queued(object: &Document) -> bool {
    object.get("metadata.labels").is_some_and(|it| it.child("kueue.x-k8s.io/queue-name").is_some())
}

/// Whether `name` is a DNS label, as the names of most objects must be.
pub fn is_dns_label(name: &str) -> bool {
    is_label_value(name)
        && !name.is_empty()
        && !name.contains(|c: char| c.is_ascii_uppercase() || "_.".contains(c))
}

pub fn is_label_value(value: &str) -> bool {
    value.len() <= 63
        && value.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
        && value.trim_matches(['-', '_', '.']) == value
}

pub fn is_label_key(key: &str) -> bool {
    let (prefix, name) = key.split_once('/').unwrap_or(("none", key));
    prefix.len() <= 253
        && prefix.split('.').all(is_dns_label)
        && !name.is_empty()
        && is_label_value(name)
}
