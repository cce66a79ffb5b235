//! How long things take, in milliseconds, going by runs on kind. The seed picks within each range.

use std::{ops::RangeInclusive, time::Duration};

pub type Delay = RangeInclusive<u64>;

/// For the operator, the scheduler or a kubelet to notice a change.
pub const CONTROLLER: Delay = 10..=60;
/// From the binding of any pod but a Ray worker to its start.
pub const START: Delay = 500..=2000;
/// From a worker's binding, or the head's coming up, through its init container.
pub const WORKER_START: Delay = 2000..=7000;
/// From a container's start to its Ray node's joining.
pub const RAY_START: Delay = 2000..=5000;
/// From joining to the first readiness probe that passes.
pub const FIRST_PROBE: Delay = 6000..=10_000;
/// From a head's joining to its autoscaler's first round.
pub const AUTOSCALER_START: Delay = 1000..=6000;
/// On SIGTERM, Ray waits this long for a node's actors to finish.
pub const DRAIN: Duration = Duration::from_secs(30);
/// From a container's exit to its pod's removal.
pub const CLEAN_UP: Delay = 500..=1500;
/// From the loss of its head to a worker's exit.
pub const ORPHANED: Delay = 60_000..=65_000;
/// From a restart of a kubelet or a device plugin to its devices' being allocatable again.
pub const RESTART: Delay = 2000..=5000;

// The rest are assumed, and were not measured on any cloud.

/// For a controller to go over so many pods.
pub fn pass_over(pods: usize) -> Duration {
    Duration::from_millis(pods as u64 / 50)
}

/// From an order for machines to their nodes' registering.
pub const PROVISION: Delay = 60_000..=120_000;
/// From there to Ready.
pub const BOOT: Delay = 3000..=8000;
/// From there to allocatable devices.
pub const DRIVERS: Delay = 20_000..=60_000;
