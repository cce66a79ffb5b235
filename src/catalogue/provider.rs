//! The labels that each cloud puts on a node.

use super::{Accelerator, GpuModel, Hardware, keys, stable_hex};
use crate::units::Labels;

const GKE: &str = "cloud.google.com/";
const HOSTS_PER_RACK: u32 = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Provider {
    Gke,
    Eks,
}

/// Where one machine stands in its cloud.
pub struct Site<'a> {
    pub hostname: &'a str,
    pub node_pool: &'a str,
    /// Its position in the node pool.
    pub index: u32,
    pub spot: bool,
}

impl Site<'_> {
    /// Its block, rack and own place in the network, widest first.
    fn network(&self) -> [String; 3] {
        let rack = format!("{}/{}", self.node_pool, self.index / HOSTS_PER_RACK);
        [format!("{}/", self.node_pool), rack, self.hostname.into()]
            .map(|place| stable_hex(&place, 32))
    }
}

#[derive(Default)]
struct Labeller(Labels);

impl Labeller {
    fn set(&mut self, key: &str, value: impl ToString) {
        self.0.insert(key.into(), value.to_string().into());
    }

    fn set_all<const N: usize>(&mut self, prefix: &str, labels: [(&str, &dyn ToString); N]) {
        for (key, value) in labels {
            self.set(&format!("{prefix}{key}"), value.to_string());
        }
    }
}

impl Hardware {
    pub fn labels(&self, site: &Site<'_>) -> Labels {
        let machine = self.machine;
        let (region, zone) = match machine.provider {
            Provider::Gke => ("us-central1", "us-central1-a"),
            Provider::Eks => ("us-west-2", "us-west-2a"),
        };
        let arch = if machine.name.starts_with("a4x-") { "arm64" } else { "amd64" };
        let mut labels = Labeller::default();
        labels.set_all(
            "kubernetes.io/",
            [("hostname", &site.hostname), ("arch", &arch), ("os", &"linux")],
        );
        labels.set(keys::INSTANCE_TYPE, &machine.name);
        labels.set("beta.kubernetes.io/instance-type", &machine.name);
        for prefix in ["topology.kubernetes.io/", "failure-domain.beta.kubernetes.io/"] {
            labels.set_all(prefix, [("region", &region), ("zone", &zone)]);
        }
        match machine.provider {
            Provider::Gke => self.gke_labels(site, zone, &mut labels),
            Provider::Eks => self.eks_labels(site, &mut labels),
        }
        labels.0
    }

    /// The resource whose name taints the node. EKS taints nothing.
    pub fn taint(&self) -> Option<&'static str> {
        self.machine.accelerator_resource().filter(|_| self.machine.provider == Provider::Gke)
    }

    fn gke_labels(&self, site: &Site<'_>, zone: &str, labels: &mut Labeller) {
        let machine = self.machine;
        let family = machine.name.split('-').next().unwrap_or_default();
        labels.set("topology.gke.io/zone", zone);
        labels.set(keys::NODE_POOL, site.node_pool);
        labels.set_all(
            GKE,
            [
                ("machine-family", &family),
                ("gke-os-distribution", &"cos"),
                ("gke-container-runtime", &"containerd"),
                ("gke-provisioning", &if site.spot { "spot" } else { "standard" }),
                ("gke-max-pods-per-node", &machine.max_pods),
                ("gke-cpu-scaling-level", &machine.vcpus),
                ("gke-memory-gb-scaling-level", &(machine.memory_mib / 1000)),
                ("gke-stack-type", &"IPV4"),
                ("gke-logging-variant", &"DEFAULT"),
                ("private-node", &false),
            ],
        );
        if site.spot {
            labels.set(keys::GKE_SPOT, true);
        }
        if let Some(shape) = self.shape {
            labels.set(keys::TPU_ACCELERATOR, shape.host.label);
            labels.set(keys::TPU_TOPOLOGY, shape.topology);
            labels.set(keys::ACCELERATOR_COUNT, shape.host.chips);
        }
        if let Some(Accelerator::Gpu(model, _)) = machine.accelerator {
            labels.set(keys::GPU_ACCELERATOR, model.gke_label);
            labels.set_all(GKE, [("gke-gpu", &true), ("gke-gpu-driver-version", &"default")]);
        }
        if self.shape.is_some() || ["a3", "a4", "a4x"].contains(&family) {
            for (level, id) in ["block", "subblock", "host"].into_iter().zip(site.network()) {
                labels.set(&format!("{GKE}gce-topology-{level}"), id);
            }
        }
    }

    fn eks_labels(&self, site: &Site<'_>, labels: &mut Labeller) {
        let capacity_type = if site.spot { "SPOT" } else { "ON_DEMAND" };
        labels.set_all(
            "eks.amazonaws.com/",
            [("nodegroup", &site.node_pool), ("capacityType", &capacity_type)],
        );
        labels.set("topology.k8s.aws/zone-id", "usw2-az1");
        if self.machine.name.starts_with('p') {
            for (layer, id) in (1..).zip(site.network()) {
                labels.set(
                    &format!("topology.k8s.aws/network-node-layer-{layer}"),
                    format!("nn-{}", &id[..17]),
                );
            }
        }
        if let Some(Accelerator::Gpu(model, count)) = self.machine.accelerator {
            feature_discovery_labels(model, count, &self.machine.name, labels);
        }
    }
}

/// What NVIDIA's feature discovery adds. GKE does not run it.
fn feature_discovery_labels(model: &GpuModel, count: u32, machine: &str, labels: &mut Labeller) {
    labels.set_all(
        "nvidia.com/gpu.",
        [
            ("present", &true),
            ("product", &model.product),
            ("count", &count),
            ("memory", &model.memory_mib),
            ("family", &model.family),
            ("compute.major", &model.compute.0),
            ("compute.minor", &model.compute.1),
            ("machine", &machine),
            ("replicas", &1),
            ("sharing-strategy", &"none"),
            ("mode", &"compute"),
        ],
    );
}
