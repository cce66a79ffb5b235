//! Lists how long things take in a project. All are assumed, and were not measured on any cloud.

use std::time::Duration;

use crate::delays::Delay;

/// Any call to an API takes this long.
pub const CALL: Duration = Duration::from_millis(100);
/// An operation that sets labels, or that fails for want of machines, ends after this long.
pub const SHORT_OPERATION: Duration = Duration::from_secs(2);
/// A VM or a slice is gone this long after Ray asks to delete it.
pub const DELETE: Delay = 20_000..=40_000;
/// Ray's GCS gives a raylet up after five health checks, which are 3 s apart and wait for 10 s.
pub const RAYLET_MISSED: Delay = 62_000..=65_000;

pub const COMMAND: Duration = Duration::from_secs(1);
/// `ray start` returns only after its raylet has joined.
pub const RAY_START: Duration = Duration::from_secs(6);
/// ssh gives up on a host that is down after this long.
pub const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
