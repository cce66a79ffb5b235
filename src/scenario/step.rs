use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use wildmatch::WildMatch;

use super::{Condition, Intent};
use crate::{
    fleet::Fault,
    input::Place,
    manifest::{Ending, GroupId, Kind, Manifest, Scale},
    observation::{Bundles, Claim},
    units::Name,
};

#[derive(Clone, Debug)]
pub struct Step {
    pub verb: Verb,
    /// The step in one line, for reports.
    pub text: String,
    pub place: Place,
    /// It is no failure if it finds nothing to act on.
    pub is_optional: bool,
}

/// Where `within` is absent, the backend's default applies.
#[derive(Clone, Debug)]
pub enum Verb {
    Act(Action),
    /// What it comes to depends on the cluster at that time.
    Aim(Intent),
    Expect {
        condition: Condition,
        within: Option<Duration>,
    },
    Hold {
        condition: Condition,
        duration: Duration,
    },
    Wait(Duration),
    Settle {
        within: Option<Duration>,
    },
}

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
    Script(WildMatch, Option<Ending>),
    Ray(RayAction),
    Intervene(Intervention),
}

/// Something that a driver of Ray does.
#[derive(Clone, Debug)]
pub enum RayAction {
    Create(ClaimSet),
    /// Kills actors, or removes the placement group of these bundles.
    End(Vec<Name>),
    RequestResources {
        cluster: Name,
        bundles: Bundles,
    },
}

/// Detached actors that are made together, or the bundles of one placement group.
#[derive(Clone, Debug, Default)]
pub struct ClaimSet {
    pub claims: Vec<Claim>,
    /// As in Ray, -1 is without limit.
    pub max_restarts: i32,
    /// How long each actor runs before it ends by itself.
    pub lifetime: Option<Duration>,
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
    /// With a `duration`, it then passes by itself.
    Break {
        node: Name,
        fault: Fault,
        duration: Option<Duration>,
    },
    Repair {
        node: Name,
        fault: Fault,
    },
}

impl Step {
    /// One that a scenario has without its being written.
    pub(super) fn implied(verb: Verb, text: &str, place: &Place) -> Self {
        Self {
            verb,
            text: format!("{text}, as every scenario ends"),
            place: place.clone(),
            is_optional: false,
        }
    }

    /// The objects as this step leaves them.
    pub fn manifests(&self) -> &[Manifest] {
        match &self.verb {
            Verb::Act(action) => action.manifests(),
            Verb::Aim(Intent::Apply { sample, .. }) => sample,
            _ => &[],
        }
    }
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

impl RayAction {
    /// The cluster that must be up for it. Claims are ended wherever they are.
    pub fn cluster(&self) -> Option<&Name> {
        match self {
            Self::Create(set) => Some(&set.claims.first()?.cluster),
            Self::RequestResources { cluster, .. } => Some(cluster),
            Self::End(_) => None,
        }
    }

    pub fn concerns(&self, cluster: &Name) -> bool {
        self.cluster().is_none_or(|own| own == cluster)
    }
}
