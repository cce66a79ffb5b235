use std::{sync::Arc, time::Duration};

use super::Condition;
use crate::{
    input::Place,
    manifest::{GroupId, Manifest, Scale},
    units::{Name, Resources},
};

#[derive(Clone, Debug)]
pub struct Step {
    pub verb: Verb,
    /// The step in one line, for reports.
    pub text: String,
    pub place: Place,
}

/// Where `within` is absent, the backend's default applies.
#[derive(Clone, Debug)]
pub enum Verb {
    Act(Action),
    Expect { condition: Condition, within: Option<Duration> },
    Hold { condition: Condition, duration: Duration },
    Wait(Duration),
    Settle { within: Option<Duration> },
}

/// Something that a backend does to its cluster.
#[derive(Clone, Debug)]
pub enum Action {
    Apply(Vec<Manifest>),
    CreateActors(ActorSet),
    KillActors(Vec<Name>),
    Scale(GroupId, Scale),
}

/// Detached actors that are made together.
#[derive(Clone, Debug)]
pub struct ActorSet {
    pub cluster: Name,
    pub names: Vec<Name>,
    pub resources: Arc<Resources>,
    /// As in Ray, -1 is without limit.
    pub max_restarts: i32,
}

impl Step {
    pub(super) fn final_settle(place: &Place) -> Self {
        Self {
            verb: Verb::Settle { within: None },
            text: "settle, as every scenario ends".into(),
            place: place.clone(),
        }
    }
}
