//! The names of the labels that Ray gives its own nodes.

pub const NODE_ID: &str = "ray.io/node-id";
pub const NODE_GROUP: &str = "ray.io/node-group";
pub const ACCELERATOR_TYPE: &str = "ray.io/accelerator-type";
pub const TPU_SLICE_NAME: &str = "ray.io/tpu-slice-name";
pub const TPU_WORKER_ID: &str = "ray.io/tpu-worker-id";
pub const TPU_TOPOLOGY: &str = "ray.io/tpu-topology";
pub const TPU_POD_TYPE: &str = "ray.io/tpu-pod-type";
