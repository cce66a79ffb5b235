//! Lists how long things take in Kubernetes and in the cloud.

use std::{ops::RangeInclusive, time::Duration};

/// A range of milliseconds. The seed picks a value in it each time that it is used.
pub type Delay = RangeInclusive<u64>;

// These delays were measured on kind.

/// The operator, the scheduler or a kubelet notices a change after this long.
pub const CONTROLLER: Delay = 10..=60;
/// A pod starts this long after it is bound.
pub(crate) const START: Delay = 500..=2000;
/// A deleted pod is removed this long after its containers exit.
pub(crate) const CLEAN_UP: Delay = 500..=1500;
/// Devices are allocatable again this long after a kubelet or a device plugin restarts.
pub(crate) const RESTART: Delay = 2000..=5000;

// These delays are assumed, and were not measured on any cloud.

/// Nodes register this long after their machines are ordered.
pub(crate) const PROVISION: Delay = 60_000..=120_000;
/// A node is Ready this long after it registers.
pub(crate) const BOOT: Delay = 3000..=8000;
/// A node's devices are allocatable this long after it is Ready.
pub(crate) const DRIVERS: Delay = 20_000..=60_000;

/// Returns how long a controller takes to go through this many pods.
pub fn time_to_scan(pods: usize) -> Duration {
    Duration::from_millis(pods as u64 / 50)
}

/// Returns the wait of Kubernetes before a retry. It begins at 10 s, and doubles up to a limit.
pub fn back_off(doublings: u32, longest: Duration) -> Duration {
    Duration::from_secs(10).saturating_mul(2u32.saturating_pow(doublings)).min(longest)
}

pub(crate) fn exactly(duration: Duration) -> Delay {
    let millis = duration.as_millis() as u64;
    millis..=millis
}
