//! The labels that each cloud puts on a node.

use smol_str::ToSmolStr;

use super::{Accelerator, GpuModel, Hardware, keys, stable_hex};
use crate::units::{Labels, Name};

const HOSTS_PER_RACK: u32 = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Provider {
    Gke,
    Eks,
}

/// Where one machine stands in its cloud.
pub struct MachineLocation<'a> {
    pub hostname: &'a str,
    pub node_pool: &'a str,
    /// Its position in the node pool.
    pub index: u32,
    pub spot: bool,
}

impl MachineLocation<'_> {
    /// Its block, rack and own place in the network, widest first.
    fn network(&self) -> [String; 3] {
        let rack = format!("{}/{}", self.node_pool, self.index / HOSTS_PER_RACK);
        [format!("{}/", self.node_pool), rack, self.hostname.into()]
            .map(|place| stable_hex(&place, 32))
    }
}

#[derive(Default)]
struct Labeller(Vec<(Name, Name)>);

impl Labeller {
    fn set(&mut self, key: &'static str, value: impl ToSmolStr) {
        self.0.push((Name::new_static(key), value.to_smolstr()));
    }
}

impl Hardware {
    pub fn labels(&self, location: &MachineLocation<'_>) -> Labels {
        let machine = self.machine;
        let (region, zone) = match machine.provider {
            Provider::Gke => ("us-central1", "us-central1-a"),
            Provider::Eks => ("us-west-2", "us-west-2a"),
        };
        let arch = if machine.name.starts_with("a4x-") { "arm64" } else { "amd64" };
        let mut labels = Labeller::default();
        labels.set(keys::HOSTNAME, location.hostname);
        labels.set("kubernetes.io/arch", arch);
        labels.set("kubernetes.io/os", "linux");
        labels.set(keys::INSTANCE_TYPE, &machine.name);
        labels.set("beta.kubernetes.io/instance-type", &machine.name);
        labels.set("topology.kubernetes.io/region", region);
        labels.set("topology.kubernetes.io/zone", zone);
        labels.set("failure-domain.beta.kubernetes.io/region", region);
        labels.set("failure-domain.beta.kubernetes.io/zone", zone);
        match machine.provider {
            Provider::Gke => self.gke_labels(location, zone, &mut labels),
            Provider::Eks => self.eks_labels(location, &mut labels),
        }
        labels.0.into_iter().collect()
    }

    /// The resource whose name taints the node. EKS taints nothing.
    pub fn taint(&self) -> Option<&'static str> {
        self.machine.accelerator_resource().filter(|_| self.machine.provider == Provider::Gke)
    }

    fn gke_labels(&self, location: &MachineLocation<'_>, zone: &str, labels: &mut Labeller) {
        let machine = self.machine;
        let family = machine.name.split('-').next().unwrap_or_default();
        let provisioning = if location.spot { "spot" } else { "standard" };
        labels.set("topology.gke.io/zone", zone);
        labels.set(keys::NODE_POOL, location.node_pool);
        labels.set("cloud.google.com/machine-family", family);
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
            labels.set(keys::GPU_ACCELERATOR, model.gke_label);
            labels.set("cloud.google.com/gke-gpu", true);
            labels.set("cloud.google.com/gke-gpu-driver-version", "default");
        }
        if self.shape.is_some() || ["a3", "a4", "a4x"].contains(&family) {
            let [block, rack, host] = location.network();
            labels.set("cloud.google.com/gce-topology-block", block);
            labels.set("cloud.google.com/gce-topology-subblock", rack);
            labels.set("cloud.google.com/gce-topology-host", host);
        }
    }

    fn eks_labels(&self, location: &MachineLocation<'_>, labels: &mut Labeller) {
        labels.set("eks.amazonaws.com/nodegroup", location.node_pool);
        labels.set(
            "eks.amazonaws.com/capacityType",
            if location.spot { "SPOT" } else { "ON_DEMAND" },
        );
        labels.set("topology.k8s.aws/zone-id", "usw2-az1");
        if self.machine.name.starts_with('p') {
            let [block, rack, host] = location.network().map(|id| format!("nn-{}", &id[..17]));
            labels.set("topology.k8s.aws/network-node-layer-1", block);
            labels.set("topology.k8s.aws/network-node-layer-2", rack);
            labels.set("topology.k8s.aws/network-node-layer-3", host);
        }
        if let Some(Accelerator::Gpu(model, count)) = self.machine.accelerator {
            feature_discovery_labels(model, count, &self.machine.name, labels);
        }
    }
}

/// What NVIDIA's feature discovery adds. GKE does not run it.
fn feature_discovery_labels(model: &GpuModel, count: u32, machine: &str, labels: &mut Labeller) {
    labels.set("nvidia.com/gpu.present", true);
    labels.set("nvidia.com/gpu.product", model.product);
    labels.set("nvidia.com/gpu.count", count);
    labels.set("nvidia.com/gpu.memory", model.memory_mib);
    labels.set("nvidia.com/gpu.family", model.family);
    labels.set("nvidia.com/gpu.compute.major", model.compute.0);
    labels.set("nvidia.com/gpu.compute.minor", model.compute.1);
    labels.set("nvidia.com/gpu.machine", machine);
    labels.set("nvidia.com/gpu.replicas", 1);
    labels.set("nvidia.com/gpu.sharing-strategy", "none");
    labels.set("nvidia.com/gpu.mode", "compute");
}
