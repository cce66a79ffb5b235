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
    /// A JSON merge patch. The `outcome` is known only for an object that the scenario applied.
    Patch {
        kind: Kind,
        name: Name,
        patch: Value,
        outcome: Option<Box<Manifest>>,
    },
    Delete {
        kind: Kind,
        name: Name,
    },
    Scale(GroupId, Scale),
    /// How the containers of pods with such names end, from their next start on.
    Script(WildMatch, Option<ScriptedExit>),
    Ray(RayAction),
    Intervene(Intervention),
}

/// Something that the cloud, or a person beside the workload, does.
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
    Break {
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
    /// The objects that it writes, as they will then be.
    pub fn manifests(&self) -> &[Manifest] {
        match self {
            Self::Apply(manifests) => manifests,
            Self::Patch { outcome: Some(manifest), .. } => std::slice::from_ref(manifest),
            _ => &[],
        }
    }
}
