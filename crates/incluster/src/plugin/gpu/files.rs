//! [`DriverFiles`] is the folder on a node that holds the fake NVML library, the fake `nvidia-smi`,
//! and a status file for each GPU, which those two read.
//!
//! Each line of a status file is `FIELD,VALUE,UNIT`, with the names that `nvidia-smi --query-gpu`
//! takes. A container has only its own GPUs' files, as `/run/chipless-gpus/NN/status`.

use std::{
    fs,
    fs::Permissions,
    io,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

use super::status::{CUDA_VERSION, DRIVER_VERSION, GpuStatus};
use crate::plugin::api::Mount;

const LIBRARY: &str = "driver/lib64/libnvidia-ml.so.1";
const NVIDIA_SMI: &str = "driver/bin/nvidia-smi";

/// Every image searches these places, so no variable has to be set. Setting one would replace the
/// image's own value.
const MOUNTS: [(&str, &str); 4] = [
    (NVIDIA_SMI, "/usr/bin/nvidia-smi"),
    // Debian, Ubuntu and Alpine look in the first, and Red Hat and SUSE in the second.
    (LIBRARY, "/usr/lib/libnvidia-ml.so.1"),
    (LIBRARY, "/usr/lib64/libnvidia-ml.so.1"),
    // GKE puts the driver here, and scripts that are written for it spell out the path.
    ("driver", "/usr/local/nvidia"),
];

/// The folder must have the same path on the node as in the plugin's container.
#[derive(Clone)]
pub struct DriverFiles(pub PathBuf);

impl DriverFiles {
    pub(super) fn install(&self) -> io::Result<()> {
        let library = include_bytes!(concat!(env!("OUT_DIR"), "/libnvidia-ml.so.1"));
        replace(&self.0.join(LIBRARY), library, 0o755)?;
        replace(&self.0.join(NVIDIA_SMI), include_bytes!("../../../nvidia/nvidia-smi"), 0o755)
    }

    pub(super) fn write(&self, status: &GpuStatus) -> io::Result<()> {
        let GpuStatus { gpu, utilization, .. } = status;
        let model = gpu.model;
        let mut lines = vec![
            format!("name,{},", model.product),
            format!("uuid,{},", gpu.uuid),
            format!("pci.bus_id,{},", gpu.pci_bus_id()),
            format!("minor_number,{},", gpu.index),
            format!("driver_version,{DRIVER_VERSION},"),
            format!("cuda_version,{CUDA_VERSION},"),
            format!("compute_cap,{}.{},", model.compute_major, model.compute_minor),
            format!("memory.total,{},MiB", model.memory_mib),
            "memory.reserved,0,MiB".into(),
            format!("memory.used,{},MiB", status.used_mib()),
            format!("memory.free,{},MiB", status.free_mib()),
            format!("utilization.gpu,{utilization},%"),
            format!("utilization.memory,{utilization},%"),
            format!("temperature.gpu,{},", status.celsius()),
            format!("power.draw,{}.00,W", status.watts()),
        ];
        if status.is_lost {
            lines.push("lost,true,".into());
        }
        let file = self.0.join(format!("gpus/{}/status", gpu.index));
        replace(&file, (lines.join("\n") + "\n").as_bytes(), 0o644)
    }

    /// Returns the mounts of a container that is given the host's GPUs with these indices.
    pub fn mounts(&self, gpus: impl Iterator<Item = usize>) -> Vec<Mount> {
        let mount = |file: &str, container_path: &str| Mount {
            container_path: container_path.into(),
            host_path: self.0.join(file).display().to_string(),
            read_only: true,
        };
        // A status file is replaced whole, which a container sees only if it has the folder.
        let statuses = gpus.enumerate().map(|(in_container, on_host)| {
            mount(&format!("gpus/{on_host}"), &format!("/run/chipless-gpus/{in_container:02}"))
        });
        MOUNTS.into_iter().map(|(file, place)| mount(file, place)).chain(statuses).collect()
    }
}

/// Replaces a file in one step, because containers may be reading or running the old one.
fn replace(file: &Path, content: &[u8], mode: u32) -> io::Result<()> {
    fs::create_dir_all(file.parent().ok_or(io::ErrorKind::InvalidFilename)?)?;
    let draft = file.with_extension("new");
    fs::write(&draft, content)?;
    fs::set_permissions(&draft, Permissions::from_mode(mode))?;
    fs::rename(draft, file)
}
