//! How long things take, in milliseconds, going by runs on kind. The seed picks within each range.

pub type Delay = std::ops::RangeInclusive<u64>;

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
pub const DRAIN: Delay = 30_000..=30_000;
/// From a container's exit to its pod's removal.
pub const CLEAN_UP: Delay = 500..=1500;
