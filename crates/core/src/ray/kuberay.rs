//! The names that KubeRay gives to the labels and the containers of its pods.

pub const CLUSTER: &str = "ray.io/cluster";
pub const GROUP: &str = "ray.io/group";
pub const NODE_TYPE: &str = "ray.io/node-type";
/// This label of a RayCluster has the kind of its owner.
pub const OWNER_KIND: &str = "ray.io/originated-from-crd";

/// The container that submits a RayJob's job.
pub const SUBMITTER: &str = "ray-job-submitter";

// KubeRay sets these three only with the `RayMultiHostIndexing` feature gate, and the last two only
// in multi-host groups.
pub const REPLICA_INDEX: &str = "ray.io/worker-group-replica-index";
pub const REPLICA_NAME: &str = "ray.io/worker-group-replica-name";
pub const HOST_INDEX: &str = "ray.io/replica-host-index";

/// GKE's Ray add-on sets this to `GROUP-N` if KubeRay has not numbered the replicas.
pub const GKE_REPLICA: &str = "replicaIndex";
