//! The table of GPU machine types, and the models of GPU that they have.
//!
//! To add a machine type, add one [`GpuMachine`] to its family in [`FAMILIES`]. If no family has
//! the right provider, GPU and settings, add a [`GpuFamily`] for it. If the GPU is new too, add a
//! [`GpuModel`] below the table. No other file needs to know.

use super::cpu;
use crate::catalogue::{
    Accelerator, Architecture,
    Architecture::{Amd64, Arm64},
    Machine, Provider,
    Provider::{Eks, Gke},
};

/// Machine types that differ only in their size.
struct GpuFamily {
    provider: Provider,
    gpu: &'static GpuModel,
    architecture: Architecture,
    /// Whether the provider labels each node with its block, rack and host in the network.
    has_topology_labels: bool,
    /// The kubelet's limit on pods. On EKS it also decides how much memory is reserved.
    max_pods: u32,
    machines: &'static [GpuMachine],
}

/// One machine type, with the figures that its provider publishes for the whole machine.
struct GpuMachine {
    name: &'static str,
    gpus: u32,
    vcpus: u32,
    memory_gib: u32,
    /// The number of Elastic Fabric Adapters, which only AWS has.
    efa: u32,
}

/// A model of NVIDIA GPU, with the values of its node labels.
#[derive(Debug, PartialEq)]
pub struct GpuModel {
    /// The name that chipless prints.
    pub name: &'static str,
    /// The value of `cloud.google.com/gke-accelerator`, if GKE offers the model.
    pub gke_label: Option<&'static str>,
    /// The name that NVIDIA's driver gives. With dashes for spaces, it is `nvidia.com/gpu.product`.
    pub product: &'static str,
    /// The value of `nvidia.com/gpu.family`.
    pub family: &'static str,
    /// The value of `nvidia.com/gpu.memory`.
    pub memory_mib: u32,
    /// The value of `nvidia.com/gpu.compute.major`.
    pub compute_major: u32,
    /// The value of `nvidia.com/gpu.compute.minor`.
    pub compute_minor: u32,
}

