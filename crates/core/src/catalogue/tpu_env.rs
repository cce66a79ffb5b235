//! The environment variables that GKE's TPU device plugin gives to a container.

use std::collections::BTreeMap;

use itertools::Itertools;

use super::{Generation, Shape};

/// Returns the variables for a container that has `chips` of one host's chips.
pub(super) fn tpu_env(shape: Shape, chips: u32) -> BTreeMap<String, String> {
    let generation = shape.host.generation;
    let axes = shape.topology.padded();
    let is_torus = generation.is_3d() && axes.iter().all(|&length| length >= 4);
    let ports = if generation == Generation::Tpu7x { 2 * chips } else { chips };
    let mut env = vec![
        ("TPU_ACCELERATOR_TYPE", shape.accelerator_type()),
        ("TPU_TOPOLOGY", shape.topology.to_string()),
        ("TPU_SKIP_MDS_QUERY", "true".into()),
        ("TPU_RUNTIME_METRICS_PORTS", (8431..8431 + ports).join(",")),
        ("VBAR_CONTROL_SERVICE_URL", "unix:///var/run/tpu-plugin/vbar.sock".into()),
    ];
    if shape.host.label != "tpu-v3-device" {
        let chip_bounds = match chips {
            1 => [1, 1, 1],
            2 => [1, 2, 1],
            4 => [2, 2, 1],
            _ => [2, 4, 1],
        };
        let host_bounds =
            axes.iter().zip(chip_bounds).map(|(length, bound)| length / bound).join(",");
        let is_lite = matches!(generation, Generation::V5e | Generation::V6e);
        let wrap = axes.iter().map(|&length| is_torus || (is_lite && length == 16)).join(",");
        for (names, value) in [
            (["TPU_CHIPS_PER_HOST_BOUNDS", "CHIPS_PER_HOST_BOUNDS"], chip_bounds.iter().join(",")),
            (["TPU_HOST_BOUNDS", "HOST_BOUNDS"], host_bounds),
            (["TPU_TOPOLOGY_WRAP", "WRAP"], wrap),
            (["TPU_TOPOLOGY_ALT", "ALT"], "false".into()),
        ] {
            env.extend(names.map(|name| (name, value.clone())));
        }
    }
    if is_torus {
        env.push(("ENABLE_ICI_RESILIENCY", "true".into()));
    }
    if shape.hosts() == 1 && generation != Generation::Tpu7x {
        env.extend([("TPU_WORKER_ID", "0".into()), ("TPU_WORKER_HOSTNAMES", "localhost".into())]);
    }
    env.into_iter().map(|(name, value)| (name.into(), value)).collect()
}
