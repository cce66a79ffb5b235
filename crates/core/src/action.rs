//! The actions that a scenario's steps ask a driver to carry out on its cluster.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use wildmatch::WildMatch;

use crate::{
    fleet::Fault,
    manifest::{Kind, Manifest, ScriptedExit},
    observation::GroupId,
    ray::{ApplicationStatus, JobStatus, RayAction, Scale},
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

/// Says how some fake programs behave, from their next start on.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Script {
    pub pattern: WildMatch,
    pub behaviour: Scripted,
    /// Whether it is fine that nothing starts under it.
    pub is_optional: bool,
}

/// What a script's pattern matches, and how those end. Without an ending, they run for ever.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum Scripted {
    /// The containers of pods, by the pod's name.
    Pods(Option<ScriptedExit>),
    /// Ray jobs, by their entrypoint. Each runs for that long, and ends with that status.
    Jobs(Option<(Duration, JobStatus)>),
    /// Serve applications, by name. Each gets that status, that long after its replicas start.
    Applications(Option<(Duration, ApplicationStatus)>),
}

/// A program that starts, and that a script may apply to.
#[derive(Clone, Copy)]
pub enum Program<'a> {
    Pod(&'a str),
    Job { entrypoint: &'a str },
    Application(&'a str),
}

impl Script {
    pub fn applies_to(&self, program: Program<'_>) -> bool {
        match (self.behaviour, program) {
            // A pod's namespace does not count, if its name has one.
            (Scripted::Pods(_), Program::Pod(pod)) => {
                self.pattern.matches(pod.split_once('/').map_or(pod, |(_, name)| name))
            }
            (Scripted::Jobs(_), Program::Job { entrypoint: text })
            | (Scripted::Applications(_), Program::Application(text)) => self.pattern.matches(text),
            _ => false,
        }
    }

    /// Describes what the script applies to, as in "pod named a-*".
    pub fn subject(&self) -> String {
        let what = match self.behaviour {
            Scripted::Pods(_) => "pod named",
            Scripted::Jobs(_) => "Ray job with the entrypoint",
            Scripted::Applications(_) => "Serve application named",
        };
        format!("{what} {}", self.pattern)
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
