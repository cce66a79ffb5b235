//! Fakes the parts of a cluster that only Ray has.
//!
//! Ray's processes start and stop with their pods. Each head has a [`gcs`], which places actors
//! and placement groups. An autoscaler is not faked here, but the times of its rounds are.

mod delays;
pub mod gcs;
pub mod numbering;
pub mod packing;
mod processes;
mod rounds;

pub(crate) use processes::RayProcesses;
pub use rounds::AutoscalerRounds;
