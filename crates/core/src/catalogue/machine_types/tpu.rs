//! The table of TPU machine types.

use std::sync::LazyLock;

use crate::catalogue::{Accelerator, Generation, Machine, Provider, TpuHost};

/// Machine types that have the same kind of TPU.
struct TpuFamily {
    generation: Generation,
    /// The value of the `gke-tpu-accelerator` label.
    label: &'static str,
    machines: &'static [TpuMachine],
}

struct TpuMachine {
    name: &'static str,
    chips: u32,
    vcpus: u32,
    memory_gib: u32,
}

const FAMILIES: &[TpuFamily] = &[
    TpuFamily {
        generation: Generation::V3,
        label: "tpu-v3-device",
        machines: &[TpuMachine { name: "ct3-hightpu-4t", chips: 4, vcpus: 96, memory_gib: 340 }],
    },
    TpuFamily {
        generation: Generation::V3,
        label: "tpu-v3-slice",
        machines: &[TpuMachine { name: "ct3p-hightpu-4t", chips: 4, vcpus: 48, memory_gib: 340 }],
    },
    TpuFamily {
        generation: Generation::V4,
        label: "tpu-v4-podslice",
        machines: &[TpuMachine { name: "ct4p-hightpu-4t", chips: 4, vcpus: 240, memory_gib: 407 }],
    },
    TpuFamily {
        generation: Generation::V5e,
        label: "tpu-v5-lite-podslice",
        machines: &[
            TpuMachine { name: "ct5lp-hightpu-1t", chips: 1, vcpus: 24, memory_gib: 48 },
            TpuMachine { name: "ct5lp-hightpu-4t", chips: 4, vcpus: 112, memory_gib: 192 },
            TpuMachine { name: "ct5lp-hightpu-8t", chips: 8, vcpus: 224, memory_gib: 384 },
        ],
    },
    TpuFamily {
        generation: Generation::V5e,
        label: "tpu-v5-lite-device",
        machines: &[
            TpuMachine { name: "ct5l-hightpu-1t", chips: 1, vcpus: 24, memory_gib: 48 },
            TpuMachine { name: "ct5l-hightpu-4t", chips: 4, vcpus: 112, memory_gib: 192 },
            TpuMachine { name: "ct5l-hightpu-8t", chips: 8, vcpus: 224, memory_gib: 384 },
        ],
    },
    TpuFamily {
        generation: Generation::V5p,
        label: "tpu-v5p-slice",
        machines: &[TpuMachine { name: "ct5p-hightpu-4t", chips: 4, vcpus: 208, memory_gib: 448 }],
    },
    TpuFamily {
        generation: Generation::V6e,
        label: "tpu-v6e-slice",
        machines: &[
            TpuMachine { name: "ct6e-standard-1t", chips: 1, vcpus: 44, memory_gib: 176 },
            TpuMachine { name: "ct6e-standard-4t", chips: 4, vcpus: 180, memory_gib: 720 },
            TpuMachine { name: "ct6e-standard-8t", chips: 8, vcpus: 180, memory_gib: 1440 },
        ],
    },
    TpuFamily {
        generation: Generation::Tpu7x,
        label: "tpu7x",
        machines: &[
            TpuMachine { name: "tpu7x-standard-1t", chips: 1, vcpus: 56, memory_gib: 240 },
            TpuMachine { name: "tpu7x-standard-4t", chips: 4, vcpus: 224, memory_gib: 960 },
        ],
    },
];

pub(super) fn machines() -> Vec<Machine> {
    let mut machines = Vec::new();
    for family in FAMILIES {
        for entry in family.machines {
            let host =
                TpuHost { generation: family.generation, chips: entry.chips, label: family.label };
            machines.push(Machine {
                accelerator: Some(Accelerator::Tpu(host)),
                ..Machine::new(Provider::Gke, entry.name, entry.vcpus, entry.memory_gib.into())
            });
        }
    }
    machines
}

/// Returns the host of every TPU v2 VM and slice. It is not in the table, because GKE never had it.
pub fn tpu_v2() -> (&'static Machine, TpuHost) {
    const HOST: TpuHost = TpuHost { generation: Generation::V2, chips: 4, label: "tpu-v2" };
    static MACHINE: LazyLock<Machine> = LazyLock::new(|| Machine {
        accelerator: Some(Accelerator::Tpu(HOST)),
        ..Machine::new(Provider::Gke, "tpu-v2-vm", 96, 340.0)
    });
    (&MACHINE, HOST)
}