const FAMILIES: &[GpuFamily] = &[
    GpuFamily {
        provider: Gke,
        gpu: &A100,
        architecture: Amd64,
        has_topology_labels: false,
        max_pods: 110,
        machines: &[
            GpuMachine { name: "a2-highgpu-1g", gpus: 1, vcpus: 12, memory_gib: 85, efa: 0 },
            GpuMachine { name: "a2-highgpu-2g", gpus: 2, vcpus: 24, memory_gib: 170, efa: 0 },
            GpuMachine { name: "a2-highgpu-4g", gpus: 4, vcpus: 48, memory_gib: 340, efa: 0 },
            GpuMachine { name: "a2-highgpu-8g", gpus: 8, vcpus: 96, memory_gib: 680, efa: 0 },
            GpuMachine { name: "a2-megagpu-16g", gpus: 16, vcpus: 96, memory_gib: 1360, efa: 0 },
        ],
    },
    GpuFamily {
        provider: Gke,
        gpu: &A100_80,
        architecture: Amd64,
        has_topology_labels: false,
        max_pods: 110,
        machines: &[
            GpuMachine { name: "a2-ultragpu-1g", gpus: 1, vcpus: 12, memory_gib: 170, efa: 0 },
            GpuMachine { name: "a2-ultragpu-2g", gpus: 2, vcpus: 24, memory_gib: 340, efa: 0 },
            GpuMachine { name: "a2-ultragpu-4g", gpus: 4, vcpus: 48, memory_gib: 680, efa: 0 },
            GpuMachine { name: "a2-ultragpu-8g", gpus: 8, vcpus: 96, memory_gib: 1360, efa: 0 },
        ],
    },
    GpuFamily {
        provider: Gke,
        gpu: &H100,
        architecture: Amd64,
        has_topology_labels: true,
        max_pods: 110,
        machines: &[
            GpuMachine { name: "a3-highgpu-1g", gpus: 1, vcpus: 26, memory_gib: 234, efa: 0 },
            GpuMachine { name: "a3-highgpu-2g", gpus: 2, vcpus: 52, memory_gib: 468, efa: 0 },
            GpuMachine { name: "a3-highgpu-4g", gpus: 4, vcpus: 104, memory_gib: 936, efa: 0 },
            GpuMachine { name: "a3-highgpu-8g", gpus: 8, vcpus: 208, memory_gib: 1872, efa: 0 },
        ],
    },
    GpuFamily {
        provider: Gke,
        gpu: &H100_MEGA,
        architecture: Amd64,
        has_topology_labels: true,
        max_pods: 110,
        machines: &[GpuMachine {
            name: "a3-megagpu-8g",
            gpus: 8,
            vcpus: 208,
            memory_gib: 1872,
            efa: 0,
        }],
    },
    GpuFamily {
        provider: Gke,
        gpu: &H200,
        architecture: Amd64,
        has_topology_labels: true,
        max_pods: 110,
        machines: &[GpuMachine {
            name: "a3-ultragpu-8g",
            gpus: 8,
            vcpus: 224,
            memory_gib: 2952,
            efa: 0,
        }],
    },
    GpuFamily {
        provider: Gke,
        gpu: &B200,
        architecture: Amd64,
        has_topology_labels: true,
        max_pods: 110,
        machines: &[GpuMachine {
            name: "a4-highgpu-8g",
            gpus: 8,
            vcpus: 224,
            memory_gib: 3968,
            efa: 0,
        }],
    },
    GpuFamily {
        provider: Gke,
        gpu: &GB200,
        architecture: Arm64,
        has_topology_labels: true,
        max_pods: 110,
        machines: &[GpuMachine {
            name: "a4x-highgpu-4g",
            gpus: 4,
            vcpus: 140,
            memory_gib: 884,
            efa: 0,
        }],
    },
    GpuFamily {
        provider: Gke,
        gpu: &L4,
        architecture: Amd64,
        has_topology_labels: false,
        max_pods: 110,
        machines: &[
            GpuMachine { name: "g2-standard-4", gpus: 1, vcpus: 4, memory_gib: 16, efa: 0 },
            GpuMachine { name: "g2-standard-8", gpus: 1, vcpus: 8, memory_gib: 32, efa: 0 },
            GpuMachine { name: "g2-standard-12", gpus: 1, vcpus: 12, memory_gib: 48, efa: 0 },
            GpuMachine { name: "g2-standard-16", gpus: 1, vcpus: 16, memory_gib: 64, efa: 0 },
            GpuMachine { name: "g2-standard-32", gpus: 1, vcpus: 32, memory_gib: 128, efa: 0 },
            GpuMachine { name: "g2-standard-24", gpus: 2, vcpus: 24, memory_gib: 96, efa: 0 },
            GpuMachine { name: "g2-standard-48", gpus: 4, vcpus: 48, memory_gib: 192, efa: 0 },
            GpuMachine { name: "g2-standard-96", gpus: 8, vcpus: 96, memory_gib: 384, efa: 0 },
        ],
    },
    GpuFamily {
        provider: Eks,
        gpu: &A100,
        architecture: Amd64,
        has_topology_labels: true,
        max_pods: 737,
        machines: &[GpuMachine {
            name: "p4d.24xlarge",
            gpus: 8,
            vcpus: 96,
            memory_gib: 1152,
            efa: 4,
        }],
    },
    GpuFamily {
        provider: Eks,
        gpu: &A100_80,
        architecture: Amd64,
        has_topology_labels: true,
        max_pods: 737,
        machines: &[GpuMachine {
            name: "p4de.24xlarge",
            gpus: 8,
            vcpus: 96,
            memory_gib: 1152,
            efa: 4,
        }],
    },
    GpuFamily {
        provider: Eks,
        gpu: &H100,
        architecture: Amd64,
        has_topology_labels: true,
        max_pods: 110,
        machines: &[
            GpuMachine { name: "p5.4xlarge", gpus: 1, vcpus: 16, memory_gib: 256, efa: 1 },
            GpuMachine { name: "p5.48xlarge", gpus: 8, vcpus: 192, memory_gib: 2048, efa: 32 },
        ],
    },
    GpuFamily {
        provider: Eks,
        gpu: &H200,
        architecture: Amd64,
        has_topology_labels: true,
        max_pods: 110,
        machines: &[
            GpuMachine { name: "p5e.48xlarge", gpus: 8, vcpus: 192, memory_gib: 2048, efa: 32 },
            GpuMachine { name: "p5en.48xlarge", gpus: 8, vcpus: 192, memory_gib: 2048, efa: 16 },
        ],
    },
    GpuFamily {
        provider: Eks,
        gpu: &B200,
        architecture: Amd64,
        has_topology_labels: true,
        max_pods: 110,
        machines: &[GpuMachine {
            name: "p6-b200.48xlarge",
            gpus: 8,
            vcpus: 192,
            memory_gib: 2048,
            efa: 8,
        }],
    },
    GpuFamily {
        provider: Eks,
        gpu: &A10G,
        architecture: Amd64,
        has_topology_labels: false,
        max_pods: 110,
        machines: &[
            GpuMachine { name: "g5.xlarge", gpus: 1, vcpus: 4, memory_gib: 16, efa: 0 },
            GpuMachine { name: "g5.2xlarge", gpus: 1, vcpus: 8, memory_gib: 32, efa: 0 },
            GpuMachine { name: "g5.4xlarge", gpus: 1, vcpus: 16, memory_gib: 64, efa: 0 },
            GpuMachine { name: "g5.8xlarge", gpus: 1, vcpus: 32, memory_gib: 128, efa: 1 },
            GpuMachine { name: "g5.16xlarge", gpus: 1, vcpus: 64, memory_gib: 256, efa: 1 },
            GpuMachine { name: "g5.12xlarge", gpus: 4, vcpus: 48, memory_gib: 192, efa: 1 },
            GpuMachine { name: "g5.24xlarge", gpus: 4, vcpus: 96, memory_gib: 384, efa: 1 },
            GpuMachine { name: "g5.48xlarge", gpus: 8, vcpus: 192, memory_gib: 768, efa: 1 },
        ],
    },
    GpuFamily {
        provider: Eks,
        gpu: &L4,
        architecture: Amd64,
        has_topology_labels: false,
        max_pods: 110,
        machines: &[
            GpuMachine { name: "g6.xlarge", gpus: 1, vcpus: 4, memory_gib: 16, efa: 0 },
            GpuMachine { name: "g6.2xlarge", gpus: 1, vcpus: 8, memory_gib: 32, efa: 0 },
            GpuMachine { name: "g6.4xlarge", gpus: 1, vcpus: 16, memory_gib: 64, efa: 0 },
            GpuMachine { name: "g6.8xlarge", gpus: 1, vcpus: 32, memory_gib: 128, efa: 1 },
            GpuMachine { name: "g6.16xlarge", gpus: 1, vcpus: 64, memory_gib: 256, efa: 1 },
            GpuMachine { name: "g6.12xlarge", gpus: 4, vcpus: 48, memory_gib: 192, efa: 1 },
            GpuMachine { name: "g6.24xlarge", gpus: 4, vcpus: 96, memory_gib: 384, efa: 1 },
            GpuMachine { name: "g6.48xlarge", gpus: 8, vcpus: 192, memory_gib: 768, efa: 1 },
        ],
    },
];

