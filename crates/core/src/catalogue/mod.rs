//! The catalogue describes real machines: their sizes, labels, taints and devices. It does no I/O.
//!
//! The tables of machines are in `machine_types`. Everything else here is computed from them.

mod devices;
mod gpu;
pub mod keys;
mod machine;
mod machine_types;
mod node_labels;
#[cfg(test)]
mod properties;
mod slice_selection;
mod topology;
mod tpu;
mod tpu_env;

pub use devices::{AllocateError, DeviceSet};
pub use gpu::Gpu;
pub use machine::{Accelerator, Architecture, Machine, Provider};
pub use machine_types::GpuModel;
pub(crate) use node_labels::MachineLocation;
pub use slice_selection::{NoSuchSlice, SliceSelection};
pub use topology::Topology;
pub use tpu::{Generation, Shape, TpuHost};

use crate::units::Quantity;

/// A machine, and for a TPU machine the shape of the slice that it is part of.
#[derive(Clone, Debug, PartialEq)]
pub struct Hardware {
    pub machine: &'static Machine,
    pub shape: Option<Shape>,
}

impl Hardware {
    pub fn hosts_per_slice(&self) -> u32 {
        self.shape.map_or(1, |shape| shape.hosts())
    }

    /// Returns a key that sorts hardware from the smallest to the largest.
    pub fn size_sort_key(&self) -> (u32, u32, u32, Quantity) {
        let machine = self.machine;
        (machine.accelerators(), self.hosts_per_slice(), machine.vcpus, machine.memory())
    }
}

impl From<Shape> for Hardware {
    fn from(shape: Shape) -> Self {
        Self { machine: shape.machine, shape: Some(shape) }
    }
}

impl std::fmt::Display for Hardware {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let name = &self.machine.name;
        match (self.shape, self.machine.accelerator) {
            (Some(shape), _) => write!(f, "{} {} on {name}", shape.host.generation, shape.topology),
            (_, Some(Accelerator::Gpu(model, count))) => {
                write!(f, "{name} with {count} x {}", model.name)
            }
            _ => f.write_str(name),
        }
    }
}

/// Returns hex digits that look random but depend only on `seed`, so that IDs survive restarts.
pub fn stable_hex(seed: &str, digits: usize) -> String {
    use sha2::Digest;
    format!("{:x}", sha2::Sha256::digest(seed))[..digits].into()
}
