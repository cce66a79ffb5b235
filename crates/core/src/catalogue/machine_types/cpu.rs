//! The table of machine types that have no accelerator.

use crate::catalogue::{
    Machine, Provider,
    Provider::{Eks, Gke},
};

/// Machine types that differ only in their number of vCPUs.
struct CpuFamily {
    provider: Provider,
    /// The start of each machine type's name. The number of vCPUs decides the rest.
    name: &'static str,
    gib_per_vcpu: f64,
    vcpus: &'static [u32],
}

const EC2_VCPUS: &[u32] = &[2, 4, 8, 16, 32, 48, 64, 96];

const FAMILIES: &[CpuFamily] = &[
    CpuFamily { provider: Gke, name: "e2-standard", gib_per_vcpu: 4.0, vcpus: &[2, 4, 8, 16, 32] },
    CpuFamily { provider: Gke, name: "e2-highmem", gib_per_vcpu: 8.0, vcpus: &[2, 4, 8, 16] },
    CpuFamily {
        provider: Gke,
        name: "n1-standard",
        gib_per_vcpu: 3.75,
        vcpus: &[2, 4, 8, 16, 32, 64, 96],
    },
    CpuFamily {
        provider: Gke,
        name: "n1-highmem",
        gib_per_vcpu: 6.5,
        vcpus: &[2, 4, 8, 16, 32, 64, 96],
    },
    CpuFamily {
        provider: Gke,
        name: "n2-standard",
        gib_per_vcpu: 4.0,
        vcpus: &[2, 4, 8, 16, 32, 48, 64, 80, 96, 128],
    },
    CpuFamily {
        provider: Gke,
        name: "n2-highmem",
        gib_per_vcpu: 8.0,
        vcpus: &[2, 4, 8, 16, 32, 48, 64, 80, 96],
    },
    CpuFamily {
        provider: Gke,
        name: "n2-highcpu",
        gib_per_vcpu: 1.0,
        vcpus: &[2, 4, 8, 16, 32, 48, 64, 80, 96],
    },
    CpuFamily {
        provider: Gke,
        name: "n2d-standard",
        gib_per_vcpu: 4.0,
        vcpus: &[2, 4, 8, 16, 32, 48, 64, 80, 96, 128],
    },
    CpuFamily {
        provider: Gke,
        name: "c3-standard",
        gib_per_vcpu: 4.0,
        vcpus: &[4, 8, 22, 44, 88, 176],
    },
    CpuFamily { provider: Eks, name: "m5", gib_per_vcpu: 4.0, vcpus: EC2_VCPUS },
    CpuFamily { provider: Eks, name: "m6i", gib_per_vcpu: 4.0, vcpus: EC2_VCPUS },
    CpuFamily { provider: Eks, name: "c6i", gib_per_vcpu: 2.0, vcpus: EC2_VCPUS },
    CpuFamily { provider: Eks, name: "r6i", gib_per_vcpu: 8.0, vcpus: EC2_VCPUS },
];

pub(super) fn machines() -> Vec<Machine> {
    let mut machines = Vec::new();
    for family in FAMILIES {
        for &vcpus in family.vcpus {
            let memory_gib = f64::from(vcpus) * family.gib_per_vcpu;
            machines.push(Machine::new(family.provider, family.name_for(vcpus), vcpus, memory_gib));
        }
    }
    machines
}

impl CpuFamily {
    fn name_for(&self, vcpus: u32) -> String {
        let family = self.name;
        match (self.provider, vcpus) {
            (Gke, _) => format!("{family}-{vcpus}"),
            (Eks, 2) => format!("{family}.large"),
            (Eks, 4) => format!("{family}.xlarge"),
            (Eks, _) => format!("{family}.{}xlarge", vcpus / 4),
        }
    }
}
