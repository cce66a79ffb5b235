//! The labels and the taint that each cloud provider puts on a node.

use smol_str::ToSmolStr;

use super::{Accelerator, GpuModel, Hardware, Provider, keys, stable_hex};
use crate::units::{Labels, Name};

const HOSTS_PER_RACK: u32 = 16;

/// The place of one machine in its cloud.
pub(crate) struct MachineLocation<'a> {
    pub hostname: &'a str,
    pub node_pool: &'a str,
    /// The machine's position in its node pool.
    pub index: u32,
    pub spot: bool,
}

impl MachineLocation<'_> {
    /// Returns the IDs of the machine's block, rack and host in the network.
    fn network_ids(&self) -> [String; 3] {
        let rack = format!("{}/{}", self.node_pool, self.index / HOSTS_PER_RACK);
        [format!("{}/", self.node_pool), rack, self.hostname.into()]
            .map(|place| stable_hex(&place, 32))
    }
}

#[derive(Default)]
struct LabelList(Vec<(Name, Name)>);

impl LabelList {
    fn set(&mut self, key: &'static str, value: impl ToSmolStr) {
        self.0.push((Name::new_static(key), value.to_smolstr()));
    }
}

impl Hardware {
    pub(crate) fn labels(&self, location: &MachineLocation<'_>) -> Labels {
        let machine = self.machine;
        let (region, zone) = match machine.provider {
            Provider::Gke => ("us-central1", "us-central1-a"),
            Provider::Eks => ("us-west-2", "us-west-2a"),
        };

        let mut labels = LabelList::default();
        labels.set(keys::HOSTNAME, location.hostname);
        labels.set("kubernetes.io/arch", machine.architecture.label());
        labels.set("kubernetes.io/os", "linux");
        labels.set(keys::INSTANCE_TYPE, &machine.name);
        labels.set("beta.kubernetes.io/instance-type", &machine.name);
        labels.set("topology.kubernetes.io/region", region);
        labels.set("topology.kubernetes.io/zone", zone);
        labels.set("failure-domain.beta.kubernetes.io/region", region);
        labels.set("failure-domain.beta.kubernetes.io/zone", zone);
        match machine.provider {
            Provider::Gke => self.add_gke_labels(location, zone, &mut labels),
            Provider::Eks => self.add_eks_labels(location, &mut labels),
        }
        labels.0.into_iter().collect()
    }

    /// Returns the key of the taint that the provider adds, which is the name of the accelerator
    /// resource. EKS adds none.
    pub(crate) fn taint(&self) -> Option<&'static str> {
        self.machine.accelerator_resource().filter(|_| self.machine.provider == Provider::Gke)
    }

    fn add_gke_labels(&self, location: &MachineLocation<'_>, zone: &str, labels: &mut LabelList) {
        let machine = self.machine;

        let provisioning = if location.spot { "spot" } else { "standard" };
        labels.set("topology.gke.io/zone", zone);
        labels.set(keys::NODE_POOL, location.node_pool);
        labels.set("cloud.google.com/machine-family", machine.gke_family());
        labels.set("cloud.google.com/gke-os-distribution", "cos");
        labels.set("cloud.google.com/gke-container-runtime", "containerd");
        labels.set("cloud.google.com/gke-provisioning", provisioning);
        labels.set("cloud.google.com/gke-max-pods-per-node", machine.max_pods);
        labels.set("cloud.google.com/gke-cpu-scaling-level", machine.vcpus);
        labels.set("cloud.google.com/gke-memory-gb-scaling-level", machine.memory_mib / 1000);
        labels.set("cloud.google.com/gke-stack-type", "IPV4");
        labels.set("cloud.google.com/gke-logging-variant", "DEFAULT");
        labels.set("cloud.google.com/private-node", false);
        if location.spot {
            labels.set(keys::GKE_SPOT, true);
        }
        if let Some(shape) = self.shape {
            labels.set(keys::TPU_ACCELERATOR, shape.host.label);
            labels.set(keys::TPU_TOPOLOGY, shape.topology);
            labels.set(keys::ACCELERATOR_COUNT, shape.host.chips);
        }
        if let Some(Accelerator::Gpu(model, _)) = machine.accelerator {
            if let Some(label) = model.gke_label {
                labels.set(keys::GPU_ACCELERATOR, label);
            }
            labels.set("cloud.google.com/gke-gpu", true);
            labels.set("cloud.google.com/gke-gpu-driver-version", "default");
        }
        if self.shape.is_some() || machine.has_topology_labels {
            let [block, rack, host] = location.network_ids();
            labels.set("cloud.google.com/gce-topology-block", block);
            labels.set("cloud.google.com/gce-topology-subblock", rack);
            labels.set("cloud.google.com/gce-topology-host", host);
        }
    }

    fn add_eks_labels(&self, location: &MachineLocation<'_>, labels: &mut LabelList) {
        labels.set("eks.amazonaws.com/nodegroup", location.node_pool);
        let capacity_type = if location.spot { "SPOT" } else { "ON_DEMAND" };
        labels.set("eks.amazonaws.com/capacityType", capacity_type);
        labels.set("topology.k8s.aws/zone-id", "usw2-az1");
        if self.machine.has_topology_labels {
            let [block, rack, host] = location.network_ids().map(|id| format!("nn-{}", &id[..17]));
            labels.set("topology.k8s.aws/network-node-layer-1", block);
            labels.set("topology.k8s.aws/network-node-layer-2", rack);
            labels.set("topology.k8s.aws/network-node-layer-3", host);
        }
        if let Some(Accelerator::Gpu(model, count)) = self.machine.accelerator {
            add_feature_discovery_labels(model, count, &self.machine.name, labels);
        }
    }
}

/// Adds the labels of NVIDIA's GPU feature discovery, which GKE does not run.
fn add_feature_discovery_labels(
    model: &GpuModel,
    count: u32,
    machine: &str,
    labels: &mut LabelList,
) {
    labels.set("nvidia.com/gpu.present", true);
    labels.set("nvidia.com/gpu.product", model.product.replace(' ', "-"));
    labels.set("nvidia.com/gpu.count", count);
    labels.set("nvidia.com/gpu.memory", model.memory_mib);
    labels.set("nvidia.com/gpu.family", model.family);
    labels.set("nvidia.com/gpu.compute.major", model.compute_major);
    labels.set("nvidia.com/gpu.compute.minor", model.compute_minor);
    labels.set("nvidia.com/gpu.machine", machine);
    labels.set("nvidia.com/gpu.replicas", 1);
    labels.set("nvidia.com/gpu.sharing-strategy", "none");
    labels.set("nvidia.com/gpu.mode", "compute");
}
