//! Users' Kubernetes objects, boiled down to what decides placement and scaling.

pub mod kuberay;
mod needs;
mod pod_spec;
mod ray_cluster;
mod ray_resources;
mod ray_spec;

use std::sync::Arc;

pub use needs::{Effect, Needs, Operator, Requirement, Taint, Toleration, is_metered};
pub use pod_spec::{Container, PodSpec};
pub use ray_cluster::{Autoscaling, Group, GroupId, RayCluster, Scale, Template};
pub use ray_resources::names as ray;
pub use ray_spec::Version as AutoscalerVersion;

use crate::{
    input::{Document, InputError},
    units::Name,
};

/// One object to apply.
#[derive(Clone, Debug)]
pub struct Manifest {
    pub api_version: Name,
    pub kind: Name,
    pub name: Name,
    pub document: Document,
    pub ray_cluster: Option<Arc<RayCluster>>,
}

impl Manifest {
    pub fn new(document: Document) -> Result<Self, InputError> {
        let text = |path: &str| -> Result<Name, InputError> {
            let missing =
                || document.near(path).error(format!("a Kubernetes object needs `{path}`"));
            document.get(path).ok_or_else(missing)?.parse()
        };
        let (api_version, kind, name) =
            (text("apiVersion")?, text("kind")?, text("metadata.name")?);
        let ray_cluster = match (&*api_version, &*kind) {
            ("ray.io/v1", "RayCluster") => Some(RayCluster::read(&document)?.into()),
            (_, "RayCluster") => {
                return Err(document
                    .near("apiVersion")
                    .error("chipless reads RayClusters of `ray.io/v1` only"));
            }
            _ => None,
        };
        Ok(Self { api_version, kind, name, document, ray_cluster })
    }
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
