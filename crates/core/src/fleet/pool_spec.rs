//! A pool as users write it, and the checks that turn it into a [`Pool`].

use itertools::Itertools;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Pool;
use crate::{
    catalogue::{Accelerator, Generation, Hardware, Machine, Shape, Topology, keys::SYSTEM},
    input::{Document, InputError},
    manifest::{Taint, is_dns_label, is_label_key, is_label_value},
    units::{HumanDuration, Labels, Name},
};

const MAX_NAME_LENGTH: usize = 40;

/// A pool of equal machines. A TPU pool has `tpu`, `topology` and `slices`. Any other pool has
/// `machineType` and `nodes`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct PoolSpec {
    pub name: Name,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tpu: Option<Generation>,
    /// The shape of each TPU slice, such as `4x4` or `2x2x4`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub topology: Option<Topology>,
    /// The number of TPU slices that the pool begins with.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub slices: Option<u32>,
    /// A machine type that `chipless hardware` lists. A TPU pool needs one only if its topology
    /// comes on several.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(extend("enum" = machine_types()))]
    pub machine_type: Option<String>,
    /// The number of GPUs in each node. It is needed only to attach T4s to an N1 machine.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub gpus: Option<u32>,
    /// The number of nodes that the pool begins with.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub nodes: Option<u32>,
    /// Labels to add to those that the provider puts on each node.
    #[serde(default, skip_serializing_if = "Labels::is_empty")]
    pub labels: Labels,
    /// Taints to add to those that the provider puts on each node.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub taints: Vec<Taint>,
    /// If false, the nodes do not get the provider's own taints. The default is true.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub provider_taints: Option<bool>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub spot: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub autoscale: Option<Bounds>,
    /// The time from a request for new machines until their nodes register.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub provisioning_delay: Option<HumanDuration>,
    /// The time from when a node is Ready until its devices are allocatable.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub device_delay: Option<HumanDuration>,
}

/// The sizes between which a pool autoscales: in slices for a TPU pool, and in nodes for any other.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Bounds {
    #[serde(default)]
    pub min: u32,
    pub max: u32,
}

fn machine_types() -> Vec<&'static str> {
    Machine::all().iter().map(|machine| machine.name.as_str()).unique().collect()
}

impl Pool {
    pub(super) fn read(document: &Document) -> Result<Self, InputError> {
        let spec: PoolSpec = document.parse()?;
        spec.check_name(document)?;
        spec.check_labels_and_taints(document)?;
        let hardware = spec.find_hardware(document)?;
        let pool = Self::new(spec, hardware);
        if let Some(Bounds { min, max }) = pool.spec.autoscale
            && !(min..=max).contains(&pool.initial_size())
        {
            let message = "`min` is at most the pool's size, and `max` at least that";
            return Err(document.get_or_ancestor("autoscale").error(message));
        }
        Ok(pool)
    }
}

impl PoolSpec {
    fn check_name(&self, document: &Document) -> Result<(), InputError> {
        if self.name == SYSTEM {
            let message = "`system` is the pool that chipless adds for heads and other CPU pods";
            return Err(document.get_or_ancestor("name").error(message));
        }
        if !is_dns_label(&self.name) || self.name.len() > MAX_NAME_LENGTH {
            return Err(document.get_or_ancestor("name").error(format!(
                "a pool's name is lower-case letters, digits and dashes, {MAX_NAME_LENGTH} at most"
            )));
        }
        Ok(())
    }

    fn check_labels_and_taints(&self, document: &Document) -> Result<(), InputError> {
        let check = |field, key: &str, value: &str| {
            if is_label_key(key) && is_label_value(value) {
                return Ok(());
            }
            Err(document
                .get_or_ancestor(field)
                .error(format!("Kubernetes would refuse `{key}={value}`")))
        };
        for (key, value) in &self.labels {
            check("labels", key, value)?;
        }
        for taint in &self.taints {
            check("taints", &taint.key, &taint.value)?;
        }
        Ok(())
    }

    fn find_hardware(&self, document: &Document) -> Result<Hardware, InputError> {
        let (forbidden, usage) = match self.tpu {
            Some(_) => (["nodes", "gpus"], "a TPU pool has `tpu`, `topology` and `slices`"),
            None => (["topology", "slices"], "a pool without `tpu` has `machineType` and `nodes`"),
        };
        for field in forbidden {
            if let Some(value) = document.get(field) {
                return Err(value.error(format!("{usage}, and no `{field}`")));
            }
        }
        match (self.tpu, self.topology, self.machine_type.as_deref()) {
            (Some(generation), Some(topology), machine) => {
                Shape::find(generation, topology, machine)
                    .map(Hardware::from)
                    .map_err(|error| document.get_or_ancestor("topology").error(error))
            }
            (None, _, Some(name)) => {
                let field = document.get_or_ancestor("machineType");
                let machine = Machine::find(name, self.gpus).map_err(|error| field.error(error))?;
                if let Some(Accelerator::Tpu(host)) = machine.accelerator {
                    return Err(field.error(format!(
                        "this is a TPU machine: give `tpu: {}` and a `topology`",
                        host.generation
                    )));
                }
                Ok(Hardware { machine, shape: None })
            }
            _ => Err(document.error(usage)),
        }
    }
}
