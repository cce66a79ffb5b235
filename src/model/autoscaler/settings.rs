use std::time::Duration;

use super::Status;
use crate::manifest::{Autoscaling, RayCluster};

const REQUEST_TIMEOUT: &str = "RAY_AUTOSCALER_RECONCILE_REQUEST_STATUS_TIMEOUT_S";
const ALLOCATE_TIMEOUT: &str = "RAY_AUTOSCALER_RECONCILE_ALLOCATE_STATUS_TIMEOUT_S";
const REQUEST_RETRIES: &str = "RAY_AUTOSCALER_RECONCILE_MAX_NUM_RETRY_REQUEST_TO_ALLOCATE";

/// What `autoscalerOptions` can change.
pub struct Settings {
    pub(super) max_launches: usize,
    pub(super) speed: usize,
    pub(super) request_retries: u32,
    request_timeout: Duration,
    allocate_timeout: Duration,
}

impl Settings {
    /// The environment variables that the model honours.
    pub const VARIABLES: [&str; 5] = [
        Autoscaling::INTERVAL,
        Autoscaling::MAX_LAUNCHES,
        REQUEST_TIMEOUT,
        ALLOCATE_TIMEOUT,
        REQUEST_RETRIES,
    ];

    pub(super) fn of(cluster: &RayCluster) -> Self {
        let options = cluster.autoscaling.as_ref();
        let number = |variable, default| {
            options.and_then(|options| options.setting(variable)).unwrap_or(default)
        };
        Self {
            max_launches: options.map_or(0, Autoscaling::max_launches) as usize,
            speed: options.map_or(0, Autoscaling::speed) as usize,
            request_retries: number(REQUEST_RETRIES, 3),
            request_timeout: Duration::from_secs(number(REQUEST_TIMEOUT, 600).into()),
            allocate_timeout: Duration::from_secs(number(ALLOCATE_TIMEOUT, 3600).into()),
        }
    }

    /// How long an instance may keep a status.
    pub(super) fn timeout(&self, status: Status) -> Option<Duration> {
        match status {
            Status::Requested => Some(self.request_timeout),
            Status::Allocated => Some(self.allocate_timeout),
            _ => None,
        }
    }
}
