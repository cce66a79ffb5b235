//! The devices that each provider's device plugin advertises, and what it gives to a container.

use std::collections::BTreeMap;

use itertools::Itertools;

use super::{Accelerator, Generation, Hardware, Provider, Shape, gpu, keys, tpu_env::tpu_env};

/// The devices that one host advertises under one resource name.
#[derive(Clone, Debug)]
pub struct DeviceSet {
    pub resource: &'static str,
    pub devices: Vec<Device>,
    kind: DeviceKind,
}

#[derive(Clone, Debug)]
pub struct Device {
    pub id: String,
    pub numa_node: Option<i64>,
    files: Vec<String>,
}

#[derive(Clone, Copy, Debug)]
enum DeviceKind {
    Tpu(Shape),
    Gpu(Provider),
    Efa,
}

/// What a container receives along with its devices.
#[derive(Debug, Default, PartialEq)]
pub struct ContainerDevices {
    pub files: Vec<String>,
    pub env: BTreeMap<String, String>,
}

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum AllocateError {
    #[error("this node has no {0} device with the ID `{1}`")]
    UnknownDevice(&'static str, String),
    #[error("device `{0}` was asked for twice")]
    Repeated(String),
    // These are GKE's own words, because people and programs search for them.
    #[error("invalid TPU chip count request, you must request all {0} chips on this node together")]
    PartOfHost(usize),
    #[error("two chips of a tpu7x host must be on the same NUMA node")]
    AcrossNumaNodes,
    #[error("Allocate failed, as the fault allocate-fails has it")]
    Fault,
}

impl Hardware {
    /// Returns the devices of a host. Their IDs depend only on the hardware and `hostname`.
    pub fn devices(&self, hostname: &str) -> Vec<DeviceSet> {
        let machine = self.machine;
        let device_set = |resource, kind: DeviceKind, count: u32| {
            let devices = (0..count).map(|index| kind.device(hostname, index)).collect();
            DeviceSet { resource, devices, kind }
        };
        let mut sets = Vec::new();
        if let Some(shape) = self.shape {
            sets.push(device_set(keys::TPU, DeviceKind::Tpu(shape), shape.host.chips));
        } else if let Some(Accelerator::Gpu(_, count)) = machine.accelerator {
            sets.push(device_set(keys::GPU, DeviceKind::Gpu(machine.provider), count));
        }
        if machine.efa > 0 {
            sets.push(device_set(keys::EFA, DeviceKind::Efa, machine.efa));
        }
        sets
    }
}

impl DeviceKind {
    fn device(self, hostname: &str, n: u32) -> Device {
        let plain = |id, file| Device { id, numa_node: None, files: vec![file] };
        match self {
            Self::Tpu(shape) => match shape.host.generation {
                Generation::V3 | Generation::V4 => {
                    plain(format!("accel{n}"), format!("/dev/accel{n}"))
                }
                Generation::Tpu7x => Device {
                    id: format!("0000:00:{:02x}", n + 1),
                    numa_node: Some((n / 2).into()),
                    files: [2 * n, 2 * n + 1].map(|group| format!("/dev/vfio/{group}")).into(),
                },
                _ => plain(n.to_string(), format!("/dev/vfio/{n}")),
            },
            Self::Gpu(Provider::Gke) => plain(format!("nvidia{n}"), format!("/dev/nvidia{n}")),
            Self::Gpu(Provider::Eks) => plain(gpu::uuid(hostname, n), format!("/dev/nvidia{n}")),
            Self::Efa => plain(format!("efa_{n}"), format!("/dev/infiniband/uverbs{n}")),
        }
    }

    fn control_files(self) -> &'static [&'static str] {
        match self {
            Self::Tpu(shape)
                if matches!(shape.host.generation, Generation::V3 | Generation::V4) =>
            {
                &[]
            }
            Self::Tpu(_) => &["/dev/vfio/vfio"],
            Self::Gpu(_) => &["/dev/nvidiactl", "/dev/nvidia-uvm"],
            Self::Efa => &[],
        }
    }
}

impl DeviceSet {
    /// Returns how many devices still work if `bad` of the host's chips do not. The working ones
    /// come first.
    pub fn working_count(&self, bad: usize) -> usize {
        self.devices.len().saturating_sub(if self.resource == keys::EFA { 0 } else { bad })
    }

    /// Picks `count` of the `available` devices, as `GetPreferredAllocation` does: first the
    /// `required` ones, and then others on the same NUMA node.
    pub fn prefer(&self, available: &[String], required: &[String], count: usize) -> Vec<String> {
        let free =
            self.devices.iter().filter(|device| available.contains(&device.id)).collect_vec();
        let needs_another_numa_node = |device: &Device| {
            let neighbours =
                free.iter().filter(|other| other.numa_node == device.numa_node).collect_vec();
            let has_required =
                required.iter().all(|id| neighbours.iter().any(|other| other.id == *id));
            neighbours.len() < count || !has_required
        };
        let best = free
            .iter()
            .sorted_by_key(|device| needs_another_numa_node(device))
            .map(|device| &device.id);
        required.iter().chain(best).unique().take(count).cloned().collect()
    }

