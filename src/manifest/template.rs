//! What pods are made from.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::{Needs, PodSpec, Requirement, ray, ray_resources::Declared};
use crate::{
    catalogue::{Generation, keys},
    input::{Document, InputError},
    units::{Resources, Span},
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
    pub needs: Arc<Needs>,
    /// All that it requests, metered or not.
    pub requests: Resources,
    pub program: Program,
    /// Why GKE would not admit it.
    pub refusal: Option<String>,
    pub ray_resources: Declared,
}

/// What a pod's containers do where there are none to run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Program {
    pub restart: RestartPolicy,
    /// Without one, they run for ever.
    pub ending: Option<Ending>,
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
pub struct Ending {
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

    pub(super) fn of(spec: &PodSpec, document: &Document) -> Result<Self, InputError> {
        let annotations = document.optional("metadata.annotations")?.unwrap_or_default();
        let needs = Needs::of(spec);
        Ok(Self {
            image: spec.containers.first().map(|first| first.image.clone()).unwrap_or_default(),
            requests: spec.requests(),
            program: Program::of(spec, &annotations)
                .map_err(|why| document.near("metadata.annotations").error(why))?,
            refusal: gke_refusal(&needs, &annotations),
            needs: needs.into(),
            ray_resources: Declared::new(),
        })
    }
}

impl Program {
    pub fn of(spec: &PodSpec, annotations: &Annotations) -> Result<Self, String> {
        let after = annotations.get(RUN_FOR).map(|text| text.parse::<Span>());
        let code = annotations.get(EXIT_CODE).map(|text| text.parse::<u8>());
        let code =
            code.transpose().map_err(|_| format!("{EXIT_CODE} takes a number from 0 to 255"))?;
        let ending = match (after.transpose().map_err(|why| format!("{RUN_FOR}: {why}"))?, code) {
            (Some(Span(after)), code) => Some(Ending { after, code: code.unwrap_or(0) }),
            (None, Some(_)) => return Err(format!("{EXIT_CODE} needs {RUN_FOR} beside it")),
            (None, None) => None,
        };
        Ok(Self {
            restart: spec.restart_policy.unwrap_or_default(),
            ending,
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
pub fn gke_refusal(needs: &Needs, annotations: &Annotations) -> Option<String> {
    let chips = needs.chips()?;
    let wanted = |label: &str| {
        let mut all = needs.selector.iter().chain(needs.affinity.iter().flatten());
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
    let only = |wanted: &Requirement| wanted.values.iter().exactly_one().ok().cloned();
    let (accelerator, topology) = (only(wanted(labels[0])?)?, only(wanted(labels[1])?)?);
    let (shapes, axes) =
        (Generation::ALL.into_iter().flat_map(Generation::shapes), topology.parse().ok()?);
    let named = shapes.filter(|shape| *shape.host.label == *accelerator && shape.topology == axes);
    let sizes = named.map(|shape| shape.host.chips).sorted().dedup().collect_vec();
    (!sizes.is_empty() && !sizes.contains(&chips)).then(|| {
        format!(
            "Invalid resource requests for {}. It should be equal to one of [{}] for accelerator \
             {accelerator} and topology {topology}",
            keys::TPU,
            sizes.iter().format(" ")
        )
    })
}