const T4: GpuModel = GpuModel {
    name: "T4",
    gke_label: Some("nvidia-tesla-t4"),
    product: "Tesla T4",
    family: "turing",
    memory_mib: 15_360,
    compute_major: 7,
    compute_minor: 5,
};

const A10G: GpuModel = GpuModel {
    name: "A10G",
    gke_label: None,
    product: "NVIDIA A10G",
    family: "ampere",
    memory_mib: 23_028,
    compute_major: 8,
    compute_minor: 6,
};

const L4: GpuModel = GpuModel {
    name: "L4",
    gke_label: Some("nvidia-l4"),
    product: "NVIDIA L4",
    family: "ada-lovelace",
    memory_mib: 23_034,
    compute_major: 8,
    compute_minor: 9,
};

const A100: GpuModel = GpuModel {
    name: "A100 40 GB",
    gke_label: Some("nvidia-tesla-a100"),
    product: "NVIDIA A100-SXM4-40GB",
    family: "ampere",
    memory_mib: 40_960,
    compute_major: 8,
    compute_minor: 0,
};

const A100_80: GpuModel = GpuModel {
    name: "A100 80 GB",
    gke_label: Some("nvidia-a100-80gb"),
    product: "NVIDIA A100-SXM4-80GB",
    family: "ampere",
    memory_mib: 81_920,
    compute_major: 8,
    compute_minor: 0,
};

