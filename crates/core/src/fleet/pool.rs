use std::fmt;

use itertools::Itertools;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Host;
use crate::{
    catalogue::{Accelerator, Generation, Hardware, Machine, Shape, Topology, keys::SYSTEM},
    input::{Document, InputError},
    manifest::{PodRequirements, Taint, is_dns_label, is_label_key, is_label_value},
    units::{HumanDuration, Labels, Name, Quantity, Resources, counted},
};

const MAX_NAME_LENGTH: usize = 40;

/// A pool as it is written.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct PoolSpec {
    pub name: Name,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tpu: Option<Generation>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub topology: Option<Topology>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub slices: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(extend("enum" = machine_types()))]
    pub machine_type: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub gpus: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub nodes: Option<u32>,
    #[serde(default, skip_serializing_if = "Labels::is_empty")]
    pub labels: Labels,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub taints: Vec<Taint>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub spot: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub autoscale: Option<Bounds>,
    /// From an order for machines to their nodes' registering.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub provisioning_delay: Option<HumanDuration>,
    /// From a node's being Ready to its devices' being allocatable.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub device_delay: Option<HumanDuration>,
}

/// In slices for a TPU pool, and in nodes for any other.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Bounds {
    #[serde(default)]
    pub min: u32,
    pub max: u32,
}

/// A pool whose hardware exists.
#[derive(Clone, Debug, PartialEq)]
pub struct Pool {
    pub spec: PoolSpec,
    pub hardware: Hardware,
}

fn machine_types() -> Vec<&'static str> {
    Machine::all().iter().map(|machine| machine.name.as_str()).unique().collect()
}

impl Pool {
    pub(super) fn read(document: &Document) -> Result<Self, InputError> {
        let spec: PoolSpec = document.parse()?;
        let fault = |field: &str, message: &dyn fmt::Display| document.near(field).error(message);
        if &*spec.name == SYSTEM {
            return Err(fault(
                "name",
                &"`system` is the pool that chipless adds for heads and other CPU pods",
            ));
        }
        if !is_dns_label(&spec.name) || spec.name.len() > MAX_NAME_LENGTH {
            let message = format!(
                "a pool's name is lower-case letters, digits and dashes, {MAX_NAME_LENGTH} at most"
            );
            return Err(fault("name", &message));
        }
        let taints = spec.taints.iter().map(|taint| ("taints", (&taint.key, &taint.value)));
        for (field, (key, value)) in spec.labels.iter().map(|label| ("labels", label)).chain(taints)
        {
            if !is_label_key(key) || !is_label_value(value) {
                return Err(fault(field, &format!("Kubernetes would refuse `{key}={value}`")));
            }
        }
        let (foreign, kind) = match spec.tpu {
            Some(_) => (["nodes", "gpus"], "a TPU pool has `tpu`, `topology` and `slices`"),
            None => (["topology", "slices"], "a pool without `tpu` has `machineType` and `nodes`"),
        };
        if let Some(field) = foreign.into_iter().find(|field| document.get(field).is_some()) {
            return Err(fault(field, &format!("{kind}, and no `{field}`")));
        }
        let hardware = match (spec.tpu, spec.topology, spec.machine_type.as_deref()) {
            (Some(generation), Some(topology), machine) => {
                Shape::find(generation, topology, machine)
                    .map_err(|error| fault("topology", &error))?
                    .into()
            }
            (None, _, Some(name)) => {
                let machine =
                    Machine::find(name, spec.gpus).map_err(|error| fault("machineType", &error))?;
                if let Some(Accelerator::Tpu(host)) = machine.accelerator {
                    let message = format!(
                        "this is a TPU machine: give `tpu: {}` and a `topology`",
                        host.generation
                    );
                    return Err(fault("machineType", &message));
                }
                Hardware { machine, shape: None }
            }
            _ => return Err(document.error(kind)),
        };
        let pool = Self { spec, hardware };
        match pool.spec.autoscale {
            Some(Bounds { min, max }) if !(min..=max).contains(&pool.count()) => Err(fault(
                "autoscale",
                &"`min` is at most the pool's size, and `max` at least that",
            )),
            _ => Ok(pool),
        }
    }

    /// `count` slices, or nodes, of some hardware.
    pub fn of(name: Name, hardware: Hardware, count: u32) -> Self {
        let machine = hardware.machine;
        let spec =
            PoolSpec { name, machine_type: Some(machine.name.clone()), ..PoolSpec::default() };
        let spec = match hardware.shape {
            Some(Shape { host, topology, .. }) => PoolSpec {
                tpu: Some(host.generation),
                topology: Some(topology),
                slices: Some(count),
                ..spec
            },
            None => PoolSpec {
                nodes: Some(count),
                gpus: Some(machine.gpus()).filter(|&gpus| gpus > 0),
                ..spec
            },
        };
        Self { spec, hardware }
    }

    pub fn system() -> Self {
        Self::of(SYSTEM.into(), Hardware { machine: Machine::system(), shape: None }, 1)
    }

    pub fn is_system(&self) -> bool {
        &*self.spec.name == SYSTEM
    }

    /// Slices in a TPU pool, and nodes in any other.
    pub fn count(&self) -> u32 {
        self.spec.slices.or(self.spec.nodes).or(self.spec.autoscale.map(|it| it.min)).unwrap_or(1)
    }

    /// The most that it may grow to by itself.
    pub fn largest_count(&self) -> u32 {
        self.spec.autoscale.map_or(self.count(), |bounds| bounds.max)
    }

    pub fn hosts(&self) -> u64 {
        self.hosts_at(self.count())
    }

    /// The hosts that it would have at some size.
    pub fn hosts_at(&self, count: u32) -> u64 {
        u64::from(count) * u64::from(self.hardware.hosts_per_slice())
    }

    /// The accelerators of one slice or node, which is what quotas count.
    pub fn accelerators(&self) -> Resources {
        let machine = self.hardware.machine;
        let chips = i64::from(machine.accelerators()) * i64::from(self.hardware.hosts_per_slice());
        machine
            .accelerator_resource()
            .map(|name| (name, Quantity::whole(chips)))
            .into_iter()
            .collect()
    }

    /// How many such pods an empty host of it takes.
    pub fn capacity_for(&self, requirements: &PodRequirements) -> u64 {
        Host::new(self.clone().into(), 0, 0).node().capacity_for(requirements, Resources::NONE)
    }

    /// What its size counts.
    pub fn noun(&self) -> &'static str {
        if self.hardware.shape.is_some() { "slice" } else { "node" }
    }

    /// Whether its nodes are like those of `other`, whatever the pools' names and sizes.
    pub fn is_like(&self, other: &Self) -> bool {
        self.hardware == other.hardware
            && (&self.spec.labels, &self.spec.taints, self.spec.spot)
                == (&other.spec.labels, &other.spec.taints, other.spec.spot)
    }
}

impl fmt::Display for Pool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} of {}", counted(self.count(), self.noun()), self.hardware)?;
        if self.hardware.hosts_per_slice() > 1 {
            write!(f, " ({})", counted(self.hosts(), "host"))?;
        }
        if self.spec.spot {
            f.write_str(", spot")?;
        }
        self.spec.labels.iter().try_for_each(|(key, value)| write!(f, ", labelled {key}={value}"))
    }
}
