//! What real machines are like: their sizes, labels, taints and devices. Facts only, no I/O.

mod devices;
mod gpu;
pub mod keys;
mod machine;
mod offerings;
#[cfg(test)]
mod properties;
mod provider;
mod slice_selection;
mod topology;
mod tpu;

pub use devices::{AllocateError, DeviceSet};
pub use gpu::GpuModel;
pub use machine::{Accelerator, Machine};
pub use provider::{MachineLocation, Provider};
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

    /// Orders hardware from the least to the most that one would pay for.
    pub fn size(&self) -> (u32, u32, u32, Quantity) {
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

/// Hex digits that look random and depend only on `seed`, so that IDs survive restarts.
pub fn stable_hex(seed: &str, digits: usize) -> String {
    use sha2::Digest;
    format!("{:x}", sha2::Sha256::digest(seed))[..digits].into()
}