const H100: GpuModel = GpuModel {
    name: "H100",
    gke_label: Some("nvidia-h100-80gb"),
    product: "NVIDIA H100 80GB HBM3",
    family: "hopper",
    memory_mib: 81_559,
    compute_major: 9,
    compute_minor: 0,
};

const H100_MEGA: GpuModel = GpuModel { gke_label: Some("nvidia-h100-mega-80gb"), ..H100 };

const H200: GpuModel = GpuModel {
    name: "H200",
    gke_label: Some("nvidia-h200-141gb"),
    product: "NVIDIA H200",
    family: "hopper",
    memory_mib: 143_771,
    compute_major: 9,
    compute_minor: 0,
};

const B200: GpuModel = GpuModel {
    name: "B200",
    gke_label: Some("nvidia-b200"),
    product: "NVIDIA B200",
    family: "blackwell",
    memory_mib: 183_359,
    compute_major: 10,
    compute_minor: 0,
};

const GB200: GpuModel = GpuModel {
    name: "GB200",
    gke_label: Some("nvidia-gb200"),
    product: "NVIDIA GB200",
    family: "blackwell",
    memory_mib: 189_471,
    compute_major: 10,
    compute_minor: 0,
};

pub(super) fn machines() -> Vec<Machine> {
    [machines_of(Gke), n1_machines_with_t4s(), machines_of(Eks)].concat()
}

fn machines_of(provider: Provider) -> Vec<Machine> {
    let mut machines = Vec::new();
    for family in FAMILIES.iter().filter(|family| family.provider == provider) {
        for entry in family.machines {
            machines.push(Machine {
                accelerator: Some(Accelerator::Gpu(family.gpu, entry.gpus)),
                architecture: family.architecture,
                has_topology_labels: family.has_topology_labels,
                max_pods: family.max_pods,
                efa: entry.efa,
                ..Machine::new(provider, entry.name, entry.vcpus, entry.memory_gib.into())
            });
        }
    }
    machines
}

/// T4s have no machine type of their own on GKE. They are attached to an N1 machine, which keeps
/// its name.
fn n1_machines_with_t4s() -> Vec<Machine> {
    let mut machines = Vec::new();
    for n1 in cpu::machines().iter().filter(|machine| machine.gke_family() == "n1") {
        let counts: &[u32] = if n1.vcpus <= 48 { &[1, 2, 4] } else { &[4] };
        for &gpus in counts {
            machines.push(Machine { accelerator: Some(Accelerator::Gpu(&T4, gpus)), ..n1.clone() });
        }
    }
    machines
}

#[cfg(test)]
mod tests {
    use itertools::Itertools;

    use super::*;

    #[test]
    fn no_machine_type_is_listed_twice() {
        let keys = Machine::all().iter().map(|machine| (&machine.name, machine.gpus()));
        assert_eq!(keys.duplicates().next(), None);
    }

    #[test]
    fn every_gpu_on_gke_has_a_gke_label() {
        for family in FAMILIES.iter().filter(|family| family.provider == Gke) {
            assert!(family.gpu.gke_label.is_some(), "{}", family.gpu.name);
        }
    }
}
