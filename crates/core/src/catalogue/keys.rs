//! The names of the resources, labels and annotations that several modules use.

pub const CPU: &str = "cpu";
pub const MEMORY: &str = "memory";
pub const PODS: &str = "pods";
pub const TPU: &str = "google.com/tpu";
pub const GPU: &str = "nvidia.com/gpu";
pub const EFA: &str = "vpc.amazonaws.com/efa";
pub const DEVICES: [&str; 3] = [TPU, GPU, EFA];

pub const TPU_ACCELERATOR: &str = "cloud.google.com/gke-tpu-accelerator";
pub const TPU_TOPOLOGY: &str = "cloud.google.com/gke-tpu-topology";
/// This annotation asks for a slice that is formed on demand.
pub const TPU_SLICE_TOPOLOGY: &str = "cloud.google.com/gke-tpu-slice-topology";
pub const COMPUTE_CLASS: &str = "cloud.google.com/compute-class";
pub(crate) const ACCELERATOR_COUNT: &str = "cloud.google.com/gke-accelerator-count";
pub(crate) const GPU_ACCELERATOR: &str = "cloud.google.com/gke-accelerator";
pub const NODE_POOL: &str = "cloud.google.com/gke-nodepool";
pub(crate) const GKE_SPOT: &str = "cloud.google.com/gke-spot";
pub const INSTANCE_TYPE: &str = "node.kubernetes.io/instance-type";
pub const HOSTNAME: &str = "kubernetes.io/hostname";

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
pub const SET_BY_KUBELET: [&str; 3] = [HOSTNAME, "kubernetes.io/arch", "kubernetes.io/os"];

const HARDWARE: [&str; 5] =
    [TPU_ACCELERATOR, TPU_TOPOLOGY, ACCELERATOR_COUNT, GPU_ACCELERATOR, INSTANCE_TYPE];

/// Returns the hardware label that `label` is probably a misspelling of.
pub fn misspelt_as(label: &str) -> Option<&'static str> {
    HARDWARE.into_iter().find(|known| matches!(strsim::damerau_levenshtein(label, known), 1 | 2))
}

/// Returns whether a label says what a machine is, rather than where it is or what it is for.
pub fn describes_hardware(label: &str) -> bool {
    HARDWARE.contains(&label)
        || ["/instance-type", "/machine-family", "/gke-gpu"].iter().any(|end| label.ends_with(end))
        || label.starts_with("nvidia.com/gpu.")
}
