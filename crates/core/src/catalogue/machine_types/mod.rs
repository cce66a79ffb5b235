//! The machine types that the cloud providers sell, in one table for each kind of machine.

mod cpu;
mod gpu;
mod tpu;

pub use gpu::GpuModel;
pub(super) use tpu::tpu_v2;

use super::Machine;

/// Returns every machine type. `chipless hardware` lists them in this order, and the fuzzer picks
/// them by position, so a change to the list changes the case that a seed gives.
pub(super) fn all() -> Vec<Machine> {
    itertools::concat([cpu::machines(), gpu::machines(), tpu::machines()])
}
