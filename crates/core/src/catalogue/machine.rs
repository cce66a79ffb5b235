use std::sync::LazyLock;

use itertools::Itertools;

use super::{GpuModel, Provider, TpuHost, keys, offerings};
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
    pub efa: u32,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Accelerator {
    Tpu(TpuHost),
    Gpu(&'static GpuModel, u32),
}

#[derive(Debug, thiserror::Error)]
pub enum UnknownMachine {
    #[error("there is no machine type `{0}`: {1}")]
    Name(String, String),
    #[error("{0} does not come with {1} GPUs, only with {2}")]
    Gpus(String, u32, String),
}

impl Machine {
    pub fn all() -> &'static [Self] {
        static ALL: LazyLock<Vec<Machine>> = LazyLock::new(offerings::machines);
        &ALL
    }

    /// The one made-up machine, so large that there is always room for heads and other CPU pods.
    pub fn system() -> &'static Self {
        static SYSTEM: LazyLock<Machine> = LazyLock::new(|| Machine {
            max_pods: 1_000_000,
            ..Machine::new(Provider::Gke, "chipless-system", 1_000_000, 4_000_000.0)
        });
        &SYSTEM
    }

    pub(super) fn new(provider: Provider, name: impl Into<String>, vcpus: u32, gib: f64) -> Self {
        let memory_mib = (gib * 1024.0) as u32;
        Self {
            name: name.into(),
            provider,
            vcpus,
            memory_mib,
            max_pods: 110,
            accelerator: None,
            efa: 0,
        }
    }

    /// `gpus` tells apart the N1 machines, which share a name with or without T4s attached.
    pub fn find(name: &str, gpus: Option<u32>) -> Result<&'static Self, UnknownMachine> {
        let named = Self::all().iter().filter(|machine| machine.name == name).collect_vec();
        match (named.first(), gpus) {
            (None, _) => {
                let hint = match closest(name, Self::all().iter().map(|machine| &*machine.name)) {
                    Some(meant) => format!("did you mean `{meant}`?"),
                    None => "`chipless hardware` lists them".into(),
                };
                Err(UnknownMachine::Name(name.into(), hint))
            }
            (Some(plain), None) => Ok(plain),
            (_, Some(gpus)) => {
                named.iter().copied().find(|machine| machine.gpus() == gpus).ok_or_else(|| {
                    UnknownMachine::Gpus(
                        name.into(),
                        gpus,
                        named.iter().map(|machine| machine.gpus()).join(", "),
                    )
                })
            }
        }
    }

    pub fn gpus(&self) -> u32 {
        match self.accelerator {
            Some(Accelerator::Gpu(_, count)) => count,
            _ => 0,
        }
    }

    /// TPU chips or GPUs.
    pub fn accelerators(&self) -> u32 {
        match self.accelerator {
            Some(Accelerator::Tpu(host)) => host.chips,
            _ => self.gpus(),
        }
    }

    /// The resource under which the accelerators are advertised.
    pub fn accelerator_resource(&self) -> Option<&'static str> {
        self.accelerator.map(|accelerator| match accelerator {
            Accelerator::Tpu(_) => keys::TPU,
            Accelerator::Gpu(..) => keys::GPU,
        })
    }

    /// What the kernel leaves of the nominal memory.
    pub fn memory(&self) -> Quantity {
        Quantity::mebi(self.memory_capacity_mib())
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

    /// What is left for pods once the provider has taken its share.
    pub fn allocatable(&self) -> Resources {
        const EVICTION_MIB: i64 = 100;
        let cpu = tiered(i64::from(self.vcpus) * 1000, &[(1000, 600), (2000, 100), (4000, 50)], 25);
        let memory = match self.provider {
            Provider::Gke => tiered(
                self.memory_mib.into(),
                &[(4000, 2500), (8000, 2000), (16_000, 1000), (128_000, 600)],
                200,
            ),
            Provider::Eks => 255 + 11 * i64::from(self.max_pods),
        };
        let reserved = [
            (keys::CPU, Quantity::from_milli(cpu)),
            (keys::MEMORY, Quantity::mebi(memory + EVICTION_MIB)),
        ];
        self.capacity().minus(&reserved.into_iter().collect())
    }

    fn memory_capacity_mib(&self) -> i64 {
        let nominal = i64::from(self.memory_mib);
        match self.provider {
            Provider::Gke => nominal - nominal / 64 - 128,
            Provider::Eks => nominal - nominal * 2621 / 100_000,
        }
    }
}

/// A share of `amount` that falls by tier. Tiers are upper bounds with rates in basis points.
fn tiered(amount: i64, tiers: &[(i64, i64)], beyond: i64) -> i64 {
    let (mut floor, mut share) = (0, 0);
    for &(ceiling, rate) in tiers.iter().chain(&[(i64::MAX, beyond)]) {
        share += (amount.min(ceiling) - floor).max(0) * rate;
        floor = ceiling;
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
            let off_by = (allocatable.get(keys::MEMORY).units() >> 20) - mebibytes;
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
