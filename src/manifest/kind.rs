use std::fmt;

use serde::{Deserialize, Serialize};

use crate::units::Name;

/// Those that a step may name without an `apiVersion`, even if the scenario applies none of them.
const WELL_KNOWN: [(&str, &str); 8] = [
    ("v1", "Pod Node Service ConfigMap Secret Event"),
    ("apps/v1", "Deployment ReplicaSet StatefulSet DaemonSet"),
    ("batch/v1", "Job CronJob"),
    ("ray.io/v1", "RayCluster RayJob RayService"),
    ("jobset.x-k8s.io/v1alpha2", "JobSet"),
    ("trainer.kubeflow.org/v1alpha1", "TrainJob"),
    ("kubeflow.org/v2beta1", "MPIJob"),
    ("kueue.x-k8s.io/v1beta2", "Workload LocalQueue ClusterQueue"),
];

/// A kind of Kubernetes object.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Kind {
    pub api_version: Name,
    pub name: Name,
}

impl Kind {
    /// KubeRay serves the same objects under an older version too.
    pub fn new(api_version: Name, name: Name) -> Self {
        let is_older = &*api_version == "ray.io/v1alpha1";
        Self { api_version: if is_older { "ray.io/v1".into() } else { api_version }, name }
    }

    pub fn well_known() -> impl Iterator<Item = Self> {
        WELL_KNOWN.into_iter().flat_map(|(api_version, names)| {
            names
                .split(' ')
                .map(move |name| Self { api_version: api_version.into(), name: name.into() })
        })
    }

    /// Of no API at all, unless it is well known.
    pub fn named(name: &str) -> Self {
        let known = Self::well_known().find(|kind| &*kind.name == name);
        known.unwrap_or_else(|| Self { api_version: Name::default(), name: name.into() })
    }

    /// Whether it is the well-known kind of this name.
    pub fn is(&self, name: &str) -> bool {
        &*self.name == name && *self == Self::named(name)
    }

    /// Empty for the core group.
    pub fn group(&self) -> &str {
        self.api_version.split_once('/').map_or("", |(group, _)| group)
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)
    }
}
