//! A step that has been read and checked tells the player what to do.

use std::time::Duration;

use chipless_core::{
    action::Action, fleet::Fault, input::Place, manifest::Manifest, ray::RayAction,
};

use super::{Condition, DeferredAction};

#[derive(Clone, Debug)]
pub struct Step {
    pub instruction: Instruction,
    /// The step in one line, for reports.
    pub text: String,
    pub place: Place,
    /// An optional step does not fail if it finds nothing to act on.
    pub is_optional: bool,
    /// This is true if the step asks Ray for an amount with more than three decimals.
    pub is_rounded: bool,
}

/// What the player does for a step. Where `within` is absent, the backend's default applies.
#[derive(Clone, Debug)]
pub enum Instruction {
    Act(Action),
    /// The actions depend on the state of the cluster when the step is played.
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
    /// Returns the objects that this step writes, as it leaves them.
    pub fn manifests(&self) -> &[Manifest] {
        match &self.instruction {
            Instruction::Act(action) => action.manifests(),
            Instruction::Deferred(DeferredAction::Apply { sample, .. }) => sample,
            _ => &[],
        }
    }

    /// Returns the condition that this step checks.
    pub(super) fn condition(&self) -> Option<&Condition> {
        match &self.instruction {
            Instruction::Expect { condition, .. } | Instruction::Hold { condition, .. } => {
                Some(condition)
            }
            Instruction::Act(_)
            | Instruction::Deferred(_)
            | Instruction::Wait(_)
            | Instruction::Settle { .. } => None,
        }
    }

    /// Returns the fault that this step injects.
    pub(super) fn fault(&self) -> Option<&Fault> {
        match &self.instruction {
            Instruction::Deferred(DeferredAction::InjectFault { fault, .. }) => Some(fault),
            _ => None,
        }
    }

    /// Returns what this step asks of Ray.
    pub(crate) fn ray_action(&self) -> Option<&RayAction> {
        match &self.instruction {
            Instruction::Act(Action::Ray(action)) => Some(action),
            _ => None,
        }
    }
}
