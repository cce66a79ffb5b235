//! Fakes the parts of a cluster that only Ray has.
//!
//! Ray's processes start and stop with their pods. Each head has a [`gcs`], which places work, and
//! runs jobs and Serve applications. An autoscaler is not faked here, but the times of its rounds
//! are.

mod dashboards;
mod delays;
pub mod gcs;
mod head;
mod jobs;
pub mod numbering;
mod processes;
mod rounds;
mod serve;
mod slices;
mod submitters;

pub(crate) use head::HeadTimer;
pub(crate) use processes::RayProcesses;
pub use rounds::{AutoscalerRounds, TIME_BETWEEN_QUIET_ROUNDS};
