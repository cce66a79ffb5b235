//! The settings of a RayCluster's autoscaler, and the limits that they put on its groups.

use std::{collections::BTreeMap, sync::Arc};

use serde::{Deserialize, Serialize};

use super::{WorkerGroup, spec::AutoscalerVersion};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Autoscaling {
    /// The version that the manifest chooses, if it chooses one.
    pub version: Option<AutoscalerVersion>,
    /// Whether `upscalingMode` is `Conservative`.
    pub conservative: bool,
    pub env: Arc<BTreeMap<String, String>>,
}

impl Autoscaling {
    pub const INTERVAL: &str = "AUTOSCALER_UPDATE_INTERVAL_S";
    pub const MAX_LAUNCHES: &str = "AUTOSCALER_MAX_CONCURRENT_LAUNCHES";
    pub const REQUEST_TIMEOUT: &str = "RAY_AUTOSCALER_RECONCILE_REQUEST_STATUS_TIMEOUT_S";
    pub const ALLOCATE_TIMEOUT: &str = "RAY_AUTOSCALER_RECONCILE_ALLOCATE_STATUS_TIMEOUT_S";
    pub const REQUEST_RETRIES: &str = "RAY_AUTOSCALER_RECONCILE_MAX_NUM_RETRY_REQUEST_TO_ALLOCATE";

    /// Returns the limit that keeps Ray from launching a replica of `group`, if there is one.
    pub fn limit_that_blocks(&self, group: &WorkerGroup) -> Option<BlockingLimit> {
        if group.hosts > self.max_launches() {
            Some(BlockingLimit::ConcurrentLaunches(self.max_launches()))
        } else if group.hosts <= self.speed() || group.min > 0 {
            None
        } else if self.conservative {
            Some(BlockingLimit::Conservative)
        } else {
            Some(BlockingLimit::Speed(self.speed()))
        }
    }

    /// Returns how many hosts a round may add to a group for each running host, or to an empty
    /// group.
    pub fn speed(&self) -> u32 {
        if self.conservative { 1 } else { 1000 }
    }

    /// Returns the most hosts that the autoscaler asks for at once.
    pub fn max_launches(&self) -> u32 {
        self.setting(Self::MAX_LAUNCHES).unwrap_or(10)
    }

    /// Returns the number in one of the autoscaler's environment variables.
    pub fn setting(&self, variable: &str) -> Option<u32> {
        self.env.get(variable)?.parse().ok()
    }
}

/// A limit that keeps Ray's autoscaler from ever asking for all the hosts of a replica at once.
#[derive(Clone, Copy, PartialEq)]
pub enum BlockingLimit {
    /// `AUTOSCALER_MAX_CONCURRENT_LAUNCHES` is less than a replica.
    ConcurrentLaunches(u32),
    /// Under Conservative upscaling, an empty group starts with one host.
    Conservative,
    /// An empty group starts with this many hosts at most.
    Speed(u32),
}
