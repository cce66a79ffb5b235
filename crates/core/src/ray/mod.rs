//! Everything that only Ray and KubeRay have: RayClusters, Ray nodes, actors and placement groups.

mod action;
mod allocation;
mod autoscaling;
mod cluster;
mod declared;
mod host_index;
pub mod kuberay;
mod node;
pub mod raylet;
mod resources;
pub(crate) mod rules;
mod spec;
mod state;
mod status;
mod version;

pub use action::{AllocationSet, RayAction};
pub use allocation::{AllocationState, Bundles, PlacementGroup, PlacementStrategy, RayAllocation};
pub use autoscaling::{Autoscaling, BlockingLimit};
pub use cluster::{RayCluster, Scale, WorkerGroup};
pub use declared::DeclaredResources;
pub use host_index::ReplicaHostIndex;
pub use node::{RayNode, RayNodeState};
pub use resources::{CPU, GPU, MEMORY, TPU, footprint, standard_resource_name};
pub use rules::is_fault_tolerant;
pub use spec::AutoscalerVersion;
pub use state::RayState;
pub use status::WorkerCounts;
pub use version::RayVersion;
