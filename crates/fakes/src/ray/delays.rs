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
