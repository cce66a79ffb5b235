//! The labels on KubeRay's pods.

pub const CLUSTER: &str = "ray.io/cluster";
pub const GROUP: &str = "ray.io/group";
pub const NODE_TYPE: &str = "ray.io/node-type";

// These three only with `RayMultiHostIndexing`, and the last two only in multi-host groups.
pub const REPLICA_INDEX: &str = "ray.io/worker-group-replica-index";
pub const REPLICA_NAME: &str = "ray.io/worker-group-replica-name";
pub const HOST_INDEX: &str = "ray.io/replica-host-index";

/// `GROUP-N`, from GKE's Ray add-on, where KubeRay gave no numbers.
pub const GKE_REPLICA: &str = "replicaIndex";
