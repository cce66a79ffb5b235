//! A host's GPUs, as NVIDIA's driver identifies them.

use super::{Accelerator, GpuModel, Hardware, stable_hex};

#[derive(Clone, Debug, PartialEq)]
pub struct Gpu {
    pub model: &'static GpuModel,
    /// The GPU's position in its host, which is also the N of `/dev/nvidiaN`.
    pub index: u32,
    pub uuid: String,
}

impl Gpu {
    pub fn pci_bus_id(&self) -> String {
        format!("00000000:{:02X}:00.0", self.index + 4)
    }
}

impl Hardware {
    /// Returns the GPUs of a host, in the order of its devices.
    pub fn gpus(&self, hostname: &str) -> Vec<Gpu> {
        let Some(Accelerator::Gpu(model, count)) = self.machine.accelerator else {
            return Vec::new();
        };
        (0..count).map(|index| Gpu { model, index, uuid: uuid(hostname, index) }).collect()
    }
}

pub(super) fn uuid(hostname: &str, index: u32) -> String {
    let hex = stable_hex(&format!("{hostname}/gpu{index}"), 32);
    format!("GPU-{}", [0..8, 8..12, 12..16, 16..20, 20..32].map(|part| &hex[part]).join("-"))
}
