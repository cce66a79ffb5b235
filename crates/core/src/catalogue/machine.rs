//! A machine type, and the resources that a node of that type offers.

use std::sync::LazyLock;

use itertools::Itertools;

use super::{GpuModel, TpuHost, keys, machine_types};
use crate::{
    input::closest,
    units::{Quantity, Resources},
};

#[derive(Clone, Debug, PartialEq)]
pub struct Machine {
    pub name: String,
    pub provider: Provider,
    pub vcpus: u32,
    pub memory_mib: u32,
    pub max_pods: u32,
    pub accelerator: Option<Accelerator>,
    /// The number of Elastic Fabric Adapters, which only AWS has.
    pub efa: u32,
    pub architecture: Architecture,
    /// Whether the provider labels the node with its place in the network. A host of a TPU slice
    /// gets those labels whatever this says.
    pub has_topology_labels: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Provider {
    Gke,
    Eks,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Architecture {
    Amd64,
    Arm64,
}

impl Architecture {
    /// Returns the value of the `kubernetes.io/arch` label.
    pub(super) fn label(self) -> &'static str {
        match self {
            Self::Amd64 => "amd64",
            Self::Arm64 => "arm64",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Accelerator {
    Tpu(TpuHost),
    /// The model of GPU, and how many the machine has.
    Gpu(&'static GpuModel, u32),
}

#[derive(Debug, thiserror::Error)]
pub enum UnknownMachine {
    #[error("there is no machine type `{name}`: {hint}")]
    Name { name: String, hint: String },
    #[error("{name} does not come with {wanted} GPUs, only with {offered}")]
    Gpus { name: String, wanted: u32, offered: String },
}

impl Machine {
    pub fn all() -> &'static [Self] {
        static ALL: LazyLock<Vec<Machine>> = LazyLock::new(machine_types::all);
        &ALL
    }

    /// Returns the only machine that is not real. It is so large that it always has room for Ray
    /// heads and other CPU pods.
    pub fn system() -> &'static Self {
        static SYSTEM: LazyLock<Machine> = LazyLock::new(|| Machine {
            max_pods: 1_000_000,
            ..Machine::new(Provider::Gke, "chipless-system", 1_000_000, 4_000_000.0)
        });
        &SYSTEM
    }

    pub(super) fn new(
        provider: Provider,
        name: impl Into<String>,
        vcpus: u32,
        memory_gib: f64,
    ) -> Self {
        let memory_mib = (memory_gib * 1024.0) as u32;
        Self {
            name: name.into(),
            provider,
            vcpus,
            memory_mib,
            max_pods: 110,
            accelerator: None,
            efa: 0,
            architecture: Architecture::Amd64,
            has_topology_labels: false,
        }
    }

    /// Finds a machine type by name. `gpus` chooses among the N1 machines, which keep their name
    /// when T4s are attached.
    pub fn find(name: &str, gpus: Option<u32>) -> Result<&'static Self, UnknownMachine> {
        let named = Self::all().iter().filter(|machine| machine.name == name).collect_vec();
        let Some(&first) = named.first() else {
            let hint = match closest(name, Self::all().iter().map(|machine| &*machine.name)) {
                Some(meant) => format!("did you mean `{meant}`?"),
                None => "`chipless hardware` lists them".into(),
            };
            return Err(UnknownMachine::Name { name: name.into(), hint });
        };
        let Some(wanted) = gpus else { return Ok(first) };
        named.iter().copied().find(|machine| machine.gpus() == wanted).ok_or_else(|| {
            let offered = named.iter().map(|machine| machine.gpus()).join(", ");
            UnknownMachine::Gpus { name: name.into(), wanted, offered }
        })
    }

    /// Returns the machine family, which on GKE is always the first word of the machine type.
    pub(super) fn gke_family(&self) -> &str {
        self.name.split_once('-').map_or(&self.name, |(family, _)| family)
    }

    pub fn gpus(&self) -> u32 {
        match self.accelerator {
            Some(Accelerator::Gpu(_, count)) => count,
            _ => 0,
        }
    }

    /// Returns the number of TPU chips or GPUs.
    pub fn accelerators(&self) -> u32 {
        match self.accelerator {
            Some(Accelerator::Tpu(host)) => host.chips,
            _ => self.gpus(),
        }
    }

    /// Returns the resource name under which the accelerators are advertised.
    pub fn accelerator_resource(&self) -> Option<&'static str> {
        self.accelerator.map(|accelerator| match accelerator {
            Accelerator::Tpu(_) => keys::TPU,
            Accelerator::Gpu(..) => keys::GPU,
        })
    }

    /// Returns the memory capacity, which is the nominal memory less what the kernel takes.
    pub fn memory(&self) -> Quantity {
        let nominal = i64::from(self.memory_mib);
        Quantity::mebi(match self.provider {
            Provider::Gke => nominal - nominal / 64 - 128,
            Provider::Eks => nominal - nominal * 2621 / 100_000,
        })
    }

    pub fn capacity(&self) -> Resources {
        let count = |number: u32| Quantity::whole(number.into());
        let accelerators =
            self.accelerator_resource().map(|name| (name, count(self.accelerators())));
        let always = [
            (keys::CPU, count(self.vcpus)),
            (keys::MEMORY, self.memory()),
            (keys::PODS, count(self.max_pods)),
            (keys::EFA, count(self.efa)),
        ];
        always.into_iter().chain(accelerators).collect()
    }

    /// Returns what is left for pods after the provider's reservations.
    pub fn allocatable(&self) -> Resources {
        const EVICTION_MIB: i64 = 100;
        let cpu = reserved_share(i64::from(self.vcpus) * 1000, RESERVED_MILLICORES);
        let memory = match self.provider {
            Provider::Gke => reserved_share(self.memory_mib.into(), GKE_RESERVED_MIB),
            Provider::Eks => 255 + 11 * i64::from(self.max_pods),
        };
        let reserved = [
            (keys::CPU, Quantity::from_milli(cpu)),
            (keys::MEMORY, Quantity::mebi(memory + EVICTION_MIB)),
        ];
        self.capacity().minus(&reserved.into_iter().collect())
    }
}

/// One step of a provider's reservation, whose rate falls as the machine grows.
struct Tier {
    up_to: i64,
    basis_points: i64,
}

const RESERVED_MILLICORES: &[Tier] = &[
    Tier { up_to: 1000, basis_points: 600 },
    Tier { up_to: 2000, basis_points: 100 },
    Tier { up_to: 4000, basis_points: 50 },
    Tier { up_to: i64::MAX, basis_points: 25 },
];

const GKE_RESERVED_MIB: &[Tier] = &[
    Tier { up_to: 4000, basis_points: 2500 },
    Tier { up_to: 8000, basis_points: 2000 },
    Tier { up_to: 16_000, basis_points: 1000 },
    Tier { up_to: 128_000, basis_points: 600 },
    Tier { up_to: i64::MAX, basis_points: 200 },
];

fn reserved_share(amount: i64, tiers: &[Tier]) -> i64 {
    let mut start = 0;
    let mut share = 0;
    for tier in tiers {
        share += (amount.min(tier.up_to) - start).max(0) * tier.basis_points;
        start = tier.up_to;
    }
    share / 10_000
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn allocatable_matches_what_the_providers_report() {
        for (name, cpu, mebibytes) in [
            ("ct4p-hightpu-4t", "239330m", 394_934),
            ("ct5lp-hightpu-1t", "23870m", 43_513),
            ("ct6e-standard-4t", "179480m", 704_027),
            ("tpu7x-standard-4t", "223370m", 940_985),
            ("a2-highgpu-8g", "95690m", 664_526),
            ("a3-highgpu-8g", "207410m", 1_841_645),
            ("g2-standard-4", "3920m", 13_273),
            ("n1-standard-8", "7910m", 26_503),
            ("p4d.24xlarge", "95690m", 1_140_268),
        ] {
            let allocatable = Machine::find(name, None).unwrap().allocatable();
            assert_eq!(allocatable.get(keys::CPU).to_string(), cpu, "{name}");
            let off_by = (allocatable.get(keys::MEMORY).whole_rounded_up() >> 20) - mebibytes;
            assert!(off_by.abs() <= 64, "{name} is off by {off_by} Mi");
        }
    }

    #[test]
    fn t4s_attach_to_n1_machines_within_their_limits() {
        assert_eq!(Machine::find("n1-standard-8", None).unwrap().gpus(), 0);
        assert_eq!(Machine::find("n1-standard-8", Some(2)).unwrap().gpus(), 2);
        assert_eq!(
            Machine::find("n1-standard-96", Some(1)).unwrap_err().to_string(),
            "n1-standard-96 does not come with 1 GPUs, only with 0, 4"
        );
    }
}
