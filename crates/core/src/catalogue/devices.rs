//! The devices that each provider's device plugin advertises, and what it gives to a container.

use std::collections::{BTreeMap, HashSet};

use itertools::Itertools;

use super::{
    Generation, Hardware, MigDevice, Shape, keys, nvidia_plugin::NvidiaPlugin, tpu_env::tpu_env,
};
use crate::units::{Name, Quantity};

/// A resource with a larger amount than this counts bytes or the like, and has no devices.
const MOST_DEVICES: i64 = 4096;

/// The devices that one host advertises under one resource name.
#[derive(Clone, Debug)]
pub struct DeviceSet {
    pub resource: Name,
    /// These are in the order of their chips.
    pub devices: Vec<Device>,
    /// The number of the host's accelerators, if these devices fail along with them.
    chips: Option<u32>,
    kind: DeviceKind,
}

#[derive(Clone, Debug)]
pub struct Device {
    pub id: String,
    /// The index of the accelerator that the device is, or is a part or a share of.
    pub chip: u32,
    pub mig: Option<MigDevice>,
    pub numa_node: Option<i64>,
    files: Vec<String>,
}

#[derive(Clone, Debug)]
enum DeviceKind {
    Tpu(Shape),
    NvidiaGpu(NvidiaPlugin),
    Efa,
    Other,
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
    UnknownDevice(Name, String),
    #[error("device `{0}` was asked for twice")]
    Repeated(String),
    // These are GKE's own words, because people and programs search for them.
    #[error("invalid TPU chip count request, you must request all {0} chips on this node together")]
    PartOfHost(usize),
    #[error("two chips of a tpu7x host must be on the same NUMA node")]
    AcrossNumaNodes,
    #[error("a container may ask for only one share of a GPU, and this asks for {0}")]
    SeveralShares(usize),
    #[error("Allocate failed, as the fault allocate-fails has it")]
    Fault,
}

impl Hardware {
    /// Returns the devices of a host. Their IDs depend only on the hardware and `hostname`.
    pub fn devices(&self, hostname: &str) -> Vec<DeviceSet> {
        let capacity = self.machine.capacity();
        capacity
            .iter()
            .filter_map(|(name, amount)| self.device_set(hostname, name, amount))
            .collect()
    }

    /// Returns the devices that a plugin serves for one resource of the host's capacity, if any.
    pub fn device_set(
        &self,
        hostname: &str,
        resource: &Name,
        amount: Quantity,
    ) -> Option<DeviceSet> {
        if !Self::has_devices(resource, amount) {
            return None;
        }
        let machine = &self.machine;
        let kind = match (self.shape, machine.gpu_model()) {
            (Some(shape), _) if resource == keys::TPU => DeviceKind::Tpu(shape),
            (_, Some(model)) if keys::is_an_nvidia_gpu(resource) => {
                DeviceKind::NvidiaGpu(NvidiaPlugin::new(machine, model, resource))
            }
            _ if resource == keys::EFA => DeviceKind::Efa,
            _ => DeviceKind::Other,
        };
        let count = amount.whole_rounded_up() as u32;
        let chips = keys::is_an_accelerator(resource).then(|| machine.accelerators().max(1));
        let per_chip = chips.map_or(1, |chips| count.div_ceil(chips));
        let device = |n| kind.device(hostname, resource, n, per_chip);
        Some(DeviceSet {
            resource: resource.clone(),
            devices: (0..count).map(device).collect(),
            chips,
            kind,
        })
    }

    /// Returns whether a device plugin serves so much of a resource.
    pub fn has_devices(resource: &str, amount: Quantity) -> bool {
        keys::is_extended(resource)
            && !resource.starts_with(keys::DEVICE_CLASS_PREFIX)
            && !resource.contains("kubernetes.io/")
            && (1..=MOST_DEVICES).contains(&amount.whole_rounded_up())
    }

    /// Returns how much of a host's `amount` of a resource is left if `bad` of its chips fail.
    pub fn working_amount(&self, resource: &str, amount: Quantity, bad: usize) -> Quantity {
        if bad == 0 || !keys::is_an_accelerator(resource) {
            return amount;
        }
        let count = amount.whole_rounded_up() as usize;
        Quantity::whole(working_count(count, self.machine.accelerators().max(1), bad) as i64)
    }
}

fn working_count(devices: usize, chips: u32, bad: usize) -> usize {
    let chips = chips as usize;
    (devices.div_ceil(chips) * chips.saturating_sub(bad)).min(devices)
}