    /// Returns the devices with these IDs, if one container is allowed to have them together.
    pub fn select(&self, ids: &[String]) -> Result<Vec<&Device>, AllocateError> {
        if let Some(id) = ids.iter().duplicates().next() {
            return Err(AllocateError::Repeated(id.clone()));
        }
        if let Some(id) = ids.iter().find(|id| !self.devices.iter().any(|device| device.id == **id))
        {
            return Err(AllocateError::UnknownDevice(self.resource, id.clone()));
        }
        let devices = self.devices.iter().filter(|device| ids.contains(&device.id)).collect_vec();
        if let DeviceKind::Tpu(shape) = self.kind {
            self.check_tpu_share(shape, &devices)?;
        }
        Ok(devices)
    }

    /// Answers one container's request for `ids`.
    pub fn allocate(&self, ids: &[String]) -> Result<ContainerDevices, AllocateError> {
        let devices = self.select(ids)?;
        let env = match self.kind {
            DeviceKind::Tpu(shape) => tpu_env(shape, devices.len() as u32),
            DeviceKind::Gpu(Provider::Eks) => {
                let visible = devices.iter().map(|device| &device.id).join(",");
                BTreeMap::from([("NVIDIA_VISIBLE_DEVICES".into(), visible)])
            }
            DeviceKind::Gpu(Provider::Gke) | DeviceKind::Efa => BTreeMap::new(),
        };
        let own_files = devices.iter().flat_map(|device| device.files.iter().cloned());
        let files =
            own_files.chain(self.kind.control_files().iter().map(|&file| file.into())).collect();
        Ok(ContainerDevices { files, env })
    }

    fn check_tpu_share(&self, shape: Shape, share: &[&Device]) -> Result<(), AllocateError> {
        if share.len() == self.devices.len() {
            return Ok(());
        }
        // Only tpu7x lets containers divide a host.
        match (shape.host.generation, share) {
            (Generation::Tpu7x, [a, b]) if a.numa_node != b.numa_node => {
                Err(AllocateError::AcrossNumaNodes)
            }
            (Generation::Tpu7x, [_] | [_, _]) => Ok(()),
            _ => Err(AllocateError::PartOfHost(self.devices.len())),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::{super::Machine, Generation::*, *};

    fn tpus(generation: Generation, topology: &str) -> DeviceSet {
        let shape = Shape::find(generation, topology.parse().unwrap(), None).unwrap();
        Hardware::from(shape).devices("host").remove(0)
    }

    fn ids(set: &DeviceSet, indices: &[usize]) -> Vec<String> {
        indices.iter().map(|&index| set.devices[index].id.clone()).collect()
    }

    #[test]
    fn a_whole_host_gets_its_files_and_the_bounds_of_its_slice() {
        for (generation, topology, last_file, bounds, wrap) in [
            (V4, "2x2x4", "/dev/accel3", "1,1,4", "false,false,false"),
            (V5p, "4x4x8", "/dev/vfio/vfio", "2,2,8", "true,true,true"),
            (V6e, "4x4", "/dev/vfio/vfio", "2,2,1", "false,false,false"),
            (V6e, "8x16", "/dev/vfio/vfio", "4,8,1", "false,true,false"),
        ] {
            let set = tpus(generation, topology);
            let allocated = set.allocate(&ids(&set, &[3, 1, 0, 2])).unwrap();
            assert_eq!(allocated.files.last().unwrap(), last_file);
            assert_eq!(
                (&*allocated.env["TPU_HOST_BOUNDS"], &*allocated.env["WRAP"]),
                (bounds, wrap)
            );
            assert!(!allocated.env.contains_key("TPU_WORKER_ID"));
        }
    }

    #[test]
    fn part_of_a_tpu_host_is_refused() {
        let set = tpus(V6e, "2x2");
        assert_eq!(set.allocate(&ids(&set, &[0, 1])), Err(AllocateError::PartOfHost(4)));
        assert_eq!(
            set.allocate(&ids(&set, &[0, 1, 2, 2])),
            Err(AllocateError::Repeated("2".into()))
        );
    }

    #[test]
    fn tpu7x_splits_along_its_numa_nodes() {
        let set = tpus(Tpu7x, "2x2x1");
        assert_eq!(set.allocate(&ids(&set, &[1, 2])), Err(AllocateError::AcrossNumaNodes));
        let share = set.prefer(&ids(&set, &[1, 2, 3]), &[], 2);
        assert_eq!(set.allocate(&share).unwrap().files[..2], ["/dev/vfio/4", "/dev/vfio/5"]);
    }

    #[test]
    fn eks_gpus_have_uuids_that_differ_by_host_and_never_change() {
        let p5 = Hardware { machine: Machine::find("p5.48xlarge", None).unwrap(), shape: None };
        let [gpus, efa] = &p5.devices("p5-0")[..] else { panic!("expected GPUs and EFA") };
        assert_eq!((gpus.devices.len(), efa.devices.len()), (8, 32));
        let first = ids(gpus, &[0]);
        assert_eq!(first[0], "GPU-cccf9ba5-c51a-d940-234a-05f39165e51c");
        assert_ne!(first, ids(&p5.devices("p5-1")[0], &[0]));
        assert_eq!(gpus.allocate(&first).unwrap().env["NVIDIA_VISIBLE_DEVICES"], first[0]);
    }
}
