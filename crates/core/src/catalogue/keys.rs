//! The names of the resources, labels and annotations that several modules use.

pub const CPU: &str = "cpu";
pub const MEMORY: &str = "memory";
pub const PODS: &str = "pods";
pub const TPU: &str = "google.com/tpu";
pub const GPU: &str = "nvidia.com/gpu";
pub const EFA: &str = "vpc.amazonaws.com/efa";
pub const AMD_GPU: &str = "amd.com/gpu";
pub const NEURON_CORE: &str = "aws.amazon.com/neuroncore";
pub const DISK: &str = "ephemeral-storage";
/// NVIDIA's plugin offers each MIG profile under this prefix, if its strategy is `mixed`.
pub const MIG_PREFIX: &str = "nvidia.com/mig-";
/// NVIDIA's plugin adds this to the name of a shared resource, if it has `renameByDefault`.
pub const SHARED_SUFFIX: &str = ".shared";
/// Nodes and pods count the devices of a DRA class under this prefix and the name of the class.
pub const DEVICE_CLASS_PREFIX: &str = "dra.chipless.test/";

pub const TPU_ACCELERATOR: &str = "cloud.google.com/gke-tpu-accelerator";
pub const TPU_TOPOLOGY: &str = "cloud.google.com/gke-tpu-topology";
/// This annotation asks for a slice that is formed on demand.
pub const TPU_SLICE_TOPOLOGY: &str = "cloud.google.com/gke-tpu-slice-topology";
pub const COMPUTE_CLASS: &str = "cloud.google.com/compute-class";
pub const ACCELERATOR_COUNT: &str = "cloud.google.com/gke-accelerator-count";
pub const GPU_ACCELERATOR: &str = "cloud.google.com/gke-accelerator";
pub const NODE_POOL: &str = "cloud.google.com/gke-nodepool";
pub(crate) const GKE_SPOT: &str = "cloud.google.com/gke-spot";
pub const INSTANCE_TYPE: &str = "node.kubernetes.io/instance-type";
pub const HOSTNAME: &str = "kubernetes.io/hostname";
pub const ARCH: &str = "kubernetes.io/arch";

pub const GKE_PARTITION_SIZE: &str = "cloud.google.com/gke-gpu-partition-size";
pub const GKE_SHARING_STRATEGY: &str = "cloud.google.com/gke-gpu-sharing-strategy";
pub const GKE_SHARED_CLIENTS: &str = "cloud.google.com/gke-max-shared-clients-per-gpu";
pub const GKE_SHARING: [&str; 3] = [GKE_PARTITION_SIZE, GKE_SHARING_STRATEGY, GKE_SHARED_CLIENTS];
pub const GKE_DRA_DRIVERS: [&str; 2] =
    ["cloud.google.com/gke-nvidia-gpu-dra-driver", "cloud.google.com/gke-tpu-dra-driver"];

pub const GPU_PRODUCT: &str = "nvidia.com/gpu.product";
pub const MIG_STRATEGY: &str = "nvidia.com/mig.strategy";
pub const MIG_CONFIG: &str = "nvidia.com/mig.config";
pub const SHARING_STRATEGY: &str = "nvidia.com/gpu.sharing-strategy";
pub const GPU_REPLICAS: &str = "nvidia.com/gpu.replicas";
pub const NVIDIA_SHARING: [&str; 4] = [MIG_STRATEGY, MIG_CONFIG, SHARING_STRATEGY, GPU_REPLICAS];

/// This label opts a node in to chipless, and names the host of the fleet that the node stands for.
pub const HOST: &str = "chipless.test/host";

/// The name of the pool, and of its one host, that every fleet has for Ray heads and other CPU
/// pods.
pub const SYSTEM: &str = "system";

/// The annotation that holds a node's faults, and the reason why it is being drained.
pub const DISRUPTIONS: &str = "chipless.test/plight";

/// The label and the taint of a hollow node that has joined a cluster which chipless did not make.
pub const HOLLOW: &str = "chipless.test/hollow";

/// The annotation on chipless's ConfigMap that holds the cluster-wide faults.
pub const CLUSTER_FAULTS: &str = "chipless.test/faults";

pub const JOB_NAME: &str = "batch.kubernetes.io/job-name";
pub const JOB_INDEX: &str = "batch.kubernetes.io/job-completion-index";

