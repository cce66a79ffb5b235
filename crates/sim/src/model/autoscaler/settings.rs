//! Reads the autoscaler's limits and time-outs from a RayCluster.

use std::time::Duration;

use chipless_core::ray::{Autoscaling, RayCluster};

use super::InstanceStatus;

/// The settings that `autoscalerOptions` can change.
pub struct AutoscalerSettings {
    pub(super) max_launches: usize,
    pub(super) speed: usize,
    pub(super) request_retries: u32,
    request_timeout: Duration,
    allocate_timeout: Duration,
}

impl AutoscalerSettings {
    pub(super) fn of(cluster: &RayCluster) -> Self {
        let options = cluster.autoscaling.as_ref();
        let number = |variable, default| {
            options.and_then(|options| options.setting(variable)).unwrap_or(default)
        };
        Self {
            max_launches: options.map_or(0, Autoscaling::max_launches) as usize,
            speed: options.map_or(0, Autoscaling::speed) as usize,
            request_retries: number(Autoscaling::REQUEST_RETRIES, 3),
            request_timeout: Duration::from_secs(number(Autoscaling::REQUEST_TIMEOUT, 600).into()),
            allocate_timeout: Duration::from_secs(
                number(Autoscaling::ALLOCATE_TIMEOUT, 3600).into(),
            ),
        }
    }

    /// Returns how long an instance may keep a status, if there is a limit.
    pub(super) fn timeout(&self, status: InstanceStatus) -> Option<Duration> {
        match status {
            InstanceStatus::Requested => Some(self.request_timeout),
            InstanceStatus::Allocated => Some(self.allocate_timeout),
            _ => None,
        }
    }
}
