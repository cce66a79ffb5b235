//! The actions that a scenario's steps ask a driver to carry out on its cluster.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use wildmatch::WildMatch;

use crate::{
    fleet::Fault,
    manifest::{Kind, Manifest, ScriptedExit},
    observation::GroupId,
    ray::{RayAction, Scale},
    units::Name,
};

/// Something that a backend does to its cluster.
#[derive(Clone, Debug)]
pub enum Action {
    Apply(Vec<Manifest>),
    /// Applies a JSON merge patch. `patched_manifest` is the patched object, which is known only if
    /// the scenario applied that object.
    Patch {
        kind: Kind,
        name: Name,
        patch: Value,
        patched_manifest: Option<Box<Manifest>>,
    },
    Delete {
        kind: Kind,
        name: Name,
    },
    Scale(GroupId, Scale),
    Script(Script),
    Ray(RayAction),
    Intervene(Intervention),
}

/// Sets how the containers of the matching pods exit, from their next start on.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Script {
    pub pods: WildMatch,
    pub exit: Option<ScriptedExit>,
    /// Whether it is fine that no pod starts under it.
    pub is_optional: bool,
}

impl Script {
    /// A pod's namespace does not count, if its name has one.
    pub fn applies_to(&self, pod: &str) -> bool {
        self.pods.matches(pod.split_once('/').map_or(pod, |(_, name)| name))
    }
}

/// Something that the cloud or an administrator does to the cluster, from outside the workload.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Intervention {
    DeletePods {
        names: Vec<Name>,
        force: bool,
    },
    Resize {
        pool: Name,
        size: u32,
    },
    /// Injects a fault. With a `duration`, it ends by itself. A cluster-wide fault has no `node`.
    InjectFault {
        node: Option<Name>,
        fault: Fault,
        duration: Option<Duration>,
    },
    Repair {
        node: Option<Name>,
        fault: Fault,
    },
}

impl Action {
    /// Returns the objects that the action writes, as they will be afterwards.
    pub fn manifests(&self) -> &[Manifest] {
        match self {
            Self::Apply(manifests) => manifests,
            Self::Patch { patched_manifest: Some(manifest), .. } => std::slice::from_ref(manifest),
            _ => &[],
        }
    }
}