/// Admission sets this to a pod's index in its TPU slice.
pub const WORKER_ID: &str = "chipless.test/worker-id";

/// The labels that a real kubelet sets for itself.
pub const SET_BY_KUBELET: [&str; 3] = [HOSTNAME, ARCH, "kubernetes.io/os"];

/// These labels say what a machine is, rather than where it is, what it is for or how it is set up.
pub const HARDWARE: [&str; 35] = [
    TPU_ACCELERATOR,
    TPU_TOPOLOGY,
    ACCELERATOR_COUNT,
    GPU_ACCELERATOR,
    "cloud.google.com/gke-gpu",
    "cloud.google.com/machine-family",
    INSTANCE_TYPE,
    "beta.kubernetes.io/instance-type",
    ARCH,
    "beta.kubernetes.io/arch",
    GPU_PRODUCT,
    "nvidia.com/gpu.present",
    "nvidia.com/gpu.count",
    "nvidia.com/gpu.memory",
    "nvidia.com/gpu.family",
    "nvidia.com/gpu.compute.major",
    "nvidia.com/gpu.compute.minor",
    "nvidia.com/mig.capable",
    "karpenter.k8s.aws/instance-category",
    "karpenter.k8s.aws/instance-family",
    "karpenter.k8s.aws/instance-generation",
    "karpenter.k8s.aws/instance-size",
    "karpenter.k8s.aws/instance-cpu",
    "karpenter.k8s.aws/instance-memory",
    "karpenter.k8s.aws/instance-gpu-name",
    "karpenter.k8s.aws/instance-gpu-manufacturer",
    "karpenter.k8s.aws/instance-gpu-count",
    "karpenter.k8s.aws/instance-gpu-memory",
    "karpenter.k8s.aws/instance-accelerator-name",
    "karpenter.k8s.aws/instance-accelerator-manufacturer",
    "karpenter.k8s.aws/instance-accelerator-count",
    "karpenter.azure.com/sku-name",
    "karpenter.azure.com/sku-gpu-manufacturer",
    "karpenter.azure.com/sku-gpu-count",
    "kubernetes.azure.com/accelerator",
];

/// These words mark devices that are not accelerators. Any other extended resource counts as an
/// accelerator, because new ones keep coming.
const OTHER_DEVICES: [&str; 13] = [
    "rdma",
    "mlnx",
    "hostdev",
    "sriov",
    "network",
    "dranet",
    "netdev",
    "pod-eni",
    "kubevirt.io",
    "kubernetes.io/",
    "smarter-devices",
    "compute-domain",
    "imex",
];
/// These do so only at the start of a word: `roce` is also in `processor`.
const OTHER_DEVICE_PREFIXES: [&str; 5] = ["efa", "roce", "kvm", "tun", "fuse"];

pub fn describes_hardware(label: &str) -> bool {
    HARDWARE.contains(&label)
}

/// Returns whether a label says how GPUs are divided.
pub fn describes_sharing(label: &str) -> bool {
    GKE_SHARING.contains(&label) || NVIDIA_SHARING.contains(&label)
}

pub fn is_extended(resource: &str) -> bool {
    resource.contains('/')
}

pub fn is_an_accelerator(resource: &str) -> bool {
    let is_another_device = || {
        let mut words = resource.split(|c: char| !c.is_ascii_alphabetic());
        OTHER_DEVICES.iter().any(|mark| resource.contains(mark))
            || words.any(|word| OTHER_DEVICE_PREFIXES.iter().any(|mark| word.starts_with(mark)))
    };
    [TPU, GPU].contains(&resource) || (is_extended(resource) && !is_another_device())
}

/// Returns whether a resource counts NVIDIA's GPUs, or parts or shares of them.
pub fn is_an_nvidia_gpu(resource: &str) -> bool {
    resource.trim_end_matches(SHARED_SUFFIX) == GPU || resource.starts_with(MIG_PREFIX)
}

pub fn is_a_gpu(resource: &str) -> bool {
    is_an_nvidia_gpu(resource) || resource == AMD_GPU
}

/// Returns whether a resource is a disk or huge pages.
pub fn is_storage(resource: &str) -> bool {
    resource == DISK || resource.starts_with("hugepages-")
}
