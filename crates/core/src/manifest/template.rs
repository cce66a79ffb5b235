//! What pods are made from.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::{LabelRequirement, PodRequirements, PodSpec};
use crate::{
    catalogue::{SliceSelection, keys},
    input::{Document, InputError},
    ray,
    ray::Declared,
    units::{HumanDuration, Resources},
};

const RUN_FOR: &str = "chipless.test/run-for";
const EXIT_CODE: &str = "chipless.test/exit-code";
pub const SKIP_TPU_CHECK: &str = "cloud.google.com/skip-tpu-webhook-check";

pub type Annotations = BTreeMap<String, String>;

/// A pod as its controller builds it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Template {
    /// That of its first container.
    pub image: String,
    #[serde(rename = "needs")]
    pub requirements: Arc<PodRequirements>,
    /// All that it requests, metered or not.
    pub requests: Resources,
    #[serde(rename = "program")]
    pub behaviour: ContainerBehaviour,
    /// Why GKE would not admit it.
    pub refusal: Option<String>,
    pub ray_resources: Declared,
}

/// What a pod's containers do where there are none to run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ContainerBehaviour {
    pub restart: RestartPolicy,
    /// Without one, they run for ever.
    #[serde(rename = "ending")]
    pub exit: Option<ScriptedExit>,
    /// Its `terminationGracePeriodSeconds`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub grace_period: Option<Duration>,
    /// The longest `initialDelaySeconds` of the probes that it must pass to be Ready.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub first_probe: Option<Duration>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum RestartPolicy {
    #[default]
    Always,
    OnFailure,
    Never,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct ScriptedExit {
    pub after: Duration,
    pub code: u8,
}

impl Template {
    /// From a pod, or a pod template.
    pub fn read(document: &Document) -> Result<Self, InputError> {
        let spec = document.get("spec").ok_or_else(|| document.error("a pod needs a `spec`"))?;
        let spec: PodSpec = spec.parse()?;
        spec.check(document)?;
        Self::of(&spec, document)
    }

    /// What an actor asks Ray for, to have one such pod to itself.
    pub fn scarcest_resource(&self) -> (&str, i64) {
        let offered = self.ray_resources.iter().map(|(name, amount)| (&**name, amount.units()));
        let offered = offered.filter(|&(name, amount)| name != ray::MEMORY && amount > 0);
        match offered.min_by_key(|&(name, _)| name == ray::CPU).unwrap_or((ray::CPU, 1)) {
            // Ray gives an actor 1, 2, 4 or 8 TPUs.
            (ray::TPU, chips) => (ray::TPU, 1 << chips.ilog2().min(3)),
            other => other,
        }
    }

    pub(crate) fn of(spec: &PodSpec, document: &Document) -> Result<Self, InputError> {
        let annotations = document.optional("metadata.annotations")?.unwrap_or_default();
        let requirements = PodRequirements::of(spec);
        Ok(Self {
            image: spec.containers.first().map(|first| first.image.clone()).unwrap_or_default(),
            requests: spec.requests(),
            behaviour: ContainerBehaviour::of(spec, &annotations)
                .map_err(|why| document.near("metadata.annotations").error(why))?,
            refusal: gke_refusal(&requirements, &annotations),
            requirements: requirements.into(),
            ray_resources: Declared::new(),
        })
    }
}

impl ContainerBehaviour {
    pub fn of(spec: &PodSpec, annotations: &Annotations) -> Result<Self, String> {
        let after = annotations.get(RUN_FOR).map(|text| text.parse::<HumanDuration>());
        let code = annotations.get(EXIT_CODE).map(|text| text.parse::<u8>());
        let code =
            code.transpose().map_err(|_| format!("{EXIT_CODE} takes a number from 0 to 255"))?;
        let exit = match (after.transpose().map_err(|why| format!("{RUN_FOR}: {why}"))?, code) {
            (Some(HumanDuration(after)), code) => {
                Some(ScriptedExit { after, code: code.unwrap_or(0) })
            }
            (None, Some(_)) => return Err(format!("{EXIT_CODE} needs {RUN_FOR} beside it")),
            (None, None) => None,
        };
        Ok(Self {
            restart: spec.restart_policy.unwrap_or_default(),
            exit,
            grace_period: spec.termination_grace_period_seconds.map(Duration::from_secs),
            first_probe: spec.first_probe().map(|seconds| Duration::from_secs(seconds.into())),
        })
    }

    pub fn restarts_after(self, code: u8) -> bool {
        match self.restart {
            RestartPolicy::Always => true,
            RestartPolicy::OnFailure => code != 0,
            RestartPolicy::Never => false,
        }
    }
}

/// GKE's rules for a pod that asks for TPUs, in its own words, since people search for them.
pub fn gke_refusal(requirements: &PodRequirements, annotations: &Annotations) -> Option<String> {
    let chips = requirements.chips()?;
    let wanted = |label: &str| {
        let mut all = requirements.selector.iter().chain(requirements.affinity.iter().flatten());
        all.find(|wanted| &*wanted.key == label)
    };
    if annotations.get(SKIP_TPU_CHECK).is_some_and(|skip| skip == "true")
        || wanted(keys::COMPUTE_CLASS).is_some()
    {
        return None;
    }
    let labels = [keys::TPU_ACCELERATOR, keys::TPU_TOPOLOGY];
    if let Some(label) = labels.into_iter().find(|label| wanted(label).is_none()) {
        return Some(format!("Missing nodeSelector/nodeAffinity label {label}"));
    }
    let only = |wanted: &LabelRequirement| wanted.values.iter().exactly_one().ok().cloned();
    let (accelerator, topology) = (only(wanted(labels[0])?)?, only(wanted(labels[1])?)?);
    let selection = SliceSelection::new(&accelerator, &topology).ok()?;
    selection.for_pod_with(chips).is_none().then(|| {
        format!(
            "Invalid resource requests for {}. It should be equal to one of [{}] for accelerator \
             {accelerator} and topology {topology}",
            keys::TPU,
            selection.chips_per_host().format(" ")
        )
    })
}
