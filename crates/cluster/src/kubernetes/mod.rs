//! This module watches and writes to a real API server, for both hollow and kind. It also has the
//! driver and the backend for a cluster of real nodes.

mod agent;
mod blockers;
mod cache;
mod connection;
pub(crate) mod crds;
mod driver;
mod evidence;
mod fleet_match;
mod installed_cluster;
mod kubeconfig;
#[cfg(test)]
mod mock_server;
mod namespace;
pub mod schema;
mod wait;
mod watches;
pub(crate) mod writes;

use std::time::Duration;

pub(crate) use cache::{Clock, ClusterCache};
pub(crate) use connection::ClusterConnection;
pub use installed_cluster::InstalledCluster;
pub use kubeconfig::KubeconfigRef;
pub(crate) use namespace::{ScenarioNamespace, wait_for_admission};
pub(crate) use wait::{
    ANSWER_TIMEOUT, API_TIMEOUT, block_on_with_timeout, check_responds, eventually, wait_for_path,
};
pub(crate) use watches::{Message, MessageSender, WatchConfig};

/// How late a change may be observed. Ray is polled five times a second, but a busy machine can
/// stall the poller.
pub(crate) const LAG: Duration = Duration::from_secs(3);

/// Whether a cluster's pods run anything.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Containers {
    Real,
    /// No Ray runs in a head pod, and a deleted pod has nothing to stop.
    None,
}
