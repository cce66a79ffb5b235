//! How a pod's containers start, exit and restart, on backends that run no real containers.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Annotations, PodSpec};
use crate::units::HumanDuration;

pub const RUN_FOR: &str = "chipless.test/run-for";
pub const EXIT_CODE: &str = "chipless.test/exit-code";

/// The behaviour of all the containers of one pod.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ContainerBehaviour {
    pub restart: RestartPolicy,
    /// Without a scripted exit, the containers run for ever.
    #[serde(rename = "ending")]
    pub exit: Option<ScriptedExit>,
    /// The pod's `terminationGracePeriodSeconds`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub grace_period: Option<Duration>,
    /// The longest `initialDelaySeconds` of the probes that the pod must pass to be Ready.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub first_probe: Option<Duration>,
    /// The pod's `activeDeadlineSeconds`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub deadline: Option<Duration>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum RestartPolicy {
    #[default]
    Always,
    OnFailure,
    Never,
}

/// The containers exit with `code` when they have run for the time `after`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct ScriptedExit {
    pub after: Duration,
    pub code: u8,
}

impl ContainerBehaviour {
    pub fn of(spec: &PodSpec, annotations: &Annotations) -> Result<Self, String> {
        Ok(Self {
            restart: spec.restart_policy.unwrap_or_default(),
            exit: ScriptedExit::from_annotations(annotations)?,
            grace_period: spec.termination_grace_period_seconds.map(Duration::from_secs),
            deadline: spec
                .active_deadline_seconds
                .map(|seconds| Duration::from_secs(seconds.into())),
            first_probe: spec.first_probe().map(|seconds| Duration::from_secs(seconds.into())),
        })
    }

    /// Returns whether the kubelet restarts a container that exits with `code`.
    pub fn restarts_after(self, code: u8) -> bool {
        match self.restart {
            RestartPolicy::Always => true,
            RestartPolicy::OnFailure => code != 0,
            RestartPolicy::Never => false,
        }
    }
}

impl ScriptedExit {
    pub(crate) fn from_annotations(annotations: &Annotations) -> Result<Option<Self>, String> {
        let code = annotations.get(EXIT_CODE).map(|text| text.parse::<u8>()).transpose();
        let code = code.map_err(|_| format!("{EXIT_CODE} takes a number from 0 to 255"))?;
        let Some(run_for) = annotations.get(RUN_FOR) else {
            if code.is_some() {
                return Err(format!("{EXIT_CODE} needs {RUN_FOR} beside it"));
            }
            return Ok(None);
        };
        let HumanDuration(after) = run_for.parse().map_err(|why| format!("{RUN_FOR}: {why}"))?;
        Ok(Some(Self { after, code: code.unwrap_or(0) }))
    }
}
