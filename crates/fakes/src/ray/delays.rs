//! Lists how long Ray takes to start and stop, as measured on kind.

use std::time::Duration;

use crate::delays::Delay;

/// A worker's init container ends this long after the worker is bound, or after its head is up.
pub const WORKER_INIT: Delay = 2000..=7000;
/// A Ray node joins its cluster this long after its container starts.
pub const JOIN: Delay = 2000..=5000;
/// The first readiness probe passes this long after a Ray node joins.
pub const FIRST_PROBE: Delay = 6000..=10_000;
/// An autoscaler runs its first round this long after its head joins.
pub const AUTOSCALER_START: Delay = 1000..=6000;
/// On SIGTERM, Ray waits this long for a node's actors to finish.
pub const DRAIN: Duration = Duration::from_secs(30);
/// A worker exits this long after it loses its head.
pub const HEAD_LOST: Delay = 60_000..=65_000;
/// KubeRay lets the workers of a fault-tolerant cluster wait for ten minutes.
pub const FAULT_TOLERANT_HEAD_LOST: Delay = 600_000..=605_000;
/// A readiness probe notices a change within this time.
pub const NEXT_PROBE: Delay = 1000..=5000;

/// A submitter reaches a dashboard that is up after this long.
pub const SUBMIT: Delay = 3000..=6000;
/// A submitter exits this long after its job ends.
pub const SUBMITTER_EXIT: Delay = 4000..=6000;
/// A job runs this long after its entrypoint has a node.
pub const JOB_START: Duration = Duration::from_secs(2);
/// Ray fails a job whose entrypoint has had no node for this long.
pub const JOB_START_TIMEOUT: Duration = Duration::from_mins(15);
/// Unless a script says otherwise, an application is healthy this long after its replicas start.
pub const APPLICATION_START: Duration = Duration::from_secs(5);
/// A node's proxy stays for this long after its last replica, and keeps the node busy.
pub const PROXY_DRAIN: Duration = Duration::from_secs(30);
/// The Job that clears a deleted cluster's data from Redis runs for this long.
pub const REDIS_CLEAN_UP: Delay = 2000..=4000;
