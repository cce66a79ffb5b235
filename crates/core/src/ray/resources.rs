//! The names of Ray's standard resources, and how Ray counts a share of a GPU.

use crate::units::{Quantity, Resources};

pub const CPU: &str = "CPU";
pub const GPU: &str = "GPU";
pub const TPU: &str = "TPU";
pub const MEMORY: &str = "memory";

/// Returns the standard Ray resource that KubeRay maps a name in a group's `resources` to.
pub fn standard_resource_name(name: &str) -> Option<&'static str> {
    match name.to_lowercase().as_str() {
        "cpu" => Some(CPU),
        "memory" => Some(MEMORY),
        crate::catalogue::keys::TPU => Some(TPU),
        name => name.ends_with("gpu").then_some(GPU),
    }
}

/// Returns what a request uses up of a node. A share of a GPU must fit on one GPU, so 0.6 uses up a
/// whole one.
pub fn footprint(request: &Resources) -> Resources {
    let mut footprint = request.clone();
    if let share @ 1..1000 = request.get(GPU).milli() {
        footprint.set(GPU, Quantity::from_milli(1000 / (1000 / share)));
    }
    footprint
}
