use std::time::Duration;

use chipless_core::{action::Action, input::Place, manifest::Manifest};

use super::{Condition, DeferredAction};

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
    Deferred(DeferredAction),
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
            Verb::Deferred(DeferredAction::Apply { sample, .. }) => sample,
            _ => &[],
        }
    }
}