impl DeviceKind {
    /// Makes device number `n`, where each chip has `per_chip` devices.
    fn device(&self, hostname: &str, resource: &str, n: u32, per_chip: u32) -> Device {
        let chip = n / per_chip;
        let plain = |id, file: Option<String>| Device {
            id,
            chip,
            mig: None,
            numa_node: None,
            files: file.into_iter().collect(),
        };
        match self {
            Self::Tpu(shape) => match shape.host.generation {
                Generation::V3 | Generation::V4 => {
                    plain(format!("accel{n}"), Some(format!("/dev/accel{n}")))
                }
                Generation::Tpu7x => Device {
                    numa_node: Some((n / 2).into()),
                    files: [2 * n, 2 * n + 1].map(|group| format!("/dev/vfio/{group}")).into(),
                    ..plain(format!("0000:00:{:02x}", n + 1), None)
                },
                _ => plain(n.to_string(), Some(format!("/dev/vfio/{n}"))),
            },
            Self::NvidiaGpu(plugin) => {
                let (id, mig) = plugin.identify(hostname, chip, n % per_chip, per_chip);
                Device { mig, ..plain(id, Some(format!("/dev/nvidia{chip}"))) }
            }
            Self::Efa => plain(format!("efa_{n}"), Some(format!("/dev/infiniband/uverbs{n}"))),
            // The digits keep apart two resources of the same short name.
            Self::Other => plain(format!("{}-{n}", super::stable_hex(resource, 6)), None),
        }
    }

    fn control_files(&self) -> &'static [&'static str] {
        match self {
            Self::Tpu(shape)
                if matches!(shape.host.generation, Generation::V3 | Generation::V4) =>
            {
                &[]
            }
            Self::Tpu(_) => &["/dev/vfio/vfio"],
            Self::NvidiaGpu(_) => &["/dev/nvidiactl", "/dev/nvidia-uvm"],
            Self::Efa | Self::Other => &[],
        }
    }
}

impl DeviceSet {
    /// Returns how many devices still work if `bad` of the host's chips do not. The working ones
    /// come first.
    pub fn working_count(&self, bad: usize) -> usize {
        let count = self.devices.len();
        self.chips.map_or(count, |chips| working_count(count, chips, bad))
    }

    pub fn is_of_nvidia_gpus(&self) -> bool {
        matches!(self.kind, DeviceKind::NvidiaGpu(_))
    }

    /// Picks `count` of the `available` devices, as `GetPreferredAllocation` does: first the
    /// `required` ones, and then others on the same NUMA node.
    pub fn prefer(&self, available: &[String], required: &[String], count: usize) -> Vec<String> {
        let available: HashSet<_> = available.iter().collect();
        let free = self.devices.iter().filter(|it| available.contains(&it.id)).collect_vec();
        let by_numa_node = free.iter().into_group_map_by(|device| device.numa_node);
        let needs_another_numa_node = |device: &Device| {
            let neighbours = &by_numa_node[&device.numa_node];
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
            return Err(AllocateError::UnknownDevice(self.resource.clone(), id.clone()));
        }
        let devices = self.devices.iter().filter(|device| ids.contains(&device.id)).collect_vec();
        match self.kind {
            DeviceKind::Tpu(shape) => self.check_tpu_share(shape, &devices)?,
            DeviceKind::NvidiaGpu(NvidiaPlugin { most_for_a_container: Some(most), .. })
                if devices.len() > most =>
            {
                return Err(AllocateError::SeveralShares(devices.len()));
            }
            DeviceKind::NvidiaGpu(_) | DeviceKind::Efa | DeviceKind::Other => {}
        }
        Ok(devices)
    }

    /// Answers one container's request for `ids`.
    pub fn allocate(&self, ids: &[String]) -> Result<ContainerDevices, AllocateError> {
        let devices = self.select(ids)?;
        let env = match &self.kind {
            DeviceKind::Tpu(shape) => tpu_env(*shape, devices.len() as u32),
            DeviceKind::NvidiaGpu(plugin) => plugin.env(&devices),
            DeviceKind::Efa | DeviceKind::Other => BTreeMap::new(),
        };
        let own_files = devices.iter().flat_map(|device| device.files.iter().cloned()).unique();
        let files =
            own_files.chain(self.kind.control_files().iter().map(|&file| file.into())).collect();
        Ok(ContainerDevices { files, env })
    }

    fn check_tpu_share(&self, shape: Shape, share: &[&Device]) -> Result<(), AllocateError> {
        if share.len() == self.devices.len() {
            return Ok(());
        }
        match (shape.lets_containers_divide_a_host(), share) {
            (true, [a, b]) if a.numa_node != b.numa_node => Err(AllocateError::AcrossNumaNodes),
            (true, [_] | [_, _]) => Ok(()),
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
        let p5 = Hardware::from(Machine::find("p5.48xlarge", None, None).unwrap());
        let [gpus, efa] = &p5.devices("p5-0")[..] else { panic!("expected GPUs and EFA") };
        assert_eq!((gpus.devices.len(), efa.devices.len()), (8, 32));
        let first = ids(gpus, &[0]);
        assert_eq!(first[0], "GPU-cccf9ba5-c51a-d940-234a-05f39165e51c");
        assert_ne!(first, ids(&p5.devices("p5-1")[0], &[0]));
        assert_eq!(gpus.allocate(&first).unwrap().env["NVIDIA_VISIBLE_DEVICES"], first[0]);
    }
}
